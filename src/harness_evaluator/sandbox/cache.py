"""The host's folders: the cache, where builders take turns, and scratch space."""

import asyncio
import fcntl
import hashlib
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config.base import in_home
from harness_evaluator.errors import InputError
from harness_evaluator.sandbox.files import remove

ANY_BOX = "harness-evaluator-"


def cache_dir() -> Path:
    chosen = os.environ.get("HARNESS_EVALUATOR_CACHE")
    return in_home(Path(chosen)).absolute() if chosen else _default_cache()


def _default_cache() -> Path:
    return platformdirs.user_cache_path("harness-evaluator")


def make_cache() -> Path:
    """It holds users' code, so it is its owner's alone. A folder that the user made and named is left as it is."""
    folder = cache_dir()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder == _default_cache():
        with suppress(PermissionError):  # it is another user's, or its file system has no modes
            folder.chmod(0o700)
    return folder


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
    """Exclude other tasks and other processes. A holder that dies lets go."""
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
        await in_thread(remove, folder)


def scratch_disks() -> tuple[Path, Path]:
    """The usual place for scratch folders, and the one for what may not fit there."""
    return Path(tempfile.gettempdir()), cache_dir()


async def sweep_scratch(prefix: str) -> None:
    for folder in [folder for parent in scratch_disks() for folder in parent.glob(f"{prefix}*")]:
        if folder.lstat().st_uid == os.getuid():
            await in_thread(remove, folder)
