"""Each task against each harness."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harness_evaluator.records import ExitClass, Row, Status
from harness_evaluator.stats import Board


@dataclass(slots=True)
class Square:
    """One harness's repeats of one task."""

    passes: int = 0
    results: int = 0
    no_result: int = 0
    priced: int = 0
    dollars: float = 0.0
    partial: bool = False

    @property
    def pass_rate(self) -> float | None:
        return self.passes / self.results if self.results else None

    @property
    def cost(self) -> float | None:
        return self.dollars / self.priced if self.priced else None


@dataclass(frozen=True, slots=True)
class TaskLine:
    task_id: str
    squares: tuple[Square, ...]
    """In the order of the board's entries."""


def task_grid(board: Board, rows: Iterable[Row]) -> list[TaskLine]:
    """`rows` are the board's. The tasks that part the harnesses most come first, and then the hardest."""
    columns = {entry.harness: column for column, entry in enumerate(board.entries)}
    tasks: defaultdict[str, tuple[Square, ...]] = defaultdict(lambda: tuple(Square() for _ in columns))
    completed, passed = Status.COMPLETED.value, ExitClass.PASS.value
    for row in rows:
        square = tasks[row.task_id][columns[row.harness]]
        if row.status != completed:
            square.no_result += 1
            continue
        square.results += 1
        square.passes += row.exit_class == passed
        square.partial |= row.usage_partial
        if row.total_cost is not None:
            square.priced += 1
            square.dollars += row.total_cost
    return sorted((TaskLine(*task) for task in tasks.items()), key=_interest)


def _interest(line: TaskLine) -> tuple[float, float, str]:
    rates = [square.passes / square.results for square in line.squares if square.results]
    if not rates:
        return 1, 0, line.task_id
    return round(min(rates) - max(rates), 9), sum(rates) / len(rates), line.task_id
