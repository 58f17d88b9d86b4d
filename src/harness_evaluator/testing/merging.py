"""Putting the task's tests into the agent's version of a file that holds both tests and source."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher, get_close_matches

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners import RUNNERS
from harness_evaluator.testing.runners.base import TestRunner

_INDENT = re.compile(r"[ \t]+")
_MOST_LINES_COMPARED = 200
"""When looking for what became of one line."""


def with_inline_tests(
    runner: TestRunner, path: str, work: File | None, before: File | None, unless_changed_in: File | None
) -> File | None:
    """`work`, with each inline test as it was `before`."""
    if not (work and before) or work.symlink or not (tests := _inline_tests(runner, path, _text(before))):
        return work
    if unless_changed_in != before:
        tests = dict(tests.items() & _inline_tests(runner, path, _text(unless_changed_in)).items())
    return replace(work, content=os.fsencode(_with_tests(runner, path, _text(work), tests)))


def with_tests_of(path: str, file: File | None, other: File | None) -> File | None:
    """`file`, with the inline tests of `other`, and none that `other` lacks."""
    text = _text(file)
    for runner in (runner for runner in RUNNERS if runner.marks_inline_tests):
        own, others = (_inline_tests(runner, path, each) for each in (text, _text(other)))
        text = _with_tests(runner, path, text, dict.fromkeys(own, "") | others)
    return replace(file or File(b""), content=os.fsencode(text)) if text != _text(file) else file


def with_hidden_changes(
    runners: Iterable[TestRunner], path: str, work: File | None, before: File | None, hidden: File | None
) -> File | None:
    """`work`, with the changes that make `hidden` of `before`. Where both change the same lines, `hidden` wins."""
    if not work or work.symlink:
        return hidden
    ours, base, theirs = map(_text, (work, before, hidden))
    for runner in runners:  # A whole test can be placed by its name, however much was changed around it.
        new = dict(_inline_tests(runner, path, theirs).items() - _inline_tests(runner, path, base).items())
        ours, base = (_with_tests(runner, path, text, new) for text in (ours, base))
    return replace(work, content=os.fsencode("".join(merge_lines(*map(_lines, (ours, base, theirs))))))


def _inline_tests(runner: TestRunner, path: str, text: str) -> dict[str, str]:
    return {name: text[place] for name, place in runner.inline_tests(path, text).items() if text[place]}


def _with_tests(runner: TestRunner, path: str, text: str, tests: Mapping[str, str]) -> str:
    places = runner.inline_tests(path, text) if tests else {}
    pieces, done = [], 0
    for name in sorted(tests.keys() & places.keys(), key=lambda name: (places[name].start, name)):
        pieces += [text[done : places[name].start], _indented(tests[name], _INDENT.match(text, places[name].start))]
        done = max(done, places[name].stop)
    homeless = [test for name, test in sorted(tests.items()) if name not in places and _stands_alone(test)]
    return "\n".join(("".join((*pieces, text[done:])), *homeless))


def _indented(test: str, at_its_place: re.Match[str] | None) -> str:
    """As the code around it is now."""
    old, new = (found[0] if found else "" for found in (_INDENT.match(test), at_its_place))
    return re.sub(f"(?m)^{old}(?=.)", new, test) if old and new else test


def _stands_alone(test: str) -> bool:
    """An indented test belongs in a block, and a comment before the item that it describes."""
    return not test.startswith((" ", "\t", "//", "/*"))


def merge_lines(ours: Sequence[str], base: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """`ours`, with the changes from `base` to `theirs`. Lines are compared without their endings."""
    places = _Places(base, ours)
    removed: set[int | None] = set()
    inserted: dict[int, list[str]] = {}
    for kind, start, end, new_start, new_end in _matcher(base, theirs).get_opcodes():
        if kind != "equal":
            new, old = theirs[new_start:new_end], [places.of(number) for number in range(start, end)]
            removed.update(old)
            at = next((place for place in old if place is not None), None)
            inserted.setdefault(places.between(start, end, new) if at is None else at, []).extend(new)
    merged = []
    for number, line in enumerate(ours):
        merged += [*inserted.get(number, ()), *[line] * (number not in removed)]
    return merged + inserted.get(len(ours), [])


class _Places:
    """Where the lines of a file are after it was edited."""

    def __init__(self, base: Sequence[str], edited: Sequence[str]) -> None:
        self.base, self.edited = base, edited
        opcodes = _matcher(base, edited).get_opcodes()
        self.blocks = {number: block for block in opcodes for number in range(block[1], block[2])}

    def of(self, number: int) -> int | None:
        """Of the line itself, or else of the one most like it among those that replaced it."""
        kind, start, _, new_start, new_end = self.blocks[number]
        if kind == "equal":
            return new_start + number - start
        candidates = list(self.edited[new_start : min(new_end, new_start + _MOST_LINES_COMPARED)])
        closest = get_close_matches(self.base[number], candidates, n=1)
        return new_start + candidates.index(closest[0]) if closest else None

    def between(self, start: int, end: int, new: Sequence[str]) -> int:
        """Where lines go that come after `base[:start]` and before `base[end:]`."""
        after_previous = start and (previous := self.of(start - 1)) is not None and previous + 1
        if after_previous and _indent(new) > _indent(self.base[start - 1 : start]):  # they open its body
            return after_previous
        if end == len(self.base):
            return len(self.edited)
        following = self.of(end)
        return (after_previous or self.blocks[end][3]) if following is None else following


def _matcher(old: Sequence[str], new: Sequence[str]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, [line.rstrip() for line in old], [line.rstrip() for line in new])


def _indent(lines: Sequence[str]) -> int:
    return next((len(line) - len(line.lstrip()) for line in lines if line.strip()), 0)


def _text(file: File | None) -> str:
    return os.fsdecode(file.content) if file else ""


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n", text if text.endswith("\n") or not text else f"{text}\n")
