"""What went wrong in a run, and whether its token counts can be trusted."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

from harness_evaluator.records import ExitClass, Row, Status, StopReason

MEANINGS = {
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
    """What the name means, or else one cell's message."""
    cells: Counter[str] = field(default_factory=Counter)
    """By harness."""


@dataclass(slots=True)
class Agreement:
    """How one harness's own token counts compare with the gateway's."""

    statuses: Counter[str] = field(default_factory=Counter)
    largest_gap_pct: float | None = None
    partial: int = 0
    """Cells with a call whose usage is not fully known."""


def failures(rows: Iterable[Row]) -> list[Failure]:
    """By kind, the commonest first."""
    found: dict[tuple[FailureKind, str], Failure] = {}

    def note(row: Row, kind: FailureKind, name: str, **filters: str) -> None:
        if (kind, name) not in found:
            meaning = MEANINGS.get(name) if kind is FailureKind.FAILED else None
            found[kind, name] = Failure(
                kind, name, filters, meaning or (row.error_message and f"For example: {row.error_message}")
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


def agreements(rows: Iterable[Row]) -> dict[str, Agreement]:
    """By harness, for those that have a cell with figures."""
    found: dict[str, Agreement] = {}
    for row in rows:
        if row.reconciliation:
            agreement = found.get(row.harness) or found.setdefault(row.harness, Agreement())
            agreement.statuses[row.reconciliation] += 1
            agreement.partial += row.usage_partial
            if row.discrepancy_pct is not None:
                agreement.largest_gap_pct = max(agreement.largest_gap_pct or 0.0, row.discrepancy_pct)
    return dict(sorted(found.items()))
