"""One process at a time may write a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from harness_evaluator.errors import InputError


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
