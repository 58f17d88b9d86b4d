"""Changing a whole run at once, without holding up another that is under way, and giving freed space back."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness_evaluator.errors import StoreError
from harness_evaluator.store.database import Store
from harness_evaluator.store.lock import holder_of, holding
from harness_evaluator.store.schema import is_writable
from harness_evaluator.wording import some

MOST_SECONDS_BESIDE_A_RUN = 2.0
"""A run that is under way cannot store a call while another process writes, and its harnesses wait for that."""
_STEPS_BETWEEN_CHECKS = 100


@contextmanager
def changing(store: Store, run: str) -> Iterator[None]:
    """Hold the run. All that the block writes is one transaction."""
    if not is_writable(store.path):
        raise StoreError(f"{store.path}: cannot be changed, as it or its folder is read-only.")
    with holding(store.path, run), store.connection, _briefly_beside_other_runs(store, run):
        store.connection.execute("BEGIN IMMEDIATE")
        yield


def compact(store: Store) -> None:
    """Shrink the file to what it holds. Raises `StoreError` if that cannot be done now."""
    with _briefly_beside_other_runs(store):
        try:
            store.connection.execute("VACUUM")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname == "SQLITE_FULL":
                raise StoreError(f"{store.path}: the disk has no room for the copy that shrinking needs.") from None
            raise
    # A reader can keep the log from being emptied. Then the last to close the database does that.
    store.connection.execute(f"PRAGMA busy_timeout = {MOST_SECONDS_BESIDE_A_RUN * 1000:.0f}")
    store.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def file_bytes(store: Store) -> int:
    """The size of the database once its log has been written back."""
    (size,) = store.connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return int(size[0])


@contextmanager
def _briefly_beside_other_runs(store: Store, own: str = "") -> Iterator[None]:
    under_way = [
        repr(run.name) for run in store.runs() if run.name != own and holder_of(store.path, run.name) is not None
    ]
    deadline = time.monotonic() + MOST_SECONDS_BESIDE_A_RUN
    if under_way:
        store.connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_INTERRUPT":
            raise
        raise StoreError(
            f"{store.path}: a change this large would hold up {some(under_way)}, which is running, so it was not made. "
            "Try again when nothing is running."
        ) from None
    finally:
        store.connection.set_progress_handler(None, 0)
