"""Whether a task's first runs show that it can tell right from wrong, and if not, how to fix it."""

from harness_evaluator.config import TaskSpec
from harness_evaluator.sandbox.base import NOT_RUNNABLE
from harness_evaluator.testing.control import Breakdown
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.suite import ResultSource, SuiteRun
from harness_evaluator.wording import some


def unfit(task: TaskSpec, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun) -> str | None:
    """Why no verdict on this task could be trusted."""
    return unreadable(task, expected, reference, untouched) or needs_no_work(task, expected, reference, untouched)


def unreadable(task: TaskSpec, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun) -> str | None:
    """Why its first runs do not show which tests a solution passes."""
    seen = reference or untouched
    if reference and reference.done.timed_out:
        return f"the tests of the reference took over {task.timeout_seconds} seconds. Raise timeout_seconds."
    if seen.breakdown(planted=False) is Breakdown.NOT_BUILT:
        return f"the build fails with the hidden tests{' and the reference' if reference else ''}.\n{seen.error}"
    never_starts = not seen.ran_any and (reference or seen.done.exit_code in NOT_RUNNABLE)
    if never_starts or not expected.names:
        what = "passing test with the reference" if reference else "test"
        return f"`{task.test_command}` reported no {what}.\n{seen.error}".strip()
    if expected.source is ResultSource.CONSOLE and not expected.listed and (task.fail_to_pass or task.pass_to_pass):
        remedy = "Name its runner in test_runner, or have it write JUnit XML and set test_report."
        return f"tests are listed by name, but the command reports none. {remedy}"
    if set(seen.planted) - {TestStatus.FAILED} or (reference and expected.planted and not seen.planted):
        return f"the task's own tests stop early, or let a test pass that must fail.\n{seen.error}"
    if reference:
        skipped = {name for name in expected.may_skip if expected.status(name, reference) is TestStatus.SKIPPED}
        if lost := [name for name in expected.names if name not in skipped and name not in expected.stands_for]:
            return f"the reference does not pass {len(lost)} of the listed tests, such as {lost[0]}.\n{seen.error}"
    return None


def needs_no_work(
    task: TaskSpec, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun
) -> str | None:
    if expected.fail_to_pass:
        return None
    remedy = "Add a test to test_patch that fails before the work, or use `track: open_ended`."
    candidates = reference.named(TestStatus.PASSED) if reference else untouched.failing
    fixed = [name for name in candidates if untouched.status(name) is not TestStatus.PASSED]
    if task.fail_to_pass is not None and fixed:
        remedy = f"These do fail before it, so list them in fail_to_pass: {some(fixed)}."
    elif reference and reference.failing:
        return f"the reference fixes no test, and these fail with it: {some(reference.failing)}.\n{reference.error}"
    elif reference and reference.neutralised:
        remedy = f"The reference's changes to {some(reference.neutralised)} are tests, so move them to test_patch."
    return f"no test that counts fails before the work, so any edit would pass. {remedy}"
