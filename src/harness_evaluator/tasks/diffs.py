"""From changed files to a git diff and back. Git works in a bare scratch repository, with no attributes to obey."""

import base64
import re
import shutil
import string
import zlib
from collections.abc import Mapping

from harness_evaluator.diffs import undercounts
from harness_evaluator.sandbox.base import File
from harness_evaluator.tasks.folders import parents
from harness_evaluator.tasks.git import GitError, bare_repository, commit_stream, git, names, object_id, unbatch
from harness_evaluator.tasks.trees import Tree

Files = Mapping[str, File | None]
"""Changes to a tree, by path. None is a deletion."""

_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_INDEX_LINE = re.compile(rb"^index \w+\.\.(\w+).*\n", re.MULTILINE)
_LINE_LENGTHS = " " + string.ascii_uppercase + string.ascii_lowercase
_SUBMODULE = "160000"


def make_diff(tree: Tree, changes: Files) -> str:
    """A diff that `git apply` takes. It is always valid text, whatever the files hold."""
    if not changes:
        return ""
    deletions_first = sorted(changes.items(), key=lambda change: change[1] is not None)
    # Git cannot apply a diff in which a link is renamed and a folder takes its place.
    renames = "--no-renames" if parents(changes) & changes.keys() else "-M100%"
    with bare_repository(tree.folder) as store:
        git(store, "fast-import", "--quiet", stdin=commit_stream("work", deletions_first, tree.commit))
        diff = git(store, "diff-tree", "-p", "--binary", "--full-index", renames, tree.commit, "work")
    contents = {object_id(file.content): file.content for file in changes.values() if file}
    return "".join(_as_text(section, contents) for section in _SECTION.split(diff))


def _as_text(section: bytes, contents: Mapping[bytes, bytes]) -> str:
    """Git takes Latin-1 for text. Such a file is written as git writes a binary one."""
    text = section.decode(errors="replace")
    if text.encode() == section and "\0" not in text:
        return text
    index = _INDEX_LINE.search(section)
    assert index
    content = contents.get(index[1], b"")
    packed = zlib.compress(content)
    chunks = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = "".join(f"{_LINE_LENGTHS[len(chunk)]}{base64.b85encode(chunk, pad=True).decode()}\n" for chunk in chunks)
    return f"{section[: index.end()].decode()}GIT binary patch\nliteral {len(content)}\n{lines}\n"


def read_diff(tree: Tree, diff: str) -> dict[str, File | None]:
    """The files as the diff leaves them. Raises `GitError` if it does not apply."""
    if not diff.strip():
        return {}
    with bare_repository(tree.folder) as store:
        shutil.copyfile(tree.folder / ".git/index", store / "index")
        apply = ("apply", "--cached", "--whitespace=nowarn", *["--recount"] * undercounts(diff))
        try:
            git(store, *apply, stdin=diff.encode())
        except GitError:
            # A patch that was typed into YAML has lost its carriage returns, and often miscounts its lines.
            git(store, *apply, "--recount", "--ignore-whitespace", stdin=diff.encode())
        fields = names(git(store, "diff-index", "--cached", "-z", tree.commit))
        entries = {path: facts.split() for facts, path in zip(fields[::2], fields[1::2], strict=True)}
        kept = {path: facts for path, facts in entries.items() if facts[4] != "D" and facts[1] != _SUBMODULE}
        blobs = git(store, "cat-file", "--batch", stdin="".join(f"{facts[3]}\n" for facts in kept.values()).encode())
    written = unbatch(blobs, (facts[1].encode() for facts in kept.values()))
    return dict.fromkeys(entries) | dict(zip(kept, written, strict=True))


def new_lines(before: File | None, after: File | None) -> list[bytes]:
    """The lines of `after` that `before` has nowhere, and the blank ones."""
    old = set(filter(bytes.strip, before.content.splitlines(keepends=True))) if before else set()
    return [line for line in after.content.splitlines(keepends=True) if line not in old] if after else []
