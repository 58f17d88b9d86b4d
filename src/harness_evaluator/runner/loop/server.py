"""Serves `finalize_submission` to one attempt: as an MCP tool, and to the command of that name."""

import importlib
import secrets
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from harness_evaluator.concurrency import in_thread
from harness_evaluator.runner.loop.prompts import TOOL
from harness_evaluator.sandbox import HOME, Box, File
from harness_evaluator.wire.fields import load

COMMANDS = f"{HOME}/.harness-evaluator/bin"
MAX_REQUEST_BYTES = 2**20

Submit = Callable[[Any], Awaitable[tuple[bool, str]]]
"""Takes the tool's arguments, unchecked. Gives whether the submission was accepted, and what to tell the agent."""


@dataclass(slots=True)
class Server:
    secret: str
    port: int = 0
    submit: Submit | None = None
    """Set once there is a box to take a submission from."""

    def mcp_url(self, box: Box) -> str:
        return f"{box.url(self.port)}/{self.secret}/mcp"

    async def install(self, box: Box, python: str) -> None:
        """Put the command into `COMMANDS`. It needs nothing of the image but a shell."""
        client = f"{HOME}/.harness-evaluator/client.py"
        address, path = urlsplit(box.url(self.port)).netloc, f"/{self.secret}/submit"
        line = shlex.join([box.path(python), "-I", "-S", box.path(client), address, path])
        script = File(f'#!/bin/sh\nexec {line} "$@"\n'.encode(), executable=True)
        await box.write(
            {client: File(Path(__file__).with_name("client.py").read_bytes()), f"{COMMANDS}/{TOOL}": script}
        )

    async def handle(self, request: web.Request) -> web.Response:
        secret, _, door = request.path[1:].partition("/")
        if not (self.submit and secrets.compare_digest(secret.encode(errors="replace"), self.secret.encode())):
            raise web.HTTPNotFound
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        if door == "mcp":
            return await (await load_mcp()).respond(request, self.submit)  # type: ignore[no-any-return]
        accepted, text = await self.submit(load(await request.read()))
        return web.Response(status=200 if accepted else 422, body=text.encode(errors="replace"))


async def load_mcp() -> Any:
    """The SDK takes a second to import, which only a run that uses it should pay."""
    return await in_thread(importlib.import_module, "harness_evaluator.runner.loop.tool")


@asynccontextmanager
async def serving() -> AsyncIterator[Server]:
    server, app = Server(secrets.token_hex(24)), web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        server.port = runner.addresses[0][1]
        yield server
    finally:
        await runner.cleanup()
