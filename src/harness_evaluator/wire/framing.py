"""How a reply is split into events, and what the meter keeps of them.

A reply is one JSON object, server-sent events, or Gemini's JSON array of events.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness_evaluator.wire.fields import Json, load

LEADING = b" \t\r\n\xef\xbb\xbf"
"""Blank space and a byte order mark. Some servers send blank lines to keep a connection open."""
_NEXT_ELEMENT = re.compile(r"\s*[\[,]\s*")
_PING = rb"(?:ping|keep.?alive|heartbeat)"
_KEEP_ALIVE = re.compile(rb'(?:\s|:.*|event: ?%b|data: ?\{\s*"type":\s*"%b".*)*+' % (_PING, _PING))


def is_keep_alive(piece: bytes) -> bool:
    """Whether it holds only pings, comments and blank lines, which say nothing of the reply's progress."""
    return bool(_KEEP_ALIVE.fullmatch(piece))


def event_data(line: bytes | bytearray) -> bytes | bytearray:
    return line[5:].strip() if line.startswith(b"data:") else b""


def array_events(body: bytes | bytearray) -> Iterator[Json]:
    """The elements of a JSON array, as far as they are whole."""
    text, decoder, end = body.decode(errors="replace"), json.JSONDecoder(), 0
    while gap := _NEXT_ELEMENT.match(text, end):
        try:
            _, end = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield load(text[gap.end() : end])


def events(body: bytes) -> list[Json]:
    """Every event of a whole reply. A plain reply is one event."""
    body = body.lstrip(LEADING)
    if body.startswith(b"{"):
        return [load(body)]
    if body.startswith(b"["):
        return list(array_events(body))
    return [load(data) for data in map(event_data, body.splitlines()) if data]


@dataclass(frozen=True, slots=True)
class Markers:
    """Bytes to search a stream for. Apart from the first event, only those that hold a marker are parsed."""

    every: tuple[bytes, ...]
    output: re.Pattern[bytes]
    """Matches once the model has produced something."""
    closing: tuple[bytes, ...]
    """One of these comes no later than the event that completes a reply."""
    latest: bytes | None = None
    """Marks running totals, of which only the last is needed."""


@dataclass(slots=True)
class Tally:
    raw: Json = field(default_factory=dict)
    complete: bool = False
    response_id: str | None = None
    tool_calls: int = 0
    hosted_tool_calls: int = 0
    error: str | None = None
    last_tool_call: object = None
    """Tells a new tool call from a further piece of the same one."""

    def keep(self, **members: Any) -> None:
        """Replace members of `raw`. One that is missing or empty leaves the earlier value."""
        self.raw.update((name, value) for name, value in members.items() if value)
