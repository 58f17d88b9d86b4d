"""Cutting a CSV field down to what a spreadsheet's cell holds. That is also within the limit of Python's reader."""

import json

from harness_evaluator.reporting.text import plain, to_json

MAX_FIELD = 32_766
"""Excel's limit, less the apostrophe before a formula. It counts UTF-16 units, of which an emoji takes two."""
SURELY_FITS = MAX_FIELD // len(r"\u202e")
"""The length up to which a text fits, even if each of its characters has to be written out."""
_WHERE = "The JSON report and the JSON export have the whole of it."
_ROOM = MAX_FIELD - 400
"""What is left beside the notes."""


def fitted_text(text: str) -> str:
    """The text, or its start and its end under a line that says so."""
    units = plain(text).encode("utf-16-le")
    if len(units) <= 2 * MAX_FIELD:
        return text
    half = 2 * (_ROOM // 2)
    start, end = (part.decode("utf-16-le", "ignore") for part in (units[:half], units[-half:]))
    return f"[Cut: the middle of these {len(text):,} characters is left out. {_WHERE}]\n{start}\n[... cut ...]\n{end}"


def fitted_json(text: str) -> str:
    """For an object or a list in ASCII. It stays valid JSON, and loses its longest values or its last items."""
    if len(text) <= MAX_FIELD:
        return text
    value = json.loads(text)
    items = sorted(value.items(), key=lambda item: len(to_json(item))) if isinstance(value, dict) else value
    kept, room = [], _ROOM
    for item in items:
        if (room := room - len(to_json(item)) - 1) < 0:
            break
        kept.append(item)
    note = {"cut": f"{len(items) - len(kept):,} of {len(items):,} entries are left out. {_WHERE}"}
    return to_json(dict(kept) | note if isinstance(value, dict) else [*kept, note])
