"""The `swe` track: a change to a repository, graded by hidden tests."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness_evaluator.agent.job import Job
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import run_blocking
from harness_evaluator.config import Limits, SandboxKind, TaskSpec, TaskTrack
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.evaluator.repository import RepositoryTrack, open_workdir, with_timeout
from harness_evaluator.evaluator.track import Submission
from harness_evaluator.records import ExitClass, TestResult, Verdict
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.first_runs import derive, expected_tests, first_runs
from harness_evaluator.testing.fitness import needs_no_work
from harness_evaluator.testing.grading import grade, untested
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.scoring import ErrorClass
from harness_evaluator.testing.validation import Validation, validate_tests

__all__ = ["ErrorClass", "EvaluationResult", "SWEEvaluator"]


class SweTrack(RepositoryTrack):
    name = TaskTrack.SWE
    keys = RepositoryTrack.keys | {"test_report", "fail_to_pass", "pass_to_pass", "scoring"}

    def check(self) -> None:
        super().check()
        if not self.task.test_command:
            raise InputError(f"test_command: a {self.name} task is graded by its tests. Add the command.")

    async def require_gradable(self, prepared: Preparation, environment: Snapshot, job: Job) -> None:
        await self._expected_tests(prepared, environment)

    async def grade(self, prepared: Preparation, environment: Snapshot, submission: Submission) -> Verdict:
        expected = await self._expected_tests(prepared, environment)
        return await grade(prepared.sandbox, environment, expected, submission.change, submission.limits)

    async def validate(self, prepared: Preparation, environment: Snapshot) -> Validation:
        """Hidden tests have names, so they are compared from run to run, and the flaky ones are named."""
        return await validate_tests(prepared.sandbox, environment)

    async def _expected_tests(self, prepared: Preparation, snapshot: Snapshot) -> ExpectedTests:
        return await prepared.about(snapshot, "expected tests", partial(expected_tests, prepared.sandbox, snapshot))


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
        """`timeout` replaces the task's own. A task that cannot be set up, or that any edit would pass, is a crash.

        Raises `SandboxError` if the tests break down, and do so with the control too.
        """
        verdict, change = run_blocking(self._evaluate(with_timeout(task, timeout), Path(workdir)))
        is_void = verdict.error_class == ErrorClass.CRASH  # The work may have forged the report.
        return EvaluationResult(
            exit_class=ExitClass.PASS if verdict.passed else ExitClass.FAIL,
            success=verdict.success,
            error_class=ErrorClass(verdict.error_class),
            error_message=verdict.message,
            test_output=verdict.test_output,
            tests_passed=0 if is_void else sum(test.status == TestStatus.PASSED for test in verdict.tests),
            tests_total=len(verdict.tests),
            test_results=list(verdict.tests),
            diff=change.diff,
            progress=verdict.progress,
            neutralised=list(verdict.neutralised),
            caveats=list(verdict.caveats),
            left_out=list(change.left_out),
        )

    async def _evaluate(self, task: TaskSpec, workdir: Path) -> tuple[Verdict, Change]:
        change = Change("")
        try:
            sandbox, snapshot, change = await open_workdir(self.sandbox, task, workdir)
            if verdict := untested(change):
                return verdict, change
            # Not `expected_tests`: no money is at stake here, so tests that report nothing at first are still tried.
            runs = await first_runs(sandbox, snapshot)
            expected = derive(snapshot, *runs)
            if expected.names and (problem := needs_no_work(task, expected, *runs)):
                raise SetupError(f"task {task.id}: {problem}")
            return await grade(sandbox, snapshot, expected, change, Limits()), change
        except SetupError as error:
            return Verdict(False, 0.0, ErrorClass.CRASH, str(error)), change
