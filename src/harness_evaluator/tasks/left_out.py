"""Keeps an agent's change within the limits: lists its folder in bounded time, and chooses what to leave out.

Generated output is usually one huge file, or many files with similar names. So files are grouped in families by name,
and the smallest families are kept.
"""

import heapq
import math
import os
import posixpath
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low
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

MAX_DIFF_BYTES = 10 * 2**20
MAX_CHANGED_FILES = 10_000
MAX_CHANGED_BYTES = 100 * 2**20
"""Of the changed files, before and after: a small edit to a large file makes a small diff."""
MAX_NAMES = 20
MAX_NAME_CHARACTERS = 200

_FEW = 5
"""In a family of at most this many files, each file is kept or left out by itself."""
_CROWD = 100
"""More new names of one suffix than this, in one folder, are taken to be generated at random."""
_OUTLIER = 20
"""A file this many times the size of its family's median is kept or left out by itself."""
_WORK_DISCOUNT = 20
"""The weight of source files is divided by this, and so is that of files in a folder that the task asks for."""
_COUNTER = re.compile(r"[0-9a-f][0-9a-f-]{7,}|\d[\d_:.-]*(?<=\d)")
_SOURCE = re.compile(
    r"\.(py[ix]?|[cm]?[jt]sx?|vue|svelte|s?css|go|rs|rb|php|java|kts?|scala|cs|swift|[ch](pp)?|cc|exs?|hs|lua|sh|sql"
    r"|toml|ya?ml|cfg|ini|md|rst)$"
)


class ChangedFile(NamedTuple):
    path: str
    before: int | None
    """Its size. None if it is new, as `after` is if it was deleted."""
    after: int | None
    diff_bytes: int = 0


class LeftOut(NamedTuple):
    path: str
    """Of a file, or of one that stands for a folder or a pattern."""
    name: str
    """The path, or a pattern in which `*` stands for what varies. A folder's ends with a slash."""


@dataclass(frozen=True, slots=True)
class ChangeSize:
    files: int
    file_bytes: int
    diff_bytes: int

    @staticmethod
    def of(files: Collection[ChangedFile]) -> "ChangeSize":
        file_bytes = sum((file.before or 0) + (file.after or 0) for file in files)
        return ChangeSize(len(files), file_bytes, sum(file.diff_bytes for file in files))

    def __add__(self, other: "ChangeSize") -> "ChangeSize":
        return ChangeSize(
            self.files + other.files, self.file_bytes + other.file_bytes, self.diff_bytes + other.diff_bytes
        )

    @property
    def weight(self) -> float:
        """The share of the nearest limit."""
        shares = self.files / MAX_CHANGED_FILES, self.file_bytes / MAX_CHANGED_BYTES, self.diff_bytes / MAX_DIFF_BYTES
        return max(shares)

    @property
    def fits(self) -> bool:
        return self.weight <= 1


def shape_of(name: str) -> str:
    """A name without its counters, dates and hashes."""
    stem, suffix = posixpath.splitext(name)
    return _COUNTER.sub("*", name) if suffix[1:].isdigit() else _COUNTER.sub("*", stem) + suffix


def kind_of(name: str) -> str:
    """The pattern of all names with this suffix."""
    return f"*{posixpath.splitext(shape_of(name))[1]}"


def leave_out(
    files: list[ChangedFile], old_folders: Container[str], asked: Container[str]
) -> tuple[list[ChangedFile], list[LeftOut]]:
    """The files that are kept, and those left out. What is `asked` for is kept even if it does not fit."""
    if ChangeSize.of(files).fits:
        return files, []
    kept, left_out = [file for file in files if file.path in asked], list[LeftOut]()
    load, layout = ChangeSize.of(kept), _NewPaths(files, old_folders)

    def rank(family: tuple[str, list[ChangedFile]]) -> float:
        """Lightest first. A small file in a sprawling new folder weighs more, or a vendored tree would win."""
        path = family[1][0].path
        discount = _WORK_DISCOUNT ** (bool(_SOURCE.search(path)) + within(path, asked))
        return float(ChangeSize.of(family[1]).weight * layout.sprawl(path) / discount)

    for name, family in sorted(_families([f for f in files if f.path not in asked], layout, asked), key=rank):
        if (more := load + ChangeSize.of(family)).fits:
            kept += family
            load = more
        else:
            left_out += [LeftOut(file.path, name) for file in family]
    return kept, left_out


class _NewPaths:
    """The names of the new files and folders, by the folder that holds them."""

    def __init__(self, files: Iterable[ChangedFile], old_folders: Container[str]) -> None:
        self._old_folders = old_folders
        self._shapes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        """By folder and kind. Folders are the kind `/`."""
        self._children: defaultdict[str, int] = defaultdict(int)
        new = [file.path for file in files if file.before is None]
        for paths, are_folders in ((new, False), (parents(new), True)):
            for folder, _, name in (path.rpartition("/") for path in paths if path not in old_folders):
                self._shapes[folder, "/" if are_folders else kind_of(name)].add(shape_of(name))
                self._children[folder] += are_folders
        self._patterns: dict[str, str] = {"": ""}

    def pattern(self, file: ChangedFile) -> str:
        folder, _, name = file.path.rpartition("/")
        is_random = file.before is None and len(self._shapes[folder, kind_of(name)]) > _CROWD
        return self._folder_pattern(folder) + (kind_of(name) if is_random else shape_of(name))

    def _folder_pattern(self, folder: str) -> str:
        if folder in self._old_folders:
            return f"{folder}/"
        if folder not in self._patterns:
            above, _, name = folder.rpartition("/")
            is_random = len(self._shapes[above, "/"]) > _CROWD
            self._patterns[folder] = f"{self._folder_pattern(above)}{'*' if is_random else shape_of(name)}/"
        return self._patterns[folder]

    def sprawl(self, path: str) -> int:
        """The product, over the new folders on the way to a path, of how many new folders lie side by side."""
        new_folders = (folder for folder in parents([path]) if folder not in self._old_folders)
        return min(math.prod(self._children[posixpath.dirname(folder)] or 1 for folder in new_folders), 10**9)


def _families(
    files: Iterable[ChangedFile], layout: _NewPaths, asked: Container[str]
) -> Iterator[tuple[str, list[ChangedFile]]]:
    """Files that stay or go together, each with its name."""
    alike = defaultdict(list)
    for file in files:
        alike[layout.pattern(file), file.before is None, file.after is None].append(file)
    for (pattern, _, _), family in alike.items():
        weights = [ChangeSize.of([file]).weight for file in family]
        together = len(family) > _FEW and not within(family[0].path, asked)
        heaviest = _OUTLIER * median_low(weights) if together else 0
        yield from ((file.path, [file]) for file, weight in zip(family, weights, strict=True) if weight > heaviest)
        if rest := [file for file, weight in zip(family, weights, strict=True) if weight <= heaviest]:
            yield pattern, rest


def names_of(left_out: Sequence[LeftOut], kept: Iterable[str], old_folders: frozenset[str]) -> tuple[str, ...]:
    """A new folder that is left out whole is named once, unless it held a single file."""
    if not left_out:
        return ()
    staying = old_folders | parents(kept)
    by_folder = defaultdict(list)
    for part in left_out:
        by_folder[min(parents([part.path]) - staying, key=len, default=None)].append(part)
    names = [part.name for part in by_folder.pop(None, [])]
    for folder, parts in by_folder.items():
        is_one_file = len(parts) == 1 and parts[0].name == parts[0].path
        names.append(parts[0].name if is_one_file else f"{folder}/")
    return few_names(map(_printable, sorted(names)))


def few_names(names: Iterable[str]) -> tuple[str, ...]:
    """At most `MAX_NAMES`. The deepest names become `folder/*` first, and any that still do not fit become `*`."""

    def depth(name: str) -> int:
        return name.removesuffix("/*").rstrip("/").count("/")

    found = list(dict.fromkeys(names))
    while len(found) > MAX_NAMES and (deepest := max(map(depth, found))):
        folded = ("/".join([*name.split("/")[:deepest], "*"]) if depth(name) == deepest else name for name in found)
        found = list(dict.fromkeys(folded))
    return tuple(found if len(found) <= MAX_NAMES else [*found[: MAX_NAMES - 1], "*"])


def _printable(name: str) -> str:
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name[:MAX_NAME_CHARACTERS])
    return shown + "*" * (len(name) > MAX_NAME_CHARACTERS)


MAX_NEW_ENTRIES = 50_000
"""After this many new files and folders, no further new folder is opened."""
MAX_NAMES_PER_FOLDER = 2 * MAX_CHANGED_FILES
FOLDERS_ALWAYS_OPENED = 200
"""This many new folders are opened anyway, so that output in existing folders cannot hide a new package."""

_Pattern = tuple[int, str]
"""Its width (see `_patterns`) and its text. The text is not enough: an all-digit name has the shape `*`."""


class WorkListing:
    """The `known` files are always listed, unless `unchanged`. Skips `.git`, and new folders of build artifacts."""

    def __init__(self, root: Path, known: Collection[str], exclude: Container[str], unchanged: Container[str]) -> None:
        self.root, self.exclude, self.unchanged = root, exclude, unchanged
        self.sizes: dict[str, int] = {}
        """Of each file and link."""
        self.unlisted: list[LeftOut] = []
        self.known_folders = parents(known)
        self.known_names: defaultdict[str, set[str]] = defaultdict(set)
        for folder, slash, name in (path.rpartition("/") for path in {*known, *self.known_folders}):
            self.known_names[folder + slash].add(name)
        self.waiting: list[tuple[int, int, str]] = [(0, 1, "")]
        """A heap of folders, as priority, sprawl and path. Known folders have priority 0, and come first."""
        self.entries_left, self.names_left = MAX_NEW_ENTRIES, MAX_ENTRIES
        self.new_folders_opened = 0

    def run(self) -> tuple[dict[str, int], list[LeftOut]]:
        while self.waiting:
            priority, sprawl, folder = heapq.heappop(self.waiting)
            if priority and self.entries_left <= 0 and self.new_folders_opened >= FOLDERS_ALWAYS_OPENED:
                self._leave_folder(folder)
            else:
                self.new_folders_opened += bool(priority)
                self._list(folder, sprawl)
        return self.sizes, self.unlisted

    def _list(self, folder: str, sprawl: int) -> None:
        known = self.known_names.get(folder, set())
        new = self._new_names(folder, known)
        self.entries_left -= len(new)
        sprawl *= sum(name.endswith("/") for name in new)
        for name in (*known, *new):
            path = folder + name.rstrip("/")
            if path in self.unchanged or (name not in known and within(path, self.exclude)):
                continue
            if name not in known and len(os.fsencode(path)) > MAX_PATH_BYTES:
                self.unlisted.append(LeftOut(path, f"{folder}*"))
                continue
            with suppress(FileNotFoundError):
                self._add(path, sprawl or 1)

    def _add(self, path: str, sprawl: int) -> None:
        facts = os.lstat(f"{self.root}/{path}")
        is_link = stat.S_ISLNK(facts.st_mode) and not is_gits_own(path.rpartition("/")[2], is_link=True)
        if stat.S_ISREG(facts.st_mode) or is_link:
            self.sizes[path] = facts.st_size
        elif stat.S_ISDIR(facts.st_mode) and path in self.known_folders:
            heapq.heappush(self.waiting, (0, 1, f"{path}/"))
        elif stat.S_ISDIR(facts.st_mode) and not is_artifact_folder(self.root / path):
            # A folder's own size grows with its entries. Small ones with few siblings, as work has, go first.
            heapq.heappush(self.waiting, (sprawl * max(facts.st_size, 1), sprawl, f"{path}/"))

    def _new_names(self, folder: str, known: Container[str]) -> list[str]:
        """A folder's name ends with a slash. Of more than a change can hold, the most common patterns are dropped."""
        names, dropped = list[str](), set[_Pattern]()
        most = MAX_NAMES_PER_FOLDER if self.entries_left > 0 else MAX_NAMES_PER_FOLDER // 40
        entries = (entry for entry in entries_of(self.root / folder) if entry.name not in known)
        for entry in islice(entries, max(self.names_left, most)):
            self.names_left -= 1
            name = entry.name + "/" * entry.is_dir(follow_symlinks=False)
            if not (dropped and _is_among(name, dropped)):
                names.append(name)
            if len(names) > most:
                dropped.add(pattern := _most_common(names))
                example = next(name for name in names if pattern in _patterns(name))
                self.unlisted.append(LeftOut(folder + _as_file(example), folder + pattern[1]))
                names = [name for name in names if not _is_among(name, dropped)]
        if next(entries, None):
            self._leave_folder(folder, "*")
        return names

    def _leave_folder(self, folder: str, pattern: str = "") -> None:
        self.unlisted.append(LeftOut(_as_file(folder or "*"), folder + pattern))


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
