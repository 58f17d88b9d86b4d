"""Read a task library, and choose tasks from it."""

import hashlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from harness_evaluator.config import TaskSpec
from harness_evaluator.config.base import in_home
from harness_evaluator.config.files import read_yaml
from harness_evaluator.config.run import TaskSample
from harness_evaluator.config.task import TaskFile
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.tasks.bundle import bundle_task, is_bundle

__all__ = ["load_library"]

BUNDLED = Path(__file__).parent / "library"


def load_library(path: str | Path | None = None) -> dict[str, TaskSpec]:
    """The tasks of a folder or of one file, by id. With no path, the bundled library."""
    return {task.id: task for task, _ in tasks_with_files(path)}


def tasks_with_files(path: str | Path | None) -> list[tuple[TaskSpec, Path]]:
    path = in_home(Path(path or BUNDLED))
    if not path.exists():
        raise InputError(f"{path}: no such task library. Name a folder of task files.")
    found: dict[str, tuple[TaskSpec, Path]] = {}
    for entry in sorted(path.iterdir()) if path.is_dir() and not is_bundle(path) else [path]:
        for task in _read_entry(entry):
            if task.id in found:
                raise InputError(f"{entry}: id: {task.id!r} is also used in {found[task.id][1]}. Rename one.")
            found[task.id] = task, entry
    if not found:
        raise InputError(f"{path}: holds no tasks. Add a .yaml file with a `tasks:` list.")
    return list(found.values())


def _read_entry(entry: Path) -> list[TaskSpec]:
    if is_bundle(entry) and not entry.name.startswith("."):
        return [bundle_task(entry)]
    if entry.name.startswith(".") or entry.suffix.lower() not in (".yaml", ".yml") or not entry.is_file():
        return []
    return [task.in_library(entry.parent.resolve()) for task in TaskFile.parse(read_yaml(entry), entry).tasks]


def select_tasks(library: Mapping[str, TaskSpec], patterns: Sequence[str]) -> list[TaskSpec]:
    """The tasks that match some id or glob, in the order asked for. Each pattern must match one."""
    chosen: dict[str, TaskSpec] = {}
    for pattern in patterns:
        names = [pattern] if pattern in library else [n for n in library if fnmatchcase(n.lower(), pattern.lower())]
        if not names:
            raise InputError(f"unknown task {pattern!r}. {nearest(pattern, library)}")
        chosen |= {name: library[name] for name in names}
    return list(chosen.values())


def draw(tasks: Sequence[TaskSpec], sample: TaskSample) -> list[TaskSpec]:
    """A seeded sample. Tasks are ranked by a hash, so a larger sample holds a smaller one and extends its run."""
    ranked = sorted(tasks, key=lambda task: hashlib.sha256(f"{sample.seed}:{task.id}".encode()).digest())
    drawn = {task.id for task in ranked[: sample.size]}
    return [task for task in tasks if task.id in drawn]
