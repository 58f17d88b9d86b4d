"""Reading JSON that nobody has checked. A member of the wrong type counts as missing."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

Json = dict[str, Any]

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_DIGITS = re.compile(r"[0-9]{1,13}")
_NEXT_ELEMENT = re.compile(r"\s*[\[,]\s*")


def load(body: bytes | bytearray | str) -> Json:
    """The JSON object in `body`, or an empty one."""
    try:
        return mapping(loads(body))
    except (ValueError, RecursionError):
        return {}


def loads(body: bytes | bytearray | str) -> Any:
    """Also takes two things that JavaScript and Python write: half of an emoji, as "?", and NaN, as null."""
    try:
        return msgspec.json.decode(body)
    except ValueError:
        text = body if isinstance(body, str) else body.decode(errors="replace")
        value = json.loads(text, parse_constant=lambda _: None)
        return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def load_without(body: bytes, skipped: tuple[str, ...]) -> Json:
    """As `load`, without the named members. Skipping a long history is three times as quick as reading it."""
    try:
        members = _MEMBERS.decode(body)
        return {name: msgspec.json.decode(raw) for name, raw in members.items() if name not in skipped}
    except (ValueError, RecursionError):
        return {name: value for name, value in load(body).items() if name not in skipped}


def given(**settings: Any) -> Json:
    """The settings that are not None."""
    return {name: value for name, value in settings.items() if value is not None}


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def label(value: Any) -> str | None:
    return string(value) or None


def count(value: Any) -> int:
    """A token count, which may come as digits. The ceiling keeps sums of nonsense within a database's integers."""
    if type(value) is str and _DIGITS.fullmatch(value):
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 < value < 2**40 else 0


def has_tokens(counts: Any) -> bool:
    """Whether a usage object counts any. Some servers fill one with zeros where they have nothing to say."""
    return any(count(value) for name, value in mapping(counts).items() if "token" in name or "Token" in name)


def dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 2**1000 else None


def error_message(document: Json) -> str | None:
    """The message of an error in any provider's shape, or None if `document` is no error."""
    error = document.get("error") or document.get("detail")
    if not error and document.get("type") != "error":
        return None
    message = string(error) or string(at(error, "message")) or string(document.get("message"))
    return (message or string(at(error, "type")) or "error without a message")[:2000]


def text_of(content: Any) -> str:
    """The text of a string, or of a list of blocks. Images and files are left out."""
    texts = (string(block.get("text") or block.get("refusal")) for block in mappings(content))
    return string(content) or "\n".join(filter(None, texts))


def arguments_of(value: Any) -> Json | str:
    """A tool call's arguments, which may be an object, that object as JSON text, or a broken piece of it."""
    if isinstance(value, dict):
        return value
    text = string(value)
    return load(text) or ({} if "".join(text.split()) in ("", "{}") else text)


def array_events(body: bytes | bytearray) -> Iterator[Json]:
    """The elements of a JSON array, as far as they are whole."""
    text, decoder, end = body.decode(errors="replace"), json.JSONDecoder(), 0
    while gap := _NEXT_ELEMENT.match(text, end):
        try:
            _, end = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield load(text[gap.end() : end])
