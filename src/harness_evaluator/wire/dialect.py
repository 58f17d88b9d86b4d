"""What the module of each API offers, and the tally that it keeps for the meter."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from harness_evaluator.wire.fields import Json, error_message
from harness_evaluator.wire.records import Message, Prompt, Reading, RequestFacts

FinishReason = Literal["finished", "refused", "cut_off"]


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

    def keep_error(self, document: Json) -> None:
        self.error = error_message(document) or self.error


class Dialect(Protocol):
    MARKERS: Markers

    def read_request(self, request: Json, /) -> RequestFacts: ...
    def see_body(self, tally: Tally, body: Json, /) -> None: ...
    def see_event(self, tally: Tally, event: Json, /) -> None: ...
    def read_usage(self, raw: Json, /) -> Reading: ...
    def read_prompt(self, request: Json, /) -> Prompt: ...
    def read_reply(self, events: list[Json], /) -> Message: ...
    def read_stop(self, events: list[Json], /) -> FinishReason: ...
    def question(self, model: str, prompt: str, schema: Json | None, max_tokens: int, /) -> tuple[str, Json]: ...
    def error(self, status: int, message: str, /) -> Json: ...
