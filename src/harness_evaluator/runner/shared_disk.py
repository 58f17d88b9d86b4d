"""Cells on one machine share its disk."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.errors import StoreError
from harness_evaluator.records import Attempt
from harness_evaluator.runner.cell import Runner
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import DiskFullError


class SharedDiskRunner:
    """A cell that has met a full disk has the machine to itself from then on.

    No neighbour can then disturb it. If the disk fills again, either its own box did that, or no box did.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._disturbed: set[str] = set()
        self._queue, self._idle, self._sharing = asyncio.Lock(), asyncio.Event(), 0
        self._idle.set()

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        return await self._runner.release_of(harness, model)

    async def work(self, job: Job) -> Attempt:
        return await self._in_turn(job, partial(self._runner.work, job))

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        return await self._in_turn(job, partial(self._runner.grade, job, attempt))

    async def _in_turn(self, job: Job, step: Callable[[], Awaitable[Attempt]]) -> Attempt:
        alone = job.cell.id in self._disturbed
        async with self._alone() if alone else self._among_others():
            try:
                return await step()
            except DiskFullError as error:
                if alone:
                    raise StoreError(str(error)) from error.__cause__  # a plain one, which a cluster can send back
                self._disturbed.add(job.cell.id)
                return error.attempt

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        async with self._queue:
            await self._idle.wait()
            yield

    @asynccontextmanager
    async def _among_others(self) -> AsyncIterator[None]:
        async with self._queue:
            self._sharing += 1
            self._idle.clear()
        try:
            yield
        finally:
            self._sharing -= 1
            if not self._sharing:
                self._idle.set()
