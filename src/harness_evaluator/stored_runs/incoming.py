"""A file from someone else: it is only read, and its run is checked before any of it reaches a database."""

import json
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import zstandard

from harness_evaluator.errors import InputError, nearest
from harness_evaluator.orchestrator.resume import stored_config
from harness_evaluator.records import Cell, ExitClass, Row, Status, StopReason
from harness_evaluator.store import Store, schema
from harness_evaluator.store.database import unpack
from harness_evaluator.store.run_tables import CELL_TABLES, RUN_TABLES, forget_command
from harness_evaluator.stored_runs.manage import check_name
from harness_evaluator.wording import one_line, some

MAX_RECORD_BYTES = 2**30
_LONGEST_REASON = 300
_RESUMING = (["harness-evaluator", "run"], ["harness-evaluator", "demo"])
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_ERROR")


@contextmanager
def scratch_copy(path: Path, folder: Path) -> Iterator[Store]:
    """The file as a database of today's format, in `folder`, since the system's temporary one may be in memory."""
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'no such file'}. Name an exported run.")
    with TemporaryDirectory(prefix=".import-", dir=folder) as scratch:
        copy = Path(scratch, "run.db")
        try:
            with closing(schema.connect(path)) as original, closing(sqlite3.connect(copy)) as target:
                if original.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                    raise _not_an_export(path)
                schema.check_format(original, path, create=False)
                original.backup(target)
                _drop_programs(target)
                if (found := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise _damaged(path, found)
                schema.migrate(target, schema.check_format(target, path, create=False))
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                raise _not_an_export(path) from None
            raise (
                _damaged(path, error) if error.sqlite_errorname in _DAMAGE else schema.store_error(path, error)
            ) from None
        with Store.open(copy) as store:
            yield store


def checked_run(store: Store, path: Path, wanted: str | None) -> str:
    """The name of the run to take from `store`, which is a copy of `path`. Raises `InputError`."""
    names = [name for (name,) in store.connection.execute("SELECT name FROM runs ORDER BY name")]
    if wanted is None and len(names) != 1:
        several = f"holds several runs: {some(list(map(str, names)), 10)}. Choose one with --run."
        raise InputError(f"{path}: {several if names else 'holds no run.'}")
    if wanted is not None and wanted not in names:
        raise InputError(f"{path}: holds no run named {wanted!r}. {nearest(wanted, map(str, names))}")
    name: str = wanted or names[0]
    try:
        _check_types(store.connection)
        _check_run(store, name)
        _forget_odd_command(store.connection, name)
    except (ValueError, TypeError, RecursionError, zstandard.ZstdError, sqlite3.DatabaseError) as error:
        raise _damaged(path, error) from None
    return name


def _drop_programs(connection: sqlite3.Connection) -> None:
    """Only data is taken. A view or a trigger could run for ever."""
    found = connection.execute("SELECT type, name FROM sqlite_master WHERE type IN ('trigger', 'view') ORDER BY type")
    for kind, name in found.fetchall():
        quoted = name.replace('"', '""')
        connection.execute(f'DROP {"VIEW" if kind == "view" else "TRIGGER"} "{quoted}"')


def _check_types(connection: sqlite3.Connection) -> None:
    """SQLite lets any column hold any type, and one odd value would break the list of every run."""
    with closing(sqlite3.connect(":memory:")) as blank:
        schema.check_format(blank, Path(), create=True)
        for table in ("runs", "captures", *RUN_TABLES, *CELL_TABLES):
            columns = blank.execute('SELECT name, lower(type), "notnull" OR pk FROM pragma_table_info(?)', [table])
            tests = [
                f"typeof({name}) NOT IN ('{kind}', '{kind if needed else 'null'}')" for name, kind, needed in columns
            ]
            if connection.execute(f"SELECT 1 FROM {table} WHERE {' OR '.join(tests)} LIMIT 1").fetchone():
                raise ValueError(f"the table {table} has a value of the wrong type")


def _check_run(store: Store, name: str) -> None:
    """Names become file names in reports and exports, so they must be ones that a run file could have had."""
    check_name(name, "run")
    for (facts,) in store.connection.execute("SELECT facts FROM meanings WHERE run_name = ?", [name]):
        if not isinstance(json.loads(facts), dict):
            raise ValueError("a fingerprint is not a mapping")
    run = store.run(name)
    if stored_config(store, name).name != name:
        raise ValueError("its run file is of another run")
    for moment in (run.created_at, run.updated_at):
        datetime.fromisoformat(moment)
    rows = store.rows(name)
    for harness_or_task in {each for row in rows for each in (row.harness, row.task_id)}:
        check_name(harness_or_task, "cell")
    cells = {row.cell_id: _checked_cell(row) for row in rows}
    for cell_id, record in store.connection.execute("SELECT cell_id, record FROM attempts WHERE run_name = ?", [name]):
        if zstandard.frame_content_size(record) > MAX_RECORD_BYTES:
            raise ValueError(f"an attempt of {cell_id} is larger than {MAX_RECORD_BYTES // 2**30} GB")
        if unpack(record).cell != cells.get(cell_id):
            raise ValueError(f"an attempt of {cell_id} is of another cell")
    for call in store.calls.scan(name):
        if not (call.trace and call.trace.cell_id in cells):
            raise ValueError(f"the call {call.id} is of no cell")


def _forget_odd_command(connection: sqlite3.Connection, run: str) -> None:
    """Pages offer the command that resumes a run for pasting into a shell, so it may do nothing else."""
    for (command,) in connection.execute("SELECT command FROM launches WHERE run_name = ?", [run]).fetchall():
        words = shlex.split(command or "")
        if words and not (words[:2] in _RESUMING and shlex.join(words) == command):
            forget_command(connection, run)


def _checked_cell(row: Row) -> Cell:
    cell = row.cell
    if cell.id != row.cell_id:
        raise ValueError(f"{row.cell_id} is not the id of its cell")
    for kind, value in ((Status, row.status), (ExitClass, row.exit_class), (StopReason, row.stop_reason)):
        if value is not None:
            kind(value)
    if row.timestamp:
        datetime.fromisoformat(row.timestamp)
    return cell


def _not_an_export(path: Path) -> InputError:
    return InputError(f"{path}: is not an exported run. Name a file that `runs export` wrote, or a results database.")


def _damaged(path: Path, why: object) -> InputError:
    return InputError(
        f"{path}: is damaged, so nothing was imported. Ask for a new copy. ({one_line(str(why), _LONGEST_REASON)})"
    )
