"""One prompt to a harness: its own clock, its limits, and why it stopped, as the gateway's record tells it."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from harness_evaluator.adapters import AdapterResult, BaseAdapter
from harness_evaluator.adapters.command import ShellCommand
from harness_evaluator.gateway import ModelLease
from harness_evaluator.gateway.health import Health, Stop, Stretch
from harness_evaluator.records import Delay, LostTime, StopReason
from harness_evaluator.sandbox.base import NOT_RUNNABLE
from harness_evaluator.suspension import Stopwatch, now

SHORTEST_SECONDS = 0.01
GRACE_SECONDS = 2
"""How long a harness that the gateway has stopped gets to write its last events."""
STALLED_SECONDS = 120
"""How long past the time limit a silent call gets to end, and so to show whether it had stalled."""
CRASHED, DID_NOT_START = "The harness failed: ", "The harness did not start: "
"""The rest of a message that opens so is what the harness printed, which may quote its conversation."""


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


@dataclass(frozen=True, slots=True)
class PromptOutcome:
    prompt: str
    result: AdapterResult
    stop_reason: StopReason
    message: str
    seconds: float
    """Without `lost`."""
    lost: tuple[LostTime, ...] = ()
    in_doubt: bool = False
    """A custom command failed with no call. It may never need a model, so it counts as started if it did any work."""

    def given_work(self, worked: bool) -> "PromptOutcome":
        if not self.in_doubt:
            return self
        reason, message = _failure(self.result, started=worked)
        return replace(self, stop_reason=reason, message=message, in_doubt=False)


async def send_prompt(adapter: BaseAdapter, lease: ModelLease | None, prompt: str, limit: float) -> PromptOutcome:
    """Run an attached adapter for up to `limit` seconds of its own time. On return, all that it started is dead."""
    health = lease.health if lease else Health()
    clock = Clock(health)
    work = asyncio.create_task(adapter.run(prompt))
    halted = asyncio.create_task((lease.stopped if lease else asyncio.Event()).wait())
    try:
        # Both are settled before the harness is killed, which its calls would show as a failure of their own.
        at_limit = await _wait([work, halted], clock, health, limit)
        seconds, lost = clock.read()
        if not (work.done() or at_limit):
            await asyncio.wait([work], timeout=GRACE_SECONDS)
        while not work.done():  # an adapter may run several commands
            await adapter.session.box.kill()
            await asyncio.wait([work], timeout=0.25)
        result = work.result()
    finally:
        for task in (halted, work):
            if task.cancel():
                with suppress(asyncio.CancelledError):
                    await task
    reason, message = _why_it_stopped(adapter, lease, result, at_limit)
    if reason in (StopReason.CRASHED, StopReason.HARNESS_FAILED) and any(t.cause is Delay.SUSPENDED for t in lost):
        reason, message = StopReason.SUSPENDED, f"The run was suspended, which may be the cause. {message}"
    unexplained = reason in (StopReason.CRASHED, StopReason.HARNESS_FAILED) and not (lease and lease.calls)
    in_doubt = unexplained and isinstance(adapter, ShellCommand)
    return PromptOutcome(prompt, result, reason, message, min(seconds, limit), lost, in_doubt)


async def _wait(ends: list[asyncio.Task[Any]], clock: Clock, health: Health, limit: float) -> Stop | None:
    """Until one of `ends` is done, or else until the time is up, and then gives what that means."""
    while not any(end.done() for end in ends):
        left = limit - clock.read()[0]
        if left + health.seconds_in_doubt() <= 0:
            message = f"The harness was stopped at its limit of {limit:g} seconds."
            return health.fault() or (StopReason.TIME_LIMIT, message)
        if left < -STALLED_SECONDS and health.is_stalled:
            return StopReason.PROVIDER_OUTAGE, "The time ran out on a call that had fallen silent, and never ended."
        await asyncio.wait(ends, timeout=max(left, 0.05), return_when=asyncio.FIRST_COMPLETED)
    return None


def _why_it_stopped(
    adapter: BaseAdapter, lease: ModelLease | None, result: AdapterResult, at_limit: Stop | None
) -> Stop:
    if lease and lease.stop:
        return lease.stop
    if result.out_of_disk:
        return StopReason.DISK_LIMIT, "The harness was stopped, as it had filled its disk."
    if result.out_of_memory and (result.error or at_limit):
        return StopReason.MEMORY_LIMIT, "The harness ran out of memory."
    if at_limit:
        return at_limit
    # A harness that reports its usage reads its own events, and can be believed when it says that it finished.
    if lease and (fault := lease.health.fault(says_finished=result.usage is not None and not result.error)):
        return fault
    if result.turn_limit:
        return StopReason.TURN_LIMIT, "The harness reached its limit of turns."
    if not result.error:
        return StopReason.FINISHED, ""
    if lease and (overflow := lease.health.overflow()):
        return overflow
    if lease and lease.kept_inside and not lease.health.worked:
        return StopReason.HARNESS_FAILED, f"The harness did not start. {lease.kept_inside}"
    runnable = isinstance(adapter, ShellCommand) and result.exit_code not in NOT_RUNNABLE
    return _failure(result, started=runnable or bool(lease and lease.calls))


def _failure(result: AdapterResult, *, started: bool) -> tuple[StopReason, str]:
    if started:
        return StopReason.CRASHED, f"{CRASHED}{result.error}"
    return StopReason.HARNESS_FAILED, f"{DID_NOT_START}{result.error}"
