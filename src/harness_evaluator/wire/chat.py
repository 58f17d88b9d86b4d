"""OpenAI's Chat Completions API, which most other servers copy."""

import json
import re

from harness_evaluator.wire import openai, sse
from harness_evaluator.wire.dialect import FinishReason, Markers, Tally
from harness_evaluator.wire.fields import (
    Json,
    arguments_of,
    at,
    count,
    dollars,
    has_tokens,
    label,
    load,
    mapping,
    mappings,
    string,
    text_of,
)
from harness_evaluator.wire.records import Message, Prompt, RequestFacts, Tool, ToolCall

MARKERS = Markers(
    every=(b'"name"', b"error", b"[DONE]"),
    closing=(b'_tokens"', b"[DONE]"),
    latest=b'_tokens"',
    output=re.compile(
        rb'"(?:content|reasoning|reasoning_content|refusal)"%(gap)b:%(gap)b"[^"]|"tool_calls"%(gap)b:%(gap)b\[%(gap)b\{'
        % {b"gap": sse.GAP}
    ),
)
error, read_usage = openai.error, openai.read_usage


def read_request(request: Json) -> RequestFacts:
    limit = count(request.get("max_completion_tokens")) or count(request.get("max_tokens"))
    kinds = [label(tool.get("type")) for tool in mappings(request.get("tools"))]
    if request.get("web_search_options") is not None:
        kinds.append("web_search")
    return RequestFacts(
        model=label(request.get("model")),
        stream=request.get("stream") is True,
        max_output_tokens=limit * (count(request.get("n")) or 1) or None,
        effort=label(request.get("reasoning_effort")) or label(at(request, "reasoning", "effort")),
        hosted_tools=tuple(kind for kind in kinds if kind and kind not in ("function", "custom")),
        declares_tools=bool(kinds),
        service_tier=label(request.get("service_tier")),
        lacks_usage=_lacks_usage(request),
    )


def _lacks_usage(request: Json) -> bool:
    return request.get("stream") is True and at(request, "stream_options", "include_usage") is not True


def with_usage_requested(body: bytes) -> bytes | None:
    """A streamed chat request, amended to ask for usage; None if it needs no change."""
    request = load(body)
    if not _lacks_usage(request):
        return None
    if "stream_options" not in request:  # Spliced in, so that every other byte stays as the client wrote it.
        return body.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
    options = mapping(request["stream_options"]) | {"include_usage": True}
    try:  # Read again, as `load` repairs the text, and the provider must get it unchanged.
        return json.dumps(json.loads(body) | {"stream_options": options}, separators=(",", ":")).encode()
    except (ValueError, RecursionError):
        return None


def see_event(tally: Tally, chunk: Json) -> None:
    choices = mappings(chunk.get("choices"))
    tally.response_id = label(chunk.get("id")) or tally.response_id
    tally.keep(model=label(chunk.get("model")), service_tier=label(chunk.get("service_tier")))
    tally.complete |= chunk is sse.DONE
    usage = _usage_in(chunk, choices)
    tally.keep_counts(usage or mapping(chunk.get("usage")), openai.SIDES)
    if usage:
        # Venice gives its cost, and llama.cpp its cache reads, beside the usage.
        tally.keep(cost=dollars(at(chunk, "cost", "usd")), cache_read_tokens=count(at(chunk, "timings", "cache_n")))
        reasons = [choice.get("finish_reason") for choice in choices]
        if all(reasons) and (reasons or tally.has_both_sides):
            tally.complete = True  # Clients may hang up here, without waiting for [DONE].
    for choice in choices:
        for call in mappings(at(choice.get("delta") or choice.get("message"), "tool_calls")):
            identity = (choice.get("index"), call.get("index", call.get("id")))
            if at(call.get("function") or call.get("custom"), "name") and identity != tally.last_tool_call:
                tally.tool_calls += 1
                tally.last_tool_call = identity


see_body = see_event


def _usage_in(chunk: Json, choices: list[Json]) -> Json:
    """Groq may put it in a member of its own, Moonshot in a choice, and others in a choice's delta."""
    deltas = (mapping(choice.get("delta")) for choice in choices)
    for holder in (chunk, mapping(chunk.get("x_groq")), *choices, *deltas):
        if (usage := holder.get("usage")) and has_tokens(usage):
            return mapping(usage)
    return {}


def read_prompt(request: Json) -> Prompt:
    turns = []
    for entry in mappings(request.get("messages")):
        text = text_of(entry.get("content"))
        match entry.get("role"):
            case "assistant":
                turns.append(_assistant([entry]))
            case "tool" | "function":
                turns.append(Message("tool", text, tool_call_id=label(entry.get("tool_call_id"))))
            case role:
                turns.append(Message("system" if role in ("system", "developer") else "user", text))
    schema = mapping(at(request, "response_format", "json_schema", "schema")) or None
    return Prompt(tuple(map(_tool, mappings(request.get("tools")))), tuple(turns), schema)


def _tool(tool: Json) -> Tool:
    if inner := mapping(tool.get("function") or tool.get("custom")):
        return Tool(string(inner.get("name")), string(inner.get("description")), mapping(inner.get("parameters")))
    return Tool(string(tool.get("type")), hosted=True)


def _assistant(deltas: list[Json]) -> Message:
    """A whole message reads as a single delta."""
    calls: dict[int, list[Json]] = {}
    for delta in deltas:
        for position, call in enumerate(mappings(delta.get("tool_calls"))):
            calls.setdefault(count(call.get("index", position)), []).append(call)
    return Message(
        "assistant",
        "".join(text_of(delta.get("content") or delta.get("refusal")) for delta in deltas),
        "".join(string(delta.get("reasoning_content") or delta.get("reasoning")) for delta in deltas),
        tuple(map(_call, calls.values())),
    )


def _call(pieces: list[Json]) -> ToolCall:
    name = at(pieces[0], "function", "name") or at(pieces[0], "custom", "name")
    free_text = "".join(string(at(piece, "custom", "input")) for piece in pieces)
    arguments = "".join(string(at(piece, "function", "arguments")) for piece in pieces)
    return ToolCall(string(pieces[0].get("id")), string(name), free_text or arguments_of(arguments))


def _first_choices(events: list[Json]) -> list[Json]:
    return [choice for event in events for choice in mappings(event.get("choices")) if not choice.get("index")]


def read_reply(events: list[Json]) -> Message:
    return _assistant([mapping(choice.get("delta") or choice.get("message")) for choice in _first_choices(events)])


def read_stop(events: list[Json]) -> FinishReason:
    choices = _first_choices(events)
    reasons = [choice.get("finish_reason") for choice in choices]
    if "content_filter" in reasons or any(at(each.get("delta") or each.get("message"), "refusal") for each in choices):
        return "refused"
    return "finished" if "stop" in reasons or "tool_calls" in reasons else "cut_off"


def question(model: str, prompt: str, schema: Json | None, max_tokens: int) -> tuple[str, Json]:
    request = {"model": model, "max_completion_tokens": max_tokens, "messages": [{"role": "user", "content": prompt}]}
    if schema:
        form = {"name": "answer", "schema": schema, "strict": True}
        request["response_format"] = {"type": "json_schema", "json_schema": form}
    return "/v1/chat/completions", request
