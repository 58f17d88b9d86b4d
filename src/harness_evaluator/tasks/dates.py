"""Keeps a set-up from the packages that came out after its task's date."""

import math
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import HOME, Box, File
from harness_evaluator.sandbox.base import Progress

FIRST_USABLE_PYTEST = date(2022, 2, 5)
"""The day of pytest 7. Older ones do not run on Python 3.11."""
_FIRST_USABLE_BACKENDS = date(2022, 12, 31)
"""Before this day, they could not all make an editable install."""
_BACKENDS = ("setuptools", "wheel", "flit-core", "poetry-core")
_NO_UPLOAD_TIMES = ("is missing an upload date", "has no publish time", "does not provide upload-time")


async def install_at(
    day: date | None, box: Box, install: Callable[[Mapping[str, str]], Awaitable[None]], on_progress: Progress
) -> None:
    """`install` is given the variables that hold it to the day. An index with no upload times cannot be held."""
    if day is None or day >= datetime.now(UTC).date():
        return await install({})
    files = _settings(day)
    await box.write(files)
    try:
        return await install(_variables(day))
    except SetupError as error:
        if not any(sign in str(error) for sign in _NO_UPLOAD_TIMES):
            raise
    finally:
        await box.write(dict.fromkeys(files))
    on_progress(f"The package index gives no upload times, so packages from after {day} are installed")
    return await install({})


def _variables(day: date) -> dict[str, str]:
    moment, minutes = _end_of(day).isoformat().replace("+00:00", "Z"), str(_age(day, timedelta(minutes=1)))
    return {
        "UV_EXCLUDE_NEWER": moment,
        "PIP_UPLOADED_PRIOR_TO": moment,
        "POETRY_SOLVER_MIN_RELEASE_AGE": str(_age(day, timedelta(days=1))),
        "npm_config_before": moment,
        "npm_config_minimum_release_age": minutes,  # pnpm 10
        "pnpm_config_minimum_release_age": minutes,
        "MINIMUM_AGE_MINUTES": minutes,  # for Yarn, whose older versions refuse a variable that they do not know
    }


def _settings(day: date) -> dict[str, File]:
    """What no variable can say."""
    texts = {".bunfig.toml": f"[install]\nminimumReleaseAge = {_age(day, timedelta(seconds=1))}\n"}
    if day < _FIRST_USABLE_BACKENDS:
        lines = (f'{name} = "{_FIRST_USABLE_BACKENDS}"\n' for name in _BACKENDS)
        texts[".config/uv/uv.toml"] = "[exclude-newer-package]\n" + "".join(lines)
    return {f"{HOME}/{name}": File(text.encode()) for name, text in texts.items()}


def _end_of(day: date) -> datetime:
    return datetime.combine(day + timedelta(days=1), time(), UTC)


def _age(day: date, unit: timedelta) -> int:
    return math.ceil((datetime.now(UTC) - _end_of(day)) / unit)
