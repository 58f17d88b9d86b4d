"""Grades a run's stored diffs again, by the tasks' tests as they are now. No harness runs, and no model is called."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness_evaluator.agent.outcomes import graded, is_full_disk
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import each
from harness_evaluator.config import RunConfig, SandboxKind, TaskSpec
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator.track import Submission
from harness_evaluator.evaluator.tracks import track_named, track_of
from harness_evaluator.orchestrator.analyser import analysing
from harness_evaluator.orchestrator.plan import error_context
from harness_evaluator.orchestrator.resume import stored_config
from harness_evaluator.records import Attempt, Status, Verdict
from harness_evaluator.sandbox import choose
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Fingerprint, Journal
from harness_evaluator.store.lock import Holder, holding
from harness_evaluator.tasks.catalog import load_library
from harness_evaluator.wording import some

_WHAT_WAS_ASKED = ("track", "prompt", "repository")
_HOW_IT_IS_GRADED = ("tests", "reference", "expected files")


@dataclass(frozen=True, slots=True)
class Score:
    passed: bool
    success: float
    progress: float | None
    error_class: str


@dataclass(frozen=True, slots=True)
class Difference:
    cell_id: str
    before: Score | None
    after: Score | None


@dataclass(slots=True)
class Regraded:
    cells: int = 0
    changed: list[Difference] = field(default_factory=list)
    judged: int = 0
    """Cells that a judge graded. They are left as they are."""
    refused: dict[str, str] = field(default_factory=dict)
    """The tasks whose cells were left as they are, each with the reason."""


async def regrade(
    store: Store,
    run: str,
    *,
    library: Path | None = None,
    sandbox: SandboxKind | None = None,
    dry_run: bool = False,
    on_progress: Progress = quiet,
) -> Regraded:
    """A task's new verdicts are stored once all its cells have one, so that its harnesses are graded alike."""
    config = stored_config(store, run)
    with error_context("--library" if library else f"run {run!r}: task_library_path (--library takes its place)"):
        tasks = load_library(library or config.task_library_path)
    journal, result = Journal(store, run), Regraded()
    with holding(store.path, run, Holder.REGRADE) as owner:
        cells, needs_images = _gradable(journal, result)
        fingerprints = {stored.name: stored for stored in journal.fingerprints() if stored.kind == "task"}
        hidden = [store.path.resolve().parent, *{task.library for task in tasks.values()}]
        chosen = await choose(sandbox or config.sandbox, owner, hidden, needs_images, on_progress)
        await chosen.sweep()
        prepared = Preparation(chosen, on_progress, config.network)
        for task_id, cell_ids in cells.items():
            on_progress(f"Grading {task_id}")
            try:
                fingerprint = _new_fingerprint(fingerprints[task_id], tasks.get(task_id))
                before = [attempt for cell_id in cell_ids if (attempt := store.attempt(run, cell_id))]
                after = await _grade_all(prepared, tasks[task_id], config, before)
            except (SetupError, SandboxError) as error:
                result.refused[task_id] = str(error).removeprefix(f"task {task_id}: ")
                continue
            result.cells += len(after)
            for old, new in zip(before, after, strict=True):
                if _score(old.verdict) != _score(new.verdict):
                    result.changed.append(Difference(old.cell.id, _score(old.verdict), _score(new.verdict)))
            if not dry_run:
                async with analysing(store, run, on_progress) as analyser:
                    for attempt in after:
                        analyser.add(journal.record(attempt))
                    journal.define([fingerprint])
    return result


def _gradable(journal: Journal, result: Regraded) -> tuple[Mapping[str, list[str]], bool]:
    """The ids of the cells whose work is done, by task, and whether any ran in an image of its own."""
    cells, needs_images = defaultdict(list), False
    for row in list(journal.tried()):
        if track_named(row.track).is_judged:
            result.judged += row.status == Status.COMPLETED
            continue
        last = journal.store.attempt(journal.run, row.cell_id)
        if last and (row.status == Status.COMPLETED or (last.awaits_grading and not last.diff_masked)):
            cells[row.task_id].append(row.cell_id)
            needs_images |= bool(last.conditions.docker_image)
    return cells, needs_images


def _new_fingerprint(old: Fingerprint, task: TaskSpec | None) -> Fingerprint:
    """With the tests as they are now, so that the run can be resumed with them."""
    if not task:
        raise SetupError("it is not in the library. Name the right one with --library.")
    track = track_of(task)
    track.check_regrade()
    facts = track.fingerprint()
    if changed := [name for name in _WHAT_WAS_ASKED if facts[name] != old.facts[name]]:
        raise SetupError(f"its {' and '.join(changed)} changed, so the diffs answer another task. Start a new run.")
    return replace(old, facts={**old.facts, **{name: facts[name] for name in _HOW_IT_IS_GRADED}})


async def _grade_all(
    prepared: Preparation, task: TaskSpec, config: RunConfig, attempts: list[Attempt]
) -> list[Attempt]:
    async def grade(attempt: Attempt) -> Attempt:
        submission = Submission(Submission.change_of(attempt), config.limits_over(track_of(task).limits))
        return graded(attempt, await track_of(task).grade_stored(prepared, attempt.conditions.docker_image, submission))

    if masked := [attempt.cell.id for attempt in attempts if attempt.diff_masked]:
        raise SetupError(f"a secret is masked in the diff of {some(masked)}. Run those again with `run --redo`.")
    try:
        return await each(grade, attempts, config.parallel_runs)
    except (SandboxError, OSError) as error:
        if config.parallel_runs == 1 or not is_full_disk(error):
            raise
    return await each(grade, attempts, 1)  # One cell's tests may have filled the disk under another's.


def _score(verdict: Verdict | None) -> Score | None:
    return Score(verdict.passed, verdict.success, verdict.progress, verdict.error_class) if verdict else None
