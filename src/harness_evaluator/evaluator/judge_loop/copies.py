"""Copies a folder out of a box while its agent may still be changing it. Only files and folders come out."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.sandbox import Box, files
from harness_evaluator.tasks.folders import MAX_PATH_BYTES

MAX_ENTRIES = 20_000
MAX_BYTES = 2**30
_PIECE_BYTES = 2**20
_CHANGED = (FileNotFoundError, NotADirectoryError, PermissionError)


@dataclass(slots=True)
class Copied:
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)
    """Left behind, since they could lead anywhere."""
    excess: str = ""
    """The limit that ended the copy early, if one did."""


async def copy_out(box: Box, folder: str, target: Path) -> Copied:
    async with box.download(folder) as source:
        return await in_thread(_copy, source, target)


def _copy(source: Path, target: Path) -> Copied:
    copied, entries, size = Copied(), 0, 0
    target.mkdir(parents=True, exist_ok=True)
    # From the parent, so that the folder itself cannot be swapped for a link.
    waiting: list[tuple[str, ...]] = [()]
    while waiting:
        parts = waiting.pop()
        with suppress(*_CHANGED), files.opened(source.parent, (source.name, *parts)) as folder:
            with os.scandir(folder) as listing:
                found = sorted(islice(listing, MAX_ENTRIES + 1), key=lambda entry: entry.name)
            for entry in found:
                name, entries = "/".join((*parts, entry.name)), entries + 1
                if entries > MAX_ENTRIES or len(os.fsencode(name)) > MAX_PATH_BYTES:
                    copied.excess = f"over {MAX_ENTRIES:,} files, or a path of over {MAX_PATH_BYTES} bytes"
                    return copied
                if entry.is_symlink():
                    copied.links.add(name)
                elif entry.is_dir(follow_symlinks=False):
                    (target / name).mkdir(exist_ok=True)
                    copied.folders.add(name)
                    waiting.append((*parts, entry.name))
                elif (length := _copy_file(folder, entry.name, target / name, MAX_BYTES - size)) is not None:
                    if (size := size + length) > MAX_BYTES:
                        copied.excess = f"over {MAX_BYTES >> 20} MB of files"
                        return copied
                    copied.files.add(name)
    return copied


def _copy_file(folder: int, name: str, target: Path, room: int) -> int | None:
    """The file's size, or None if it is no regular file. It is copied if there is room."""
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return None
    try:
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode):
            return None
        if facts.st_size <= room:
            with target.open("wb") as copy:  # no further than its size now, as it may be growing
                for start in range(0, facts.st_size, _PIECE_BYTES):
                    copy.write(os.read(descriptor, min(_PIECE_BYTES, facts.st_size - start)))
            target.chmod(0o755 if facts.st_mode & stat.S_IXUSR else 0o644)
        return facts.st_size
    finally:
        os.close(descriptor)
