"""Running a candidate's tests, to see that the change fixes some of them every time."""

from dataclasses import replace
from math import ceil

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits, TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.suite import ResultSource, SuiteRun, run_suite
from harness_evaluator.testing.validation import UNTOUCHED_RUNS, RepeatedRuns, repeat_runs

STILL_FAILING = "its tests do not pass after the change"


class Dropped(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail

    @classmethod
    def because_of(cls, error: SetupError, reason: str) -> "Dropped":
        """Its message starts with the task's id, which a dropped commit does not have."""
        return cls(reason, str(error).partition(": ")[2])


class NoTestPassed(Dropped):
    """Another set-up may do better."""

    def __init__(self, run: SuiteRun) -> None:
        super().__init__(STILL_FAILING, run.error)
        self.some_ran = run.ran_any


async def run_reference(sandbox: Sandbox, snapshot: Snapshot) -> SuiteRun:
    solved = await run_suite(sandbox, snapshot, await in_thread(task_files, snapshot, "solution_patch"), Limits())
    if solved.done.timed_out:
        raise Dropped("its tests take too long: raise --timeout")
    if not solved.named(TestStatus.PASSED):
        raise NoTestPassed(solved)
    return solved


async def verify(sandbox: Sandbox, snapshot: Snapshot, solved: SuiteRun) -> RepeatedRuns:
    """Run the tests as often as `tasks validate` does. Raises `Dropped`."""
    # The bug may be an endless loop, which is not worth the whole time limit.
    seconds = min(snapshot.task.timeout_seconds, ceil(30 + 10 * solved.done.seconds))
    hurried = replace(snapshot, task=snapshot.task.model_copy(update={"timeout_seconds": seconds}))
    untouched = [await run_suite(sandbox, hurried, {}, Limits(), solved.source)]
    list_tests(RepeatedRuns(snapshot, [solved], untouched))  # most commits are dropped here, before the further runs
    while len(untouched) < UNTOUCHED_RUNS:
        untouched.append(await run_suite(sandbox, hurried, {}, Limits(), solved.source))
    return await repeat_runs(sandbox, snapshot, [solved], untouched)


def list_tests(runs: RepeatedRuns) -> TaskSpec:
    """The task with its tests listed. Unlike validation, mining leaves out a flaky test that the fix does not need."""
    expected, flaky, reference = runs.expected, runs.flaky(), runs.solved[0]
    is_counted = expected.source is ResultSource.CONSOLE  # its tests have no names
    if flaky and (is_counted or not expected.fail_to_pass or set(flaky) & set(expected.fail_to_pass)):
        raise Dropped("its tests are flaky", ", ".join(sorted(flaky)[:5]))
    if not expected.fail_to_pass:
        if reference.failing:
            raise Dropped(STILL_FAILING, reference.output[-2000:])
        raise Dropped("its tests pass before the change")
    if problem := runs.unfit():
        raise Dropped("its tests cannot be trusted", problem)
    if not flaky and (failures := runs.reference_failures()):
        raise Dropped(STILL_FAILING, failures[0])
    task = runs.snapshot.task
    if is_counted:
        return task
    steady = tuple(name for name in expected.pass_to_pass if name not in flaky) if flaky else None
    return task.model_copy(update={"fail_to_pass": expected.fail_to_pass, "pass_to_pass": steady})
