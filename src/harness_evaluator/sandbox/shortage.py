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
        """Gives the function that judges how the command ended. It raises as `_blame_disk` does."""
        began_alone, opened = self._open == 1, self._opened

        async def judge(done: Completed, report: DiskReport) -> Completed:
            alone = began_alone and opened == self._opened
            if alone and report.was_full and not report.filled:
                alone = await self._count_boxes() <= 1
            return _blame_disk(done, report, self._name, alone=alone)

        return judge


def _blame_disk(done: Completed, report: DiskReport, disk: str, *, alone: bool) -> Completed:
    """Raises `SandboxError`, caused by ENOSPC, if the command may have met a disk that something else had filled."""
    # Anything can print these words, so they only ever back up what was measured, or ask for another try.
    complained = report.was_tight and any(_NO_SPACE.lower() in text.lower() for text in (done.stdout, done.stderr))
    was_full = report.was_full or (report.may_have_been_full and complained)
    # The space came back when the command ended: it had deleted its files, or they had no names.
    if report.filled or (was_full and alone and report.has_room_again):
        note = f"\n[{count(report.trimmed, 'file')} removed or cut back, to free the disk]\n" if report.trimmed else ""
        return replace(done, out_of_disk=True, stderr=done.stderr + note)
    if was_full or (not alone and (complained or report.may_have_been_full)):
        cause = OSError(errno.ENOSPC, _NO_SPACE, disk)
        raise SandboxError(str(cause)) from cause
    return done


def blame_memory(done: Completed, events: MemoryEvents) -> Completed:
    """Raises `SandboxError` if a process was killed while its box was under its own limit."""
    was_killed = done.exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL)
    if (events.kills and not events.at_limit) or (events.machine_kills and was_killed):
        raise SandboxError(
            "The machine ran out of memory, and killed a process of this box. "
            "Lower `parallel_runs` or `limits.memory_mb`."
        )
    return replace(done, out_of_memory=bool(events.kills))
