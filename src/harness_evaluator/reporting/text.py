"""Text from users, agents and models, made safe for a terminal, for Markdown and for JSON."""

import json
import re
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PRINTABLE = bytes(range(0x20, 0x7F)) + b"\t\n"
_REFERENCE = re.compile(r"((?<![a-z0-9])@(?=\w)|(?:#|\bGH-)(?=\d))", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![A-Za-z0-9_])_+|_+(?![A-Za-z0-9_])|:(?=//)|(?<=www)\.")


def plain(text: object) -> str:
    """`text` with every terminal control character written out, as in \\x1b."""
    text = str(text)
    if text.isascii() and not text.encode().translate(None, _PRINTABLE):  # ten times as fast as the pattern
        return text
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def markdown(text: object) -> str:
    """One line that renders as it reads: no tag, link, image, mention or table border."""
    line = " ".join(plain(text).split())
    # GitHub looks for mentions and issue numbers after it has removed the backslashes. A zero-width space stops it.
    line = _REFERENCE.sub("\\1\u200b", line)
    return _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), line)


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON in ASCII, which is safe to print. NaN and infinity become null, and a lone surrogate "?"."""
    layout: dict[str, Any] = {"indent": indent, "separators": None if indent else (",", ":")}
    with suppress(ValueError):  # it holds a NaN or an infinity
        if "\\ud" not in (text := json.dumps(value, default=_jsonable, allow_nan=False, **layout)):
            return text
    without_nan = json.loads(json.dumps(value, default=_jsonable), parse_constant=lambda _: None)
    without_surrogates = json.loads(json.dumps(without_nan, ensure_ascii=False).encode(errors="replace"))
    return json.dumps(without_surrogates, **layout)


def _jsonable(value: object) -> object:
    """A record becomes an object, without the fields whose metadata has `json` false."""
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.metadata.get("json", True)}
    return str(value)
