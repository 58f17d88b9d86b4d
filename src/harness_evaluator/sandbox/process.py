"""Runs a command in a box: starts it, caps its time and output, and kills all that it started."""

import asyncio
import errno
import os
import re
import shlex
import signal
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness_evaluator.concurrency import uninterrupted
from harness_evaluator.errors import InputError, SandboxError
from harness_evaluator.sandbox.base import MAX_OUTPUT_BYTES, Command, Completed
from harness_evaluator.suspension import Stopwatch

MAX_LINE_BYTES = 16 * 2**20


class _Capped:
    """The head and the tail of a stream."""

    def __init__(self) -> None:
        self.kept = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.total += len(data)
        self.kept += data
        if len(self.kept) > 2 * MAX_OUTPUT_BYTES:
            del self.kept[MAX_OUTPUT_BYTES // 2 : -MAX_OUTPUT_BYTES // 2]

    def text(self) -> str:
        if self.total <= MAX_OUTPUT_BYTES:
            return self.kept.decode(errors="replace")
        half = MAX_OUTPUT_BYTES // 2
        marker = f"\n[... {self.total - 2 * half:,} bytes left out ...]\n".encode()
        return (self.kept[:half] + marker + self.kept[-half:]).decode(errors="replace")


class CommandOutput:
    """Caps both streams, and gives `on_line` each line of stdout, cut at `MAX_LINE_BYTES`."""

    def __init__(self, on_line: Callable[[bytes], None] | None) -> None:
        self.stdout, self.stderr = _Capped(), _Capped()
        self.on_line, self.partial = on_line, bytearray()
        self.failed: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Completes if `on_line` raises."""

    def add_stdout(self, data: bytes) -> None:
        self.stdout.add(data)
        self._split(data)

    def end_stdout(self) -> None:
        if self.partial:
            self._split(b"\n")

    def check(self) -> None:
        if self.failed.done():
            raise self.failed.result()

    def _split(self, data: bytes) -> None:
        if not self.on_line or self.failed.done():
            return
        first, *rest = data.split(b"\n")
        self.partial += first[: MAX_LINE_BYTES - len(self.partial)]
        if rest:
            lines, self.partial = [bytes(self.partial), *rest[:-1]], bytearray(rest[-1])
            try:
                for line in lines:
                    self.on_line(line)
            except Exception as error:  # noqa: BLE001 - `check` raises it; the event loop would only log it
                self.failed.set_result(error)


# The first line of stdin says what to run, which keeps the box's variables off every command line of the host,
# and out of the environment of the program that enters the box.
SHELL = ("/bin/sh", "-c", "newline='\n'; IFS= read -r script && eval \"$script\"", "sh")
# Printed just before the command starts. Without it, an exit code is the sandbox's and not the command's.
STARTED = "<harness-evaluator:started>"
PATIENCE_SECONDS = 120
# When memory runs out, the kernel is to choose a process of a box, and not ours.
_PREFER_FOR_OOM_KILL = "echo 1000 >/proc/self/oom_score_adj"


def refuse_nul(*texts: str) -> None:
    if any("\0" in text for text in texts):
        raise InputError("An argument, a variable or a file name holds a NUL character. Remove it.")


def _script_line(script: str) -> bytes:
    """What `SHELL` reads. Any newline must be inside single quotes, as `shlex` leaves it."""
    refuse_nul(script)
    return os.fsencode(script.replace("\n", "'\"$newline\"'")) + b"\n"


def _launch_script(command: Command) -> str:
    steps = [f"export {shlex.quote(f'{name}={value}')}" for name, value in command.env.items()]
    steps += [f'export PATH={shlex.quote(folder)}:"$PATH"' for folder in reversed(command.path)]
    # If this write fails, the host died before the box was tied to it, and the box must end by itself.
    steps += [f"printf {shlex.quote(STARTED)} >&2 || exit"]
    steps += [f"cd {shlex.quote(command.cwd)} || exit 126", "unset OLDPWD"]
    # The shell stays, to collect orphans. Its own messages, such as "Killed", are no part of the output.
    steps += ["exec 3>&2 2>/dev/null", f"({_PREFER_FOR_OOM_KILL}; exec 2>&3 3>&-; exec {shlex.join(command.argv)})"]
    return "; ".join([*steps, "exit"])


def fault(message: str) -> SandboxError:
    """The error for a program's message. If the disk was full, its cause is ENOSPC, which a run looks for."""
    error = SandboxError(message.strip())
    if "no space left on device" in message.lower():
        error.__cause__ = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return error


async def ask(argv: Sequence[str], *, timeout: float | None = PATIENCE_SECONDS) -> str:
    """The output of one of the host's own programs."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        async with asyncio.timeout(timeout):
            stdout, stderr = await process.communicate()
    except TimeoutError:
        raise SandboxError(f"`{shlex.join(argv[:2])}` gave no answer in {timeout:g} seconds.") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise fault(f"`{shlex.join(argv[:2])}` failed: {(stderr or stdout)[-2000:].decode(errors='replace').strip()}")
    return stdout.decode(errors="replace")


class _Process(asyncio.SubprocessProtocol):
    """Reports the exit apart from the end of output, since a daemon can keep the pipes open for ever."""

    def __init__(self, on_line: Callable[[bytes], None] | None) -> None:
        self.output, self.preamble = CommandOutput(on_line), b""
        loop = asyncio.get_running_loop()
        self.started, self.exited, self.drained = (loop.create_future() for _ in range(3))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.output.add_stdout(data)
        elif self.started.done():
            self.output.stderr.add(data)
        else:
            self.preamble, marker, rest = (self.preamble + data).partition(STARTED.encode())
            if marker:
                self.started.set_result(None)
                self.output.stderr.add(rest)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.output.end_stdout()

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


@dataclass(frozen=True, slots=True)
class Launcher:
    """How one command gets into a box, and how all that it started is ended."""

    argv: Sequence[str]
    """Ends by running `SHELL` in the box."""
    env: Mapping[str, str]
    end: Callable[[int, bool], Awaitable[None]]
    """Given the id of the process that runs `argv`, and whether it has exited."""
    fds: Sequence[int] = ()


class KillableBox:
    """The part of a box that knows its commands in progress."""

    def __init__(self) -> None:
        self._running: set[asyncio.Future[None]] = set()

    @contextmanager
    def track_command(self) -> Iterator[asyncio.Future[None]]:
        """Yields a future that `kill` completes. Enter it before the first `await`, or a kill may pass unseen."""
        killed = asyncio.get_running_loop().create_future()
        self._running.add(killed)
        try:
            yield killed
        finally:
            self._running.remove(killed)

    async def kill(self) -> None:
        await asyncio.sleep(0)  # a task that was created to run a command may not have had its first turn
        for killed in self._running:
            complete(killed)


def complete(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def supervise(launcher: Launcher, command: Command, killed: asyncio.Future[None]) -> Completed:
    stdin = _script_line(_launch_script(command)) + command.stdin
    stopwatch = Stopwatch()
    transport, process = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Process(command.on_line),
        *launcher.argv,
        env=launcher.env,
        pass_fds=launcher.fds,
        start_new_session=True,
    )
    output = process.output
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.write_eof()
        in_time = await stopwatch.wait([process.exited, output.failed, killed], command.timeout)
        seconds = stopwatch.seconds
    finally:
        await uninterrupted(_finish(launcher, transport, process))
    output.check()
    exit_code = transport.get_returncode()
    if not process.started.done() or exit_code is None:
        complaint = (process.preamble.decode(errors="replace") + output.stdout.text())[-2000:]
        raise fault(f"The sandbox could not run a command: {complaint or f'exit code {exit_code}'}")
    return Completed(exit_code, output.stdout.text(), output.stderr.text(), seconds, timed_out=not in_time)


async def _finish(launcher: Launcher, transport: asyncio.SubprocessTransport, process: _Process) -> None:
    try:
        # A command that is still on its way in would start after the killing.
        either = [process.started, process.exited]
        await asyncio.wait(either, timeout=PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        await launcher.end(transport.get_pid(), process.exited.done())
        await asyncio.wait([process.exited], timeout=PATIENCE_SECONDS)
        await asyncio.wait([process.drained], timeout=5)
    finally:
        transport.close()


async def kill_matching(fact: Literal["environ", "cmdline"], pattern: str) -> None:
    """Until none is left. It finds none on macOS, which has no /proc."""
    wanted = re.compile(os.fsencode(pattern), re.DOTALL)
    while _kill_once(fact, wanted):
        await asyncio.sleep(0.005)


def _kill_once(fact: str, wanted: re.Pattern[bytes]) -> bool:
    found = False
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if wanted.search((process / fact).read_bytes()):
                os.kill(int(process.name), signal.SIGKILL)
                found = True
    return found
