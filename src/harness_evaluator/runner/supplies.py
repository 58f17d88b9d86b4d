"""What one attempt takes from the cache, and what follows when some of it turns out to be damaged."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from harness_evaluator.errors import SandboxError
from harness_evaluator.records import Attempt, ExitClass, StopReason
from harness_evaluator.runner.outcomes import OUTCOMES, stopped
from harness_evaluator.runner.preparation import Preparation, Prepared

T = TypeVar("T", bound=Prepared)

DAMAGED = (
    "The task's files, its environment or the harness's installation were damaged in the cache during this attempt. "
    "They are made again, and the work is done again."
)
_MAY_BE_DAMAGE = (
    StopReason.SETUP_FAILED,
    StopReason.HARNESS_FAILED,
    StopReason.SANDBOX_FAULT,
    StopReason.INTERNAL_ERROR,
)


@dataclass(slots=True)
class Supplies:
    prepared: Preparation
    is_paid: bool
    """The harness calls a model. One that does not can be run again for nothing, so it is spared the first look."""
    damaged: bool = False
    _taken: list[Prepared] = field(default_factory=list)

    async def take(self, get: Callable[[], Awaitable[T]]) -> T:
        """`get` asks the preparation for something. What is damaged is made again before any work is paid for."""
        made = await get()
        if self.is_paid and not await self.prepared.check(made):
            made = await get()
        self._taken.append(made)
        return made

    async def check(self) -> bool:
        """Whether all that is in use is intact. If not, it must be taken again."""
        intact = all([await self.prepared.check(made) for made in self._taken])
        if not intact:
            self.damaged, self._taken = True, []
        return intact

    async def settle(self, attempt: Attempt) -> Attempt:
        """The attempt as it is, unless damage may be why it did not pass."""
        reason = attempt.stop_reason
        could_be = attempt.awaits_grading or OUTCOMES[reason].graded or reason in _MAY_BE_DAMAGE
        if attempt.exit_class is ExitClass.PASS or not could_be:
            return attempt
        try:
            await self.check()
        except SandboxError as error:
            return without_result(attempt, str(error))
        return without_result(attempt, DAMAGED) if self.damaged else attempt


def without_result(attempt: Attempt, message: str) -> Attempt:
    """Its work is not graded again, but done again."""
    return stopped(replace(attempt, verdict=None, awaits_grading=False), StopReason.SANDBOX_FAULT, message)
