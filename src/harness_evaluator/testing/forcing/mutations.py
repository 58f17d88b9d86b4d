"""Changing a task's tests so that a right solution fails them. It works on text, in any language.

A changed expectation, or a negated check, fails every right solution. A changed input need not: two right solutions may
differ on it. So inputs change only for work that defines a blind equality.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import cycle

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import make_diff, new_lines
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.forcing.signs import Signs
from harness_evaluator.testing.ownership import TaskFiles
from harness_evaluator.testing.runners import is_test_file

_DECLARATION = re.compile(rb"\s*(#|//|@|import\b)")
_BEFORE_A_NAME = re.compile(rb"\b(require|import|from|source|open|test|it|describe|suite|context|Run)\W{0,3}$")
_PATH = re.compile(rb"[\w$.{}*-]*(/[\w.{}*-]+)+|[\w-]+\.[a-z]{1,4}")
_RESULT = re.compile(rb"\b(pass|fail)(ed|ing)?\b|ok \d|<test")
_NUMBER = re.compile(rb"(?<![\w.$/\\{%&])(?<!\w-)(?<![\w)\]]\[)\d{1,9}(?![\w/>])")
_STRING = re.compile(rb"""(['"])((?:\\.|(?!\1)[^\\]){0,500})\1""")
_BOOLEAN = re.compile(rb"\b(true|false|True|False)\b")
_CHECK = re.compile(rb"(?<= )([=!]==?|-eq|-ne)(?= )|\b(assert(True|False)|toBe(Truthy|Falsy))\b|\bassert( not |\(!?| )")
_PAIRS = {b"true": b"false", b"True": b"False", b"==": b"!=", b"===": b"!==", b"-eq": b"-ne"}
_PAIRS |= {b"assertTrue": b"assertFalse", b"toBeTruthy": b"toBeFalsy"}
_PAIRS |= {b"assert ": b"assert not ", b"assert(": b"assert(!"}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}

_LITERAL = rb"""-?\d[\d.]*|"(?:\\.|[^"\\]){0,500}"|'(?:\\.|[^'\\]){0,500}'|[Tt]rue|[Ff]alse"""
_VALUE = rb"(?P<value>(?P<literal>%s)|[a-z_][\w.]*|\[[^][]{0,500}\]|\{[^{}]{0,500}\})" % _LITERAL
_EQUALS = rb"\b(?:\w*[Ee]qual\w*|\w+_eq!?|toBe|eql?|is)\("
_END = rb"\)?;?\s*$"
_EXPECTATIONS = [
    re.compile(pattern)
    for pattern in (
        rb"(?:[=!]==?|-eq|-ne|\[ .* =) *%s *(?=[,;)\]{?]|$|\r|&&|and )" % _VALUE,  # total == 2
        rb"== (?P<value>(?P<literal>)[\w.]+[\[(].*[\])])\s*$",  # total == case["due"]
        rb"%s(?P<value>(?P<literal>%s)),(?!.*\), *(?:%s)\))" % (_EQUALS, _LITERAL, _LITERAL),  # assertEquals(2, total)
        rb"%s(?:.*, *)?%s\)(?:%s|;)" % (_EQUALS, _VALUE, _END),  # assertEqual(total, 2), toBe(2)
        rb"^\s*\w+\(\w.*\), *%s\)%s" % (_VALUE, _END),  # same(total(), 2)
    )
]
_STEPS = (7, 29, 13, 41, 3)
"""Added to numbers in turn. They differ, so that an input and its result do not move together."""
_LONGEST_LINE = 2000


def mutated_patches(snapshot: Snapshot, visible: Iterable[str], signs: Signs) -> list[str]:
    """A `test_patch` for each kind of change, to the hidden tests and to those in the `visible` files."""
    tree, hidden = snapshot.tree, task_files(snapshot, "test_patch")
    paths = [path for path in visible if is_test_file(path, tree.read(path))]
    tests = {path: tree.read(path) for path in paths or (() if hidden else TaskFiles(snapshot).tests_in_repository())}
    tests |= hidden
    # Where hidden tests share a file with source, only their own lines may change.
    others = {path: tree.read(path) for path, file in hidden.items() if not is_test_file(path, file)}
    of_inputs = (_number_changer(), _change_strings, _flip_booleans)
    # An object that equals everything fails a negated check, like any other.
    mutations = (_change_expectation, *(of_inputs if signs.blind_equality else (_negate,)))
    versions = (
        {path: _mutated(file, others.get(path), mutate) for path, file in tests.items()} for mutate in mutations
    )
    return [make_diff(tree, version) for version in versions if version != tests]


def _change_expectation(line: bytes) -> bytes:
    if not (found := next(filter(None, (pattern.search(line) for pattern in _EXPECTATIONS)), None)):
        return line
    value = found["value"]
    if not found["literal"]:
        value = b"[%s]" % value  # It may be of any type. In a typed language this does not compile, and shows nothing.
    elif value.endswith((b'"', b"'")):
        value = value[:1] + b"x" + value[1:]
    else:
        value = _OPPOSITES.get(value) or re.sub(
            rb"\d+", lambda number: b"%d" % (int(number[0][:18]) + 7), value, count=1
        )
    return line[: found.start("value")] + value + line[found.end("value") :]


def _negate(line: bytes) -> bytes:
    return _CHECK.sub(lambda found: _OPPOSITES[found[0]], line, count=1)


def _mutated(file: File | None, before: File | None, mutate: Callable[[bytes], bytes]) -> File | None:
    if not file or file.symlink or b"\0" in file.content:
        return file
    new = {line for line in new_lines(before, file) if len(line) <= _LONGEST_LINE}
    lines = file.content.splitlines(keepends=True)
    return replace(file, content=b"".join(mutate(line) if line in new else line for line in lines))


def _number_changer() -> Callable[[bytes], bytes]:
    steps = cycle(_STEPS)
    return lambda line: _NUMBER.sub(lambda number: b"%d" % (int(number[0]) + next(steps)), line)


def _change_strings(line: bytes) -> bytes:
    """Only the last string of a line, which is most often the expected one, and no name or summary."""
    strings = [found for found in _STRING.finditer(line) if found[2]]
    if not strings or _DECLARATION.match(line):
        return line
    before, text, after = line[: strings[-1].start(2)], strings[-1][2], line[strings[-1].end(2) :]
    is_no_value = _BEFORE_A_NAME.search(before) or _PATH.fullmatch(text) or _RESULT.search(text)
    return line if is_no_value else before + b"x" + text + after


def _flip_booleans(line: bytes) -> bytes:
    return _BOOLEAN.sub(lambda found: _OPPOSITES[found[0]], line)
