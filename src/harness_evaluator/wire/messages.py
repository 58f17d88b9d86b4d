"""Anthropic's Messages API."""

import re
from collections import defaultdict
from dataclasses import replace

from harness_evaluator.wire import dialect, vendors
from harness_evaluator.wire.dialect import FinishReason, Markers, Tally
from harness_evaluator.wire.fields import (
    Json,
    arguments_of,
    at,
    count,
    has_tokens,
    label,
    mapping,
    mappings,
    string,
    text_of,
)
from harness_evaluator.wire.records import Message, Part, Prompt, Reading, RequestFacts, Tool, ToolCall, Usage

MARKERS = Markers(
    every=(b"message_", b"block_start", b"error"),
    output=re.compile(rb'content_block_delta["\n]'),
    closing=(b"message_stop",),
)
HOSTED_TOOLS = ("web_search", "web_fetch", "code_execution", "bash_code_execution", "text_editor_code_execution", "mcp")
CHARGED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
"""The categories in which a refusal is charged even though it came before any output."""
TOTAL_DIFFERS = "a total that this API does not define differs from the parts, which were counted"
ZEROS = (0, "0")
PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def read_request(request: Json) -> RequestFacts:
    kinds = [string(tool.get("type")) for tool in mappings(request.get("tools"))]
    budget = count(at(request, "thinking", "budget_tokens"))
    # A message may set the effort from there on. Pi then leaves `low` at the top, whatever the effort.
    efforts = [label(at(holder, "output_config", "effort")) for holder in (request, *mappings(request.get("messages")))]
    return RequestFacts(
        model=label(request.get("model")),
        stream=request.get("stream") is True,
        max_output_tokens=count(request.get("max_tokens")) or None,
        effort=next(filter(None, reversed(efforts)), str(budget) if budget else None),
        hosted_tools=tuple(kind for kind in kinds if kind.startswith(HOSTED_TOOLS)),
        declares_tools=bool(kinds),
        service_tier=label(request.get("service_tier")),
        speed=label(request.get("speed")),
    )


def see_body(tally: Tally, message: Json) -> None:
    tally.response_id = label(message.get("id"))
    tally.keep(model=label(message.get("model")), usage=mapping(message.get("usage")))
    for block in mappings(message.get("content")):
        _see_block(tally, block)
    _see_stop(tally, message)


def see_event(tally: Tally, event: Json) -> None:
    match event.get("type"):
        case "message_start":
            see_body(tally, mapping(event.get("message")))
        case "content_block_start":
            _see_block(tally, mapping(event.get("content_block")))
        case "message_delta":
            _see_totals(tally, mapping(event.get("usage")))
            _see_stop(tally, mapping(event.get("delta")))
        case "message_stop":
            tally.complete = True


def _see_totals(tally: Tally, given: Json) -> None:
    """They are running totals, so a zero after a count is a blank, unless the tokens have moved to another count."""
    earlier = mapping(tally.raw.get("usage"))
    totals = {name: value for name, value in given.items() if value is not None}
    zeros = [name for name in PROMPT_COUNTS if totals.get(name) in ZEROS]
    if "cache_creation" in totals and not has_tokens(totals["cache_creation"]):
        zeros.append("cache_creation")
    if zeros and any(count(totals.get(name)) > count(earlier.get(name)) for name in PROMPT_COUNTS):
        zeros.clear()
    if tally.output_is_counted and totals.get("output_tokens") in ZEROS:
        zeros.append("output_tokens")
    totals |= {name: earlier[name] for name in zeros if name in earlier}
    tally.keep(usage=earlier | totals if len(earlier) < dialect.MOST_MEMBERS else totals)
    tally.output_is_counted |= "output_tokens" in totals


def _see_block(tally: Tally, block: Json) -> None:
    match block.get("type"):
        case "tool_use":
            tally.tool_calls += 1
        case "mcp_tool_use":
            tally.hosted_tool_calls += 1
        case "server_tool_use" if string(block.get("name")).startswith(HOSTED_TOOLS):
            tally.hosted_tool_calls += 1
        case "fallback":
            _see_refusal(tally, at(block, "from", "model"), at(block, "trigger", "category"))
            tally.keep(model=label(at(block, "to", "model")))


def _see_stop(tally: Tally, stop: Json) -> None:
    if stop.get("stop_reason") == "refusal":
        _see_refusal(tally, tally.raw.get("model"), at(stop, "stop_details", "category"))


def _see_refusal(tally: Tally, model: object, category: object) -> None:
    if category not in CHARGED_REFUSALS:
        tally.keep(free_refusals=[*tally.raw.get("free_refusals", [])[-9:], label(model)])


def read_usage(raw: Json) -> Reading:
    model, counts = label(raw.get("model")), mapping(raw.get("usage"))
    thinking = count(at(counts, "output_tokens_details", "thinking_tokens"))
    parts = []
    # The top-level counts leave out compaction, advisors and declined attempts; the iterations have them all.
    for iteration in mappings(counts.get("iterations")) or [counts]:
        usage, ran = _usage(iteration), label(iteration.get("model")) or model
        reasoning = min(thinking, usage.output_tokens)  # Known only for the whole call, and never priced apart.
        thinking -= reasoning
        free = not usage.output_tokens and ran in raw.get("free_refusals", ())
        parts.append(Part(ran, replace(usage, reasoning_tokens=reasoning) if reasoning else usage, billed=not free))
    usage = sum((part.usage for part in parts[1:]), parts[0].usage)
    reported = vendors.reported_cost(counts)
    if not usage.total_tokens and reported is None:
        return Reading(raw=raw, model=model)
    checks = {TOTAL_DIFFERS: _total_differs(usage, counts), dialect.REASONING_IS_CAPPED: thinking > 0}
    return Reading(
        usage=usage,
        parts=tuple(parts),
        raw=raw,
        model=model,
        service_tier=label(counts.get("service_tier")),
        speed=label(counts.get("speed")),
        geo=label(counts.get("inference_geo")),
        web_searches=count(at(counts, "server_tool_use", "web_search_requests")),
        reported_cost_usd=reported,
        doubts=dialect.doubts_among(checks),
    )


def _total_differs(usage: Usage, counts: Json) -> bool:
    """Only proxies send a total. Some leave the cache out of it, and others have put the cache in the input too."""
    total, cached = count(counts.get("total_tokens")), usage.cache_read_tokens + usage.cache_write_tokens
    leaves_out_cache = total == usage.total_tokens - cached and cached > usage.input_tokens
    return total not in (0, usage.total_tokens) and not leaves_out_cache


def _usage(counts: Json) -> Usage:
    lifetimes = mapping(counts.get("cache_creation"))
    written = count(counts.get("cache_creation_input_tokens", sum(map(count, lifetimes.values()))))
    return Usage(
        input_tokens=count(counts.get("input_tokens")),
        output_tokens=count(counts.get("output_tokens")),
        cache_read_tokens=count(counts.get("cache_read_input_tokens")),
        cache_write_tokens=written,
        cache_write_long_tokens=min(written, count(lifetimes.get("ephemeral_1h_input_tokens"))),
    )


def error(status: int, message: str) -> Json:
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": None}


def read_prompt(request: Json) -> Prompt:
    system = text_of(request.get("system"))
    turns = [Message("system", system)] if system else []
    for entry in mappings(request.get("messages")):
        content = entry.get("content")
        if entry.get("role") == "assistant":
            turns.append(_assistant([{"text": content}] if isinstance(content, str) else mappings(content)))
            continue
        turns += [_result(block) for block in mappings(content) if block.get("type") == "tool_result"]
        if text := text_of(content):
            turns.append(Message("system" if entry.get("role") == "system" else "user", text))
    schema = at(request, "output_config", "format", "schema") or at(request, "output_format", "schema")
    return Prompt(tuple(map(_tool, mappings(request.get("tools")))), tuple(turns), mapping(schema) or None)


def _tool(tool: Json) -> Tool:
    kind = string(tool.get("type"))
    name, description = string(tool.get("name")) or kind, string(tool.get("description"))
    return Tool(name, description, mapping(tool.get("input_schema")), hosted=kind.startswith(HOSTED_TOOLS))


def _result(block: Json) -> Message:
    text, call_id = text_of(block.get("content")), label(block.get("tool_use_id"))
    return Message("tool", text, tool_call_id=call_id, is_error=block.get("is_error") is True)


def _assistant(blocks: list[Json]) -> Message:
    calls = tuple(
        ToolCall(string(block.get("id")), string(block.get("name")), arguments_of(block.get("input")))
        for block in blocks
        if block.get("type") in ("tool_use", "server_tool_use", "mcp_tool_use")
    )
    text, reasoning = ("".join(string(block.get(key)) for block in blocks) for key in ("text", "thinking"))
    return Message("assistant", text, reasoning, calls)


def read_reply(events: list[Json]) -> Message:
    blocks: list[Json] = []
    pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    positions: dict[int, int] = {}
    for event in events:
        blocks += mappings(event.get("content"))
        index = count(event.get("index"))
        if event.get("type") == "content_block_start":
            positions[index] = len(blocks)
            blocks.append(mapping(event.get("content_block")))
        for source, target in (("text", "text"), ("thinking", "thinking"), ("partial_json", "input")):
            if index in positions and (piece := string(at(event, "delta", source))):
                pieces[positions[index], target].append(piece)
    for (position, target), texts in pieces.items():
        blocks[position][target] = string(blocks[position].get(target)) + "".join(texts)
    return _assistant(blocks)


def read_stop(events: list[Json]) -> FinishReason:
    reasons = [event.get("stop_reason") or at(event, "delta", "stop_reason") for event in events]
    if "refusal" in reasons:
        return "refused"
    return "finished" if any(reason in ("end_turn", "stop_sequence", "tool_use") for reason in reasons) else "cut_off"


def question(model: str, prompt: str, schema: Json | None, max_tokens: int) -> tuple[str, Json]:
    request = {"model": model, "max_tokens": max_tokens, "messages": [{"role": "user", "content": prompt}]}
    if schema:
        request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return "/v1/messages", request
