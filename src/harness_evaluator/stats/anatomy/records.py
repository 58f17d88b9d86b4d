"""Where a cell's tokens and money went. None means unknown."""

from dataclasses import dataclass, field
from enum import StrEnum

from harness_evaluator.wire import Purpose

ESTIMATE = "The split is an estimate from the size of each part, scaled to the provider's exact totals."
"""To be shown wherever shares are."""


class Source(StrEnum):
    """What a piece of a prompt is."""

    SYSTEM = "system prompt"
    TOOLS = "tool definitions"
    CONTEXT = "injected context"
    """Text in the user's name that is not the task: reminders, instruction files, summaries, a sub-agent's brief."""
    TASK = "task"
    REPLIES = "earlier replies"
    RESULTS = "tool results"
    UNREAD = "unreadable"
    """Billed for a request that could not be read."""


OVERHEAD = (Source.SYSTEM, Source.TOOLS, Source.CONTEXT)


@dataclass(frozen=True, slots=True)
class Share:
    source: Source
    tokens: int
    cost_usd: float | None


@dataclass(frozen=True, slots=True)
class SideCalls:
    """The calls outside the main thread that had one purpose."""

    purpose: Purpose
    calls: float
    models: tuple[str, ...]
    tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True, slots=True)
class TokenBreakdown:
    """Some calls, side calls included. The shares add up to the input, and with the output to the cost."""

    calls: float = 0
    shares: tuple[Share, ...] = ()
    """In the order of `Source`, without those that never occurred."""
    input_tokens: int | None = None
    """Cached or not."""
    output_tokens: int | None = None
    output_cost_usd: float | None = None
    cost_usd: float | None = None
    partial: bool = False
    """Some call's usage is partial or unknown, so the figures are lower bounds."""
    side_calls: tuple[SideCalls, ...] = ()
    tool_calls: dict[str, float] = field(default_factory=dict)
    """By name, the most used first."""


@dataclass(frozen=True, slots=True)
class Context:
    """The prompt of one turn of the main thread."""

    turn: int
    call_id: str
    tokens: int | None
    cache_read_tokens: int | None
    shares: tuple[Share, ...]


@dataclass(frozen=True, slots=True)
class CacheBreak:
    """A call that paid in full for input that the call before it had already sent."""

    call_id: str
    turn: int | None
    """None outside the main thread."""
    source: Source | None
    """The first part of the prompt that changed; None if none did."""
    detail: str
    lost_tokens: int
    extra_cost_usd: float | None


@dataclass(frozen=True, slots=True)
class PhaseAnatomy:
    name: str
    breakdown: TokenBreakdown
    growth: tuple[Context, ...]
    cache_breaks: tuple[CacheBreak, ...]


@dataclass(frozen=True, slots=True)
class Anatomy:
    """Of a cell's final attempt."""

    total: TokenBreakdown
    """The harness's phases together, without the judge."""
    phases: tuple[PhaseAnatomy, ...] = ()
    judge: TokenBreakdown | None = None
    note: str = ESTIMATE


@dataclass(frozen=True, slots=True)
class HarnessAnatomy:
    """Means per cell, over a sample of a harness's results."""

    track: str
    model: str
    harness: str
    sampled: int
    """The cells behind these figures. Those whose usage is not fully known are left out."""
    cells: int
    """The results that the sample was drawn from."""
    scripted: bool
    mean: TokenBreakdown
    first_prompt: tuple[Share, ...]
    """Of the main thread: what is sent before any work is done."""
    turns: float | None
    growth: tuple[int, ...]
    """The first phase's median prompt size by turn, as far as half of the cells got."""
    cache_breaks: float | None

    @property
    def overhead_tokens(self) -> int | None:
        """What the harness adds to the task in its first prompt, and so in each later one."""
        return sum(s.tokens for s in self.first_prompt if s.source in OVERHEAD) if self.first_prompt else None
