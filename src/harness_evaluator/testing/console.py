"""Reading what the tests printed: the error that stopped them, and the results of a runner that has no report."""

import re
from collections.abc import Iterator

from harness_evaluator.sandbox import Completed
from harness_evaluator.sandbox.install import missing_program
from harness_evaluator.testing.runners.base import Entry, TestStatus

MAX_COUNTED = 100_000
MAX_OUTPUT_CHARACTERS = 50_000
_ERROR_CHARACTERS = 1200
_LINE_CHARACTERS = 240
_LINES_AROUND_AN_ERROR = 3
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_ERROR = re.compile(
    r"(?<!Assertion)(Error|Exception)( \[\w+\])?: "
    r"|\berror(\[\w+\]| TS\d+)?: "  # gcc, javac, rustc, tsc, Bun
    r"|^\S+:\d+:\d+: |^panic: "  # Go
    r"|^\[ERROR\] \S+:\[\d+"  # Maven
)
# For each, the total and then the failures.
_TOTALS = (
    r"(\d{1,9}) (?:examples?|tests?|specs?|runs?),(?: \d+ assertions?,)? (\d{1,9}) failures?",  # Ruby, Elixir, Bats
    r"^Tests: (\d{1,9}), Assertions: \d+, (?:Errors|Failures): (\d{1,9})",  # PHPUnit
    r"^OK \((\d{1,9}) tests?()",  # PHPUnit, JUnit
    r"^Tests run: (\d{1,9}), +Failures: (\d{1,9})",  # JUnit
)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def head_and_tail(text: str) -> str:
    half = MAX_OUTPUT_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[... left out ...]\n{text[-half:]}"


def stopping_error(done: Completed) -> str:
    """The first errors in the output with the lines around them, or else its end. A missing program is named."""
    if program := missing_program(done):
        remedy = "Install it in setup_script or on this machine, or give the task a docker_image that has it."
        return f"The program `{program}` is not in the sandbox. {remedy}"
    output = without_colour(done.stdout + done.stderr)
    lines = [line[:_LINE_CHARACTERS].rstrip() for line in output.splitlines() if line.strip()]
    errors = [number for number, line in enumerate(lines) if _ERROR.search(line)][:3]
    shown = {n for error in errors for n in range(error - _LINES_AROUND_AN_ERROR, error + _LINES_AROUND_AN_ERROR + 1)}
    if not shown:
        return "\n".join(lines[-10:])[-_ERROR_CHARACTERS:]
    return "\n".join(line for number, line in enumerate(lines) if number in shown)[:_ERROR_CHARACTERS]


def read_sympy(output: str) -> Iterator[Entry]:
    """SymPy's own runner has no report, and prints a line for each test. The last of a name counts."""
    marks = {"ok": TestStatus.PASSED, "F": TestStatus.FAILED, "E": TestStatus.FAILED}
    lines = re.findall(r"^(test_\w+) (?:.* )?(ok|F|E)(?: +\[(?:OK|FAIL)\])? *$", without_colour(output), re.MULTILINE)
    yield from {name: marks[mark] for name, mark in lines}.items()


def read_counts(output: str) -> Iterator[Entry]:
    """The counts in the last summary. Tests have no names here, so they are numbered."""
    text = without_colour(output)
    passed, failed = _unittest_counts(text) or _tap_counts(text) or _totals(text) or _plain_counts(text)
    for number in range(min(passed + failed, MAX_COUNTED)):
        yield f"test {number + 1}", TestStatus.PASSED if number < passed else TestStatus.FAILED


def _unittest_counts(text: str) -> tuple[int, int] | None:
    if not (ran := _last_number(r"^Ran (\d{1,9}) tests? in ", text)):
        return None
    ending = text.rpartition("\nRan ")[2]
    others = sum(map(int, re.findall(r"\b(?:failures|errors|skipped)=(\d{1,9})", ending)))
    passed = max(ran - others, 0) if re.search(r"^(OK|FAILED)\b", ending, re.MULTILINE) else 0
    return passed, ran - passed


def _tap_counts(text: str) -> tuple[int, int] | None:
    lines = re.findall(r"^(not )?ok \d+(.*)", text, re.MULTILINE)
    passed = sum(not failed and "# skip" not in rest.lower() for failed, rest in lines)
    return (passed, len(lines) - passed) if lines and re.search(r"^1\.\.\d", text, re.MULTILINE) else None


def _totals(text: str) -> tuple[int, int] | None:
    for pattern in _TOTALS:
        if found := re.findall(pattern, text, re.MULTILINE):
            total, failed = int(found[-1][0]), int(found[-1][1] or 0)
            return max(total - failed, 0), failed
    if found := re.findall(r"(\d{1,9}) tests? failed out of (\d{1,9})", text):  # CTest
        failed, total = map(int, found[-1])
        return max(total - failed, 0), failed
    if found := re.findall(r"^  Total: +(\d{1,9})\n  Passed: +(\d{1,9})", text, re.MULTILINE):  # uvu
        total, passed = map(int, found[-1])
        return passed, max(total - passed, 0)
    return None


def _plain_counts(text: str) -> tuple[int, int]:
    passed = _last_number(r"\b(\d{1,9}) (?:tests? )?pass(?:ed|ing)?\b", text)
    failed = _last_number(r"\b(\d{1,9}) (?:tests? )?fail(?:ed|ing)?\b", text)
    return passed, failed + _last_number(r"\d (?:passed|failed), (?:\d+ \w+, ){0,9}(\d{1,9}) errors?\b", text)


def _last_number(pattern: str, text: str) -> int:
    return int([0, *re.findall(pattern, text, re.MULTILINE)][-1])
