"""Made-up replies, one for each rule of counting. The expected counts were worked out from the rule, not the meter."""

import json
import re
from dataclasses import dataclass, field

from harness_evaluator.wire import Usage

MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
GEMINI = "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"
SONNET, GPT = "claude-sonnet-5", "gpt-6.1-sol"


@dataclass
class Reply:
    name: str
    path: str
    body: bytes
    usage: Usage | None
    """Input, output, cache reads, cache writes, reasoning, long cache writes."""
    facts: dict = field(default_factory=dict)
    """Other fields of its `Reading`."""
    complete: bool = True


def plain(document):
    return json.dumps(document, ensure_ascii=False).encode()


def stream(*events, ending="\n"):
    """Text stands for itself, such as a comment or `data: [DONE]`."""
    names = (f"event: {e['type']}{ending}" if isinstance(e, dict) and "type" in e else "" for e in events)
    lines = (e if isinstance(e, str) else f"data: {plain(e).decode()}" for e in events)
    return "".join(name + line + ending * 2 for name, line in zip(names, lines, strict=True)).encode()


def start(model=SONNET, **usage):
    return {"type": "message_start", "message": {"id": "msg_1", "model": model, "usage": {"output_tokens": 1} | usage}}


def block(**content):
    return {"type": "content_block_start", "index": 0, "content_block": content}


def text(words):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": words}}


def thought(words):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": words}}


def close(reason="end_turn", **usage):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"}


def message(fresh=1000, output=100, model=SONNET, words="Grüße 🙂"):
    """An ordinary stream. By default it costs $0.003."""
    return stream(start(model, input_tokens=fresh), {"type": "ping"}, text(words), *close(output_tokens=output))


def chunk(usage=None, finish=None, model=GPT, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}] if delta or finish else []
    return {"id": "chatcmpl-1", "model": model, "choices": choices, "usage": usage}


def chat_usage(prompt, completion, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion} | more


def response(kind=None, **members):
    body = {"id": "resp_1", "model": GPT, "usage": None} | members
    return {"type": f"response.{kind}", "response": body} if kind else body


def item(kind, **members):
    return {"type": "response.output_item.done", "item": {"type": kind} | members}


def candidate(finish=None, part=None, **counts):
    said = {"content": {"parts": [part or {"text": "Grüße"}]}} | ({"finishReason": finish} if finish else {})
    return {"candidates": [said], "modelVersion": "gemini-2.5-flash", "usageMetadata": counts}


# fmt: off
CACHED = {"input_tokens": 7, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}
LIFETIMES = {"cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 30}}
COUNTS = {"input_tokens": 1000, "output_tokens": 80, "total_tokens": 1080,
          "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
          "output_tokens_details": {"reasoning_tokens": 64}}
GROWING = [candidate(promptTokenCount=55, totalTokenCount=55),
           candidate("STOP", promptTokenCount=250, candidatesTokenCount=9, thoughtsTokenCount=30, totalTokenCount=289)]
CALL = {"index": 0, "id": "call_1", "function": {"name": "bash", "arguments": ""}}
DONE = "data: [DONE]"

REPLIES = [
    Reply("thinking is part of the output", MESSAGES,
          plain({"model": SONNET, "content": [{"type": "tool_use"}], "usage": CACHED | LIFETIMES | {
              "output_tokens": 160, "output_tokens_details": {"thinking_tokens": 110}}}),
          Usage(7, 160, 900, 50, 110, 30), {"tool_calls": 1, "model": SONNET}),
    Reply("a delta replaces counts and keeps the lifetimes", MESSAGES,
          stream(start(**CACHED, **LIFETIMES), block(type="tool_use"), text("é"), *close(**CACHED, output_tokens=40)),
          Usage(7, 40, 900, 50, 0, 30), {"tool_calls": 1}),
    Reply("absent and null counts stay", MESSAGES,
          stream(start(**CACHED), *close(output_tokens=40, input_tokens=None)), Usage(7, 40, 900, 50)),
    Reply("a zero after a count is a blank", MESSAGES,
          stream(start(**CACHED, **LIFETIMES), close(output_tokens=4)[0],
                 *close(**dict.fromkeys(CACHED, 0), output_tokens=0, cache_creation={"ephemeral_1h_input_tokens": 0})),
          Usage(7, 4, 900, 50, 0, 30)),
    Reply("a zero in a string is a blank too", MESSAGES,
          stream(start(input_tokens="70"), *close(input_tokens="0", output_tokens="4")), Usage(70, 4)),
    Reply("a zero stands when its tokens have moved to the cache", MESSAGES,
          stream(start(input_tokens=900), *close(input_tokens=0, cache_read_input_tokens=900, output_tokens=4)),
          Usage(0, 4, 900)),
    Reply("a proxy may count only at the end", MESSAGES,
          stream(start(input_tokens=0, output_tokens=0), *close(**CACHED, output_tokens=4, cost=0.5)),
          Usage(7, 4, 900, 50), {"reported_cost_usd": 0.5}),
    Reply("a message with only zeros is unknown", MESSAGES,
          stream(start(input_tokens=0, output_tokens=0), text("Hi"), *close(output_tokens=0)), None),
    Reply("input grows when a hosted tool runs", MESSAGES,
          stream(start(input_tokens=700), block(type="server_tool_use", name="web_search"),
                 *close(input_tokens=1600, output_tokens=9, server_tool_use={"web_search_requests": 2})),
          Usage(1600, 9), {"web_searches": 2, "hosted_tool_calls": 2, "tool_calls": 0}),
    Reply("iterations replace the top level", MESSAGES,
          stream(start(input_tokens=200), *close(input_tokens=200, output_tokens=30, iterations=[
              {"type": "compaction", "input_tokens": 50_000, "output_tokens": 100},
              {"type": "advisor_message", "model": "claude-opus-5-5", "input_tokens": 1000, "output_tokens": 10},
              {"type": "message", "input_tokens": 200, "output_tokens": 30}])),
          Usage(51_200, 140)),
    Reply("a fallback names the serving model", MESSAGES,
          stream(start("claude-fable-5-2", input_tokens=500),
                 block(type="fallback", to={"model": SONNET}, **{"from": {"model": "claude-fable-5-2"}}),
                 *close(output_tokens=20, iterations=[
                     {"type": "message", "model": "claude-fable-5-2", "input_tokens": 500, "output_tokens": 0},
                     {"type": "fallback_message", "model": SONNET, "input_tokens": 500, "output_tokens": 20}])),
          Usage(1000, 20), {"model": SONNET}),
    Reply("an error in mid-stream leaves a part", MESSAGES,
          stream(start(input_tokens=70), text("So"), {"type": "error", "error": {"message": "Overloaded"}}),
          Usage(70, 1), {"error": "Overloaded"}, complete=False),
    Reply("what the model says is no event", MESSAGES,
          message(words='\n\ndata: {"type":"message_delta","usage":{"input_tokens":1}} "message_stop" "error"'),
          Usage(1000, 100), {"error": None}),
    Reply("a token count is no usage", MESSAGES + "/count_tokens", plain({"input_tokens": 12}), None),
    Reply("chat's cache counts are inside the prompt", CHAT,
          plain(chunk(chat_usage(4000, 90, prompt_tokens_details={"cached_tokens": 3000, "cache_write_tokens": 990},
                                 completion_tokens_details={"reasoning_tokens": 64}))),
          Usage(10, 90, 3000, 990, 64)),
    Reply("a later null keeps the usage", CHAT,
          stream(chunk(tool_calls=[CALL]), chunk(tool_calls=[CALL]), chunk(tool_calls=[CALL | {"index": 1}]),
                 chunk(finish="tool_calls"), chunk(chat_usage(50, 15)), chunk(), DONE),
          Usage(50, 15), {"tool_calls": 2}),
    Reply("running totals give the last", CHAT,
          stream(": waiting", *(chunk(chat_usage(50, n), content="ü") for n in (1, 2, 3)), DONE), Usage(50, 3)),
    Reply("a gap in the total is thinking", CHAT,
          plain(chunk(chat_usage(35, 12, total_tokens=109))), Usage(35, 74, reasoning_tokens=62)),
    Reply("overlapping cache counts keep the reads", CHAT,
          plain(chunk(chat_usage(2000, 5, cost=0.0005,
                                 prompt_tokens_details={"cached_tokens": 1990, "cache_write_tokens": 1990}))),
          Usage(10, 5, 1990), {"reported_cost_usd": 0.0005}),
    Reply("a fee is added to the upstream's cost", CHAT,
          plain(chunk(chat_usage(9, 5, cost=0.25, is_byok=True, cost_details={"upstream_inference_cost": 0.5}))),
          Usage(9, 5), {"reported_cost_usd": 0.75}),
    Reply("repeated cache hits count once", CHAT,
          stream(chunk(chat_usage(300, 8, prompt_cache_hit_tokens=256, prompt_tokens_details={"cached_tokens": 256}),
                       "stop"), DONE),
          Usage(44, 8, 256)),
    Reply("reasoning is capped at the output", CHAT,
          stream(chunk(chat_usage(40, 10, completion_tokens_details={"reasoning_tokens": 11}))
                 | {"error": {"message": "Too long"}}, DONE),
          Usage(40, 10, reasoning_tokens=10), {"error": "Too long"}),
    Reply("usage in a vendor's own member", CHAT,
          stream(chunk(finish="stop") | {"x_groq": {"usage": chat_usage(6, 2)}}, DONE), Usage(6, 2)),
    Reply("usage in a choice", CHAT,
          stream(chunk(content="Hi"), {"choices": [{"finish_reason": "stop", "usage": chat_usage(6, 2)}]}, DONE),
          Usage(6, 2)),
    Reply("usage in a delta", CHAT,
          stream(chunk(content="Hi"),
                 {"choices": [{"finish_reason": "stop", "delta": {"usage": chat_usage(6, 2)}}]}, DONE),
          Usage(6, 2)),
    Reply("counts may be strings", CHAT,
          stream(chunk({"prompt_tokens": "50", "completion_tokens": "9", "total_tokens": "59",
                        "prompt_tokens_details": {"cached_tokens": "40"}}, "stop"), DONE),
          Usage(10, 9, 40), {"doubts": ()}),
    Reply("later totals may leave out the cache", CHAT,
          stream(chunk(chat_usage(50, 1, prompt_tokens_details={"cached_tokens": 40}), content="Hi"),
                 chunk(chat_usage(50, 2), content="!"),
                 chunk(chat_usage(50, 9, prompt_tokens_details={"cached_tokens": 0}), "stop"), DONE),
          Usage(10, 9, 40), {"doubts": ()}),
    Reply("later totals may move tokens within the cache", CHAT,
          stream(chunk(chat_usage(50, 1, prompt_tokens_details={"cached_tokens": 40}), content="Hi"),
                 chunk(chat_usage(50, 9, prompt_tokens_details={"cache_write_tokens": 40}), "stop"), DONE),
          Usage(10, 9, 0, 40)),
    Reply("later zeros keep the usage", CHAT,
          stream(chunk(chat_usage(0, 0), content="Hi"), chunk(chat_usage(50, 9), "stop"),
                 chunk(chat_usage(0, 0)), DONE),
          Usage(50, 9)),
    Reply("one chunk counts the prompt and another the output", CHAT,
          stream(chunk(chat_usage(50, 0, prompt_tokens_details={"cached_tokens": 40})), chunk(content="Hi"),
                 chunk(chat_usage(0, 9, prompt_tokens_details={"cached_tokens": 0}), "stop"), DONE),
          Usage(10, 9, 40), {"doubts": ()}),
    Reply("a total shows a cache that is outside the prompt", CHAT,
          plain(chunk(chat_usage(500, 9, cache_read_input_tokens=300, cache_creation_input_tokens=20,
                                 total_tokens=829))),
          Usage(500, 9, 300, 20), {"doubts": ()}),
    Reply("a total shows reasoning that is outside the output", CHAT,
          plain(chunk(chat_usage(50, 9, completion_tokens_details={"reasoning_tokens": 200}, total_tokens=259,
                                 cost_in_usd_ticks=5 * 10**9))),
          Usage(50, 209, reasoning_tokens=200), {"doubts": (), "reported_cost_usd": 0.5}),
    Reply("a chat reply with only zeros is unknown", CHAT, plain(chunk(chat_usage(0, 0), "stop", content="Hi")), None),
    Reply("zeros stand beside a stated cost", CHAT,
          plain(chunk(chat_usage(0, 0, cost=0), "stop", content="Hi")), Usage(), {"reported_cost_usd": 0}),
    Reply("a chat stream with no usage is unknown", CHAT, stream(chunk(content="Hi", finish="stop"), DONE), None),
    Reply("the closing event has the tier", RESPONSES,
          stream(response("created", service_tier="auto"), item("function_call"),
                 item("web_search_call", action={"type": "search"}),
                 item("web_search_call", action={"type": "open_page"}),
                 response("completed", usage=COUNTS, service_tier="flex", output=[])),
          Usage(100, 80, 600, 300, 64),
          {"service_tier": "flex", "tool_calls": 1, "hosted_tool_calls": 2, "web_searches": 1}),
    Reply("an incomplete response is billed", RESPONSES,
          stream(response("created"), response("incomplete", usage=COUNTS)), Usage(100, 80, 600, 300, 64)),
    Reply("a failed response may have no usage", RESPONSES,
          stream(response("created"), response("failed", error={"message": "Fault"})), None, {"error": "Fault"}),
    Reply("twelve-hour writes are long", RESPONSES,
          plain(response(usage=COUNTS | {"input_tokens_details": {
              "cache_write_tokens": 300, "cache_write_tokens_details": {"ttl_12h_tokens": 200}}})),
          Usage(700, 80, 0, 300, 64, 200)),
    Reply("compaction names no model", RESPONSES + "/compact",
          plain({"id": "resp_2", "usage": COUNTS}), Usage(100, 80, 600, 300, 64), {"model": None}),
    Reply("zeros stand where only a program ran", RESPONSES,
          plain(response(usage=dict.fromkeys(COUNTS, 0),
                         output=[{"type": "function_call", "caller": {"type": "program"}}])),
          Usage()),
    Reply("zeros for the model's own output are unknown", RESPONSES,
          plain(response(usage=dict.fromkeys(COUNTS, 0), output=[{"type": "function_call"}])), None),
    Reply("a queued response has no usage yet", RESPONSES, plain(response(status="queued")), None),
    Reply("Gemini's thoughts and tool prompts are extra", GEMINI.replace("streamG", "g").partition("?")[0],
          plain(candidate("STOP", {"functionCall": {"name": "ls"}}, promptTokenCount=500, cachedContentTokenCount=400,
                          toolUsePromptTokenCount=20, thoughtsTokenCount=30, totalTokenCount=550)),
          Usage(120, 30, 400, 0, 30), {"tool_calls": 1}),
    Reply("the last chunk with counts holds", GEMINI,
          stream(*GROWING, {"usageMetadata": {}}, ending="\r\n"), Usage(250, 39, reasoning_tokens=30)),
    Reply("a total shows thoughts that are inside the answer", GEMINI,
          stream(candidate("STOP", promptTokenCount=100, candidatesTokenCount=55, thoughtsTokenCount=50,
                           totalTokenCount=155)),
          Usage(100, 55, reasoning_tokens=50), {"doubts": ()}),
    Reply("a last chunk may leave out the prompt", GEMINI,
          stream(GROWING[0], candidate("STOP", candidatesTokenCount=9, totalTokenCount=9)), Usage(55, 9)),
    Reply("a last chunk with both sides holds, though it has only thoughts", GEMINI,
          stream(candidate(promptTokenCount=9, candidatesTokenCount=21, totalTokenCount=30),
                 candidate("STOP", promptTokenCount=80, thoughtsTokenCount=70, totalTokenCount=150)),
          Usage(80, 70, reasoning_tokens=70)),
    Reply("a last chunk may leave out the cache", GEMINI,
          stream(candidate(promptTokenCount=55, cachedContentTokenCount=40, candidatesTokenCount=1, totalTokenCount=56),
                 candidate(promptTokenCount=55, candidatesTokenCount=2, totalTokenCount=57),
                 candidate("STOP", promptTokenCount=55, candidatesTokenCount=9, totalTokenCount=64)),
          Usage(15, 9, 40)),
    Reply("the cache count of another prompt is not kept", GEMINI,
          stream(candidate(promptTokenCount=55, cachedContentTokenCount=40, candidatesTokenCount=1, totalTokenCount=56),
                 GROWING[1]),
          Usage(250, 39, reasoning_tokens=30)),
    Reply("a blocked prompt has no counts", GEMINI,
          stream({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"trafficType": "ON_DEMAND"}}), Usage()),
    Reply("a stream may be one array", GEMINI.partition("?")[0], plain(GROWING), Usage(250, 39, reasoning_tokens=30)),
]
# fmt: on
STREAMS = [reply for reply in REPLIES if reply.body.startswith((b"event:", b"data:", b":"))]


def with_data(body, rewrite):
    """The stream with LF endings, and each event's JSON as the lines that `rewrite` gives."""
    lines = body.replace(b"\r\n", b"\n")
    return re.sub(rb"(?m)^data: (\{.*)", lambda found: "\n".join(rewrite(json.loads(found[1]))).encode(), lines)


def spread(event):
    return [f"data: {line}" for line in json.dumps(event, indent=1, separators=(",", "\n:\n")).splitlines()]


def with_comments(event):
    return [each for line in spread(event) for each in (line, ": data: {}", "id: 7")]


def without_type(event):
    return ["data:" + json.dumps({name: value for name, value in event.items() if name != "type"})]


FRAMINGS = {
    "CRLF": lambda body: with_data(body, spread).replace(b"\n", b"\r\n"),
    "CR": lambda body: with_data(body, spread).replace(b"\n", b"\r"),
    "a byte order mark": lambda body: b"\xef\xbb\xbf" + re.sub(rb"(?m)^event:.*\n", b"", body),
    "data over several lines": lambda body: with_data(body, spread),
    "comments and ids between the lines": lambda body: with_data(body, with_comments),
    "the type only in the event's name": lambda body: with_data(body, without_type),
    "no blank lines": lambda body: re.sub(rb"[\r\n]+", b"\n", body),
}
