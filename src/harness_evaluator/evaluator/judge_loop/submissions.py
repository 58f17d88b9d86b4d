"""`finalize_submission`: served to one attempt as an MCP tool and as a command, and checked against the contract."""

import asyncio
import importlib
import secrets
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.evaluator.judge_loop import prompts
from harness_evaluator.evaluator.judge_loop.contract import Contract, ContractCheck, copy_out
from harness_evaluator.evaluator.judge_loop.environment import OUTPUTS, RUN_FOLDER
from harness_evaluator.evaluator.judge_loop.prompts import TOOL
from harness_evaluator.evaluator.judge_loop.run_folder import Transcript
from harness_evaluator.evaluator.judge_loop.state import LoopState
from harness_evaluator.sandbox import HOME, Box, File, files
from harness_evaluator.wire.fields import load, mapping

MAX_NAMED_FILES = 1000
MAX_ATTEMPTS = 1000
USAGE = f"Give `summary` as text that is not empty, and `files`, if any, as a list of up to {MAX_NAMED_FILES} paths."


@dataclass(slots=True)
class SubmissionHandler:
    box: Box
    contract: Contract
    state: LoopState
    transcript: Transcript | None
    accepted: str | None = None
    """The summary of this round's submission. A later valid one in the same turn takes its place."""
    _fault: Exception | None = None
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def submit(self, arguments: Any) -> tuple[bool, str]:
        summary, named = mapping(arguments).get("summary"), mapping(arguments).get("files") or []
        listed = isinstance(named, list) and len(named) <= MAX_NAMED_FILES and all(type(n) is str for n in named)
        if not (isinstance(summary, str) and summary.strip() and listed):
            return False, USAGE
        async with self._lock:
            if len(self.state.validations) >= MAX_ATTEMPTS:
                return False, f"A run may submit {MAX_ATTEMPTS} times, and this one has."
            try:
                validation = await self._validate(named)
                if self.transcript:
                    await self.transcript.catch_up()
                self._record(validation, summary)
            except (SandboxError, OSError) as error:
                self._fault = error
                return False, "The submission could not be read, through no fault of yours. End your turn."
        return validation.ok, prompts.ACCEPTED if validation.ok else prompts.refusal(validation)

    async def settle(self) -> None:
        """Wait for what came as the turn ended. A fault in reading a submission is not the agent's, and is raised."""
        async with self._lock:
            if self._fault:
                raise self._fault
        if self.transcript:
            await self.transcript.catch_up()
            self.transcript.flush()

    async def _validate(self, named: list[str]) -> ContractCheck:
        folder, trajectory = self.state.folder, self.state.trajectory
        kept, draft = folder.submission(trajectory.round), folder.path / "logs/.submission"
        try:
            copied = await copy_out(self.box, OUTPUTS, draft)
            validation = await in_thread(self.contract.check, draft, copied, named, self.box.path(RUN_FOLDER))
            if validation.ok:
                await in_thread(files.remove, kept)
                kept.parent.mkdir(exist_ok=True)
                draft.rename(kept)
                if links := sorted(copied.links)[:20]:
                    trajectory.warn("links_left_out", "The judge is given no links.", paths=links)
            return validation
        finally:
            await in_thread(files.remove, draft)

    def _record(self, validation: ContractCheck, summary: str) -> None:
        issues = [{key: value for key, value in asdict(issue).items() if value} for issue in validation.issues]
        facts = {"ok": validation.ok, "normalized_files": validation.files, "issues": issues}
        self.state.validations.append({"round": self.state.trajectory.round, **facts})
        self.state.trajectory.record(f"submission_validation_{'passed' if validation.ok else 'failed'}", **facts)
        self.state.trajectory.event("submission_validated", ok=validation.ok)
        if validation.ok:
            self.accepted = summary
            self.state.trajectory.record("finalize", summary=summary, files=validation.files)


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
        secret, _, route = request.path[1:].partition("/")
        if not (self.submit and secrets.compare_digest(secret.encode(errors="replace"), self.secret.encode())):
            raise web.HTTPNotFound
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        if route == "mcp":
            return await (await load_mcp()).respond(request, self.submit)  # type: ignore[no-any-return]
        accepted, text = await self.submit(load(await request.read()))
        return web.Response(status=200 if accepted else 422, body=text.encode(errors="replace"))


async def load_mcp() -> Any:
    """The SDK takes a second to import, which only a run that uses it should pay."""
    return await in_thread(importlib.import_module, "harness_evaluator.evaluator.judge_loop.mcp_tool")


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
