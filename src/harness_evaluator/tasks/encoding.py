"""The encoding behind every digest that a database stores. It may never change: stored runs resume by it.

It takes plain values only, so no class's name or list of fields can enter a digest by accident.
"""

import hashlib

from pydantic_core import to_json

from harness_evaluator.sandbox.base import File

_LITERALS = (type(None), bool, int, float, str, bytes)


def stored_digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts).encode()).hexdigest()[:20]


def encode(value: object) -> str:
    """The value as a Python literal. Raises `TypeError` for a type that the encoding does not define."""
    if type(value) in _LITERALS:
        return repr(value)
    if type(value) is list:
        return f"[{', '.join(map(encode, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(encode, value))}{',' if len(value) == 1 else ''})"
    if type(value) is File:
        return f"File(content={value.content!r}, executable={value.executable}, symlink={value.symlink})"
    raise TypeError(f"A {type(value).__name__} has no encoding. Give the plain values that matter in it.")


def members(record: object, *names: str) -> dict[str, object]:
    """The named members alone, so that one which is added to the record later changes no digest."""
    return {name: getattr(record, name) for name in names}


def as_json(value: object) -> str:
    return to_json(value).decode()
