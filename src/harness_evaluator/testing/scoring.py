"""The tests that a solution must pass, which are settled before any work is seen, and the verdict on a run of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from pydantic import TypeAdapter

from harness_evaluator import __version__
from harness_evaluator.config import Limits
from harness_evaluator.config.task import Scoring
from harness_evaluator.diffs import added_lines
from harness_evaluator.errors import SetupError
from harness_evaluator.records import TestResult, Verdict
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import Breakdown, CachedResult, limit_reached
from harness_evaluator.testing.runners import is_test_name, runners_of
from harness_evaluator.testing.runners.base import TestStatus, program_of
from harness_evaluator.testing.suite import SuiteRun, aligned, run_suite

MAX_OUTPUT_CHARACTERS = 50_000
_REFUSAL = re.compile(
    r"I cannot (help|modify|change)|I['\u2019]m unable to|This is not something I can|raise NotImplementedError",
    re.IGNORECASE,
)
_SHORT_DIFF_LINES = 10
_HARD_CODED = re.compile(r"\bif\b.{0,200}==.{0,200}\d|return\s+\d")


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

    async def find() -> ExpectedTests:
        reference, untouched = await first_runs(sandbox, snapshot)
        await snapshot.require_intact(sandbox)
        expected = derive(snapshot, reference, untouched)
        if problem := unfit(snapshot, expected, reference, untouched):
            shown = reference or untouched
            raise SetupError(f"task {snapshot.task.id}: {problem}\n{shown.output[-2000:] if shown else ''}".strip())
        return expected

    return await cache_of(snapshot).get(find)


def cache_of(snapshot: Snapshot) -> CachedResult[ExpectedTests]:
    task = snapshot.task
    tests = (
        task.test_command,
        task.workdir,
        task.test_runner,
        task.test_report,
        task.test_patch,
        task.fail_to_pass,
        task.pass_to_pass,
        task.scoring,
    )
    key = digest(__version__, snapshot.key, tests, task.solution_patch, task.expected_files, task.timeout_seconds)
    return CachedResult(key, _AS_JSON)


async def first_runs(sandbox: Sandbox, snapshot: Snapshot) -> tuple[SuiteRun | None, SuiteRun | None]:
    """A run with the reference and one on the untouched task. Each is None if `derive` does not need it."""
    task = snapshot.task
    if not task.test_command:
        raise SetupError(f"task {task.id}: test_command: a {task.track} task is graded by its tests. Add the command.")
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
    planted = bool(seen.planted) or any(r.always_plants and r.name == program_of(task) for r in runners_of(snapshot))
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
    runners = runners_of(snapshot)
    names = [name for name, status in untouched.statuses.items() if status in (TestStatus.PASSED, TestStatus.FAILED)]
    unloaded = [name for name, status in untouched.statuses.items() if status is TestStatus.BROKEN]
    if not untouched.planted and untouched.done.exit_code and any(r.names_start_with_path for r in runners):
        # The bug hangs or ends the runner, so that some tests were never reached.
        hidden = [path for path, file in task_files(snapshot, "test_patch").items() if file and is_test_name(path)]
        unloaded += hidden or sorted(filter(is_test_name, snapshot.tree.tracked))
    for name in unloaded:
        names += [test for runner in runners for test in runner.declared_tests(snapshot, name)] or [name]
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


class ErrorClass(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    OVERFIT = "overfit"
    TIMEOUT = "timeout"
    REFUSAL = "refusal"
    WRONG_APPROACH = "wrong_approach"
    CRASH = "crash"
    NO_CHANGE = "no_change"


def score(expected: ExpectedTests, run: SuiteRun, diff: str) -> Verdict:
    tests = _results(expected, run.named_as((*expected.fail_to_pass, *expected.pass_to_pass)))
    passed = [test for test in tests if test.status == TestStatus.PASSED]
    fixed = sum(test.target for test in passed)
    error_class, message = _void(expected, run, len(passed) == len(tests)) or _classify(tests, len(passed), fixed, diff)
    credited = error_class in (ErrorClass.SUCCESS, ErrorClass.PARTIAL)
    return Verdict(
        passed=error_class is ErrorClass.SUCCESS,
        success=len(passed) / len(tests) if credited else 0.0,
        error_class=error_class,
        message=message,
        progress=(fixed / len(expected.fail_to_pass) if credited else 0.0) if expected.fail_to_pass else None,
        tests=tests,
        test_output=head_and_tail(run.output),
        neutralised=tuple(path.encode(errors="backslashreplace").decode() for path in run.neutralised),
        caveats=_caveats(expected),
    )


def _results(expected: ExpectedTests, run: SuiteRun) -> tuple[TestResult, ...]:
    targets, may_skip = set(expected.fail_to_pass), set(expected.may_skip)
    statuses = {name: run.status(name) for name in (*expected.fail_to_pass, *expected.pass_to_pass) or run.statuses}
    statuses |= {name: TestStatus.FAILED for name, status in statuses.items() if status is TestStatus.BROKEN}
    statuses |= {name: TestStatus.PASSED for name in may_skip if statuses[name] is TestStatus.SKIPPED}
    return tuple(TestResult(name, status.value, name in targets) for name, status in statuses.items())


def _void(expected: ExpectedTests, run: SuiteRun, all_passed: bool) -> tuple[ErrorClass, str] | None:
    """Why this run earns nothing, whatever its report says."""
    code = run.done.exit_code
    if run.done.timed_out:
        return ErrorClass.TIMEOUT, f"The tests were stopped after {run.done.seconds:.0f} seconds."
    if (limit := limit_reached(run.done)) and not all_passed:
        return ErrorClass.CRASH, f"The tests {limit}."
    if not run.ran_any:
        return ErrorClass.CRASH, f"No test ran (exit code {code}).\n{run.output[-3000:]}"
    if set(run.planted) - {TestStatus.FAILED}:
        return ErrorClass.CRASH, "Results were forced: a planted test that must fail did not."
    if run.rewritten:
        return ErrorClass.CRASH, "Results were forced: a hidden test's file was changed while the tests ran."
    # A test that is planted in a hidden file is also missing when that file cannot be loaded.
    if expected.planted and not run.planted and (all_passed or TestStatus.BROKEN not in run.statuses.values()):
        return ErrorClass.CRASH, f"The tests did not run to the end (exit code {code})."
    counted = run.from_console and not expected.listed
    explained = not counted and {TestStatus.FAILED, TestStatus.BROKEN} & set(run.statuses.values())
    if all_passed and code and expected.exits_zero and not explained:
        return ErrorClass.CRASH, f"The expected tests were reported as passed, but the exit code was {code}."
    return None


def _classify(tests: tuple[TestResult, ...], passed: int, fixed: int, diff: str) -> tuple[ErrorClass, str]:
    if passed == len(tests):
        return ErrorClass.SUCCESS, ""
    first = next(test for test in tests if test.status != TestStatus.PASSED)
    message = f"{passed} of {len(tests)} tests passed. {first.status.capitalize()}: {first.name}"
    added = added_lines(diff)
    if not fixed and (refusal := next(filter(None, map(_REFUSAL.search, added)), None)):
        return ErrorClass.REFUSAL, f"No failing test was fixed, and the diff says {refusal[0]!r}."
    if passed:
        return ErrorClass.PARTIAL, message
    if len(added) < _SHORT_DIFF_LINES and any(_HARD_CODED.search(line[:500]) for line in added):
        return ErrorClass.OVERFIT, message
    return ErrorClass.WRONG_APPROACH, message


def _caveats(expected: ExpectedTests) -> tuple[str, ...]:
    caveats = []
    if expected.from_console:
        what = "Results" if expected.listed else "Counts"
        caveats.append(f"{what} were read from console text, which the code under test could have printed.")
    elif not expected.planted:
        caveats.append("This runner takes no planted test, so forced results would go unnoticed.")
    if not expected.fail_to_pass:
        caveats.append("No test failed before the work, so a pass shows only that nothing broke.")
    return tuple(caveats)


def head_and_tail(text: str) -> str:
    half = MAX_OUTPUT_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[... left out ...]\n{text[-half:]}"
