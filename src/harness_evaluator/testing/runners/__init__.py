"""The table of test runners. To add one, write a module with a `TestRunner`, and list it here.

A script can start any runner, so the files and names of all of them count in every task.
"""

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import TestRunner
from harness_evaluator.testing.runners.bun import Bun
from harness_evaluator.testing.runners.cargo import CargoTest
from harness_evaluator.testing.runners.go import GoTest
from harness_evaluator.testing.runners.gradle import Gradle
from harness_evaluator.testing.runners.jest import Jest
from harness_evaluator.testing.runners.junit import JUnitFiles
from harness_evaluator.testing.runners.maven import Maven
from harness_evaluator.testing.runners.mocha import Mocha
from harness_evaluator.testing.runners.node import NodeTest
from harness_evaluator.testing.runners.pytest import Pytest
from harness_evaluator.testing.runners.script import UnknownScript
from harness_evaluator.testing.runners.unittest import Unittest
from harness_evaluator.testing.runners.vitest import Vitest

RUNNERS: tuple[TestRunner, ...] = (
    Pytest(),
    Unittest(),
    Bun(),
    Vitest(),
    Jest(),
    Mocha(),
    NodeTest(),
    GoTest(),
    CargoTest(),
    Maven(),
    Gradle(),
    JUnitFiles(),
    UnknownScript(),
)


def runners_of(snapshot: Snapshot) -> list[TestRunner]:
    """The one that the task names, or else all that its command may start."""
    if named := snapshot.task.test_runner:
        return [runner for runner in RUNNERS if runner.name == named]
    return [runner for runner in RUNNERS if runner.recognises(snapshot)]


def is_test_name(path: str) -> bool:
    return any(runner.test_files.search(path) for runner in RUNNERS)


def is_setting(path: str) -> bool:
    return any(runner.settings.search(path) for runner in RUNNERS)


def is_stand_in(snapshot: Snapshot, path: str) -> bool:
    return any(runner.is_stand_in(snapshot, path) for runner in RUNNERS)


def with_test_settings(path: str, before: File | None, file: File | None) -> File | None:
    """The agent's file, with the test settings of `before`. A link or an unreadable file is put back whole."""
    name = path.rpartition("/")[2].lower()
    for runner in RUNNERS:
        if runner.shared_files.search(path):
            try:
                file = before if file and file.symlink else runner.protect(name, before, file)
            except (ValueError, AttributeError, RecursionError):
                return before
    return file


def reported_name(listed: str) -> str:
    """The name in a report of a test that a task lists in another form."""
    return next((name for runner in RUNNERS if (name := runner.reported_name(listed))), listed)


def separators() -> set[str]:
    return {separator for runner in RUNNERS for separator in runner.separators}


def name_prefixes(path: str) -> set[str]:
    return {runner.name_prefix(path) for runner in RUNNERS}
