"""One prompt to a harness: held to its limits, and judged from the gateway's record of it."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from harness_evaluator.adapters import AdapterResult, BaseAdapter
from harness_evaluator.adapters.command import ShellCommand
from harness_evaluator.gateway import Grant
from harness_evaluator.store.records import LostTime, StopReason

GRACE_SECONDS = 2
"""How long a harness that the gateway has stopped gets to write its last events."""
NOT_RUNNABLE = (126, 127)
"""What a shell exits with when it cannot run a command."""


@dataclass(frozen=True, slots=True)
class Turn:
    prompt: str
    result: AdapterResult
    stop_reason: StopReason
    message: str
    seconds: float
    """Without `lost`."""
    lost: tuple[LostTime, ...] = ()
    in_doubt: bool = False
    """A team's own command failed with no call. It may need no model, so its work tells whether it had started."""

    def given_work(self, worked: bool) -> "Turn":
        if not self.in_doubt:
            return self
        reason, message = _failure(self.result, started=worked)
        return replace(self, stop_reason=reason, message=message, in_doubt=False)


class _Clock:
    """The harness's own time, which stands still while its call waits for the budget."""

    def __init__(self, grant: Grant | None) -> None:
        self._grant = grant
        self._start = self._now()

    def _now(self) -> float:
        return time.monotonic() - (self._grant.waited_seconds if self._grant else 0.0)

    @property
    def seconds(self) -> float:
        return max(self._now() - self._start, 0.0)


async def take_turn(adapter: BaseAdapter, grant: Grant | None, prompt: str, limit: float) -> Turn:
    """Run an attached adapter for up to `limit` seconds. On return, all that it started is dead."""
    clock = _Clock(grant)
    work = asyncio.create_task(adapter.run(prompt))
    halted = asyncio.create_task((grant.stopped if grant else asyncio.Event()).wait())
    try:
        while not (work.done() or halted.done()) and (left := limit - clock.seconds) > 0:
            await asyncio.wait([work, halted], timeout=max(left, 0.05), return_when=asyncio.FIRST_COMPLETED)
        seconds, timed_out = clock.seconds, not (work.done() or halted.done())
        if not (work.done() or timed_out):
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
    reason, message = _why_it_stopped(adapter, grant, result, limit if timed_out else None)
    unexplained = reason in (StopReason.CRASHED, StopReason.HARNESS_FAILED) and not (grant and grant.calls)
    return Turn(prompt, result, reason, message, seconds, in_doubt=unexplained and isinstance(adapter, ShellCommand))


def _why_it_stopped(
    adapter: BaseAdapter, grant: Grant | None, result: AdapterResult, passed_limit: float | None
) -> tuple[StopReason, str]:
    if grant and grant.stop:
        return grant.stop
    if result.out_of_disk:
        return StopReason.DISK_LIMIT, "The harness was stopped, as it had filled its disk."
    if result.out_of_memory and (result.error or passed_limit):
        return StopReason.MEMORY_LIMIT, "The harness ran out of memory."
    # A harness that reports its usage reads its own events, and can be believed when it says that it finished.
    believed = result.usage is not None and not result.error and passed_limit is None
    if grant and not believed and (fault := grant.health.fault(passed_limit)):
        return fault
    if passed_limit is not None:
        return StopReason.TIME_LIMIT, f"The harness was stopped at its limit of {passed_limit:g} seconds."
    if result.turn_limit:
        return StopReason.TURN_LIMIT, "The harness reached its limit of turns."
    if not result.error:
        return StopReason.FINISHED, ""
    if grant and (overflow := grant.health.overflow()):
        return overflow
    runnable = isinstance(adapter, ShellCommand) and result.exit_code not in NOT_RUNNABLE
    return _failure(result, started=runnable or bool(grant and grant.calls))


def _failure(result: AdapterResult, *, started: bool) -> tuple[StopReason, str]:
    if started:
        return StopReason.CRASHED, f"The harness failed: {result.error}"
    return StopReason.HARNESS_FAILED, f"The harness did not start: {result.error}"
