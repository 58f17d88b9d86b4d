"""A running container, the host's end of the channel to its first process, and the box made of them."""

import asyncio
import functools
import importlib
import inspect
import io
import json
import pickle
import posixpath
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any

from harness_evaluator.concurrency import in_thread, uninterrupted
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import HOME, MAX_DOWNLOAD_BYTES, TOOLS, WORKSPACE, Command, Completed, File
from harness_evaluator.sandbox.cache import scratch, scratch_disks
from harness_evaluator.sandbox.containers.engine import Engine
from harness_evaluator.sandbox.containers.guest import archive
from harness_evaluator.sandbox.containers.guest.channel import MAX_LINE, Channel, Closed, Stream, splice
from harness_evaluator.sandbox.containers.guest.requests import (
    OUTCOME,
    STDOUT,
    Download,
    FindUnchanged,
    Provision,
    Read,
    Request,
    RunCommand,
    Write,
)
from harness_evaluator.sandbox.disk import DiskReport
from harness_evaluator.sandbox.memory import MemoryEvents
from harness_evaluator.sandbox.process import PATIENCE_SECONDS, CommandOutput, KillableBox, fault, refuse_nul
from harness_evaluator.sandbox.relay import MAX_CONNECTIONS
from harness_evaluator.sandbox.shortage import SharedDisk, blame_memory
from harness_evaluator.sandbox.space import Space, capacity, free_space
from harness_evaluator.suspension import Stopwatch

KIT = f"{TOOLS}/kit"
_GUEST = ("archive", "channel", "requests", "agent")
_SHARED = ("files", "listing", "space", "disk", "memory")
_MODULES = (
    *(f"harness_evaluator.sandbox.{name}" for name in _SHARED),
    *(f"{__package__}.guest.{name}" for name in _GUEST),
)
# Reads no further than the modules' source: the channel's frames follow it.
_BOOT = """
import json, os, sys
data, size = b"", int(sys.argv[1])
while len(data) < size:
    data += os.read(0, size - len(data)) or sys.exit(1)
for name, source in json.loads(data):
    module = sys.modules[name] = type(sys)(name)
    while "." in name:
        name = name.rpartition(".")[0]
        sys.modules.setdefault(name, type(sys)(name))
    exec(compile(source, module.__name__, "exec"), vars(module))
module.main()
"""
_STOP_SECONDS = 10
# Long enough to move a large folder to a far engine. A command has a limit of its own.
_ANSWER_SECONDS = 1800
_Outcome = tuple[int, MemoryEvents, DiskReport]


@functools.cache
def _guest_source() -> bytes:
    return json.dumps([(name, inspect.getsource(importlib.import_module(name))) for name in _MODULES]).encode()


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """A member of an enumeration passes for a string here, but the container cannot import its class."""
        return (str, (str.__str__(value),)) if isinstance(value, str) else NotImplemented


def _pickled(request: Request) -> io.BytesIO:
    _PlainPickler(pickled := io.BytesIO(), protocol=5).dump(request)
    return pickled


class ContainerLink:
    def __init__(self, process: asyncio.subprocess.Process, ports: Sequence[int]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process, self.stdin, self.ports = process, process.stdin, ports
        self.stdin.write(_guest_source())
        self.channel = Channel(process.stdout, self.stdin.transport, first_number=1)
        # Twice the limit, since the container may open a stream before the last one has finished closing here.
        self.serving = asyncio.create_task(self.channel.serve(self._connect, 2 * MAX_CONNECTIONS * len(ports)))
        self.complaint = asyncio.create_task(_stderr_tail(process.stderr))

    @asynccontextmanager
    async def request(self, request: Request) -> AsyncIterator[Stream]:
        """The stream on which the reply comes."""
        try:
            async with asyncio.timeout(None if isinstance(request, RunCommand) else _ANSWER_SECONDS):
                with self.channel.open() as stream:
                    await stream.send_file(_pickled(request))
                    yield stream
        except TimeoutError:
            raise SandboxError(f"The container gave no answer in {_ANSWER_SECONDS} seconds.") from None
        except Closed as error:
            if self.channel.lost:
                await asyncio.wait([self.complaint], timeout=_STOP_SECONDS)
            complaint = self.complaint.result() if self.complaint.done() else ""
            raise fault(f"The container failed: {error}. {complaint}") from None

    async def _connect(self, stream: Stream) -> None:
        if (port := int(await stream.receive())) in self.ports:
            await splice(stream, *await asyncio.open_connection("127.0.0.1", port))

    async def close(self) -> bool:
        """Returns whether the container ended by itself, in which case the engine has removed it."""
        self.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), _STOP_SECONDS)
        if self.process.returncode is None:
            self.process.kill()
        for task in (self.serving, self.complaint):
            task.cancel()
        await asyncio.wait([self.serving, self.complaint])
        return self.process.returncode == 0


async def _stderr_tail(stderr: asyncio.StreamReader) -> str:
    kept = b""
    while data := await stderr.read(2**16):
        kept = (kept + data)[-2000:]
    return kept.decode(errors="replace")


@asynccontextmanager
async def start(
    engine: Engine, name: str, image: str, options: Sequence[str], ports: Sequence[int]
) -> AsyncIterator[ContainerLink]:
    """The container lasts as long as its stdin, so it also ends if this process is killed."""
    argv = [engine.program, "run", "--rm", "--interactive", f"--name={name}", "--pull=never", "--log-driver=none"]
    argv += ["--detach-keys=ctrl-p,ctrl-q", "--http-proxy=false"] if engine.is_podman else []
    argv += ["--init=false", "--no-healthcheck", "--workdir=/", f"--entrypoint={KIT}/python/bin/python3", *options]
    argv += [image, "-I", "-S", "-X", "utf8", "-c", _BOOT, str(len(_guest_source()))]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=pipe, stdout=pipe, stderr=pipe, limit=MAX_LINE, start_new_session=True
    )
    link = ContainerLink(process, ports)

    async def stop() -> None:
        if not await link.close():
            with suppress(SandboxError):
                await engine.ask("rm", "--force", "--volumes", name)

    try:
        yield link
    finally:
        await uninterrupted(stop())


class ContainerBox(KillableBox):
    def __init__(
        self,
        link: ContainerLink,
        name: str,
        env: Mapping[str, str],
        places: Mapping[PurePosixPath, bool],
        disk: SharedDisk,
    ) -> None:
        """`places` says which folders are writable. The innermost counts."""
        super().__init__()
        self.link, self.name, self.places, self.disk = link, name, places, disk
        self.env = {"LANG": "C.UTF-8", **env, "HOME": HOME, "TMPDIR": "/tmp"}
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
        with self.track_command() as killed:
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
