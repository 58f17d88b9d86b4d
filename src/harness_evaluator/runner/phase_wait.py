"""A later phase waits for its model where it stands, so that the phases before it are not paid for again."""

import asyncio
import time

from harness_evaluator.gateway import ModelLease
from harness_evaluator.records import Delay, LostTime, StopReason
from harness_evaluator.runner.turn import PromptOutcome
from harness_evaluator.suspension import Stopwatch

FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 60.0


class PhaseWait:
    def __init__(self, patience_seconds: float, paid_usd: float) -> None:
        self.lost: tuple[LostTime, ...] = ()
        self._patience, self._at_stake_usd = patience_seconds, paid_usd
        self._began, self._stopwatch, self._pause = time.time(), Stopwatch(), FIRST_PAUSE_SECONDS

    def goes_on_after(self, turn: PromptOutcome, lease: ModelLease) -> bool:
        """Not once the tries have cost more than the earlier phases, nor for an address that takes no connection."""
        self._at_stake_usd -= sum(call.spend_usd for call in lease.calls)
        unanswered = turn.stop_reason is StopReason.PROVIDER_OUTAGE and not lease.health.worked
        reached = any(call.status or call.spend_usd for call in lease.calls)
        return unanswered and reached and self._at_stake_usd >= 0 and self._stopwatch.seconds < self._patience

    async def pause(self) -> None:
        await asyncio.sleep(min(self._pause, self._patience - self._stopwatch.seconds))
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        self.lost = (LostTime(Delay.PROVIDER_ERROR, self._began, self._stopwatch.seconds),)
