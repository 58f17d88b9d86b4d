"""Rows as CSV and JSON, a line at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter

import orjson

from harness_evaluator.reporting.results import Result
from harness_evaluator.reporting.text import plain

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0b\uff0d\uff1d\uff20]")  # the last four are their full-width forms


def to_json(value: object) -> bytes:
    """In ASCII, so that a terminal which prints it obeys none of it."""
    quick = orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY)
    return quick if quick.isascii() else json.dumps(orjson.loads(quick), separators=(",", ":")).encode()


def json_lines(head: Mapping[str, object], rows: Iterable[Result]) -> Iterator[bytes]:
    """One object: the keys of `head`, and then `results`."""
    yield to_json(head)[:-1] + b',"results":['
    separator = b"\n"
    for row in rows:
        yield separator + to_json(row)
        separator = b",\n"
    yield b"\n]}\n"


def csv_line(values: Iterable[object]) -> bytes:
    """Unknown is an empty field. The csv module walks each diff a character at a time, which takes twice as long."""
    fields = []
    for value in values:
        if isinstance(value, str):
            fields.append(_quoted_name(value) if len(value) < 32 else _quoted(value))
        else:
            fields.append("" if value is None else repr(value))
    return f"{plain(','.join(fields))}\r\n".encode()


def _quoted(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking the text for a formula."""
    return ("\"'" if _FORMULA.match(text) else '"') + text.replace('"', '""') + '"'


_quoted_name = lru_cache(1024)(_quoted)  # most fields are the same few names


def csv_header(columns: Sequence[str]) -> bytes:
    return f"{','.join(columns)}\r\n".encode()


def csv_lines(rows: Iterable[Result], columns: Sequence[str]) -> Iterator[bytes]:
    yield csv_header(columns)
    yield from map(csv_line, map(itemgetter(*columns), rows))
