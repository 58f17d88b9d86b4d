"""A running container, and the host's end of the channel to its first process."""

import asyncio
import functools
import importlib
import inspect
import io
import json
import pickle
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from harness_evaluator.concurrency import uninterrupted
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import TOOLS
from harness_evaluator.sandbox.containers.engine import Engine
from harness_evaluator.sandbox.containers.guest.channel import MAX_LINE, Channel, Closed, Stream, splice
from harness_evaluator.sandbox.containers.guest.requests import Request, RunCommand
from harness_evaluator.sandbox.process import fault
from harness_evaluator.sandbox.relay import MAX_CONNECTIONS

KIT = f"{TOOLS}/kit"
_GUEST = ("archive", "channel", "requests", "agent")
_SHARED = ("files", "space", "disk", "memory")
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
        # Twice over, since the container may open a stream before the last one has finished closing here.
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
