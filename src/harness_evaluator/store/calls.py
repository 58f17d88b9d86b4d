"""Every call that the gateway has seen."""

import asyncio
import json
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from harness_evaluator.errors import StoreError
from harness_evaluator.records import Call, CallState, Capture, Fault, Trace
from harness_evaluator.store import captures
from harness_evaluator.store.schema import connect, store_error
from harness_evaluator.wire import Api, Usage

_TRACE = [each.name for each in fields(Trace)]
_USAGE = [each.name for each in fields(Usage)]
_PLAIN = [each.name for each in fields(Call) if each.name not in ("id", "trace", "usage", "raw_usage")]
_CHANGING = [*_PLAIN, *_USAGE, "raw_usage"]
_COLUMNS = ["id", *_TRACE, *_CHANGING]
_UPSERT = (
    f"INSERT INTO calls ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _CHANGING)}"
)
_trace, _usage, _plain = attrgetter(*_TRACE), attrgetter(*_USAGE), attrgetter(*_PLAIN)

Statement = tuple[str, tuple[object, ...]]


@dataclass(slots=True)
class _Batch:
    statements: list[Statement] = field(default_factory=list)
    error: StoreError | None = None


class CallLog:
    """Reads through the store's connection. It writes through one of its own."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._writer: sqlite3.Connection | None = None
        self._packer, self._unpacker = captures.CaptureWriter(), captures.CaptureReader()
        self._batch = _Batch()
        self.on_record: Callable[[Call], None] | None = None
        """Sees each call as it is stored, from this machine's gateway or a node's."""

    def select(self, run: str | None = None, cell_id: str | None = None) -> list[Call]:
        """Oldest first. None matches everything."""
        return list(self.scan(run, cell_id))

    def scan(self, run: str | None = None, cell_id: str | None = None) -> Iterator[Call]:
        """As `select`, without holding them all."""
        tests = {test: value for test, value in (("run_name = ?", run), ("cell_id = ?", cell_id)) if value is not None}
        sql = f"SELECT {', '.join(_COLUMNS)} FROM calls WHERE {' AND '.join(tests) or 1} ORDER BY rowid"
        return map(_call, self._connection.execute(sql, list(tests.values())))

    def capture(self, call_id: str) -> Capture:
        """Empty for a call whose process was killed before its reply ended."""
        return self._unpacker.read(self._connection, call_id)

    def spend(self, run: str) -> float:
        sql = "SELECT total(spend_usd) FROM calls WHERE run_name = ?"
        return float(self._connection.execute(sql, [run]).fetchone()[0])

    def held(self, run: str) -> float:
        """The part of `spend` that is held for calls which may have been billed."""
        unexplained = "max(spend_usd - coalesce(cost_usd, 0), 0)"
        sql = f"SELECT total({unexplained}) FROM calls WHERE run_name = ? AND state != ?"
        return float(self._connection.execute(sql, [run, CallState.COMPLETE]).fetchone()[0])

    def spend_is_partial(self, run: str) -> bool:
        """Whether `spend` leaves out a call that may have cost something, as one to a model with no price."""
        sql = "SELECT 1 FROM calls WHERE run_name = ? AND cost_usd IS NULL AND spend_usd = 0 LIMIT 1"
        return bool(self._connection.execute(sql, [run]).fetchone())

    def abandon(self, run: str) -> None:
        """Give up on the calls that a killed process left pending. They keep their reservation."""
        sql = "UPDATE calls SET state = ?, error = ? WHERE run_name = ? AND state = ?"
        self._commit([(sql, (CallState.UNKNOWN, "The run ended before the reply did.", run, CallState.PENDING))])

    async def record(self, call: Call) -> None:
        """Store the call as it now stands. Once this returns, killing the process does not lose it."""
        if self.on_record:
            self.on_record(call)
        trace = _trace(call.trace) if call.trace else (None,) * len(_TRACE)
        usage = _usage(call.usage) if call.usage else (None,) * len(_USAGE)
        raw = json.dumps(call.raw_usage) if call.raw_usage else None
        await self._write(_UPSERT, (call.id, *trace, *_plain(call), *usage, raw))

    async def keep(self, call: Call, capture: Capture) -> None:
        await self._write(captures.INSERT, self._packer.row(call, capture))

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    async def _write(self, sql: str, values: tuple[object, ...]) -> None:
        """What is written in one turn of the event loop shares a transaction. The first writer to resume commits it."""
        batch = self._batch
        batch.statements.append((sql, values))
        await asyncio.sleep(0)
        if batch is self._batch:
            self._batch = _Batch()
            try:
                self._commit(batch.statements)
            except StoreError as error:
                batch.error, self._packer = error, captures.CaptureWriter()  # Nothing may build on a lost capture.
        if batch.error:
            raise batch.error

    def _commit(self, statements: list[Statement]) -> None:
        try:
            if not self._writer:
                self._writer = connect(self._path)
                self._writer.execute("PRAGMA synchronous = NORMAL")
            with self._writer:
                for statement in statements:
                    self._writer.execute(*statement)
        except sqlite3.DatabaseError as error:
            raise store_error(self._path, error) from error


def _call(row: tuple[Any, ...]) -> Call:
    values = dict(zip(_COLUMNS, row, strict=True))
    trace, usage = ([values.pop(name) for name in names] for names in (_TRACE, _USAGE))
    values["trace"] = None if trace[0] is None else Trace(*trace)
    values["usage"] = None if usage[0] is None else Usage(*usage)
    values["api"] = values["api"] and Api(values["api"])
    values["state"] = CallState(values["state"])
    values["fault"] = values["fault"] and Fault(values["fault"])
    values["raw_usage"] = values["raw_usage"] and json.loads(values["raw_usage"])
    values["usage_requested"] = bool(values["usage_requested"])
    return Call(**values)
