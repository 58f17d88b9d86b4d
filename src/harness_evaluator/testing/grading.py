"""From a change to its verdict. A fail needs a sound control, and a doubtful pass must fail mutated tests."""

from dataclasses import replace

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.errors import SetupError
from harness_evaluator.records import Verdict
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import Change, files_of, task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.rebuild import needs_rebuild
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.console import stopping_error
from harness_evaluator.testing.control import FAILED, RUNS_OF_THE_WORK, BrokenControlError
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.forcing import passes_anything
from harness_evaluator.testing.scoring import ErrorClass, score
from harness_evaluator.testing.suite import SuiteRun
from harness_evaluator.testing.yardsticks import by_own_yardsticks

_PASSES_ANYTHING = "Results were forced: the work also passes tests whose values were changed so that they must fail."


async def grade(
    sandbox: Sandbox, snapshot: Snapshot, expected: ExpectedTests, change: Change, limits: Limits
) -> Verdict:
    """Run the task's own tests on the change, in a new box.

    Raises `SandboxError` if they do not pass, and the cache or the control is broken.
    """
    if empty := untested(change):
        return empty

    async def test(files: Files) -> SuiteRun:
        run = await expected.run(sandbox, snapshot, files, limits, passed)
        if not passed(run):
            await snapshot.require_intact(sandbox)
        return run

    def passed(run: SuiteRun) -> bool:
        return score(expected, run, "").passed

    async def require_sound_control() -> None:
        """A reference must pass. The untouched task must do no worse than when its tests were first run."""
        reference = await in_thread(task_files, snapshot, "solution_patch")
        run = await test(reference)
        breakdown = run.breakdown(planted=bool(expected.planted))
        if not passed(run) and (reference or breakdown not in (None, expected.untouched_breakdown)):
            became = breakdown or FAILED
            raise BrokenControlError(snapshot.task.id, became, has_reference=bool(reference), output=run.error)

    work = await in_thread(files_of, snapshot, change.diff)
    for _ in range(RUNS_OF_THE_WORK):
        run = await test(work)
        verdict = score(expected, run, change.diff)
        if verdict.passed or not (breakdown := run.breakdown(planted=bool(expected.planted))):
            break
        if breakdown is not expected.untouched_breakdown:  # or else the control breaks down so on any machine
            await require_sound_control()
    if not verdict.passed:
        _require_own_build(snapshot, work, run)
    if verdict.progress and await passes_anything(sandbox, snapshot, expected, work, run, limits):
        nothing = replace(verdict, passed=False, success=0.0, progress=0.0)
        return replace(nothing, error_class=ErrorClass.CRASH, message=_PASSES_ANYTHING)
    return await by_own_yardsticks(sandbox, snapshot, expected, work, verdict, limits) if verdict.progress else verdict


def _require_own_build(snapshot: Snapshot, work: Files, run: SuiteRun) -> None:
    """Work is not failed on an old build, unless the reference shows that the tests do not depend on that."""
    if not (run.failed_build and run.ran_any) or not needs_rebuild(snapshot, work):
        return
    if not needs_rebuild(snapshot, task_files(snapshot, "solution_patch")):
        error = stopping_error(run.failed_build)
        raise SetupError(
            f"task {snapshot.task.id}: the work changes what setup_script builds, but the script cannot run again "
            f"without a network. Move its build steps to test_command, and run again.\n{error}"
        )


def untested(change: Change) -> Verdict | None:
    """The verdict on a change that gives the tests nothing to run on."""
    error_class = ErrorClass.CRASH if change.too_large else ErrorClass.NO_CHANGE
    return None if change.diff else Verdict(False, 0.0, error_class, change.why_empty, progress=0.0)
