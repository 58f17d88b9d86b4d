"""A real gateway and database, between a client and a provider that says what a test tells it to."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from typer.testing import CliRunner

from harness_evaluator.cli import app
from harness_evaluator.config import ModelSpec, Provider
from harness_evaluator.gateway import Gateway
from harness_evaluator.gateway.standalone import PassthroughAuth
from harness_evaluator.providers import backend_for
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import Trace
from harness_evaluator.store import Store
from tests.wire.replies import MESSAGES, SONNET, message, plain

KEY = "sk-real/0123456789abcdefghij"
REQUEST = {"model": SONNET, "max_tokens": 1000, "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
BREAK = object()
"""Among the pieces of a reply: drop the connection."""


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


class FakeProvider:
    def __init__(self):
        self.seen = []
        self.says(message())

    def says(self, *pieces, status=200, headers=None):
        """Each piece is bytes to write, an `asyncio.Event` to wait for, or `BREAK`."""

        async def answer(request):
            response = web.StreamResponse(status=status, headers=headers or {"Content-Type": "text/event-stream"})
            for piece in pieces:
                if isinstance(piece, asyncio.Event):
                    await piece.wait()
                elif piece is BREAK:
                    request.transport.close()
                else:
                    await response.prepare(request)
                    await response.write(piece)
                    await asyncio.sleep(0.001)
            return response

        self.answer = answer

    def fails(self, status, when):
        """Answer with this status whenever `when()` holds, and otherwise as before."""
        good = self.answer
        self.says(b"", status=status)
        bad = self.answer
        self.answer = lambda request: (bad if when() else good)(request)

    @property
    def models(self):
        """For a run file."""
        return [{"name": SONNET, "provider": "scripted", "base_url": self.url}]

    async def __aenter__(self):
        server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.seen.append(Seen(request.method, request.raw_path, request.headers, await request.content.read()))
        return await self.answer(request)


class Rig:
    def __init__(self, store, provider, session):
        self.store, self.provider, self.session = store, provider, session

    @asynccontextmanager
    async def alone(self, suffix="", **options):
        """Every provider is the fake one, so that no request can leave the machine."""
        passthrough = PassthroughAuth(self.store.calls, dict.fromkeys(Provider, self.provider.url + suffix))
        async with Gateway(self.store.calls, passthrough=passthrough, **options) as self.gateway:
            self.token = KEY
            yield

    @asynccontextmanager
    async def granted(self, budget=None, cell_budget=None, drain_seconds=60, **entry):
        async with (
            Gateway(self.store.calls, budget, drain_seconds=drain_seconds) as self.gateway,
            self.lease(cell_budget=cell_budget, **entry) as lease,
        ):
            yield lease

    @asynccontextmanager
    async def lease(self, cell="cell", cell_budget=None, url=None, **entry):
        model = ModelSpec(**{"name": SONNET, "provider": "anthropic"} | entry)
        upstream = Upstream(model, KEY if backend_for(model).key_variable else None, url or self.provider.url)
        async with self.gateway.lease(Trace("run", cell, 1, "work"), upstream, cell_budget) as lease:
            self.token = lease.token
            yield lease

    @property
    def url(self):
        return f"http://127.0.0.1:{self.gateway.port}"

    def open(self, path=MESSAGES, body=None, headers=None, method="POST", **members):
        headers = {"x-api-key": self.token} if headers is None else headers
        body = plain(REQUEST | members) if body is None and method == "POST" else body
        return self.session.request(method, self.url + path, data=body, headers=headers, allow_redirects=False)

    async def ask(self, *arguments, **options):
        """The response, with all of its body in `.data`."""
        async with self.open(*arguments, **options) as response:
            response.data = await response.read()
        return response

    @property
    def calls(self):
        """As another process would find them."""
        with Store.open(self.store.path) as store:
            return store.calls.select()

    @property
    def call(self):
        (only,) = self.calls
        return only


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def invoke(*arguments):
    """A command, in this process but off the loop that serves the fake provider."""
    return await asyncio.to_thread(CliRunner().invoke, app, list(map(str, arguments)), catch_exceptions=False)
