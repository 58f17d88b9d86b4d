"""Folders of the host's cache. Each appears whole or not at all, and is made again when it has lost something."""

import asyncio
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox import Mount, Sandbox, Volume, files, listing
from harness_evaluator.sandbox.cache import cache_dir, lock_file

_STALE_SECONDS = 24 * 3600
_FILES = "files"


class DamagedError(SandboxError):
    def __init__(self, task_id: str) -> None:
        super().__init__(
            f"task {task_id}: its files in the cache were damaged while they were in use. Try again, and keep "
            f"whatever cleans {cache_dir()} away from it."
        )


@dataclass(frozen=True, slots=True)
class CachedFolder:
    listing: Path
    """Each fill gives it a new name, so whoever used a damaged folder can learn that even after it is replaced."""

    @property
    def path(self) -> Path:
        return self.listing.with_name(_FILES)

    def is_intact(self) -> bool:
        return listing.matches(self.path, self.listing)


def find_intact(home: Path) -> CachedFolder | None:
    with suppress(FileNotFoundError):
        return next(filter(CachedFolder.is_intact, map(CachedFolder, home.glob("*.json"))), None)
    return None


def fill_once(home: Path, fill: Callable[[Path], None]) -> CachedFolder:
    """The folder that `home` keeps. `fill` writes its files, unless they are there and intact."""
    if found := find_intact(home):
        return found
    with filelock.FileLock(lock_file(f"{home.parent.name}-{home.name}")), draft_folder() as work:
        if found := find_intact(home):
            return found
        draft = CachedFolder(work / "draft" / f"{secrets.token_hex(4)}.json")
        draft.path.mkdir(parents=True)
        fill(draft.path)
        listing.record(draft.path, draft.listing)
        replace_folder(home, work / "draft")
        return CachedFolder(home / draft.listing.name)


def replace_folder(folder: Path, draft: Path) -> None:
    """`draft` is in a `draft_folder`, which the old one is moved to, and removed with."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        folder.rename(draft.with_name("replaced"))
    draft.rename(folder)


async def are_intact(sandbox: Sandbox, mounts: Iterable[Mount], folder: CachedFolder | None = None) -> bool:
    """Whether the folder is, and each volume that is mounted."""
    checks = [sandbox.is_intact(mount.source) for mount in mounts if isinstance(mount.source, Volume)]
    return all(await asyncio.gather(*checks, *([in_thread(folder.is_intact)] if folder else [])))


@contextmanager
def draft_folder() -> Iterator[Path]:
    """A temporary folder on the cache's disk."""
    with tempfile.TemporaryDirectory(dir=_swept(cache_dir() / "scratch")) as folder:
        yield Path(folder)


def _swept(home: Path) -> Path:
    """Without what killed processes left there."""
    home.mkdir(parents=True, exist_ok=True)
    for folder in home.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _STALE_SECONDS:
                files.remove(folder)
    return home
