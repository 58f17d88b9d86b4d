"""What a test runner's module provides and is given, and the report formats that several of them read."""

import json
import re
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

from harness_evaluator.config import TaskSpec
from harness_evaluator.sandbox import Box, Command, File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree

MAX_REPORT_BYTES = 64 * 2**20
PROBES = Path(__file__).with_name("probes")
NO_PATH = re.compile(r"\A(?!)")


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


def paths_like(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Matches a path whose last parts match `pattern`, in any folder."""
    return re.compile(rf"(^|/)({pattern})$", flags)


@lru_cache(maxsize=64)
def tracked_like(tree: Tree, pattern: re.Pattern[str]) -> tuple[str, ...]:
    """Cached, so that a large repository is searched once and not for each cell."""
    return tuple(filter(pattern.search, tree.tracked))


def program_of(task: TaskSpec) -> str:
    """The program that the test command starts, or the module in `python -m module`."""
    argv = shlex.split(task.test_command or "")
    return argv[argv.index("-m") + 1] if "-m" in argv[:-1] and "python" in argv[0] else Path(argv[0]).name


@dataclass(frozen=True, slots=True)
class TestInvocation:
    """One run of a task's tests in a box."""

    box: Box
    snapshot: Snapshot
    token: str = field(default_factory=lambda: secrets.token_hex(6))
    """New for each run, so that the code under test cannot know the names of the planted tests."""

    @property
    def folder(self) -> str:
        """For the runner's plugins and its report. It is outside the repository."""
        return f"/tmp/{self.token}"

    @property
    def planted_name(self) -> str:
        """For a planted test that must run and fail."""
        return f"test_{self.token}"

    @property
    def optional_planted_name(self) -> str:
        """For a planted test that the task's own settings may skip or deselect. It only must not pass."""
        return f"{self.planted_name}_"

    def hidden_like(self, pattern: re.Pattern[str]) -> list[str]:
        return list(filter(pattern.search, task_files(self.snapshot, "test_patch")))

    def plant(self, paths: Iterable[str], test_for: Callable[[bytes], str]) -> Files:
        """These test files with a test appended, so that whatever is done to their own tests is done to it too."""
        hidden, planted = task_files(self.snapshot, "test_patch"), {}
        for path in paths:
            if (file := hidden.get(path, self.snapshot.tree.read(path))) and not file.symlink:
                content = file.content + test_for(file.content).encode()
                planted[f"{self.snapshot.cwd}/{path}"] = replace(file, content=content)
        return planted

    def take_planted(self, statuses: dict[str, TestStatus]) -> tuple[TestStatus, ...]:
        """Remove the planted tests from `statuses`, and return the statuses that count."""
        planted = {name: statuses.pop(name) for name in list(statuses) if self.token in name}
        return tuple(
            status
            for name, status in planted.items()
            if self.optional_planted_name not in name or status is TestStatus.PASSED
        )

    async def read_report(self, path: str) -> bytes:
        return await self.box.read(path, MAX_REPORT_BYTES) or b""


class TestRunner(ABC):
    test_files: re.Pattern[str] = NO_PATH
    """The paths that it takes for tests."""
    settings: re.Pattern[str] = NO_PATH
    """The files that configure it. The agent's changes to them are set aside."""
    shared_files: tuple[str, ...] = ()
    """The names, in lower case, of files that hold its settings among others. They go through `protect`."""
    separators: tuple[str, ...] = ()
    """What follows a file or a group in a test's name."""
    always_plants = False
    """Every run that reaches its end reports a planted test, whatever the task's files are."""
    names_start_with_path = False
    """A test file's path can stand for the tests in it."""

    @abstractmethod
    def recognises(self, snapshot: Snapshot) -> bool: ...

    @abstractmethod
    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        """A command that reports each test by name, and the files that it needs, by their paths in the box."""

    @abstractmethod
    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        """Read the report, with the planted tests in it."""

    def console_results(self, task: TaskSpec, output: str) -> Iterable[Entry] | None:
        """The results in the console's text, for when there is no report. None if only a report counts."""
        return None

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        """What to grade in place of `after`, one of `shared_files`. Raises `ValueError` if it cannot be parsed."""
        return before

    def is_stand_in(self, snapshot: Snapshot, path: str) -> bool:
        """Whether a file at this path would be loaded in place of the runner, or of a library that it uses."""
        return False

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        """The tests in a file that could not be loaded, read from its source. Empty if they cannot be told."""
        return []

    def reported_name(self, listed: str) -> str | None:
        """The name in the report, if `listed` is another way in which this runner writes a test's name."""
        return None

    def name_prefix(self, path: str) -> str:
        """How the names of the tests in this file start."""
        return path
