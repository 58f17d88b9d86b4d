"""Repositories of one commit, kept in the host's cache. Boxes get copies, so these can be trusted."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.base import File
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.tasks.cached import CachedFolder, draft_folder, fill_once, find_intact
from harness_evaluator.tasks.folders import ARTIFACTS, list_files, parents, read_file, within
from harness_evaluator.tasks.git import AUTHOR, EMAIL, commit_stream, git, names

_CONFIG = f"[core]\n\trepositoryformatversion = 0\n\tbare = false\n[user]\n\tname = {AUTHOR}\n\temail = {EMAIL}\n"


@dataclass(frozen=True)
class Tree:
    folder: Path
    """Besides the tracked files it may hold ignored ones, such as installed packages."""
    tracked: frozenset[str]
    cached: CachedFolder | None = None

    @property
    def key(self) -> str:
        return self.folder.parent.name

    @cached_property
    def commit(self) -> str:
        return (self.folder / ".git/refs/heads/main").read_text().strip()

    @cached_property
    def folders(self) -> frozenset[str]:
        return parents(self.tracked)

    def read(self, path: str) -> File | None:
        return read_file(self.folder, path) if path in self.tracked else None

    def size_of(self, path: str) -> int | None:
        return (self.folder / path).lstat().st_size if path in self.tracked else None

    def holds(self, path: str, root: Path, size: int) -> bool:
        """Whether this tree's file is the same as the one below `root`, which has that size."""
        return self.size_of(path) == size and read_file(root, path) == self.read(path)

    def unignored(self, paths: Iterable[str]) -> set[str]:
        """Those that are neither litter nor named by this tree's .gitignore files. An agent's have no say."""
        paths = set(paths)
        links = {folder for folder in parents(paths) if os.path.islink(self.folder / folder)}  # noqa: PTH114
        # Git refuses to answer for a path beyond a link, and reads a leading colon as magic.
        asked = b"".join(os.fsencode(f"./{path}\0") for path in paths if not within(path, links))
        if not asked:
            return paths
        ignored = git(self.folder, "check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))
        return paths - {path.removeprefix("./") for path in names(ignored)}


def _home_of(key: object) -> Path:
    return cache_dir() / "trees" / digest(key, ARTIFACTS, _CONFIG, "listed")


def _tree_in(cached: CachedFolder) -> Tree:
    return Tree(cached.path, frozenset(names(git(cached.path, "ls-files", "-z"))), cached)


def cached_tree(key: object) -> Tree | None:
    """None if there is none, or it is damaged."""
    cached = find_intact(_home_of(key))
    return _tree_in(cached) if cached else None


def make_tree(key: object, fill: Callable[[Path], Collection[str]]) -> Tree:
    """The tree of this key. Unless it is cached, `fill` writes its files, and names those tracked even if ignored."""
    return _tree_in(fill_once(_home_of(key), lambda draft: _commit(draft, fill(draft))))


def discard(tree: Tree, made_since: float) -> None:
    """Take it out of the cache, unless it was there before that time, and so may serve others."""
    with draft_folder() as work, suppress(FileNotFoundError):
        if tree.folder.parent.stat().st_mtime >= made_since:
            tree.folder.parent.rename(work / "discarded")


def write_files(folder: Path, contents: Iterable[tuple[str, File]]) -> None:
    for path, file in contents:
        files.write(folder, path.split("/"), file)


def lay_out(git_dir: Path, config: str, more: Mapping[str, str]) -> None:
    """What `git init` makes, less its samples and the time it takes."""
    for name in ("objects/info", "refs", "info"):
        (git_dir / name).mkdir(parents=True)
    for name, text in {"HEAD": "ref: refs/heads/main\n", "config": config, **more}.items():
        (git_dir / name).write_text(text)


def _commit(folder: Path, forced: Collection[str]) -> None:
    lay_out(folder / ".git", _CONFIG, {"info/exclude": "\n".join(ARTIFACTS) + "\n"})
    present = list_files(folder, keep=parents(forced)).keys()
    tracked = (present & forced) | Tree(folder, frozenset()).unignored(present - forced)
    stream = commit_stream("main", ((path, read_file(folder, path)) for path in sorted(tracked)))
    # One pack is quicker to copy into each box than many loose objects.
    settings = ("-c", "fastimport.unpackLimit=0", "-c", "core.logAllRefUpdates=false", "-c", "core.protectNTFS=false")
    git(folder, *settings, "fast-import", "--quiet", stdin=stream)
    git(folder, *settings, "read-tree", "main")
