"""What a test runner said, as a status for each test's name."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from xml.etree import ElementTree

MAX_REPORT_BYTES = 64 * 2**20
MAX_COUNTED = 100_000


class TestStatus(StrEnum):
    """From the best to the worst."""

    PASSED = "passed"
    SKIPPED = "skipped"
    MISSING = "missing"
    FAILED = "failed"
    BROKEN = "broken"
    """A file or a class whose tests could not be loaded."""


Entry = tuple[str, TestStatus]
_RANK = {status: rank for rank, status in enumerate(TestStatus)}


def worst(statuses: Iterable[TestStatus]) -> TestStatus:
    return max(statuses, key=_RANK.__getitem__, default=TestStatus.MISSING)


def merge(entries: Iterable[Entry]) -> dict[str, TestStatus]:
    """A name that comes twice keeps its worse status, so that no later word can undo a failure."""
    statuses: dict[str, TestStatus] = {}
    for name, status in entries:
        text = name.encode(errors="replace").decode()
        statuses[text] = worst((status, statuses.get(text, status)))
    return statuses


def read_lines(report: bytes) -> Iterator[Entry]:
    """The report of our probes. A killed runner may leave half a line."""
    for line in report.splitlines():
        with suppress(ValueError, TypeError, RecursionError):
            name, status = json.loads(line)
            yield str(name), TestStatus(status)


def read_junit(report: bytes, *, by_suite: bool = False) -> Iterator[Entry]:
    """Names are `classname::name`, or with `by_suite` the suites and the name, as in `file > group > name`."""
    try:
        waiting = [("", ElementTree.fromstring(report))]
    except (ElementTree.ParseError, LookupError, ValueError):
        return
    while waiting:
        suites, element = waiting.pop()
        name, tags = element.get("name", ""), {child.tag for child in element}
        if element.tag == "testcase":
            name = suites + name if by_suite else "::".join(filter(None, (element.get("classname"), name)))
            skipped = "skipped" in tags or element.get("status") in ("notrun", "disabled", "skipped")
            yield (
                name,
                TestStatus.FAILED
                if tags & {"failure", "error"}
                else TestStatus.SKIPPED
                if skipped
                else TestStatus.PASSED,
            )
        elif by_suite and element.tag == "testsuite" and not suites and not tags:
            yield name, TestStatus.BROKEN
        else:
            inner = f"{suites}{name} > "[:1000] if element.tag == "testsuite" else suites
            waiting += [(inner, child) for child in reversed(element)]


def read_sympy(output: str) -> Iterator[Entry]:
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
