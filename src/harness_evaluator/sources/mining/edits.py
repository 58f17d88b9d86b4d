"""What a commit did to one file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from harness_evaluator.sandbox import File
from harness_evaluator.sources.mining.outline import Definition, Outline
from harness_evaluator.sources.mining.syntax import OTHER, Construct, syntax_of
from harness_evaluator.tasks.diffs import Files

MAX_READ_BYTES = 2**20
"""A larger file is carried over whole, but tells the prompt nothing."""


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
        old, new = ([line.strip() for line in lines] for lines in (text_of(self.before).split("\n"), self.lines))
        changes = (change for change in SequenceMatcher(None, old, new).get_opcodes() if change[0] != "equal")
        return [number for *_, start, end in changes for number in range(start, end) if new[number]]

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


def text_of(file: File | None) -> str:
    if not file or len(file.content) > MAX_READ_BYTES or b"\0" in file.content:
        return ""
    return file.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def files_of(edits: Iterable[FileEdit]) -> Files:
    return {edit.path: edit.after for edit in edits}


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _squeezed(code: str) -> str:
    return re.sub(r"""[\s,;'"]""", "", code)
