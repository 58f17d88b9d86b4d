"""Which files are the task's tests, and which are the agent's to change. A file's name is the last resort."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache

from harness_evaluator.sandbox import File
from harness_evaluator.source_code.text import words_of
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents, within
from harness_evaluator.tasks.git import git, names as listed_paths
from harness_evaluator.tasks.scripts import files_run_by, paths_named
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners import is_setting, is_shared, is_stand_in, is_test_file, is_test_name, runners_of
from harness_evaluator.testing.runners.junit import report_path

_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|specs?|e2e)$")
_TEST_ONLY = re.compile(r"^tests?(/|$)|(^|/)(__tests__|__snapshots__|__mocks__|testdata)(/|$)", re.IGNORECASE)
_CODE = re.compile(
    r"\.(py[ix]?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|[ch](pp|xx)?|cc|cs|rb|php|swift|exs?|p[lm]|lua|sh)$"
)
_MODULE = re.compile(r"(?<!__)\.py$|(?<!index)\.[cm]?[jt]sx?$")
_BUILD_FILE = re.compile(r"(^|/)(go\.(mod|sum)|[jt]sconfig[^/]*|CMakeLists\.txt|requirements[^/]*|[^/]*[.-]lock[^/]*)$")
_RELEASE_NOTES = re.compile(r"(^|/)(CHANGE(LOG|S)|HISTORY|NEWS|VERSION)(\.(md|rst|txt))?$", re.IGNORECASE)

# What files are named like. None of these decides alone.
_EXPECTED_OUTPUT = re.compile(r"(?<![a-z])(expected|golden)|\.(snap|approved)\b", re.IGNORECASE)
_TEST_DATA = re.compile(
    r"(^|[/_.-])(fixtures?|(test[_-]?)?(cases|vectors)|test[_-]\w+|samples?|snapshots?|baselines?|answers)[/.]|\.out$",
    re.IGNORECASE,
)
_TEST_HELPER = re.compile(r"(^|[/_])(expected|golden|test_?(util|helper|support|kit)s?)([/.]|$)")
_MAYBE_TEST_HELPER = re.compile(r"(^|[/_])(testing|helpers?|support|checks?|compare|assert(ion)?s|fixtures?)[/.]")
_NOT_THE_PRODUCT = re.compile(r"(scripts?|tools?|docs?|examples?|benchmarks?)/")
_NAMED_LIKE_A_CHECK = re.compile(r"(^|[/_.-])((run|self)?tests?|check|specs?|verify|ci|lint)[_.-][^/]*$", re.IGNORECASE)

_COMMENT = re.compile(r"\s*(#|//|/?\*)")
_MOST_NAMES = 300
"""A search takes time for each name. Past this many files, only their folders are looked for."""
_IMPORT = re.compile(r"\b(import|from|require|new|extends)\b|^\s+\w+( as \w+)?,\s*$")
_FROM_OWN_PACKAGE = re.compile(r"""from \.+ import|['"]\.\.?/?['"]""")
_PART_OF_A_PATH = re.compile(r"""(?<=['"`/])[\w.-]+(?=['"`/])|(?<![\w.-])[\w.-]+(?=/|(?<=\w)(?![\w.(-]))""")
_LONGEST_LINE = 2000


class TaskFiles:
    """What a task's patches, commands and tests say about its files."""

    def __init__(self, snapshot: Snapshot, collected_from: Collection[str] = ()) -> None:
        self.snapshot, self.tree = snapshot, snapshot.tree
        self.collected_from = frozenset(collected_from)
        self.hidden, self.reference = (task_files(snapshot, key) for key in ("test_patch", "solution_patch"))
        self._test_folders = _tracked_test_folders(self.tree) | _test_folders(self.hidden, self.hidden.get)
        self.runners = runners_of(snapshot)
        self._scripts = _test_scripts(snapshot)

    def owned(self, work: Files) -> set[str]:
        """The paths in `work` whose changes are set aside."""
        by_name = set(filter(self.looks_like_tests, work))
        asked = set(work) & set(self.snapshot.task.expected_files)
        source = {path for path in asked if self._may_be_source(path, work[path])} | self._imported(by_name, work)
        source |= self.source_of_reference | self.hidden_in_source
        data = self._read_by_tests(work.keys() - by_name - asked - self.reference.keys(), work)
        collected = set(filter(self._is_all_tests, work.keys() & self.collected_from))
        certain = {*self.supplied, *filter(None, [report_path(self.snapshot.task)])} - self.hidden_in_source
        return ((by_name | collected | data) - source) | {path for path in work if within(path, certain)}

    def only_for_tests(self, work: Files) -> set[str]:
        """The changed modules that only the tests import, and that lead to none of the files that need fixing.

        One may be a helper of the tests, or something else that they test. The reference shows that no fix needs it.
        """
        fix = {*self.reference, *self.snapshot.task.expected_files}
        modules = [path for path in work.keys() & self.tree.tracked - fix if work[path] and _MODULE.search(path)]
        names = {path: self._names_of(path) for path in modules[:_MOST_NAMES]}
        in_tests, in_source = self._who_names(names, work)
        of_the_tests = (path for path in names if in_source.isdisjoint(names[path]) and in_tests & {*names[path]})
        return {path for path in of_the_tests if not self._leads_to(path, fix)}

    def _leads_to(self, module: str, fix: set[str]) -> bool:
        """Whether it imports one of these files, or their package, directly or through other modules."""
        if _FROM_OWN_PACKAGE.search(_text(self.tree, module)):
            return True
        reached, newest = set(fix), set(fix)
        while newest and module not in reached:
            words = {part for path in newest for part in posixpath.splitext(path)[0].split("/")}
            importers = self._lines_with(words, {})
            newest = {path for path, line in importers if _IMPORT.search(line) and words & words_of(line)}
            newest = {path for path in newest - reached if not self.is_in_tests(path)}
            reached |= newest
        return module in reached

    def looks_like_tests(self, path: str) -> bool:
        return self.is_in_tests(path) or is_setting(path) or is_stand_in(self.snapshot, path)

    def tests_in_repository(self) -> list[str]:
        paths = (path for path in self.tree.tracked if path in self._scripts or is_test_name(path))
        return sorted(set(paths) - self.source_of_reference)

    @cached_property
    def supplied(self) -> Files:
        """The hidden files, and the fixtures and expected output that the reference brings beside its fix."""
        changes_code = any(_CODE.search(path) and not self.looks_like_tests(path) for path in self.reference)
        in_tests = (path for path in self.source_of_reference if within(path, self._test_folders) or is_setting(path))
        helpers = [path for path in in_tests if changes_code and _CODE.search(path)]
        data = [
            path for path in self.reference if changes_code and not _CODE.search(path) and _is_named_like_data(path)
        ]
        return {**{path: self.reference[path] for path in (*helpers, *self._read_by_tests(data, {}))}, **self.hidden}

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
            is_code = _CODE.search(path) and not (self.looks_like_tests(path) or _TEST_HELPER.search(path))
            return path in self.source_of_reference or (path in self.tree.tracked and bool(is_code or is_shared(path)))

        return {path for path, file in self.hidden.items() if file and not file.symlink and is_source(path)}

    def _is_all_tests(self, path: str) -> bool:
        """For a file that tests are collected from. Where they can be told from the rest, only they are put back."""
        if not _CODE.search(path):
            return True
        runners = (runner for runner in self.runners if runner.names_start_with_path)
        declares_tests = any(runner.declares_a_test.search(_text(self.tree, path)) for runner in runners)
        return declares_tests and not _has_inline_tests(self.snapshot, path)

    def is_in_tests(self, path: str) -> bool:
        return is_test_name(path) or self._is_in_test_folder(path) or path in self._scripts

    def _is_in_test_folder(self, path: str) -> bool:
        return bool(_TEST_ONLY.search(path)) or within(path, self._test_folders)

    def _may_be_source(self, path: str, file: File | None) -> bool:
        """For one of `expected_files`. A new test is kept if the command needs it."""
        if path not in self.tree.tracked and path in paths_named(self.snapshot.test_scripts[0]):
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
            for word in importers.keys() & words_of(line) if _IMPORT.search(line) else ():
                importers[word].add(importer)

        def is_source(path: str) -> bool:
            others = importers[stems[path]] - {path}
            if is_test_file(path, self.tree.read(path)):  # work cannot make it source by importing it
                return path in self.reference and bool(others)
            by_source = not all(map(self.is_in_tests, others))
            return by_source or bool(others and (path in self.tree.tracked or others & self.hidden.keys()))

        return set(filter(is_source, stems))

    def _read_by_tests(self, paths: Iterable[str], work: Files) -> set[str]:
        """The data and the helpers among these: the tests name the file or its folder, and the source does not."""
        names = {path: self._names_of(path) for path in paths if self._may_serve_tests(path)}
        if len(names) > _MOST_NAMES:
            names = hints = {path: each[1:] for path, each in names.items()}
        else:
            hints = {path: [*each, *_stem_and_suffix(path)] for path, each in names.items()}
        in_tests, in_source = self._who_names(hints, work)

        def serves_tests(path: str) -> bool:
            by_tests, not_by_source = not in_tests.isdisjoint(hints[path]), in_source.isdisjoint(names[path])
            is_expected_output = _EXPECTED_OUTPUT.search(path) and not _CODE.search(path)
            return (by_tests or not_by_source) if is_expected_output else (by_tests and not_by_source)

        return set(filter(serves_tests, names))

    def _who_names(self, names: Mapping[str, list[str]], work: Files) -> tuple[set[str], set[str]]:
        """Of the words that stand for these files, those that the tests use, and those that the source does."""
        words = {word for each in names.values() for word in each}
        modules = {word for path in filter(_CODE.search, names) for word in names[path]}
        in_tests, in_source = set[str](), set[str]()
        for reader, line in self._lines_with(words, {**work, **self.hidden}):
            if reader in names or _COMMENT.match(line):
                continue
            named = words.intersection(_PART_OF_A_PATH.findall(line))
            named |= modules.intersection(words_of(line) if _IMPORT.search(line) else ())
            if self.is_in_tests(reader) or reader in self.hidden:
                in_tests |= named
            elif is_in_product(reader):
                in_source |= named
        return in_tests, in_source

    def _may_serve_tests(self, path: str) -> bool:
        """Unless the task says where the fix is, a file that the tests read may be the one, so its name must agree."""
        task = self.snapshot.task
        if _EXPECTED_OUTPUT.search(path) and not _CODE.search(path):
            return True
        fix_is_elsewhere = bool(self.reference or task.expected_files)
        is_new = path not in self.tree.tracked and path not in self.reference
        is_asked_for = posixpath.basename(path) in task.task_prompt and not self.reference
        if is_new or is_asked_for or is_shared(path) or _BUILD_FILE.search(path) or _RELEASE_NOTES.search(path):
            return False
        if not _CODE.search(path):
            return _is_named_like_data(path) or fix_is_elsewhere
        if _TEST_HELPER.search(path):
            return True
        if not (fix_is_elsewhere and _MAYBE_TEST_HELPER.search(path)):
            return False
        # `compare.py` may be a caller of the code to be fixed, where another right fix can lie.
        return "assert" in _text(self.tree, path) or not self._leads_to(path, {*self.reference, *task.expected_files})

    def _names_of(self, path: str) -> list[str]:
        """Its own, and then those of the folders around it that hold nothing but data or helpers."""
        folders = sorted(parents([path]), reverse=True)
        if _CODE.search(path):  # A module is imported without its suffix, or by its package.
            own, *around = posixpath.splitext(path)[0], *filter(_TEST_HELPER.search, folders)
        else:
            own, *around = (
                path,
                *(f for f in folders if f not in _folders_with_code(self.tree) or _TEST_DATA.search(f"{f}/")),
            )
        return [posixpath.basename(each) for each in (own, *around)]

    def files_with(self, words: Collection[str]) -> list[str]:
        """The task's files of code that hold one of the words, with the hidden tests."""
        if not (patterns := _as_patterns(words)):
            return []
        found = listed_paths(git(self.tree.folder, "grep", "-IlzwF", "-f", "-", stdin=patterns, ok=(0, 1)))
        wanted = patterns.splitlines()
        found += [path for path, file in self.supplied.items() if file and any(w in file.content for w in wanted)]
        return sorted(set(filter(_CODE.search, found)))

    def _lines_with(self, words: Collection[str], changed: Files) -> Iterator[tuple[str, str]]:
        """The lines of code that may hold one of the words, each with its file, in the repository and in `changed`."""
        if not (patterns := _as_patterns(words)):
            return
        found = git(self.tree.folder, "grep", "-I", "-z", "-F", "-f", "-", stdin=patterns, ok=(0, 1))
        lines = [(os.fsdecode(path), line) for path, _, line in (row.partition(b"\0") for row in found.split(b"\n"))]
        lines += [(path, line) for path, file in changed.items() if file for line in file.content.splitlines()]
        for path, line in lines:
            if _CODE.search(path) or path in self._scripts:
                yield path, line[:_LONGEST_LINE].decode(errors="replace")


def is_in_product(path: str) -> bool:
    return not _NOT_THE_PRODUCT.match(path)


def _as_patterns(words: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\n" for word in words if word and word.isprintable())


def _test_scripts(snapshot: Snapshot) -> set[str]:
    """What the command itself runs. Further down, a script may be the program under test, so its name counts."""
    command, *scripts = snapshot.test_scripts
    further = {path for script in scripts for path in files_run_by(script)}
    own = (path for path in files_run_by(command) & snapshot.tree.tracked if not _has_inline_tests(snapshot, path))
    named = filter(_NAMED_LIKE_A_CHECK.search, (files_run_by(command) | further) & snapshot.tree.tracked)
    return {*own, *named}


def _has_inline_tests(snapshot: Snapshot, path: str) -> bool:
    text = _text(snapshot.tree, path)
    return any(text[place] for runner in runners_of(snapshot) for place in runner.inline_tests(path, text).values())


def _text(tree: Tree, path: str) -> str:
    return file.content.decode(errors="replace") if (file := tree.read(path)) else ""


def _stem_and_suffix(path: str) -> tuple[str, ...]:
    """Tests may put a name together, or look for `*.out`."""
    return () if _CODE.search(path) else tuple(filter(None, posixpath.splitext(posixpath.basename(path))))


def _is_named_like_data(path: str) -> bool:
    return bool(_EXPECTED_OUTPUT.search(path) or _TEST_DATA.search(path) or _TEST_ONLY.search(path))


def _test_folders(paths: Iterable[str], read: Callable[[str], File | None]) -> frozenset[str]:
    """django/test and numpy/testing are source. A folder of such a name is for tests only if it holds some."""
    found: set[str] = set()
    for path in filter(is_test_name, paths):
        folders = set(filter(_TEST_FOLDER.search, parents([path]))) - found
        found |= {folder for folder in folders if folder.endswith("tests") or is_test_file(path, read(path))}
    return frozenset(found)


# These are cached, so that a large repository is searched once and not for each cell.


@lru_cache(maxsize=64)
def _tracked_test_folders(tree: Tree) -> frozenset[str]:
    candidates = set(filter(_TEST_FOLDER.search, tree.folders))
    return _test_folders((path for path in tree.tracked if within(path, candidates)), tree.read)


@lru_cache(maxsize=64)
def _folders_with_code(tree: Tree) -> frozenset[str]:
    return parents(filter(_CODE.search, tree.tracked))
