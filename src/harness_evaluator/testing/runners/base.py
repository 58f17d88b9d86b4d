"""What a test runner's module provides and is given, and the report formats that several of them read."""

import json
import re
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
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
from harness_evaluator.tasks.scripts import names_program
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree

MAX_REPORT_BYTES = 64 * 2**20
PROBES = Path(__file__).with_name("probes")
NOTHING = re.compile(r"\A(?!)")
# `$real` is the program that the shim hides. The shim's folder stays on PATH, for a program that starts itself again.
_SHIM = """#!/bin/sh
real=$(PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF "${0%/*}" | tr '\\n' :); command -v "${0##*/}")
[ -n "$real" ] || { echo "${0##*/}: command not found" >&2; exit 127; }
"""
# Bash prefers a function to PATH, so a shim survives `export PATH=/usr/local/go/bin:$PATH`.
_SHIMS_AS_FUNCTIONS = b"""
for _shim in "${BASH_SOURCE%/*}"/*-shim/*; do eval "${_shim##*/}() { '$_shim' \\"\\$@\\"; }"; done
"""


class TestStatus(StrEnum):
    """From the best to the worst."""

    PASSED = "passed"
    SKIPPED = "skipped"
    MISSING = "missing"
    FAILED = "failed"
    BROKEN = "broken"
    """A file or a class whose tests could not be loaded."""


Entry = tuple[str, TestStatus]
"""One test's outcome. Tests may share a name, and each then has an entry."""
_RANK = {status: rank for rank, status in enumerate(TestStatus)}


def worst(statuses: Iterable[TestStatus]) -> TestStatus:
    return max(statuses, key=_RANK.__getitem__, default=TestStatus.MISSING)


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


def task_file(snapshot: Snapshot, path: str) -> File | None:
    """The task's own version of a file: the hidden one, or else the repository's."""
    return task_files(snapshot, "test_patch").get(path, snapshot.tree.read(path))


@dataclass(frozen=True, slots=True)
class TestInvocation:
    """One run of a task's tests in a box."""

    box: Box
    snapshot: Snapshot
    files: Files
    """What the box has in place of the repository's own files: the work, and the hidden tests."""
    token: str = field(default_factory=lambda: secrets.token_hex(6))
    """New for each run, so that the code under test cannot know the names of the planted tests."""

    @property
    def folder(self) -> str:
        """For the runners' plugins and reports. It is outside the repository."""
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

    def file(self, path: str) -> File | None:
        """As it is in the box."""
        return self.files.get(path, self.snapshot.tree.read(path))

    def shim(self, command: Command, program: str, script: str) -> tuple[Command, Files]:
        """Have the command, and any script behind it, start this shell script in place of `program`."""
        folder = f"{self.folder}/{program}-shim"
        file = File((_SHIM + script).encode(), executable=True)
        functions = f"{self.folder}/shims.bash"
        env = {"BASH_ENV": self.box.path(functions), **command.env}
        files = {f"{folder}/{program}": file, functions: File(_SHIMS_AS_FUNCTIONS)}
        return replace(command, path=(folder, *command.path), env=env), files

    def take_planted(self, outcomes: dict[str, list[TestStatus]]) -> tuple[TestStatus, ...]:
        """Remove the planted tests from `outcomes`, and return the statuses that count."""
        planted = {name: outcomes.pop(name) for name in list(outcomes) if self.token in name}
        required = [worst(each) for name, each in planted.items() if self.optional_planted_name not in name]
        return (*required, *(TestStatus.PASSED for each in planted.values() if TestStatus.PASSED in each))

    async def read_report(self, path: str) -> bytes:
        return await self.box.read(path, MAX_REPORT_BYTES) or b""


class TestRunner(ABC):
    name: str = ""
    """What a task calls it in `test_runner`."""
    programs: str = r"(?!)"
    """A pattern for the words that start it, in a command or a script."""
    test_files: re.Pattern[str] = NOTHING
    """The paths that it takes for tests."""
    declares_a_test: re.Pattern[str] = NOTHING
    """Is found in a file that has tests, and not in source that is only named like one."""
    settings: re.Pattern[str] = NOTHING
    """The files that configure it. The agent's changes to them are set aside."""
    shared_files: re.Pattern[str] = NOTHING
    """The files that hold its settings among others. They go through `protect`."""
    separators: tuple[str, ...] = ()
    """What follows a file or a group in a test's name."""
    always_plants = False
    """Every run that reaches its end reports a planted test, whatever the task's files are."""
    marks_inline_tests = False
    """Its `inline_tests` are tests wherever they are. Otherwise they are only in files that it was seen to collect."""
    names_start_with_path = False
    """A test file's path can stand for the tests in it."""

    def recognises(self, snapshot: Snapshot) -> bool:
        """Whether the test command may start it. Several runners may say so, and a wrong yes must do no harm."""
        return self.is_named_by(snapshot)

    def is_named_by(self, snapshot: Snapshot) -> bool:
        return snapshot.task.test_runner == self.name or names_program(snapshot.test_scripts, self.programs)

    @abstractmethod
    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        """A command that reports each test by name, and the files that it needs, by their paths in the box.

        It plants a test that must fail, which does not change the exit code, and it does not stop at a first failure.
        """

    @abstractmethod
    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        """Read the report, with the planted tests in it. Empty if the command did not start this runner."""

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        """`after`, with the test settings of `before`. `name` is the file's own, in lower case.

        Gives `after` itself if their settings are the same. Raises `ValueError` if it cannot be parsed.
        """
        return before

    def inline_tests(self, path: str, text: str) -> Mapping[str, slice]:
        """Where the tests are in a source file, by a name that stays the same when the file is edited.

        The slices do not overlap. An empty one marks the place where a test of that name would go.
        """
        return {}

    def is_stand_in(self, snapshot: Snapshot, path: str) -> bool:
        """Whether a file at this path would be loaded in place of the runner, or of a library that it uses."""
        return False

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        """The tests of a `BROKEN` entry, read from its source. Empty if they cannot be told."""
        return []

    def reported_name(self, listed: str) -> str | None:
        """The name in the report, if `listed` is another way in which this runner writes a test's name."""
        return None

    def name_prefix(self, path: str) -> str:
        """How the names of the tests in this file start."""
        return path
