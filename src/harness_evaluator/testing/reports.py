"""The status of a test, and the report formats that several test runners share."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from xml.etree import ElementTree

MAX_REPORT_BYTES = 64 * 2**20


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
    """A name that comes twice keeps its worse status, so that a later entry cannot undo a failure."""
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
            if tags & {"failure", "error"}:
                yield name, TestStatus.FAILED
            elif "skipped" in tags or element.get("status") in ("notrun", "disabled", "skipped"):
                yield name, TestStatus.SKIPPED
            else:
                yield name, TestStatus.PASSED
        elif by_suite and element.tag == "testsuite" and not suites and not tags:
            yield name, TestStatus.BROKEN
        else:
            inner = f"{suites}{name} > "[:1000] if element.tag == "testsuite" else suites
            waiting += [(inner, child) for child in reversed(element)]
