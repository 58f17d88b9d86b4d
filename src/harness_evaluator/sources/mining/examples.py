"""Showing the behaviour that is wrong: some failing tests as examples, and the rest by their titles."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil
from textwrap import dedent

from harness_evaluator.sources.mining.edits import FileEdit, words_of
from harness_evaluator.sources.mining.outline import MAX_LINE, Definition
from harness_evaluator.sources.mining.syntax import JAVASCRIPT, Construct

MOST_LINES = 80
MOST_BY_CHOICE = 3
"""More are shown only where a title would not do."""
_SHOWN_WHOLE = 25
_CONTEXT = 3
_LAST_LINES = 10
"""Of a table of cases, the end shows what is done with each."""
_WORDS_OF_A_CLEAR_TITLE = 4
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|\$[\w.]+|%[a-z#]|\\.")
_WATCHES_CALLS = re.compile(r"monkeypatch\.setattr|\bpatch(\.object)?\(|\b(spyOn|stub|mock)\(|\bverify\(")
_NUMBER = re.compile(r"(?<![\w.])(?!10+\b)\d[\d_.]*\d\b")


@dataclass(frozen=True, slots=True)
class ChangedTest:
    """A test that the commit wrote or changed."""

    edit: FileEdit
    definition: Definition
    helpers: Sequence[Definition]
    """The tables and functions that changed with it."""

    @property
    def title(self) -> str:
        if self.edit.new.syntax is JAVASCRIPT:
            return ": ".join(self.definition.full_name)
        words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", self.definition.name)
        return " ".join(word if word.isupper() else word.lower() for word in words if word.lower() != "test")

    @property
    def lines(self) -> set[int]:
        return {number for each in (*self.helpers, self.definition) for number in _telling_lines(self.edit, each)}

    def is_called(self, name: str) -> bool:
        """Whether a runner's name for a test stands for this one."""
        if self.edit.new.syntax is JAVASCRIPT:
            return all(
                part.strip() in name for title in self.definition.full_name for part in _PLACEHOLDER.split(title)
            )
        return set(self.definition.full_name) <= words_of(name.partition("[")[0])

    def title_suffices(self, numbers_of_fix: Collection[str]) -> bool:
        """Not if it is a bare label, or the test rests on how the fix works, or on a number that it chose."""
        text, is_new = (
            self.definition.text,
            self.definition.full_name not in (t.full_name for t in self.edit.old.definitions),
        )
        is_clear = len(self.title.split()) >= _WORDS_OF_A_CLEAR_TITLE and not _PLACEHOLDER.search(self.title)
        rests_on_detail = _WATCHES_CALLS.search(text) or set(_NUMBER.findall(text)).intersection(numbers_of_fix)
        return is_new and is_clear and bool(self.definition.name) and not rests_on_detail


@dataclass(slots=True)
class Behaviour:
    shown: dict[FileEdit, set[int]] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    unstated: list[str] = field(default_factory=list)
    """The failing tests that neither stands for."""

    def has_room_for(self, edit: FileEdit, lines: set[int]) -> bool:
        return sum(map(len, self.shown.values())) + len(lines - self.shown.get(edit, set())) <= MOST_LINES

    def show(self, edit: FileEdit, lines: Iterable[int]) -> None:
        self.shown.setdefault(edit, set()).update(lines)

    @property
    def examples(self) -> list[str]:
        return [f"In {edit.path}:\n\n{_fenced(edit, sorted(lines))}" for edit, lines in self.shown.items()]


def behaviour_of(
    tests: Sequence[FileEdit], fix: Sequence[FileEdit], targets: Sequence[str] | None, failed: Collection[str]
) -> Behaviour:
    """`targets` must come to pass; None if the runner gives no names. `failed` are those that ran before the change.

    Half of the tests are held back, if their titles say what they check, so that an answer has to be general.
    """
    changed = [test for edit in tests for test in _changed_tests(edit)]
    names = {id(test): [name for name in targets or () if test.is_called(name)] for test in changed}
    wanted = [test for test in changed if names[id(test)] or targets is None]
    numbers = {number for edit in fix for number in _NUMBER.findall(edit.added_code)}
    behaviour, shown = Behaviour(), 0
    for test in sorted(wanted, key=lambda test: test.title_suffices(numbers)):
        may_be_held_back = test.title_suffices(numbers)
        has_enough = shown >= min(ceil(len(wanted) / 2), MOST_BY_CHOICE)
        if behaviour.has_room_for(test.edit, test.lines) and not (may_be_held_back and has_enough):
            behaviour.show(test.edit, test.lines)
            shown += 1
        elif may_be_held_back:
            behaviour.titles.append(test.title)
        else:
            behaviour.unstated += names[id(test)] or [test.title]
    # An old test that now fails has new data. One that only failed to load asks for nothing new.
    unplaced = set(failed).difference(*names.values())
    if (unplaced or not wanted) and not _show_data(behaviour, tests):
        behaviour.unstated += sorted(unplaced)
    return behaviour


def _changed_tests(edit: FileEdit) -> Iterator[ChangedTest]:
    changed = set(edit.changed)
    helpers = [each for each in edit.changed if each.construct in (Construct.FUNCTION, Construct.VALUE, Construct.TYPE)]
    for test in edit.tests:
        words, is_in_a_loop = words_of(test.text), not test.name or "${" in test.name
        used = [each for each in helpers if each.name in words or (is_in_a_loop and each.owners == test.owners)]
        # Not another class's attribute, nor the class that the test is in.
        used = [
            each for each in used if test.owners[: len(each.owners)] == each.owners and each.name not in test.owners
        ]
        if test in changed or any(each.construct is Construct.VALUE for each in used):
            yield ChangedTest(edit, test, used)


def _telling_lines(edit: FileEdit, definition: Definition) -> list[int]:
    """All of a short one. Of a long one, its start, what is new in it, and its end. Comments may tell the fix."""
    lines = [number for number in definition.lines if edit.new.code[number].strip()]
    if len(lines) <= _SHOWN_WHOLE:
        return lines
    return sorted(
        {
            *lines[:2],
            *_around(edit, set(lines)),
            *lines[-_LAST_LINES * (definition.construct is Construct.TEST) or -1 :],
        }
    )


def _around(edit: FileEdit, lines: set[int]) -> set[int]:
    """The new ones among these lines, with their neighbours."""
    added = lines.intersection(edit.added)
    return lines & {number + step for number in added for step in range(-_CONTEXT, _CONTEXT + 1)}


def _show_data(behaviour: Behaviour, tests: Sequence[FileEdit]) -> bool:
    """Show what changed outside any test. Gives whether there is such a change, and all of it fits."""
    changes = {}
    for edit in tests:
        known = (each for each in edit.new.definitions if each.construct in (Construct.TEST, Construct.IMPORT))
        outside = set(range(len(edit.lines))).difference(*(each.lines for each in known))
        if lines := _around(edit, outside) - behaviour.shown.get(edit, set()):
            changes[edit] = lines
    if not changes or sum(map(len, (*changes.values(), *behaviour.shown.values()))) > MOST_LINES:
        return False
    for edit, lines in changes.items():
        behaviour.show(edit, lines)
    return True


def _fenced(edit: FileEdit, numbers: Sequence[int]) -> str:
    source = edit.new.code if edit.is_code else edit.lines
    numbers = [number for number in numbers if source[number].strip()] or numbers
    lines = [source[numbers[0]]]
    for previous, number in pairwise(numbers):
        if any(line.strip() for line in source[previous + 1 : number]):
            lines.append(re.sub(r"\S.*", "...", source[number]))
        elif any(not line.strip() for line in edit.lines[previous + 1 : number]):
            lines.append("")
        lines.append(source[number])
    text = dedent("\n".join(line[:MAX_LINE].rstrip() for line in lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}\n{text}\n{fence}\n"
