"""Tries a history's commits until enough have become tasks. Each finding is kept in a journal, so mining can resume."""

import asyncio
import shlex
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits, TaskDifficulty, TaskSpec
from harness_evaluator.config.files import appending
from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.sandbox.cache import digest, locked
from harness_evaluator.sources.library import Library, slug
from harness_evaluator.sources.mining.ecosystems import python as project
from harness_evaluator.sources.mining.history import Commit, FileKind, GitHistory
from harness_evaluator.sources.mining.prompt import TicketWriter, needs_of_tests, new_names, new_texts, prompt, request
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files, make_diff
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.tasks.trees import Tree, discard
from harness_evaluator.testing.runners import is_test_name
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.suite import ResultSource, run_suite
from harness_evaluator.testing.validation import RepeatedRuns, repeat_runs

JOURNAL = "mined.jsonl"
_SETUP_FAILED = "its set-up failed"
_DELETED = "its task was deleted"
MAX_FAILED_SETUPS = 10
"""In a row. By then the set-up script is wrong, or the history is older than the tools at hand."""
PYTEST = "python -m pytest {tests}"
_STILL_FAILING = "its tests do not pass after the change"
_SHORTEST_MESSAGE = 8
_DIFFICULTIES = ((15, TaskDifficulty.EASY), (100, TaskDifficulty.MEDIUM))
"""By the lines of source that changed."""


@dataclass(frozen=True, slots=True)
class TaskTemplate:
    """How the project is set up and tested. What is None is worked out from each commit's files."""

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


def _task_id(history: GitHistory, commit: Commit) -> str:
    return f"{slug(history.folder.resolve().name.removesuffix('.git'))}-{commit.id[:8]}"


@asynccontextmanager
async def _trial(history: GitHistory, commit: Commit) -> AsyncIterator[list[Tree]]:
    """Yields a list for the trees that trying this commit makes. They are large, so they go if it is dropped."""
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
    sandbox: Sandbox, history: GitHistory, commit: Commit, template: TaskTemplate, library: Library, trees: list[Tree]
) -> Candidate:
    """Split a commit into a task: its parent is the start, its tests are hidden, and its source is the reference."""
    if not (template.test_command or any(path.endswith(".py") for path in commit.lines)):
        raise Dropped("changes no Python: give --test-command")
    start = {"id": _task_id(history, commit), "name": "", "track": "swe", "task_prompt": ""}
    start |= {"repo_url": library.path_to(history.folder), "repo_commit": commit.parents[0]}
    parent = TaskSpec.parse(start, commit.id).in_library(library.folder)
    trees.append(tree := await repositories.export(sandbox, parent))
    return await in_thread(_split, history, commit, template, library, tree, start)


def _split(
    history: GitHistory, commit: Commit, template: TaskTemplate, library: Library, tree: Tree, start: dict[str, str]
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
        "docker_image": template.image,
        "setup_script": template.setup if template.setup is not None else project.setup_script(tree),
        "env": version if project.takes_version_from_git(tree) else {},
        "test_command": (template.test_command or PYTEST).replace("{tests}", _changed_tests(tests, template)).strip(),
        "test_report": template.test_report,
        "test_patch": make_diff(tree, tests),
        "solution_patch": make_diff(tree, fix),
        "timeout_seconds": template.timeout_seconds,
        "agent_timeout_seconds": max(AGENT_TIMEOUT_SECONDS, template.timeout_seconds),
        "metadata": {"commit": commit.id, "date": commit.date},
    }
    task = TaskSpec.parse({**start, **keys}, commit.id).in_library(library.folder)
    return Candidate(task, needs, is_vague=len(text) < _SHORTEST_MESSAGE and not needs)


def _changed_tests(tests: Files, template: TaskTemplate) -> str:
    """The arguments for {tests}. If only fixtures or data changed there are none, so the whole suite runs."""
    paths = [path for path, file in tests.items() if file and is_test_name(path)]
    paths = paths if template.test_command else [path for path in paths if path.endswith(".py")]
    return shlex.join(f"./{path}" if path.startswith("-") else path for path in paths)


async def _verify(sandbox: Sandbox, task: TaskSpec, trees: list[Tree]) -> TaskSpec:
    """Run the tests as often as `tasks validate` does. Raises `Dropped` unless the change fixes some every time."""
    snapshot = await prepare_snapshot(sandbox, task)
    trees.append(snapshot.tree)
    solved = await run_suite(sandbox, snapshot, await in_thread(task_files, snapshot, "solution_patch"), Limits())
    if solved.done.timed_out:
        raise Dropped("its tests take too long: raise --timeout")
    if not solved.named(TestStatus.PASSED):
        raise Dropped(_STILL_FAILING, solved.output[-2000:])
    untouched = await run_suite(sandbox, snapshot, {}, Limits(), solved.source)
    list_tests(RepeatedRuns(snapshot, [solved], [untouched]))  # most commits are dropped here, before the further runs
    return list_tests(await repeat_runs(sandbox, snapshot, [solved], [untouched]))


def list_tests(runs: RepeatedRuns) -> TaskSpec:
    """The task with its tests listed. Unlike validation, mining leaves out a flaky test that the fix does not need."""
    expected, flaky, reference = runs.expected, runs.flaky(), runs.solved[0]
    is_counted = expected.source is ResultSource.CONSOLE  # its tests have no names
    if flaky and (is_counted or not expected.fail_to_pass or set(flaky) & set(expected.fail_to_pass)):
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
    if is_counted:
        return task
    steady = tuple(name for name in expected.pass_to_pass if name not in flaky) if flaky else None
    return task.model_copy(update={"fail_to_pass": expected.fail_to_pass, "pass_to_pass": steady})


@dataclass(frozen=True, slots=True)
class MinedCommit:
    commit: str
    subject: str
    task_id: str | None = None
    reason: str | None = None
    """Why the commit was dropped."""
    detail: str = ""
    tried: bool = False
    """It changes both source and tests."""
    recipe: str = ""
    """A digest of the `TaskTemplate`. A dropped commit is tried again when that changes."""


_AS_JSON = TypeAdapter(MinedCommit)


@dataclass
class Miner:
    sandbox: Sandbox
    history: GitHistory
    library: Library
    template: TaskTemplate
    writer: TicketWriter | None
    on_progress: Progress
    on_tried: Callable[[MinedCommit, int], None]
    """Is also given the number of tasks kept so far."""
    findings: list[MinedCommit] = field(default_factory=list)
    kept: int = 0
    _failed_setups: int = 0
    _known: dict[str, MinedCommit] = field(default_factory=dict)

    @property
    def gave_up(self) -> bool:
        return self._failed_setups >= MAX_FAILED_SETUPS

    async def mine(self, commits: Iterator[Commit], limit: int, parallel: int) -> None:
        """Tries no more commits at once than `limit` has room for, so the result does not depend on timing."""
        self._known = self._read_journal()
        trials: set[asyncio.Task[MinedCommit]] = set()
        try:
            while True:
                has_room = len(trials) < min(parallel, limit - self.kept) and not self.gave_up
                if has_room and (commit := await in_thread(next, commits, None)):
                    if finding := self._without_trying(commit):
                        self._record(finding)
                    else:
                        trials.add(asyncio.create_task(self._try(commit)))
                elif trials:
                    trial = (await asyncio.wait(trials, return_when=asyncio.FIRST_COMPLETED))[0].pop()
                    trials.remove(trial)
                    self._record(trial.result())
                else:
                    return
        finally:
            for trial in trials:
                trial.cancel()
            await asyncio.gather(*trials, return_exceptions=True)

    def _without_trying(self, commit: Commit) -> MinedCommit | None:
        """The finding, if the library, the journal or the commit's paths already decide it."""
        blank = self._blank(commit)
        known = self._known.get(commit.id, blank)
        if self.library.file_of(name := known.task_id or _task_id(self.history, commit)).exists():
            return known if known.task_id else replace(blank, task_id=name, tried=True)
        if known.task_id or known.reason == _DELETED:
            return replace(blank, reason=_DELETED, tried=True)
        if known.tried and known.recipe == blank.recipe and known.reason != _SETUP_FAILED:
            return known
        return replace(blank, reason=reason) if (reason := commit.unsuitable) else None

    def _blank(self, commit: Commit) -> MinedCommit:
        return MinedCommit(commit.id, commit.subject[:200], recipe=digest(self.template, bool(self.writer)))

    async def _try(self, commit: Commit) -> MinedCommit:
        finding = replace(self._blank(commit), tried=True)
        self.on_progress(f"Trying {commit.id[:8]} ({commit.date}) {finding.subject}")
        try:
            async with _trial(self.history, commit) as trees:
                candidate = await split(self.sandbox, self.history, commit, self.template, self.library, trees)
                if candidate.is_vague and not self.writer:
                    raise Dropped("its message says too little: try --describe-with")
                task = await _verify(self.sandbox, candidate.task, trees)
                if self.writer:
                    task = await _described(self.writer, task, candidate.needs)
                self.library.write(task)
        except InputError as error:
            return replace(finding, reason="it cannot be written as a task", detail=str(error))
        except Dropped as dropped:
            return replace(finding, reason=dropped.reason, detail=dropped.detail)
        except SetupError as error:
            return replace(finding, reason=_SETUP_FAILED, detail=str(error).partition(": ")[2])
        return replace(finding, task_id=task.id, subject=task.name)

    def _record(self, finding: MinedCommit) -> None:
        if self._known.get(finding.commit) != finding:
            with appending(self.library.folder / JOURNAL) as journal:
                journal.write(_AS_JSON.dump_json(finding) + b"\n")
        self.findings.append(finding)
        if finding.tried:
            self.kept += bool(finding.task_id)
            self._failed_setups = self._failed_setups + 1 if finding.reason == _SETUP_FAILED else 0
            self.on_tried(finding, self.kept)

    def _read_journal(self) -> dict[str, MinedCommit]:
        known, file = {}, self.library.folder / JOURNAL
        for line in file.read_bytes().splitlines() if file.exists() else ():
            with suppress(ValidationError):  # a line that was cut short
                finding = _AS_JSON.validate_json(line)
                known[finding.commit] = finding
        return known


async def _described(writer: TicketWriter, task: TaskSpec, needs: str) -> TaskSpec:
    if not (ticket := await writer.ticket(task)):
        raise Dropped("the model wrote no ticket that withholds the fix")
    metadata = task.metadata | {"described_by": writer.upstream.model.name}
    return task.model_copy(update={"task_prompt": f"{ticket}\n{needs}", "metadata": metadata})
