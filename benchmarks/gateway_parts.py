"""The processes and the traffic of the gateway's benchmark."""

import asyncio
import json
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import aiohttp
from aiohttp import web

MODEL = "claude-sonnet-5"
EVENTS = 200
OUTPUT_TOKENS = 600


def source_text() -> str:
    """Real code, which compresses as a real conversation does."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text(errors="replace") for file in files)


def conversation(text: str, turns: int, opening_bytes: int, turn_bytes: int) -> Iterator[bytes]:
    """The requests of one conversation, laid out as Claude Code's are. The cache marker moves with every turn."""
    system, messages = text[-opening_bytes:], []
    for turn in range(turns):
        result = {
            "type": "tool_result",
            "tool_use_id": f"toolu_{turn}",
            "content": text[turn * turn_bytes :][:turn_bytes],
        }
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "Read", "input": {"file_path": f"{turn}.py"}}
        messages.append({"role": "assistant", "content": [call]})
        marked = {"role": "user", "content": [result | {"cache_control": {"type": "ephemeral"}}]}
        request = {
            "model": MODEL,
            "messages": [*messages, marked],
            "system": system,
            "max_tokens": 32000,
            "stream": True,
        }
        yield json.dumps(request, separators=(",", ":")).encode()
        messages.append({"role": "user", "content": [result]})


def reply_events(words: str) -> list[bytes]:
    usage = {"input_tokens": 3, "cache_read_input_tokens": 24000, "cache_creation_input_tokens": 500}
    deltas = [{"type": "text_delta", "text": words[12 * n : 12 * n + 12]} for n in range(EVENTS - 5)]
    events = [
        {"type": "message_start", "message": {"id": "msg_1", "model": MODEL, "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


async def listen(handler, token: str = "none") -> None:
    runner = web.ServerRunner(web.Server(handler, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    await ready(runner.addresses[0][1], token)


async def ready(port: int, token: str) -> None:
    """Tell the parent where we are, and run until it closes our input."""
    print(port, token, flush=True)
    await asyncio.to_thread(sys.stdin.read)


async def provider() -> None:
    """Writes each event on its own, or with `?whole` all at once. With `?hold` it stops halfway, until `/release`."""
    text, released, served = source_text(), asyncio.Event(), 0
    replies = [reply_events(text[-2400 * (n + 101) :][:2400]) for n in range(200)]

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        nonlocal served
        served += 1
        events = replies[served % len(replies)]
        await request.content.read()
        if request.path == "/release":
            released.set()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for number, event in enumerate([b"".join(events)] if request.query_string == "whole" else events):
            if number == EVENTS // 2 and request.query_string == "hold":
                await released.wait()
            await response.write(event)
        return response

    await listen(handle)


async def floor(upstream: str) -> None:
    """The least that any relay written with aiohttp has to do."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False) as session:

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            headers = {name: value for name, value in request.headers.items() if name != "Host"}
            async with session.post(upstream + request.path_qs, data=await request.read(), headers=headers) as reply:
                response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
                await response.prepare(request)
                async for piece in reply.content.iter_any():
                    await response.write(piece)
            return response

        await listen(handle)


async def gateway(upstream: str, db: str) -> None:
    """As in a run, which is its slower mode: a token, a key to mask, and two budgets."""
    from harness_evaluator.config import ModelSpec
    from harness_evaluator.gateway import Budget, Gateway
    from harness_evaluator.providers.upstream import Upstream
    from harness_evaluator.records import Trace
    from harness_evaluator.store import Store

    model = Upstream(ModelSpec(name=MODEL, provider="anthropic"), "sk-ant-" + "0123456789" * 10, upstream)
    with Store.open(db, create=True) as store:
        async with (
            Gateway(store.calls, Budget(1e6)) as server,
            server.lease(Trace("bench", "cell", 1, "work"), model, Budget(1e6)) as lease,
        ):
            await ready(server.port, lease.token)


if __name__ == "__main__":
    asyncio.run({"provider": provider, "floor": floor, "gateway": gateway}[sys.argv[1]](*sys.argv[2:]))
