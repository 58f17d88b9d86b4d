"""A container's first process. It makes the box's folders, then serves the host's requests until stdin ends.

An engine makes every mount point as root, and a task's image has no folder for the agent. So this process starts as
root, with few capabilities, and gives root up before any command runs. It inherits every orphan, and no command can
kill it.
"""

import asyncio
import ctypes
import errno
import functools
import grp
import io
import json
import os
import pickle
import pwd
import signal
import socket
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.containers.guest.archive import pack, unpack
from harness_evaluator.sandbox.containers.guest.channel import CHUNK, MAX_LINE, Channel, Closed, Stream, splice
from harness_evaluator.sandbox.containers.guest.requests import (
    AGENT,
    OUTCOME,
    STDERR,
    STDOUT,
    Download,
    FindUnchanged,
    Provision,
    Read,
    Request,
    RunCommand,
    Write,
)
from harness_evaluator.sandbox.disk import DiskMeter, DiskWatch, WritableArea
from harness_evaluator.sandbox.memory import MemoryEvents, memory_events

_PR_SET_DUMPABLE, _PR_CAPBSET_DROP = 4, 24
# Marks a volume as ours, even if its build leaves it empty.
_FILLED = stat.S_ISVTX


async def provision(plan: Provision, stream: Stream) -> None:
    for volume in map(Path, plan.cached):
        # If the volume has been removed, the engine silently makes an empty one.
        if volume.stat().st_mode & _FILLED == 0 and not any(volume.iterdir()):
            raise FileNotFoundError("a cached volume has been removed from the engine. Run again to rebuild it")
    uid, gid = _agent(plan.home) if plan.user is None else _image_user(plan.user)
    _make_folders(plan, uid, gid)
    _keep_path_at_login()
    for volume in map(Path, plan.filling):
        volume.chmod(0o755 | _FILLED)
    for folder in plan.uploads:
        await _receive(stream, Path(folder))
    _become(uid, gid)
    for source, target in plan.copies:
        with files.opened(Path("/"), Path(target).resolve().parts[1:], create=True):
            if source:
                files.copy_tree(Path(source), Path(target))
            else:
                await _receive(stream, Path(target))


async def _receive(stream: Stream, folder: Path) -> None:
    with tempfile.TemporaryFile(dir="/tmp") as archive:
        await stream.receive_file(archive)
        unpack(archive, folder)


def _agent(home: str) -> tuple[int, int]:
    """Some programs ask the user database for the home folder. The first entry for an id is the one they get."""
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    for name, entry in {"passwd": f"agent:x:{AGENT}:{AGENT}::{home}:{shell}", "group": f"agent:x:{AGENT}:"}.items():
        table = Path("/etc", name)
        with suppress(OSError):
            table.write_bytes(f"{entry}\n".encode() + table.read_bytes())
    return AGENT, AGENT


def _image_user(name: str) -> tuple[int, int]:
    user, _, group = (name or "0").partition(":")
    uid = int(user) if user.isdigit() else pwd.getpwnam(user).pw_uid
    if group:
        return uid, int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    return uid, next((entry.pw_gid for entry in pwd.getpwall() if entry.pw_uid == uid), 0)


def _keep_path_at_login() -> None:
    """Some harnesses run their commands in a login shell, whose profile would drop the task's folders from PATH."""
    profile = Path("/etc/profile")
    with suppress(OSError):
        profile.write_bytes(b'inherited=$PATH\n%s\nPATH="$inherited:$PATH"; unset inherited\n' % profile.read_bytes())


def _make_folders(plan: Provision, uid: int, gid: int) -> None:
    mount_points = [Path(at) for at in plan.mount_points]
    on_the_way = {parent for at in mount_points for parent in at.parents}
    for _, target in plan.copies:
        _empty(Path(target), {*mount_points, *on_the_way})
    writable = [Path(folder) for folder in plan.folders]
    for folder in writable:
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, uid, gid)
    for folder in on_the_way - {*mount_points}:
        if any(folder.is_relative_to(top) for top in writable):
            with suppress(OSError):  # it may lie in a read-only mount
                os.chown(folder, uid, gid)


def _empty(folder: Path, kept: set[Path]) -> None:
    """A copy takes the place of what the image has there, as a mount would."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        if entry not in kept:
            files.remove(entry)


def _become(uid: int, gid: int) -> None:
    prctl = ctypes.CDLL(None).prctl
    if uid:
        for capability in range(64):
            prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability))
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    # Keeps commands of the same user out of this process's memory and descriptors.
    prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))


# When memory runs out, the kernel is to choose one of the command's processes, and not this one.
_LAUNCH = '{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; cd "$1" || exit 126; shift; unset OLDPWD; exec "$@"'
_MEMORY_GROUPS = (Path("/sys/fs/cgroup/memory.events"), Path("/sys/fs/cgroup/memory/memory.oom_control"))


class GuestCommands:
    def __init__(self) -> None:
        if os.getpid() != 1:
            raise RuntimeError("Only a container's first process may do this: it ends every other.")
        self.running: dict[int, asyncio.Future[int]] = {}
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    async def run(self, request: RunCommand, stream: Stream, meter: DiskMeter) -> None:
        loop, no_room = asyncio.get_running_loop(), asyncio.Event()
        events = _memory_events()
        watch = DiskWatch(meter, request.room, lambda: loop.call_soon_threadsafe(no_room.set))
        try:
            exit_code, was_stopped = await self._run(request, stream, no_room)
        finally:
            report = watch.finish()  # not in a thread: a daemon may have used up the process limit
        events = _memory_events().since(events, was_stopped=was_stopped)
        await stream.send(OUTCOME + json.dumps([exit_code, events, astuple(report)]).encode())

    async def _run(self, request: RunCommand, stream: Stream, no_room: asyncio.Event) -> tuple[int, bool]:
        """The exit code, and whether we had to stop the command."""
        pid, stdout, stderr = _spawn(request)
        exited = self.running[pid] = asyncio.get_running_loop().create_future()
        relays = [asyncio.create_task(_relay(*pair, stream)) for pair in ((stdout, STDOUT), (stderr, STDERR))]
        stops = [asyncio.create_task(_told_to_stop(stream)), asyncio.create_task(no_room.wait())]
        await asyncio.wait([exited, *stops], return_when=asyncio.FIRST_COMPLETED)
        was_stopped = not exited.done()
        for stop in stops:
            stop.cancel()
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        exit_code = await exited
        del self.running[pid]
        # We cannot tell which command started a daemon. So it lives while any runs, and may hold the pipes open.
        patience = 1 if self.running else None
        while not self.running and self._reap():
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            await asyncio.sleep(0.001)
        for relay in (await asyncio.wait(relays, timeout=patience))[1]:
            relay.cancel()
        return exit_code, was_stopped

    def _reap(self) -> bool:
        """Returns whether any process is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if (exited := self.running.get(ended[0])) and not exited.done():
                    code = os.waitstatus_to_exitcode(ended[1])
                    exited.set_result(code if code >= 0 else 128 - code)
        except ChildProcessError:
            return False
        return True


def _spawn(request: RunCommand) -> tuple[int, int, int]:
    """The process's id, and the pipes of its stdout and stderr."""
    (stdout, stdout_writer), (stderr, stderr_writer), (stdin, stdin_writer) = os.pipe(), os.pipe(), os.pipe()
    theirs = (stdin, stdout_writer, stderr_writer)
    spawn = functools.partial(
        os.posix_spawn,
        "/bin/sh",
        file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(theirs)],
        setsid=True,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )
    try:
        pid = spawn(["sh", "-c", _LAUNCH, "sh", request.cwd, *request.argv], request.env)
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        pid = spawn(["sh", "-c", "echo 'Argument list too long' >&2; exit 126"], {})  # what a shell reports
    finally:
        for fd in theirs:
            os.close(fd)
    os.set_blocking(stdin_writer, False)
    _feed(stdin_writer, memoryview(request.stdin))
    return pid, stdout, stderr


def _feed(pipe: int, rest: memoryview) -> None:
    loop = asyncio.get_running_loop()
    try:
        rest = rest[os.write(pipe, rest) :]
    except BrokenPipeError:
        rest = rest[:0]
    if rest:
        loop.add_writer(pipe, _feed, pipe, rest)
    else:
        loop.remove_writer(pipe)
        os.close(pipe)


async def _relay(fd: int, tag: bytes, stream: Stream) -> None:
    reader, pipe = asyncio.StreamReader(), os.fdopen(fd, "rb", 0)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        with suppress(Closed):
            while data := await reader.read(CHUNK - 1):
                await stream.send(tag + data)
    finally:
        transport.close()


async def _told_to_stop(stream: Stream) -> None:
    with suppress(Closed):
        await stream.receive()


def _memory_events() -> MemoryEvents:
    return memory_events(next((file.parent for file in _MEMORY_GROUPS if os.access(file, os.R_OK)), None))


_ROOT = Path("/")
# A changed file that is larger than this is left out of a diff by its size alone.
_HUGE_BYTES = 100 * 2**20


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
                self.meter = DiskMeter(_writable_area(request), request.disk_mb)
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
                        size_only = functools.partial(self._sends_size_only, request)
                        pack(_ROOT.joinpath(*request.parts), archive, size_only, request.omit)
                    await stream.send_file(archive)
            case FindUnchanged():
                paths = request.paths if files.is_folder(_ROOT, request.parts) else ()
                unchanged = self.meter.unchanged(_ROOT.joinpath(*request.parts), paths)
                await stream.send_file(io.BytesIO(bytes(path in unchanged for path in request.paths)))

    def _sends_size_only(self, request: Download, path: Path, size: int, total: int) -> bool:
        is_huge_change = size > _HUGE_BYTES and size != self.meter.first_size(str(path))
        return total > request.limit or (is_huge_change and total > request.room)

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


def _writable_area(plan: Provision) -> WritableArea:
    if plan.filling:
        return WritableArea(_ROOT, other_disks=[Path(folder) for folder in plan.filling])
    folders = [Path(folder) for folder in (*plan.folders, "/var/tmp")]
    return WritableArea(_ROOT, folders, private_disks=[Path("/dev/shm")], image=None if plan.user is None else _ROOT)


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
