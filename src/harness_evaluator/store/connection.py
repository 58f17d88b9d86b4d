"""How SQLite is opened, and how its faults are told."""

import os
import sqlite3
from pathlib import Path

from harness_evaluator.errors import StoreError

BUSY_SECONDS = 60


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
