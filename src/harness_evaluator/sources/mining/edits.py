"""What a commit did to one file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from harness_evaluator.sandbox import File
from harness_evaluator.sandbox.cache import draft_folder
from harness_evaluator.source_code.outline import Definition, Outline
from harness_evaluator.source_code.syntax import OTHER, Construct, syntax_of
from harness_evaluator.source_code.text import text_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.git import git

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))?", re.MULTILINE)


@dataclass(frozen=True)
class FileEdit:
    path: str
    before: File | None
    after: File | None

    @property
    def is_code(self) -> bool:
        return syntax_of(self.path) is not None

    @cached_property
    def old(self) -> Outline:
        return self._outline(self.before)

    @cached_property
    def new(self) -> Outline:
        return self._outline(self.after)

    @cached_property
    def lines(self) -> list[str]:
        return text_of(self.after).split("\n")

    @cached_property
    def added(self) -> list[int]:
        """The numbers of the lines that are new, and not blank."""
        with draft_folder() as folder:  # difflib takes quadratic time
            for name, file in (("old", self.before), ("new", self.after)):
                (folder / name).write_bytes(f"{text_of(file)}\n".encode())
            diff = git(folder, "diff", "--no-index", "--unified=0", "--ignore-all-space", "old", "new", ok=(0, 1))
        hunks = (range(int(start) - 1, int(start) - 1 + int(size or 1)) for start, size in _HUNK.findall(diff))
        return [number for hunk in hunks for number in hunk if self.lines[number].strip()]

    @cached_property
    def added_code(self) -> str:
        """Those lines, without comments."""
        return "\n".join((self.new.code if self.is_code else self.lines)[number] for number in self.added)

    @cached_property
    def changed(self) -> list[Definition]:
        """The definitions that are new, or differ in more than layout and comments."""
        known = {(each.full_name, _squeezed(each.text)) for each in self.old.definitions}
        return [each for each in self.new.definitions if (each.full_name, _squeezed(each.text)) not in known]

    @property
    def tests(self) -> list[Definition]:
        return [each for each in self.new.definitions if each.construct is Construct.TEST]

    @property
    def changes_a_test(self) -> bool:
        """Or a table that one may read."""
        return any(each.construct in (Construct.TEST, Construct.VALUE) for each in self.changed)

    def _outline(self, file: File | None) -> Outline:
        return Outline(syntax_of(self.path) or OTHER, text_of(file) if self.is_code else "")


def files_of(edits: Iterable[FileEdit]) -> Files:
    return {edit.path: edit.after for edit in edits}


def _squeezed(code: str) -> str:
    return re.sub(r"""[\s,;'"]""", "", code)
