"""How SQLite is opened, and how its errors are reported."""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from harness_evaluator.errors import StoreError

BUSY_SECONDS = 60
# SQLite starts its log afresh after 4 MB. The rest is for the time when it cannot, as the disk is full.
_LOG_BYTES = 32 * 2**20


def connect(path: Path) -> sqlite3.Connection:
    path = path.resolve()
    # Even a reader makes a write-ahead log. Where it cannot, and there is none, the file alone is the database.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    address = path.as_uri() + ("?immutable=1" if frozen else "")
    return sqlite3.connect(address, timeout=BUSY_SECONDS, check_same_thread=False, uri=True)


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def store_error(path: Path, error: sqlite3.DatabaseError) -> StoreError:
    return StoreError(f"{path}: {error}. Check the disk's free space and the file's permissions.")


def reserve_room(database: Path) -> None:
    """Allocate the open database's write-ahead log now, so that a commit needs none of the room that agents fill.

    SQLite ignores what follows the log's last valid frame, holds no lock on that file, and deletes it on closing.
    """
    if allocate := getattr(os, "posix_fallocate", None):  # macOS has none
        log = Path(f"{database.resolve()}-wal")
        with suppress(OSError), log.open("r+b") as file:
            allocate(file.fileno(), 0, min(_LOG_BYTES, shutil.disk_usage(log).free // 10))
