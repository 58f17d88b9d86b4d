"""Putting test settings back into a file that holds other settings too. Each raises `ValueError` for a broken file."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import replace

import tomlkit

from harness_evaluator.sandbox import File
from harness_evaluator.wire.fields import at

_SECTION_START = re.compile(r"^(?=\[)", re.MULTILINE)


def with_toml_keys(before: File | None, after: File | None, keys: Iterable[tuple[str, ...]]) -> File | None:
    """`after`, with these keys as they are in `before`. A key is the names of its tables, and then its own."""
    old, new = tomllib.loads(_text(before)), tomllib.loads(_text(after))
    changed = {key: value for key in keys if (value := at(old, *key)) != at(new, *key)}
    if not changed:
        return after
    for (*tables, name), value in changed.items():
        table = new
        for outer in tables:
            table = table.setdefault(outer, {})
        table.pop(name, None)
        table.update({} if value is None else {name: value})
    return replace(after, content=tomlkit.dumps(new).encode()) if after else before


def with_ini_sections(before: File | None, after: File | None, headings: re.Pattern[str]) -> File | None:
    """`after`, with the sections of `before` whose headings match."""

    def sections(file: File | None, *, matching: bool) -> list[str]:
        found = _SECTION_START.split("\n".join(_text(file).splitlines()))
        return [text.strip() for text in found if bool(headings.match(text)) == matching]

    if (settings := sections(before, matching=True)) == sections(after, matching=True):
        return after
    text = "\n\n".join((*sections(after, matching=False), *settings)).strip()
    return replace(after, content=f"{text}\n".encode()) if after else before


def _text(file: File | None) -> str:
    return file.content.decode("utf-8-sig") if file else ""
