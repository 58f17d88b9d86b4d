"""Splitting a commit into what the agent starts with, the hidden tests and the reference."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.sources.mining.edits import FileEdit, text_of
from harness_evaluator.sources.mining.history import Commit, FileKind, GitHistory, is_code, kind_of
from harness_evaluator.tasks.folders import parents
from harness_evaluator.tasks.git import git, names
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.merging import with_tests_of

_PLAIN_DATA = re.compile(r"\.(jsonl?|[ct]sv|txt|dat|xml|pot?)$")
_LINES_A_PROMPT_COULD_HOLD = 20
_READ_BY_NO_TEST = re.compile(r"(^|/)(change(s|log)|history|news|release.?notes)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SplitCommit:
    start: Sequence[FileEdit]
    """Its dependencies, and new data that nobody could write from a prompt."""
    tests: Sequence[FileEdit]
    fix: Sequence[FileEdit]


def split(history: GitHistory, commit: Commit, parent: Tree) -> SplitCommit:
    after = history.read(commit.id, list(commit.lines))
    edits = [edit for path in after if (edit := FileEdit(path, parent.read(path), after[path])).before != edit.after]
    test_data = _test_data(edits, parent)
    start, tests, fix = [], [], []
    for edit in edits:
        kind = kind_of(edit.path)
        if kind is FileKind.TEST or edit.path in test_data:
            tests.append(edit)
        elif kind is FileKind.DEPENDENCIES or (kind is FileKind.SOURCE and _is_new_data(edit)):
            start.append(edit)
        elif edit.path in commit.with_inline_tests:
            tests.append(replace(edit, after=with_tests_of(edit.path, edit.before, edit.after)))
            fix.append(replace(edit, after=with_tests_of(edit.path, edit.after, edit.before)))
        elif kind is FileKind.SOURCE:
            fix.append(edit)
    return SplitCommit(start, *([edit for edit in part if edit.after != edit.before] for part in (tests, fix)))


def _is_new_data(edit: FileEdit) -> bool:
    if edit.before or not edit.after or is_code(edit.path):
        return False
    is_long = edit.after.content.count(b"\n") > _LINES_A_PROMPT_COULD_HOLD
    return b"\0" in edit.after.content or (is_long and bool(_PLAIN_DATA.search(edit.path)))


def _test_data(edits: Sequence[FileEdit], parent: Tree) -> set[str]:
    """Files outside the tests that the tests name, by themselves or by their folder, and that the source does not."""
    folders_with_code = parents(filter(is_code, (*parent.tracked, *(edit.path for edit in edits))))
    found = set()
    for path in (edit.path for edit in edits if _may_be_test_data(edit)):
        own = posixpath.basename(path)
        around = [posixpath.basename(folder) for folder in parents([path]) - folders_with_code]
        is_prose = kind_of(path) is FileKind.PROSE  # A manual may tell the fix, so its folder's name is not enough.
        readers = _readers([own] if is_prose else [own, *around], edits, parent)
        kinds = set(map(kind_of, readers))
        if FileKind.TEST in kinds and (is_prose or FileKind.SOURCE not in kinds):
            found.add(path)
    return found


def _may_be_test_data(edit: FileEdit) -> bool:
    is_elsewhere = kind_of(edit.path) in (FileKind.SOURCE, FileKind.PROSE)
    return is_elsewhere and not is_code(edit.path) and not _READ_BY_NO_TEST.search(edit.path)


def _readers(parts: Collection[str], edits: Iterable[FileEdit], parent: Tree) -> set[str]:
    """The files of code that have one of these as a part of a path."""
    in_a_path = re.compile(rf"""['"`/]({"|".join(map(re.escape, parts))})['"`/]""")
    files = {path: parent.read(path) for path in files_with(parent, parts) if is_code(path)}
    files |= {edit.path: edit.after for edit in edits if is_code(edit.path)}
    return {path for path, file in files.items() if in_a_path.search(text_of(file))}


def files_with(tree: Tree, texts: Iterable[str], *options: str) -> list[str]:
    patterns = "".join(f"{text}\n" for text in texts if text.isprintable()).encode()
    if not patterns:
        return []
    return names(git(tree.folder, "grep", "-IlzF", *options, "-f", "-", stdin=patterns, ok=(0, 1)))
