"""The tests, by name, that a solution must pass. They are settled once, before any agent's work is seen."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness_evaluator import __version__
from harness_evaluator.config import Limits, TaskSpec
from harness_evaluator.config.task import Scoring
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.cache import cache_dir, digest, locked
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import Breakdown
from harness_evaluator.testing.reports import TestStatus
from harness_evaluator.testing.runners import is_test_name, runner_of
from harness_evaluator.testing.suite import SuiteRun, aligned, run_suite


@dataclass(frozen=True, slots=True)
class ExpectedTests:
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    untouched_breakdown: Breakdown | None
    """How the tests of a task with no reference break down by design, as when its bug is an endless loop."""
    may_skip: tuple[str, ...] = ()
    """The tests in `pass_to_pass` that count as passed when skipped. Under SWE-bench's scoring, all of them do."""
    planted: bool = False
    """The runner takes a planted test, so a run without it did not get to the end."""
    from_console: bool = False
    exits_zero: bool = False
    """The command ends with 0 when the tests pass."""
    listed: bool = False
    """The task has SWE-bench's scoring, under which tests have names even on the console."""


_AS_JSON = TypeAdapter(ExpectedTests)


async def expected_tests(sandbox: Sandbox, snapshot: Snapshot) -> ExpectedTests:
    """Derived now, unless they are cached. Raises `SetupError` if the task could not tell right from wrong."""
    file = _cache_file(snapshot)
    if expected := _load(file):
        return expected
    async with locked(file.stem):
        if expected := _load(file):
            return expected
        reference, untouched = await first_runs(sandbox, snapshot)
        await snapshot.require_intact(sandbox)
        expected = derive(snapshot, reference, untouched)
        if problem := unfit(snapshot, expected, reference, untouched):
            shown = reference or untouched
            raise SetupError(f"task {snapshot.task.id}: {problem}\n{shown.output[-2000:] if shown else ''}".strip())
        store_expected(snapshot, expected)
        return expected


def store_expected(snapshot: Snapshot, expected: ExpectedTests) -> None:
    file = _cache_file(snapshot)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(_AS_JSON.dump_json(expected))


def _cache_file(snapshot: Snapshot) -> Path:
    task = snapshot.task
    tests = (task.test_command, task.test_report, task.test_patch, task.fail_to_pass, task.pass_to_pass, task.scoring)
    key = digest(__version__, snapshot.key, tests, task.solution_patch, task.expected_files, task.timeout_seconds)
    return cache_dir() / "expected" / f"{key}.json"


def _load(file: Path) -> ExpectedTests | None:
    with suppress(FileNotFoundError, ValidationError):  # a file that is cut short is not valid
        return _AS_JSON.validate_json(file.read_bytes())
    return None


def require_command(task: TaskSpec) -> TaskSpec:
    if not task.test_command:
        raise SetupError(f"task {task.id}: test_command: a {task.track} task is graded by its tests. Add the command.")
    return task


async def first_runs(sandbox: Sandbox, snapshot: Snapshot) -> tuple[SuiteRun | None, SuiteRun | None]:
    """A run with the reference and one on the untouched task. Each is None if `derive` does not need it."""
    task = require_command(snapshot.task)
    if not task.solution_patch:
        return None, aligned(task, [await run_suite(sandbox, snapshot, {}, Limits())])[0]
    runs = [await run_suite(sandbox, snapshot, task_files(snapshot, "solution_patch"), Limits())]
    if task.fail_to_pass is None or task.pass_to_pass is None:
        runs.append(await run_suite(sandbox, snapshot, {}, Limits()))
    reference, *untouched = aligned(task, runs)
    return reference, untouched[0] if untouched else None


def derive(snapshot: Snapshot, reference: SuiteRun | None, untouched: SuiteRun | None) -> ExpectedTests:
    task, seen = snapshot.task, reference or untouched
    assert seen
    failing: list[str] = []
    passing: list[str] = []
    if untouched:
        for name in _passed(snapshot, reference, untouched) if reference else _all_tests(snapshot, untouched):
            (passing if untouched.status(name) is TestStatus.PASSED else failing).append(name)
    targets = _without(failing, task.pass_to_pass or ()) if task.fail_to_pass is None else task.fail_to_pass
    others = _without(passing if task.pass_to_pass is None else task.pass_to_pass, targets)
    listed = task.scoring is Scoring.SWEBENCH
    planted = bool(seen.planted) or runner_of(snapshot).always_plants
    return ExpectedTests(
        fail_to_pass=tuple(dict.fromkeys(targets)),
        pass_to_pass=others,
        untouched_breakdown=None if reference else seen.breakdown(planted=planted),
        may_skip=tuple(name for name in others if listed or seen.status(name) is TestStatus.SKIPPED),
        planted=planted,
        from_console=seen.from_console,
        exits_zero=reference.done.exit_code == 0 if reference else seen.from_console,
        listed=listed,
    )


def _without(names: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    unwanted = set(others)
    return tuple(name for name in dict.fromkeys(names) if name not in unwanted)


def _passed(snapshot: Snapshot, reference: SuiteRun, untouched: SuiteRun) -> list[str]:
    """The tests that pass with the reference, less the doctests that it adds: another solution need not have them."""
    own = task_files(snapshot, "solution_patch").keys() - task_files(snapshot, "test_patch").keys()
    names = (name for name, status in reference.statuses.items() if status is TestStatus.PASSED)
    return [
        n for n in names if n in untouched.statuses or is_test_name(file := n.partition("::")[0]) or file not in own
    ]


def _all_tests(snapshot: Snapshot, untouched: SuiteRun) -> list[str]:
    runner = runner_of(snapshot)
    names = [name for name, status in untouched.statuses.items() if status in (TestStatus.PASSED, TestStatus.FAILED)]
    unloaded = [name for name, status in untouched.statuses.items() if status is TestStatus.BROKEN]
    if not untouched.planted and untouched.done.exit_code and runner.names_start_with_path:
        # The bug hangs or ends the runner, so that some tests were never reached.
        hidden = [path for path, file in task_files(snapshot, "test_patch").items() if file and is_test_name(path)]
        unloaded += hidden or sorted(filter(is_test_name, snapshot.tree.tracked))
    for name in unloaded:
        names += runner.declared_tests(snapshot, name) or [name]
    return list(dict.fromkeys(names))


def unfit(
    snapshot: Snapshot, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun | None
) -> str | None:
    """Why no verdict on this task could be trusted."""
    task, seen = snapshot.task, reference or untouched
    assert seen
    names = (*expected.fail_to_pass, *expected.pass_to_pass)
    if reference and reference.done.timed_out:
        return f"the tests of the reference took over {task.timeout_seconds} seconds. Raise timeout_seconds."
    if not names or (reference and not reference.ran_any):
        return f"`{task.test_command}` reported no {'passing test with the reference' if reference else 'test'}."
    if expected.from_console and not expected.listed and (task.fail_to_pass or task.pass_to_pass):
        return "tests are listed by name, but the runner reports none. Have it write JUnit XML, and set test_report."
    if (
        seen.rewritten
        or set(seen.planted) - {TestStatus.FAILED}
        or (reference and expected.planted and not seen.planted)
    ):
        return "the task's own tests stop early, change their files, or let a test pass that must fail."
    skipped = (name for name in expected.may_skip if seen.status(name) is TestStatus.SKIPPED)
    if reference and (lost := [n for n in _without(names, skipped) if reference.status(n) != TestStatus.PASSED]):
        return f"the reference does not pass {len(lost)} of the listed tests, such as {lost[0]}."
    return None
