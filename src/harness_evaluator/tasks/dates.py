"""Keeps a set-up from the packages that came out after its task's date."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import HOME, Box, File
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.tasks.installs import is_locked, locks_pytest
from harness_evaluator.tasks.manifests import python_projects
from harness_evaluator.tasks.trees import Tree

_FIRST_USABLE_PYTEST = date(2022, 2, 5)
"""The day of pytest 7. Older ones do not run on Python 3.11."""
_FIRST_USABLE_BACKENDS = date(2022, 12, 31)
"""Before this day, they could not all make an editable install."""
_BACKENDS = ("setuptools", "wheel", "flit-core", "poetry-core")
_VENDORED = frozenset(
    {"cachecontrol", "certifi", "dependency-groups", "distlib", "distro", "idna", "msgpack", "packaging", "pygments"}
    | {"platformdirs", "pyproject-hooks", "requests", "resolvelib", "rich", "tomli", "tomli-w", "truststore", "urllib3"}
    | {"importlib-metadata", "jaraco-context", "jaraco-functools", "jaraco-text", "more-itertools", "zipp", "pip"}
)
"""The projects of which pip and setuptools hold a copy. Every new environment starts with the latest of those two."""
_NO_UPLOAD_TIMES = ("is missing an upload date", "has no publish time", "does not provide upload-time")


@dataclass(frozen=True, slots=True)
class InstallDays:
    """The day to which each part of a set-up is held. Tasks whose days are the same can share an environment."""

    script: date | None = None
    pytest: date | None = None
    pip: date | None = None


def install_days(task: TaskSpec, tree: Tree, has_python: bool) -> InstallDays:
    """What a lock file settles needs no day."""
    if not (day := task.date):
        return InstallDays()
    locked = is_locked(task.setup_script or "", tree, task.workdir)
    if not has_python or task.docker_image:
        return InstallDays(None if locked else day)
    pytest = None if locked and locks_pytest(tree, task.workdir) else max(day, _FIRST_USABLE_PYTEST)
    return InstallDays(None if locked else day, pytest, day if _VENDORED & python_projects(tree).keys() else None)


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
