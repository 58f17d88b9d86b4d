"""One process at a time writes a run."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError, StoreError
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal


@contextmanager
def holding(database: Path, run: str) -> Iterator[str]:
    """Hold the run, until the block or the process ends. Gives a name for the owner of the run's boxes."""
    database = database.resolve()
    lock = filelock.FileLock(database.with_name(f".{database.name}.{run}.lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"{database}: run {run!r} is already running in another process. Wait for it to end, or stop it."
        ) from None
    try:
        yield f"{database}:{run}"
    finally:
        lock.release()


@contextmanager
def writing(config: RunConfig) -> Iterator[tuple[Journal, str]]:
    """Open and hold the run. Before and after, the cells that were cut off go back to the queue."""
    with Store.open(config.results_db, create=True) as store, holding(store.path, config.name) as owner:
        journal = Journal(store, config.name)
        journal.release()
        try:
            yield journal, owner
        finally:
            with suppress(sqlite3.OperationalError, StoreError):  # on a full disk, the next start does it
                journal.release()
