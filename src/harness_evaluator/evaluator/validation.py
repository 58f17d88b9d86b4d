"""Whether a task can tell a solution from no solution, every time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.concurrency import each, in_thread
from harness_evaluator.config import Limits, TaskSpec, TaskTrack
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator.open_ended.structure import run_checks
from harness_evaluator.runner.loop.validate import check_bundle
from harness_evaluator.runner.stateful import check_scene
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import Change, task_files
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot
from harness_evaluator.tasks.stateful import prepare_scene
from harness_evaluator.testing.expected import ExpectedTests, derive, require_command, store_expected, unfit
from harness_evaluator.testing.reports import TestStatus
from harness_evaluator.testing.scoring import score
from harness_evaluator.testing.suite import SuiteRun, aligned, run_suite
from harness_evaluator.wording import some

REFERENCE_RUNS = 3
UNTOUCHED_RUNS = 2
_NO_REFERENCE = "There is no solution_patch, so nothing shows that the task can be solved."


@dataclass(frozen=True, slots=True)
class Validation:
    task_id: str
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What makes a valid task weaker than it could be."""
    flaky: tuple[str, ...] = ()
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    output: str = ""
    """The end of what the tests printed, if there is a problem."""

    @property
    def valid(self) -> bool:
        return not self.problems


async def validate_all(
    sandbox: Sandbox, tasks: Sequence[TaskSpec], parallel: int, on_result: Callable[[Validation], None]
) -> list[Validation]:
    async def one(task: TaskSpec) -> Validation:
        on_result(result := await validate(sandbox, task))
        return result

    return await each(one, tasks, parallel)


async def validate(sandbox: Sandbox, task: TaskSpec) -> Validation:
    """Calls no model. A task that cannot be set up is invalid, and raises nothing."""
    try:
        if task.track is TaskTrack.JUDGE_LOOP:
            return Validation(task.id, notes=await check_bundle(sandbox, task, REFERENCE_RUNS))
        if task.final_state:
            scene = await prepare_scene(sandbox, task)
            return Validation(task.id, notes=await check_scene(sandbox, scene, REFERENCE_RUNS, UNTOUCHED_RUNS))
        snapshot = await prepare_snapshot(sandbox, task)
        check = _check_structure if task.track is TaskTrack.OPEN_ENDED else _check_tests
        return await check(sandbox, snapshot)
    except (SetupError, SandboxError) as error:
        problem, _, output = str(error).removeprefix(f"task {task.id}: ").partition("\n")
        return Validation(task.id, (problem,), output=output)


async def _check_structure(sandbox: Sandbox, snapshot: Snapshot) -> Validation:
    task = snapshot.task
    notes = [] if task.solution_patch else [_NO_REFERENCE]
    if task.solution_patch:
        for number in range(1, REFERENCE_RUNS + 1):
            result = await run_checks(sandbox, snapshot, Change(task.solution_patch), Limits())
            if not result.passed:
                problem = f"the reference fails its checks in run {number} of {REFERENCE_RUNS}: {result.error}"
                return Validation(task.id, (problem,), output=result.test_output[-2000:])
        notes += result.caveats
    if (await run_checks(sandbox, snapshot, Change(""), Limits())).passed:
        problem = "the untouched task passes its checks. Name a new file in expected_files, or add a test that fails."
        return Validation(task.id, (problem,))
    return Validation(task.id, notes=tuple(notes))


async def _check_tests(sandbox: Sandbox, snapshot: Snapshot) -> Validation:
    task = require_command(snapshot.task)
    solution = await in_thread(task_files, snapshot, "solution_patch")
    works = [solution] * (REFERENCE_RUNS if solution else 0) + [{}] * UNTOUCHED_RUNS
    runs = aligned(task, [await run_suite(sandbox, snapshot, work, Limits()) for work in works])
    await snapshot.require_intact(sandbox)
    solved, untouched = runs[:-UNTOUCHED_RUNS], runs[-UNTOUCHED_RUNS:]
    reference = solved[0] if solved else None
    expected = derive(snapshot, reference, untouched[0])
    flaky = _flaky(snapshot, expected, solved, untouched)
    if flaky:
        problems = [f"these tests are flaky: {some(flaky)}. Mend them, or list the others by name."]
    elif problem := unfit(snapshot, expected, reference, untouched[0]):
        problems = [problem]
    else:
        problems = list(dict.fromkeys(_problems(snapshot, expected, solved, untouched)))
    found = Validation(task.id, flaky=flaky, fail_to_pass=expected.fail_to_pass, pass_to_pass=expected.pass_to_pass)
    if problems:
        return replace(found, problems=tuple(problems), output="" if flaky else runs[0].output[-2000:])
    store_expected(snapshot, expected)
    return replace(found, notes=tuple(_notes(expected, solved, untouched[0])))


def _flaky(
    snapshot: Snapshot, expected: ExpectedTests, solved: Sequence[SuiteRun], untouched: Sequence[SuiteRun]
) -> tuple[str, ...]:
    """Those that count, or that would have counted had another run come first."""
    task = snapshot.task
    names = dict.fromkeys((*expected.fail_to_pass, *expected.pass_to_pass))
    if task.fail_to_pass is None or task.pass_to_pass is None:
        names |= dict.fromkeys(name for run in solved or untouched for name in run.statuses)

    def varies(name: str, runs: Sequence[SuiteRun]) -> bool:
        return len({run.status(name) is TestStatus.PASSED for run in runs}) > 1

    return tuple(name for name in names if varies(name, solved) or varies(name, untouched))


def _problems(
    snapshot: Snapshot, expected: ExpectedTests, solved: Sequence[SuiteRun], untouched: Sequence[SuiteRun]
) -> Iterator[str]:
    task = snapshot.task
    for run in solved:
        if not (verdict := score(expected, run, "")).passed:
            yield f"the reference does not pass: {verdict.message}"
    if any(score(expected, run, "").passed for run in untouched):
        yield "the untouched task passes, so any edit would. Add a test that fails before the work."
    elif early := [name for name in expected.fail_to_pass if untouched[0].status(name) is TestStatus.PASSED]:
        yield f"fail_to_pass: these pass before the work: {some(early)}. Move them to pass_to_pass."
    if solved and task.fail_to_pass is None:
        hidden = task_files(snapshot, "test_patch")
        starts = (*hidden, *(f"{path.removesuffix('.py').replace('/', '.')}." for path in hidden))
        if failing := [name for name in _failing(solved[0]) if name.startswith(starts)]:
            yield f"the reference fails hidden tests: {some(failing)}. Mend it, or name the others in fail_to_pass."


def _notes(expected: ExpectedTests, solved: Sequence[SuiteRun], untouched: SuiteRun) -> Iterator[str]:
    yield from score(expected, untouched, "").caveats
    if not solved:
        yield _NO_REFERENCE
        return
    if failing := _failing(solved[0]):
        yield f"These fail with the reference, and do not count: {some(failing)}."
    if solved[0].neutralised:
        yield f"Grading ignores the reference's changes to {some(solved[0].neutralised)}. Move them to test_patch."


def _failing(run: SuiteRun) -> list[str]:
    return [name for name, status in run.statuses.items() if status in (TestStatus.FAILED, TestStatus.BROKEN)]
