"""What a report or the dashboard says about a whole run: leaderboards, tasks, failures and how to reproduce it."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

import yaml

from harness_evaluator.records import Conditions, ExitClass, Row, Run, Status, StopReason
from harness_evaluator.reporting.suspects import SuspectTask, suspect_tasks
from harness_evaluator.stats import Board, boards
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.totals import CellCounts, tally

EXPLANATIONS = {
    "partial": "Some of the tests or criteria were met.",
    "wrong_approach": "The change did not do what the task asked.",
    "overfit": "A tiny change that seems written for the tests alone.",
    "no_change": "The repository was left as it was.",
    "no_submission": "A round of the judge loop ended with no valid submission.",
    "refusal": "The agent declined the task.",
    "timeout": "The tests ran out of time.",
    "crash": "The tests did not run properly on the change.",
}


class FailureKind(Enum):
    """The value is the heading."""

    FAILED = "Did not pass"
    CUT_SHORT = "Stopped early, and graded as it stood"
    NO_RESULT = "No result, and outside the rates"


@dataclass(slots=True)
class Failure:
    kind: FailureKind
    name: str
    filters: dict[str, str]
    """The fields that its cells' rows have in common."""
    detail: str
    """What the name means, or else the message of one cell as an example."""
    cells: Counter[str] = field(default_factory=Counter)
    """By harness."""


@dataclass(slots=True)
class Agreement:
    """How one harness's own token counts compare with the gateway's."""

    statuses: Counter[str] = field(default_factory=Counter)
    largest_gap_pct: float | None = None
    partial: int = 0
    """Cells with a call whose usage is not fully known."""


def _failures(rows: Iterable[Row]) -> list[Failure]:
    """By kind, the commonest first."""
    found: dict[tuple[FailureKind, str], Failure] = {}

    def note(row: Row, kind: FailureKind, name: str, **filters: str) -> None:
        if (kind, name) not in found:
            explanation = EXPLANATIONS.get(name) if kind is FailureKind.FAILED else None
            found[kind, name] = Failure(
                kind, name, filters, explanation or (row.error_message and f"For example: {row.error_message}")
            )
        found[kind, name].cells[row.harness] += 1

    for row in rows:
        if row.status == Status.COMPLETED:
            if row.exit_class == ExitClass.FAIL and row.error_class:
                note(row, FailureKind.FAILED, row.error_class, exit_class=row.exit_class, error_class=row.error_class)
            if row.stop_reason and row.stop_reason != StopReason.FINISHED:
                note(row, FailureKind.CUT_SHORT, row.stop_reason, status=row.status, stop_reason=row.stop_reason)
        elif row.status == Status.SKIPPED:
            note(row, FailureKind.NO_RESULT, row.status, status=row.status)
        elif row.status != Status.RUNNING and row.stop_reason and row.stop_reason != StopReason.FINISHED:
            note(row, FailureKind.NO_RESULT, row.stop_reason, status=row.status, stop_reason=row.stop_reason)
    order = list(FailureKind)
    return sorted(found.values(), key=lambda each: (order.index(each.kind), -each.cells.total(), each.name))


def _agreements(rows: Iterable[Row]) -> dict[str, Agreement]:
    """By harness, for those that have a cell with figures."""
    found: dict[str, Agreement] = {}
    for row in rows:
        if row.reconciliation:
            agreement = found.setdefault(row.harness, Agreement())
            agreement.statuses[row.reconciliation] += 1
            agreement.partial += row.usage_partial
            if row.discrepancy_pct is not None:
                agreement.largest_gap_pct = max(agreement.largest_gap_pct or 0.0, row.discrepancy_pct)
    return dict(sorted(found.items()))


@dataclass(slots=True)
class TaskScore:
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


TaskLine = tuple[str, tuple[TaskScore, ...]]
"""A task's id, and its scores in the order of the board's entries."""


def _task_lines(board: Board, rows: Iterable[Row]) -> list[TaskLine]:
    """`rows` are the board's. The tasks on which the harnesses differ most come first, and then the hardest."""
    columns = {entry.harness: column for column, entry in enumerate(board.entries)}
    tasks: defaultdict[str, tuple[TaskScore, ...]] = defaultdict(lambda: tuple(TaskScore() for _ in columns))
    for row in rows:
        score = tasks[row.task_id][columns[row.harness]]
        if row.status != Status.COMPLETED:
            score.no_result += 1
            continue
        score.results += 1
        score.passes += row.exit_class == ExitClass.PASS
        score.partial |= row.usage_partial
        if row.total_cost is not None:
            score.priced += 1
            score.dollars += row.total_cost
    return sorted(tasks.items(), key=_task_order)


def _task_order(line: TaskLine) -> tuple[float, float, str]:
    task_id, scores = line
    rates = [score.passes / score.results for score in scores if score.results]
    if not rates:
        return 1, 0, task_id
    return round(min(rates) - max(rates), 9), sum(rates) / len(rates), task_id


@dataclass(frozen=True, slots=True)
class Setup:
    """One harness on one model, as it was seen to run."""

    harness: str
    model: str
    served: tuple[str, ...]
    """The models that did the work, each with the reasoning effort that it was asked for."""
    conditions: Conditions
    """Read from one of its cells. They hold for all, as a run refuses to resume under other conditions."""


def _setups(store: Store, run: Run, rows: Iterable[Row]) -> list[Setup]:
    examples: dict[tuple[str, str], str] = {}
    served: dict[tuple[str, str], set[tuple[str | None, str | None]]] = {}
    for row in rows:
        if row.latency_ms is not None:
            examples[row.harness, row.model] = row.cell_id
            served.setdefault((row.harness, row.model), set()).add((row.served_model, row.effort))
    return [
        Setup(*key, _served_names(served[key]), attempt.conditions)
        for key, cell_id in sorted(examples.items())
        if (attempt := store.attempt(run.name, cell_id))
    ]


def _task_digests(store: Store, run: Run) -> dict[str, str]:
    digests = {
        fingerprint.name: hashlib.sha256(json.dumps(fingerprint.facts, sort_keys=True).encode()).hexdigest()[:12]
        for fingerprint in Journal(store, run.name).fingerprints()
        if fingerprint.kind == "task"
    }
    return dict(sorted(digests.items()))


def _served_names(served: Iterable[tuple[str | None, str | None]]) -> tuple[str, ...]:
    return tuple(sorted(f"{model}, effort {effort}" if effort else model for model, effort in served if model))


def _without_empty_keys(value: object) -> object:
    """The run file without its empty keys. A harness's `config` and `env` stay as they are."""
    if isinstance(value, list):
        return [_without_empty_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    stated = {key: item if key in ("config", "env") else _without_empty_keys(item) for key, item in value.items()}
    return {key: item for key, item in stated.items() if item not in (None, "", [], {})}


@dataclass(frozen=True, slots=True)
class RunSummary:
    run: Run
    tally: CellCounts
    harnesses: tuple[str, ...]
    """In name order, which gives each its colour."""
    subscription: bool
    """Some costs are list prices that nobody was billed."""
    boards: tuple[Board, ...]
    grids: tuple[list[TaskLine], ...]
    """One for each board."""
    suspects: list[SuspectTask]
    failures: list[Failure]
    agreements: dict[str, Agreement]
    setups: list[Setup]
    task_digests: dict[str, str]
    """Of each task's prompt, tests, repository and set-up."""
    run_file: str


def summarise(store: Store, run: Run, rows: Sequence[Row]) -> RunSummary:
    """`rows` are all of the run's."""
    ranked = boards(rows)
    grouped: defaultdict[tuple[str, str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row.track, row.model, row.reviewer].append(row)
    grids = tuple(_task_lines(board, grouped[board.track, board.model, board.reviewer]) for board in ranked)
    return RunSummary(
        run=run,
        tally=tally(store, run.name),
        harnesses=tuple(sorted({entry.harness for board in ranked for entry in board.entries})),
        subscription=any(row.cost_mode == "subscription" for row in rows),
        boards=tuple(ranked),
        grids=grids,
        suspects=suspect_tasks(store, rows),
        failures=_failures(rows),
        agreements=_agreements(rows),
        setups=_setups(store, run, rows),
        task_digests=_task_digests(store, run),
        run_file=yaml.safe_dump(_without_empty_keys(run.config), sort_keys=False),
    )
