"""A provider that fails as real ones do, in front of the scripted one."""

import asyncio
import json
import random
import signal
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from harness_evaluator import wire
from harness_evaluator.gateway.health import STALL_SECONDS
from harness_evaluator.providers.prices import Prices
from harness_evaluator.scripted import ScriptedProvider, solve
from tests.support import IN_SHELL, PROGRAM, Stored, run_file, tiny_task

MODEL = "claude-sonnet-5"
HARNESSES = ("claude-code", "pi")
FAULTS = ("429", "529", "error in stream", "error after usage", "stall", "drop in stream", "drop at once", "pause")
OVERLOADED = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}\n\n'
PAUSE_SECONDS = 4


@dataclass
class Unkind:
    """Each call of a conversation takes the next card of `deck`: a fault, or None for a good answer."""

    upstream: str
    deck: list
    seconds: float
    """How long a good answer takes."""
    process: asyncio.subprocess.Process | None = None
    played: list = field(default_factory=list)
    served_usd: float = 0.0
    """What a provider would bill: every call that it began to answer, whether or not the answer arrived."""

    async def handle(self, request):
        body = await request.content.read()
        asked = json.loads(body)
        fault = self.deck.pop(0) if self.deck and asked.get("tools") and asked.get("stream") else None
        self.played += [fault] * bool(fault)
        if fault in ("429", "529"):
            reply = wire.error_body(None, int(fault), "Not now.")
            headers = {"retry-after": "2", "content-type": "application/json"}
            return web.Response(status=int(fault), body=reply, headers=headers)
        if fault == "drop at once":
            request.transport.close()
            return web.Response()
        if fault == "error in stream":
            return web.Response(body=OVERLOADED, content_type="text/event-stream")
        async with aiohttp.request("POST", self.upstream + request.path_qs, data=body) as answer:
            reply, kind = await answer.read(), answer.content_type
        if fault == "error after usage":
            reply = reply[: reply.index(b"\n\n") + 2] + OVERLOADED
        self._bill(reply)
        return await self._send(request, reply, kind, fault)

    def _bill(self, reply):
        (meter := wire.Meter(wire.Api.MESSAGES)).feed(reply)
        cost = Prices("https://api.anthropic.com").cost(meter.finish(), MODEL, time.time())
        self.served_usd += cost.usd if cost else 0.0

    async def _send(self, request, reply, kind, fault):
        response = web.StreamResponse(headers={"content-type": kind})
        cut = max(reply.find(b"event: content_block_stop"), 0)
        await response.prepare(request)
        await response.write(reply[:cut])
        if fault == "pause":
            self.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(PAUSE_SECONDS)
            self.process.send_signal(signal.SIGCONT)
        await asyncio.sleep(STALL_SECONDS + 3 if fault == "stall" else self.seconds)
        if fault == "drop in stream":
            request.transport.close()
        else:
            await response.write(reply[cut:])
        return response


def shuffled_deck(seed, rounds):
    """Each fault `rounds` times, with good answers between them."""
    chance = random.Random(seed)
    faults = chance.sample(FAULTS * rounds, len(FAULTS) * rounds)
    return [card for fault in faults for card in (*[None] * chance.randint(1, 2), fault)]


@asynccontextmanager
async def serving(script, deck, seconds):
    async with ScriptedProvider() as scripted:
        unkind = Unkind(scripted.serve(script), deck, seconds)
        runner = web.ServerRunner(web.Server(unkind.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield unkind, f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


async def run_under(folder, deck, repeats, seconds=0.0):
    """Two real harnesses do the same scripted work, through the real command. Gives the run and the provider.

    One cell runs at a time, so that a seed always deals the same fault to the same call.
    """
    task = tiny_task(folder, **IN_SHELL)
    async with serving(solve(task["solution_patch"], "cat answer.py"), deck, seconds) as (unkind, url):
        model = {"name": MODEL, "provider": "scripted", "base_url": url}
        harnesses = [{"name": name, "adapter": name} for name in HARNESSES]
        path = run_file(folder, harnesses=harnesses, models=[model], repeats=repeats, budget_usd=20, parallel_runs=1)
        unkind.process = await asyncio.create_subprocess_exec(*PROGRAM, "run", path, stdout=asyncio.subprocess.DEVNULL)
        try:
            await unkind.process.wait()
        finally:
            if unkind.process.returncode is None:
                unkind.process.kill()
    return Stored(folder), unkind
