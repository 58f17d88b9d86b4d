"""The table of test runners. To add one, write a module with a `TestRunner`, and list it here.

A script can start any runner, so the files and names of all of them count in every task.
"""

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners.base import TestRunner
from harness_evaluator.testing.runners.bun import Bun
from harness_evaluator.testing.runners.junit import JUnitFiles
from harness_evaluator.testing.runners.pytest import Pytest
from harness_evaluator.testing.runners.script import UnknownScript
from harness_evaluator.testing.runners.unittest import Unittest

RUNNERS: tuple[TestRunner, ...] = (JUnitFiles(), Bun(), Pytest(), Unittest(), UnknownScript())
"""The first that recognises a task runs its tests. The last recognises every task."""


def runner_of(snapshot: Snapshot) -> TestRunner:
    return next(runner for runner in RUNNERS if runner.recognises(snapshot))


def is_test_name(path: str) -> bool:
    return any(runner.test_files.search(path) for runner in RUNNERS)


def is_setting(path: str) -> bool:
    return any(runner.settings.search(path) for runner in RUNNERS)


def is_stand_in(snapshot: Snapshot, path: str) -> bool:
    return any(runner.is_stand_in(snapshot, path) for runner in RUNNERS)


def with_test_settings(tree: Tree, path: str, file: File | None) -> File | None:
    """The agent's file, with any test settings in it put back. A link or an unreadable file is put back whole."""
    name = path.rpartition("/")[2].lower()
    for runner in RUNNERS:
        if name in runner.shared_files:
            before = tree.read(path)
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
