"""What a report or the dashboard says about a whole run: decisions, leaderboards, tasks, failures and its set-up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from harness_evaluator.records import ExitClass, Row, Run, Status, StopReason
from harness_evaluator.reporting.cells import NO_VERDICT, STRUCTURAL_FAILURE, cannot_run, error_name
from harness_evaluator.reporting.grids import Grid, grids
from harness_evaluator.reporting.reproduce import reproducing_file
from harness_evaluator.reporting.setups import Setup, differences_by_arm, read_setups
from harness_evaluator.reporting.suspects import SuspectTask, suspect_tasks
from harness_evaluator.stats import Board, boards
from harness_evaluator.stats.decision import stored_decisions
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal, digest_of
from harness_evaluator.store.run_state import RunState, run_state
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
    STRUCTURAL_FAILURE: "An expected file is missing or too large, source does not parse, or the task's tests fail.",
    NO_VERDICT: "The judge of a judge loop gave no verdict on the last submission.",
}


class FailureKind(Enum):
    """The value is the heading."""

    FAILED = "Did not pass"
    CUT_SHORT = "Cut short, and graded as it stood"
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
        failure = found[kind, name]
        failure.cells[row.harness] += 1
        if failure.filters != filters:
            failure.filters = {key: value for key, value in failure.filters.items() if filters[key] == value}

    for row in rows:
        if row.status == Status.COMPLETED:
            if row.exit_class == ExitClass.FAIL and row.error_class:
                name = error_name(row) or row.error_class
                track = {"track": row.track} if row.error_class == "crash" else {}  # Its name depends on the track.
                note(row, FailureKind.FAILED, name, exit_class=row.exit_class, error_class=row.error_class, **track)
            if row.stop_reason and row.stop_reason != StopReason.FINISHED:
                note(row, FailureKind.CUT_SHORT, row.stop_reason, status=row.status, stop_reason=row.stop_reason)
        elif (
            row.status in (Status.FAILED, Status.PENDING) and row.stop_reason and row.stop_reason != StopReason.FINISHED
        ):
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


def _task_digests(store: Store, run: Run) -> dict[str, str]:
    digests = {
        fingerprint.name: digest_of(fingerprint.facts)[:12]
        for fingerprint in Journal(store, run.name).fingerprints()
        if fingerprint.kind == "task"
    }
    return dict(sorted(digests.items()))


@dataclass(frozen=True, slots=True)
class RunSummary:
    run: Run
    tally: CellCounts
    state: RunState
    """As it was when the summary was made. A process can end without changing the database."""
    harnesses: tuple[str, ...]
    """In name order, which gives each its colour."""
    subscription: bool
    """Some costs are list prices that nobody was billed."""
    decisions: list[Decision]
    cannot_run: list[str]
    """Sentences on the arms that were skipped."""
    boards: tuple[Board, ...]
    grids: list[Grid]
    task_titles: dict[str, str]
    suspects: list[SuspectTask]
    failures: list[Failure]
    agreements: dict[str, Agreement]
    setups: list[Setup]
    task_digests: dict[str, str]
    """Of each task's prompt, tests, repository and set-up."""
    run_file: str

    @property
    def not_as_shipped(self) -> dict[str, list[str]]:
        return differences_by_arm(self.setups)


def summarise(store: Store, run: Run, rows: Sequence[Row]) -> RunSummary:
    """`rows` are all of the run's."""
    cells = [row for row in rows if row.status != Status.SKIPPED]
    ranked, counts = boards(cells), tally(store, run.name)
    return RunSummary(
        run=run,
        tally=counts,
        state=run_state(store, run, counts),
        harnesses=tuple(sorted({entry.harness for board in ranked for entry in board.entries})),
        subscription=any(row.cost_mode == "subscription" for row in cells),
        decisions=stored_decisions(store, run, rows),
        cannot_run=cannot_run(rows),
        boards=tuple(ranked),
        grids=grids(ranked, cells),
        task_titles=store.task_titles(run.name),
        suspects=suspect_tasks(store, rows),
        failures=_failures(rows),
        agreements=_agreements(rows),
        setups=read_setups(store, run.name, rows),
        task_digests=_task_digests(store, run),
        run_file=reproducing_file(store, run, rows),
    )
