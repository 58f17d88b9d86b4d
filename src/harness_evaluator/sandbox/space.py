"""How much room a disk has, and how much of it some folders take.

Containers run this module too, so it imports only `sandbox.files` and the standard library.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
