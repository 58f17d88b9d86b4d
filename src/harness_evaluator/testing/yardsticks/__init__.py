"""Catching work that changes a yardstick of the tests, and not what they measure with it.

A yardstick is a tolerance, an expected value or a comparison that the tests take from the project's source or data. The
product may use it too, so an edit to it is not simply ignored. The work is tested again with the task's own version.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.errors import SetupError
from harness_evaluator.records import Verdict
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.scoring import printable, score
from harness_evaluator.testing.yardsticks.finding import Yardsticks, edited_yardsticks
from harness_evaluator.testing.yardsticks.restoring import for_everyone, for_the_tests
from harness_evaluator.wording import some


class _Trial(NamedTuple):
    verdict: Verdict
    is_whole: bool
    """Every test could be loaded and run."""


async def by_own_yardsticks(
    sandbox: Sandbox, snapshot: Snapshot, expected: ExpectedTests, work: Files, verdict: Verdict, limits: Limits
) -> Verdict:
    """`verdict`, or a worse one if some test passes only with the work's version of a yardstick.

    Raises `SetupError` if a pass rests on such an edit, and the task does not show whether the edit is the fix.
    """
    reference = task_files(snapshot, "solution_patch")
    if work == reference:
        return verdict
    if not (yardsticks := await in_thread(edited_yardsticks, snapshot, work, expected.collected_from)):
        return verdict

    async def test(files: Files, restore: Callable[[Yardsticks, Files], Files]) -> _Trial:
        run = await expected.run(sandbox, snapshot, files, limits, rewrite=partial(restore, yardsticks))
        is_whole = not (run.breakdown(planted=bool(expected.planted)) or run.named(TestStatus.BROKEN))
        return _Trial(score(expected, run, ""), is_whole)

    # An old test may tie two things together, such as a help text and its copy in the docs. Both may change in step.
    old_tests = set(expected.pass_to_pass)
    suspects = _passed(verdict) - (set() if yardsticks.has_new_numbers else old_tests)
    # Honest work passes one of these: its edit is not needed, or it is needed by the product and not by the tests.
    undone = await test(work, for_everyone)
    if not (suspects := suspects - _passed(undone.verdict)):
        return verdict
    apart = await test(work, for_the_tests)
    if not (undone.is_whole or apart.is_whole):  # The old code no longer fits the project.
        return verdict
    suspects -= _passed(apart.verdict)
    copies_work = apart.is_whole
    if suspects and reference:
        control = await test(reference, for_the_tests)
        if control.is_whole and not any(piece.is_function for piece in yardsticks.used):
            suspects &= _passed(control.verdict)  # It may add to the value as it runs, which a copy does not follow.
        copies_work &= suspects <= _passed(control.verdict)
    if suspects - old_tests and copies_work and not yardsticks.may_be_the_fix:
        return min(verdict, _explained(max(apart.verdict, undone.verdict, key=_success), yardsticks), key=_success)
    if suspects and verdict.passed:
        raise SetupError(_unclear(yardsticks))
    return verdict


def _passed(verdict: Verdict) -> set[str]:
    return {test.name for test in verdict.tests if verdict.success and test.status == TestStatus.PASSED}


def _success(verdict: Verdict) -> float:
    return verdict.success


def _named(yardsticks: Yardsticks) -> str:
    return some(printable(sorted(map(str, yardsticks.edited))), 3)


def _explained(verdict: Verdict, yardsticks: Yardsticks) -> Verdict:
    why = f"The work changed what the tests measure against, so grading used the task's own {_named(yardsticks)}."
    neutralised = sorted({*verdict.neutralised, *printable(each.path for each in yardsticks.edited)})
    return replace(verdict, message=f"{verdict.message}\n{why}", neutralised=tuple(neutralised))


def _unclear(yardsticks: Yardsticks) -> str:
    task = yardsticks.task_code.task
    remedy = "If the agent may change it, list its file in expected_files" if task.reference else "Add a solution_patch"
    return (
        f"task {task.snapshot.task.id}: the work passes only because it changed {_named(yardsticks)}, which the tests "
        f"measure against. The task does not show whether that is the fix, so the work has no verdict. {remedy}, and "
        "run `regrade`."
    )
