"""A git diff as edits, so that it can be replayed through tools that do not take diffs."""

import re
import shlex
from dataclasses import dataclass

from harness_evaluator.diffs import Hunk, split_files, split_hunks

_PLAIN_HEADER = re.compile(
    r"(diff --git .*\n)?(new file mode 100644\n)?(index .*\n)?"
    r"--- (a/(?P<old>.+?)|/dev/null)\t?\n\+\+\+ b/(?P<new>.+?)\t?\n"
)


@dataclass(frozen=True, slots=True)
class FileChange:
    """A new text file, or edits to one."""

    path: str
    is_new: bool
    header: str
    hunks: tuple[Hunk, ...]

    @property
    def diff(self) -> str:
        return self.header + "".join(hunk.text for hunk in self.hunks)


def split(diff: str) -> tuple[list[FileChange], str]:
    """The changes that any editing tool can make, and a diff of the rest: renames, deletions, modes, binary files."""
    changes, rest = [], []
    for section in filter(str.strip, split_files(diff if diff.endswith("\n") else f"{diff}\n")):
        header, hunks = split_hunks(section)
        names = _PLAIN_HEADER.fullmatch(header)
        # Editing tools may change line endings, and need some old text to find their place.
        awkward = "\r" in section or "\n\\" in section or section.count("\n+++ ") > 1
        if names and hunks and not awkward:
            change = FileChange(names["new"], names["old"] is None, header, hunks)
            if change.is_new or (names["old"] == change.path and all(hunk.before for hunk in change.hunks)):
                changes.append(change)
                continue
        rest.append(section)
    return changes, "".join(rest)


def as_command(diff: str) -> str:
    return f"printf %s {shlex.quote(diff)} | git apply --whitespace=nowarn -"


def as_patch(change: FileChange) -> str:
    """In the format of OpenAI's `apply_patch` tool."""
    lines = ["*** Begin Patch", f"*** {'Add' if change.is_new else 'Update'} File: {change.path}"]
    for hunk in change.hunks:
        lines += hunk.lines if change.is_new else ["@@", *hunk.lines]
    return "\n".join([*lines, "*** End Patch\n"])
