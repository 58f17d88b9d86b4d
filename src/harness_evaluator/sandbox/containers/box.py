"""A box whose every operation is a request to its container."""

import asyncio
import io
import json
import posixpath
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import compress
from pathlib import Path, PurePosixPath

from harness_evaluator.concurrency import in_thread, uninterrupted
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import HOME, MAX_DOWNLOAD_BYTES, WORKSPACE, Command, Completed, File
from harness_evaluator.sandbox.cache import scratch, scratch_disks
from harness_evaluator.sandbox.containers.guest import archive
from harness_evaluator.sandbox.containers.guest.channel import Closed, Stream
from harness_evaluator.sandbox.containers.guest.requests import (
    OUTCOME,
    STDOUT,
    Download,
    FindUnchanged,
    Provision,
    Read,
    RunCommand,
    Write,
)
from harness_evaluator.sandbox.containers.link import ContainerLink
from harness_evaluator.sandbox.disk import DiskReport
from harness_evaluator.sandbox.memory import MemoryEvents
from harness_evaluator.sandbox.process import PATIENCE_SECONDS, CommandOutput, RunningCommands, refuse_nul
from harness_evaluator.sandbox.shortage import SharedDisk, blame_memory
from harness_evaluator.sandbox.space import Space, capacity, free_space
from harness_evaluator.suspension import Stopwatch

_Outcome = tuple[int, MemoryEvents, DiskReport]


class ContainerBox:
    def __init__(
        self,
        link: ContainerLink,
        name: str,
        env: Mapping[str, str],
        places: Mapping[PurePosixPath, bool],
        disk: SharedDisk,
    ) -> None:
        """`places` says which folders are writable. The innermost counts."""
        self.link, self.name, self.places, self.disk = link, name, places, disk
        self.env = {"LANG": "C.UTF-8", **env, "HOME": HOME, "TMPDIR": "/tmp"}
        self.commands = RunningCommands()
        self.ports: dict[int, int] = {}

    async def provision(self, plan: Provision, folders: list[Path]) -> None:
        async with self.link.request(plan) as stream:
            for folder in folders:
                with tempfile.TemporaryFile() as packed:
                    await in_thread(archive.pack, folder, packed)
                    await stream.send_file(packed)
            ports, free = json.loads(await stream.receive())
        self.ports = dict(zip(plan.ports, ports, strict=True))
        self.disk.saw_free(Space(*free))

    def path(self, name: str) -> str:
        return name

    def url(self, port: int) -> str:
        return f"http://127.0.0.1:{self.ports.get(port, port)}"

    async def run(self, command: Command) -> Completed:
        env = {**self.env, **command.env}
        env["PATH"] = ":".join([*command.path, env["PATH"]])
        refuse_nul(command.cwd, *command.argv, *env, *env.values())
        output, stopwatch, blame_disk = CommandOutput(command.on_line), Stopwatch(), self.disk.begin_command()
        request = RunCommand(tuple(command.argv), command.cwd, env, command.stdin, self.disk.room)
        with self.commands.track() as killed:
            async with self.link.request(request) as stream:
                reading = asyncio.create_task(_outcome(stream, output))
                try:
                    in_time = await stopwatch.wait([reading, output.failed, killed], command.timeout)
                    seconds = stopwatch.seconds
                finally:
                    await uninterrupted(_finish(stream, reading))
                if not reading.done() or reading.cancelled():
                    raise Closed(f"a command was still running {PATIENCE_SECONDS} seconds after it was killed")
                exit_code, events, report = reading.result()
        output.check()
        done = Completed(exit_code, output.stdout.text(), output.stderr.text(), seconds, not in_time)
        return blame_memory(await blame_disk(done, report), events)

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

    async def unchanged(self, folder: str, paths: Collection[str]) -> set[str]:
        request = FindUnchanged(_absolute(folder).parts[1:], tuple(paths))
        async with self.link.request(request) as stream:
            await stream.receive_file(flags := io.BytesIO(), len(paths))
        return set(compress(request.paths, flags.getvalue()))

    @asynccontextmanager
    async def download(self, folder: str, omit: Collection[str] = ()) -> AsyncIterator[Path]:
        # Each disk on the way holds the files twice, packed and not.
        parent = _roomiest(2 * MAX_DOWNLOAD_BYTES)
        room = min(capacity(parent).bytes, self.disk.room.bytes) // 3
        request = Download(_absolute(folder).parts[1:], frozenset(omit), MAX_DOWNLOAD_BYTES, room)
        async with scratch(f"{self.name}-", parent) as copy:
            with tempfile.TemporaryFile(dir=parent) as packed:
                async with self.link.request(request) as stream:
                    await stream.receive_file(packed, 2 * MAX_DOWNLOAD_BYTES)  # with room for the names
                if packed.peek(1):
                    await in_thread(archive.unpack, packed, copy)
            yield copy


def _roomiest(enough: int) -> Path:
    return max(filter(Path.is_dir, scratch_disks()), key=lambda disk: min(free_space(disk).bytes, enough))


def _absolute(name: str) -> PurePosixPath:
    refuse_nul(name)
    return PurePosixPath(posixpath.normpath(posixpath.join(WORKSPACE, name)))


async def _outcome(stream: Stream, output: CommandOutput) -> _Outcome:
    while not (message := await stream.receive()).startswith(OUTCOME):
        (output.add_stdout if message.startswith(STDOUT) else output.stderr.add)(message[1:])
    output.end_stdout()
    exit_code, events, report = json.loads(message[1:])
    return exit_code, MemoryEvents(*events), DiskReport(*report)


async def _finish(stream: Stream, reading: asyncio.Task[_Outcome]) -> None:
    if not reading.done():
        with suppress(Closed):
            await stream.send(b"kill")
        await asyncio.wait([reading], timeout=PATIENCE_SECONDS)
    if not reading.cancel():
        reading.exception()  # or asyncio logs it, if the caller is cancelled and never asks
