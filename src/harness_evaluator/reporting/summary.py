"""All that a report or the dashboard says about a whole run, but for its anatomy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness_evaluator.records import Row, Run
from harness_evaluator.reporting.failures import Agreement, Failure, agreements, failures
from harness_evaluator.reporting.grid import TaskLine, task_grid
from harness_evaluator.reporting.provenance import Provenance, provenance
from harness_evaluator.stats import Board, boards
from harness_evaluator.store import Store
from harness_evaluator.store.tally import CellCounts, tally


@dataclass(frozen=True, slots=True)
class RunSummary:
    run: Run
    tally: CellCounts
    harnesses: tuple[str, ...]
    """In name order, which gives each its colour."""
    tasks: int
    subscription: bool
    """Some costs are list prices that nobody was billed."""
    boards: tuple[Board, ...]
    grids: tuple[list[TaskLine], ...]
    """One for each board."""
    failures: list[Failure]
    agreements: dict[str, Agreement]
    provenance: Provenance


def summarise(store: Store, run: Run, rows: Sequence[Row]) -> RunSummary:
    """`rows` are all of the run's."""
    ranked = boards(rows)
    grouped: defaultdict[tuple[str, str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row.track, row.model, row.reviewer].append(row)
    grids = tuple(task_grid(board, grouped[board.track, board.model, board.reviewer]) for board in ranked)
    return RunSummary(
        run=run,
        tally=tally(store, run.name),
        harnesses=tuple(sorted({entry.harness for board in ranked for entry in board.entries})),
        tasks=len({line.task_id for grid in grids for line in grid}),
        subscription=any(row.cost_mode == "subscription" for row in rows),
        boards=tuple(ranked),
        grids=grids,
        failures=failures(rows),
        agreements=agreements(rows),
        provenance=provenance(store, run, rows),
    )
