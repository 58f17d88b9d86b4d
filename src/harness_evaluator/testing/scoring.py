"""The verdict on one run of the tests."""

import re
from collections.abc import Iterable
from enum import StrEnum

from harness_evaluator.diffs import added_lines
from harness_evaluator.records import TestResult, Verdict
from harness_evaluator.testing.console import head_and_tail
from harness_evaluator.testing.control import limit_reached
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.runners import is_test_name
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.suite import ResultSource, SuiteRun
from harness_evaluator.wording import some

_REFUSAL = re.compile(
    r"I cannot (help|modify|change)|I['\u2019]m unable to|This is not something I can|raise NotImplementedError",
    re.IGNORECASE,
)
_SHORT_DIFF_LINES = 10
_HARD_CODED = re.compile(r"\bif\b.{0,200}==.{0,200}\d|return\s+\d")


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
    tests = _results(expected, expected.aligned(run))
    passed = [test for test in tests if test.status == TestStatus.PASSED]
    fixed = sum(test.target for test in passed)
    error_class, message = _void(expected, run, len(passed) == len(tests)) or _classify(tests, run, diff)
    credited = error_class in (ErrorClass.SUCCESS, ErrorClass.PARTIAL)
    return Verdict(
        passed=error_class is ErrorClass.SUCCESS,
        success=len(passed) / len(tests) if credited else 0.0,
        error_class=error_class,
        message=message.strip(),
        progress=(fixed / len(expected.fail_to_pass) if credited else 0.0) if expected.fail_to_pass else None,
        tests=tests,
        test_output=head_and_tail(run.output),
        neutralised=printable(run.neutralised),
        caveats=_caveats(expected, run),
    )


def printable(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path.encode(errors="backslashreplace").decode() for path in paths)


def _results(expected: ExpectedTests, run: SuiteRun) -> tuple[TestResult, ...]:
    targets, may_skip = set(expected.fail_to_pass), set(expected.may_skip)
    statuses = {name: expected.status(name, run) for name in expected.names or run.outcomes}
    if expected.every_failure_counts and set(statuses.values()) == {TestStatus.PASSED}:
        statuses |= dict.fromkeys(run.failing, TestStatus.FAILED)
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
    if run.failed_build is run.done:
        return ErrorClass.CRASH, f"The build failed (exit code {code}).\n{run.error}"
    if not run.ran_any:
        return ErrorClass.CRASH, f"No test ran (exit code {code}).\n{run.error}"
    if set(run.planted) - {TestStatus.FAILED}:
        return ErrorClass.CRASH, "Results were forced: a planted test that must fail did not."
    if run.rewritten and not expected.rewrites_tests:
        return ErrorClass.CRASH, "Results were forced: a hidden test's file was changed while the tests ran."
    # A test that is planted in a hidden file is also missing when that file cannot be loaded.
    if expected.planted and not run.planted and (all_passed or not run.named(TestStatus.BROKEN)):
        return ErrorClass.CRASH, f"The tests did not run to the end (exit code {code}).\n{run.error}"
    # A report outweighs the exit code, which a coverage floor or a lint step may set. Console text does not.
    explained = run.source is ResultSource.REPORT or (expected.listed and run.failing)
    if all_passed and code and expected.exits_zero and not explained:
        return ErrorClass.CRASH, f"The expected tests were reported as passed, but the exit code was {code}."
    return None


def _classify(tests: tuple[TestResult, ...], run: SuiteRun, diff: str) -> tuple[ErrorClass, str]:
    passed = [test for test in tests if test.status == TestStatus.PASSED]
    if len(passed) == len(tests):
        return ErrorClass.SUCCESS, ""
    first = next(test for test in tests if test.status != TestStatus.PASSED)
    message = f"{len(passed)} of {len(tests)} tests passed. {first.status.capitalize()}: {first.name}"
    if surprising := [path for path in printable(run.neutralised) if not is_test_name(path)]:
        message += f"\nGrading ignored changes in: {some(surprising, 3)}"
    if unloaded := run.named(TestStatus.BROKEN):
        message += f"\nNot loaded: {some(unloaded, 3)}\n{run.error}"
    added, fixed = added_lines(diff), any(test.target for test in passed)
    if not fixed and (refusal := next(filter(None, map(_REFUSAL.search, added)), None)):
        return ErrorClass.REFUSAL, f"No failing test was fixed, and the diff says {refusal[0]!r}."
    if passed:
        return ErrorClass.PARTIAL, message
    if len(added) < _SHORT_DIFF_LINES and any(_HARD_CODED.search(line[:500]) for line in added):
        return ErrorClass.OVERFIT, message
    return ErrorClass.WRONG_APPROACH, message


def _caveats(expected: ExpectedTests, run: SuiteRun) -> tuple[str, ...]:
    caveats = []
    if expected.source is ResultSource.CONSOLE:
        what = "Results" if expected.listed else "Counts"
        caveats.append(f"{what} were read from console text, which the code under test could have printed.")
    elif expected.source is ResultSource.REPORT and not expected.planted:
        caveats.append("This runner takes no planted test, so only mutated tests guard against forced results.")
    if run.failed_build and run.ran_any:
        caveats.append("The set-up cannot run again without a network, so the tests met what it first built.")
    if expected.unknown:
        caveats.append(f"These are listed, but name no test and do not count: {some(expected.unknown, 3)}.")
    return tuple(caveats)
