"""Grading work that was done outside a run. Its folder is only read, and nothing in it runs outside a sandbox."""

import asyncio
from copy import copy
from math import ceil
from pathlib import Path

from harness_evaluator.concurrency import run_blocking
from harness_evaluator.config import Limits, Rubric, SandboxKind, TaskSpec
from harness_evaluator.evaluator.open_ended.control import check_structure
from harness_evaluator.evaluator.open_ended.grading import OpenEndedResult, conclude, unjudged
from harness_evaluator.evaluator.open_ended.judge import FrozenJudge
from harness_evaluator.evaluator.open_ended.rubric import rubric_of
from harness_evaluator.evaluator.open_ended.structure import StructuralCheckResult
from harness_evaluator.sandbox import Sandbox, choose
from harness_evaluator.tasks.workdir import read_workdir


class StructuralChecker:
    """Checks that the expected files exist, that the source parses, and that the test command passes."""

    def __init__(self, sandbox: SandboxKind | str = SandboxKind.AUTO) -> None:
        self.sandbox = SandboxKind.parse(sandbox)

    def check(self, task: TaskSpec, workdir: str | Path) -> StructuralCheckResult:
        return run_blocking(self._check(task, Path(workdir)))

    async def _check(self, task: TaskSpec, workdir: Path) -> StructuralCheckResult:
        sandbox = await _sandbox_for(task, self.sandbox)
        snapshot, change = await read_workdir(sandbox, task, workdir)
        return await check_structure(sandbox, snapshot, change, Limits(), every_file=not task.repo_url)


class OpenEndedEvaluator:
    """Structural checks and a judge. With no `rubric`, a task is scored by its own, or else by `DEFAULT_RUBRIC`."""

    def __init__(
        self,
        rubric: Rubric | None = None,
        judge: FrozenJudge | None = None,
        structural_checker: StructuralChecker | None = None,
        gateway_url: str | None = None,
    ) -> None:
        self.rubric = rubric
        self.judge = judge or FrozenJudge(gateway_url=gateway_url)
        self.structural_checker = structural_checker or StructuralChecker()
        if gateway_url and not self.judge.gateway_url:
            self.judge = copy(self.judge)
            self.judge.gateway_url = gateway_url

    async def evaluate(
        self, task: TaskSpec, workdir: str | Path, timeout: float | None = None, trace_id: str | None = None
    ) -> OpenEndedResult:
        """Grade `workdir/repo`, or else `workdir`. `timeout` replaces the task's own, for its tests."""
        repository = Path(workdir, "repo") if Path(workdir, "repo").is_dir() else Path(workdir)
        if timeout is not None:
            task = task.model_copy(update={"timeout_seconds": ceil(timeout)})
        sandbox = await _sandbox_for(task, getattr(self.structural_checker, "sandbox", SandboxKind.AUTO))
        _, change = await read_workdir(sandbox, task, repository)
        if result := unjudged(change):
            return result
        structure = await asyncio.to_thread(self.structural_checker.check, task, repository)
        rubric = self.rubric or rubric_of(task)
        return conclude(change, rubric, structure, await self.judge.judge(task, change.diff, rubric, trace_id))


async def _sandbox_for(task: TaskSpec, kind: SandboxKind) -> Sandbox:
    return await choose(kind, "evaluator", needs_images=bool(task.docker_image))
