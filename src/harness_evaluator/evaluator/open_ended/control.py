"""The structural checks, with evidence that a failure of theirs is the work's."""

from harness_evaluator import __version__
from harness_evaluator.config import Limits
from harness_evaluator.evaluator.open_ended.structure import StructuralCheckResult, run_checks
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.cache import cache_dir, digest, locked
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import FAILED, RUNS_OF_THE_WORK, Breakdown, BrokenControlError

_NO_BREAKDOWN = "ran"


async def check_structure(
    sandbox: Sandbox, snapshot: Snapshot, change: Change, limits: Limits, *, every_file: bool = False
) -> StructuralCheckResult:
    """As `run_checks`. Raises `SandboxError` if they fail, and the cache or the control is broken."""
    for _ in range(RUNS_OF_THE_WORK):
        result = await run_checks(sandbox, snapshot, change, limits, every_file=every_file)
        if result.passed:
            break
        await snapshot.require_intact(sandbox)
        # An exit code seldom tells whether any test ran, so a reference is asked whenever the tests fail.
        if result.breakdown or (result.tests_failed and snapshot.task.solution_patch):
            await _require_sound_control(sandbox, snapshot, limits, result.breakdown)
        if not result.breakdown:
            break
    return result


async def _require_sound_control(sandbox: Sandbox, snapshot: Snapshot, limits: Limits, seen: Breakdown | None) -> None:
    task, usual = snapshot.task, await untouched_breakdown(sandbox, snapshot)
    if usual and usual is seen:
        return
    control = await run_checks(sandbox, snapshot, Change(task.solution_patch or ""), limits)
    if control.breakdown not in (None, usual) or (task.solution_patch and control.tests_failed):
        what, has_reference = control.breakdown or FAILED, bool(task.solution_patch)
        raise BrokenControlError(task.id, what, has_reference=has_reference, output=control.test_output)


async def untouched_breakdown(sandbox: Sandbox, snapshot: Snapshot) -> Breakdown | None:
    """How the tests of a task with no reference break down by design, before any work. Found once, and cached."""
    task = snapshot.task
    if task.solution_patch or not task.test_command:
        return None
    key = digest(__version__, snapshot.key, task.test_command, task.test_patch, task.timeout_seconds)
    file = cache_dir() / "expected" / f"{key}.untouched"
    async with locked(key):
        found = file.read_text(errors="replace") if file.exists() else ""
        if found not in (_NO_BREAKDOWN, *Breakdown):
            found = (await run_checks(sandbox, snapshot, Change(""), Limits())).breakdown or _NO_BREAKDOWN
            await snapshot.require_intact(sandbox)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(found)
    return None if found == _NO_BREAKDOWN else Breakdown(found)
