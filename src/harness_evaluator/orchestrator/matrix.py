"""Which arms do each task, and the order in which their cells run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from harness_evaluator.config import HarnessSpec, ModelRole, ModelSpec, RunConfig, TaskSpec
from harness_evaluator.config.run import StopRule, in_seeded_order
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.records import Arm, Cell
from harness_evaluator.wording import series

MAX_CELLS = 1_000_000
T = TypeVar("T")


def build_matrix(
    config: RunConfig, tasks: Sequence[TaskSpec], why_skipped: Callable[[TaskSpec, Arm], str | None]
) -> tuple[list[Cell], dict[Cell, str]]:
    """The cells that can run, in order, and the others with their reasons.

    Every arm does a task before any does the next, so a run cut short is still a paired comparison.
    """
    reasons = {task.id: {arm: why_skipped(task, arm) for arm in _arms(config, task)} for task in tasks}
    if (size := sum(map(len, reasons.values())) * config.repeats) > MAX_CELLS:
        raise InputError(f"repeats: the run would have {size:,} cells, and the limit is {MAX_CELLS:,}. Split it.")
    cells: list[Cell] = []
    skipped: dict[Cell, str] = {}
    for turn, task, repeat in _rounds(config, tasks):
        why = reasons[task.id]
        able = _taking_turns([arm for arm in why if not why[arm]], config.models, turn)
        cells += [_cell(config, arm, task, repeat) for arm in able]
        skipped |= {_cell(config, arm, task, repeat): reason for arm, reason in why.items() if reason}
    ids = Counter(cell.id.lower() for cell in (*cells, *skipped) if cell.repeat == 0)
    if doubled := [name for name, count in ids.items() if count > 1]:
        raise InputError(f"harnesses: two cells would have the id {doubled[0]}. Rename a harness, a model or a task.")
    return cells, skipped


def describe_pairing(config: RunConfig, tasks: Sequence[TaskSpec]) -> Iterator[str]:
    """A notice for each effect of the harnesses' `models` that may not be meant."""
    partners = {harness.name: harness.partners(config.models) for harness in config.harnesses}
    for model in config.models:
        if not any(model in its_models for its_models in partners.values()):
            yield f"model {model.name}: no harness lists it in `models`, so it does not run."
    if (reviewers := _named(config.models, ModelRole.REVIEW)) and any(map(_is_reviewed, tasks)):
        for harness, its_models in partners.items():
            if not _named(its_models, ModelRole.REVIEW):
                yield (
                    f"harness {harness}: `models` lists no reviewer, so each model reviews its own work. "
                    f"To change that, add {series(reviewers, 'or')}."
                )


def _arms(config: RunConfig, task: TaskSpec) -> list[Arm]:
    reviewed = _is_reviewed(task)
    return [arm for harness in config.harnesses for arm in _arms_of(harness, config.models, reviewed)]


def _arms_of(harness: HarnessSpec, models: Sequence[ModelSpec], reviewed: bool) -> list[Arm]:
    """Each of its implementers with each of its reviewers. With no review, or no such pair, a model works alone."""
    partners = harness.partners(models)
    implementers, reviewers = (_named(partners, role) for role in ModelRole)
    if reviewed and implementers and reviewers:
        return [Arm(harness.name, implementer, reviewer) for implementer in implementers for reviewer in reviewers]
    return [Arm(harness.name, model.name) for model in partners]


def _is_reviewed(task: TaskSpec) -> bool:
    return any(phase.model_role is ModelRole.REVIEW for phase in track_of(task).phases)


def _named(models: Sequence[ModelSpec], role: ModelRole) -> list[str]:
    return [model.name for model in models if model.role is role]


def _rounds(config: RunConfig, tasks: Sequence[TaskSpec]) -> list[tuple[int, TaskSpec, int]]:
    """Each task and repeat in order, after a number that says whose turn it is to go first."""
    repeats = range(config.repeats)
    if config.stop is StopRule.NEVER:
        return [(place + repeat, task, repeat) for repeat in repeats for place, task in enumerate(tasks)]
    # A look needs a random sample of tasks, each with all its repeats.
    by_id = {task.id: task for task in tasks}
    ordered = in_seeded_order(by_id, config.seed)
    return [(place + repeat, by_id[task_id], repeat) for place, task_id in enumerate(ordered) for repeat in repeats]


def _taking_turns(arms: Sequence[Arm], models: Sequence[ModelSpec], turn: int) -> Iterator[Arm]:
    """The first to call a model finds the provider's cache cold. So its entries take turns, as their harnesses do."""
    by_id: dict[str, defaultdict[tuple[str, str | None], list[Arm]]] = {model.id: defaultdict(list) for model in models}
    ids = {model.name: model.id for model in models}
    for arm in arms:
        by_id[ids[arm.model]][arm.model, arm.reviewer].append(arm)
    for entries in by_id.values():
        for rivals in _rotated(list(entries.values()), turn):
            yield from _rotated(rivals, turn)


def _rotated(items: list[T], turn: int) -> list[T]:
    first = turn % len(items) if items else 0
    return items[first:] + items[:first]


def _cell(config: RunConfig, arm: Arm, task: TaskSpec, repeat: int) -> Cell:
    return Cell(config.name, arm.harness, arm.model, task.id, task.track, repeat, arm.reviewer)
