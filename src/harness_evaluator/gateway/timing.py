"""When a call was asked for, sent and heard from, and whether a silence in it was a stall or the model at work."""

from dataclasses import dataclass, field

from harness_evaluator.suspension import now
from harness_evaluator.wire import Usage

STALL_SECONDS = 5.0
"""No shorter silence is a stall."""
SLOWEST_OUTPUT = 5
SLOWEST_INPUT = 500
"""Tokens a second. A silence that a model this slow could have needed is taken for work."""
KEEP_ALIVE_BYTES = 64
"""A smaller piece is a ping or a comment, and ends no silence."""
FRAMING_BYTES = 400
BYTES_PER_TOKEN = 4

Stretch = tuple[float, float]
"""A start and an end, by `suspension.now`."""


@dataclass(slots=True)
class Silence:
    start: float
    end: float
    before_output: bool
    burst_bytes: int = 0
    """What arrived in the second after it. A provider may hold back a tool call or a whole reply until it is made."""

    def is_stall(self, usage: Usage) -> bool:
        held_back = min(usage.output_tokens, max(self.burst_bytes - FRAMING_BYTES, 0) / BYTES_PER_TOKEN)
        writing = (usage.reasoning_tokens + held_back) / SLOWEST_OUTPUT
        reading = (usage.prompt_tokens - usage.cache_read_tokens) / SLOWEST_INPUT if self.before_output else 0.0
        return self.end - self.start > writing + reading


@dataclass(slots=True, eq=False)
class Timing:
    asked: float = field(default_factory=now)
    sent: float | None = None
    """None while it waits for the budget."""
    heard: float = 0.0
    ended: float | None = None
    """When the reply ended, or else when the client left."""
    failed: bool = False
    """By the provider's fault, so that all its time was in vain."""
    refused: bool = False
    """The gateway stopped it, for a limit of the run's."""
    silences: list[Silence] = field(default_factory=list)
    stalls: list[Stretch] = field(default_factory=list)

    @property
    def silent_seconds(self) -> float:
        return now() - self.heard if self.sent and not self.ended else 0.0

    def send(self) -> None:
        self.sent = self.heard = now()

    def hear(self, size: int, *, before_output: bool) -> None:
        if size < KEEP_ALIVE_BYTES or self.ended:
            return
        last, self.heard = self.heard, now()
        if self.heard - last >= STALL_SECONDS:
            self.silences.append(Silence(last, self.heard, before_output))
        if self.silences and self.heard - self.silences[-1].end < 1:
            self.silences[-1].burst_bytes += size

    def refuse(self) -> None:
        if not self.ended:
            self.refused, self.ended = True, now()

    def client_left(self) -> None:
        if not self.ended:
            self.failed, self.ended = self.silent_seconds >= STALL_SECONDS, now()

    def end(self, usage: Usage | None, *, failed: bool) -> None:
        if not self.ended:
            self.failed, self.ended = failed, now()
        self.stalls = [(each.start, each.end) for each in self.silences if usage and each.is_stall(usage)]
