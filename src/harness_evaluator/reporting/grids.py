"""How each arm did on each task."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness_evaluator.records import Arm, ExitClass, Row, Status
from harness_evaluator.stats import Board, Entry


@dataclass(slots=True)
class TaskScore:
    """One arm's repeats of one task."""

    passes: int = 0
    results: int = 0
    no_result: int = 0
    not_needed: int = 0
    priced: int = 0
    dollars: float = 0.0
    partial: bool = False

    @property
    def pass_rate(self) -> float | None:
        return self.passes / self.results if self.results else None

    @property
    def cost(self) -> float | None:
        return self.dollars / self.priced if self.priced else None

    def add(self, row: Row) -> None:
        if row.status == Status.NOT_NEEDED:
            self.not_needed += 1
        elif row.status != Status.COMPLETED:
            self.no_result += 1
        else:
            self.results += 1
            self.passes += row.exit_class == ExitClass.PASS
            self.partial |= row.usage_partial
            if row.total_cost is not None:
                self.priced += 1
                self.dollars += row.total_cost


TaskLine = tuple[str, tuple[TaskScore, ...]]
"""A task's id, and its scores in the order of the grid's entries."""


@dataclass(frozen=True, slots=True)
class Grid:
    title: str
    track: str
    entries: tuple[Entry, ...]
    """One for each column."""
    lines: list[TaskLine]
    """The tasks on which the arms differ most come first, and then the hardest. One that no arm needed is left out."""
    reviewed: bool
    """Some arm of the track has a reviewer."""


def grids(boards: Iterable[Board], rows: Iterable[Row]) -> list[Grid]:
    """One for each board. A track's boards of a single harness share one, as a lone column compares nothing."""
    groups: defaultdict[tuple[str, str | None], list[Board]] = defaultdict(list)
    for board in boards:
        groups[board.track, board.title if len(board.entries) > 1 else None].append(board)
    rows_of: defaultdict[tuple[str, Arm], list[Row]] = defaultdict(list)
    for row in rows:
        rows_of[row.track, row.arm].append(row)
    found = []
    for (track, _), group in groups.items():
        entries = tuple(entry for board in group for entry in board.entries)
        title = group[0].title if len(group) == 1 else f"Across models · {track}"
        lines = _lines([rows_of[track, entry.arm] for entry in entries])
        found.append(Grid(title, track, entries, lines, any(arm.reviewer for on, arm in rows_of if on == track)))
    return found


def _lines(columns: Sequence[Iterable[Row]]) -> list[TaskLine]:
    tasks: defaultdict[str, tuple[TaskScore, ...]] = defaultdict(lambda: tuple(TaskScore() for _ in columns))
    for column, rows in enumerate(columns):
        for row in rows:
            tasks[row.task_id][column].add(row)
    needed = ((task, scores) for task, scores in tasks.items() if any(s.results or s.no_result for s in scores))
    return sorted(needed, key=_order)


def _order(line: TaskLine) -> tuple[float, float, str]:
    task_id, scores = line
    rates = [score.passes / score.results for score in scores if score.results]
    if not rates:
        return 1, 0, task_id
    return round(min(rates) - max(rates), 9), sum(rates) / len(rates), task_id
