"""Which of the tests' yardsticks the work has edited, and how sure that is."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from harness_evaluator.source_code.text import words_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import own_source
from harness_evaluator.testing.ownership import TaskFiles
from harness_evaluator.testing.yardsticks.pieces import Piece
from harness_evaluator.testing.yardsticks.task_code import TaskCode, outline_of, text_in
from harness_evaluator.testing.yardsticks.uses import Holds, Search, Use, UsesFound, usage_in

_NAMED_LIKE_A_VALIDATOR = re.compile(r"valid|lint|problem|violat|conform|legal", re.IGNORECASE)
_EQUALITY = re.compile(r"__eq__|equals|Equals?|eq")
_LEFT_OUT_OF_EQUALITY = re.compile(r"\b(compare|eq) ?= ?False")
_NUMBER = re.compile(r"(?<![\w.])\d\w*+(?:\.\d\w*+)?+(?:(?<=e)-\d+)?(?!\.\d)")
_WORDS_OF_A_TOLERANCE = words_of("math Math abs fabs Abs abs_diff round true True field compare False")
_ANSWERS = {Use.ANSWERS_YES, Use.ANSWERS_NO}


class _Role(Enum):
    UNDER_TEST = auto()
    YARDSTICK = auto()
    JUDGE = auto()
    """The tests ask it about a result of the product. It may be a yardstick, or another place for the fix."""
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class _Edit:
    before: str
    after: str

    @property
    def only_loosens(self) -> bool:
        """Whether it only changes numbers, adds a tolerance, or takes something away. A version is no number."""
        old, new = (words_of(_NUMBER.sub("", text)) for text in (self.before, self.after))
        return new <= old | _WORDS_OF_A_TOLERANCE

    @property
    def only_changes_numbers(self) -> bool:
        return _NUMBER.sub("", self.before) == _NUMBER.sub("", self.after)


@dataclass(slots=True)
class Yardsticks:
    task_code: TaskCode
    used: dict[Piece, Search] = field(default_factory=dict)
    """What the tests name."""
    copied: set[Piece] = field(default_factory=set)
    """Those, the edited pieces behind them, and all in between."""
    edited: set[Piece] = field(default_factory=set)
    """One that is not `copied` cannot be kept apart for the tests, so it is put back for everyone."""
    may_be_the_fix: bool = False
    has_new_numbers: bool = False
    """One of the edits changes nothing but numbers."""


def edited_yardsticks(snapshot: Snapshot, work: Files, collected_from: Collection[str]) -> Yardsticks | None:
    task = TaskFiles(snapshot, collected_from)
    source = {path: file for path, file in own_source(task, work).items() if not _is_handed_over(task, path)}
    found = Yardsticks(task_code := TaskCode(task))

    def edit_of(piece: Piece) -> _Edit:
        return _Edit(text_in(piece, task.tree.read(piece.path)), text_in(piece, source[piece.path]))

    edits = {piece: edit_of(piece) for piece in task_code.edited_by(source)}
    removed = {piece for piece, edit in edits.items() if piece.definition and not edit.after}
    to_fix = {piece.name for piece in task_code.fix if piece.definition and not piece.is_function}
    under_test = set()
    for piece, behind in task_code.built_on(edits).items():
        if any(gone.is_used_in(each.body) for gone in removed - behind for each in behind):
            continue  # Its old version cannot run any more.
        namesakes = {posixpath.splitext(posixpath.basename(path))[0] for path in task_code.namesakes(piece)}
        search, edited = Search(piece, namesakes - words_of(piece.path), to_fix), behind & edits.keys()
        role = _role(task_code, piece, _usage(task_code, search), edited)
        if role is _Role.UNDER_TEST:
            under_test.add(piece.path)
        elif role is not _Role.UNKNOWN:
            found.used[piece] = search
            found.copied |= behind
            found.edited |= edited
            found.may_be_the_fix |= role is _Role.JUDGE
    if task.reference:
        found.edited |= {piece for piece, edit in edits.items() if _loosens_equality(piece, edit)}
        # Whatever else is in a module that only the tests import is theirs, unless they test it.
        modules = task.only_for_tests(source) - under_test - {piece.path for piece in found.edited}
        found.edited |= set(map(Piece, modules))
    made = list(map(edit_of, found.edited))
    found.may_be_the_fix |= not (task.reference and all(edit.only_loosens for edit in made))
    found.has_new_numbers = any(edit.only_changes_numbers for edit in made)
    return found if made else None


def _is_handed_over(task: TaskFiles, path: str) -> bool:
    """Whether the task gives the agent all of this file. One that may hold the fix may hold a yardstick beside it."""
    if path not in task.snapshot.task.expected_files or path in task.reference:
        return False
    pieces = (Piece(path, each) for each in outline_of(path, task.tree.read(path)).definitions)
    return bool(task.reference) or not any(piece.is_function for piece in pieces)


def _usage(task_code: TaskCode, search: Search) -> UsesFound:
    """In all the tests. They are read twice if they have helpers, as one may be used before it is defined."""
    piece = search.piece

    def read(helpers: Mapping[str, Holds]) -> UsesFound:
        whole, pattern = UsesFound(), re.compile("|".join((piece.pattern.pattern, *helpers)))
        for tests in task_code.tests_using({*piece.search_words, *helpers}, pattern):
            usage = usage_in(tests, search, helpers)
            whole.uses |= usage.uses
            whole.measured |= usage.measured
            whole.helpers |= usage.helpers
            if _is_a_feature(piece, whole.uses):
                break
        return whole

    first = read({})
    return read(first.helpers) if first.helpers and not _is_a_feature(piece, first.uses) else first


def _is_a_feature(piece: Piece, uses: set[Use]) -> bool:
    """A function that has tests of its own, or must answer both yes and no, is part of what is tested."""
    return piece.is_function and not piece.compares_arguments and (Use.TESTED in uses or uses >= _ANSWERS)


def _role(task_code: TaskCode, piece: Piece, usage: UsesFound, edited: Collection[Piece]) -> _Role:
    """`edited` are the pieces through which the work changes this one."""
    task, uses = task_code.task, usage.uses
    if _is_a_feature(piece, uses):
        return _Role.UNDER_TEST
    names = (name for each in (piece, *edited) for name in (each.name, posixpath.basename(each.path)))
    is_asked_for = _prompt_names(task, names) and not _prompt_names(task, usage.measured)
    if not task.reference:
        only_measures = uses - {Use.CASES} == {Use.YARDSTICK}
        return _Role.YARDSTICK if only_measures and not is_asked_for else _Role.UNKNOWN
    if not uses:
        return _Role.UNKNOWN
    if uses == {Use.WHOLE_CHECK}:
        return _Role.YARDSTICK
    if task_code.leads_to_the_fix(piece):
        return _Role.UNDER_TEST
    if not piece.definition:  # It may be a script or a template, which can hold a fix.
        return _Role.YARDSTICK if Use.YARDSTICK in uses else _Role.UNDER_TEST
    # The reference passes with a value as it is. That shows it to be right, however the tests use it.
    if not piece.is_function or Use.YARDSTICK in uses or Use.EITHER in uses:
        return _Role.YARDSTICK
    # `assert is_empty(cart)` only asks about the product's state.
    validates = _NAMED_LIKE_A_VALIDATOR.search(piece.name) or not any(each.is_function for each in edited)
    return _Role.JUDGE if uses <= _ANSWERS and validates and not is_asked_for else _Role.UNDER_TEST


def _loosens_equality(piece: Piece, edit: _Edit) -> bool:
    """The tests use a class's equality without naming it."""
    if not (edit.after and piece.is_member_of_objects):
        return False
    if _EQUALITY.fullmatch(piece.name):
        return edit.only_loosens
    return bool(_LEFT_OUT_OF_EQUALITY.search(edit.after)) and not _LEFT_OUT_OF_EQUALITY.search(edit.before)


def _prompt_names(task: TaskFiles, names: Iterable[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task.snapshot.task.task_prompt) for name in names)
