"""Making a machine ready for cells."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.config import Limits, SandboxKind
from harness_evaluator.gateway import Gateway
from harness_evaluator.gateway.account import CallSink
from harness_evaluator.gateway.budget import Ledger
from harness_evaluator.runner.cell import Runner
from harness_evaluator.runner.shared_disk import SharedDiskRunner
from harness_evaluator.runner.site import Worker
from harness_evaluator.sandbox import choose
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.scripted import ScriptedProvider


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


@asynccontextmanager
async def start_runner(
    needs: WorkerRequirements, log: CallSink, budget: Ledger, note: Progress, warn: Callable[[str], None]
) -> AsyncIterator[SharedDiskRunner]:
    """Raises `InputError` if the machine has no such sandbox."""
    sandbox = await choose(needs.sandbox, needs.owner, needs.hidden, needs.images, note)
    note(f"Sandbox: {sandbox.name}")
    if needs.sandbox is SandboxKind.LOCAL:
        warn("`sandbox: local` has no isolation: agents can read and change your files, and use the network.")
    if unenforced := await sandbox.unenforced(needs.limits):
        warn(f"limits: {sandbox.name} cannot enforce {' and '.join(unenforced)} here. Results record that.")
    await sandbox.sweep()
    async with ScriptedProvider() as scripted, Gateway(log, budget) as gateway:
        yield SharedDiskRunner(Runner(Worker(sandbox, gateway, scripted, note)))
