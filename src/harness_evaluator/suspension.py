"""When this process stood still, as after Ctrl-Z or on a sleeping laptop, and a clock that leaves that out."""

import asyncio
import threading
import time
from collections.abc import Iterable
from functools import cache
from typing import Any

TICK_SECONDS = 0.1
SHORTEST_SECONDS = 1.5
"""A shorter gap between two ticks may be no more than a busy machine."""


def now() -> float:
    """Monotonic seconds. Unlike `time.monotonic`, they go on while the machine sleeps, so that a sleep shows."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class _Watch:
    """Ticks in a thread, which a busy event loop does not hold up."""

    def __init__(self) -> None:
        self._gaps: list[tuple[float, float]] = []
        self._last_tick, self._lock = now(), threading.Lock()
        threading.Thread(target=self._keep_ticking, name="suspension", daemon=True).start()

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            self.gaps_since(now())

    def gaps_since(self, start: float) -> list[tuple[float, float]]:
        """It ticks too, as the caller may wake before the thread does."""
        with self._lock:
            before, self._last_tick = self._last_tick, now()
            if self._last_tick - before > SHORTEST_SECONDS:
                self._gaps.append((before, self._last_tick))
            return [(max(began, start), ended) for began, ended in self._gaps if ended > start]


_watch = cache(_Watch)


class Stopwatch:
    """Runs from when it is made, and stands still while this process does."""

    def __init__(self) -> None:
        self._watch, self.start = _watch(), now()

    @property
    def suspensions(self) -> list[tuple[float, float]]:
        """The start and the end of each, by `now`."""
        return self._watch.gaps_since(self.start)

    @property
    def seconds(self) -> float:
        passed = now() - self.start
        return max(passed - sum(end - start for start, end in self.suspensions), 0.0)

    async def wait(self, ends: Iterable[asyncio.Future[Any]], limit: float | None) -> bool:
        """Whether one of the futures is done before the stopwatch reaches `limit`."""
        waiting = list(ends)
        while not any(end.done() for end in waiting):
            left = None if limit is None else limit - self.seconds
            if left is not None and left <= 0:
                return False
            await asyncio.wait(waiting, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        return True
