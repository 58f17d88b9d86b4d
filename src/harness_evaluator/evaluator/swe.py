"""The `swe` track: a change to a repository, graded by hidden tests."""

from dataclasses import dataclass, field
from pathlib import Path

from harness_evaluator.agent.job import Job
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import in_thread, run_blocking
from harness_evaluator.config import Limits, SandboxKind, TaskSpec, TaskTrack
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.evaluator.repository import RepositoryTrack, open_workdir, with_timeout
from harness_evaluator.evaluator.track import Submission
from harness_evaluator.records import ExitClass, TestResult, Verdict
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import Change, files_of, task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import FAILED, RUNS_OF_THE_WORK, BrokenControlError
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.scoring import ErrorClass, ExpectedTests, derive, expected_tests, first_runs, score
from harness_evaluator.testing.suite import SuiteRun, run_suite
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
        async def find() -> ExpectedTests:
            expected = await expected_tests(prepared.sandbox, snapshot)
            if not expected.fail_to_pass:
                prepared.on_progress(
                    f"Task {self.task.id} has no test that fails before the work, so any edit may pass."
                )
            return expected

        return await prepared.about(snapshot, "expected tests", find)


async def grade(
    sandbox: Sandbox, snapshot: Snapshot, expected: ExpectedTests, change: Change, limits: Limits
) -> Verdict:
    """Run the task's own tests on the change, in a new box.

    Raises `SandboxError` if they do not pass, and the cache or the control is broken.
    """
    if untested := _untested(change):
        return untested

    async def test(files: Files) -> SuiteRun:
        run = await run_suite(sandbox, snapshot, files, limits, console=expected.from_console, passed=passed)
        if not passed(run):
            await snapshot.require_intact(sandbox)
        return run

    def passed(run: SuiteRun) -> bool:
        return score(expected, run, "").passed

    async def require_sound_control() -> None:
        """A reference must pass. The untouched task must do no worse than when its tests were first run."""
        reference = await in_thread(task_files, snapshot, "solution_patch")
        run = await test(reference)
        breakdown = run.breakdown(planted=expected.planted)
        if not passed(run) and (reference or breakdown not in (None, expected.untouched_breakdown)):
            became = breakdown or FAILED
            raise BrokenControlError(snapshot.task.id, became, has_reference=bool(reference), output=run.output)

    work = await in_thread(files_of, snapshot, change.diff)
    for _ in range(RUNS_OF_THE_WORK):
        run = await test(work)
        verdict = score(expected, run, change.diff)
        if verdict.passed or not (breakdown := run.breakdown(planted=expected.planted)):
            break
        if breakdown is not expected.untouched_breakdown:  # or else the control breaks down so on any machine
            await require_sound_control()
    return verdict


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
        """`timeout` replaces the task's own. A task that cannot be set up, or whose tests do not apply, is a crash.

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
            if verdict := _untested(change):
                return verdict, change
            # Not `expected_tests`: no money is at stake here, so a weak task gets a caveat and not a refusal.
            expected = derive(snapshot, *await first_runs(sandbox, snapshot))
            return await grade(sandbox, snapshot, expected, change, Limits()), change
        except SetupError as error:
            return Verdict(False, 0.0, ErrorClass.CRASH, str(error)), change
