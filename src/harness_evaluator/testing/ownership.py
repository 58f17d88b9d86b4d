"""Which files are the task's tests, and which are the agent's to change. A file's name is the last resort."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents, within
from harness_evaluator.tasks.git import git
from harness_evaluator.tasks.scripts import files_run_by
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners import is_setting, is_shared, is_stand_in, is_test_file, is_test_name, runners_of
from harness_evaluator.testing.runners.junit import report_path

_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|specs?|e2e)$")
_TEST_ONLY = re.compile(r"^tests?(/|$)|(^|/)(__tests__|__snapshots__|__mocks__|testdata)(/|$)", re.IGNORECASE)
_CODE = re.compile(
    r"\.(py[ix]?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|[ch](pp|xx)?|cc|cs|rb|php|swift|exs?|p[lm]|lua|sh)$"
)
_BUILD_FILE = re.compile(r"(^|/)(go\.(mod|sum)|[jt]sconfig[^/]*|CMakeLists\.txt|requirements[^/]*|[^/]*[.-]lock[^/]*)$")
_EXPECTED_OUTPUT = re.compile(r"expected|golden|baseline|approved|\.snap$", re.IGNORECASE)
_TEST_INPUT = re.compile(
    r"(^|/|_)(fixtures?|(test[_-]?)?(cases|vectors)|test[_-]\w+|samples?|snapshots?)/", re.IGNORECASE
)
_IMPORT = re.compile(r"\b(import|from|require|new|extends)\b")
_WORD = re.compile(r"\w+")
_PART_OF_A_PATH = re.compile(r"""(?<=['"`/])[\w.-]+(?=['"`/])|(?<![\w.-])[\w.-]+(?=/|(?<=\w)(?![\w.(-]))""")
_LONGEST_LINE = 2000


class TaskFiles:
    """What a task's patches, commands and tests say about its files."""

    def __init__(self, snapshot: Snapshot, collected_from: Collection[str] = ()) -> None:
        self.snapshot, self.tree, self._collected_from = snapshot, snapshot.tree, collected_from
        self.hidden, self.reference = (task_files(snapshot, key) for key in ("test_patch", "solution_patch"))
        self._test_folders = _tracked_test_folders(self.tree) | _test_folders(self.hidden)
        self._scripts = files_run_by(snapshot.test_scripts)

    def owned(self, work: Files) -> set[str]:
        """The paths in `work` whose changes are set aside."""
        by_name = set(filter(self.looks_like_tests, work))
        asked = set(work) & set(self.snapshot.task.expected_files)
        source = {path for path in asked if self._may_be_source(path, work[path])} | self._imported(by_name, work)
        source |= self.source_of_reference | self.hidden_in_source
        data = self._read_by_tests(work.keys() - by_name - asked - self.reference.keys())
        collected = set(filter(self._is_all_tests, work.keys() & self._collected_from))
        certain = {*self.supplied, *filter(None, [report_path(self.snapshot.task)])} - self.hidden_in_source
        return ((by_name | collected | data) - source) | {path for path in work if within(path, certain)}

    def looks_like_tests(self, path: str) -> bool:
        return self._is_in_tests(path) or is_setting(path) or is_stand_in(self.snapshot, path)

    def tests_in_repository(self) -> list[str]:
        paths = (path for path in self.tree.tracked if path in self._scripts or is_test_name(path))
        return sorted(set(paths) - self.source_of_reference)

    @cached_property
    def supplied(self) -> Files:
        """The hidden files, and any expected output that the reference brings with its fix."""
        changes_code = any(map(_CODE.search, self.reference))
        data = [
            path for path in self.reference if changes_code and not _CODE.search(path) and _is_named_like_data(path)
        ]
        return {**{path: self.reference[path] for path in self._read_by_tests(data)}, **self.hidden}

    @cached_property
    def source_of_reference(self) -> set[str]:
        """All that the reference changes, but for the files of tests that came with it."""
        versions = ((path, file or self.tree.read(path)) for path, file in self.reference.items())
        tests = {path for path, file in versions if is_test_file(path, file)}
        return self.reference.keys() - (tests - self._imported(tests, self.reference))

    @cached_property
    def hidden_in_source(self) -> set[str]:
        """The files that hold hidden tests beside source, so that the two must be merged."""

        def is_source(path: str) -> bool:
            is_code = _CODE.search(path) and not (self.looks_like_tests(path) or _is_named_like_data(path))
            return path in self.source_of_reference or (path in self.tree.tracked and bool(is_code or is_shared(path)))

        return {path for path, file in self.hidden.items() if file and not file.symlink and is_source(path)}

    def _is_all_tests(self, path: str) -> bool:
        """For a file that tests are collected from. Where they can be told from the rest, only they are put back."""
        if not _CODE.search(path):
            return True
        text = file.content.decode(errors="replace") if (file := self.tree.read(path)) else ""
        runners = [runner for runner in runners_of(self.snapshot) if runner.names_start_with_path]
        has_inline_tests = any(text[place] for runner in runners for place in runner.inline_tests(path, text).values())
        return not has_inline_tests and any(runner.declares_a_test.search(text) for runner in runners)

    def _is_in_tests(self, path: str) -> bool:
        return is_test_name(path) or self._is_in_test_folder(path) or path in self._scripts

    def _is_in_test_folder(self, path: str) -> bool:
        return bool(_TEST_ONLY.search(path)) or within(path, self._test_folders)

    def _may_be_source(self, path: str, file: File | None) -> bool:
        """For one of `expected_files`. A new test is kept if the command needs it."""
        if path in self._scripts and path not in self.tree.tracked:
            return True
        return not (is_setting(path) or _TEST_ONLY.search(path) or is_test_file(path, self.tree.read(path) or file))

    def _imported(self, paths: Iterable[str], changed: Files) -> set[str]:
        """Those that are only named like tests, as ab_test.py is. They lie outside the tests, and are imported."""
        stems = {
            path: posixpath.basename(path).rpartition(".")[0]
            for path in paths
            if is_test_name(path) and not (self._is_in_test_folder(path) or is_setting(path) or path in self._scripts)
        }
        importers: dict[str, set[str]] = {stem: set() for stem in stems.values()}
        for importer, line in self._lines_with(importers, {**changed, **self.hidden}):
            for word in importers.keys() & _WORD.findall(line) if _IMPORT.search(line) else ():
                importers[word].add(importer)

        def is_source(path: str) -> bool:
            others = importers[stems[path]] - {path}
            if is_test_file(path, self.tree.read(path)):  # work cannot make it source by importing it
                return path in self.reference and bool(others)
            by_source = not all(map(self._is_in_tests, others))
            return by_source or bool(others and (path in self.tree.tracked or others & self.hidden.keys()))

        return set(filter(is_source, stems))

    def _read_by_tests(self, paths: Iterable[str]) -> set[str]:
        """The data among these: the tests name the file or its folder, and the source does not."""
        names = {path: self._names_of(path) for path in paths if self._may_be_data(path)}
        words = {word for each in names.values() for word in each}
        in_tests: set[str] = set()
        in_source: set[str] = set()
        for reader, line in self._lines_with(words, self.hidden):
            is_test = self._is_in_tests(reader) or reader in self.hidden
            (in_tests if is_test else in_source).update(words.intersection(_PART_OF_A_PATH.findall(line)))

        def is_data(path: str) -> bool:
            closest = next((word for word in names[path] if word in in_tests or word in in_source), None)
            is_expected_output = _EXPECTED_OUTPUT.search(path) and not _CODE.search(path)
            return closest in in_tests and (closest not in in_source or bool(is_expected_output))

        return set(filter(is_data, names))

    def _may_be_data(self, path: str) -> bool:
        """With no reference, a file that the tests read may be the very one to fix, so its name must agree."""
        if is_shared(path) or _BUILD_FILE.search(path):
            return False
        if _CODE.search(path):
            is_beside_the_fix = posixpath.dirname(path) in parents(self.reference)
            return path in self.tree.tracked and _is_named_like_data(path) and not is_beside_the_fix
        return _is_named_like_data(path) or (bool(self.reference) and path in self.tree.tracked)

    def _names_of(self, path: str) -> list[str]:
        """Its own, and then those of the folders around it that hold nothing but data."""
        folders = sorted(parents([path]), reverse=True)
        of_data = (f for f in folders if f not in _folders_with_code(self.tree) or _TEST_INPUT.search(f"{f}/"))
        return [posixpath.basename(each) for each in (path, *of_data)]

    def _lines_with(self, words: Collection[str], changed: Files) -> Iterator[tuple[str, str]]:
        """The lines of code that may hold one of the words, each with its file, in the repository and in `changed`."""
        if not words:
            return
        patterns = b"".join(os.fsencode(word) + b"\n" for word in words if word.isprintable())
        found = git(self.tree.folder, "grep", "-I", "-z", "-w", "-F", "-f", "-", stdin=patterns, ok=(0, 1))
        lines = [(os.fsdecode(path), line) for path, _, line in (row.partition(b"\0") for row in found.split(b"\n"))]
        lines += [(path, line) for path, file in changed.items() if file for line in file.content.splitlines()]
        for path, line in lines:
            if _CODE.search(path) or path in self._scripts:
                yield path, line[:_LONGEST_LINE].decode(errors="replace")


def _is_named_like_data(path: str) -> bool:
    return bool(_EXPECTED_OUTPUT.search(path) or _TEST_INPUT.search(path) or _TEST_ONLY.search(path))


def _test_folders(paths: Iterable[str]) -> frozenset[str]:
    """django/test and numpy/testing are source. A folder of such a name is for tests only if it holds some."""
    return frozenset(filter(_TEST_FOLDER.search, parents(filter(is_test_name, paths))))


# These two are cached, so that a large repository is searched once and not for each cell.


@lru_cache(maxsize=64)
def _tracked_test_folders(tree: Tree) -> frozenset[str]:
    candidates = set(filter(_TEST_FOLDER.search, tree.folders))
    return _test_folders(path for path in tree.tracked if within(path, candidates))


@lru_cache(maxsize=64)
def _folders_with_code(tree: Tree) -> frozenset[str]:
    return parents(filter(_CODE.search, tree.tracked))
