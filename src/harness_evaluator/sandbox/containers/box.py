"""A box whose every operation is a request to its container."""

import asyncio
import io
import json
import posixpath
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PurePosixPath

from harness_evaluator.concurrency import in_thread, uninterrupted
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import HOME, MAX_DOWNLOAD_BYTES, WORKSPACE, Command, Completed, File
from harness_evaluator.sandbox.cache import scratch
from harness_evaluator.sandbox.containers.guest import archive
from harness_evaluator.sandbox.containers.guest.channel import Closed, Stream
from harness_evaluator.sandbox.containers.guest.requests import OUTCOME, STDOUT, Download, Furnish, Read, Run, Write
from harness_evaluator.sandbox.containers.link import Link
from harness_evaluator.sandbox.output import Output
from harness_evaluator.sandbox.process import PATIENCE_SECONDS, Commands, refuse_nul, require_room
from harness_evaluator.suspension import Stopwatch


class ContainerBox:
    def __init__(self, link: Link, name: str, env: Mapping[str, str], places: Mapping[PurePosixPath, bool]) -> None:
        """`places` says which folders are writable. The innermost counts."""
        self.link, self.name, self.places = link, name, places
        self.env = {"LANG": "C.UTF-8", **env, "HOME": HOME, "TMPDIR": "/tmp"}
        self.commands = Commands()
        self.ports: dict[int, int] = {}

    async def furnish(self, plan: Furnish, folders: list[Path]) -> None:
        async with self.link.request(plan) as stream:
            for folder in folders:
                with tempfile.TemporaryFile() as packed:
                    await in_thread(archive.pack, folder, packed)
                    await stream.send_file(packed)
            self.ports = dict(zip(plan.ports, json.loads(await stream.receive()), strict=True))

    def path(self, name: str) -> str:
        return name

    def url(self, port: int) -> str:
        return f"http://127.0.0.1:{self.ports.get(port, port)}"

    async def run(self, command: Command) -> Completed:
        env = {**self.env, **command.env}
        env["PATH"] = ":".join([*command.path, env["PATH"]])
        refuse_nul(command.cwd, *command.argv, *env, *env.values())
        output, stopwatch = Output(command.on_line), Stopwatch()
        with self.commands.track() as killed:
            async with self.link.request(Run(tuple(command.argv), command.cwd, env, command.stdin)) as stream:
                reading = asyncio.create_task(_outcome(stream, output))
                try:
                    in_time = await stopwatch.wait([reading, output.failed, killed], command.timeout)
                    seconds = stopwatch.seconds
                finally:
                    await uninterrupted(_finish(stream, reading))
                if not reading.done() or reading.cancelled():
                    raise Closed(f"a command was still running {PATIENCE_SECONDS} seconds after it was killed")
                exit_code, out_of_memory, free_bytes = reading.result()
        output.check()
        require_room(free_bytes, "the container engine's disk")
        return Completed(exit_code, output.stdout.text(), output.stderr.text(), seconds, not in_time, out_of_memory)

    async def kill(self) -> None:
        await self.commands.kill()

    async def write(self, files: Mapping[str, File | None]) -> None:
        for name in files:
            path = _absolute(name)
            if path in self.places:
                raise SandboxError(f"{name} is a folder of the sandbox itself, and cannot be replaced.")
            if not next((self.places[at] for at in path.parents if at in self.places), False):
                raise SandboxError(f"{name} is not in a writable folder of the sandbox.")
        deletions_first = sorted(files.items(), key=lambda change: change[1] is not None)
        changes = [(_absolute(name).parts[1:], file) for name, file in deletions_first]
        async with self.link.request(Write(changes)) as stream:
            await stream.receive()

    async def read(self, name: str, limit: int) -> bytes | None:
        async with self.link.request(Read(_absolute(name).parts[1:], limit)) as stream:
            found = await stream.receive()
            await stream.receive_file(content := io.BytesIO(), limit)
        return content.getvalue() if found else None

    @asynccontextmanager
    async def download(self, folder: str) -> AsyncIterator[Path]:
        async with scratch(f"{self.name}-") as copy:
            with tempfile.TemporaryFile() as packed:
                async with self.link.request(Download(_absolute(folder).parts[1:], MAX_DOWNLOAD_BYTES)) as stream:
                    await stream.receive_file(packed, 2 * MAX_DOWNLOAD_BYTES)  # with room for the names
                if packed.peek(1):
                    await in_thread(archive.unpack, packed, copy)
            yield copy


def _absolute(name: str) -> PurePosixPath:
    refuse_nul(name)
    return PurePosixPath(posixpath.normpath(posixpath.join(WORKSPACE, name)))


async def _outcome(stream: Stream, output: Output) -> tuple[int, bool, int]:
    while not (message := await stream.receive()).startswith(OUTCOME):
        (output.add_stdout if message.startswith(STDOUT) else output.stderr.add)(message[1:])
    output.end_stdout()
    exit_code, out_of_memory, free_bytes = json.loads(message[1:])
    return exit_code, out_of_memory, free_bytes


async def _finish(stream: Stream, reading: asyncio.Task[tuple[int, bool, int]]) -> None:
    if not reading.done():
        with suppress(Closed):
            await stream.send(b"kill")
        await asyncio.wait([reading], timeout=PATIENCE_SECONDS)
    if not reading.cancel():
        reading.exception()  # seen, in case the caller is cancelled and never asks
