"""A repository's changes, newest first. It is only ever read."""

import datetime
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from harness_evaluator.errors import InputError
from harness_evaluator.sandbox import File
from harness_evaluator.source_code.syntax import syntax_of
from harness_evaluator.sources.mining.ecosystems import ECOSYSTEMS
from harness_evaluator.tasks.checkouts import Checkout
from harness_evaluator.tasks.folders import within
from harness_evaluator.tasks.git import GitError, names, users_git
from harness_evaluator.tasks.repositories import read_as_checked_out
from harness_evaluator.testing.merging import with_tests_of
from harness_evaluator.testing.runners import is_test_name

MAX_SOURCE_LINES = 500
MAX_FILES = 50
_MAX_MERGE_DEPTH = 4
_COMMITS_PER_READ = 100
_FOR_TESTS = re.compile(
    r"^(tests?|testing|specs?|e2e)/|(^|/)(tests|__tests__|__snapshots__|__mocks__|__fixtures__|testdata|src/test)/"
    r"|/(test|spec)/(?!.*\.(py|go|java)$)"  # django/test is source
    r"|(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.(config|setup)\.\w+|test\.[cm]?[jt]s)$|\.test-d\.ts$"
)
_PROSE = re.compile(
    r"^(docs?|\.[^/]+)/(?!.*\.go$)|^(changes|news)/(?!.*\.(py|go|[jt]s|html)$)"
    r"|(^|/)(changelog[^/]*|newsfragments|release.?notes)/|^[^/]+\.(md|rst|adoc)$"
    r"|/docs?/.*\.(mdx?|rst|adoc|ipynb)$"
    r"|(^|/)(change(s|log)|history|news|release.?notes|authors|contributors|readme)(\.(md|rst|txt|adoc))?$",
    re.IGNORECASE,
)
_OF_A_LONG_LIVED_BRANCH = re.compile(
    r"Merge (remote-tracking )?(branch )?['`]?(\w+/)?(stable|main|master|develop|release\S*?|\d+\.[\d.x]+)['`]?( |$)"
)
_MAY_HOLD_TESTS = re.compile(r"\.rs$")


class FileKind(Enum):
    TEST = auto()
    PROSE = auto()
    """Changelogs, manuals and the settings of CI. They describe the change, and are no part of the task."""
    DEPENDENCIES = auto()
    SOURCE = auto()


def kind_of(path: str) -> FileKind:
    if is_test_name(path) or _FOR_TESTS.search(path):
        return FileKind.TEST
    if _PROSE.search(path):
        return FileKind.PROSE
    names_dependencies = any(ecosystem.dependency_files.search(path) for ecosystem in ECOSYSTEMS)
    is_a_module = path.endswith("/setup.py")  # unless its folder is no package, which `split` can tell
    return (
        FileKind.DEPENDENCIES if (names_dependencies and not is_a_module) or path == ".gitmodules" else FileKind.SOURCE
    )


def is_code(path: str) -> bool:
    return syntax_of(path) is not None or path.endswith(".sql")


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    date: datetime.date
    """In UTC, as package indexes count."""
    message: str
    lines: Mapping[str, int]
    """Added and removed, by path, against the first parent."""
    with_inline_tests: tuple[str, ...] = ()
    """The source files in which it changes tests."""

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]

    def paths(self, kind: FileKind) -> list[str]:
        return [path for path in self.lines if kind_of(path) is kind]

    @property
    def code(self) -> list[str]:
        return list(filter(is_code, self.paths(FileKind.SOURCE)))

    @property
    def size(self) -> int:
        """The lines of source code that it changes."""
        return sum(self.lines[path] for path in self.code)

    @property
    def too_large(self) -> bool:
        files = len(self.paths(FileKind.SOURCE)) + len(self.paths(FileKind.TEST))
        return files > MAX_FILES or self.size > MAX_SOURCE_LINES

    @property
    def joins_branches(self) -> bool:
        """It brings in a long-lived branch, and so many changes that have nothing to do with each other."""
        return len(self.parents) > 1 and bool(_OF_A_LONG_LIVED_BRANCH.match(self.subject))

    @property
    def unsuitable(self) -> str | None:
        """Why it can make no task, as far as its paths and size show."""
        if not self.parents:
            return "has no parent: it is the first commit, or the clone is shallow"
        if not (self.paths(FileKind.TEST) or self.with_inline_tests):
            return "changes no tests"
        if self.joins_branches:
            return "merges a whole branch, whose own commits are tried"
        if not self.code:
            return "changes no source code"
        return f"changes over {MAX_SOURCE_LINES} lines of source or {MAX_FILES} files" if self.too_large else None


@dataclass(frozen=True, slots=True)
class GitHistory:
    folder: Path

    def check(self) -> None:
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: no such folder. Name a clone on this machine.")
        try:
            below = self._git("rev-parse", "--show-prefix").strip()
        except GitError as error:
            raise InputError(f"{self.folder}: git cannot read it. Name a clone.\n{error}") from None
        if below:
            raise InputError(f"{self.folder}: is a folder within a repository. Name the repository's root.")
        if not self._git("rev-list", "-n1", "--ignore-missing", "HEAD", "--"):
            raise InputError(f"{self.folder}: has no commits.")

    def bounds(self, since: str | None) -> list[str]:
        """The arguments that keep `git log` to what follows a revision or a date."""
        if not since:
            return []
        if re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])", since):
            return [f"--since={since} 00:00:00"]
        if re.fullmatch(r"\d+[ .](day|week|month|year)s?([ .]ago)?", since):
            return [f"--since={since}"]
        try:
            found = self._git("rev-parse", "--verify", "--end-of-options", f"{since}^{{commit}}")
        except GitError:
            remedy = "Write a date such as 2025-06-30, a time such as '6 months ago', or a tag or commit."
            raise InputError(f"--since: cannot tell what {since!r} is. {remedy}") from None
        return [f"^{found.strip().decode()}"]

    def folders(self, asked: Sequence[str]) -> tuple[str, ...]:
        """The folders of `--path`, from the repository's root. Each may also be written from the current folder."""
        found, root = [], self.folder.resolve()
        for name in asked:
            places = (place.resolve() for place in (root / name, Path(name)))
            inside = [place.relative_to(root).as_posix() for place in places if place.is_relative_to(root)]
            known = [path for path in inside if self._git("rev-list", "-n1", "HEAD", "--", f":(literal){path}")]
            if not known:
                raise InputError(f"--path: {self.folder} has no {name}. Name one of its folders, such as packages/api.")
            found.append(known[0])
        return () if "." in found else tuple(found)

    def newest_first(self) -> list[str]:
        return self._git("rev-list", "--date-order", "HEAD", "--").decode().split()

    def commits(
        self, bounds: Sequence[str], folders: Sequence[str] = (), tip: str = "HEAD", depth: int = 0
    ) -> Iterator[Commit]:
        """A merge counts as one change. One that is too large, as a release's, is followed by its own commits."""
        paths = (f":(literal){folder}" for folder in folders)
        listed = self._git("rev-list", "--first-parent", *bounds, tip, "--", *paths).decode().split()
        for start in range(0, len(listed), _COMMITS_PER_READ):
            for commit in self._described(listed[start : start + _COMMITS_PER_READ]):
                yield self._with_inline_tests(commit)
                is_several = commit.joins_branches or (len(commit.parents) > 1 and commit.too_large)
                if is_several and depth < _MAX_MERGE_DEPTH:
                    yield from self.commits([*bounds, f"^{commit.parents[0]}"], folders, commit.parents[1], depth + 1)

    def _described(self, ids: Sequence[str]) -> list[Commit]:
        entries = [entry.split("\n", 2) for entry in self._log("%H %P%n%ct%n%B", "--no-walk=unsorted", *ids, "--")]
        lines = self._changed_lines([family.split()[:2] for family, *_ in entries])
        commits = []
        for family, seconds, message in entries:
            own, *parents = family.split()
            date = datetime.datetime.fromtimestamp(int(seconds or 0), datetime.UTC).date()
            commits.append(Commit(own, tuple(parents), date, message, lines.get(own, {})))
        return commits

    def _changed_lines(self, pairs: Sequence[Sequence[str]]) -> dict[str, dict[str, int]]:
        """For each commit, against the parent beside it."""
        asked = "".join(f"{' '.join(pair)}\n" for pair in pairs).encode()
        output = users_git(self.folder, "diff-tree", "--stdin", "-r", "-z", "--no-renames", "--numstat", stdin=asked)
        found: dict[str, dict[str, int]] = {}
        for field in names(output):
            if "\t" not in field:
                lines = found[field] = {}
            else:
                added, removed, path = field.split("\t", 2)
                lines[path] = 0 if added == "-" else int(added) + int(removed)
        return found

    def _with_inline_tests(self, commit: Commit) -> Commit:
        if not (paths := list(filter(_MAY_HOLD_TESTS.search, commit.code))) or commit.too_large:
            return commit
        before, after = self.read(commit.parents[0], paths), self.read(commit.id, paths)
        changed = (
            path for path in paths if after[path] and with_tests_of(path, before[path], after[path]) != before[path]
        )
        return replace(commit, with_inline_tests=tuple(changed))

    def merged_messages(self, commit: Commit) -> list[str]:
        """Of the commits that a merge brought in, and that change source or tests. The oldest is first."""
        if len(commit.parents) < 2:
            return []
        paths = [f":(literal){path}" for path in commit.lines if kind_of(path) is not FileKind.PROSE]
        return self._log("%B", "--no-merges", "--reverse", f"{commit.parents[0]}..{commit.id}", "--", *paths)

    def read(self, commit: str, paths: Sequence[str]) -> dict[str, File | None]:
        """Those paths as a checkout of the commit has them. None for one that it lacks."""
        return read_as_checked_out(self.folder, commit, paths)

    def read_submodules(self, commit: str, folders: Collection[str]) -> dict[str, File]:
        """The files of those folders that are submodules, by their paths in the repository."""
        checkouts = Checkout(self.folder, commit).with_submodules()
        wanted = (each for each in checkouts if each.prefix and within(each.prefix.rstrip("/"), folders))
        return {each.prefix + path: file for each in wanted for path, file in each.read(each.paths).items()}

    def tree_of(self, commit: str) -> str:
        return self._git("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def version_at(self, commit: str) -> str:
        """The version of the last release. A snapshot has no tags, so a build could not get it from git."""
        described = self._git("describe", "--tags", "--always", "--abbrev=0", commit).decode(errors="replace")
        return found[0] if (found := re.search(r"\d+(\.\d+)+", described)) else "0.1"

    def _log(self, form: str, *arguments: str) -> list[str]:
        output = self._git("log", "-z", "--no-show-signature", "--encoding=UTF-8", f"--format={form}", *arguments)
        return output.decode(errors="replace").replace("\r\n", "\n").split("\0")[:-1]

    def _git(self, *arguments: str) -> bytes:
        return users_git(self.folder, *arguments)
