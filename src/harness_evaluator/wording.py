"""Figures and lists as people read them. Unknown is a dash."""

import math
from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import islice

UNKNOWN = "–"
MARK = "†"
_NOISE = 1e-9
"""A figure this small is what rounding has left of zero."""


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is neither."""
    if share is None:
        return UNKNOWN
    if _NOISE < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - _NOISE else f"{share:.0%}"


def least_shown_as(percentage: float) -> float:
    """The least share for which `percent` shows this much or more. So 67 takes in two thirds."""
    if percentage != round(percentage) or percentage in (0, 100):
        return percentage / 100 - _NOISE
    halfway = (percentage - 0.5) / 100
    return halfway if percent(halfway) == f"{percentage:.0f}%" else halfway + _NOISE


def points(gap: float) -> str:
    size = abs(gap) * 100
    text = _not_to_zero(size, 1 if size < 0.95 else 0)
    return f"{text} point" if text == "1" else f"{text} points"


def points_rounded_up(gap: float) -> int:
    """For a bound, so that "at most" is true as it is shown."""
    return math.ceil(round(gap * 100, 6))


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:,.{2 if amount >= 1 or not amount else 3 if amount >= 0.01 else 4}f}"


def dollars_in_full(amount: float) -> str:
    """For a sentence, where "over <$0.0001" would not read."""
    return f"${_not_to_zero(amount, 4)}" if amount < 0.0001 else dollars(amount)


def tokens(number: float | None) -> str:
    if number is None:
        return UNKNOWN
    if number < 999.5:
        return f"{number:.0f}"
    if number < 999_500:
        return f"{number / 1e3:.{1 if number < 99_950 else 0}f}k"
    return f"{number / 1e6:.2f}M" if number < 999_995_000 else f"{number / 1e9:,.2f}B"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if 0 < seconds < 0.05:
        return "<0.1s"
    if seconds < 99.5:
        return f"{seconds:.{1 if seconds < 9.95 else 0}f}s"
    if seconds < 3599.5:
        return "{}m{:02}s".format(*divmod(round(seconds), 60))
    return "{:,}h{:02}m".format(*divmod(round(seconds / 60), 60))


def times(ratio: float) -> str:
    return f"{_not_to_zero(ratio, 2 if 0.095 < ratio < 1.5 else 3 if ratio < 1 else 1 if ratio < 99.95 else 0)}×"


def _not_to_zero(value: float, digits: int) -> str:
    """With so many decimals, or as many more as it takes to reach its first digit."""
    if _NOISE < abs(value) <= 0.5 * 10**-digits:
        digits = -math.floor(math.log10(abs(float(f"{value:.0e}"))))
    return f"{value:z,.{digits}f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(items: Iterable[str], last: str = "and") -> str:
    *rest, final = items
    return f"{', '.join(rest)} {last} {final}" if rest else final


def some(names: Collection[str], shown: int = 5) -> str:
    """The first few of a list that may be long."""
    return ", ".join(islice(names, shown)) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def at_least(written: str, partial: bool) -> str:
    """Marks a figure as a lower bound, because some of its usage is unknown."""
    if not partial or written == UNKNOWN:
        return written
    return f"≥{dollars(0) if written.startswith('<$') else written}"


def marked(name: object, mismatch: str) -> str:
    """The name of an arm or its harness, with a mark if it ran another model or effort than its entry's."""
    return f"{name}{MARK}" if mismatch else str(name)


def footnote(name: object, mismatch: str) -> str:
    """What the mark beside that name means."""
    return f"{MARK} {name} ran {mismatch}, which is not what the run file asks for."


def probability(p_value: float | None) -> str:
    if p_value is None:
        return UNKNOWN
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def time_lost(milliseconds: float | None) -> str:
    """For a line about a cell. Empty if it lost under a second."""
    return f"{duration(milliseconds / 1000)} lost" if milliseconds and milliseconds >= 1000 else ""


def number(value: float | None, digits: int = 0) -> str:
    """A small mean, such as one side call in fifty attempts, is not shown as none."""
    return UNKNOWN if value is None else _not_to_zero(value, digits)


def milliseconds(value: float | None) -> str:
    if value is not None and value < 999.5:
        return f"{_not_to_zero(value, 0)}ms"
    return duration(None if value is None else value / 1000)


def signed_points(gap: float) -> str:
    """A gap between two rates, in points."""
    return f"{size:+}" if (size := round(gap * 100)) else "0"


def moment(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp):%Y-%m-%d %H:%M} UTC" if timestamp else UNKNOWN


def words(name: str | None) -> str:
    return name.replace("_", " ") if name else UNKNOWN


def one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def file_size(size: int) -> str:
    unit, scale = ("GB", 2**30) if size >= 2**30 else ("MB", 2**20) if size >= 2**20 else ("KB", 2**10)
    return f"{size / scale:,.{0 if unit == 'KB' else 1}f} {unit}"
