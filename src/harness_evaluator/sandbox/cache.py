"""Where the cache is, the locks of the processes that share it, and scratch folders."""

import asyncio
import fcntl
import hashlib
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config.base import in_home
from harness_evaluator.errors import InputError
from harness_evaluator.sandbox.files import remove, remove_in_parallel

ANY_BOX = "harness-evaluator-"
RUNS_LOCK = "locks/runs"
_STALE_SECONDS = 24 * 3600
# The lock files that this process holds, by device and inode. One that a cleaner removes is made and locked again.
_announced: set[tuple[int, int]] = set()


def cache_dir() -> Path:
    chosen = os.environ.get("HARNESS_EVALUATOR_CACHE")
    return in_home(Path(chosen)).absolute() if chosen else _default_cache()


def _default_cache() -> Path:
    return platformdirs.user_cache_path("harness-evaluator")


def make_cache() -> Path:
    """It holds users' code, so only its owner may read it. A folder that the user made and named keeps its mode."""
    folder = cache_dir()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder == _default_cache():
        with suppress(PermissionError):  # it is another user's, or its file system has no modes
            folder.chmod(0o700)
    _announce_run(folder / RUNS_LOCK)
    return folder


def _announce_run(lock: Path) -> None:
    """Tell `cache prune` since when this process has used the cache.

    Byte N of the file stands for second N. Until it exits, the process holds a shared lock on all bytes from now on.
    """
    with suppress(FileNotFoundError):
        facts = lock.stat()
        if (facts.st_dev, facts.st_ino) in _announced:
            return
    lock.parent.mkdir(exist_ok=True)
    opened = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    with suppress(OSError):  # the file system has no such locks
        fcntl.lockf(opened, fcntl.LOCK_SH, 0, int(time.time()) - 2)  # its clock may lag
    facts = os.fstat(opened)
    _announced.add((facts.st_dev, facts.st_ino))


def check_cache() -> None:
    try:
        tempfile.TemporaryFile(dir=make_cache()).close()
    except OSError as error:
        remedy = "Name another folder in HARNESS_EVALUATOR_CACHE."
        raise InputError(f"{cache_dir()}: cannot hold the cache: {error.strerror}. {remedy}") from None


def digest(*parts: object) -> str:
    """A name in the cache. It may change with any release, so no result may rest on it."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def box_prefix(owner: str) -> str:
    """Starts the name of every folder, control group and container of this owner, so that `sweep` can find them."""
    return f"{ANY_BOX}{digest(owner)[:12]}-"


def lock_file(name: str) -> Path:
    folder = make_cache() / "locks"
    folder.mkdir(exist_ok=True)
    return folder / name


@asynccontextmanager
async def locked(name: str) -> AsyncIterator[None]:
    """Exclude other tasks and other processes. The lock is released if its holder dies."""
    lock = filelock.FileLock(lock_file(name), blocking=False)
    while True:
        try:
            lock.acquire()
            break
        except filelock.Timeout:
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def folder_lock(folder: Path, *, shared: bool) -> Iterator[bool]:
    """Yields whether it got the lock, and never waits. A folder that is in use has a shared one."""
    opened, held = None, False
    with suppress(OSError):
        opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.flock(opened, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        held = True
    try:
        yield held
    finally:
        if opened is not None:
            os.close(opened)


@asynccontextmanager
async def scratch(prefix: str, parent: Path | None = None) -> AsyncIterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    try:
        yield folder
    finally:
        await in_thread(remove_in_parallel, folder)


@contextmanager
def draft_folder() -> Iterator[Path]:
    """A temporary folder on the cache's disk. Also clears those that killed processes left a day ago."""
    (parent := make_cache() / "scratch").mkdir(exist_ok=True)
    for stale in parent.glob("[0-9a-f]" * 20):
        with suppress(OSError):
            if time.time() - stale.stat().st_mtime > _STALE_SECONDS:
                remove(stale)
    (folder := parent / secrets.token_hex(10)).mkdir()
    try:
        yield folder
    finally:
        remove(folder)


def scratch_disks() -> tuple[Path, Path]:
    """The usual place for scratch folders, and the one for what may not fit there."""
    return Path(tempfile.gettempdir()), cache_dir()


async def sweep_scratch(prefix: str) -> None:
    for folder in [folder for parent in scratch_disks() for folder in parent.glob(f"{prefix}*")]:
        if folder.lstat().st_uid == os.getuid():
            await in_thread(remove, folder)
