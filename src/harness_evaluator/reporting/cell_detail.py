"""All that is stored of one cell, as one of its attempts left it. The cell's page and `show` both read this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_evaluator.config import ObservabilityTier
from harness_evaluator.errors import InputError
from harness_evaluator.records import (
    JUDGE_PHASE,
    WORK_PHASE,
    Attempt,
    Call,
    CallState,
    CellFindings,
    Phase,
    Row,
    Status,
    StopReason,
    Verdict,
)
from harness_evaluator.reporting.cells import NOT_NEEDED, outcome
from harness_evaluator.reporting.tables import Column, Table
from harness_evaluator.stats.anatomy import Anatomy, PhaseConversation, TokenBreakdown, read_attempt
from harness_evaluator.stats.cell_analysis import cell_findings
from harness_evaluator.store import Store
from harness_evaluator.store.run_state import RunState, RunStatus, run_state
from harness_evaluator.store.totals import cost_of, derive_row, is_partial
from harness_evaluator.wording import UNKNOWN, at_least, count, dollars, duration, one_line, tokens, words

INTERRUPTED = "interrupted"
MAX_MESSAGE = 300


@dataclass(frozen=True, slots=True)
class AttemptSummary:
    """An attempt that was begun. One that is under way or was interrupted has calls, and may have no record."""

    number: int
    record: Attempt | None
    calls: list[Call]
    row: Row
    """The cell's row as this attempt would have it."""
    under_way: bool

    @property
    def outcome(self) -> str:
        """As `cells.outcome`, or interrupted."""
        if self.under_way:
            return Status.RUNNING
        return outcome(self.row) if self.row.exit_class else INTERRUPTED

    @property
    def cost(self) -> str:
        """With the judge's calls."""
        return _cost(self.calls)

    @property
    def held_usd(self) -> float:
        """What the budget holds for its calls that broke off."""
        return sum(call.held_usd for call in self.calls if not (self.under_way and call.state is CallState.PENDING))


@dataclass(frozen=True, slots=True)
class CellDetail:
    row: Row
    """With the outcome and the figures of the attempt that is shown, and the spend of all."""
    title: str | None
    """Its task's."""
    attempts: list[AttemptSummary]
    shown: AttemptSummary | None
    """None if the cell waits for its first attempt, or for the first since `--redo`."""
    anatomy: Anatomy
    conversations: list[PhaseConversation]
    calls: list[Call]
    """Of every attempt."""
    captured: frozenset[str]
    """The ids of the calls whose text is stored."""
    findings: CellFindings | None
    status: str
    """The cell's own, whichever attempt is shown."""
    run_state: RunState | None
    """Only for a cell that a run may still give a result."""
    is_earlier: bool
    """The attempt that is shown is not the one that the cell's outcome rests on."""

    @property
    def attempt(self) -> Attempt | None:
        return self.shown.record if self.shown else None

    @property
    def under_way(self) -> bool:
        return bool(self.shown and self.shown.under_way)

    @property
    def verdict(self) -> Verdict | None:
        """While the work is graded again, the record still holds how the last grading ended."""
        return self.attempt.verdict if self.attempt and self.row.exit_class else None

    @property
    def outcome(self) -> str:
        return self.shown.outcome if self.shown else outcome(self.row)

    @property
    def stopped(self) -> RunState | None:
        """The state of its run, if the cell waits for that to be resumed."""
        is_waiting = self.run_state and self.run_state.stopped and self.status != Status.NOT_NEEDED
        return self.run_state if is_waiting else None

    @property
    def is_live(self) -> bool:
        """A process is at work that may give it a result."""
        return bool(self.run_state and self.run_state.active) and self.status != Status.NOT_NEEDED

    @property
    def left_out(self) -> bool:
        """It never ran, and is not going to."""
        return self.status in (Status.SKIPPED, Status.NOT_NEEDED) and not self.attempts

    @property
    def harness_conversations(self) -> list[PhaseConversation]:
        return [phase for phase in self.conversations if phase.name != JUDGE_PHASE]

    @property
    def judge_conversation(self) -> PhaseConversation | None:
        return next((phase for phase in self.conversations if phase.name == JUDGE_PHASE), None)

    @property
    def cached_share(self) -> float | None:
        """Of the harness's input."""
        read = self.row.cache_read_tokens
        total = self.anatomy.total.input_tokens
        return read / total if total and read is not None else None

    @property
    def has_phases(self) -> bool:
        """Its task names its own phases, and one has begun."""
        stored = self.attempt.phases if self.attempt else ()
        return bool({*(p.name for p in stored), *(p.name for p in self.harness_conversations)} - {WORK_PHASE})

    @property
    def has_text(self) -> bool:
        """Some call of the harness can be read."""
        return any(phase.calls for phase in self.harness_conversations)

    @property
    def cost_of_all(self) -> str:
        """Of every attempt, with the judge's calls."""
        return _cost(self.calls)

    @property
    def growth(self) -> tuple[int | None, ...]:
        return tuple(prompt.tokens for phase in self.anatomy.phases for prompt in phase.growth)

    def model_of(self, phase_name: str) -> str:
        """The model entry that worked in a phase. Until the attempt is stored, the model that its calls name."""
        stored = [phase.model for phase in (self.attempt.phases if self.attempt else ()) if phase.name == phase_name]
        calls = (call for phase in self.conversations if phase.name == phase_name for call in phase.every_call)
        return stored[0] if stored else next((call.model for call in calls if call.model), UNKNOWN)


def _cost(calls: Sequence[Call]) -> str:
    """With no calls it is unknown, as a harness with an open network may go round the gateway."""
    return at_least(dollars(cost_of(calls) if calls else None), is_partial(calls))


def read_detail(store: Store, row: Row, number: int | None = None) -> CellDetail:
    """The cell as attempt `number` left it, or by default as it stands."""
    run, calls = row.run_name, store.calls.select(row.run_name, row.cell_id)
    state = None if row.status in (Status.COMPLETED, Status.SKIPPED) else run_state(store, store.run(run))
    at_work = bool(state and state.kind is RunStatus.RUNNING)
    records = {record.number: record for record in store.attempts(run, row.cell_id)}
    attempts = [_summary(store, row, each, records.get(each), calls, at_work) for each in range(1, row.attempts + 1)]
    was_redone = row.attempts in records and not row.stop_reason and row.status != Status.RUNNING
    current = attempts[-1] if attempts and not was_redone else None
    if number is not None and not 1 <= number <= len(attempts):
        raise InputError(f"cell {row.cell_id} has no attempt {number}. It has had {count(len(attempts), 'attempt')}.")
    shown = current if number is None else attempts[number - 1]
    spend, held = sum(call.spend_usd for call in calls), sum(each.held_usd for each in attempts)
    shown_row = replace(shown.row if shown else row, redone=row.redone, spend_usd=spend, held_usd=held)
    shown_row.attempts = row.attempts
    anatomy, conversations = (
        read_attempt(store, shown.record, shown.calls) if shown else (Anatomy(TokenBreakdown()), [])
    )
    return CellDetail(
        row=shown_row,
        title=store.task_titles(run).get(row.task_id),
        attempts=attempts,
        shown=shown,
        anatomy=anatomy,
        conversations=conversations,
        calls=calls,
        captured=store.calls.captured(run, row.cell_id),
        findings=cell_findings(store, run, row.cell_id) if shown is current else None,
        status=row.status,
        run_state=state,
        is_earlier=shown is not current,
    )


def _summary(
    store: Store, row: Row, number: int, record: Attempt | None, calls: Sequence[Call], at_work: bool
) -> AttemptSummary:
    own = [call for call in calls if call.trace and call.trace.attempt == number]
    is_last = number == row.attempts
    is_running = is_last and row.status == Status.RUNNING
    if not record:
        as_row = _row_so_far(row, number, own)
    elif is_last and (row.stop_reason or is_running):
        as_row = row
    else:
        as_row = derive_row(record, own, store.model_id(row.run_name, row.model))
    if is_running or not record or (record.exit_class and not as_row.exit_class):
        # No ending is known, and the row may still hold that of an earlier attempt or an earlier grading.
        status = row.status if is_last else Status.PENDING
        as_row = replace(as_row, status=status, exit_class=None, stop_reason=None, error_class=None, error_message="")
    return AttemptSummary(number, record, own, as_row, under_way=is_running and at_work)


def _row_so_far(row: Row, number: int, calls: Sequence[Call]) -> Row:
    """For an attempt with no record. Its calls give its tokens and cost, and its times are unknown."""
    cell = row.cell
    phase = Phase(WORK_PHASE, row.model, StopReason.INTERRUPTED, 0.0)
    derived = derive_row(Attempt(cell, number, StopReason.INTERRUPTED, None, phases=(phase,) if calls else ()), calls)
    return replace(
        derived,
        cell_id=row.cell_id,
        scripted=row.scripted or any(call.provider == "scripted" for call in calls),
        latency_ms=None,
        provider_ms=None,
        lost_ms=None,
        setup_ms=None,
        grading_ms=None,
        time_to_first_attempt_ms=None,
        timestamp=None,
    )


def state_of(detail: CellDetail) -> list[str]:
    """Sentences on where the cell stands, unless the attempt that is shown gave its result."""
    shown, attempt = detail.shown, detail.attempt
    if shown and detail.is_earlier:
        return [f"This is attempt {shown.number} of {len(detail.attempts)}. It does not count in the run's results."]
    if shown and shown.under_way:
        stage = "The harness has ended, and its work is being graded" if attempt else "Its figures are those so far"
        return [f"Attempt {shown.number} is under way. {stage}."]
    sentences = []
    if shown and shown.outcome == INTERRUPTED:
        kept = " Its work was kept, and only has to be graded." if attempt and attempt.awaits_grading else ""
        sentences.append(f"Attempt {shown.number} was interrupted before it had a result.{kept}")
    if detail.status == Status.NOT_NEEDED:
        sentences.append(NOT_NEEDED)
    elif detail.status == Status.PENDING and detail.is_live:
        sentences.append("It is waiting to be run.")
    return sentences


def why_no_calls(detail: CellDetail) -> str:
    """For an attempt in which the harness has no conversation."""
    if not detail.shown:
        return "No attempt is under way."
    if detail.attempt and detail.attempt.observability_tier is ObservabilityTier.MINIMAL:
        return "No call to a model was recorded. The harness may have gone round the gateway."
    return f"The harness has made no call to a model{' yet' * (detail.under_way and not detail.attempt)}."


def phases_table(detail: CellDetail) -> Table:
    """Each phase's ending, time and cost. Endings and times are unknown until the attempt has been stored."""
    stored = {phase.name: phase for phase in (detail.attempt.phases if detail.attempt else ())}
    used = {phase.name: phase.breakdown for phase in detail.anatomy.phases}
    names = list({**stored, **used})
    breakdowns = [used.get(name, TokenBreakdown()) for name in names]
    endings = [words(stored[name].stop_reason) if name in stored else UNKNOWN for name in names]
    if names and names[-1] not in stored and detail.outcome in (Status.RUNNING, INTERRUPTED):
        endings[-1] = detail.outcome
    messages = [one_line(stored[name].message, MAX_MESSAGE) if name in stored else "" for name in names]
    return Table(
        [
            Column("Phase", names, kind="text"),
            Column("Model", [detail.model_of(name) for name in names], kind="text"),
            Column("Ended", endings, kind="text"),
            Column("Time", [duration(stored[name].seconds if name in stored else None) for name in names]),
            Column("Calls", [f"{each.calls:,.0f}" for each in breakdowns]),
            Column("Tokens", [at_least(tokens(each.total_tokens), each.partial) for each in breakdowns]),
            Column("Cost", [at_least(dollars(each.cost_usd), each.partial) for each in breakdowns]),
            *([Column("Why", messages, kind="prose")] if any(messages) else []),
        ]
    )
