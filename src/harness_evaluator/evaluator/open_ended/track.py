"""The `open_ended` track: from structural checks and a judge's scores to a verdict, in a run or on a folder."""

import asyncio
from copy import copy
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import OUTCOMES, NoResultError
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import in_thread, run_blocking
from harness_evaluator.config import Limits, Rubric, SandboxKind, TaskSpec, TaskTrack
from harness_evaluator.evaluator.open_ended.judge import (
    PASS_MARK,
    STRUCTURAL_CAP,
    FrozenJudge,
    JudgeResult,
    rubric_of,
    scripted_reply,
    success_of,
)
from harness_evaluator.evaluator.open_ended.structure import (
    StructuralCheckResult,
    check_structure,
    expected_hidden_tests,
    run_checks,
    untouched_breakdown,
    with_hidden_tests,
)
from harness_evaluator.evaluator.repository import RepositoryTrack, open_workdir, with_timeout
from harness_evaluator.evaluator.track import Submission
from harness_evaluator.records import ExitClass, StopReason, Verdict
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.scripted import Say
from harness_evaluator.tasks.changes import Change, task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.scoring import ErrorClass

MAX_CHECKS_KEPT = 200
_NO_FIX = Change(
    "diff --git a/.no-fix b/.no-fix\nnew file mode 100644\n--- /dev/null\n+++ b/.no-fix\n@@ -0,0 +1 @@\n+.\n"
)
"""Stands for the untouched task in the clean room, which fails an empty change without running any test."""


class OpenEndedClass(StrEnum):
    """This track's error classes."""

    SUCCESS = "success"
    PARTIAL = "partial"
    STRUCTURAL_FAILURE = "structural_failure"
    JUDGE_ERROR = "judge_error"
    NO_CHANGE = "no_change"


@dataclass(frozen=True, slots=True)
class OpenEndedResult:
    exit_class: str
    success: float
    error_class: str
    judge_result: JudgeResult | None = None
    structural_result: StructuralCheckResult | None = None
    test_output: str = ""
    diff: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    """Files and folders that were too large to keep. The rest of the work is in `diff`, and was graded."""


def unjudged(change: Change) -> OpenEndedResult | None:
    """The result of a change that gives a judge nothing to read."""
    if change.diff:
        return None
    finding = OpenEndedClass.STRUCTURAL_FAILURE if change.too_large else OpenEndedClass.NO_CHANGE
    return OpenEndedResult(ExitClass.FAIL.value, 0.0, finding.value, left_out=change.left_out)


def conclude(change: Change, rubric: Rubric, structure: StructuralCheckResult, judged: JudgeResult) -> OpenEndedResult:
    success = success_of(rubric, judged.scores)
    if judged.error:
        exit_class, success, finding = ExitClass.RETRYABLE_KILL, 0.0, OpenEndedClass.JUDGE_ERROR
    elif not structure.passed:
        exit_class, success, finding = ExitClass.FAIL, min(success, STRUCTURAL_CAP), OpenEndedClass.STRUCTURAL_FAILURE
    elif success < PASS_MARK:
        exit_class, finding = ExitClass.FAIL, OpenEndedClass.PARTIAL
    else:
        exit_class, finding = ExitClass.PASS, OpenEndedClass.SUCCESS
    metadata = {
        "judge_version": judged.judge_version,
        "structural_checks_passed": structure.passed,
        "num_structural_checks": len(structure.checks),
    }
    return OpenEndedResult(
        exit_class.value,
        success,
        finding.value,
        judged,
        structure,
        structure.test_output,
        change.diff,
        metadata,
        change.left_out,
    )


async def _grade(sandbox: Sandbox, snapshot: Snapshot, change: Change, limits: Limits, judge: FrozenJudge) -> Verdict:
    """Check the change in a new box, and have it judged."""
    if result := unjudged(change):
        return Verdict(False, 0.0, _stored_class(result), change.why_empty)
    rubric = rubric_of(snapshot.task)
    structure = await check_structure(sandbox, snapshot, change, limits)
    judged = await judge.judge(snapshot.task, change.diff, rubric)
    result = conclude(change, rubric, structure, judged)
    return Verdict(
        passed=result.exit_class == ExitClass.PASS,
        success=result.success,
        error_class=_stored_class(result),
        message=judged.error or _explain(result, structure),
        test_output=structure.test_output,
        caveats=(*structure.caveats, *judged.caveats),
        judgement={
            "model": judge.model,
            "version": judged.judge_version,
            "error_class": result.error_class,
            "judge_success": None if judged.error else success_of(rubric, judged.scores),
            "rubric": [criterion.model_dump() for criterion in rubric.criteria],
            "scores": judged.scores,
            "justifications": judged.justifications,
            "overall_assessment": judged.overall_assessment,
            "checks": sorted(structure.checks, key=lambda check: check["passed"])[:MAX_CHECKS_KEPT],
        },
    )


def _stored_class(result: OpenEndedResult) -> str:
    """Results are stored under the classes of the `swe` track, which has no `structural_failure`."""
    return ErrorClass.CRASH if result.error_class == OpenEndedClass.STRUCTURAL_FAILURE else result.error_class


def _explain(result: OpenEndedResult, structure: StructuralCheckResult) -> str:
    if not structure.passed:
        return f"structural_failure, which caps success at {STRUCTURAL_CAP}: {structure.error}."
    if result.error_class == OpenEndedClass.PARTIAL:
        return f"The judge's scores come to {result.success:.4g}, and {PASS_MARK} passes."
    return ""


class OpenEndedTrack(RepositoryTrack):
    name = TaskTrack.OPEN_ENDED
    keys = RepositoryTrack.keys | {"rubric"}
    needs_judge_model = True
    is_judged = True
    if_untouched_passes = (
        "the untouched task passes its checks. Name a new file in expected_files, or add a test that fails."
    )

    async def require_gradable(self, prepared: Preparation, environment: Snapshot, job: Job) -> None:
        for patch in ("test_patch", "solution_patch"):
            await in_thread(task_files, environment, patch)
        await untouched_breakdown(prepared.sandbox, environment)
        await expected_hidden_tests(prepared.sandbox, environment)

    async def grade(self, prepared: Preparation, environment: Snapshot, submission: Submission) -> Verdict:
        assert submission.judge
        async with submission.judge([Say(scripted_reply(self.task))]) as (upstream, lease):
            judge = FrozenJudge.at(upstream)
            verdict = await _grade(prepared.sandbox, environment, submission.change, submission.limits, judge)
        if verdict.error_class != StopReason.JUDGE_ERROR:
            return verdict
        fault = lease.health.fault()
        stop = lease.stop or (fault if fault and fault[0] is StopReason.PROVIDER_OUTAGE else None)
        if stop and not OUTCOMES[stop[0]].graded:  # The provider, the key or the budget is at fault, and not the judge.
            raise NoResultError(stop[0], f"Judge: {stop[1]}")
        raise NoResultError(StopReason.JUDGE_ERROR, verdict.message, verdict)

    async def control(self, prepared: Preparation, environment: Snapshot, *, solved: bool) -> Verdict:
        """By the structural checks alone, which cost nothing."""
        change = Change((solved and self.task.solution_patch) or "")
        found = await run_checks(prepared.sandbox, environment, change, Limits())
        found = await with_hidden_tests(found, prepared.sandbox, environment, change if solved else _NO_FIX, Limits())
        kind, problem = ErrorClass.SUCCESS if found.passed else ErrorClass.CRASH, found.error or ""
        return Verdict(found.passed, found.passed, kind, problem, test_output=found.test_output, caveats=found.caveats)


class StructuralChecker:
    """Checks that the expected files exist, that the source parses, and that the test command passes."""

    def __init__(self, sandbox: SandboxKind | str = SandboxKind.AUTO) -> None:
        self.sandbox = SandboxKind.parse(sandbox)

    def check(self, task: TaskSpec, workdir: str | Path) -> StructuralCheckResult:
        return run_blocking(self._check(task, Path(workdir)))

    async def _check(self, task: TaskSpec, workdir: Path) -> StructuralCheckResult:
        sandbox, snapshot, change = await open_workdir(self.sandbox, task, workdir)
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
        task, kind = with_timeout(task, timeout), getattr(self.structural_checker, "sandbox", SandboxKind.AUTO)
        _, _, change = await open_workdir(kind, task, repository)
        if result := unjudged(change):
            return result
        structure = await asyncio.to_thread(self.structural_checker.check, task, repository)
        rubric = self.rubric or rubric_of(task)
        return conclude(change, rubric, structure, await self.judge.judge(task, change.diff, rubric, trace_id))
