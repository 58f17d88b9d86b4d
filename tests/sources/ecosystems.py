"""Asks an ecosystem about a few files, and tries what it says."""

from harness_evaluator.config import Limits
from harness_evaluator.sources.mining.ecosystems.base import Project
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners.base import TestStatus as Status
from harness_evaluator.testing.suite import run_suite
from tests.tasks.projects import task_on, write


def project_of(root, files, *tests, folder=""):
    return Project(Tree(write(root, files), frozenset(files)), folder, tests, "1.2")


async def set_up(sandbox, root, procedure, **keys):
    names = ("setup_script", "test_command", "workdir", "test_runner", "env")
    return await prepare_snapshot(sandbox, task_on(root, **{name: getattr(procedure, name) for name in names}, **keys))


async def passing(sandbox, snapshot, work=None):
    return (await run_suite(sandbox, snapshot, work or {}, Limits())).named(Status.PASSED)
