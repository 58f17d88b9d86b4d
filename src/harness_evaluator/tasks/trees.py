"""Repositories of one commit, kept in the host's cache. No box can write to them, so they can be trusted.

Trees share the files that they have in common, and git's packs of those files. A tree never holds any other object.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.base import File
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.sandbox.cached import (
    CachedFolder,
    DamagedError,
    fill_once,
    find_intact,
    remove_unless_mounted,
    share,
    share_files,
    shared_file,
)
from harness_evaluator.tasks.folders import ARTIFACTS, list_files, parents, read_file, within
from harness_evaluator.tasks.git import AUTHOR, EMAIL, bare_repository, commit_stream, git, lay_out, names

# A box's files have other inodes and ctimes than the index records. If git compared those, it would read every file.
# Without `gc.auto`, an agent's first commit would repack the repository.
_CONFIG = f"""\
[core]
\trepositoryformatversion = 0
\tbare = false
\tcheckStat = minimal
\ttrustctime = false
[gc]
\tauto = 0
[user]
\tname = {AUTHOR}
\temail = {EMAIL}
"""
# Its commit holds the files as they are in the folder, so git has nothing to convert.
_ATTRIBUTES = "* -text -eol -ident -filter !working-tree-encoding\n"
_FILES_PER_PACK = 64
"""On average, in a repository that this does not give more than `_MOST_PACKS`."""
_MOST_PACKS = 128
_OWN_PACK_BYTES = 2**20


@dataclass(frozen=True)
class Tree:
    folder: Path
    """Besides the tracked files it may hold ignored ones, such as installed packages."""
    tracked: frozenset[str]

    @property
    def cached(self) -> CachedFolder:
        return CachedFolder(self.folder)

    @property
    def key(self) -> str:
        """The same for each fill of this tree."""
        return self.folder.parent.name.partition("-")[0]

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
        """The paths that are neither build artifacts nor in this tree's .gitignore files. An agent's do not count."""
        paths = set(paths)
        links = {folder for folder in parents(paths) if os.path.islink(self.folder / folder)}  # noqa: PTH114
        # Git refuses to answer for a path beyond a link, and reads a leading colon as magic.
        asked = b"".join(os.fsencode(f"./{path}\0") for path in paths if not within(path, links))
        if not asked:
            return paths
        ignored = git(self.folder, "check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))
        return paths - {path.removeprefix("./") for path in names(ignored)}


def _key_path(key: object) -> Path:
    return cache_dir() / "trees" / digest(key, ARTIFACTS, _CONFIG, _ATTRIBUTES)


@lru_cache(maxsize=16)
def _tree_in(cached: CachedFolder) -> Tree:
    return Tree(cached.path, frozenset(names(git(cached.path, "ls-files", "-z"))))


def cached_tree(key: object) -> Tree | None:
    """None if there is none, or it is damaged."""
    cached = find_intact(_key_path(key))
    return _tree_in(cached) if cached else None


def make_tree(key: object, fill: Callable[[Path], Collection[str]], built: Set[str] = frozenset()) -> Tree:
    """The tree of this key. Unless it is cached, `fill` writes its files, and returns those to track even if ignored.

    The `built` files, and all that are not tracked, get later times than the others.
    """
    return _tree_in(fill_once(_key_path(key), lambda folder: _commit(folder, fill(folder), built)))


def changed_tree(tree: Tree, changes: Mapping[str, File | None], built: Set[str] = frozenset()) -> Tree:
    """Another tree, with these files written. None is a deletion. `built` is as for `make_tree`."""
    written = {path: file for path, file in changes.items() if file}

    def fill(folder: Path) -> Collection[str]:
        kept = list_files(tree.folder, artifacts=True).keys() - changes.keys()
        write_files(folder, ((path, read_file(tree.folder, path)) for path in kept))
        write_files(folder, written.items())
        if not tree.cached.is_intact():
            raise DamagedError(tree.key)
        return tree.tracked | written.keys()

    return make_tree((tree.key, sorted(changes.items())), fill, built)


def discard(tree: Tree, made_since: float) -> None:
    """Remove it from the cache, unless it was there before that time, and so may serve others.

    Its shared files are freed by `remove_unshared`, which reads the whole cache.
    """
    with suppress(FileNotFoundError):
        if tree.cached.listing.stat().st_mtime >= made_since:
            remove_unless_mounted(tree.folder.parent)


def write_files(folder: Path, contents: Iterable[tuple[str, File]]) -> None:
    for path, file in contents:
        files.write(folder, path.split("/"), file)


def _commit(folder: Path, forced: Collection[str], built: Set[str]) -> None:
    lay_out(folder / ".git", _CONFIG, {"info/exclude": "\n".join(ARTIFACTS) + "\n", "info/attributes": _ATTRIBUTES})
    (folder / ".git/objects/pack").mkdir()
    sizes = list_files(folder, keep=parents(forced))
    tracked = (sizes.keys() & forced) | Tree(folder, frozenset()).unignored(sizes.keys() - forced)
    shared_names = share_files(folder, backdated=tracked - built)
    groups = list(_pack_groups({path: sizes[path] for path in tracked & shared_names.keys()}))
    for group in groups:
        _add_pack(folder, group, digest([shared_names[path] for path in group]))
    contents = ((path, read_file(folder, path)) for path in sorted(tracked))
    # This makes one more pack, of the objects that are in no shared one.
    stream = commit_stream("main", contents, stored={path for group in groups for path in group})
    settings = ("-c", "fastimport.unpackLimit=0", "-c", "core.logAllRefUpdates=false", "-c", "core.protectNTFS=false")
    git(folder, *settings, "fast-import", "--quiet", stdin=stream)
    git(folder, *settings, "read-tree", "main")
    git(folder, *settings, "update-index", "-q", "--refresh")


def _pack_groups(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """Runs of neighbouring files. A run ends by its last path's hash, so a commit changes only the runs it touches."""
    per_pack = max(_FILES_PER_PACK, 2 ** (len(sizes) // _MOST_PACKS).bit_length())
    group = []
    for path in sorted(sizes):
        if sizes[path] >= _OWN_PACK_BYTES:
            yield [path]
            continue
        group.append(path)
        if zlib.crc32(os.fsencode(path)) % per_pack == 0:
            yield group
            group = []


def _add_pack(folder: Path, paths: list[str], name: str) -> None:
    """Give the repository a pack of exactly these files: the shared one if it is sound, or else a new one."""
    pack, index = (folder / f".git/objects/pack/pack-{name}{suffix}" for suffix in (".pack", ".idx"))
    shared_names = {file: digest(file.name) for file in (pack, index)}
    with suppress(OSError):
        for file, shared_name in shared_names.items():
            file.hardlink_to(shared_file(shared_name))
        if _is_sound(pack.read_bytes(), index.read_bytes()):
            return
    contents = (read_file(folder, path).content for path in paths)
    with bare_repository() as work:
        git(work, "fast-import", "--quiet", stdin=b"".join(b"blob\ndata %d\n%s\n" % (len(c), c) for c in contents))
        for file, shared_name in shared_names.items():
            (made,) = work.glob(f"objects/pack/*{file.suffix}")
            file.unlink(missing_ok=True)  # it may be a link to a damaged one
            shutil.copy(made, file)
            share(file, shared_name)


def _is_sound(pack: bytes, index: bytes) -> bool:
    """Each ends with its own SHA-1, and the index has the pack's before that."""
    whole = all(hashlib.sha1(data[:-20], usedforsecurity=False).digest() == data[-20:] for data in (pack, index))
    return whole and index[-40:-20] == pack[-20:]
