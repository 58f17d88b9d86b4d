"""One process at a time may write a run. Its lock also shows to readers whether any process is at work."""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from harness_evaluator.errors import InputError

_FITS_IN_A_FILE_NAME = re.compile(rb"[^/\0]{1,255}")
_PROBE_SECONDS = 0.001


class Holder(StrEnum):
    """What a run is held for. The value is the content of its lock file."""

    RUN = ""
    """Empty, so that a run can start on a full disk."""
    REGRADE = "regrade"
    EDIT = "edit"


@contextmanager
def holding(database: Path, run: str, holder: Holder = Holder.EDIT) -> Iterator[str]:
    """Hold the run, until the block or the process ends. Gives a name for the owner of the run's boxes."""
    database = database.resolve()
    with lock_path(database, run).open("ab", buffering=0) as file:
        # A reader's probe shares the lock for an instant. Only a writer, who does not share, is a reason to give up.
        while not _try_lock(file.fileno(), fcntl.LOCK_EX):
            if holder_of(database, run) is not None:
                raise InputError(
                    f"{database}: run {run!r} is already running in another process. Wait for it to end, or stop it."
                )
            time.sleep(_PROBE_SECONDS)
        file.truncate(0)
        with suppress(OSError):  # a full disk
            file.write(holder.encode())
        yield f"{database}:{run}"


def holder_of(database: Path, run: str) -> Holder | None:
    """None if no process holds the run. This creates no file, and never keeps a run from starting."""
    try:
        descriptor = os.open(lock_path(database, run), os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if _try_lock(descriptor, fcntl.LOCK_SH):
            return None
        content = os.read(descriptor, 64).decode(errors="replace")
    finally:
        os.close(descriptor)
    return Holder(content) if content in tuple(Holder) else Holder.EDIT


def lock_path(database: Path, run: str) -> Path:
    """Beside the database itself, so that every link to the database leads to the same lock."""
    database = database.resolve()
    name = os.fsencode(f".{database.name}.{run}.lock")
    if not _FITS_IN_A_FILE_NAME.fullmatch(name):
        name = f".{hashlib.sha256(name).hexdigest()}.lock".encode()
    return database.parent / os.fsdecode(name)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # Some file systems report a taken lock as the latter.
        return False
    return True
