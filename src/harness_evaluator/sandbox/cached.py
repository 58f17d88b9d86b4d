"""Folders of the host's cache: filled once, checked against a listing, and sharing the files that they have in common.

A fill of the key `trees/KEY` goes to a new entry, `trees/KEY-RANDOM`. So a damaged entry is never changed under a box
that has it mounted, and whoever used it can still find out that it was damaged.
"""

import asyncio
import hashlib
import os
import secrets
import stat
import struct
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox import files, listing
from harness_evaluator.sandbox.base import Mount, Sandbox, Volume
from harness_evaluator.sandbox.cache import cache_dir, digest, folder_lock, lock_file, locked, make_cache
from harness_evaluator.sandbox.space import walk

_FILES = "files"
_LONG_AGO = 1_700_000_000


@dataclass(frozen=True, slots=True)
class CachedFolder:
    path: Path

    @property
    def listing(self) -> Path:
        """Written last, so a fill that was cut short is never taken for a whole one."""
        return self.path.with_suffix(".json")

    def is_intact(self) -> bool:
        return listing.matches(self.path, self.listing)


def find_intact(key: Path) -> CachedFolder | None:
    found = _find(key, [_FILES])
    return found[0] if found else None


def fill_once(key: Path, fill: Callable[[Path], None]) -> CachedFolder:
    """The folder of this key. `fill` writes its files, unless they are there and intact."""
    with filelock.FileLock(lock_file(digest(key))):
        if not (folders := _find(key, [_FILES], tidy=True)):
            with _new_entry(key, [_FILES]) as folders:
                fill(folders[0].path)
                _record(folders)
        return folders[0]


async def fill_several(key: Path, count: int, fill: Callable[[list[Path]], Awaitable[None]]) -> list[Path]:
    """As `fill_once`, for folders that a box fills together."""
    names = [str(index) for index in range(count)]
    async with locked(digest(key)):
        if not (folders := await in_thread(lambda: _find(key, names, tidy=True))):
            with _new_entry(key, names) as folders:
                await fill([folder.path.resolve() for folder in folders])
                await in_thread(_record, folders)
        return [folder.path for folder in folders]


def _find(key: Path, names: Sequence[str], *, tidy: bool = False) -> list[CachedFolder]:
    """The folders of an intact entry, if there is one. `tidy` removes damaged entries, and needs the key's lock."""
    make_cache()
    found: list[CachedFolder] = []
    for entry in sorted(key.parent.glob(f"{key.name}-*")):
        with suppress(OSError):
            os.utime(entry)  # tells `cache prune` that a run in progress uses it
        folders = [CachedFolder(entry / name) for name in names]
        if all(folder.is_intact() for folder in folders):
            found = found or folders
        elif tidy:
            remove_unless_mounted(entry)
    return found


@contextmanager
def _new_entry(key: Path, names: Sequence[str]) -> Iterator[list[CachedFolder]]:
    """It is filled in place and not renamed, because under `local` an installation records its real path."""
    entry = key.with_name(f"{key.name}-{secrets.token_hex(4)}")
    try:
        for name in names:
            (entry / name).mkdir(parents=True)
        yield [CachedFolder(entry / name) for name in names]
    except BaseException:
        files.remove(entry)
        raise


def _record(folders: Sequence[CachedFolder]) -> None:
    for folder in folders:
        listing.record(folder.path, folder.listing)


def entry_of(folder: Path) -> Path | None:
    """The cache's entry that holds this folder. None for a folder outside the cache."""
    return next((entry for entry in folder.parents if entry.parent.parent == cache_dir()), None)


def remove_unless_mounted(entry: Path) -> None:
    with folder_lock(entry, shared=False) as is_unused:
        if is_unused:
            files.remove_in_parallel(entry)


def shared_file(name: str) -> Path:
    """Where the cache keeps a hard link to a file that entries share."""
    return cache_dir() / "shared" / name[:2] / name


def share_files(folder: Path, backdated: Container[str] = ()) -> dict[str, str]:
    """Link each file to the same file of other entries, and return the shared names by path.

    No box may ever write to the folder. The `backdated` paths get an old time, so that a build tool takes the other
    files to be up to date.
    """
    found = [entry for entry in walk([folder]) if stat.S_ISREG(entry.facts.st_mode)]
    found = [entry for entry in found if not entry.path.startswith(f"{folder}/.git/")]
    first_times = {entry.path: entry.facts.st_mtime for entry in found}
    names = {}
    for entry in sorted(found, key=lambda entry: entry.path.endswith(".pyc")):
        file, path = Path(entry.path), entry.path.removeprefix(f"{folder}/")
        with suppress(PermissionError):
            if file.suffix == ".pyc" and path not in backdated:
                _redate_bytecode(file, first_times)
            # With the path in the name, no two files of one folder are linked, which `mv` and `cp` would notice.
            names[path] = name = digest(path, entry.facts.st_mode, path in backdated, _content_hash(file))
            if path in backdated:
                # Times differ between files, so that git sees when one replaces another of the same size.
                os.utime(file, (_LONG_AGO, _LONG_AGO - int(name[:6], 16)))
            share(file, name)
    return names


def share(file: Path, name: str) -> None:
    """Replace the file with a link to the shared file of this name. If that is missing or damaged, share this file."""
    shared, link = shared_file(name), file.with_name(name)
    with suppress(OSError):  # where there are no hard links, each entry keeps its own file
        shared.parent.mkdir(parents=True, exist_ok=True)
        try:
            shared.hardlink_to(file)
        except FileExistsError:
            if shared.samefile(file):
                return
            if shared.stat().st_mode == file.stat().st_mode and _content_hash(shared) == _content_hash(file):
                link.hardlink_to(shared)
                link.replace(file)
            else:
                shared.unlink()
                shared.hardlink_to(file)


def all_shared_files() -> Iterator[Path]:
    return cache_dir().glob(f"shared/[0-9a-f][0-9a-f]/{'[0-9a-f]' * 20}")


def remove_unshared() -> None:
    """Free the shared files that no entry has any more."""
    for file in all_shared_files():
        with suppress(FileNotFoundError):
            if (facts := file.lstat()).st_nlink == 1 and stat.S_ISREG(facts.st_mode):
                file.unlink()


def _content_hash(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _redate_bytecode(file: Path, first_times: dict[str, float]) -> None:
    """Python's bytecode holds the time of its source, which sharing may have changed. Stale bytecode is not used."""
    source = file.parent.parent / f"{file.name.partition('.')[0]}.py"
    if file.parent.name == "__pycache__" and (first_time := first_times.get(str(source))):
        old, new = (struct.pack("<II", 0, int(time) % 2**32) for time in (first_time, source.stat().st_mtime))
        with file.open("r+b") as stream:
            if stream.read(12)[4:] == old:
                stream.seek(4)
                stream.write(new)


class DamagedError(SandboxError):
    def __init__(self, task_id: str) -> None:
        super().__init__(
            f"task {task_id}: its files in the cache were damaged while they were in use. Try again, and keep "
            f"whatever cleans {cache_dir()} away from it."
        )


async def are_intact(sandbox: Sandbox, mounts: Iterable[Mount], folder: CachedFolder | None = None) -> bool:
    """Whether the folder and every mounted volume are intact."""
    checks = [sandbox.is_intact(mount.source) for mount in mounts if isinstance(mount.source, Volume)]
    return all(await asyncio.gather(*checks, *([in_thread(folder.is_intact)] if folder else [])))
