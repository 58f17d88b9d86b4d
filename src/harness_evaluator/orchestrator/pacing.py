"""When a cell may start or call: not while its provider is down, nor with money that begun tasks still need."""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from harness_evaluator.config import ModelSpec, RunConfig
from harness_evaluator.gateway import Budget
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
FIRST_GUESS = 10
"""Until some cell has a result, one that is under way is taken to need this many times what it has spent."""
MARGIN = 1.25
LONGEST_HOLD_SECONDS = 60
"""For one call. It is well below harnesses' own time-outs, and the life of a provider's cache."""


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
        """The harnesses that have called the model by its entry's id."""

    @property
    def is_down(self) -> bool:
        return self._outage is not None

    def takes_a_cell(self) -> bool:
        if not self._outage:
            return self._running < self._allowed
        self._announce_if_lasting(self._outage)
        return not self._running and self._outage.stopwatch.seconds >= self._outage.next_probe

    def see(self, call: Call, harness: str) -> None:
        """A side call to a smaller model says nothing of this one, unless the harness never uses its id."""
        is_named = plain_name(call.request_model or "") == plain_name(self._model.id)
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


@dataclass(slots=True)
class _UnderWay:
    rank: int
    spent_usd: float = 0.0
    failed_usd: float = 0.0


class RationedBudget(Budget):
    def __init__(self, limit_usd: float | None, spent_usd: float, costs_so_far: Iterable[float]) -> None:
        super().__init__(limit_usd, spent_usd)
        costs = list(filter(None, costs_so_far))
        self._results, self._results_usd = len(costs), sum(costs)
        self._under_way: dict[str, _UnderWay] = {}
        self._cell_ended = asyncio.Event()

    def cell_began(self, cell_id: str, rank: int) -> None:
        """The cells of one task share a rank, and a task that began earlier has a lower one."""
        self._under_way[cell_id] = _UnderWay(rank)

    def cell_ended(self, cell_id: str, *, has_result: bool) -> None:
        spent = self._under_way.pop(cell_id).spent_usd
        if has_result and spent:
            self._results, self._results_usd = self._results + 1, self._results_usd + spent
        ended, self._cell_ended = self._cell_ended, asyncio.Event()
        ended.set()

    def covers(self, more_cells: int) -> bool:
        """Whether the money should last for the cells under way, and so many more."""
        return self._lasts_for(self._under_way.values(), more_cells * self._typical_usd)

    async def reserve(self, usd: float, cell_id: str = "", failed_usd: float = 0.0) -> bool:
        if cell := self._under_way.get(cell_id):
            cell.failed_usd = failed_usd
        if failed_usd and self._outage_is_too_expensive(usd):
            return False
        if self._must_give_way(cell_id):
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_HOLD_SECONDS):
                    while self._must_give_way(cell_id):
                        await self._cell_ended.wait()
        return await super().reserve(usd)

    async def settle(self, reserved_usd: float, spent_usd: float, cell_id: str = "") -> None:
        if cell := self._under_way.get(cell_id):
            cell.spent_usd += spent_usd
        await super().settle(reserved_usd, spent_usd)

    def _outage_is_too_expensive(self, retry_usd: float) -> bool:
        """One or two calls that fail are no outage, however small the budget is."""
        drawn = sum(cell.failed_usd for cell in self._under_way.values())
        return self.limit_usd is not None and drawn > max(self.limit_usd * BUDGET_SHARE, 2 * retry_usd)

    def _must_give_way(self, cell_id: str) -> bool:
        if self.limit_usd is None or self.exhausted or not (cell := self._under_way.get(cell_id)):
            return False
        return not self._lasts_for(other for other in self._under_way.values() if other.rank < cell.rank)

    def _lasts_for(self, cells: Iterable[_UnderWay], more_usd: float = 0.0) -> bool:
        return self.limit_usd is None or self.spent_usd + sum(map(self._still_needs, cells)) + more_usd < self.limit_usd

    def _still_needs(self, cell: _UnderWay) -> float:
        if not self._results:
            return cell.spent_usd * FIRST_GUESS
        return max(self._typical_usd - cell.spent_usd, cell.spent_usd * (MARGIN - 1))

    @property
    def _typical_usd(self) -> float:
        return MARGIN * self._results_usd / self._results if self._results else 0.0
