"""Joining two parts of a run that agree: their cells, their fingerprints and their run files."""

import json
from collections import defaultdict
from collections.abc import Sequence

from harness_evaluator.config.run import StopRule
from harness_evaluator.orchestrator.resume import StoredProgress, read_history
from harness_evaluator.orchestrator.stopping import TrackProgress
from harness_evaluator.records import Row, Status
from harness_evaluator.stats.decision.run import DecisionSettings
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.run_files import read_run_file
from harness_evaluator.store.run_tables import CELL_TABLES, copy_rows, forget_command
from harness_evaluator.stored_runs.agreement import has_loop_results
from harness_evaluator.stored_runs.joined_run_file import joined_run_file, names_database
from harness_evaluator.stored_runs.same_cell import CellHistory, merge_cell

_CELLS_WITH_CAPTURES = "SELECT DISTINCT cell_id FROM calls JOIN captures ON call_id = id WHERE run_name = ?"


def join(
    ours: Store, theirs: Store, run: str, own_history: StoredProgress, their_history: StoredProgress
) -> tuple[int, tuple[str, ...]]:
    """Writes to `ours`. Gives the number of results taken, and the cells where ours was kept over another."""
    loops_are_theirs = has_loop_results(theirs, run) and not has_loop_results(ours, run)
    taken, kept_own = _join_cells(ours, theirs, run)
    # Where no result of ours rests on a name, it now means what theirs rest on.
    from_them = their_history.relied_on - own_history.relied_on
    if ("run", "") in from_them:
        from_them.add(("defaults", ""))
    _join_fingerprints(ours, theirs, run, from_them)

    if not ours.connection.execute("SELECT 1 FROM launches WHERE run_name = ?", [run]).fetchone():
        copy_rows(theirs.connection, ours.connection, "launches", "run_name = ?", [run])

    own, their, rows = ours.run(run), theirs.run(run), ours.rows(run)
    own_file, their_file = read_run_file(ours.connection, run), read_run_file(theirs.connection, run)
    run_file = joined_run_file(own_file, their_file, rows, from_them, loops_are_theirs=loops_are_theirs)
    if (taken or run_file != own_file) and not names_database(run_file, ours.path):
        run_file["results_db"] = str(ours.path.absolute())  # Or a resume would pay for both parts again, elsewhere.
    if run_file != own_file:  # Our own file would leave their part out of the decision.
        forget_command(ours.connection, run)
    ours.connection.execute(
        "UPDATE runs SET config = ?, created_at = ?, updated_at = ? WHERE name = ?",
        [json.dumps(run_file), min(own.created_at, their.created_at), max(own.updated_at, their.updated_at), run],
    )
    if run_file.get("stop") == StopRule.WHEN_SETTLED:
        _mark_not_needed(ours, run, DecisionSettings.of(run_file), rows, read_history(ours, run))
    return taken, kept_own


def _join_cells(ours: Store, theirs: Store, run: str) -> tuple[int, tuple[str, ...]]:
    own_rows = {row.cell_id: row for row in ours.rows(run)}
    own_captured, their_captured = (
        set(store.connection.execute(_CELLS_WITH_CAPTURES, [run])) for store in (ours, theirs)
    )
    bring_conversations = {cell_id for (cell_id,) in their_captured - own_captured}
    whole, kept_own, taken = [], [], 0
    for row in theirs.rows(run):
        own = own_rows.get(row.cell_id)
        if not own or (row.attempts and not own.attempts):
            whole.append(row.cell_id)
            taken += row.status == Status.COMPLETED
        elif row.attempts and (row != own or row.cell_id in bring_conversations):
            merged = merge_cell(CellHistory(ours, own), CellHistory(theirs, row))
            taken += merged.took_their_result
            kept_own += [row.cell_id] if merged.kept_own_result else []
    chosen, values = "run_name = ? AND cell_id IN (SELECT value FROM json_each(?))", [run, json.dumps(whole)]
    for table in CELL_TABLES:
        copy_rows(theirs.connection, ours.connection, table, chosen, values)
    copy_rows(
        theirs.connection, ours.connection, "captures", f"call_id IN (SELECT id FROM calls WHERE {chosen})", values
    )
    return taken, tuple(kept_own)


def _join_fingerprints(ours: Store, theirs: Store, run: str, from_them: set[tuple[str, str]]) -> None:
    own = {(each.kind, each.name) for each in Journal(ours, run).fingerprints()} - from_them
    for each in Journal(theirs, run).fingerprints():
        if (each.kind, each.name) not in own:
            values = [run, each.kind, each.name]
            copy_rows(theirs.connection, ours.connection, "meanings", "(run_name, kind, name) = (?, ?, ?)", values)
    titles = [(run, *each) for each in theirs.task_titles(run).items()]
    ours.connection.executemany("INSERT OR IGNORE INTO task_titles VALUES (?, ?, ?)", titles)


def _mark_not_needed(
    store: Store, run: str, settings: DecisionSettings, rows: Sequence[Row], history: StoredProgress
) -> None:
    """A cell that one part could skip may be needed by the whole run, and a pending one may no longer be."""
    by_track = defaultdict(list)
    for row in rows:
        by_track[row.track].append(row)
    for its_rows in by_track.values():
        planned = [
            row for row in its_rows if row.status != Status.SKIPPED and (row.harness, row.model) in settings.pairs
        ]
        waiting = [row for row in planned if row.status in (Status.PENDING, Status.NOT_NEEDED)]
        for row in waiting:
            row.status = Status.PENDING
        cells = [row.cell for row in planned]
        spared = TrackProgress(settings, its_rows, cells, history.owed).not_needed()
        store.connection.executemany(
            "UPDATE cells SET status = ? WHERE run_name = ? AND cell_id = ?",
            [(Status.NOT_NEEDED if row.cell_id in spared else Status.PENDING, run, row.cell_id) for row in waiting],
        )
