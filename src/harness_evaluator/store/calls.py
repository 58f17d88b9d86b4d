"""Every call that the gateway has seen, with its headers and bodies.

A conversation resends its history, so each body is stored as a change to an earlier one.
"""

import asyncio
import json
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import zstandard

from harness_evaluator.errors import StoreError
from harness_evaluator.records import Call, CallState, Capture, Fault, Trace
from harness_evaluator.store.schema import connect, store_error
from harness_evaluator.wire import Api, Usage

INSERT = "INSERT INTO captures VALUES (?, ?, ?, ?, ?, ?, ?)"
MAX_CHAIN = 100
"""How many captures have to be unpacked, at most, to read one."""
THREADS = 8
"""How many conversations of one trace may take turns, as sub-agents do, without being stored again."""
REMEMBERED_BYTES = 32 * 2**20
REMEMBERED_TRACES = 1024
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


@dataclass(frozen=True, slots=True)
class _Plain:
    call_id: str | None = None
    request: bytes = b""
    response: bytes = b""
    headers: bytes = b""
    depth: int = 0

    def middle(self, same_start: int, same_end: int) -> bytes:
        return b"".join((self.request[same_start : len(self.request) - same_end], self.response, self.headers))


class CaptureWriter:
    def __init__(self) -> None:
        self._recent: dict[str | None, list[_Plain]] = {}
        self._bytes = 0

    def row(self, call: Call, capture: Capture) -> tuple[object, ...]:
        """The values for `INSERT`. Later rows build on this one, so it has to be stored."""
        request, response = capture.request_body, capture.response_body
        recent = self._recent.get(call.trace_id, [])
        closest = _closest(recent, request)
        base = closest if closest.depth < MAX_CHAIN else _Plain()
        start = _shared(base.request, request)
        end = min(_shared(base.request, request, at_end=True), len(base.request) - start, len(request) - start)
        headers = json.dumps((capture.request_headers, capture.response_headers), separators=(",", ":")).encode()
        plain = _Plain(call.id, request, response, headers, base.depth + 1)
        packed = _pack(plain.middle(start, end), base.middle(start, end))
        if len(request) >= len(closest.request) and (base is not closest or len(packed) < len(request) // 10):
            recent = [earlier for earlier in recent if earlier is not closest]  # This call continues that one.
        self._remember(call.trace_id, [plain, *recent[: THREADS - 1]])
        return call.id, base.call_id, start, end, len(request) - start - end, len(response), packed

    def _remember(self, trace_id: str | None, recent: list[_Plain]) -> None:
        self._bytes += _size(recent) - _size(self._recent.pop(trace_id, []))
        self._recent[trace_id] = recent
        while self._bytes > REMEMBERED_BYTES or len(self._recent) > REMEMBERED_TRACES:
            self._bytes -= _size(self._recent.pop(next(iter(self._recent))))


class CaptureReader:
    """Keeps the last few that it unpacked, so that reading a conversation in order unpacks each call once."""

    def __init__(self) -> None:
        self._recent: dict[str | None, _Plain] = {}

    def read(self, connection: sqlite3.Connection, call_id: str) -> Capture:
        recent, chain, wanted = self._recent, [], call_id
        while wanted and wanted not in recent:
            if not (row := connection.execute("SELECT * FROM captures WHERE call_id = ?", [wanted]).fetchone()):
                return Capture()
            chain.append(row)
            wanted = row[1]
        plain = recent.get(wanted, _Plain())
        for row_id, _, start, end, middle_bytes, response_bytes, packed in reversed(chain):
            unpacker = zstandard.ZstdDecompressor(_dictionary(plain.middle(start, end)), max_window_size=2**30)
            text, old, headers_at = unpacker.decompress(packed), plain.request, middle_bytes + response_bytes
            request = b"".join((old[:start], text[:middle_bytes], old[len(old) - end :]))
            plain = _Plain(row_id, request, text[middle_bytes:headers_at], text[headers_at:])
        self._recent = dict([*recent.items(), (call_id, plain)][-THREADS:])
        sent, received = (tuple(map(tuple, headers)) for headers in json.loads(plain.headers))
        return Capture(sent, plain.request, received, plain.response)


def _pack(text: bytes, base: bytes) -> bytes:
    parameters = _parameters(min(30, max(14, (len(text) + len(base)).bit_length())))
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=parameters).compress(text)


@cache
def _parameters(bits: int) -> zstandard.ZstdCompressionParameters:
    """The window and the hash table have to span the base, or its start would be stored again."""
    return zstandard.ZstdCompressionParameters.from_level(1, window_log=bits, hash_log=bits - 4)


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT) if base else None


def _closest(recent: list[_Plain], request: bytes) -> _Plain:
    """Of the earlier calls, latest first, the one that this request most likely continues."""
    closest, furthest = _Plain(), -1
    for earlier in recent:
        if len(earlier.request) > furthest + furthest // 8:  # Otherwise it could not do much better.
            reach = _agreement(earlier.request, request) if len(recent) > 1 else 0
            closest, furthest = (earlier, reach) if reach > furthest else (closest, furthest)
    return closest


def _agreement(earlier: bytes, request: bytes) -> int:
    """How far into an earlier request this one is still the same, if a small change such as a date is overlooked."""
    same = _shared(earlier, request)
    for at in range(len(earlier) * 4 // 5, same, -max(1, len(earlier) // 5)):
        if request.find(earlier[at : at + 128], max(0, at - 512), at + 512) >= 0:
            return at
    return same


def _shared(one: bytes, other: bytes, *, at_end: bool = False) -> int:
    """How many bytes the two have in common at their start or their end, to within a thousand."""
    view, same, differs = memoryview(one), 0, min(len(one), len(other))
    while differs - same > 1024:
        trial = (same + differs) // 2
        if at_end:
            equal = other.endswith(view[len(one) - trial : len(one) - same], 0, len(other) - same)
        else:
            equal = other.startswith(view[same:trial], same)
        same, differs = (trial, differs) if equal else (same, trial)
    return same


def _size(recent: list[_Plain]) -> int:
    return sum(len(plain.request) + len(plain.response) for plain in recent)


@dataclass(slots=True)
class _Batch:
    statements: list[Statement] = field(default_factory=list)
    error: StoreError | None = None


class CallLog:
    """Reads through the store's connection. It writes through one of its own."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._writer: sqlite3.Connection | None = None
        self._packer, self._unpacker = CaptureWriter(), CaptureReader()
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

    def captured(self, run: str, cell_id: str) -> frozenset[str]:
        """The ids of the cell's calls that have a capture."""
        sql = "SELECT id FROM calls CROSS JOIN captures ON call_id = id WHERE run_name = ? AND cell_id = ?"
        return frozenset(call_id for (call_id,) in self._connection.execute(sql, [run, cell_id]))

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
        await self._write(INSERT, self._packer.row(call, capture))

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
                batch.error, self._packer = error, CaptureWriter()  # Nothing may build on a lost capture.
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
