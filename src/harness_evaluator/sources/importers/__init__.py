"""Tasks from other formats, with a module for each. A wrong entry is named and skipped, and the rest go on."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

from harness_evaluator.config import TaskSpec, files
from harness_evaluator.errors import HarnessEvaluatorError, InputError
from harness_evaluator.sandbox.files import remove
from harness_evaluator.sources.library import Library

FILES = "files"
"""The library's folder for what belongs to each task."""


@dataclass(frozen=True, slots=True)
class TaskDraft:
    task: TaskSpec
    write_files: Callable[[Path], None] | None = None
    """Fills the task's own folder."""


@dataclass(frozen=True, slots=True)
class ImportEntry:
    """A row or a folder of the source."""

    place: str
    name: str
    read: Callable[[], TaskDraft]
    """Raises `InputError` for an entry that is malformed, or that needs what we lack."""


class ImportOutcome(StrEnum):
    IMPORTED = "imported"
    PRESENT = "present"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class ImportResult:
    source: str
    outcome: ImportOutcome
    task_id: str | None = None
    reason: str | None = None


def import_entries(
    entries: Iterable[ImportEntry], library: Library, only: Sequence[str] = (), *, force: bool = False
) -> Iterator[ImportResult]:
    """A task that is already in the library is replaced only with `force`, as the user may have edited it."""
    places: dict[str, str] = {}
    for entry in entries:
        if only and not any(fnmatchcase(entry.name.lower(), pattern.lower()) for pattern in only):
            continue
        try:
            draft = entry.read()
            if first := places.get(draft.task.id.lower()):
                raise InputError(f"its id, {draft.task.id}, is that of {first}.")
        except (HarnessEvaluatorError, OSError) as error:
            yield ImportResult(entry.place, ImportOutcome.SKIPPED, reason=str(error))
            continue
        places[draft.task.id.lower()] = entry.place
        yield _store(entry, draft, library, force)


def _store(entry: ImportEntry, draft: TaskDraft, library: Library, force: bool) -> ImportResult:
    task = draft.task
    if library.file_of(task.id).exists() and not force:
        return ImportResult(entry.place, ImportOutcome.PRESENT, task.id)
    library.create()
    try:
        if draft.write_files:
            remove(folder := library.folder / FILES / task.id)
            files.make_folder(folder)  # Its files keep their modes, which an image built from them needs.
            draft.write_files(folder)
        library.write(task)
    except (InputError, shutil.Error) as error:
        return ImportResult(entry.place, ImportOutcome.SKIPPED, reason=str(error))
    return ImportResult(entry.place, ImportOutcome.IMPORTED, task.id)


def make_task(**keys: object) -> TaskSpec:
    return TaskSpec.parse({"track": "swe", **keys}, "as a task")


def read_text(folder: Path, name: str) -> str:
    """A file of an entry. A link could bring any file of the host into a prompt, so it must stay in the folder."""
    file = folder / name
    if not (file.is_file() and file.resolve().is_relative_to(folder.resolve())):
        raise InputError(f"it has no {name}.")
    return files.read_text(file)
