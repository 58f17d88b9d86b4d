"""`run --redo FIELD=VALUE`: which results to set aside."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness_evaluator.config.base import fold
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Row, Status
from harness_evaluator.wording import dollars, some

FIELDS = (
    *("cell_id", "harness", "model", "reviewer", "task_id", "track", "repeat"),
    *("exit_class", "stop_reason", "error_class", "call_failed", "usage_partial"),
    *("served_model", "effort", "harness_version", "reconciliation", "redone"),
)


def results_to_redo(plan: Plan, rows: Iterable[Row], conditions: Sequence[str]) -> list[Row]:
    """A result must match every field that is named, by any of the values given for it. Raises `InputError`."""
    if not (wanted := _parse(conditions)):
        return []
    planned = {cell.id for cell in plan.cells}
    results = [row for row in rows if row.status == Status.COMPLETED and row.cell_id in planned]
    if not results:
        raise InputError(f"--redo: run {plan.config.name!r} has no results yet. Run it without --redo.")
    if matching := [row for row in results if all(_text(row, field) in wanted[field] for field in wanted)]:
        return matching
    present = [f"\n  {field}: {some(sorted({_text(row, field) for row in results}), 10)}" for field in wanted]
    raise InputError(
        f"--redo: no result matches {' and '.join(conditions)}. A cell with no result runs again without --redo. "
        f"The results have:{''.join(present)}"
    )


def refuse_beyond_budget(plan: Plan, redone: Sequence[Row], budget: Budget) -> None:
    """Results that are set aside and not run again would be lost for nothing. Raises `InputError`."""
    calling = any(plan.adapters[row.harness, row.model].info.calls_model for row in redone)
    if budget.limit_usd is None or not calling:
        return
    needed = sum(min(row.spend_usd, row.total_cost or math.inf) for row in redone)
    if budget.exhausted or budget.spent_usd + needed > budget.limit_usd:
        raise InputError(
            f"--redo: the matching cells cost {dollars(needed)} before, and the run has drawn "
            f"{dollars(budget.spent_usd)} of its {dollars(budget.limit_usd)}. Raise budget_usd, or match fewer cells. "
            "No result was set aside."
        )


def _parse(conditions: Sequence[str]) -> dict[str, set[str]]:
    wanted = defaultdict(set)
    for condition in conditions:
        field, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--redo: expected FIELD=VALUE, such as stop_reason=time_limit, found {condition!r}.")
        if fold(field) not in FIELDS:
            raise InputError(f"--redo: unknown field {field!r}. {nearest(field, FIELDS)}")
        wanted[fold(field)].add(value.strip().lower())
    return wanted


def _text(row: Row, field: str) -> str:
    """As `results --json` prints it, in lower case."""
    value = getattr(row, field)
    return "null" if value is None else str(value).lower()
