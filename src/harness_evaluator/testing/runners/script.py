"""A command that we cannot place. If it starts pytest or unittest, they report by name. Otherwise its output is read.

This module also protects the files of the runners that have no module of their own.
"""

import json
import re
from collections.abc import Iterable, Iterator

from harness_evaluator.config.task import Scoring, TaskSpec
from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.runners.base import Entry, TestInvocation, TestRunner, TestStatus, paths_like

MAX_COUNTED = 100_000
_PACKAGE_KEYS = ("scripts", "jest", "mocha", "vitest", "ava", "tap")


class UnknownScript(TestRunner):
    test_files = paths_like(r"[^/]*[._](test|spec)\.(go|rb|exs)")
    settings = paths_like(
        r"noxfile\.py|\.npmrc|(jest|vitest)\.(config|setup|workspace)\.[^/]*|\.mocharc[^/]*|\.rspec", re.IGNORECASE
    )
    shared_files = paths_like(r"package\.json", re.IGNORECASE)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        return command, {}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        return ()

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        (old, _), (new, others) = _split_package(before), _split_package(after)
        if old == new:
            return after
        return File(json.dumps(others | old, indent=2).encode()) if after and after.content else before


def console_results(task: TaskSpec, output: str) -> Iterable[Entry]:
    return _read_sympy(output) if task.scoring is Scoring.SWEBENCH else read_console(output)


def _split_package(file: File | None) -> tuple[dict[str, object], dict[str, object]]:
    """The test settings in a package.json, and its other keys."""
    keys = json.loads((file.content.decode("utf-8-sig") if file else "") or "{}")
    settings = {key: value for key, value in keys.items() if key in _PACKAGE_KEYS}
    return settings, {key: value for key, value in keys.items() if key not in settings}


def _read_sympy(output: str) -> Iterator[Entry]:
    """SymPy's own runner has no report, and prints a line for each test. The last of a name counts."""
    marks = {"ok": TestStatus.PASSED, "F": TestStatus.FAILED, "E": TestStatus.FAILED}
    lines = re.findall(r"^(test_\w+) (?:.* )?(ok|F|E)(?: +\[(?:OK|FAIL)\])? *$", output, re.MULTILINE)
    yield from {name: marks[mark] for name, mark in lines}.items()


def read_console(output: str) -> Iterator[Entry]:
    """Counts in the last summary of pytest, unittest or bun. Tests have no names here, so they are numbered."""

    def last(pattern: str) -> int:
        return int(([0, *re.findall(pattern, output, re.MULTILINE)])[-1])

    if ran := last(r"^Ran (\d{1,9}) tests? in "):
        ending = output.rpartition("\nRan ")[2]
        others = sum(map(int, re.findall(r"\b(?:failures|errors|skipped)=(\d{1,9})", ending)))
        passed = max(ran - others, 0) if re.search(r"^(OK|FAILED)\b", ending, re.MULTILINE) else 0
        failed = ran - passed
    else:
        passed, failed = last(r"\b(\d{1,9}) pass(?:ed|ing)?\b"), last(r"\b(\d{1,9}) fail(?:ed|ing)?\b")
        failed += last(r"\d (?:passed|failed), (?:\d+ \w+, ){0,9}(\d{1,9}) errors?\b")
    for number in range(min(passed + failed, MAX_COUNTED)):
        yield f"test {number + 1}", TestStatus.PASSED if number < passed else TestStatus.FAILED
