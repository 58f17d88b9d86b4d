"""What a run's set-ups mean for its tasks: which they give away, and which have nothing for them to remove."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness_evaluator.adapters import BaseAdapter
from harness_evaluator.agent.instructions import is_instructions, removed_paths
from harness_evaluator.agent.set_up import text_of
from harness_evaluator.config import Instructions, RunConfig, TaskSpec
from harness_evaluator.config.files import not_text
from harness_evaluator.diffs import file_diffs
from harness_evaluator.errors import InputError
from harness_evaluator.tasks.answers import is_own_code
from harness_evaluator.tasks.repositories import versions_of
from harness_evaluator.tasks.spoilers import TeamText, TeamTexts, find_spoiler


def check_instructions(config: RunConfig, adapters: Iterable[BaseAdapter]) -> None:
    """A model could not read one that was saved as UTF-16. Raises `InputError`."""
    for adapter in adapters:
        is_kept = config.instructions_of(adapter.harness) is Instructions.KEEP
        for place, source in adapter.given_files.items():
            if not is_kept and is_instructions(place) and b"\0" in source.read_bytes():
                raise InputError(f"harness {adapter.harness.name}: files: {not_text(source)}")


def spoiled_tasks(adapters: Iterable[BaseAdapter], tasks: Sequence[TaskSpec]) -> dict[str, str]:
    """By id, why no arm should do the task. One arm would have its fix, or could not hand it in."""
    given = [(each.harness.name, place, source) for each in adapters for place, source in each.given_files.items()]
    if not given:
        return {}
    owners, labels = {place: name for name, place, _ in given}, {source: f"{name}'s {at}" for name, at, source in given}
    contents = ((label, text_of(source)) for source, label in labels.items())
    texts = TeamTexts(TeamText.of(label, text.encode()) for label, text in contents if "\0" not in text)
    found = {task.id: _why_unfair(task, texts, owners) for task in tasks}
    return {task: reason for task, reason in found.items() if reason}


def _why_unfair(task: TaskSpec, texts: TeamTexts, owners: Mapping[str, str]) -> str | None:
    if spoiler := find_spoiler(task, texts):
        return f"{spoiler.place} gives away the fix of {task.id}, with `{spoiler.quote}`"
    # An agent's edits to a given file are not in its diff.
    for path in (file.path for file in file_diffs(task.solution_patch or "") if not file.is_deleted):
        if path in owners and is_own_code(path):
            return f"{owners[path]}'s {path} takes the place of a file that the fix of {task.id} changes"
    return None


def describe_spoiled(reasons: Mapping[str, str]) -> Iterator[str]:
    return (f"{reason}, so every arm skips that task." for reason in reasons.values())


def describe_absent(config: RunConfig, tasks: Sequence[TaskSpec]) -> Iterator[str]:
    """A notice for each path in `without` that some tasks lack. On those, the change is none."""
    names = {
        (harness.name, path): removed_paths([path], config.instructions_of(harness))
        for harness in config.harnesses
        for path in harness.without
    }
    every_name = {name for either in names.values() for name in either}
    known = [found for task in tasks if names and (found := versions_of(task, every_name)) is not None]
    for (harness, path), either in names.items():
        if lacking := sum(found.keys().isdisjoint(either) for found in known):
            which = "no task has" if lacking == len(tasks) else f"{lacking:,} of the {len(tasks):,} tasks have no"
            remedy = " Check its spelling and letter case." if lacking == len(tasks) else ""
            yield f"harness {harness}: without: {which} {path}, so there it removes nothing.{remedy}"
