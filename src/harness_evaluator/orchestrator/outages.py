"""Whether a model's provider is serving, and so whether a cell may start on it."""

import math

from harness_evaluator.config import ModelSpec, RunConfig
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.providers.prices import plain_name
from harness_evaluator.records import Call, CallState, Fault
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.wording import dollars, duration

PROBE_SECONDS: tuple[float, ...] = (2, 4, 8, 16, 32, 60)
"""The waits before each try during an outage. The last repeats."""
UNREACHED_SECONDS = 180
"""For an address that has never taken a connection, which is more often a typing error than an outage."""
QUIET_SECONDS = 5
"""A harness's own retries get past most errors within this time, and those are not worth a warning."""
BUDGET_SHARE = 0.1


class _Outage:
    def __init__(self, message: str) -> None:
        self.message, self.stopwatch = message, Stopwatch()
        self.failed_attempts, self.next_probe, self.announced = 0, 0.0, False
        self.drawn: dict[str, float] = {}
        """By call."""


class Availability:
    """While the provider is down, one cell at a time tries it. Afterwards, cells return a few at a time."""

    def __init__(self, model: ModelSpec, config: RunConfig, observer: Observer) -> None:
        self._model, self._config, self._observer = model, config, observer
        self.answers = 0
        self._outage: _Outage | None = None
        self._running, self._allowed = 0, math.inf
        self._reached = False
        self._named_by: set[str] = set()
        """The harnesses that have called the model by its entry's name."""

    @property
    def is_down(self) -> bool:
        return self._outage is not None

    def takes_a_cell(self) -> bool:
        if not self._outage:
            return self._running < self._allowed
        self._announce_if_lasting(self._outage)
        return not self._running and self._outage.stopwatch.seconds >= self._outage.next_probe

    def see(self, call: Call, harness: str) -> None:
        """A side call to a smaller model says nothing of this one, unless the harness never uses its name."""
        is_named = plain_name(call.request_model or "") == plain_name(self._model.name)
        if is_named:
            self._named_by.add(harness)
        if call.state in (CallState.PENDING, CallState.REFUSED) or (harness in self._named_by and not is_named):
            return
        self._reached |= bool(call.status) or call.state is not CallState.FREE
        if call.fault is Fault.PASSING:
            status = f"status {call.status}: " if (call.status or 0) >= 300 else ""
            self._outage = self._outage or _Outage(f"{status}{call.error or 'no message'}")
            self._outage.drawn[call.id] = call.spend_usd
            self._announce_if_lasting(self._outage)
        elif not call.fault and call.state is not CallState.FREE:
            self.answers += 1
            if self._outage and self._outage.announced:
                self._observer.note(f"{self._model.name} is back after {duration(self._outage.stopwatch.seconds)}.")
            self._outage = None

    def cell_began(self) -> None:
        self._running += 1

    def cell_ended(self, *, has_result: bool) -> None:
        self._running -= 1
        self._allowed += has_result

    def cell_failed(self, message: str) -> str | None:
        """An attempt has ended for an outage. Gives the reason to wait no longer, if there is one."""
        self._allowed = max(1, min(self._allowed, self._running + 1) // 2)
        outage = self._outage = self._outage or _Outage(message)
        waited, drawn, budget = outage.stopwatch.seconds, sum(outage.drawn.values()), self._config.budget_usd
        too_expensive = budget is not None and drawn > budget * BUDGET_SHARE
        outage.announced |= too_expensive or waited >= self._patience  # No promise to wait may follow.
        if waited >= self._patience:
            remedy = "Raise outage_wait_seconds to wait longer." if self._reached else "Check its address."
            return f"It has not answered for {duration(waited)}. {remedy}"
        if too_expensive:
            return f"Its failed calls have drawn {dollars(drawn)} from the budget."
        if waited >= outage.next_probe:  # and not for each cell that one outage ends
            delay = PROBE_SECONDS[min(outage.failed_attempts, len(PROBE_SECONDS) - 1)]
            outage.failed_attempts, outage.next_probe = outage.failed_attempts + 1, min(waited + delay, self._patience)
        self._announce(outage)
        return None

    @property
    def _patience(self) -> float:
        return min(self._config.outage_wait_seconds, math.inf if self._reached else UNREACHED_SECONDS)

    def _announce_if_lasting(self, outage: _Outage) -> None:
        if outage.stopwatch.seconds > QUIET_SECONDS:
            self._announce(outage)

    def _announce(self, outage: _Outage) -> None:
        if not outage.announced:
            outage.announced = True
            self._observer.warn(
                f"{self._model.name} is throttled or down ({outage.message[:300].rstrip('.')}). New cells are held "
                f"back. The run goes on by itself when it answers, and waits up to {duration(self._patience)}."
            )
