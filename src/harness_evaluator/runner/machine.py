"""Starts a machine's sandbox and gateway, and lets its cells share one disk."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness_evaluator.adapters import create_adapter
from harness_evaluator.agent.agent import Worker
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import DiskFullError
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.config import HarnessSpec, Limits, ModelSpec, Network, SandboxKind
from harness_evaluator.errors import StoreError
from harness_evaluator.gateway import Gateway
from harness_evaluator.gateway.budget import Ledger
from harness_evaluator.gateway.lease import CallSink
from harness_evaluator.records import Attempt
from harness_evaluator.runner.arm_check import ArmCheck, check_arm
from harness_evaluator.runner.attempt import grade, work
from harness_evaluator.runner.capacity import Capacity
from harness_evaluator.sandbox import choose
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.scripted import ScriptedProvider


class Runner:
    """Runs cells on this machine. Neither `work` nor `grade` raises for a fault that touches only its own cell.

    A cell that has met a full disk runs alone from then on. If the disk fills again, no other cell's box did that.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker, self.capacity = worker, Capacity()
        self._met_full_disk: set[str] = set()
        self._queue, self._idle, self._sharing = asyncio.Lock(), asyncio.Event(), 0
        self._idle.set()

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        """Install the harness, and give the release that its `version` stands for."""
        prepared = self._worker.prepared
        return (await create_adapter(harness, model).prepare(prepared.sandbox, None, prepared.on_progress)).version

    async def check_arm(self, job: Job) -> ArmCheck:
        return await check_arm(self._worker, job)

    async def work(self, job: Job) -> Attempt:
        return await self._in_turn(job, partial(work, self._worker, job))

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        return await self._in_turn(job, partial(grade, self._worker, job, attempt))

    async def _in_turn(self, job: Job, step: Callable[[], Awaitable[Attempt]]) -> Attempt:
        alone = job.cell.id in self._met_full_disk
        async with self._alone() if alone else self._among_others():
            try:
                return await step()
            except DiskFullError as error:
                if alone:
                    raise StoreError(str(error)) from error.__cause__  # a plain one, which a cluster can send back
                self._met_full_disk.add(job.cell.id)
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


@dataclass(frozen=True, slots=True)
class WorkerRequirements:
    """What a run asks of a machine."""

    sandbox: SandboxKind
    owner: str
    """Names the run's boxes, so that those of a killed process can be found."""
    hidden: tuple[Path, ...]
    images: bool
    limits: Limits
    """Those that the run file names. A default that cannot be enforced is only recorded."""
    network: Network


@asynccontextmanager
async def start_runner(
    needs: WorkerRequirements, log: CallSink, budget: Ledger, note: Progress, warn: Callable[[str], None]
) -> AsyncIterator[Runner]:
    """Raises `InputError` if the machine has no such sandbox."""
    sandbox = await choose(needs.sandbox, needs.owner, needs.hidden, needs.images, note)
    note(f"Sandbox: {sandbox.name}")
    if needs.sandbox is SandboxKind.LOCAL:
        warn("`sandbox: local` has no isolation: agents can read and change your files, and use the network.")
    if unenforced := await sandbox.unenforced(needs.limits):
        warn(f"limits: {sandbox.name} cannot enforce {' and '.join(unenforced)} here. Results record that.")
    await sandbox.sweep()
    async with ScriptedProvider() as scripted, Gateway(log, budget) as gateway:
        yield Runner(Worker(Preparation(sandbox, note, needs.network), gateway, scripted))
