"""A commit as a task, before anything has run: its parent is the start, and its patches are made."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_evaluator.config import TaskDifficulty, TaskSpec
from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS
from harness_evaluator.sources.mining.ecosystems.base import Project
from harness_evaluator.sources.mining.edits import FileEdit, files_of
from harness_evaluator.sources.mining.history import Commit, GitHistory
from harness_evaluator.sources.mining.private import without_private_tests
from harness_evaluator.sources.mining.procedures import (
    MiningOptions,
    PackageFolder,
    holds_tests,
    package_of,
    packages_under_test,
)
from harness_evaluator.sources.mining.split import SplitCommit
from harness_evaluator.sources.mining.spread import SMALL_LINES
from harness_evaluator.sources.mining.verification import Dropped
from harness_evaluator.tasks.diffs import make_diff
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.wording import some

_DIFFICULTIES = ((SMALL_LINES, TaskDifficulty.EASY), (100, TaskDifficulty.MEDIUM))
"""By the lines of source that changed."""


@dataclass(frozen=True, slots=True)
class Candidate:
    task: TaskSpec
    """With no prompt or commands yet."""
    package: PackageFolder | None
    project: Project
    tests: Sequence[FileEdit]
    fix: Sequence[FileEdit]
    messages: Sequence[str]


def candidate_of(
    task: TaskSpec, start: Tree, commit: Commit, parts: SplitCommit, history: GitHistory, options: MiningOptions
) -> Candidate:
    """`task` has only its repository, which is `start`. Raises `Dropped`."""
    package, tests, fix = _package(start, parts, options.folders), parts.tests, parts.fix
    if not options.test_command:  # which may run the other packages' tests too
        tests = [edit for edit in tests if not holds_tests(edit) or package_of(start, edit.path) in (package, None)]
    public = without_private_tests(tests, fix)
    if public.left_out and not any(edit.changes_a_test or not edit.is_code for edit in public.edits):
        raise Dropped("its tests need private names", some(public.left_out))
    size = sum(commit.lines[edit.path] for edit in fix)
    metadata = {"commit": commit.id, "date": commit.date.isoformat()}
    keys = {
        "difficulty": next((level for most, level in _DIFFICULTIES if size <= most), TaskDifficulty.HARD),
        "docker_image": options.image,
        "test_report": options.test_report,
        "test_patch": make_diff(start, files_of(public.edits)),
        "solution_patch": make_diff(start, files_of(fix)),
        "timeout_seconds": options.timeout_seconds,
        "agent_timeout_seconds": max(AGENT_TIMEOUT_SECONDS, options.timeout_seconds),
        "metadata": metadata | ({"left_out": list(public.left_out)} if public.left_out else {}),
    }
    files = tuple(edit.path for edit in public.edits if holds_tests(edit))
    project = Project(start, package.folder if package else "", files, history.version_at(commit.parents[0]))
    messages = [commit.message, *history.merged_messages(commit)]
    return Candidate(task.model_copy(update=keys), package, project, public.edits, fix, messages)


def _package(start: Tree, parts: SplitCommit, folders: Sequence[str]) -> PackageFolder | None:
    found = packages_under_test(start, parts.tests, parts.fix)
    wanted = [package for package in found if package.overlaps(folders)]
    if found and not wanted:
        raise Dropped("its tests are outside --path")
    return next(iter(wanted), None)
