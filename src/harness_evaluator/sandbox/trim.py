"""Frees the disk of a box that has filled it, so that its work can be collected and other boxes can go on.

Containers run this module too, so it imports only its neighbours and the standard library.
"""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.space import DiskEntry

Resource = Literal["bytes", "inodes"]

_LARGE_BYTES = 2**20
_CROWDED_ENTRIES = 100


def trim(entries: Iterable[DiskEntry], first_size: Callable[[str], int | None], resource: Resource, added: int) -> int:
    """Take back most of what was `added` of the resource, and return the number of files that this took.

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
