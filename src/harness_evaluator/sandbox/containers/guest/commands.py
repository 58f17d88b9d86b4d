"""Runs commands as a container's first process, which inherits every orphan and which no command can kill."""

import asyncio
import errno
import functools
import json
import os
import signal
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from harness_evaluator.sandbox.containers.guest.channel import CHUNK, Closed, Stream
from harness_evaluator.sandbox.containers.guest.requests import OUTCOME, STDERR, STDOUT, RunCommand
from harness_evaluator.sandbox.disk import DiskMeter, DiskWatch
from harness_evaluator.sandbox.memory import MemoryEvents, memory_events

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
            report = watch.finish()  # not in a thread, for which a daemon may have left no process id
        events = _memory_events().since(events)
        if was_stopped:
            events = events._replace(machine_kills=0)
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
        # Nothing tells whose a daemon is. While another command runs it is spared, and may hold the pipes open.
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
        pid = spawn(["sh", "-c", "echo 'Argument list too long' >&2; exit 126"], {})  # as a shell would have it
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
