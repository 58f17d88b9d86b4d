"""Headers and bodies. A conversation resends its history, so each call is stored as a change to an earlier one.

The start and the end that two requests share are only counted. What lies between is compressed with the earlier
call as its dictionary, so that it costs little when a cache marker moves, or something else changes far inside.
"""

import json
import sqlite3
from dataclasses import dataclass
from functools import cache

import zstandard

from harness_evaluator.records import Call, Capture

INSERT = "INSERT INTO captures VALUES (?, ?, ?, ?, ?, ?, ?)"
MAX_CHAIN = 100
"""How many captures have to be unpacked, at most, to read one."""
THREADS = 8
"""How many conversations of one trace may take turns, as sub-agents do, without being stored again."""
REMEMBERED_BYTES = 32 * 2**20
REMEMBERED_TRACES = 1024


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
