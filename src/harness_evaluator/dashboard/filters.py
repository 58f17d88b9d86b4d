"""The lists in the form that filters a run's cells, with the words that they show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness_evaluator.dashboard.selection import Selection
from harness_evaluator.records import ExitClass, FindingKind, Status
from harness_evaluator.reporting.layouts import RECONCILIATIONS
from harness_evaluator.stats import Board
from harness_evaluator.store.database import NO_REVIEWER
from harness_evaluator.wording import words

OUTCOMES: Mapping[str, str] = {
    ExitClass.PASS: "pass",
    ExitClass.FAIL: "fail",
    ExitClass.RETRYABLE_KILL: "killed by a temporary fault",
    ExitClass.NON_RETRYABLE_KILL: "killed by a lasting fault",
}
STATUSES: Mapping[str, str] = {
    Status.COMPLETED: "has a result",
    Status.FAILED: "killed",
    Status.RUNNING: "running",
    Status.PENDING: "pending",
    Status.NOT_NEEDED: "not needed",
}


@dataclass(frozen=True, slots=True)
class FilterList:
    label: str
    field: str
    """Of `Selection`."""
    choices: Mapping[str, str]
    """Each value, with its words."""


def filter_lists(selection: Selection, boards: Sequence[Board], harnesses: Iterable[str]) -> list[FilterList]:
    """Every filter that applies is among them, so that the form never hides why a cell is missing."""
    reviewers = {board.reviewer or NO_REVIEWER for board in boards}
    by_reviewer = [FilterList("Reviewer", "reviewer", _as_named(reviewers))]
    lists = [
        FilterList("Model", "model", _as_named(board.model for board in boards)),
        *(by_reviewer if reviewers - {NO_REVIEWER} or selection.reviewer else []),
        FilterList("Harness", "harness", _as_named(harnesses)),
        FilterList("Track", "track", _in_words(*(board.track for board in boards), selection.track)),
        FilterList("Outcome", "exit_class", OUTCOMES),
        FilterList("Status", "status", STATUSES),
        FilterList("Finding", "finding", {kind: kind.label for kind in FindingKind}),
    ]
    from_links = [
        FilterList("Task id", "task_id", {}),
        FilterList("Class of failure", "error_class", _in_words(selection.error_class)),
        FilterList("Ended by", "stop_reason", _in_words(selection.stop_reason)),
        FilterList("Token counts", "reconciliation", {name: text.lower() for name, text in RECONCILIATIONS.items()}),
    ]
    return lists + [each for each in from_links if each.field in selection.filters]


def _as_named(names: Iterable[str]) -> dict[str, str]:
    return {name: name for name in sorted(names)}


def _in_words(*names: str | None) -> dict[str, str]:
    return {name: words(name) for name in sorted(filter(None, names))}
