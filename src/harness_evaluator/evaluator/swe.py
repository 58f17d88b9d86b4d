"""Grading by hidden tests, for the `swe` and `multi_phase` tracks."""

from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

from harness_evaluator.concurrency import in_thread, run_blocking
from harness_evaluator.config import Limits, SandboxKind, TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.evaluator.expected import (
    ExpectedTests as ExpectedTests,
    derive,
    expected_tests as expected_tests,
    first_runs,
)
from harness_evaluator.evaluator.scoring import ErrorClass, score
from harness_evaluator.evaluator.suite import run_suite
from harness_evaluator.sandbox import Sandbox, choose
from harness_evaluator.store.records import ExitClass, TestResult, Verdict
from harness_evaluator.tasks.changes import Change, files_of
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.workdir import read_workdir

__all__ = ["ErrorClass", "EvaluationResult", "SWEEvaluator"]


async def grade(
    sandbox: Sandbox, snapshot: Snapshot, expected: ExpectedTests, change: Change, limits: Limits
) -> Verdict:
    """Run the task's own tests on the change, in a new box."""
    if verdict := _untested(change):
        return verdict
    work = await in_thread(files_of, snapshot, change.diff)
    return score(expected, await run_suite(sandbox, snapshot, work, limits, console=expected.from_console), change.diff)


def _untested(change: Change) -> Verdict | None:
    error_class = ErrorClass.CRASH if change.too_large else ErrorClass.NO_CHANGE
    return None if change.diff else Verdict(False, 0.0, error_class, change.why_empty, progress=0.0)


@dataclass
class EvaluationResult:
    exit_class: ExitClass
    success: float
    """The share of the expected tests that passed."""
    error_class: ErrorClass
    error_message: str = ""
    test_output: str = ""
    tests_passed: int = 0
    tests_total: int = 0
    test_results: list[TestResult] = field(default_factory=list)
    diff: str = ""
    progress: float | None = None
    """The share of the tests that failed at the start, and now pass."""
    neutralised: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Files and folders that were too large to keep. The rest of the work is in `diff`, and was graded."""


class SWEEvaluator:
    """Grades the work in a folder. The folder is only read, and nothing in it runs outside the sandbox."""

    def __init__(self, sandbox: SandboxKind | str = SandboxKind.AUTO) -> None:
        self.sandbox = SandboxKind.parse(sandbox)

    def evaluate(self, task: TaskSpec, workdir: str | Path, timeout: float | None = None) -> EvaluationResult:
        """`timeout` replaces the task's own. A task that cannot be set up, or whose tests do not apply, is a crash."""
        if timeout is not None:
            task = task.model_copy(update={"timeout_seconds": ceil(timeout)})
        verdict, change = run_blocking(self._evaluate(task, Path(workdir)))
        return EvaluationResult(
            exit_class=ExitClass.PASS if verdict.passed else ExitClass.FAIL,
            success=verdict.success,
            error_class=ErrorClass(verdict.error_class),
            error_message=verdict.message,
            test_output=verdict.test_output,
            tests_passed=round(verdict.success * len(verdict.tests)),
            tests_total=len(verdict.tests),
            test_results=list(verdict.tests),
            diff=change.diff,
            progress=verdict.progress,
            neutralised=list(verdict.neutralised),
            caveats=list(verdict.caveats),
            left_out=list(change.left_out),
        )

    async def _evaluate(self, task: TaskSpec, workdir: Path) -> tuple[Verdict, Change]:
        sandbox = await choose(self.sandbox, "evaluator", needs_images=bool(task.docker_image))
        change = Change("")
        try:
            snapshot, change = await read_workdir(sandbox, task, workdir)
            if verdict := _untested(change):
                return verdict, change
            # Not `expected_tests`: no money is at stake here, so a weak task gets a caveat and not a refusal.
            expected = derive(snapshot, *await first_runs(sandbox, snapshot))
            return await grade(sandbox, snapshot, expected, change, Limits()), change
        except SetupError as error:
            return Verdict(False, 0.0, ErrorClass.CRASH, str(error)), change
