"""Keeps a set-up from the packages that came out after its task's date."""

import math
from datetime import UTC, date, datetime, time, timedelta

_FIRST_USABLE_PYTEST = date(2022, 2, 5)
"""The day of pytest 7. Older ones do not run on Python 3.11."""
_NO_UPLOAD_TIMES = ("is missing an upload date", "has no publish time", "does not provide upload-time")


def cutoff_env(day: date | None) -> dict[str, str]:
    """Each installer's own setting. Some take an age in place of a time."""
    if day is None or day >= datetime.now(UTC).date():
        return {}
    end = datetime.combine(day + timedelta(days=1), time(), UTC)
    moment, age = end.isoformat().replace("+00:00", "Z"), datetime.now(UTC) - end
    minutes = str(math.ceil(age / timedelta(minutes=1)))
    return {
        "UV_EXCLUDE_NEWER": moment,
        "PIP_UPLOADED_PRIOR_TO": moment,
        "POETRY_SOLVER_MIN_RELEASE_AGE": str(math.ceil(age / timedelta(days=1))),
        "npm_config_before": moment,
        "npm_config_minimum_release_age": minutes,  # pnpm 10
        "pnpm_config_minimum_release_age": minutes,
    }


def day_for_pytest(day: date | None) -> date | None:
    return max(day, _FIRST_USABLE_PYTEST) if day else None


def lacks_upload_times(output: str) -> bool:
    """Whether an install failed because its index does not say when a file came out."""
    return any(sign in output for sign in _NO_UPLOAD_TIMES)
