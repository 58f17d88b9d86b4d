"""Which API a call speaks, the functions that hand it to that API's module, and the meter of a reply."""

import json
import re
from dataclasses import dataclass, replace
from functools import reduce

from harness_evaluator.wire import chat, fields, gemini, messages, outside, responses, sse
from harness_evaluator.wire.dialect import Dialect, FinishReason, Tally
from harness_evaluator.wire.fields import Json, load
from harness_evaluator.wire.records import Api, Endpoint, Message, Prompt, Reading, RequestFacts

ENDPOINTS = (
    Endpoint(Api.MESSAGES, ending="/messages"),
    Endpoint(Api.MESSAGES, ending="/messages/count_tokens", billable=False),
    Endpoint(Api.CHAT, ending="/chat/completions"),
    Endpoint(Api.RESPONSES, ending="/responses"),
    Endpoint(Api.RESPONSES, ending="/responses/compact", compacts=True),
    Endpoint(Api.RESPONSES, ending="/responses/input_tokens", billable=False),
)
PROMPT_MEMBERS = ("messages", "system", "instructions", "contents", "systemInstruction")
EFFORT_AT = {
    Api.MESSAGES: ("output_config", "effort"),
    Api.CHAT: ("reasoning_effort",),
    Api.RESPONSES: ("reasoning", "effort"),
    Api.GEMINI: ("generationConfig", "thinkingConfig", "thinkingLevel"),
}
GEMINI_ENDING = re.compile(r"/models/(.+):(generateContent|streamGenerateContent|countTokens)$")
STORED_RESPONSE = re.compile(r"/responses/[\w-]+$")
CACHE_COUNT = re.compile(rb'(cache\w{0,40})"%(gap)b:%(gap)b"?[1-9]' % {b"gap": sse.GAP})
MAX_EVENT_BYTES = 32 * 2**20
"""An event or a plain reply larger than this is skipped, and usage inside it stays unknown."""
BATCH_BYTES = 64 * 2**10
"""Searching many events at once costs far less than looking at each as it comes."""
LONGEST_MARKER = 32
CARRIAGE_RETURN = ord("\r")

DIALECTS: dict[Api, Dialect] = {Api.MESSAGES: messages, Api.RESPONSES: responses, Api.CHAT: chat, Api.GEMINI: gemini}


@dataclass(frozen=True, slots=True)
class Question:
    """A single prompt, ready to POST to a base URL plus `path`. It holds no credentials."""

    path: str
    endpoint: Endpoint
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    stop: FinishReason


def endpoint(method: str, path: str) -> Endpoint | None:
    """The inference endpoint that a path ends in, whatever its prefix and query; None if there is none."""
    path = path.partition("?")[0].removesuffix("/")
    if method == "GET" and (match := STORED_RESPONSE.search(path)):
        return Endpoint(Api.RESPONSES, retrieves=True, ending=match[0])
    if method != "POST" or "/threads/" in path:  # OpenAI's threads have `/messages` too.
        return None
    for found in ENDPOINTS:
        if path.endswith(found.ending):
            return found
    if match := GEMINI_ENDING.search(path):
        model, action = match.groups()
        return Endpoint(Api.GEMINI, action != "countTokens", model, stream=action.startswith("stream"), ending=match[0])
    return None


def read_request(endpoint: Endpoint, body: bytes) -> RequestFacts:
    may_change_effort = endpoint.api is Api.MESSAGES and b'"output_config"' in body
    return _facts(endpoint, fields.load_without(body, () if may_change_effort else PROMPT_MEMBERS))


def screen_request(endpoint: Endpoint, body: bytes) -> tuple[RequestFacts, str | None]:
    """As `read_request`, and a few words for what in it reaches outside, if anything. Most take a single parse."""
    if (settings := outside.read_ordinary(endpoint.api, body)) is not None:
        return _facts(endpoint, settings), outside.reach_in_path(endpoint)
    return read_request(endpoint, body), outside.reach_in_path(endpoint) or outside.reach_in_body(endpoint, body)


def _facts(endpoint: Endpoint, settings: Json) -> RequestFacts:
    facts = DIALECTS[endpoint.api].read_request(settings)
    return replace(facts, model=endpoint.model, stream=endpoint.stream) if endpoint.model else facts


def reread(api: Api, raw: Json) -> Reading:
    """All that sets a call's price, from the `raw` of its reading."""
    return DIALECTS[api].read_usage(raw)


def error_body(api: Api | None, status: int, message: str) -> bytes:
    """An error in the shape that the API's clients understand. With no API, one that all of them can show."""
    return _encode(DIALECTS[api or Api.MESSAGES].error(status, message))


def read_prompt(api: Api, request_body: bytes) -> Prompt:
    return DIALECTS[api].read_prompt(load(request_body))


def read_reply(api: Api, response_body: bytes) -> Message:
    """What the model said, streamed or not. A broken stream gives what had arrived."""
    return DIALECTS[api].read_reply(sse.events(response_body))


def question(
    api: Api, model: str, prompt: str, *, max_tokens: int, schema: Json | None = None, effort: str | None = None
) -> Question:
    """A request with one prompt. It sets no temperature, which most current models refuse.

    OpenAI takes only a `schema` whose objects require all their properties and allow no others.
    """
    path, request = DIALECTS[api].question(model, prompt, schema, max_tokens)
    if effort:
        *parents, key = EFFORT_AT[api]
        reduce(lambda place, parent: place.setdefault(parent, {}), parents, request)[key] = effort
    version = {"anthropic-version": "2023-06-01"} if api is Api.MESSAGES else {}
    found = endpoint("POST", path) or Endpoint(api)
    return Question(path, found, {"content-type": "application/json", **version}, _encode(request))


def read_answer(api: Api, body: bytes) -> Answer:
    """A reply's text and how it ended. Whatever did not say that it finished or refused was cut off."""
    found = sse.events(body)
    return Answer(DIALECTS[api].read_reply(found).text, DIALECTS[api].read_stop(found))


def _encode(document: Json) -> bytes:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def _events_with_cache_counts(text: bytes, before: int) -> dict[int, list[Json]]:
    """For each cache count, the last event to give it. Later totals may leave it out."""
    last_given = {found[1]: found.start() for found in CACHE_COUNT.finditer(text, 0, before)}
    spans = (sse.event_around(text, place) for place in last_given.values())
    return {start: sse.documents(text[start:end]) for start, end in spans}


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
        self._after_return = False
        self._markers = self._dialect.MARKERS
        self._reading: Reading | None = None

    @property
    def has_ended(self) -> bool:
        """Whether a stream has brought its closing event. A client may hang up as soon as it sees that."""
        return self._tally.complete

    def feed(self, data: bytes) -> None:
        if not self._opening:
            data = data.lstrip(sse.LEADING)
            self._opening = data[:1]
            self.has_output = self._opening == b"["
        if CARRIAGE_RETURN in data or (self._after_return and data):
            rest = data.removeprefix(b"\n") if self._after_return else data  # A CRLF may be cut in two.
            data, self._after_return = sse.with_line_feeds(rest), data[-1] == CARRIAGE_RETURN
        self._buffer += data
        fresh = -len(data) - LONGEST_MARKER
        for marker in self._markers.closing:
            if self._buffer.rfind(marker, fresh) >= 0:
                self._closing = True
        if self.has_output and not self._closing and len(self._buffer) < BATCH_BYTES:
            return
        if self._opening not in b"{[":
            self._take_events()
        if len(self._buffer) > MAX_EVENT_BYTES:
            # Drop it. The rest of it reads as a comment line, which is dropped too if it grows too long.
            self._buffer, self._opening, self._searched = bytearray(b":"), b":", 0

    def finish(self) -> Reading:
        tally = self._tally
        if self._opening == b"{":
            if body := load(self._buffer):
                self._dialect.see_body(tally, body)
                tally.complete, tally.error, self._reading = True, fields.error_message(body), None
        elif self._opening == b"[":
            for event in fields.array_events(self._buffer):
                self._see(event)
        elif self._buffer:
            self._buffer += sse.BLANK_LINE
            self._take_events()
        self._buffer.clear()
        return self.so_far()

    def so_far(self) -> Reading:
        self._reading = self._reading or self._read()
        return self._reading

    def _read(self) -> Reading:
        tally = self._tally
        reading = self._dialect.read_usage(dict(tally.raw))
        return replace(
            reading,
            complete=tally.complete,
            response_id=tally.response_id,
            tool_calls=tally.tool_calls,
            hosted_tool_calls=max(tally.hosted_tool_calls, reading.hosted_tool_calls, reading.web_searches),
            error=tally.error,
        )

    def _take_events(self) -> None:
        if end := sse.end_of_events(self._buffer, self._searched):
            text = bytes(self._buffer[:end])
            del self._buffer[:end]
            self.has_output = self.has_output or bool(self._markers.output.search(text))
            for _, documents in sorted(self._marked(text).items()):
                for document in documents:
                    self._see(document)
        self._searched = len(self._buffer)

    def _marked(self, text: bytes) -> dict[int, list[Json]]:
        """What the events that are worth parsing hold, by where they start."""
        spans = set()
        if not self._started and (found := text.find(b"data:")) >= 0:
            self._started = True
            spans.add(sse.event_around(text, found))
        for marker in self._markers.every:
            end = 0
            while (found := text.find(marker, end)) >= 0:
                start, end = sse.event_around(text, found)
                spans.add((start, end))
        marked = {start: sse.documents(text[start:end]) for start, end in spans}
        latest = self._markers.latest
        found = text.rfind(latest) if latest else -1
        while latest and found >= 0:
            start, end = sse.event_around(text, found)
            marked[start] = marked.get(start) or sse.documents(text[start:end])
            found = text.rfind(latest, 0, start)
            if found >= 0 and self._has_both_sides(marked[start]):
                return _events_with_cache_counts(text, start) | marked
        return marked

    def _has_both_sides(self, documents: list[Json]) -> bool:
        trial = Tally()
        for document in documents:
            self._dialect.see_event(trial, document)
        return trial.has_both_sides

    def _see(self, event: Json) -> None:
        self._reading = None
        self._dialect.see_event(self._tally, event)
        self._tally.keep_error(event)
