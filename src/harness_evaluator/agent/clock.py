"""The harness's own time, which stands still while the provider, the budget or our own process holds it up."""

import time
from collections.abc import Iterable

from harness_evaluator.gateway.health import Health
from harness_evaluator.gateway.timing import Stretch
from harness_evaluator.records import Delay, LostTime
from harness_evaluator.suspension import Stopwatch, now

SHORTEST_SECONDS = 0.01


class Clock:
    def __init__(self, health: Health) -> None:
        self._health, self._stopwatch = health, Stopwatch()

    def read(self) -> tuple[float, tuple[LostTime, ...]]:
        """The harness's seconds so far, and the rest of the time since the clock was made."""
        start, suspensions = self._stopwatch.start, self._stopwatch.suspensions
        lost = [(stretch, Delay.SUSPENDED) for stretch in suspensions]
        taken = [(0.0, start), *suspensions, *self._health.progress()]
        for cause, stretches in self._health.delays().items():
            long_enough = [(began, ended) for began, ended in stretches if ended - began >= SHORTEST_SECONDS]
            lost += [(stretch, cause) for stretch in _without(long_enough, taken)]
            taken += long_enough
        to_unix = time.time() - now()
        records = tuple(LostTime(cause, began + to_unix, ended - began) for (began, ended), cause in sorted(lost))
        return max(now() - start - sum(record.seconds for record in records), 0.0), records


def _without(stretches: Iterable[Stretch], others: Iterable[Stretch]) -> list[Stretch]:
    """The time that some of `stretches` covers, and none of `others`."""
    edges = [(at, step, 0) for stretch in stretches for at, step in zip(stretch, (1, -1), strict=True)]
    edges += [(at, 0, step) for stretch in others for at, step in zip(stretch, (1, -1), strict=True)]
    left: list[Stretch] = []
    wanted = unwanted = 0
    previous = 0.0
    for at, wanted_step, unwanted_step in sorted(edges):
        if wanted and not unwanted and at > previous:
            left.append((left.pop()[0] if left and left[-1][1] == previous else previous, at))
        wanted, unwanted, previous = wanted + wanted_step, unwanted + unwanted_step, at
    return left
