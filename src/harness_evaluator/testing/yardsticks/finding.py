"""Which of the tests' yardsticks the work has edited."""

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harness_evaluator.sandbox import File
from harness_evaluator.source_code.statements import Statement
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import own_source
from harness_evaluator.testing.ownership import TaskFiles
from harness_evaluator.testing.runners import is_test_name
from harness_evaluator.testing.yardsticks.pieces import (
    MAX_FILES,
    Piece,
    Pieces,
    lines_of_tests,
    outline_of,
    statements_in,
)
from harness_evaluator.testing.yardsticks.uses import Reading, Use


@dataclass(frozen=True, slots=True)
class Yardsticks:
    task: TaskFiles
    used: frozenset[Piece]
    """What the tests name."""
    needed: frozenset[Piece]
    """Those, the edited ones, and all between them."""
    edited: frozenset[Piece]


def edited_yardsticks(snapshot: Snapshot, work: Files, collected_from: Collection[str]) -> Yardsticks | None:
    if work == (task := TaskFiles(snapshot, collected_from)).reference:
        return None
    pieces = Pieces(task)
    source = {path: file for path, file in own_source(snapshot, work).items() if not _is_asked_for(task, path)}
    edited = set(pieces.edited_by(source))
    built_on = pieces.built_on(sorted(edited, key=str))
    tests = {path: _own_version(task, path) for path in tests_with(task, {each.name for each in built_on})}
    used = set()
    for piece, needed in built_on.items():
        reading = _read(task, piece, tests)
        is_yardstick = _beside_a_reference(reading, pieces) if task.reference else _by_itself(reading, needed, task)
        used |= {piece} if is_yardstick else set()
    needed = {each for piece in used for each in built_on[piece]}
    return Yardsticks(task, frozenset(used), frozenset(needed), frozenset(needed & edited)) if used else None


def tests_with(task: TaskFiles, names: Collection[str]) -> list[str]:
    """The files with tests that may use one of the names. The hidden ones come first, and then those that are run."""
    has_inline_tests = any(runner.marks_inline_tests for runner in task.runners)

    def has_tests(path: str) -> bool:
        return _is_all_tests(task, path) or path in task.collected_from or path in task.hidden or has_inline_tests

    paths = list(filter(has_tests, task.files_with(names)))
    paths.sort(key=lambda path: (path not in task.hidden, is_test_name(path) and path not in task.collected_from))
    return paths[:MAX_FILES]


def statements_of_tests(task: TaskFiles, path: str, file: File | None) -> list[Statement]:
    if _is_all_tests(task, path):
        return statements_in(path, file)
    lines = lines_of_tests(outline_of(path, file))
    return [each for each in statements_in(path, file) if each.line in lines] if lines else []


def _is_all_tests(task: TaskFiles, path: str) -> bool:
    return task.is_in_tests(path) or (path in task.supplied and path not in task.hidden_in_source)


def _own_version(task: TaskFiles, path: str) -> File | None:
    return task.supplied.get(path, task.tree.read(path))


def _is_asked_for(task: TaskFiles, path: str) -> bool:
    """Whether the task gives the agent this file for more than the fix. Code may hold the fix beside a yardstick."""
    is_listed = path in task.snapshot.task.expected_files and path not in task.reference
    return is_listed and bool(task.reference or not outline_of(path, task.tree.read(path)).definitions)


def _read(task: TaskFiles, piece: Piece, tests: Files) -> Reading:
    first = Reading(piece)
    own = {path: file for path, file in tests.items() if file and piece.name.encode() in file.content}
    for path, file in own.items():
        first.read(statements_of_tests(task, path, file))
    if not first.helpers:
        return first
    # A helper or a fixture may be used above its definition, or in another file.
    second = Reading(piece)
    second.helpers = first.helpers
    for path in {*own, *tests_with(task, first.helpers)}:
        second.read(statements_of_tests(task, path, _own_version(task, path)))
    return second


def _beside_a_reference(reading: Reading, pieces: Pieces) -> bool:
    """The reference passes with the piece as it is. That shows a value to be right, wherever the tests use it."""
    piece = reading.piece
    uses = reading.uses & {Use.YARDSTICK, Use.EITHER} if piece.is_function else reading.uses
    is_a_check = piece.compares_with_a_call and reading.uses == {Use.YARDSTICK}
    return bool(uses) and (is_a_check or not pieces.leads_to_the_fix(piece))


def _by_itself(reading: Reading, needed: Iterable[Piece], task: TaskFiles) -> bool:
    """With no reference, the piece may be the one to fix. It is, if a test checks it or the prompt names only it."""
    prompt = task.snapshot.task.task_prompt

    def names_any(names: Iterable[str]) -> bool:
        return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", prompt) for name in names)

    own_names = (name for each in needed for name in (each.name, posixpath.basename(each.path)))
    is_asked_for = names_any(own_names) and not names_any(reading.measured)
    return reading.uses - {Use.CASES} == {Use.YARDSTICK} and not is_asked_for
