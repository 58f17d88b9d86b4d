"""Which API a call speaks, and the functions that hand it to that API's module."""

import json
import re
from dataclasses import replace
from functools import reduce
from typing import Protocol

from harness_evaluator.wire import chat, gemini, messages, outside, responses
from harness_evaluator.wire.fields import Json, load, load_without
from harness_evaluator.wire.framing import Markers, Tally, events
from harness_evaluator.wire.records import (
    Answer,
    Api,
    Endpoint,
    FinishReason,
    Message,
    Prompt,
    Question,
    Reading,
    RequestFacts,
)


class Dialect(Protocol):
    """What the module of each API offers."""

    MARKERS: Markers

    def read_request(self, request: Json, /) -> RequestFacts: ...
    def see_body(self, tally: Tally, body: Json, /) -> None: ...
    def see_event(self, tally: Tally, event: Json, /) -> None: ...
    def read_usage(self, raw: Json, /) -> Reading: ...
    def read_prompt(self, request: Json, /) -> Prompt: ...
    def read_reply(self, events: list[Json], /) -> Message: ...
    def read_stop(self, events: list[Json], /) -> FinishReason: ...
    def question(self, model: str, prompt: str, schema: Json | None, max_tokens: int, /) -> tuple[str, Json]: ...
    def error(self, status: int, message: str, /) -> Json: ...


DIALECTS: dict[Api, Dialect] = {Api.MESSAGES: messages, Api.RESPONSES: responses, Api.CHAT: chat, Api.GEMINI: gemini}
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
    return _facts(endpoint, load_without(body, PROMPT_MEMBERS))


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
    return DIALECTS[api].read_reply(events(response_body))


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
    found = events(body)
    return Answer(DIALECTS[api].read_reply(found).text, DIALECTS[api].read_stop(found))


def _encode(document: Json) -> bytes:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
