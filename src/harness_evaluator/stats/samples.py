"""Rows, grouped into one sample per arm and reduced to a mean per task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError

from harness_evaluator.errors import InputError, nearest
from harness_evaluator.records import Arm, ExitClass, Row, Status
from harness_evaluator.stats.mismatches import mismatch_of

Rows = Iterable[Row | Mapping[str, Any]]
Floats = NDArray[np.float64]

RESULTS = frozenset({ExitClass.PASS.value, ExitClass.FAIL.value})
PROMPT_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens")


class BoardKey(NamedTuple):
    """What one leaderboard covers. Results are ranked and compared only within it."""

    track: str
    model: str
    reviewer: str | None

    @classmethod
    def of(cls, track: str, arm: Arm) -> "BoardKey":
        return cls(str(track), arm.model, arm.reviewer)

    @property
    def models(self) -> str:
        return f"{self.model} reviewed by {self.reviewer}" if self.reviewer else self.model

    def title(self, scripted: bool) -> str:
        mark = " (scripted)" if scripted and "scripted" not in self.model else ""
        return f"{self.models}{mark} · {self.track}"


class Sample:
    """The cells of one arm on one track. Its arrays cover the results only."""

    def __init__(self, group: BoardKey, harness: str, rows: list[Row]) -> None:
        self.group, self.harness = group, harness
        self.arm = Arm(harness, group.model, group.reviewer)
        self.results = [row for row in rows if row.exit_class in RESULTS]
        rest = [row for row in rows if row.exit_class not in RESULTS]
        missing = [row for row in rest if row.status != Status.NOT_NEEDED]
        self.not_needed = len(rest) - len(missing)
        self.killed = sum(row.exit_class is not None for row in missing)
        self.unfinished = len(missing) - self.killed
        self.scripted = any(row.scripted for row in rows)
        self.mismatch = mismatch_of(rows)
        self.redone = sum(bool(row.redone) for row in rows)
        task_ids = [row.task_id for row in self.results]
        self.tasks = {task: index for index, task in enumerate(sorted(set(task_ids)))}
        self.task_of = np.array([self.tasks[task] for task in task_ids], np.intp)
        self.repeats = np.bincount(self.task_of)
        self.passed = np.array([row.exit_class == "pass" for row in self.results], dtype=float)
        self.pass_rates = self.by_task(self.passed)

    def column(self, name: str) -> Floats:
        """One field of every result, with NaN for unknown."""
        return np.array([getattr(row, name) for row in self.results], dtype=float)

    def by_task(self, values: Floats) -> Floats:
        """Each task's mean over its known values; NaN for a task with none."""
        known = ~np.isnan(values)
        totals = np.bincount(self.task_of[known], values[known], len(self.tasks))
        with np.errstate(invalid="ignore"):
            return np.asarray(totals / np.bincount(self.task_of[known], minlength=len(self.tasks)), dtype=float)

    def weights(self, values: Floats) -> Floats:
        """Each result's weight in the mean of `by_task(values)` over the tasks that have one. An unknown has none."""
        known = ~np.isnan(values)
        repeats = np.bincount(self.task_of[known], minlength=len(self.tasks))
        return np.asarray(known / np.maximum(repeats[self.task_of] * np.count_nonzero(repeats), 1), dtype=float)

    def means(self, name: str) -> Floats:
        return self.by_task(self.column(name))

    @cached_property
    def success(self) -> Floats:
        given = self.column("success")
        return np.where(np.isnan(given), self.passed, given)

    @cached_property
    def prompt_tokens(self) -> Floats:
        fresh, read, written = map(self.column, PROMPT_TOKENS)
        return np.asarray(fresh + np.nan_to_num(read) + np.nan_to_num(written), dtype=float)

    @cached_property
    def partial(self) -> int:
        """How many results have a figure missing that others have, or usage that is known only in part."""
        lacking = self.column("usage_partial") > 0
        for unknown in (np.isnan(self.column("total_cost")), np.isnan(self.prompt_tokens)):
            if not unknown.all():
                lacking |= unknown
        return int(lacking.sum())

    @cached_property
    def settings(self) -> set[tuple[str | None, str | None]]:
        """Each served model and reasoning effort that was seen on the wire."""
        return {(row.served_model, row.effort) for row in self.results}


def read_samples(rows: Rows) -> dict[BoardKey, list[Sample]]:
    """Samples by group, both in name order. Pairs that cannot run are left out."""
    cells: defaultdict[tuple[str, Arm], list[Row]] = defaultdict(list)
    for row in read_rows(rows):
        if row.status != Status.SKIPPED:
            cells[row.track, row.arm].append(row)
    groups: dict[BoardKey, list[Sample]] = {}
    for track, arm in sorted(cells, key=board_order):
        group = BoardKey.of(track, arm)
        groups.setdefault(group, []).append(Sample(group, arm.harness, cells[track, arm]))
    return groups


def board_order(key: tuple[str, Arm]) -> tuple[str, ...]:
    """For a track and an arm. It keeps the arms of one leaderboard together."""
    track, arm = key
    return track, arm.model, arm.reviewer or "", arm.harness


def read_rows(rows: Rows) -> Iterator[Row]:
    return (given if isinstance(given, Row) else _read_row(given, number) for number, given in enumerate(rows, 1))


@cache
def _validator() -> TypeAdapter[tuple[Row]]:
    # pydantic takes settings for a plain dataclass only from a type around it.
    return TypeAdapter(tuple[Row], config=ConfigDict(coerce_numbers_to_str=True))


def _read_row(given: Mapping[str, Any], number: int) -> Row:
    # An empty string is a blank in a CSV file, and NaN one in a data frame.
    known = {key: value for key, value in given.items() if value is not None and value != "" and value == value}
    try:
        (row,) = _validator().validate_python(({"cell_id": "", "run_name": "", "reviewer": None} | known,))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"Row {number}, key {problem['loc'][1]!r}: {problem['msg'].lower()}.") from None
    if "exit_class" not in given:
        raise InputError(f"Row {number} has no key 'exit_class'. Give it None for a cell that is unfinished.")
    if row.exit_class is not None:
        row.exit_class = row.exit_class.strip().lower()
        if row.exit_class not in tuple(ExitClass):
            hint = nearest(row.exit_class, [exit_class.value for exit_class in ExitClass])
            raise InputError(f"Row {number}: unknown exit_class {row.exit_class!r}. {hint}")
    if row.success is not None and not 0 <= row.success <= 1:
        raise InputError(f"Row {number}: success is {row.success}, but must lie between 0 and 1.")
    return row
