"""Splitting a commit into what the agent starts with, the hidden tests and the reference."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.source_code.text import text_of
from harness_evaluator.sources.mining.edits import FileEdit
from harness_evaluator.sources.mining.history import Commit, FileKind, GitHistory, is_code, kind_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents, within
from harness_evaluator.tasks.git import git, names
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.merging import with_tests_of

_PLAIN_DATA = re.compile(r"\.(jsonl?|[ct]sv|txt|dat|xml|pot?)$")
_LINES_A_PROMPT_COULD_HOLD = 20
_FIXTURES = re.compile(r"^(fixtures?|test[_-]?(data|cases|utils?)|golden)/")
_MODULE = re.compile(r"\.(py|[cm]?[jt]s)$")
_CHANGELOG = re.compile(r"(^|/)(change(s|log)|history|news|release.?notes)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SplitCommit:
    start: Sequence[FileEdit]
    """Its dependencies, and new data that nobody could write from a prompt."""
    tests: Sequence[FileEdit]
    fix: Sequence[FileEdit]


def split(history: GitHistory, commit: Commit, parent: Tree) -> SplitCommit:
    after = history.read(commit.id, list(commit.lines))
    edits = _edits(parent, after)
    test_data = _test_data(edits, parent)
    start, tests, fix = _moved_submodules(history, commit, parent, after), [], []
    for edit in edits:
        kind = kind_of(edit.path)
        if kind is FileKind.TEST or edit.path in test_data:
            tests.append(edit)
        elif kind is FileKind.PROSE:
            continue
        elif kind is FileKind.DEPENDENCIES or _is_manifest(edit.path, parent) or _is_new_data(edit):
            start.append(edit)
        elif edit.path in commit.with_inline_tests:
            tests.append(replace(edit, after=with_tests_of(edit.path, edit.before, edit.after)))
            fix.append(replace(edit, after=with_tests_of(edit.path, edit.after, edit.before)))
        else:
            fix.append(edit)
    return SplitCommit(start, *([edit for edit in part if edit.after != edit.before] for part in (tests, fix)))


def _edits(parent: Tree, after: Files) -> list[FileEdit]:
    return [edit for path in after if (edit := FileEdit(path, parent.read(path), after[path])).before != edit.after]


def _moved_submodules(history: GitHistory, commit: Commit, parent: Tree, after: Files) -> list[FileEdit]:
    """They are dependencies too. Git lists each as one path, which is no file before or after."""
    folders = {path for path, file in after.items() if not file and path not in parent.tracked}
    if not folders:
        return []
    old = dict.fromkeys(path for path in parent.tracked if within(path, folders))
    return _edits(parent, old | history.read_submodules(commit.id, folders))


def _is_manifest(path: str, parent: Tree) -> bool:
    return path.endswith("/setup.py") and f"{posixpath.dirname(path)}/__init__.py" not in parent.tracked


def _is_new_data(edit: FileEdit) -> bool:
    if edit.before or not edit.after or is_code(edit.path):
        return False
    is_long = edit.after.content.count(b"\n") > _LINES_A_PROMPT_COULD_HOLD
    return b"\0" in edit.after.content or (is_long and bool(_PLAIN_DATA.search(edit.path)))


def _test_data(edits: Sequence[FileEdit], parent: Tree) -> set[str]:
    """Files outside the tests that the tests name, and that the source does not."""
    code = (path for path in (*parent.tracked, *(edit.path for edit in edits)) if is_code(path))
    folders_with_code = parents(path for path in code if not _FIXTURES.search(path))

    def is_test_data(path: str) -> bool:
        own = posixpath.basename(posixpath.splitext(path)[0] if _MODULE.search(path) else path)
        readers = _readers([own], path, edits, parent)
        if kind_of(path) is FileKind.PROSE:  # A manual may tell the fix, so its folder's name is not enough.
            return FileKind.TEST in readers and not _CHANGELOG.search(path)
        around = [posixpath.basename(folder) for folder in parents([path]) - folders_with_code]
        if not readers or (is_code(path) and around):
            readers = _readers(around, path, edits, parent)
        return readers == {FileKind.TEST}

    elsewhere = (edit.path for edit in edits if kind_of(edit.path) in (FileKind.SOURCE, FileKind.PROSE))
    return {path for path in elsewhere if (_FIXTURES.search(path) or not is_code(path)) and is_test_data(path)}


def _readers(parts: Collection[str], path: str, edits: Iterable[FileEdit], parent: Tree) -> set[FileKind]:
    """The kinds of code that have one of these as a part of a path, or for a module, of an import."""
    if not parts:
        return set()
    either = "|".join(map(re.escape, parts))
    names_it = re.compile(rf"""['"`/]({either})['"`/]""" + rf"|\b(from|import) [\w.]*\b({either})\b" * is_code(path))
    files = {other: parent.read(other) for other in files_with(parent, parts) if is_code(other)}
    files |= {edit.path: edit.after for edit in edits if is_code(edit.path)}
    readers = (other for other, file in files.items() if other != path and names_it.search(text_of(file)))
    return {FileKind.TEST if _FIXTURES.search(other) else kind_of(other) for other in readers} - {FileKind.PROSE}


def files_with(tree: Tree, texts: Iterable[str], *options: str) -> list[str]:
    patterns = "".join(f"{text}\n" for text in texts if text.isprintable()).encode()
    if not patterns:
        return []
    return names(git(tree.folder, "grep", "-IlzF", *options, "-f", "-", stdin=patterns, ok=(0, 1)))
