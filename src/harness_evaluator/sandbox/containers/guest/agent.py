"""Answers the host's requests, and carries the container's connections to the host, until stdin ends."""

import asyncio
import functools
import io
import json
import os
import pickle
import signal
import socket
import sys
import tempfile
from pathlib import Path

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.containers.guest.archive import pack
from harness_evaluator.sandbox.containers.guest.channel import MAX_LINE, Channel, Stream, splice
from harness_evaluator.sandbox.containers.guest.commands import GuestCommands
from harness_evaluator.sandbox.containers.guest.provision import provision
from harness_evaluator.sandbox.containers.guest.requests import Download, Provision, Read, Request, RunCommand, Write
from harness_evaluator.sandbox.disk import DiskMeter, Territory

_ROOT = Path("/")
# A changed file that is larger than this is left out of a diff by its size alone.
_STRAY_BYTES = 100 * 2**20


class GuestAgent:
    meter: DiskMeter

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.commands = GuestCommands()
        self.tasks: set[asyncio.Task[None]] = set()

    async def answer(self, stream: Stream) -> None:
        await stream.receive_file(pickled := io.BytesIO())
        request: Request = pickle.load(pickled)
        match request:
            case Provision():
                self.meter = DiskMeter(_territory(request), request.disk_mb)
                await provision(request, stream)
                self.meter.settle()
                ports = [self._listen(port, request) for port in request.ports]
                await stream.send(json.dumps([ports, self.meter.free_at_first]).encode())
            case RunCommand():
                await self.commands.run(request, stream, self.meter)
            case Write():
                for parts, file in request.changes:
                    files.write(_ROOT, parts, file)
                await stream.send(b"")
            case Read():
                content = files.read(_ROOT, request.parts, request.limit)
                await stream.send(b"" if content is None else b"found")
                await stream.send_file(io.BytesIO(content or b""))
            case Download():
                with tempfile.TemporaryFile(dir="/tmp") as archive:
                    if files.is_folder(_ROOT, request.parts):
                        pack(_ROOT.joinpath(*request.parts), archive, functools.partial(self._goes_hollow, request))
                    await stream.send_file(archive)

    def _goes_hollow(self, request: Download, path: Path, size: int, total: int) -> bool:
        stray = size > _STRAY_BYTES and size != self.meter.first_size(str(path))
        return total > request.limit or (stray and total > request.room)

    def _listen(self, port: int, plan: Provision) -> int:
        """Returns the number that the host's `port` has here. Its own may be taken, if the network is the host's."""
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setblocking(False)
        self.tasks.add(asyncio.create_task(self._accept(listener, port, plan.most_connections)))
        return int(listener.getsockname()[1])

    async def _accept(self, listener: socket.socket, port: int, most: int) -> None:
        room = asyncio.Semaphore(most)
        while await room.acquire():
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            self.tasks.add(task := asyncio.create_task(self._tunnel(connection, port)))
            task.add_done_callback(self.tasks.discard)
            task.add_done_callback(lambda _: room.release())

    async def _tunnel(self, connection: socket.socket, port: int) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.channel.open() as stream:
            await stream.send(str(port).encode())
            await splice(stream, *await asyncio.open_connection(sock=connection))


def _territory(plan: Provision) -> Territory:
    if plan.filling:
        return Territory(_ROOT, other_disks=[Path(folder) for folder in plan.filling])
    folders = [Path(folder) for folder in (*plan.folders, "/var/tmp")]
    return Territory(_ROOT, folders, private_disks=[Path("/dev/shm")], image=None if plan.user is None else _ROOT)


async def _serve() -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_LINE)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    channel = Channel(reader, writer, first_number=2)
    await channel.serve(GuestAgent(channel).answer, most_streams=sys.maxsize)
    os._exit(0)  # the kernel ends the container's other processes


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a first process gets only the signals that it handles
    os.umask(0o022)
    asyncio.run(_serve())
