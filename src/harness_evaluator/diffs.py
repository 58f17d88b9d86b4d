"""Reading a unified diff: its files, its hunks, and what each line is."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

_GIT_HEADER = "diff --git "
_FILE_START = re.compile(rf"^(?={_GIT_HEADER})", re.MULTILINE)
_HUNK_START = re.compile(r"^(?=@@ -\d)", re.MULTILINE)
_HUNK_HEADER = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NEW_PATH = re.compile(r"\+\+\+ b/(.+?)\t?\r?")


class LineKind(StrEnum):
    FILE = "file"
    """The `diff --git` line."""
    HUNK = "hunk"
    """The `@@` line."""
    ADDED = "added"
    REMOVED = "removed"
    CONTEXT = "context"
    OTHER = "other"
    """Outside any hunk: the rest of a file's header, binary data, or the text of a mail."""


_KINDS = {"+": LineKind.ADDED, "-": LineKind.REMOVED} | dict.fromkeys(("", " ", "\r", "\\"), LineKind.CONTEXT)


class DiffLine(NamedTuple):
    kind: LineKind
    text: str
    """With its mark, and without its newline."""
    counted: bool = False
    """It is within the number of lines that its hunk's header gives."""


@dataclass(frozen=True, slots=True)
class Hunk:
    text: str

    @property
    def start(self) -> int:
        """The number of its first line in the old file."""
        return int(re.findall(r"\d+", self.text[:40])[0])

    @property
    def end(self) -> int:
        return self.start + self.before.count("\n") - 1

    @property
    def lines(self) -> list[str]:
        """Each with its mark. Editors strip the mark from a blank line of context."""
        return [line or " " for line in self.text.removesuffix("\n").split("\n")[1:]]

    @property
    def before(self) -> str:
        return "".join(f"{line[1:]}\n" for line in self.lines if line[0] != "+")

    @property
    def after(self) -> str:
        return "".join(f"{line[1:]}\n" for line in self.lines if line[0] != "-")


@dataclass(slots=True)
class FileDiff:
    """The lines that a diff changes in one text file."""

    path: str
    is_new: bool
    is_deleted: bool
    lines: list[DiffLine] = field(default_factory=list)
    """Those of its hunks, with their headers."""

    @property
    def added(self) -> list[str]:
        return [line.text[1:] for line in self.lines if line.kind is LineKind.ADDED]

    @property
    def removed(self) -> list[str]:
        return [line.text[1:] for line in self.lines if line.kind is LineKind.REMOVED]

    @property
    def size(self) -> int:
        """Lines added and removed, but for blank ones."""
        return sum(bool(line.strip()) for line in (*self.added, *self.removed))


def split_files(diff: str) -> list[str]:
    """The part of each file, from its `diff --git` line. Any text before the first is a part too."""
    return [part for part in _FILE_START.split(diff) if part]


def split_hunks(part: str) -> tuple[str, tuple[Hunk, ...]]:
    """The header and the hunks of one file's part."""
    header, *hunks = _HUNK_START.split(part)
    return header, tuple(map(Hunk, hunks))


def diff_lines(diff: str) -> Iterator[DiffLine]:
    """A diff that was typed by hand often miscounts, so a hunk goes on for as long as its lines have a mark."""
    old = new = 0
    in_hunk = False
    for line, following in pairwise([*diff.removesuffix("\n").split("\n"), ""] if diff else ()):
        if line.startswith(_GIT_HEADER):
            old, new, in_hunk = 0, 0, False
            yield DiffLine(LineKind.FILE, line)
        elif header := _HUNK_HEADER.match(line):
            old, new, in_hunk = int(header[1] or 1), int(header[2] or 1), True
            yield DiffLine(LineKind.HUNK, line)
        elif old > 0 or new > 0:
            old -= line[:1] not in ("+", "\\")
            new -= line[:1] not in ("-", "\\")
            yield DiffLine(_KINDS.get(line[:1], LineKind.CONTEXT), line, counted=True)
        else:
            is_signature = line.rstrip() == "--"
            is_next_file = line.startswith("--- ") and following.startswith("+++ ")
            in_hunk = in_hunk and line[:1] in _KINDS and not (is_signature or is_next_file)
            yield DiffLine(_KINDS[line[:1]] if in_hunk else LineKind.OTHER, line)


def added_lines(diff: str) -> list[str]:
    return [line.text[1:] for line in diff_lines(diff) if line.kind is LineKind.ADDED]


def file_diffs(diff: str) -> list[FileDiff]:
    """Files that are binary, empty or only renamed have no lines, and are left out."""
    files: list[FileDiff] = []
    old = ""
    for line in diff_lines(diff):
        if line.kind is LineKind.OTHER and line.text.startswith("--- "):
            old = _header_path(line.text)
        elif line.kind is LineKind.OTHER and line.text.startswith("+++ "):
            new = _header_path(line.text)
            files.append(FileDiff(new or old, is_new=not old, is_deleted=not new))
        elif files and line.kind not in (LineKind.OTHER, LineKind.FILE):
            files[-1].lines.append(line)
    return files


def _header_path(line: str) -> str:
    """Empty for the side on which the file does not exist."""
    name = line[4:].partition("\t")[0].rstrip("\r")
    return "" if name == "/dev/null" else re.sub(r"^[ab]/", "", _unquoted(name.encode(errors="replace")))


def _unquoted(name: bytes) -> str:
    """Git quotes a name that is not plain ASCII."""
    with suppress(UnicodeError):
        name = name[1:-1].decode("unicode_escape").encode("latin-1") if name.startswith(b'"') else name
    return os.fsdecode(name)


def undercounts(diff: str) -> bool:
    """Whether a hunk has more changes than its header says. `git apply` would silently drop them."""
    return any(line.kind in (LineKind.ADDED, LineKind.REMOVED) and not line.counted for line in diff_lines(diff))


def written_paths(diff: str) -> list[str]:
    """The text files that the diff adds or edits, but for those whose paths git has quoted."""
    headers = (line.text for line in diff_lines(diff) if line.kind is LineKind.OTHER)
    return [found[1] for found in map(_NEW_PATH.fullmatch, headers) if found]


def sizes_in(diff: str) -> Counter[str]:
    """The bytes that each path takes in a diff that git wrote. A rename is counted for neither of its paths."""
    sizes = Counter[str]()
    for part in map(str.encode, split_files(diff)):
        both = part[len(_GIT_HEADER) : part.index(b"\n")]
        old, new = both[: len(both) // 2], both[len(both) // 2 + 1 :]
        if old.replace(b"a/", b"b/", 1) == new:
            sizes[_unquoted(new).removeprefix("b/")] += len(part)
    return sizes
