"""Tests may have time-outs of their own, which run on while this process is suspended."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from harness_evaluator.errors import SandboxError
from harness_evaluator.suspension import Stopwatch

T = TypeVar("T")
TRIES = 3


class SuspendedError(SandboxError):
    def __init__(self) -> None:
        super().__init__(
            "This process was suspended while the tests ran, which may be why they did not pass. "
            "Try again, and keep the machine awake."
        )


async def unpaused(run: Callable[[], Awaitable[T]], passed: Callable[[T], bool] | None = None) -> T:
    """The result of a run that was not suspended, or that passed all the same."""
    for _ in range(TRIES):
        stopwatch = Stopwatch()
        result = await run()
        if not stopwatch.suspensions or (passed and passed(result)):
            return result
    raise SuspendedError
