"""One cell that was tried in both parts of a run. One result counts, and every attempt and its spend are kept."""

import json
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace

from harness_evaluator.records import Attempt, Row, Status
from harness_evaluator.store import Store
from harness_evaluator.store.analyses import FORGET
from harness_evaluator.store.database import pack
from harness_evaluator.store.run_tables import carry_message_to_row, copy_rows

_OF_CELL = "run_name = ? AND cell_id = ?"
_LISTED = "IN (SELECT value FROM json_each(?))"


class CellHistory:
    """One side's attempts. The two sides share those that were made before one was exported to the other."""

    def __init__(self, store: Store, row: Row) -> None:
        self.store, self.row = store, row
        self.records = {attempt.number: attempt for attempt in store.attempts(row.run_name, row.cell_id)}
        calls = store.calls.select(row.run_name, row.cell_id)
        self.attempt_of_call = {call.id: call.trace.attempt for call in calls if call.trace}
        marks: defaultdict[int, set[Hashable]] = defaultdict(set)
        for call_id, number in self.attempt_of_call.items():
            marks[number].add(call_id)
        for number, attempt in self.records.items():
            marks.setdefault(number, {attempt.harness_seconds or attempt.setup_seconds})
        self.marks = dict(sorted(marks.items()))
        """By attempt, what it is known by whatever its number: its calls, or else its exact time."""

    @property
    def has_result(self) -> bool:
        return self.row.status == Status.COMPLETED

    @property
    def stage(self) -> tuple[bool, bool]:
        last = self.records.get(self.row.attempts)
        return self.has_result, bool(last and last.awaits_grading)

    def number_of(self, marks: set[Hashable]) -> int | None:
        return next((number for number, own in self.marks.items() if own & marks), None)

    def not_in(self, other: "CellHistory") -> list[int]:
        return [number for number, marks in self.marks.items() if other.number_of(marks) is None]


@dataclass(frozen=True, slots=True)
class MergedCell:
    took_their_result: bool
    kept_own_result: bool
    """Over another that is new to us."""


def merge_cell(ours: CellHistory, theirs: CellHistory) -> MergedCell:
    """Writes to our database. The attempts that only the other side has go before those of the side that counts."""
    take = _theirs_counts(ours, theirs)
    counted, other = (theirs, ours) if take else (ours, theirs)
    earlier = other.not_in(counted)
    shifted = {number: number + len(earlier) for number in counted.marks}
    placed = {
        number: shifted.get(counted.number_of(marks) or 0) or earlier.index(number) + 1
        for number, marks in other.marks.items()
    }
    records = {placed[number]: attempt for number, attempt in other.records.items()}
    for number, attempt in counted.records.items():
        records[shifted[number]] = _with_output_of(attempt, records.get(shifted[number]))
    attempt_of_call = {call_id: placed[number] for call_id, number in other.attempt_of_call.items()}
    attempt_of_call |= {call_id: shifted[number] for call_id, number in counted.attempt_of_call.items()}

    _copy(ours, theirs, with_result=take)
    _write_attempts(ours, records, attempt_of_call, counted.row.attempts + len(earlier))
    if final := counted.records.get(counted.row.attempts):
        number = shifted[final.number]
        carry_message_to_row(ours.store.connection, final, replace(records[number], number=number))
    regraded = theirs.row.redone == ours.row.redone and theirs.row.success != ours.row.success
    is_new = regraded or theirs.row.attempts in theirs.not_in(ours)
    return MergedCell(take and theirs.has_result, not take and ours.has_result and theirs.has_result and is_new)


def _theirs_counts(ours: CellHistory, theirs: CellHistory) -> bool:
    """Which result is better plays no part, as choosing by that would flatter the arm."""
    went_on_from_ours, has_news = not ours.not_in(theirs), bool(theirs.not_in(ours))
    if ours.has_result:
        return theirs.has_result and went_on_from_ours and theirs.row.redone > ours.row.redone
    if ours.row.redone > theirs.row.redone and not has_news:
        return False  # It is the result that `--redo` set aside.
    return theirs.stage > ours.stage or (theirs.stage == ours.stage and went_on_from_ours and has_news)


def _with_output_of(attempt: Attempt, twin: Attempt | None) -> Attempt:
    """One of the two may have been exported without its conversation."""
    if not twin or any(phase.prompt for phase in attempt.phases) or len(twin.phases) != len(attempt.phases):
        return attempt
    message = twin.message if twin.stop_reason == attempt.stop_reason else attempt.message
    stdout, stderr = attempt.stdout or twin.stdout, attempt.stderr or twin.stderr
    return replace(attempt, message=message, phases=twin.phases, stdout=stdout, stderr=stderr)


def _copy(ours: CellHistory, theirs: CellHistory, *, with_result: bool) -> None:
    source, target, cell = theirs.store.connection, ours.store.connection, [ours.row.run_name, ours.row.cell_id]
    calls = [call_id for call_id in theirs.attempt_of_call if with_result or call_id not in ours.attempt_of_call]
    own_captures, their_captures = ours.store.calls.captured(*cell), theirs.store.calls.captured(*cell)
    copy_rows(source, target, "calls", f"id {_LISTED}", [json.dumps(calls)])
    copy_rows(source, target, "captures", f"call_id {_LISTED}", [json.dumps([*their_captures - own_captures])])
    for table in ("cells", "deliveries", "analyses") if with_result else ():
        target.execute(f"DELETE FROM {table} WHERE {_OF_CELL}", cell)
        copy_rows(source, target, table, _OF_CELL, cell)
    counted, gained = (theirs, own_captures - their_captures) if with_result else (ours, their_captures - own_captures)
    if any(counted.attempt_of_call.get(call_id) == counted.row.attempts for call_id in gained):
        target.execute(FORGET, cell)  # It was made, or cut down, without the conversation that is here now.


def _write_attempts(ours: CellHistory, records: dict[int, Attempt], attempt_of_call: dict[str, int], last: int) -> None:
    target, cell = ours.store.connection, [ours.row.run_name, ours.row.cell_id]
    target.execute(f"DELETE FROM attempts WHERE {_OF_CELL}", cell)
    packed = [(*cell, number, pack(replace(attempt, number=number))) for number, attempt in sorted(records.items())]
    target.executemany("INSERT INTO attempts VALUES (?, ?, ?, ?)", packed)
    target.executemany("UPDATE calls SET attempt = ?2 WHERE id = ?1", attempt_of_call.items())
    calls = ours.store.calls.select(*cell)
    spend, held = sum(call.spend_usd for call in calls), sum(call.held_usd for call in calls)
    sql = f"UPDATE cells SET attempts = ?, spend_usd = ?, held_usd = ? WHERE {_OF_CELL}"
    target.execute(sql, [last, spend, held, *cell])
