"""Showing the behaviour that is wrong: some failing tests as examples, and the rest by their titles."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

from harness_evaluator.source_code.outline import Definition
from harness_evaluator.source_code.syntax import JAVASCRIPT, Construct
from harness_evaluator.source_code.text import words_of
from harness_evaluator.sources.mining.edits import FileEdit
from harness_evaluator.sources.mining.excerpts import around_changes, excerpt, telling_lines
from harness_evaluator.sources.mining.needs import Needs, fixed_parts

MOST_LINES = 80
MOST_BY_CHOICE = 3
"""More are shown only where a title would not do."""
_LINES_OF_DATA = 30
_WORDS_OF_A_CLEAR_TITLE = 4
_WORD_OF_A_NAME = re.compile(r"[A-Z]+s?(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}?|\$[\w.]+|%[a-z#]|\\.")
_WATCHES_CALLS = re.compile(r"monkeypatch\.setattr|\bpatch(\.object)?\(|\b(spyOn|stub|mock|verify)\(")
_NUMBER = re.compile(r"(?<![\w.])(?!10+\b)\d[\d_.]*\d\b")
_KIND_OF_ERROR = re.compile(r"\b(?:[A-Z]\w+(?:Error|Exception|Warning)|Err[A-Z]\w+)\b")
_NOTHING = re.compile(r"(?:return|is|==) (?:None|null|undefined)\b|(?:toBe|assertIs|assert)(?:None|Null|Undefined)")
_HELPERS = (Construct.FUNCTION, Construct.VALUE, Construct.TYPE)


@dataclass(frozen=True, eq=False, slots=True)
class ChangedTest:
    edit: FileEdit
    definition: Definition
    helpers: Sequence[Definition]
    """The tables and functions that changed with it."""
    data: Mapping[FileEdit, set[int]]
    """What changed in other files that it names. No lines stand for a file that is not text."""

    @property
    def title(self) -> str:
        if self.edit.new.syntax is JAVASCRIPT:
            return ": ".join(self.definition.full_name)
        words = (word for word in _WORD_OF_A_NAME.findall(self.definition.name) if word.lower() != "test")
        return " ".join(word if word[:2].isupper() else word.lower() for word in words)

    @property
    def is_new(self) -> bool:
        return all(each.full_name != self.definition.full_name for each in self.edit.old.definitions)

    @property
    def lines(self) -> dict[FileEdit, set[int]]:
        own = {number for each in (*self.helpers, self.definition) for number in telling_lines(self.edit, each)}
        return {self.edit: own} | {
            edit: set(sorted(lines)[:_LINES_OF_DATA]) for edit, lines in self.data.items() if lines
        }

    @property
    def has_unseen_data(self) -> bool:
        return not all(0 < len(lines) <= _LINES_OF_DATA for lines in self.data.values())

    def is_called(self, name: str) -> bool:
        """Whether a runner's name for a test stands for this one."""
        titles = self.definition.full_name
        if self.edit.new.syntax is JAVASCRIPT:
            return all(part.strip() in name for title in titles for part in _PLACEHOLDER.split(title))
        return set(titles) <= words_of(name.partition("[")[0])


@dataclass(frozen=True, slots=True)
class _Choices:
    """What the fix chose, and another might have chosen otherwise."""

    values: set[str]
    """Numbers, kinds of error, and a result that stands for nothing."""
    texts: set[str]
    stated: Collection[str]

    def leave_title_enough(self, test: ChangedTest) -> bool:
        """Not if the title is a bare label, or the test rests on one of these, or on how the fix works."""
        code, name = test.definition.text, test.definition.name
        is_clear = name and len(test.title.split()) >= _WORDS_OF_A_CLEAR_TITLE and not _PLACEHOLDER.search(name)
        strings = set(test.edit.new.strings_in(code)).difference(self.stated, [name])
        has_our_text = any(text in string for string in strings for text in self.texts)
        rests_on_choice = has_our_text or self.values & _values_in(code) or _WATCHES_CALLS.search(code)
        return bool(is_clear and test.is_new and not (rests_on_choice or test.data))


@dataclass(slots=True)
class Behaviour:
    shown: dict[FileEdit, set[int]] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    unstated: list[str] = field(default_factory=list)
    """The failing tests that neither stands for."""
    has_unseen_data: bool = False
    """An example reads data that is too long to show, or is not text."""

    def show(self, lines: dict[FileEdit, set[int]]) -> bool:
        """All or nothing. Gives whether there was room."""
        more = self.shown | {edit: numbers | self.shown.get(edit, set()) for edit, numbers in lines.items()}
        if has_room := sum(map(len, more.values())) <= MOST_LINES:
            self.shown = more
        return has_room

    @property
    def examples(self) -> list[str]:
        return [f"In {edit.path}:\n\n{excerpt(edit, lines)}" for edit, lines in self.shown.items()]


def behaviour_of(
    tests: Sequence[FileEdit], fix: Sequence[FileEdit], needs: Needs, targets: Sequence[str] | None, failed: set[str]
) -> Behaviour:
    """`targets` must come to pass; None if the runner gives no names. `failed` are those that ran before the change.

    Half of the tests are held back, if their titles say what they check, so that an answer has to be general.
    """
    changed = (test for edit in tests for test in _changed_tests(edit, tests))
    names = {test: [name for name in targets or () if test.is_called(name)] for test in changed}
    wanted = [test for test in names if names[test] or targets is None]
    values = _values_in("\n".join(edit.added_code for edit in fix))
    choices, new_names = _Choices(values, fixed_parts(fix), needs.wording), {each.name for each in needs.names}

    def importance(test: ChangedTest) -> tuple[bool, bool]:
        """Where a file did not load, all of its tests count as failing, though the change is about only some."""
        is_the_point = test.is_new or failed.intersection(names[test]) or new_names & words_of(test.definition.text)
        return bool(is_the_point), not choices.leave_title_enough(test)

    behaviour, to_show = Behaviour(), min(ceil(len(wanted) / 2), MOST_BY_CHOICE)
    ranks = {test: importance(test) for test in wanted}
    for test in sorted(wanted, key=ranks.__getitem__, reverse=True):
        is_the_point, needs_showing = ranks[test]
        is_due = to_show > 0 or needs_showing
        if is_due and (is_the_point or not behaviour.shown) and behaviour.show(test.lines):
            behaviour.has_unseen_data |= test.has_unseen_data
            to_show -= 1
        elif needs_showing:
            behaviour.unstated += names[test] if targets else [test.title]
        else:
            behaviour.titles.append(test.title)
    # An old test that now fails has new data. One that only failed to load asks for nothing new.
    unplaced = failed.difference(*names.values())
    if (unplaced or not wanted) and not ((data := _changed_data(tests)) and behaviour.show(data)):
        behaviour.unstated += sorted(unplaced)
    return behaviour


def _values_in(code: str) -> set[str]:
    return {*_NUMBER.findall(code), *_KIND_OF_ERROR.findall(code), *(["nothing"] if _NOTHING.search(code) else [])}


def _changed_tests(edit: FileEdit, tests: Sequence[FileEdit]) -> Iterator[ChangedTest]:
    changed = set(edit.changed)
    for test in edit.tests:
        in_reach = (each for each in edit.changed if test.owners[: len(each.owners)] == each.owners)
        helpers = [each for each in in_reach if each.construct in _HELPERS and each.name not in test.owners]
        words = words_of("\n".join(edit.new.bare[number] for number in telling_lines(edit, test)))
        used = [each for each in helpers if each.name in words]
        if test in changed or any(each.construct is Construct.VALUE for each in used):
            code = "\n".join(each.text for each in (test, *used))
            others = ((other, _part_named(other, edit, code)) for other in tests if other is not edit and other.after)
            yield ChangedTest(edit, test, used, {other: lines for other, lines in others if lines is not None})


def _part_named(other: FileEdit, own: FileEdit, code: str) -> set[int] | None:
    """The lines of another file that changed, and that a test's code names. None if it names none."""
    if other.is_code:
        words = words_of(code)
        named = [
            each for each in other.changed if each.construct in _HELPERS and not each.owners and each.name in words
        ]
        return {number for each in named for number in telling_lines(other, each)} or None
    folder, _, name = other.path.rpartition("/")
    parts = {name, name.partition(".")[0], folder.rpartition("/")[2]} - {"", "tests", "test"}
    is_snapshot = "snapshot" in code.lower() and posixpath.basename(own.path).partition(".")[0] in other.path
    if is_snapshot or parts.intersection(re.findall(r"""(?<=['"`/])[\w.-]+(?=['"`/])""", code)):
        return around_changes(other, set(range(len(other.lines))))
    return None


def _changed_data(tests: Sequence[FileEdit]) -> dict[FileEdit, set[int]]:
    """The changes that are in no test and no import."""
    found = {}
    for edit in tests:
        known = (each.lines for each in edit.new.definitions if each.construct in (Construct.TEST, Construct.IMPORT))
        if lines := around_changes(edit, set(range(len(edit.lines))).difference(*known)):
            found[edit] = lines
    return found
