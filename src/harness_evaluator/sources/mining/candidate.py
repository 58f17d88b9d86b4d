"""From one commit to a task, or to the reason why it makes none."""

import shlex
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits, TaskDifficulty, TaskSpec
from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.cache import digest, locked
from harness_evaluator.sources.library import Library, slug
from harness_evaluator.sources.mining import project
from harness_evaluator.sources.mining.history import Commit, FileKind, GitHistory
from harness_evaluator.sources.mining.names import new_names, new_texts
from harness_evaluator.sources.mining.prompt import needs_of_tests, prompt, request
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files, make_diff
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.tasks.trees import Tree, discard
from harness_evaluator.testing.reports import TestStatus
from harness_evaluator.testing.runners import is_test_name
from harness_evaluator.testing.suite import run_suite
from harness_evaluator.testing.validation import RepeatedRuns, repeat_runs

PYTEST = "python -m pytest {tests}"
_STILL_FAILING = "its tests do not pass after the change"
_SHORTEST_MESSAGE = 8
_DIFFICULTIES = ((15, TaskDifficulty.EASY), (100, TaskDifficulty.MEDIUM))
"""By the lines of source that changed."""


@dataclass(frozen=True, slots=True)
class TaskTemplate:
    """How the project is set up and tested. What is left out is told from each commit's files."""

    setup: str | None = None
    test_command: str | None = None
    test_report: str | None = None
    image: str | None = None
    timeout_seconds: int = 600


class Dropped(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


@dataclass(frozen=True, slots=True)
class Candidate:
    task: TaskSpec
    needs: str
    """The names and wording that its tests rely on."""
    is_vague: bool


def task_id(history: GitHistory, commit: Commit) -> str:
    return f"{slug(history.folder.resolve().name.removesuffix('.git'))}-{commit.id[:8]}"


@asynccontextmanager
async def on_trial(history: GitHistory, commit: Commit) -> AsyncIterator[list[Tree]]:
    """Gives a list for the trees that the trial uses. Each is a whole checkout, so a dropped commit leaves none."""
    trees: list[Tree] = []
    # A revert makes two commits start from the same files.
    async with locked(digest("trial", await in_thread(history.tree_of, commit.parents[0]))):
        began = time.time()
        try:
            yield trees
        except Exception:
            for tree in trees:
                await in_thread(discard, tree, began)
            raise


async def split(
    sandbox: Sandbox, history: GitHistory, commit: Commit, recipe: TaskTemplate, library: Library, trees: list[Tree]
) -> Candidate:
    """The parent's snapshot, the hidden tests and the reference."""
    if not (recipe.test_command or any(path.endswith(".py") for path in commit.lines)):
        raise Dropped("changes no Python: give --test-command")
    start = {"id": task_id(history, commit), "name": "", "track": "swe", "task_prompt": ""}
    start |= {"repo_url": library.path_to(history.folder), "repo_commit": commit.parents[0]}
    parent = TaskSpec.parse(start, commit.id).in_library(library.folder)
    trees.append(tree := await repositories.export(sandbox, parent))
    return await in_thread(_split, history, commit, recipe, library, tree, start)


def _split(
    history: GitHistory, commit: Commit, recipe: TaskTemplate, library: Library, tree: Tree, start: dict[str, str]
) -> Candidate:
    tests, fix = (history.read(commit.id, commit.paths(kind)) for kind in (FileKind.TEST, FileKind.SOURCE))
    text = request(commit.message, history.merged_messages(commit))
    before = {path: tree.read(path) for path in (*fix, *tests)}
    needs = needs_of_tests(new_names(before, fix, tests), new_texts(before, fix, tests))
    size = sum(commit.lines[path] for path in fix)
    version = {"SETUPTOOLS_SCM_PRETEND_VERSION": history.version_at(commit.parents[0])}
    keys = {
        "name": (text or commit.subject).partition("\n")[0][:100],
        "difficulty": next((level for most, level in _DIFFICULTIES if size <= most), TaskDifficulty.HARD),
        "task_prompt": prompt(text, needs),
        "docker_image": recipe.image,
        "setup_script": recipe.setup if recipe.setup is not None else project.setup_script(tree),
        "env": version if project.takes_version_from_git(tree) else {},
        "test_command": (recipe.test_command or PYTEST).replace("{tests}", _changed_tests(tests, recipe)).strip(),
        "test_report": recipe.test_report,
        "test_patch": make_diff(tree, tests),
        "solution_patch": make_diff(tree, fix),
        "timeout_seconds": recipe.timeout_seconds,
        "agent_timeout_seconds": max(AGENT_TIMEOUT_SECONDS, recipe.timeout_seconds),
        "metadata": {"commit": commit.id, "date": commit.date},
    }
    task = TaskSpec.parse({**start, **keys}, commit.id).in_library(library.folder)
    return Candidate(task, needs, is_vague=len(text) < _SHORTEST_MESSAGE and not needs)


def _changed_tests(tests: Files, recipe: TaskTemplate) -> str:
    """Empty, and so the whole suite, where only fixtures or data changed."""
    paths = [path for path, file in tests.items() if file and is_test_name(path)]
    paths = paths if recipe.test_command else [path for path in paths if path.endswith(".py")]
    return shlex.join(f"./{path}" if path.startswith("-") else path for path in paths)


async def prove(sandbox: Sandbox, task: TaskSpec, trees: list[Tree]) -> TaskSpec:
    """The task with the tests that fail before and pass after, in as many runs as `tasks validate` makes."""
    snapshot = await prepare_snapshot(sandbox, task)
    trees.append(snapshot.tree)
    solved = await run_suite(sandbox, snapshot, await in_thread(task_files, snapshot, "solution_patch"), Limits())
    if solved.done.timed_out:
        raise Dropped("its tests take too long: raise --timeout")
    if TestStatus.PASSED not in solved.statuses.values():
        raise Dropped(_STILL_FAILING, solved.output[-2000:])
    untouched = await run_suite(sandbox, snapshot, {}, Limits())
    settle(RepeatedRuns(snapshot, [solved], [untouched]))  # most commits are dropped here, before the further runs
    return settle(await repeat_runs(sandbox, snapshot, [solved], [untouched]))


def settle(runs: RepeatedRuns) -> TaskSpec:
    """The task with its tests listed. Unlike validation, mining leaves out a flaky test that the fix does not need."""
    expected, flaky, reference = runs.expected, runs.flaky(), runs.solved[0]
    if flaky and (expected.from_console or not expected.fail_to_pass or set(flaky) & set(expected.fail_to_pass)):
        raise Dropped("its tests are flaky", ", ".join(sorted(flaky)[:5]))
    if not expected.fail_to_pass:
        if reference.failing:
            raise Dropped(_STILL_FAILING, reference.output[-2000:])
        raise Dropped("its tests pass before the change")
    if problem := runs.unfit():
        raise Dropped("its tests cannot be trusted", problem)
    if not flaky and (failures := runs.reference_failures()):
        raise Dropped(_STILL_FAILING, failures[0])
    task = runs.snapshot.task
    if expected.from_console:  # its tests have no names
        return task
    steady = tuple(name for name in expected.pass_to_pass if name not in flaky) if flaky else None
    return task.model_copy(update={"fail_to_pass": expected.fail_to_pass, "pass_to_pass": steady})
