"""What `.gitattributes` makes of a file between a commit and a checkout.

Git does the converting, in a scratch repository with no settings. So a filter that the attributes name is never run.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness_evaluator.diffs import split_files, undercounts
from harness_evaluator.sandbox.base import File
from harness_evaluator.sandbox.cache import draft_folder
from harness_evaluator.tasks.diffs import read_diff
from harness_evaluator.tasks.folders import is_storable, list_files, read_file
from harness_evaluator.tasks.git import GitError, commit_stream, git, lay_out, names
from harness_evaluator.tasks.trees import Tree, write_files

Rules = Mapping[str, File]
"""A repository's `.gitattributes` files, by path."""

_MAY_CONVERT = re.compile(rb"eol=crlf|ident|working-tree-encoding|filter=lfs")
_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
_POINTED_TO = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")


def is_rules_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


def checked_out(rules: Rules, stored: Mapping[str, File], lfs: Path) -> dict[str, File]:
    """The files as a checkout writes them. `lfs` is the clone's folder of large files."""
    files = dict(stored)
    if not _may_convert(rules):
        return files
    with _work_tree(rules) as work, suppress(GitError):  # where git cannot convert them, they stay as stored
        converted, large = _ruled(work, [path for path, file in stored.items() if not file.symlink])
        files |= {path: _large_file(stored[path], lfs) for path in large}
        git(work, "fast-import", "--quiet", stdin=commit_stream("main", [(path, stored[path]) for path in converted]))
        git(work, "read-tree", "main")
        git(work, "checkout-index", "--all", "--force")
        files |= {path: read_file(work, path) for path in converted}
    return files


def read_patch(tree: Tree, patch: str) -> dict[str, File | None]:
    """As `read_diff`, for a task's own patch. `git diff` shows files as a commit stores them, and a tree has others."""
    rules = {path: file for path in filter(is_rules_file, tree.tracked) if (file := tree.read(path))}
    if _may_convert(rules):
        parts = split_files(patch)
        # Such a file may be in its own encoding already, and git would convert it again.
        as_is = [part for part in parts if "\nnew file mode " in part and "\nGIT binary patch\n" in part]
        with suppress(GitError):
            if files := _apply_as_stored(tree, rules, "".join(part for part in parts if part not in as_is)):
                return files | read_diff(tree, "".join(as_is))
    return read_diff(tree, patch)


def _apply_as_stored(tree: Tree, rules: Rules, patch: str) -> dict[str, File | None]:
    """Empty if the patch touches no file that a checkout converts."""
    apply = ("apply", "--whitespace=nowarn", *["--recount"] * undercounts(patch))
    with _work_tree(rules) as work:
        # A renamed file is listed under its new name only.
        listings = (git(work, *apply, "--numstat", "-z", *way, stdin=patch.encode()) for way in ((), ("--reverse",)))
        paths = {line.split("\t", 2)[2] for listing in listings for line in names(listing)}
        converted, large = _ruled(work, filter(is_storable, paths))
        if not (converted or large):
            return {}
        before = {path: file for path in paths if (file := tree.read(path))}
        write_files(work, ((path, _pointer_to(file) if path in large else file) for path, file in before.items()))
        git(work, *apply, stdin=patch.encode())
        present = list_files(work, artifacts=True)
        return {path: read_file(work, path) if path in present else None for path in sorted(paths)}


def _may_convert(rules: Rules) -> bool:
    return any(_MAY_CONVERT.search(file.content) for file in rules.values())


@contextmanager
def _work_tree(rules: Rules) -> Iterator[Path]:
    with draft_folder() as work:
        lay_out(work / ".git", "[core]\nprotectNTFS = false\nfsync = none\n", {})
        write_files(work, ((path, file) for path, file in rules.items() if not file.symlink))
        yield work


def _ruled(work: Path, paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """The paths that git converts, and those that are kept in LFS."""
    asked = b"".join(os.fsencode(f"{path}\0") for path in paths)
    fields = names(git(work, "check-attr", "--all", "-z", "--stdin", stdin=asked))
    settings = [(path, f"{name}={value}") for path, name, value in zip(*(fields[n::3] for n in range(3)), strict=True)]
    large = {path for path, setting in settings if setting == "filter=lfs"}
    converting = ("eol=crlf", "ident=set", "working-tree-encoding=")
    return {path for path, setting in settings if setting.startswith(converting)} - large, large


def _large_file(pointer: File, lfs: Path) -> File:
    """Stays a pointer if the clone lacks the content."""
    if found := _POINTED_TO.fullmatch(pointer.content):
        name = found[1].decode()
        with suppress(OSError):
            return replace(pointer, content=(lfs / name[:2] / name[2:4] / name).read_bytes())
    return pointer


def _pointer_to(file: File) -> File:
    if file.symlink or _POINTED_TO.fullmatch(file.content):
        return file
    return replace(file, content=_POINTER % (hashlib.sha256(file.content).hexdigest().encode(), len(file.content)))
