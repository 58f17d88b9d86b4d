"""`stop: when_settled`: which cells the decision needs next, and which it no longer needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.orchestrator.schedule import Stopping
from harness_evaluator.records import Cell, Row, Status
from harness_evaluator.stats.decision import Decision
from harness_evaluator.stats.decision.bounds import look_schedule
from harness_evaluator.stats.decision.run import DecisionSettings
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.totals import blank_row
from harness_evaluator.wording import count


class TrackProgress:
    """One track's cells. It knows nothing that the stored rows do not say, so a resumed run goes the same way."""

    decision: Decision | None
    due: set[str]
    """The ids of the cells that may start."""
    _awaited: set[str]
    """Those that the next look waits for."""

    def __init__(self, settings: DecisionSettings, rows: Iterable[Row], cells: Sequence[Cell], owed: set[str]) -> None:
        self._settings, self._cells, self._owed = settings, cells, owed
        self._rows = {row.cell_id: row for row in rows}
        self._places = settings.places(self._rows.values())
        self._look()
        killed = [self._rows[cell.id] for cell in self._needed() if self._rows[cell.id].exit_class]
        if killed:  # They are about to be tried again, and their looks wait for that.
            self._rows |= {row.cell_id: _as_pending(row) for row in killed}
            self._look()

    def see(self, row: Row) -> bool:
        """Take in a cell that has ended. Gives whether that has completed a look."""
        self._rows[row.cell_id] = row
        if row.exit_class and row.cell_id in self._awaited:
            self._awaited.remove(row.cell_id)
            if not self._awaited:
                self._look()
                return True
        return False

    def not_needed(self) -> set[str]:
        return {cell.id for cell in self._without_result()} - {cell.id for cell in self._needed()}

    def _look(self) -> None:
        self.decision = self._settings.decide(list(self._rows.values()))
        untried = [cell for cell in self._needed() if not self._rows[cell.id].exit_class]
        if not (self.decision and self.decision.next_look and len(self.decision.arms) > 1):
            self.due, self._awaited = {cell.id for cell in untried}, set()
            return
        # Cells may run one look ahead, which keeps the workers busy. One arm that is held up stops the rest there.
        next_look = self.decision.next_look
        look_after = next((tasks for tasks in look_schedule(len(self._places)) if tasks > next_look), next_look)
        self.due = {cell.id for cell in untried if self._places.get(cell.task_id, 0) < look_after}
        contending = (cell for cell in untried if cell.arm in self.decision.contenders)
        self._awaited = {cell.id for cell in contending if self._places[cell.task_id] < next_look}

    def _needed(self) -> list[Cell]:
        settled = bool(self.decision and self.decision.settled)
        beaten = {each.arm for each in self.decision.arms if each.beaten_after} if self.decision else set()
        return [cell for cell in self._without_result() if cell.id in self._owed or not (settled or cell.arm in beaten)]

    def _without_result(self) -> list[Cell]:
        return [cell for cell in self._cells if self._rows[cell.id].status != Status.COMPLETED]


def _as_pending(row: Row) -> Row:
    return replace(row, status=Status.PENDING, exit_class=None)


def follow_tracks(plan: Plan, rows: Iterable[Row], owed: set[str]) -> dict[str, TrackProgress]:
    """`rows` are all of the run's, as `Journal.plan` leaves them. The cells in `owed` run whatever the looks find."""
    rows_by_track, cells_by_track = defaultdict(list), defaultdict(list)
    for row in rows:
        rows_by_track[row.track].append(row)
    for cell in plan.cells:
        cells_by_track[str(cell.track)].append(cell)
    settings = DecisionSettings.of(plan.config.model_dump(mode="json"))
    return {
        track: TrackProgress(settings, rows_by_track[track], cells, owed) for track, cells in cells_by_track.items()
    }


def would_not_need(plan: Plan, tried: Iterable[Row], finished: Set[str], owed: set[str]) -> set[str]:
    """The cells that the run would be spared if it resumed now. Nothing is written."""
    rows = {cell.id: blank_row(cell) for cell in plan.cells}
    for row in tried:
        if row.cell_id in rows:
            rows[row.cell_id] = row if row.cell_id in finished or row.status == Status.FAILED else _as_pending(row)
        else:
            rows[row.cell_id] = row if row.exit_class else replace(row, status=Status.NOT_NEEDED)
    return {name for track in follow_tracks(plan, rows.values(), owed).values() for name in track.not_needed()}


class WhenSettled(Stopping):
    """Follows each track, and stores and announces what its looks find."""

    def __init__(self, plan: Plan, journal: Journal, owed: set[str], observer: Observer) -> None:
        self._journal, self._observer, self._owed = journal, observer, owed
        self._marked, self._announced = set[str](), set[str]()
        # A cell that was cut off, and has since left the run file, must not hold up a look.
        pending = {row.cell_id for row in journal.store.with_status(journal.run, Status.PENDING)}
        journal.change_status(pending - {cell.id for cell in plan.cells}, Status.PENDING, Status.NOT_NEEDED)
        self._tracks = follow_tracks(plan, journal.store.rows(journal.run), owed)
        self._publish()

    def is_due(self, cell: Cell) -> bool:
        return cell.id in self._owed or cell.id in self._tracks[cell.track].due

    def not_needed(self) -> set[str]:
        return {name for track in self._tracks.values() for name in track.not_needed()}

    def see(self, row: Row) -> bool:
        if looked := self._tracks[row.track].see(row):
            self._publish()
        return looked

    def _publish(self) -> None:
        before, self._marked = self._marked, self.not_needed()
        self._journal.change_status(self._marked - before, Status.PENDING, Status.NOT_NEEDED)
        self._journal.change_status(before - self._marked, Status.NOT_NEEDED, Status.PENDING)
        for name, track in self._tracks.items():
            for news in _news(track.decision) if track.decision else ():
                if (line := f"{name}: {news}" if len(self._tracks) > 1 else news) not in self._announced:
                    self._announced.add(line)
                    self._observer.note(line)


def _news(decision: Decision) -> Iterable[str]:
    for each in reversed(decision.arms):
        if each.beaten_after:
            yield f"{each.arm} is beaten after {count(each.beaten_after, 'task')}, and runs no more."
    if decision.settled:
        yield f"The choice is settled: {decision.choice}."
