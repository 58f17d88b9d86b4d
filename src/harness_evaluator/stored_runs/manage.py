"""Deleting and renaming a run, with the folders that its judge loops left beside the database."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness_evaluator.config.base import Id
from harness_evaluator.errors import InputError, StoreError
from harness_evaluator.evaluator.judge_loop.run_folder import default_runs_dir
from harness_evaluator.records import Run
from harness_evaluator.sandbox import files
from harness_evaluator.store import Store
from harness_evaluator.store.lock import holding
from harness_evaluator.store.run_tables import delete_run, rename_run
from harness_evaluator.store.upkeep import changing, compact, file_bytes

_SQLITE_HEADER = b"SQLite format 3"


@dataclass(frozen=True, slots=True)
class Deletion:
    run_name: str
    freed_bytes: int
    """Of the database."""
    not_shrunk: str | None
    """Why the file kept its size. Later runs use the space."""
    folder: Path | None
    """Of its judge loops, if one was removed."""


def check_name(name: str, place: str) -> None:
    try:
        TypeAdapter(Id).validate_python(name)
    except ValidationError as error:
        raise InputError(f"{place}: {error.errors()[0]['ctx']['error']}") from None


def own_folder(store: Store, run: str) -> Path | None:
    """None also if it may be another database's, as `results.db` and `results.old` use the same folder."""
    folder = default_runs_dir(store.path) / run
    if not folder.is_dir():
        return None
    namesakes = (path for path in store.path.parent.iterdir() if path.stem == store.path.stem and path.is_file())
    # Closing any descriptor of the open database, or of its -shm file, would drop SQLite's locks on it.
    others = (path for path in namesakes if not (path.name.endswith(("-wal", "-shm")) or path.samefile(store.path)))
    return None if any(map(_is_database, others)) else folder


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def folder_elsewhere(run: Run) -> Path | None:
    """One in the run file's `runs_dir` is never touched: the path may be relative, or another machine's."""
    runs_dir = run.config.get("judge_loop", {}).get("runs_dir")
    return Path(runs_dir, run.name) if runs_dir else None


def delete(store: Store, name: str) -> Deletion:
    before, folder, not_shrunk = file_bytes(store), own_folder(store, store.run(name).name), None
    store.connection.execute("PRAGMA secure_delete = ON")  # The conversations must go even if the file cannot shrink.
    with changing(store, name):
        delete_run(store.connection, name)
    if folder:
        files.remove(folder)
    try:
        compact(store)
    except StoreError as error:
        not_shrunk = str(error)
    return Deletion(name, max(before - file_bytes(store), 0), not_shrunk, folder)


def rename(store: Store, old: str, new: str) -> None:
    check_name(new, "NEW_NAME")
    folder = own_folder(store, store.run(old).name)
    if old == new:
        raise InputError(f"run {old!r} has that name already.")
    with holding(store.path, new), changing(store, old):
        if any(run.name == new for run in store.runs()):
            raise InputError(f"{store.path}: holds a run named {new!r} already. Choose another name, or delete it.")
        if folder and (taken := own_folder(store, new)) and not taken.samefile(folder):
            raise InputError(f"{taken}: is in the way of the run's own folder. Choose another name, or move it.")
        rename_run(store.connection, old, new)
        if folder:
            folder.rename(folder.with_name(new))
