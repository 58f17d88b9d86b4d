"""When money runs short, it goes to the tasks that were begun. Half of every task would be no result at all."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.outages import BUDGET_SHARE

FIRST_GUESS = 10
"""Until some cell has a result, one that is under way is taken to need this many times what it has spent."""
MARGIN = 1.25
LONGEST_HOLD_SECONDS = 60
"""For one call. It is well below harnesses' own time-outs, and the life of a provider's cache."""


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
