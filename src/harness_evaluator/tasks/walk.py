"""Lists a folder that an agent worked in, in bounded time and memory, however much output it holds."""

import heapq
import os
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness_evaluator.tasks.folders import (
    MAX_ENTRIES,
    MAX_PATH_BYTES,
    entries_of,
    is_artifact_folder,
    is_gits_own,
    parents,
    within,
)
from harness_evaluator.tasks.left_out import MAX_CHANGED_FILES, LeftOut, kind_of, shape_of

MAX_NEW_ENTRIES = 50_000
"""Past so many new files and folders, no further new folder is opened."""
FOLDERS_ALWAYS_OPENED = 200
"""Or else output in the repository's own folders would keep a new package from being seen."""

_Pattern = tuple[int, str]
"""How wide it is, and its text. Names that are all digits have the text `*` too."""


class Listing(NamedTuple):
    sizes: dict[str, int]
    """Of each file and link."""
    unlisted: list[LeftOut]


def list_work(root: Path, known: Collection[str], exclude: Container[str]) -> Listing:
    """The `known` files are always found. Leaves out git's own folders and new folders of litter."""
    return _Walk(root, known, exclude).run()


class _Walk:
    def __init__(self, root: Path, known: Collection[str], exclude: Container[str]) -> None:
        self.root, self.exclude, self.found = root, exclude, Listing({}, [])
        self.known_folders = parents(known)
        self.known_names: defaultdict[str, set[str]] = defaultdict(set)
        for folder, slash, name in (path.rpartition("/") for path in {*known, *self.known_folders}):
            self.known_names[folder + slash].add(name)
        self.waiting: list[tuple[int, int, str]] = [(0, 1, "")]
        """A heap of folders: the turn, the sprawl and the path. Known folders come first."""
        self.entries_left, self.names_left = MAX_NEW_ENTRIES, MAX_ENTRIES
        self.new_folders_opened = 0

    def run(self) -> Listing:
        while self.waiting:
            turn, sprawl, folder = heapq.heappop(self.waiting)
            if turn and self.entries_left <= 0 and self.new_folders_opened >= FOLDERS_ALWAYS_OPENED:
                self._leave_folder(folder)
            else:
                self.new_folders_opened += bool(turn)
                self._list(folder, sprawl)
        return self.found

    def _list(self, folder: str, sprawl: int) -> None:
        known = self.known_names.get(folder, set())
        new = self._new_names(folder, known)
        self.entries_left -= len(new)
        sprawl *= sum(name.endswith("/") for name in new)
        for name in (*known, *new):
            path = folder + name.rstrip("/")
            if name not in known and within(path, self.exclude):
                continue
            if name not in known and len(os.fsencode(path)) > MAX_PATH_BYTES:
                self.found.unlisted.append(LeftOut(path, f"{folder}*"))
                continue
            with suppress(FileNotFoundError):
                self._add(path, sprawl or 1)

    def _add(self, path: str, sprawl: int) -> None:
        facts = os.lstat(f"{self.root}/{path}")
        is_link = stat.S_ISLNK(facts.st_mode) and not is_gits_own(path.rpartition("/")[2], is_link=True)
        if stat.S_ISREG(facts.st_mode) or is_link:
            self.found.sizes[path] = facts.st_size
        elif stat.S_ISDIR(facts.st_mode) and path in self.known_folders:
            heapq.heappush(self.waiting, (0, 1, f"{path}/"))
        elif stat.S_ISDIR(facts.st_mode) and not is_artifact_folder(self.root / path):
            # A folder's own size grows with its entries. So small ones with few siblings, as work has, come first.
            heapq.heappush(self.waiting, (sprawl * max(facts.st_size, 1), sprawl, f"{path}/"))

    def _new_names(self, folder: str, known: Container[str]) -> list[str]:
        """A folder's name ends with a slash. Of more than a change can hold, the most common patterns are dropped."""
        names, dropped = list[str](), set[_Pattern]()
        most = 2 * MAX_CHANGED_FILES if self.entries_left > 0 else MAX_CHANGED_FILES // 20
        entries = (entry for entry in entries_of(self.root / folder) if entry.name not in known)
        for entry in islice(entries, max(self.names_left, most)):
            self.names_left -= 1
            name = entry.name + "/" * entry.is_dir(follow_symlinks=False)
            if not (dropped and _is_among(name, dropped)):
                names.append(name)
            if len(names) > most:
                dropped.add(pattern := _most_common(names))
                example = next(name for name in names if pattern in _patterns(name))
                self.found.unlisted.append(LeftOut(folder + _as_file(example), folder + pattern[1]))
                names = [name for name in names if not _is_among(name, dropped)]
        if next(entries, None):
            self._leave_folder(folder, "*")
        return names

    def _leave_folder(self, folder: str, pattern: str = "") -> None:
        self.found.unlisted.append(LeftOut(_as_file(folder or "*"), folder + pattern))


def _as_file(name: str) -> str:
    """For a folder, a file that could be in it. Such a path tells whether the repository ignores what it holds."""
    return f"{name}file" if name.endswith("/") else name


def _patterns(name: str) -> Iterator[_Pattern]:
    """From the narrowest to the widest: names of the same shape, of the same suffix, and any."""
    slash, bare = "/" * name.endswith("/"), name.rstrip("/")
    yield 0, shape_of(bare) + slash
    yield 1, kind_of(bare) + slash
    yield 2, "*" + slash


def _is_among(name: str, patterns: Container[_Pattern]) -> bool:
    return any(pattern in patterns for pattern in _patterns(name))


def _most_common(names: list[str]) -> _Pattern:
    """The narrowest pattern that takes in a good part of the names."""
    for alike in zip(*map(_patterns, names), strict=True):
        ((pattern, count),) = Counter[_Pattern](alike).most_common(1)
        if count >= len(names) // 20:
            break
    return pattern
