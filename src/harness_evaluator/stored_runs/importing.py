"""Taking a run from a file into a database: as a new run, or joined to the one that has its name."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness_evaluator.config.files import make_folder
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator.resume import read_history
from harness_evaluator.records import Attempt, Status
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.store.run_tables import CALLS_OF_RUN, change_attempts, copy_run, rename_run
from harness_evaluator.store.totals import tally
from harness_evaluator.store.upkeep import changing
from harness_evaluator.stored_runs.agreement import require_agreement
from harness_evaluator.stored_runs.incoming import checked_run, scratch_copy
from harness_evaluator.stored_runs.joined_run_file import names_database
from harness_evaluator.stored_runs.joining import join
from harness_evaluator.stored_runs.manage import check_name

_RANDOM_DIGITS = 10
"""A call's id ends with these. What comes before them keeps ids in order of time."""
_RESUME_BOTH_PARTS = (
    "The run is unfinished. To resume it, use a run file that names both parts, such as the one in the Reproduce "
    "section of its report. A file with only your part would leave their harnesses and models out of the decision."
)


@dataclass(frozen=True, slots=True)
class ImportedRun:
    run_name: str
    joined: bool
    """The database had a run of this name."""
    results_added: int
    results: int
    """That the run has now."""
    kept_own: tuple[str, ...] = ()
    """The cells for which the database and the file each had a result of their own. The database's still counts."""
    notices: tuple[str, ...] = ()


def import_run(path: Path, database: Path, *, run: str | None = None, new_name: str | None = None) -> ImportedRun:
    """All of it is imported, or nothing. `run` chooses among several in the file. Raises `InputError`."""
    if new_name is not None:
        check_name(new_name, "--name")
    if path.exists() and database.exists() and path.samefile(database) and new_name is None:
        raise InputError(f"{path}: is the database itself. Name another with --db.")
    with suppress(OSError):
        make_folder(database.resolve().parent)
    if not (folder := database.resolve().parent).is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{database}: is not in a folder that can be written. Name another database with --db.")
    with scratch_copy(path, folder) as theirs:
        name = checked_run(theirs, path, run)
        if new_name and new_name != name:
            rename_run(theirs.connection, name, new_name)
            name = new_name
        with Store.open(database, create=True) as ours, changing(ours, name):
            _match_call_ids(ours, theirs, name)
            if not any(each.name == name for each in ours.runs()):
                copy_run(theirs.connection, ours.connection, name)
                results = _results(ours, name)
                return ImportedRun(name, False, results, results, notices=_how_to_resume(ours, name))
            histories = read_history(ours, name), read_history(theirs, name)
            notices = require_agreement(ours, theirs, name, *histories, path)
            added, kept_own = join(ours, theirs, name, *histories)
            if added and tally(ours, name).no_result:
                notices += (_RESUME_BOTH_PARTS,)
            return ImportedRun(name, True, added, _results(ours, name), kept_own, notices)


def _results(store: Store, run: str) -> int:
    return store.count(run, RowQuery(status=Status.COMPLETED))


def _how_to_resume(store: Store, run: str) -> tuple[str, ...]:
    """The run file is kept as it came, so that the report is the same. It may name another database."""
    if not tally(store, run).no_result or names_database(store.run(run).config, store.path):
        return ()
    return (f"Run {run!r} is unfinished. To resume it here, write `results_db: {store.path}` in its run file.",)


def _match_call_ids(ours: Store, theirs: Store, run: str) -> None:
    """Ids are unique in a database, which may hold the same calls under another run's name. Then they get new ends.

    So a call that the run has already is known by the rest of its id, its cell and the microsecond of its start.
    """
    calls = (
        f"SELECT id, substr(id, 1, length(id) - {_RANDOM_DIGITS}), cell_id, started_at FROM calls WHERE run_name = ?"
    )
    known = {tuple(marks): call_id for call_id, *marks in ours.connection.execute(calls, [run])}
    new_ids: dict[str, str] = {}
    for call_id, stem, cell_id, started in theirs.connection.execute(calls, [run]):
        if own_id := known.get((stem, cell_id, started)):
            new_ids |= {call_id: own_id} if own_id != call_id else {}
        elif ours.connection.execute("SELECT 1 FROM calls WHERE id = ?", [call_id]).fetchone():
            new_ids[call_id] = stem + secrets.token_hex(_RANDOM_DIGITS // 2)
    if new_ids:
        _replace_call_ids(theirs, run, new_ids)


def _replace_call_ids(store: Store, run: str, new_ids: dict[str, str]) -> None:
    def new_id(call_id: str) -> str:
        return new_ids.get(call_id, call_id)

    def with_new_ids(attempt: Attempt) -> Attempt:
        if not (reconciliation := attempt.reconciliation):
            return attempt
        unreported = tuple(map(new_id, reconciliation.unreported_calls))
        return replace(attempt, reconciliation=replace(reconciliation, unreported_calls=unreported))

    connection = store.connection
    connection.create_function("new_id", 1, new_id)
    # Findings point at calls. Where the conversation is there, they are made again.
    with_conversation = "SELECT cell_id FROM calls JOIN captures ON call_id = id WHERE run_name = ?1"
    connection.execute(f"DELETE FROM analyses WHERE run_name = ?1 AND cell_id IN ({with_conversation})", [run])
    connection.execute(
        f"UPDATE captures SET call_id = new_id(call_id), base_id = new_id(base_id) WHERE call_id IN ({CALLS_OF_RUN})",
        [run],
    )
    connection.execute("UPDATE calls SET id = new_id(id) WHERE run_name = ?", [run])
    change_attempts(connection, run, with_new_ids)
