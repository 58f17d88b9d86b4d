"""Changing the values in a task's tests, so that a right solution fails them. It works on text, in any language."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import make_diff, new_lines
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.ownership import TaskFiles

_DECLARATION = re.compile(rb"\s*(#|//|@|import\b)")
_BEFORE_A_NAME = re.compile(rb"\b(require|import|from|source|open|test|it|describe|suite|context|Run)\W{0,3}$")
_PATH = re.compile(rb"[\w$.{}*-]*(/[\w.{}*-]+)+|[\w-]+\.[a-z]{1,4}")
_RESULT = re.compile(rb"\b(pass|fail)(ed|ing)?\b|ok \d|<test")
_COUNTER = re.compile(rb"(?<![=!<>])= ?[01]\b")
_NUMBER = re.compile(rb"(?<![\w.$/\\{%&])(?<!\w-)(?<![\w)\]]\[)\d{1,9}(?![\w/>])")
_STRING = re.compile(rb"""(['"])((?:\\.|(?!\1)[^\\]){0,500})\1""")
_BOOLEAN = re.compile(rb"\b(true|false|True|False)\b")
_COMPARISON = re.compile(rb"(?<= )([=!]==?|-eq|-ne)(?= )")
_PAIRS = {b"true": b"false", b"True": b"False", b"==": b"!=", b"===": b"!==", b"-eq": b"-ne"}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}
_STEPS = (7, 29, 13, 41, 3)
"""Added to numbers in turn. They differ, so that an input and its result do not move together."""
_LONGEST_LINE = 2000


def mutated_patches(snapshot: Snapshot) -> list[str]:
    """A `test_patch` for each kind of value. It changes the hidden lines, or with none, the repository's tests."""
    tree, hidden = snapshot.tree, task_files(snapshot, "test_patch")
    tests = hidden or {path: tree.read(path) for path in TaskFiles(snapshot).tests_in_repository()}

    def patches(*mutations: Callable[[bytes], bytes]) -> list[str]:
        versions = (
            {path: _mutated(file, tree.read(path) if hidden else None, mutate) for path, file in tests.items()}
            for mutate in mutations
        )
        return [make_diff(tree, version) for version in versions if version != tests]

    # An object that equals everything fails a negated comparison too, so that is the last resort.
    return patches(_number_changer(), _change_strings, _flipper(_BOOLEAN)) or patches(_flipper(_COMPARISON))


def _mutated(file: File | None, before: File | None, mutate: Callable[[bytes], bytes]) -> File | None:
    if not file or file.symlink or b"\0" in file.content:
        return file
    new = {line for line in new_lines(before, file) if len(line) <= _LONGEST_LINE}
    lines = file.content.splitlines(keepends=True)
    return replace(file, content=b"".join(mutate(line) if line in new else line for line in lines))


def _number_changer() -> Callable[[bytes], bytes]:
    steps = cycle(_STEPS)

    def change(number: re.Match[bytes]) -> bytes:
        is_counter = _COUNTER.search(number.string, max(number.start() - 2, 0), number.end())
        return number[0] if is_counter else b"%d" % (int(number[0]) + next(steps))

    return lambda line: _NUMBER.sub(change, line)


def _change_strings(line: bytes) -> bytes:
    """Only the last string of a line, which is most often the expected one, and no name or summary."""
    strings = [found for found in _STRING.finditer(line) if found[2]]
    if not strings or _DECLARATION.match(line):
        return line
    before, text, after = line[: strings[-1].start(2)], strings[-1][2], line[strings[-1].end(2) :]
    is_no_value = _BEFORE_A_NAME.search(before) or _PATH.fullmatch(text) or _RESULT.search(text)
    return line if is_no_value else before + b"x" + text + after


def _flipper(pattern: re.Pattern[bytes]) -> Callable[[bytes], bytes]:
    return lambda line: pattern.sub(lambda found: _OPPOSITES[found[0]], line)
