"""The cells that a killed process left marked as running.

The next start returns them to the queue. Until then, a reader is shown them as that start will leave them.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from harness_evaluator.records import CallState, Status, StopReason
from harness_evaluator.store.lock import Holder, holder_of
from harness_evaluator.store.schema import connect

MESSAGE = "The run stopped while this attempt was under way."
_ITS_CALLS = "FROM calls WHERE calls.run_name = cells.run_name AND calls.cell_id = cells.cell_id"
RELEASED = {
    "status": f"'{Status.PENDING}'",
    "exit_class": "NULL",
    "error_class": "NULL",
    "stop_reason": f"'{StopReason.INTERRUPTED}'",
    "error_message": f"'{MESSAGE}'",
    "spend_usd": f"(SELECT total(calls.spend_usd) {_ITS_CALLS})",
    "held_usd": f"(SELECT total(max(calls.spend_usd - coalesce(cost_usd, 0), 0)) {_ITS_CALLS} "
    f"AND state != '{CallState.COMPLETE}')",
}
"""By column of `cells`, the SQL for its value once a cell that was cut off is back in the queue."""
_REVISION = "SELECT user_version, (SELECT number FROM revisions WHERE run_name = ?) FROM pragma_user_version"
_LEFT_OPEN = f"""
SELECT EXISTS (SELECT 1 FROM cells WHERE run_name = ?1 AND status = '{Status.RUNNING}'),
    EXISTS (SELECT 1 FROM launches WHERE run_name = ?1 AND ending IS NULL)
"""


def as_released(column: str) -> str:
    """The SQL that reads a column of a run whose process has gone."""
    return f"iif(status = '{Status.RUNNING}', {RELEASED[column]}, {column})" if column in RELEASED else column


class Holders:
    """Which process is at work on each run, as far as one connection to the database can see."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._seen: dict[str, tuple[Holder | None, bool]] | None = None

    def freeze(self) -> None:
        """For a connection that sees one moment. Each run is then looked at once, so that all figures agree."""
        self._seen = {}

    def of(self, run: str) -> Holder | None:
        return self._look(run)[0]

    def has_cut_off_cells(self, run: str) -> bool:
        """Always false for a writer, who must see the cells as they are stored."""
        return self._seen is not None and self._look(run)[1]

    def _look(self, run: str) -> tuple[Holder | None, bool]:
        seen = {} if self._seen is None else self._seen
        if run not in seen:
            running_cells, open_launch = self._connection.execute(_LEFT_OPEN, [run]).fetchone()
            holder = holder_of(self._path, run)
            if holder is None and (running_cells or open_launch) and self._has_changed(run):
                holder = Holder.RUN  # It was at work at the moment that we see, and has ended since.
            seen[run] = holder, bool(running_cells) and holder is not Holder.RUN
        return seen[run]

    def _has_changed(self, run: str) -> bool:
        with closing(connect(self._path)) as fresh:
            then, now = (each.execute(_REVISION, [run]).fetchone() for each in (self._connection, fresh))
        # A file that is still in an older format is read through a copy, and migrating that changed its cells.
        return bool(then[0] == now[0] and then != now)
