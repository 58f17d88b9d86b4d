"""What cells share, made once by whichever needs it first, and again if it is found damaged."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from functools import partial
from typing import TypeVar

from harness_evaluator.adapters import Toolchain, create_adapter
from harness_evaluator.concurrency import Once
from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator import swe
from harness_evaluator.runner.instructions import read_instructions
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import HarnessError
from harness_evaluator.sandbox import BoxSpec, Sandbox
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.tasks.bundles.stage import BundleEnvironment
from harness_evaluator.tasks.cached import DamagedError, are_intact
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot

T = TypeVar("T")
Prepared = Snapshot | BundleEnvironment | Toolchain
_TRIES = 3


class Preparation:
    def __init__(self, sandbox: Sandbox, on_progress: Progress = quiet) -> None:
        self.sandbox, self.on_progress, self.once = sandbox, on_progress, Once()
        self.in_doubt: set[str] = set()
        """Tasks whose control was broken when it last ran, and whose work cannot be kept for grading later."""

    async def check(self, made: Prepared) -> bool:
        """Whether it is intact. If not, whoever asks for it next gets a new one."""
        if await (
            are_intact(self.sandbox, made.mounts) if isinstance(made, Toolchain) else made.is_intact(self.sandbox)
        ):
            return True
        if self.once.forget(made):
            self.on_progress(f"The cached files of {_name_of(made)} are damaged, and will be made again.")
        return False

    async def with_snapshot(self, task: TaskSpec, image: str | None, use: Callable[[Snapshot], Awaitable[T]]) -> T:
        """If `use` fails and the snapshot is damaged, it is tried with a new one."""
        for _ in range(_TRIES):
            snapshot = await self.snapshot(task, image)
            try:
                return await use(snapshot)
            except (SetupError, SandboxError, OSError):
                if await self.check(snapshot):
                    raise
        raise DamagedError(task.id)

    async def snapshot(self, task: TaskSpec, image: str | None) -> Snapshot:
        prepare = partial(prepare_snapshot, self.sandbox, task, image, self.on_progress)
        return await self.once(("snapshot", task.id, image), prepare)

    async def expected_tests(self, snapshot: Snapshot) -> swe.ExpectedTests:
        async def derive() -> swe.ExpectedTests:
            expected = await swe.expected_tests(self.sandbox, snapshot)
            if not expected.fail_to_pass:
                self.on_progress(
                    f"Task {snapshot.task.id} has no test that fails before the work, so any edit may pass."
                )
            return expected

        return await self.once(("tests", _identity(snapshot)), derive)

    async def toolchain(self, job: Job, image: str | None) -> Toolchain:
        def install() -> Awaitable[Toolchain]:
            return create_adapter(job.harness, job.implementer.model).prepare(self.sandbox, image, self.on_progress)

        try:
            return await self.once(("toolchain", job.harness.name, image), install)
        except SetupError as error:
            raise HarnessError(str(error)) from error.__cause__

    async def instructions(self, snapshot: Snapshot) -> Mapping[str, str]:
        async def read() -> Mapping[str, str]:
            async with self.sandbox.open(BoxSpec(image=snapshot.image, mounts=snapshot.mounts)) as box:
                return await read_instructions(box, snapshot.cwd)

        return await self.once(("instructions", _identity(snapshot)), read)


def _identity(snapshot: Snapshot) -> Hashable:
    """What was learned from a damaged snapshot is not kept for the one that replaces it."""
    return snapshot.task.id, snapshot.image, snapshot.tree.cached, snapshot.tools


def _name_of(made: Prepared) -> str:
    if isinstance(made, Toolchain):
        return "a harness"
    return f"task {made.task.id if isinstance(made, Snapshot) else made.bundle.manifest.task_id}"
