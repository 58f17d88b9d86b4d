"""Tries a history's commits until enough have become tasks. Each finding is kept in a journal, so mining can resume."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config.files import appending, replacing
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sandbox.cached import remove_unshared
from harness_evaluator.sources.mining.history import Commit
from harness_evaluator.sources.mining.spread import spread
from harness_evaluator.sources.mining.trial import CANNOT_BE_TRIED, SETUP_FAILED, TaskMaker
from harness_evaluator.sources.mining.verification import STILL_FAILING, Dropped

JOURNAL = "mined.jsonl"
MOST_OBSTACLES_IN_A_ROW = 25
_DELETED = "its task was deleted"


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
    """A digest of the options. A dropped commit is tried again when that changes."""
    flags: tuple[str, ...] = ()


_AS_JSON = TypeAdapter(MinedCommit)


@dataclass
class Miner:
    maker: TaskMaker
    on_progress: Progress
    on_tried: Callable[[MinedCommit, int], None]
    """Is also given the number of tasks kept so far."""
    _known: dict[str, MinedCommit] = field(default_factory=dict)
    """All of the journal, which may be of several repositories."""
    _places: dict[str, int] = field(default_factory=dict)
    """Of each commit in this repository's history."""
    _kept: set[str] = field(default_factory=set)
    _had_tasks: bool = False
    """If not, the tests that failed last time may have lacked something that has been installed since."""
    _obstacles_in_a_row: int = 0

    @property
    def findings(self) -> list[MinedCommit]:
        """On this repository, the newest first."""
        return [
            self._known[commit] for commit in sorted(self._known.keys() & self._places, key=self._places.__getitem__)
        ]

    async def mine(self, commits: Iterator[Commit], limit: int, parallel: int) -> None:
        """Tries no more commits at once than `limit` has room for, so the result does not depend on timing."""
        await in_thread(self._read_journal)
        commits, self._had_tasks = spread(commits), bool(self._kept)
        trials: set[asyncio.Task[MinedCommit]] = set()
        try:
            while True:
                has_room = len(trials) < min(parallel, limit - len(self._kept))
                has_hope = self._obstacles_in_a_row < MOST_OBSTACLES_IN_A_ROW
                if has_room and has_hope and (commit := await in_thread(next, commits, None)):
                    if finding := self._without_trying(commit):
                        self._record(finding)
                    else:
                        trials.add(asyncio.create_task(self._try(commit)))
                elif trials:
                    trial = (await asyncio.wait(trials, return_when=asyncio.FIRST_COMPLETED))[0].pop()
                    trials.remove(trial)
                    self._record(finding := trial.result())
                    self._obstacles_in_a_row = self._obstacles_in_a_row + 1 if finding.reason == CANNOT_BE_TRIED else 0
                    self.on_tried(finding, len(self._kept))
                else:
                    break
        finally:
            for trial in trials:
                trial.cancel()
            await asyncio.gather(*trials, return_exceptions=True)
        self._sort_journal()
        await in_thread(remove_unshared)  # the files of the commits that were dropped

    def _without_trying(self, commit: Commit) -> MinedCommit | None:
        """The finding, if the library, the journal or the commit's paths already decide it."""
        blank = self._blank(commit)
        known = self._known.get(commit.id, blank)
        if self.maker.library.file_of(name := known.task_id or self.maker.task_id(commit)).exists():
            return known if known.task_id else replace(blank, task_id=name, tried=True)
        machines_faults = (SETUP_FAILED, CANNOT_BE_TRIED, *(() if self._had_tasks else (STILL_FAILING,)))
        if known.reason == _DELETED or (
            known.tried and known.recipe == blank.recipe and known.reason not in machines_faults
        ):
            return known
        return replace(blank, reason=reason) if (reason := commit.unsuitable) else None

    def _blank(self, commit: Commit) -> MinedCommit:
        return MinedCommit(commit.id, commit.subject[:200], recipe=digest(self.maker.options, bool(self.maker.writer)))

    async def _try(self, commit: Commit) -> MinedCommit:
        finding = replace(self._blank(commit), tried=True)
        failed_before = self._known.get(commit.id, finding).reason in (SETUP_FAILED, STILL_FAILING)
        if not self._obstacles_in_a_row:
            self.on_progress(f"Trying {commit.id[:8]} ({commit.date}) {finding.subject}")
        try:
            task = await self.maker.make(commit, failed_before=failed_before)
            self.maker.library.write(task)
        except InputError as error:
            return replace(finding, reason="it cannot be written as a task", detail=str(error))
        except Dropped as dropped:
            return replace(finding, reason=dropped.reason, detail=dropped.detail)
        except SetupError as error:
            return replace(finding, reason=SETUP_FAILED, detail=Dropped.because_of(error, SETUP_FAILED).detail)
        return replace(finding, task_id=task.id, subject=task.name, flags=tuple(flag.value for flag in task.flags))

    @property
    def _journal(self) -> Path:
        return self.maker.library.folder / JOURNAL

    def _record(self, finding: MinedCommit) -> None:
        finding = replace(finding, detail=finding.detail.encode(errors="replace").decode())  # it may name any file
        if self._known.get(finding.commit) != finding:
            with appending(self._journal) as journal:
                journal.write(_AS_JSON.dump_json(finding) + b"\n")
        self._known[finding.commit] = finding
        if finding.task_id:
            self._kept.add(finding.task_id)

    def _read_journal(self) -> None:
        self._places = {commit: place for place, commit in enumerate(self.maker.history.newest_first())}
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValidationError):  # a line that was cut short
                finding = _AS_JSON.validate_json(line)
                self._known[finding.commit] = finding
        for finding in self.findings:
            is_gone = finding.task_id and not self.maker.library.file_of(finding.task_id).exists()
            self._record(replace(finding, task_id=None, reason=_DELETED, flags=()) if is_gone else finding)

    def _sort_journal(self) -> None:
        others = [finding for commit, finding in self._known.items() if commit not in self._places]
        with replacing(self._journal) as draft:
            draft.write_bytes(b"".join(_AS_JSON.dump_json(finding) + b"\n" for finding in (*others, *self.findings)))
