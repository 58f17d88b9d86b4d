"""The cells of a run, in a fair order."""

from collections import Counter
from collections.abc import Sequence

from harness_evaluator.config import ModelRole, ModelSpec, RunConfig, TaskSpec, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.records import Cell

MAX_CELLS = 1_000_000


def build_matrix(config: RunConfig, tasks: Sequence[TaskSpec]) -> list[Cell]:
    """Every harness does a task before any does the next, so a run cut short is still a paired comparison.

    Harnesses take turns at going first, as the first finds the provider's cache cold.
    """
    blocks = [(task, *pairing) for task in tasks for pairing in _pairings(task, config.models)]
    harnesses = [harness.name for harness in config.harnesses]
    if (size := len(blocks) * len(harnesses) * config.repeats) > MAX_CELLS:
        raise InputError(f"repeats: the run would have {size:,} cells, and the limit is {MAX_CELLS:,}. Split it.")
    cells = []
    for repeat in range(config.repeats):
        for index, (task, model, reviewer) in enumerate(blocks):
            first = (repeat + index) % len(harnesses)
            for harness in (*harnesses[first:], *harnesses[:first]):
                cells.append(Cell(config.name, harness, model, task.id, task.track, repeat, reviewer))
    ids = Counter(cell.id.lower() for cell in cells if cell.repeat == 0)
    if doubled := [name for name, count in ids.items() if count > 1]:
        raise InputError(f"harnesses: two cells would have the id {doubled[0]}. Rename a harness or a task.")
    return cells


def _pairings(task: TaskSpec, models: Sequence[ModelSpec]) -> list[tuple[str, str | None]]:
    """Each implementer with each reviewer. With no review, or nobody to pair with, a model works alone."""
    reviewed = task.track is TaskTrack.MULTI_PHASE and any(p.model_role is ModelRole.REVIEW for p in task.phases)
    implementers, reviewers = ([model.name for model in models if model.role is role] for role in ModelRole)
    if reviewed and implementers and reviewers:
        return [(implementer, reviewer) for implementer in implementers for reviewer in reviewers]
    return [(model.name, None) for model in models]
