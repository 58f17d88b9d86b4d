"""What cells share, made once by whichever needs it first."""

from collections.abc import Awaitable, Mapping
from functools import partial

from harness_evaluator.adapters import Toolchain, create_adapter
from harness_evaluator.concurrency import Once
from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.evaluator import swe
from harness_evaluator.runner.instructions import read_instructions
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import HarnessError
from harness_evaluator.sandbox import BoxSpec, Sandbox
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot


class Preparation:
    def __init__(self, sandbox: Sandbox, on_progress: Progress = quiet) -> None:
        self.sandbox, self.on_progress, self.once = sandbox, on_progress, Once()

    async def snapshot(self, task: TaskSpec, image: str | None) -> Snapshot:
        prepare = partial(prepare_snapshot, self.sandbox, task, image, self.on_progress)
        return await self.once(("snapshot", task.id, image), prepare)

    async def expected_tests(self, task: TaskSpec, image: str | None) -> swe.ExpectedTests:
        async def derive() -> swe.ExpectedTests:
            expected = await swe.expected_tests(self.sandbox, await self.snapshot(task, image))
            if not expected.fail_to_pass:
                self.on_progress(f"Task {task.id} has no test that fails before the work, so any edit may pass.")
            return expected

        return await self.once(("tests", task.id, image), derive)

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

        return await self.once(("instructions", snapshot.task.id, snapshot.image), read)
