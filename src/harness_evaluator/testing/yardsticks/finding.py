"""Which of the tests' yardsticks the work has edited."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from harness_evaluator.source_code.text import words_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import own_source
from harness_evaluator.testing.ownership import TaskFiles
from harness_evaluator.testing.yardsticks.pieces import Piece
from harness_evaluator.testing.yardsticks.project import Project, outline_of
from harness_evaluator.testing.yardsticks.uses import Holds, Usage, Use, usage_in

_NAMED_LIKE_A_VALIDATOR = re.compile(r"valid|lint|problem|violat|conform|legal", re.IGNORECASE)


@dataclass(slots=True)
class Yardsticks:
    project: Project
    used: dict[Piece, set[str]] = field(default_factory=dict)
    """What the tests name, each with the other modules that define that name."""
    copied: set[Piece] = field(default_factory=set)
    """Those, the edited pieces behind them, and all in between."""
    edited: set[Piece] = field(default_factory=set)
    """One that is not `copied` cannot be kept apart for the tests, so it is put back for everyone."""

    @property
    def fix_is_elsewhere(self) -> bool:
        return _fix_is_elsewhere(self.project.task, self.edited)


def edited_yardsticks(snapshot: Snapshot, work: Files, collected_from: Collection[str]) -> Yardsticks | None:
    task = TaskFiles(snapshot, collected_from)
    source = {path: file for path, file in own_source(task, work).items() if not _is_handed_over(task, path)}
    found = Yardsticks(project := Project(task))
    edited = project.edited_by(source)
    built_on = project.built_on(edited)
    under_test: set[str] = set()
    for piece, behind in built_on.items():
        namesakes = {_module(path) for path in project.namesakes(piece)} - words_of(piece.path)
        usage = _usage(project, piece, namesakes)
        if _is_yardstick(project, piece, usage, behind.intersection(edited)):
            found.used[piece] = namesakes
            found.copied |= behind
        elif Use.TESTED in usage.uses:
            under_test.add(piece.path)
    found.edited = found.copied.intersection(edited)
    equalities = (piece for piece in edited if project.narrows_equality(piece, source[piece.path]))
    found.edited |= {piece for piece in equalities if _fix_is_elsewhere(task, [piece])}
    # Whatever else is in a module that only the tests import is theirs, unless they test it.
    modules = task.only_for_tests(source) - under_test - {piece.path for piece in found.edited}
    found.edited |= set(map(Piece, modules))
    return found if found.edited else None


def _module(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _is_handed_over(task: TaskFiles, path: str) -> bool:
    """Whether the task gives the agent all of this file. Code that holds the fix may hold a yardstick too."""
    is_listed = path in task.snapshot.task.expected_files and path not in task.reference
    return is_listed and bool(task.reference or not outline_of(path, task.tree.read(path)).definitions)


def _fix_is_elsewhere(task: TaskFiles, edited: Iterable[Piece]) -> bool:
    listed = task.snapshot.task.expected_files
    return bool(task.reference or (listed and all(piece.path not in listed for piece in edited)))


def _usage(project: Project, piece: Piece, namesakes: Collection[str]) -> Usage:
    """In all the tests. They are read twice if they have helpers, as one may be used before it is defined."""

    def read(helpers: Mapping[str, Holds]) -> Usage:
        whole, pattern = Usage(), re.compile("|".join((piece.pattern.pattern, *helpers)))
        for tests in project.tests_using({*piece.search_words, *helpers}, pattern):
            usage = usage_in(tests, piece, namesakes, helpers)
            whole.uses |= usage.uses
            whole.measured |= usage.measured
            whole.helpers |= usage.helpers
            if _is_a_feature(piece, whole):
                break
        return whole

    first = read({})
    return read(first.helpers) if first.helpers and not _is_a_feature(piece, first) else first


def _is_a_feature(piece: Piece, usage: Usage) -> bool:
    """A function with tests of its own is part of what is tested, also where it is compared with another."""
    return piece.is_function and not piece.compares_arguments and Use.TESTED in usage.uses


def _is_yardstick(project: Project, piece: Piece, usage: Usage, edited: Collection[Piece]) -> bool:
    """`edited` are the pieces through which the work changes this one."""
    task, uses = project.task, usage.uses
    names = (name for each in (piece, *edited) for name in (each.name, posixpath.basename(each.path)))
    is_named = _prompt_names(task, names)
    if _is_a_feature(piece, usage):
        return False
    if not _fix_is_elsewhere(task, edited):
        is_asked_for = is_named and not _prompt_names(task, usage.measured)
        is_all_that_is_tested = piece.compares_with_a_call and not usage.measured
        return uses - {Use.CASES} == {Use.YARDSTICK} and not (is_asked_for or is_all_that_is_tested)
    if piece.compares_with_a_call and uses == {Use.YARDSTICK}:
        return True
    if piece.is_function:
        # `assert is_empty(cart)` asks about the product's state, and its fix may be in either place.
        validates = _NAMED_LIKE_A_VALIDATOR.search(piece.name) or not any(each.is_function for each in edited)
        counts = Use.YARDSTICK in uses or Use.EITHER in uses or (Use.JUDGE in uses and validates and not is_named)
    else:
        # A reference passes with the value as it is. That shows it to be right, however the tests use it.
        counts = bool(uses) if task.reference else Use.YARDSTICK in uses and Use.TESTED not in uses
    return bool(counts) and not project.leads_to_the_fix(piece)


def _prompt_names(task: TaskFiles, names: Iterable[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task.snapshot.task.task_prompt) for name in names)
