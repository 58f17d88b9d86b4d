"""Measures a disk and a box's files on it, and frees the space of a box that has filled it.

Containers run this module too, so it imports only `sandbox.files` and the standard library.
"""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from harness_evaluator.sandbox import files

_ENDLESS = 2**62
_READABLE = stat.S_IRUSR | stat.S_IXUSR


class Space(NamedTuple):
    """A disk is full when it runs out of either."""

    bytes: int = 0
    inodes: int = 0

    def plus(self, other: "Space") -> "Space":
        return Space(self.bytes + other.bytes, self.inodes + other.inodes)

    def minus(self, other: "Space") -> "Space":
        """Never below zero."""
        return Space(max(self.bytes - other.bytes, 0), max(self.inodes - other.inodes, 0))

    def most(self, other: "Space") -> "Space":
        return Space(*map(max, self, other))

    def least(self, other: "Space") -> "Space":
        return Space(*map(min, self, other))


class DiskEntry(NamedTuple):
    base: Path
    path: str
    """Starts with `base`."""
    facts: os.stat_result

    @property
    def parts(self) -> tuple[str, ...]:
        return Path(self.path).relative_to(self.base).parts

    @property
    def space(self) -> Space:
        return Space(self.facts.st_blocks * 512, 1)


def free_space(disk: Path) -> Space:
    facts = os.statvfs(disk)
    return Space(facts.f_bavail * facts.f_frsize, facts.f_favail if facts.f_files else _ENDLESS)


def capacity(disk: Path) -> Space:
    facts = os.statvfs(disk)
    return Space(facts.f_blocks * facts.f_frsize, facts.f_files or _ENDLESS)


def walk(folders: Sequence[Path], *, unlock: bool = False) -> Iterator[DiskEntry]:
    """All that is in the folders, once. It enters no link and no other mount, and skips what it cannot read.

    With `unlock`, a folder whose owner has given up the right to read it gets that back.
    """
    seen: set[tuple[int, int]] = set()
    for base in filter(Path.is_dir, folders):
        device, waiting = base.stat().st_dev, [str(base)]
        while waiting:
            for entry in _entries(base, waiting.pop()):
                facts = entry.facts
                is_folder, identity = stat.S_ISDIR(facts.st_mode), (facts.st_dev, facts.st_ino)
                if identity in seen or (is_folder and facts.st_dev != device):
                    continue
                if is_folder or facts.st_nlink > 1:
                    seen.add(identity)
                if is_folder:
                    if unlock and facts.st_mode & _READABLE != _READABLE:
                        files.is_folder(base, entry.parts)
                    waiting.append(entry.path)
                yield entry


def _entries(base: Path, folder: str) -> Iterator[DiskEntry]:
    with suppress(OSError), os.scandir(folder) as listing:
        for found in listing:
            try:
                facts = found.stat(follow_symlinks=False)
            except OSError:  # it has just been removed
                continue
            yield DiskEntry(base, found.path, facts)


Resource = Literal["bytes", "inodes"]

_LARGE_BYTES = 2**20
_CROWDED_ENTRIES = 100


def trim(entries: Iterable[DiskEntry], first_size: Callable[[str], int | None], resource: Resource, added: int) -> int:
    """Free most of what was `added` of the resource, and return the number of files removed or cut back.

    `first_size` is None for a path that the box did not start with. What looks least like work goes first: large
    files, then the entries of crowded folders, and only then others. In each group, the newest go first.
    """
    new, large = [], []
    for entry in entries:
        before = first_size(entry.path)
        if resource == "bytes" and _is_file(entry) and entry.space.bytes - (before or 0) >= _LARGE_BYTES:
            large.append(entry)
        elif before is None:
            new.append(entry)
    large.sort(key=lambda entry: -entry.space.bytes)
    # A folder can go only after all that is in it.
    new.sort(key=lambda entry: (0, -entry.facts.st_ctime_ns) if _is_file(entry) else (1, -len(entry.path)))
    siblings = Counter(_parent(entry) for entry in new)
    crowded = [entry for entry in new if siblings[_parent(entry)] >= _CROWDED_ENTRIES]
    others = [entry for entry in new if siblings[_parent(entry)] < _CROWDED_ENTRIES]

    left, count = added, 0
    for group, enough in ((large, added // 50), (crowded, added // 50), (others, added // 2)):
        for entry in group:
            if left <= enough:
                break
            with suppress(OSError):
                before = first_size(entry.path)
                _take_back(entry, before)
                left -= entry.space.bytes - (before or 0) if resource == "bytes" else 1
                count += 1
    return count


def _is_file(entry: DiskEntry) -> bool:
    return not stat.S_ISDIR(entry.facts.st_mode)


def _parent(entry: DiskEntry) -> str:
    return entry.path.rpartition("/")[0]


def _take_back(entry: DiskEntry, first_size: int | None) -> None:
    """A file that was there at the start is cut back to its size then."""
    *way, name = entry.parts
    with files.opened(entry.base, way) as folder:
        if first_size is None:
            (os.unlink if _is_file(entry) else os.rmdir)(name, dir_fd=folder)
        else:
            with os.fdopen(os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "wb") as file:
                file.truncate(first_size)
