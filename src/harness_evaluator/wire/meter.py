"""Reads a reply's usage as its bytes pass by."""

from dataclasses import replace

from harness_evaluator.wire.apis import DIALECTS
from harness_evaluator.wire.fields import Json, error_message, load
from harness_evaluator.wire.framing import LEADING, Tally, array_events, event_data
from harness_evaluator.wire.records import Api, Reading

MAX_EVENT_BYTES = 32 * 2**20
"""An event or a plain reply larger than this is skipped, and usage inside it stays unknown."""
BATCH_BYTES = 64 * 2**10
"""Searching many events at once costs far less than looking at each as it comes."""
LONGEST_MARKER = 32


class Meter:
    """Feed it a reply's decoded bytes, cut anywhere, then call `finish`. It never raises, whatever the bytes."""

    def __init__(self, api: Api) -> None:
        self.has_output = False
        """Whether a stream has brought its first token. A plain reply never sets it."""
        self._dialect = DIALECTS[api]
        self._tally = Tally()
        self._buffer = bytearray()
        self._opening = b""
        self._searched = 0
        self._started = False
        self._closing = False

    @property
    def has_ended(self) -> bool:
        """Whether a stream has brought its closing event. A client may hang up as soon as it sees that."""
        return self._tally.complete

    def feed(self, data: bytes) -> None:
        if not self._opening:
            data = data.lstrip(LEADING)
            self._opening = data[:1]
            self.has_output = self._opening == b"["
        fresh = max(0, len(self._buffer) - LONGEST_MARKER)
        self._buffer += data
        for marker in self._dialect.MARKERS.closing:
            self._closing = self._closing or self._buffer.rfind(marker, fresh) >= 0
        if self.has_output and not self._closing and len(self._buffer) < BATCH_BYTES:
            return
        if self._opening not in b"{[":
            self._take_lines()
        if len(self._buffer) > MAX_EVENT_BYTES:
            # What is left of it now reads as a comment line, and is dropped whenever it grows too long again.
            self._buffer, self._opening, self._searched = bytearray(b":"), b":", 0

    def finish(self) -> Reading:
        tally = self._tally
        if self._opening == b"{":
            if body := load(self._buffer):
                self._dialect.see_body(tally, body)
                tally.complete, tally.error = True, error_message(body)
        elif self._opening == b"[":
            for event in array_events(self._buffer):
                self._see(event)
        else:
            self._buffer += b"\n"
            self._take_lines()
        self._buffer.clear()
        return self.so_far()

    def so_far(self) -> Reading:
        tally = self._tally
        reading = self._dialect.read_usage(dict(tally.raw))
        return replace(
            reading,
            complete=tally.complete,
            response_id=tally.response_id,
            tool_calls=tally.tool_calls,
            hosted_tool_calls=max(tally.hosted_tool_calls, reading.web_searches),
            error=tally.error,
        )

    def _take_lines(self) -> None:
        if end := self._buffer.rfind(b"\n", self._searched) + 1:
            lines = bytes(self._buffer[:end])
            del self._buffer[:end]
            self.has_output = self.has_output or bool(self._dialect.MARKERS.output.search(lines))
            for start in sorted(self._marked(lines)):
                data = _data_at(lines, start)
                if data == b"[DONE]":
                    self._tally.complete |= self._dialect is DIALECTS[Api.CHAT]
                elif data:
                    self._see(load(data))
        self._searched = len(self._buffer)

    def _marked(self, lines: bytes) -> set[int]:
        """Where the lines that are worth parsing start."""
        markers, starts = self._dialect.MARKERS, set()
        if not self._started and (found := lines.find(b"data:")) >= 0:
            self._started = True
            starts.add(lines.rfind(b"\n", 0, found) + 1)
        for marker in markers.every:
            found = lines.find(marker)
            while found >= 0:
                starts.add(lines.rfind(b"\n", 0, found) + 1)
                found = lines.find(marker, lines.index(b"\n", found))
        start = len(lines)
        while markers.latest and (found := lines.rfind(markers.latest, 0, start)) >= 0:
            start = lines.rfind(b"\n", 0, found) + 1
            event = load(_data_at(lines, start))
            self._dialect.see_event(trial := Tally(), event)
            if "usage" in trial.raw:
                starts.add(start)
                break
        return starts

    def _see(self, event: Json) -> None:
        self._dialect.see_event(self._tally, event)
        self._tally.error = error_message(event) or self._tally.error


def _data_at(lines: bytes, start: int) -> bytes | bytearray:
    return event_data(lines[start : lines.index(b"\n", start)])
