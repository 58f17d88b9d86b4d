"""What the module of each API offers, and the tally that it keeps for the meter."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from harness_evaluator.wire.fields import Json, count, error_message, has_tokens
from harness_evaluator.wire.records import Message, Prompt, Reading, RequestFacts, Usage
from harness_evaluator.wire.vendors import members

FinishReason = Literal["finished", "refused", "cut_off"]
Sides = tuple[tuple[str, ...], tuple[str, ...]]
"""The names that a usage object may have for its count of the prompt, and for that of the output."""
MOST_MEMBERS = 100
"""Of a usage object that is merged with later ones, so that no stream can grow it for ever."""
GAP_IS_REASONING = "the total exceeds its parts, and the rest was counted as reasoning"
GAP_IS_PROMPT = "the prompt has no count, and the rest of the total was counted as that"
TOTAL_FALLS_SHORT = "the parts exceed the total, and were counted"
CACHE_IS_CAPPED = "the cache counts exceed the prompt, and only what fits in it was counted"
REASONING_IS_CAPPED = "the reasoning exceeds the output, and only the output was counted"


@dataclass(frozen=True, slots=True)
class Markers:
    """Bytes to search a stream for. Apart from the first event, only those that hold a marker are parsed."""

    every: tuple[bytes, ...]
    output: re.Pattern[bytes]
    """Matches once the model has produced something."""
    closing: tuple[bytes, ...]
    """One of these comes no later than the event that completes a reply."""
    latest: bytes | None = None
    """Marks running totals, of which only the last is needed, and the last to give each cache count."""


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
    has_both_sides: bool = False
    """The latest usage counted both the prompt and the output, so of earlier ones only the cache counts matter."""
    output_is_counted: bool = False
    """A Messages stream has replaced the small count of output with which it began."""

    def keep(self, **newer: Any) -> None:
        """Replace members of `raw`. One that is missing or empty leaves the earlier value."""
        self.raw.update((name, value) for name, value in newer.items() if value)

    def keep_counts(self, counts: Json, sides: Sides) -> None:
        """Take newer running totals. They never fall to zero, so a side that is blank keeps its earlier counts."""
        if not counts:
            return
        blank = [name for side in sides if not any(map(count, map(counts.get, side))) for name in side]
        self.has_both_sides = not blank
        earlier = self.raw.get("usage", {})
        if blank and any(map(count, map(earlier.get, blank))) and len(earlier) < MOST_MEMBERS:
            if not has_tokens(counts):
                return
            said = {name: value for name, value in counts.items() if _is_given(value)}
            # Neither total covers both sides.
            counts = {name: value for name, value in (earlier | said).items() if not name.startswith("total")}
        elif earlier and _same_prompt(earlier, counts, sides):
            counts = _with_earlier_cache(earlier, counts)
        self.raw["usage"] = counts

    def keep_error(self, document: Json) -> None:
        self.error = error_message(document) or self.error


def _is_given(value: Any) -> bool:
    return has_tokens(value) if isinstance(value, dict) else bool(value) and value != "0"


def _same_prompt(earlier: Json, later: Json, sides: Sides) -> bool:
    return all(count(earlier.get(name)) == count(later.get(name)) for name in sides[0])


def _with_earlier_cache(earlier: Json, later: Json) -> Json:
    """A cache count that is left out or zero keeps its value, unless another has grown, as when the tokens moved."""
    before, after = _cache_counts(earlier), _cache_counts(later)
    if any(tokens > before.get(path, 0) for path, tokens in after.items()):
        return later
    dropped = {path.partition(".")[0] for path in before if path not in after}
    return later | {name: value for name, value in earlier.items() if name in dropped}


def _cache_counts(usage: Json) -> dict[str, int]:
    return {path: count(value) for path, value in members(usage) if "cache" in path and count(value)}


def media_shares(usage: Usage, counts: dict[str, tuple[int, int, int]]) -> dict[str, Usage]:
    """From each kind's count in the prompt, the cache reads and the output. Together they never exceed `usage`."""
    shares = {}
    fresh_left, read_left = usage.input_tokens, usage.cache_read_tokens
    output_left = usage.output_tokens - usage.reasoning_tokens
    for kind, (prompt, cached, output) in counts.items():
        fresh = min(fresh_left, max(0, prompt - cached))
        read = min(read_left, max(prompt, cached) - fresh)  # What does not fit in the fresh input was read.
        output = min(output_left, output)
        fresh_left, read_left, output_left = fresh_left - fresh, read_left - read, output_left - output
        if fresh or read or output:
            shares[kind] = Usage(fresh, output, read)
    return shares


def doubts_among(checks: dict[str, bool]) -> tuple[str, ...]:
    return tuple(doubt for doubt, applies in checks.items() if applies)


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
