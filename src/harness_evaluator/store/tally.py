"""How far a run has got, counted by the database so that no row is read."""

from dataclasses import dataclass

from harness_evaluator.records import ExitClass, Status
from harness_evaluator.store.database import Store

_BY_STATUS = """
SELECT status, exit_class, count(*), total(success), total(total_cost), count(total_cost), total(spend_usd),
    max(usage_partial), max(timestamp)
FROM cells INDEXED BY cells_by_status WHERE run_name = ? GROUP BY status, exit_class
"""
_REDONE_AND_HELD = """
SELECT total(redone > 0), total(held_usd) FROM cells INDEXED BY cells_redone_or_holding
WHERE run_name = ? AND redone + held_usd > 0
"""
_SPEND_UNDER_WAY = """
SELECT total(spend_usd) FROM calls
WHERE run_name = ?1 AND cell_id IN (SELECT cell_id FROM cells WHERE run_name = ?1 AND status = 'running')
"""


@dataclass(slots=True)
class CellCounts:
    """Every cell is in exactly one of the six counts."""

    passed: int = 0
    failed: int = 0
    killed: int = 0
    running: int = 0
    pending: int = 0
    skipped: int = 0
    avg_success: float | None = None
    """Over the results."""
    total_cost: float | None = None
    """The harnesses' final attempts at list price, over the cells whose cost is known."""
    cost_partial: bool = False
    """Some result's cost is unknown, in whole or in part."""
    spend_usd: float = 0.0
    """Drawn from the budget so far, with retries, the judge and the cells under way."""
    held_usd: float = 0.0
    """The part of that which is held for calls that broke off, and may have been billed."""
    redone: int = 0
    """Cells whose earlier result `run --redo` has set aside."""
    last_result_at: str | None = None

    @property
    def results(self) -> int:
        return self.passed + self.failed

    @property
    def unfinished(self) -> int:
        return self.running + self.pending

    @property
    def total_cells(self) -> int:
        return self.results + self.killed + self.unfinished + self.skipped


def tally(store: Store, run: str) -> CellCounts:
    made, successes = CellCounts(), 0.0
    for status, exit_class, cells, success, cost, priced, spend, partial, at in store.connection.execute(
        _BY_STATUS, [run]
    ):
        name = {Status.FAILED: "killed", Status.COMPLETED: "passed" if exit_class == ExitClass.PASS else "failed"}
        count = name.get(status, status)
        setattr(made, count, getattr(made, count) + cells)
        successes += success
        if priced:
            made.total_cost = (made.total_cost or 0.0) + cost
        made.cost_partial |= bool(partial) or (status == Status.COMPLETED and priced < cells)
        made.spend_usd += 0.0 if status == Status.RUNNING else spend
        made.last_result_at = max(made.last_result_at or "", at or "") or None
    made.spend_usd += store.connection.execute(_SPEND_UNDER_WAY, [run]).fetchone()[0]
    redone, made.held_usd = store.connection.execute(_REDONE_AND_HELD, [run]).fetchone()
    made.redone = int(redone)
    made.avg_success = successes / made.results if made.results else None
    return made
