"""When a call was asked for, sent and heard from, and whether a silence in it was a stall or the model at work."""

from dataclasses import dataclass, field

from harness_evaluator.suspension import now
from harness_evaluator.wire import Usage
from harness_evaluator.wire.framing import is_keep_alive

STALL_SECONDS = 5.0
"""A shorter silence is never a stall."""
SLOWEST_OUTPUT = 5
SLOWEST_INPUT = 500
"""Tokens a second. A silence counts as work if a model this slow could have needed it."""
FRAMING_BYTES = 400
BYTES_PER_TOKEN = 4

Stretch = tuple[float, float]
"""A start and an end, by `suspension.now`."""


@dataclass(slots=True)
class Silence:
    start: float
    end: float
    before_output: bool
    after_bytes: int
    """How much of the reply had come when it began."""
    thought_tokens: float = 0.0
    """The reasoning that was over by then."""
    burst_bytes: int = 0
    """What arrived in the second after it. A provider may hold back a tool call or a whole reply until it is made."""

    def is_stall(self, usage: Usage) -> bool:
        held_back = min(usage.output_tokens, max(self.burst_bytes - FRAMING_BYTES, 0) / BYTES_PER_TOKEN)
        writing = (max(usage.reasoning_tokens - self.thought_tokens, 0) + held_back) / SLOWEST_OUTPUT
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
    """It failed by the provider's fault, so all its time is lost. That is assumed if the client leaves during a
    silence, unless the rest of the reply shows that the model was working."""
    received_bytes: int = 0
    refused: bool = False
    """The gateway stopped it, for a limit of the run's."""
    silences: list[Silence] = field(default_factory=list)
    stalls: list[Stretch] = field(default_factory=list)

    @property
    def silent_seconds(self) -> float:
        return now() - self.heard if self.sent and not self.ended else 0.0

    @property
    def is_over(self) -> bool:
        """It went to the provider, and the client waits for it no more."""
        return bool(self.sent and self.ended and not self.refused)

    def send(self) -> None:
        self.sent = self.heard = now()

    def hear(self, piece: bytes, *, before_output: bool) -> None:
        earlier, self.received_bytes = self.received_bytes, self.received_bytes + len(piece)
        if is_keep_alive(piece):
            return
        last, self.heard = self.heard, now()
        if self.heard - last >= STALL_SECONDS:
            self.silences.append(Silence(last, self.heard, before_output, earlier))
        if self.silences and self.heard - self.silences[-1].end < 1:
            self.silences[-1].burst_bytes += len(piece)

    def refuse(self) -> None:
        if not self.ended:
            self.refused, self.ended = True, now()

    def client_left(self) -> None:
        if not self.ended:
            self.failed, self.ended = self.silent_seconds >= STALL_SECONDS, now()

    def end(self, usage: Usage | None, *, failed: bool) -> None:
        stalls = [(each.start, each.end) for each in self.silences if usage and each.is_stall(usage)]
        if not self.ended:
            self.failed, self.ended = failed, now()
        elif usage and not failed:
            self.failed &= any(start <= self.ended <= end for start, end in stalls)
        self.stalls = [(start, min(end, self.ended)) for start, end in stalls if start < self.ended]
