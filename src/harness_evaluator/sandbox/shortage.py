"""Decides whether a shortage of disk or memory was a box's own doing. If it was not, its command has no result."""

import errno
import os
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import Completed
from harness_evaluator.sandbox.disk import DiskReport
from harness_evaluator.sandbox.memory import MemoryEvents
from harness_evaluator.sandbox.space import Space
from harness_evaluator.wording import count

_NO_SPACE = os.strerror(errno.ENOSPC)


class SharedDisk:
    """The disk that holds the boxes of one sandbox."""

    def __init__(self, name: str, count_boxes: Callable[[], Awaitable[int]]) -> None:
        """`count_boxes` counts those of every process."""
        self._name, self._count_boxes = name, count_boxes
        self.room = Space()
        """The most that has been free since it last held no box."""
        self._open = self._opened = 0
        self._has_been_full = False

    @contextmanager
    def holding_a_box(self) -> Iterator[None]:
        if not self._open:
            self.room = Space()
        self._open += 1
        self._opened += 1
        try:
            yield
        finally:
            self._open -= 1

    def saw_free(self, free: Space) -> None:
        self.room = self.room.most(free)

    def begin_command(self) -> Callable[[Completed, DiskReport], Awaitable[Completed]]:
        """Gives the function that judges how the command ended.

        That raises `SandboxError`, caused by ENOSPC, if the command may have met a disk that something else had filled.
        """
        began_alone, opened = self._open == 1, self._opened

        async def judge(done: Completed, report: DiskReport) -> Completed:
            alone = began_alone and opened == self._opened
            # Any program can print this message. So it never blames a box by itself, and at most causes another try.
            complains = report.was_tight and _NO_SPACE.lower() in (done.stdout + done.stderr).lower()
            was_full = report.was_full or (report.may_have_been_full and complains)
            in_doubt = not alone and (report.may_have_been_full or complains)
            # Another program may have filled the disk briefly. Without a count that proves it, blame only a repeat.
            suspect = alone and self._has_been_full and was_full and report.has_room_again
            self._has_been_full |= was_full or in_doubt or report.filled
            if report.filled or (suspect and await self._count_boxes() <= 1):
                return _out_of_disk(done, report.trimmed)
            if was_full or in_doubt:
                cause = OSError(errno.ENOSPC, _NO_SPACE, self._name)
                raise SandboxError(str(cause)) from cause
            return done

        return judge


def _out_of_disk(done: Completed, trimmed: int) -> Completed:
    note = f"\n[{count(trimmed, 'file')} removed or cut back, to free the disk]\n" if trimmed else ""
    return replace(done, out_of_disk=True, stderr=done.stderr + note)


def blame_memory(done: Completed, events: MemoryEvents) -> Completed:
    """Raises `SandboxError` if a process was killed while its box was under its own limit."""
    was_killed = done.exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL)
    if (events.kills and not events.at_limit) or (events.machine_kills and was_killed):
        raise SandboxError(
            "The machine ran out of memory, and killed a process of this box. "
            "Lower `parallel_runs` or `limits.memory_mb`."
        )
    return replace(done, out_of_memory=bool(events.kills))
