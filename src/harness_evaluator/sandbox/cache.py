"""The host's folders: the cache, where builders take turns, and scratch space."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import filelock
import platformdirs

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config.base import in_home
from harness_evaluator.errors import InputError
from harness_evaluator.sandbox.files import remove


def cache_dir() -> Path:
    chosen = os.environ.get("HARNESS_EVALUATOR_CACHE")
    return in_home(Path(chosen)).absolute() if chosen else platformdirs.user_cache_path("harness-evaluator")


def check_cache() -> None:
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_dir()).close()
    except OSError as error:
        remedy = "Name another folder in HARNESS_EVALUATOR_CACHE."
        raise InputError(f"{cache_dir()}: cannot hold the cache: {error.strerror}. {remedy}") from None


def digest(*parts: object) -> str:
    """A name in the cache. It may change with any release, so no result may rest on it."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def box_prefix(owner: str) -> str:
    """Starts the name of every folder, control group and container of this owner, so that `sweep` can find them."""
    return f"harness-evaluator-{digest(owner)[:12]}-"


@asynccontextmanager
async def locked(name: str) -> AsyncIterator[None]:
    """Exclude other tasks and other processes. A holder that dies lets go."""
    folder = cache_dir() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / name, blocking=False)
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


@asynccontextmanager
async def scratch(prefix: str) -> AsyncIterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
    try:
        yield folder
    finally:
        await in_thread(remove, folder)


async def sweep_scratch(prefix: str) -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        if folder.lstat().st_uid == os.getuid():
            await in_thread(remove, folder)
