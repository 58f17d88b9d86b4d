"""The one database of a run: opening it, and reading runs, cells and attempts."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import zstandard
from pydantic import TypeAdapter

from harness_evaluator.config.files import make_folder
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.records import Attempt, Row, Run, Status
from harness_evaluator.store import schema
from harness_evaluator.store.analyses import AnalysisLog, CellSubset
from harness_evaluator.store.calls import CallLog
from harness_evaluator.store.cut_off import Holders, as_released
from harness_evaluator.store.run_files import FORMER
from harness_evaluator.wire.fields import loads

ROW_COLUMNS = tuple(field.name for field in fields(Row))
READ_CACHE_KB = 48_000
NO_REVIEWER = "(none)"
"""As a query's `reviewer`, it matches the cells that have none. No model entry can have this name."""

_ATTEMPT = TypeAdapter(Attempt)
_ROW = ", ".join(ROW_COLUMNS)
# The sum is spelled as in its index, or SQLite would not use that.
_SORT_KEYS = {name: name for name in ROW_COLUMNS} | {
    "total_tokens": "input_tokens + output_tokens + cache_read_tokens + cache_write_tokens"
}
_FINAL_RECORD = (
    "SELECT record FROM attempts WHERE run_name = cells.run_name AND cell_id = cells.cell_id "
    "ORDER BY number DESC LIMIT 1"
)


@dataclass(frozen=True, slots=True)
class RowQuery:
    """Which of a run's cells to read. None matches everything."""

    model: str | None = None
    harness: str | None = None
    track: str | None = None
    task_id: str | None = None
    status: str | None = None
    cell_id: str | None = None
    exit_class: str | None = None
    error_class: str | None = None
    stop_reason: str | None = None
    reconciliation: str | None = None
    min_success: float | None = None
    sort: str = "cell_id"
    """A field of `Row`. Unknown values come last either way, and ties go by when they were recorded."""
    descending: bool = False
    limit: int | None = None
    offset: int = 0
    reviewer: str | None = None
    among: CellSubset | None = None
    task_ids: tuple[str, ...] | None = None
    released: bool = False
    """Read running cells as cut off. The store sets it for a run whose process has gone."""

    def column(self, name: str) -> str:
        """The SQL to match a column by. It stays the plain name where it can, as only that uses an index."""
        unaffected = name == "status" and self.status not in (Status.PENDING, Status.RUNNING)
        return as_released(name) if self.released and not unaffected else name

    def where(self, run: str) -> tuple[str, list[object]]:
        tests: dict[str, object] = {"run_name = ?": run, "success >= ?": self.min_success}
        tests |= {f"{self.column(name)} = ?": getattr(self, name) for name in _MATCHED}
        if self.reviewer == NO_REVIEWER:
            tests["coalesce(reviewer, '') = ?"], tests["reviewer = ?"] = "", None
        if self.task_ids is not None:
            tests["task_id IN (SELECT value FROM json_each(?))"] = json.dumps(self.task_ids)
        tests = {test: value for test, value in tests.items() if value is not None}
        where, values = " AND ".join(tests), list(tests.values())
        if self.among:
            # By rowid, which every index holds, so that a sort need not read each row for its id.
            rowids = f"SELECT cells.rowid FROM ({self.among.sql}) CROSS JOIN cells USING (cell_id) WHERE run_name = ?"
            return f"{where} AND rowid IN ({rowids})", [*values, *self.among.values, run]
        return where, values

    def order(self) -> str:
        if self.sort not in _SORT_KEYS:
            raise InputError(f"cannot sort by {self.sort!r}. {nearest(self.sort, _SORT_KEYS)}")
        direction = "DESC" if self.descending else "ASC"
        if self.sort == "cell_id":
            return f"cell_id {direction}"
        return f"{_SORT_KEYS[self.sort]} {direction} NULLS LAST, rowid {direction}"  # every index holds the rowid

    def select(self, run: str, columns: str) -> tuple[str, list[object]]:
        where, values = self.where(run)
        page = [-1 if self.limit is None else self.limit, self.offset]
        if len(values) == 1 and self.sort == "cell_id":  # the primary key's order, which needs no sort
            return f"SELECT {columns} FROM cells WHERE {where} ORDER BY {self.order()} LIMIT ? OFFSET ?", [run, *page]
        if self.limit is not None or self.offset:
            # A page is chosen by its keys alone, so that the sort does not carry every whole row.
            where = f"rowid IN (SELECT rowid FROM cells WHERE {where} ORDER BY {self.order()} LIMIT ? OFFSET ?)"
            values += page
        return f"SELECT {columns} FROM cells WHERE {where} ORDER BY {self.order()}", values


EVERY_ROW = RowQuery()
_MATCHED = tuple(field.name for field in fields(RowQuery) if field.name in ROW_COLUMNS)


class Store:
    """An open database. Use `Store.open`."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.connection = connection
        self.path = path
        self.calls = CallLog(connection, path)
        self.analyses = AnalysisLog(connection, path)
        self.holders = Holders(connection, path)

    @classmethod
    @contextmanager
    def open(cls, path: str | Path, *, create: bool = False) -> Iterator[Self]:
        """Open the database at `path`. Within the block, a fault of SQLite's is raised as `StoreError`."""
        path = Path(path)
        if not path.is_file():
            _create_file(path, create)
        try:
            with _in_current_format(path, create) as connection:
                connection.execute("PRAGMA synchronous = NORMAL")
                store = cls(connection, path)
                with closing(store.calls):
                    yield store
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", None) == "SQLITE_NOTADB":
                raise schema.foreign(path) from None
            raise schema.store_error(path, error) from error

    @classmethod
    @contextmanager
    def read(cls, path: str | Path) -> Iterator[Self]:
        """As `open`, but it sees one moment of a run that is under way, and writes nothing but missing analyses."""
        with cls.open(path) as store:
            store.connection.execute("PRAGMA query_only = ON")
            store.connection.execute(f"PRAGMA cache_size = -{READ_CACHE_KB}")
            store.connection.execute("BEGIN")
            store.holders.freeze()
            yield store

    def runs(self) -> list[Run]:
        """Every run, the most recent first."""
        found = self.connection.execute("SELECT * FROM runs ORDER BY updated_at DESC, name")
        runs = [Run(name, description, json.loads(config), *rest) for name, description, config, *rest in found]
        for run in runs:
            run.config.pop(FORMER, None)
        return runs

    def run(self, name: str) -> Run:
        runs = {run.name: run for run in self.runs()}
        if name not in runs:
            raise InputError(f"{self.path}: holds no run named {name!r}. {nearest(name, runs)}")
        return runs[name]

    def revision(self, run: str) -> int:
        """A number that grows whenever one of the run's cells changes."""
        found = self.connection.execute("SELECT number FROM revisions WHERE run_name = ?", [run]).fetchone()
        return int(found[0]) if found else 0

    def with_status(self, run: str, status: Status) -> list[Row]:
        """For a status that few cells have: the others are not read."""
        query, columns = self._reading(run, RowQuery(status=status))
        where = f"run_name = ? AND {query.column('status')} = ?"
        sql = f"SELECT {columns} FROM cells INDEXED BY cells_by_status WHERE {where} ORDER BY cell_id"
        return [read_row(found) for found in self.connection.execute(sql, [run, status])]

    def harnesses(self, run: str) -> tuple[str, ...]:
        found = self.connection.execute("SELECT DISTINCT harness FROM cells WHERE run_name = ? ORDER BY harness", [run])
        return tuple(name for (name,) in found)

    def task_titles(self, run: str) -> dict[str, str]:
        """By task id. A run from before format 3 has none until it is resumed."""
        return dict(self.connection.execute("SELECT task_id, title FROM task_titles WHERE run_name = ?", [run]))

    def find_tasks(self, run: str, text: str) -> tuple[str, ...]:
        """The ids of the tasks whose id or title holds the text, in any letter case. SQL's LIKE folds only ASCII."""
        titles, wanted = self.task_titles(run), _folded(text)
        ids = (
            task for (task,) in self.connection.execute("SELECT DISTINCT task_id FROM cells WHERE run_name = ?", [run])
        )
        return tuple(task for task in ids if wanted in _folded(task) or wanted in _folded(titles.get(task, "")))

    def model_id(self, run: str, model: str) -> str:
        """The provider's id of the model entry with that name, also if the entry has since left the run file."""
        sql = "SELECT facts FROM meanings WHERE run_name = ? AND kind = 'model' AND name = ?"
        found = self.connection.execute(sql, [run, model]).fetchone()
        return str(json.loads(found[0]).get("model_id", model)) if found else model

    def rows(self, run: str, query: RowQuery = EVERY_ROW) -> list[Row]:
        query, columns = self._reading(run, query)
        return [read_row(found) for found in self.connection.execute(*query.select(run, columns))]

    def scan(self, run: str, query: RowQuery = EVERY_ROW) -> Iterator[tuple[list[Any], dict[str, Any] | None]]:
        """For exports: each cell's `ROW_COLUMNS` and final attempt as plain values, one cell at a time."""
        decompress = zstandard.ZstdDecompressor().decompress
        query, columns = self._reading(run, query)
        for *values, record in self.connection.execute(*query.select(run, f"{columns}, ({_FINAL_RECORD})")):
            yield values, record and loads(decompress(record))

    def count(self, run: str, query: RowQuery = EVERY_ROW) -> int:
        query, _ = self._reading(run, query)
        where, values = query.where(run)
        return int(self.connection.execute(f"SELECT count(*) FROM cells WHERE {where}", values).fetchone()[0])

    def row(self, run: str, cell_id: str) -> Row:
        if rows := self.rows(run, RowQuery(cell_id=cell_id)):
            return rows[0]
        known = self.connection.execute("SELECT cell_id FROM cells WHERE run_name = ? LIMIT 2000", [run])
        raise InputError(f"run {run!r} has no cell {cell_id!r}. {nearest(cell_id, [name for (name,) in known])}")

    def attempts(self, run: str, cell_id: str) -> list[Attempt]:
        """The cell's recorded attempts, oldest first."""
        sql = "SELECT record FROM attempts WHERE run_name = ? AND cell_id = ? ORDER BY number"
        return [unpack(record) for (record,) in self.connection.execute(sql, [run, cell_id])]

    def attempt(self, run: str, cell_id: str) -> Attempt | None:
        """The cell's final attempt."""
        sql = "SELECT record FROM attempts WHERE run_name = ? AND cell_id = ? ORDER BY number DESC LIMIT 1"
        found = self.connection.execute(sql, [run, cell_id]).fetchone()
        return unpack(found[0]) if found else None

    def _reading(self, run: str, query: RowQuery) -> tuple[RowQuery, str]:
        """The query, and the SQL for a row's columns. Neither shows a cell as running after its process has gone."""
        if not self.holders.has_cut_off_cells(run):
            return query, _ROW
        return replace(query, released=True), ", ".join(map(as_released, ROW_COLUMNS))


@contextmanager
def _in_current_format(path: Path, create: bool) -> Iterator[sqlite3.Connection]:
    """An older database is migrated. Where it cannot be written, a temporary copy is."""
    with closing(schema.connect(path)) as connection:
        version = schema.check_format(connection, path, create=create)
        if version == schema.FORMAT_VERSION or schema.is_writable(path):
            schema.migrate(connection, version)
            yield connection
            return
        with closing(sqlite3.connect("", check_same_thread=False)) as copy:
            connection.backup(copy)
            schema.migrate(copy, version)
            copy.execute("PRAGMA query_only = ON")
            yield copy


def pack(attempt: Attempt) -> bytes:
    return zstandard.compress(json.dumps(asdict(attempt)).encode())


def unpack(record: bytes) -> Attempt:
    return _ATTEMPT.validate_python(json.loads(zstandard.decompress(record)))


def read_row(values: tuple[Any, ...]) -> Row:
    row = Row(*values)
    row.usage_partial, row.scripted = bool(row.usage_partial), bool(row.scripted)
    row.call_failed = bool(row.call_failed)
    return row


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _create_file(path: Path, create: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name a file, such as {path / 'results.db'}.")
    if not create:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()  # From Python 3.14, `is_file` also hides a path that is forbidden or too long.
        raise InputError(f"{path}: no such database. Start a run here, or name its database with --db.")
    try:
        make_folder(path.parent)
        path.touch(mode=0o600)  # it holds whole conversations, and so the user's code
    except OSError as error:
        raise InputError(f"{path}: cannot be created: {error.strerror}. Name another file.") from None
