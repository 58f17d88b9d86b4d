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
from harness_evaluator.testing.yardsticks.project import Project, outline_of, versions_of
from harness_evaluator.testing.yardsticks.uses import Holds, Search, Usage, Use, usage_in

_NAMED_LIKE_A_VALIDATOR = re.compile(r"valid|lint|problem|violat|conform|legal", re.IGNORECASE)
_EQUALITY = re.compile(r"__eq__|equals|Equals?|eq")
_LEFT_OUT_OF_EQUALITY = re.compile(r"\b(compare|eq) ?= ?False")
_WORD_OF_A_TOLERANCE = re.compile(r"\d\w*|[Mm]ath|f?[Aa]bs|abs_diff|round|[Tt]rue")
_ANSWERS = {Use.ANSWERS_YES, Use.ANSWERS_NO}


class _Finding(Enum):
    UNDER_TEST = auto()
    YARDSTICK = auto()
    UNCLEAR = auto()
    """The tests measure with it, but a right fix may change it too."""
    NEITHER = auto()


@dataclass(slots=True)
class Yardsticks:
    project: Project
    used: dict[Piece, Search] = field(default_factory=dict)
    """What the tests name."""
    copied: set[Piece] = field(default_factory=set)
    """Those, the edited pieces behind them, and all in between."""
    edited: set[Piece] = field(default_factory=set)
    """One that is not `copied` cannot be kept apart for the tests, so it is put back for everyone."""
    may_be_the_fix: bool = False


def edited_yardsticks(snapshot: Snapshot, work: Files, collected_from: Collection[str]) -> Yardsticks | None:
    task = TaskFiles(snapshot, collected_from)
    source = {path: file for path, file in own_source(task, work).items() if not _is_handed_over(task, path)}
    found = Yardsticks(project := Project(task))
    edits = {piece: _text_in(source, piece) for piece in project.edited_by(source)}
    to_fix = {piece.name for piece in project.fix if piece.definition and not piece.is_function}
    under_test = set()
    for piece, behind in project.built_on(edits).items():
        namesakes = {posixpath.splitext(posixpath.basename(path))[0] for path in project.namesakes(piece)}
        search = Search(piece, namesakes - words_of(piece.path), to_fix)
        own_edits = {each: edits[each] for each in behind & edits.keys()}
        finding = _finding(project, piece, _usage(project, search), own_edits)
        if finding is _Finding.UNDER_TEST:
            under_test.add(piece.path)
        elif finding is not _Finding.NEITHER:
            found.used[piece] = search
            found.copied |= behind
            found.edited |= own_edits.keys()
            found.may_be_the_fix |= finding is _Finding.UNCLEAR
    if task.reference:
        found.edited |= {piece for piece, text in edits.items() if _loosens_equality(piece, text)}
        # Whatever else is in a module that only the tests import is theirs, unless they test it.
        modules = task.only_for_tests(source) - under_test - {piece.path for piece in found.edited}
        found.edited |= set(map(Piece, modules))
    return found if found.edited else None


def _is_handed_over(task: TaskFiles, path: str) -> bool:
    """Whether the task gives the agent all of this file. Code that holds the fix may hold a yardstick too."""
    is_listed = path in task.snapshot.task.expected_files and path not in task.reference
    return is_listed and bool(task.reference or not outline_of(path, task.tree.read(path)).definitions)


def _text_in(work: Files, piece: Piece) -> str:
    versions = versions_of(piece.definition, outline_of(piece.path, work[piece.path])) if piece.definition else ()
    return "\n".join(each.text for each in versions)


def _usage(project: Project, search: Search) -> Usage:
    """In all the tests. They are read twice if they have helpers, as one may be used before it is defined."""
    piece = search.piece

    def read(helpers: Mapping[str, Holds]) -> Usage:
        whole, pattern = Usage(), re.compile("|".join((piece.pattern.pattern, *helpers)))
        for tests in project.tests_using({*piece.search_words, *helpers}, pattern):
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


def _finding(project: Project, piece: Piece, usage: Usage, edits: Mapping[Piece, str]) -> _Finding:
    """`edits` are those through which the work changes the piece, each with its new text."""
    task, uses = project.task, usage.uses
    if _is_a_feature(piece, uses):
        return _Finding.UNDER_TEST
    names = (name for each in (piece, *edits) for name in (each.name, posixpath.basename(each.path)))
    is_asked_for = _prompt_names(task, names) and not _prompt_names(task, usage.measured)
    if not task.reference:
        is_all_that_is_tested = piece.compares_with_a_call and not usage.measured
        only_measures = uses - {Use.CASES} == {Use.YARDSTICK} and not is_all_that_is_tested
        return _Finding.UNCLEAR if only_measures and not is_asked_for else _Finding.NEITHER
    checks_by_itself = piece.compares_with_a_call and uses == {Use.YARDSTICK}
    if not uses:
        return _Finding.NEITHER
    if not checks_by_itself and project.leads_to_the_fix(piece):
        return _Finding.UNDER_TEST
    # The reference passes with a value as it is. That shows it to be right, however the tests use it.
    if not piece.is_function or Use.YARDSTICK in uses or Use.EITHER in uses:
        adds_logic = any(each.is_function and not _only_loosens(each, text) for each, text in edits.items())
        return _Finding.UNCLEAR if adds_logic else _Finding.YARDSTICK
    # `assert is_empty(cart)` asks about the product's state, and the fix may be in either.
    validates = _NAMED_LIKE_A_VALIDATOR.search(piece.name) or not any(each.is_function for each in edits)
    return _Finding.UNCLEAR if uses <= _ANSWERS and validates and not is_asked_for else _Finding.UNDER_TEST


def _only_loosens(function: Piece, new_text: str) -> bool:
    """Whether the edit only changes numbers, adds a tolerance, or takes something away."""
    return all(map(_WORD_OF_A_TOLERANCE.fullmatch, words_of(new_text) - words_of(function.text)))


def _loosens_equality(piece: Piece, new_text: str) -> bool:
    """The tests use a class's equality without naming it."""
    if not (new_text and piece.is_member_of_objects):
        return False
    if _EQUALITY.fullmatch(piece.name):
        return _only_loosens(piece, new_text)
    return bool(_LEFT_OUT_OF_EQUALITY.search(new_text)) and not _LEFT_OUT_OF_EQUALITY.search(piece.text)


def _prompt_names(task: TaskFiles, names: Iterable[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task.snapshot.task.task_prompt) for name in names)
