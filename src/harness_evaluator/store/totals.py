"""Totals: a cell's row, derived from its final attempt and its calls, and how far a whole run has got."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from harness_evaluator.config import ObservabilityTier
from harness_evaluator.records import JUDGE_PHASE, Attempt, Call, CallState, Cell, ExitClass, Row, Status
from harness_evaluator.records.mismatch import Wanted
from harness_evaluator.store.cut_off import RELEASED
from harness_evaluator.store.database import Store
from harness_evaluator.wire import Usage
from harness_evaluator.wording import some

STATUS = {
    ExitClass.PASS: Status.COMPLETED,
    ExitClass.FAIL: Status.COMPLETED,
    ExitClass.RETRYABLE_KILL: Status.FAILED,
    ExitClass.NON_RETRYABLE_KILL: Status.FAILED,
    None: Status.PENDING,
}
KILL_CLASSES = {ExitClass.RETRYABLE_KILL: "retry_exhausted", ExitClass.NON_RETRYABLE_KILL: "non_retryable"}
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
_HELD_SINCE = f"SELECT total({RELEASED['held_usd']} - held_usd) FROM cells WHERE run_name = ? AND status = 'running'"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def blank_row(cell: Cell) -> Row:
    return Row(cell.id, cell.run_name, cell.harness, cell.model, cell.reviewer, cell.task_id, cell.track, cell.repeat)


def derive_row(attempt: Attempt, calls: Sequence[Call], model_id: str | None = None) -> Row:
    """`calls` are those of every attempt at the cell. `model_id` is needed where the model's name is a label."""
    row = blank_row(attempt.cell)
    _set_outcome(row, attempt)
    row.spend_usd, row.held_usd = sum(call.spend_usd for call in calls), sum(call.held_usd for call in calls)
    final = [call for call in calls if call.trace and call.trace.attempt == attempt.number]
    judged = [call for call in final if call.trace and call.trace.phase == JUDGE_PHASE]
    row.call_failed = any(call.failed and call.state is not CallState.REFUSED for call in final)
    row.judge_cost = cost_of(judged) if judged else None
    if attempt.phases:
        row.latency_ms = attempt.harness_seconds * 1000
        row.lost_ms = sum(stretch.seconds for stretch in attempt.lost) * 1000
        row.time_to_first_attempt_ms = (attempt.setup_seconds + attempt.harness_seconds) * 1000
        if attempt.observability_tier is not ObservabilityTier.MINIMAL:
            made = [call for call in final if call.trace and call.trace.phase != JUDGE_PHASE]
            _set_figures(row, made, attempt)
            _set_served(row, Wanted(model_id or row.model, None).main_calls(made, finished=False))
    return row


def billable(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.state not in (CallState.FREE, CallState.REFUSED)]


def is_partial(calls: Sequence[Call]) -> bool:
    """Whether their tokens and cost are only lower bounds."""
    return any(call.state is not CallState.COMPLETE for call in billable(calls))


def usage_of(calls: Sequence[Call]) -> Usage | None:
    """The calls' tokens; None if some may have been billed and none reported its usage."""
    known = [call.usage for call in calls if call.usage]
    return sum(known, Usage()) if known or not billable(calls) else None


def cost_of(calls: Sequence[Call]) -> float | None:
    """The calls' list price; None if their usage is unknown, or any of it has no price."""
    if usage_of(calls) is None or any(call.usage and call.cost_usd is None for call in calls):
        return None
    return sum((call.cost_usd or 0.0 for call in calls), 0.0)


def _set_outcome(row: Row, attempt: Attempt) -> None:
    row.status, row.attempts, row.timestamp = STATUS[attempt.exit_class], attempt.number, now()
    row.exit_class, row.stop_reason, row.error_message = attempt.exit_class, attempt.stop_reason, attempt.message
    row.setup_ms, row.grading_ms = attempt.setup_seconds * 1000, attempt.grading_seconds * 1000
    row.harness_version, row.mismatch = attempt.conditions.harness_version, attempt.conditions.mismatch
    row.scripted, row.cost_mode = attempt.conditions.scripted, attempt.conditions.cost_mode
    if attempt.exit_class:
        row.error_class = KILL_CLASSES.get(attempt.exit_class)
    if verdict := attempt.verdict:
        row.error_class = verdict.error_class
        if row.status is Status.COMPLETED:
            row.success, row.progress, row.rounds = verdict.success, verdict.progress, verdict.rounds
            row.error_message = " ".join(filter(None, (attempt.message, verdict.message)))
    if attempt.left_out:
        row.error_message = f"{row.error_message} Left out, as too large: {some(attempt.left_out)}.".strip()
    row.error_message = row.error_message.encode(errors="replace").decode()  # a file's name may be any bytes
    if attempt.reconciliation:
        row.reconciliation = attempt.reconciliation.status
        row.discrepancy_pct = attempt.reconciliation.max_discrepancy_pct


def _set_figures(row: Row, calls: Sequence[Call], attempt: Attempt) -> None:
    forwarded = [call for call in calls if call.state is not CallState.REFUSED]
    row.num_api_calls = len(forwarded)
    row.num_tool_calls = sum(call.tool_calls for call in calls)
    row.hosted_tool_calls = sum(call.hosted_tool_calls for call in calls)
    in_flight = [(call.started_at * 1000, call.latency_ms or 0.0) for call in forwarded]
    lost = [(stretch.started_at * 1000, stretch.seconds * 1000) for stretch in attempt.lost]
    row.provider_ms = _covered(in_flight + lost) - _covered(lost)
    row.usage_partial = is_partial(calls)
    if usage := usage_of(calls):
        row.input_tokens, row.output_tokens = usage.input_tokens, usage.output_tokens
        row.cache_read_tokens, row.cache_write_tokens = usage.cache_read_tokens, usage.cache_write_tokens
        row.reasoning_tokens = usage.reasoning_tokens
    row.total_cost = cost_of(calls)
    if row.total_cost is not None:
        row.cold_cost = row.total_cost + sum(call.cold_premium_usd for call in calls)


def _set_served(row: Row, calls: Sequence[Call]) -> None:
    tokens: Counter[tuple[str | None, str | None]] = Counter()
    for call in calls:
        if call.usage:
            tokens[call.model, call.effort] += call.usage.total_tokens
    if tokens:
        row.served_model, row.effort = tokens.most_common(1)[0][0]


def _covered(stretches: list[tuple[float, float]]) -> float:
    """Each is a start and a length. Side calls overlap the main thread, so lengths cannot be added up."""
    busy = reached = 0.0
    for start, length in sorted(stretches):
        busy += max(0.0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return busy


@dataclass(slots=True)
class CellCounts:
    """Every row is in exactly one of the seven counts."""

    passed: int = 0
    failed: int = 0
    killed: int = 0
    running: int = 0
    pending: int = 0
    skipped: int = 0
    """Rows of a pair that cannot run. They count in no total."""
    not_needed: int = 0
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
    def no_result(self) -> int:
        """The cells that should have a result, and have none."""
        return self.killed + self.unfinished

    @property
    def total_cells(self) -> int:
        return self.results + self.no_result + self.not_needed


def tally(store: Store, run: str) -> CellCounts:
    counts, successes = CellCounts(), 0.0
    for status, exit_class, cells, success, cost, priced, spend, partial, at in store.connection.execute(
        _BY_STATUS, [run]
    ):
        name = {Status.FAILED: "killed", Status.COMPLETED: "passed" if exit_class == ExitClass.PASS else "failed"}
        count = name.get(status, status)
        setattr(counts, count, getattr(counts, count) + cells)
        successes += success
        if priced:
            counts.total_cost = (counts.total_cost or 0.0) + cost
        counts.cost_partial |= bool(partial) or (status == Status.COMPLETED and priced < cells)
        counts.spend_usd += 0.0 if status == Status.RUNNING else spend
        counts.last_result_at = max(counts.last_result_at or "", at or "") or None
    counts.spend_usd += store.connection.execute(_SPEND_UNDER_WAY, [run]).fetchone()[0]
    redone, counts.held_usd = store.connection.execute(_REDONE_AND_HELD, [run]).fetchone()
    counts.redone = int(redone)
    if store.holders.has_cut_off_cells(run):
        counts.held_usd += store.connection.execute(_HELD_SINCE, [run]).fetchone()[0]
        counts.pending, counts.running = counts.unfinished, 0
    counts.avg_success = successes / counts.results if counts.results else None
    return counts
