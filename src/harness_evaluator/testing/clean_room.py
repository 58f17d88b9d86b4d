"""What reaches the grading box: the agent's work on the source, with the task's own tests and test settings."""

from collections.abc import Collection
from dataclasses import dataclass

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents, within
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.merging import with_hidden_changes, with_inline_tests
from harness_evaluator.testing.ownership import TaskFiles
from harness_evaluator.testing.runners import is_shared, is_stand_in, with_test_settings
from harness_evaluator.testing.runners.base import program_of


@dataclass(frozen=True, slots=True)
class CleanRoom:
    files: Files
    """What to change in the snapshot: the agent's work, and the hidden tests."""
    neutralised: tuple[str, ...]


def clean_room(snapshot: Snapshot, work: Files, collected_from: Collection[str] = ()) -> CleanRoom:
    """`collected_from` are the files that the runner is known to find tests in."""
    task = TaskFiles(snapshot, collected_from)
    kept = {path: _with_own_tests(task, path, file) for path, file in own_source(task, work).items()}
    neutralised = sorted(path for path in work if path not in kept or kept[path] != work[path])
    return CleanRoom(_with_hidden_tests(task, kept), tuple(neutralised))


def as_submitted(snapshot: Snapshot, work: Files) -> CleanRoom:
    """For work whose own tests are part of it. Only a module that would replace the runner is set aside."""
    task, program = TaskFiles(snapshot), program_of(snapshot.task)
    aside = {path for path in work if program in path.replace(".", "/").split("/") and is_stand_in(snapshot, path)}
    aside |= {path for path in work if within(path, task.supplied)} - task.hidden_in_source
    kept = {path: file for path, file in work.items() if path not in aside}
    kept |= {path: _with_own_tests(task, path, kept[path]) for path in task.hidden_in_source & kept.keys()}
    return CleanRoom(_with_hidden_tests(task, kept), tuple(sorted(aside)))


def own_source(task: TaskFiles, work: Files) -> Files:
    """The part of the work that is not set aside."""
    tree, owned = task.tree, task.owned(work)
    kept = {path: file for path, file in work.items() if path not in owned}
    # A file or a link in place of a folder would take the tests in it along.
    files = {path for path, file in kept.items() if file}
    if in_the_way := (files & tree.folders) | (files & parents(task.supplied)):
        inside = (path for path in tree.tracked if within(path, in_the_way) and task.looks_like_tests(path))
        in_the_way &= parents((*inside, *task.supplied))
    return {path: file for path, file in kept.items() if path not in in_the_way}


def _with_own_tests(task: TaskFiles, path: str, file: File | None) -> File | None:
    """The agent's file, with the repository's test settings and inline tests. What the reference changes is source."""
    before = task.tree.read(path)
    reference = task.reference.get(path, before)
    if is_shared(path):
        reference_changes_them = with_test_settings(path, before, reference) != reference
        return file if reference_changes_them else with_test_settings(path, before, file)
    for runner in task.runners:
        if runner.marks_inline_tests or path in task.collected_from or path in task.hidden:
            file = with_inline_tests(runner, path, file, before, unless_changed_in=reference)
    return file


def _with_hidden_tests(task: TaskFiles, work: Files) -> Files:
    files = {**work, **task.supplied}
    for path in task.hidden_in_source & work.keys():
        merged = with_hidden_changes(task.runners, path, work[path], task.tree.read(path), task.hidden[path])
        files[path] = merged if path in task.reference else with_test_settings(path, task.hidden[path], merged)
    return files
