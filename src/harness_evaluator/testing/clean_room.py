"""Which of an agent's changes reach the grading box. Tests and test settings stay the task's own."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents, within
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners import is_setting, is_stand_in, is_test_name, with_test_settings

_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|specs?|e2e)$")
_TEST_ONLY = re.compile(r"^tests?(/|$)|(^|/)(__tests__|__snapshots__|__mocks__|testdata)(/|$)", re.IGNORECASE)
_BUILD_FILES = {"make": ("Makefile", "makefile", "GNUmakefile")}
_IMPORT = re.compile(rb"\b(?:import|from|require)\b.*")


@dataclass(frozen=True, slots=True)
class CleanRoom:
    files: Files
    """What to change in the snapshot: the agent's work, and then the hidden tests."""
    neutralised: tuple[str, ...]


def clean_room(snapshot: Snapshot, work: Files) -> CleanRoom:
    tree, hidden = snapshot.tree, task_files(snapshot, "test_patch")
    owned, imported = _owned_by_task(snapshot, hidden), _imported(tree, work)
    kept = {path: file for path, file in work.items() if path in imported or not owned(path)}
    # A file or a link in place of a folder would take the tests in it along.
    files = {path for path, file in kept.items() if file}
    if in_the_way := (files & tree.folders) | (files & parents(hidden)):
        in_the_way &= parents(path for path in (*tree.tracked, *hidden) if within(path, in_the_way) and owned(path))
    kept = {path: file for path, file in kept.items() if path not in in_the_way and not within(path, hidden)}
    kept = {path: with_test_settings(path, tree.read(path), file) for path, file in kept.items()}
    neutralised = sorted(path for path in work if path not in kept or kept[path] != work[path])
    return CleanRoom({**kept, **hidden}, tuple(neutralised))


def _owned_by_task(snapshot: Snapshot, hidden: Files) -> Callable[[str], bool]:
    task = snapshot.task
    test_folders = _tracked_test_folders(snapshot.tree) | _test_folders(hidden)
    asked_for = {*task.expected_files, *task_files(snapshot, "solution_patch")}
    words = [word.removeprefix("./") for word in re.split(r"[\s=;&|'\"]+|::", task.test_command or "")]
    words += shlex.split(task.test_command or "")
    named = {name for word in words for name in (word, f"{word}.py", *_BUILD_FILES.get(word, ()))}
    report = {task.test_report or ""}

    def owned(path: str) -> bool:
        if within(path, hidden) or within(path, report) or is_setting(path) or _TEST_ONLY.search(path):
            return True
        if is_test_name(path):
            return True
        return path not in asked_for and (within(path, test_folders) or path in named or is_stand_in(snapshot, path))

    return owned


def _test_folders(paths: Iterable[str]) -> frozenset[str]:
    """django/test and numpy/testing are source. A folder of such a name is for tests only if it holds some."""
    return frozenset(filter(_TEST_FOLDER.search, parents(filter(is_test_name, paths))))


@lru_cache(maxsize=64)
def _tracked_test_folders(tree: Tree) -> frozenset[str]:
    """Cached, so that a large repository is searched once and not for each cell."""
    candidates = set(filter(_TEST_FOLDER.search, tree.folders))
    return _test_folders(path for path in tree.tracked if within(path, candidates))


def _imported(tree: Tree, work: Files) -> set[str]:
    """Source may be named like a test, as ab_test.py is. A new file is source if a changed neighbour imports it."""
    named = {path for path in work if is_test_name(path) and path not in tree.tracked}
    named = {path for path in named if not (_TEST_ONLY.search(path) or is_setting(path))}
    named = {path for path in named if not any(map(_TEST_FOLDER.search, parents([path])))}
    imports = {
        posixpath.join(posixpath.dirname(path), word.decode())
        for path, file in work.items()
        if named and file and not is_test_name(path)
        for line in _IMPORT.findall(file.content)
        for word in re.findall(rb"\w+", line)
    }
    return {path for path in named if path.rpartition(".")[0] in imports}
