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
    """The one that the task chooses, or else all that its command may start."""
    task = snapshot.task
    if task.test_runner or task.test_report:
        return [runner for runner in RUNNERS if runner.name == (task.test_runner or JUnitFiles.name)]
    # Python's probes do nothing until their runner starts, so they are worth trying on a command that we cannot place.
    return [runner for runner in RUNNERS if runner.recognises(snapshot)] or [Pytest(), Unittest()]


def is_test_name(path: str) -> bool:
    return any(runner.test_files.search(path) for runner in RUNNERS)


def is_test_file(path: str, file: File | None) -> bool:
    """Whether it is named like a test, and declares one too."""
    text = file.content.decode(errors="replace") if file and is_test_name(path) else ""
    return any(runner.test_files.search(path) and runner.declares_a_test.search(text) for runner in RUNNERS)


def is_shared(path: str) -> bool:
    return any(runner.shared_files.search(path) for runner in RUNNERS)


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


def reported_names(listed: str) -> list[str]:
    """The names that a report may have for a test that a task lists in another form."""
    return [name for runner in RUNNERS if (name := runner.reported_name(listed))]


def separators() -> list[str]:
    return sorted({separator for runner in RUNNERS for separator in runner.separators})


def name_prefixes(path: str) -> set[str]:
    return {runner.name_prefix(path) for runner in RUNNERS}
