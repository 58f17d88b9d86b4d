"""A repository's changes, newest first. It is only ever read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from harness_evaluator.errors import InputError
from harness_evaluator.sandbox import File
from harness_evaluator.tasks.git import GitError, list_blobs, names, read_blobs, users_git
from harness_evaluator.testing.runners import is_test_name

MAX_SOURCE_LINES = 500
MAX_FILES = 50
_MAX_MERGE_DEPTH = 4
_FOR_TESTS = re.compile(
    r"^(tests?|testing|specs?|e2e)/|(^|/)(tests|__tests__|__snapshots__|__mocks__|testdata)/"
    r"|(^|/)(conftest\.py|\.?pytest\.(ini|toml))$"
)
_PROSE = re.compile(
    r"^(docs?|\.[^/]+|changes|news)/|(^|/)(changelog[^/]*|newsfragments|release.?notes)/|^[^/]+\.(md|rst|adoc)$"
    r"|(^|/)(change(s|log)|history|news|release.?notes|authors|contributors|readme)(\.(md|rst|txt|adoc))?$",
    re.IGNORECASE,
)
_CODE = re.compile(
    r"\.(pyx?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|java|kt|scala|cs|php|swift|exs?|[ch](pp)?|cc|sh|sql|lua)$"
)


class FileKind(Enum):
    TEST = auto()
    PROSE = auto()
    """Changelogs, manuals and the settings of CI. They describe the change, and are no part of the task."""
    SOURCE = auto()


def kind_of(path: str) -> FileKind:
    if is_test_name(path) or _FOR_TESTS.search(path):
        return FileKind.TEST
    return FileKind.PROSE if _PROSE.search(path) else FileKind.SOURCE


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    date: str
    message: str
    lines: Mapping[str, int]
    """Added and removed, by path, against the first parent."""

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]

    def paths(self, kind: FileKind) -> list[str]:
        return [path for path in self.lines if kind_of(path) is kind]

    @property
    def too_large(self) -> bool:
        source = self.paths(FileKind.SOURCE)
        files = len(source) + len(self.paths(FileKind.TEST))
        return files > MAX_FILES or sum(self.lines[path] for path in source) > MAX_SOURCE_LINES

    @property
    def unsuitable(self) -> str | None:
        """Why it can make no task, as far as its paths and size show."""
        if not self.parents:
            return "has no parent: it is the first commit, or the clone is shallow"
        if not self.paths(FileKind.TEST):
            return "changes no tests"
        if not any(map(_CODE.search, self.paths(FileKind.SOURCE))):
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

    def commits(self, bounds: Sequence[str], tip: str = "HEAD", depth: int = 0) -> Iterator[Commit]:
        """A merge counts as one change. One that is too large, as a release's, is followed by its own commits."""
        for listed in self._git("rev-list", "--first-parent", "--parents", *bounds, tip, "--").decode().splitlines():
            own, *parents = listed.split()
            date, message = self._log("%cs%n%B", "-1", own)[0].split("\n", 1)
            counts = (
                self._git("diff-tree", "-r", "-z", "--no-renames", "--numstat", parents[0], own) if parents else b""
            )
            fields = (line.split("\t", 2) for line in names(counts))
            lines = {path: 0 if added == "-" else int(added) + int(removed) for added, removed, path in fields}
            yield (commit := Commit(own, tuple(parents), date, message, lines))
            if len(parents) > 1 and commit.too_large and depth < _MAX_MERGE_DEPTH:
                yield from self.commits([*bounds, f"^{parents[0]}"], parents[1], depth + 1)

    def merged_messages(self, commit: Commit) -> list[str]:
        """Of the commits that a merge brought in, and that change source or tests. The oldest is first."""
        if len(commit.parents) < 2:
            return []
        paths = [f":(literal){path}" for path in commit.lines if kind_of(path) is not FileKind.PROSE]
        return self._log("%B", "--no-merges", "--reverse", f"{commit.parents[0]}..{commit.id}", "--", *paths)

    def read(self, commit: str, paths: Sequence[str]) -> dict[str, File | None]:
        """Those paths as the commit has them. None for one that it lacks."""
        blobs = list_blobs(self.folder, commit)
        present = {path: blobs[path] for path in paths if path in blobs}
        return dict.fromkeys(paths) | dict(zip(present, read_blobs(self.folder, [*present.values()]), strict=True))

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
