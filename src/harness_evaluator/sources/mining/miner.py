"""Works through a history until it has enough tasks. What it finds of each commit is kept, so that it can resume."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.config.files import appending
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sources.library import Library
from harness_evaluator.sources.mining.candidate import Dropped, TaskTemplate, on_trial, prove, split, task_id
from harness_evaluator.sources.mining.history import Commit, GitHistory
from harness_evaluator.sources.mining.tickets import Writer

JOURNAL = "mined.jsonl"
_SETUP_FAILED = "its set-up failed"
_DELETED = "its task was deleted"
MAX_FAILED_SETUPS = 10
"""In a row. By then the recipe is wrong, or the history is older than the tools at hand."""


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
    """A digest. A commit that was dropped under one recipe is tried again under another."""


_AS_JSON = TypeAdapter(MinedCommit)


@dataclass
class Miner:
    sandbox: Sandbox
    history: GitHistory
    library: Library
    recipe: TaskTemplate
    writer: Writer | None
    on_progress: Progress
    on_tried: Callable[[MinedCommit, int], None]
    """Also hears how many are kept so far."""
    findings: list[MinedCommit] = field(default_factory=list)
    kept: int = 0
    _failed_setups: int = 0
    _known: dict[str, MinedCommit] = field(default_factory=dict)

    @property
    def gave_up(self) -> bool:
        return self._failed_setups >= MAX_FAILED_SETUPS

    async def mine(self, commits: Iterator[Commit], limit: int, parallel: int) -> None:
        """No more are tried at once than could all be kept, so the tasks do not depend on which trial ends first."""
        self._known = self._read_journal()
        trials: set[asyncio.Task[MinedCommit]] = set()
        try:
            while True:
                has_room = len(trials) < min(parallel, limit - self.kept) and not self.gave_up
                if has_room and (commit := await in_thread(next, commits, None)):
                    if finding := self._foregone(commit):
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

    def _foregone(self, commit: Commit) -> MinedCommit | None:
        blank = self._blank(commit)
        known = self._known.get(commit.id, blank)
        if self.library.file_of(name := known.task_id or task_id(self.history, commit)).exists():
            return known if known.task_id else replace(blank, task_id=name, tried=True)
        if known.task_id or known.reason == _DELETED:
            return replace(blank, reason=_DELETED, tried=True)
        if known.tried and known.recipe == blank.recipe and known.reason != _SETUP_FAILED:
            return known
        return replace(blank, reason=reason) if (reason := commit.unsuitable) else None

    def _blank(self, commit: Commit) -> MinedCommit:
        return MinedCommit(commit.id, commit.subject[:200], recipe=digest(self.recipe, bool(self.writer)))

    async def _try(self, commit: Commit) -> MinedCommit:
        finding = replace(self._blank(commit), tried=True)
        self.on_progress(f"Trying {commit.id[:8]} ({commit.date}) {finding.subject}")
        try:
            async with on_trial(self.history, commit) as trees:
                candidate = await split(self.sandbox, self.history, commit, self.recipe, self.library, trees)
                if candidate.is_vague and not self.writer:
                    raise Dropped("its message says too little: try --describe-with")
                task = await prove(self.sandbox, candidate.task, trees)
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


async def _described(writer: Writer, task: TaskSpec, needs: str) -> TaskSpec:
    if not (ticket := await writer.ticket(task)):
        raise Dropped("the model wrote no ticket that withholds the fix")
    metadata = task.metadata | {"described_by": writer.entrance.model.name}
    return task.model_copy(update={"task_prompt": f"{ticket}\n{needs}", "metadata": metadata})
