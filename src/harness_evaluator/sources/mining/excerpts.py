"""Quoting a test in a prompt. Its comments are left out, since they may tell the fix."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from textwrap import dedent

from harness_evaluator.source_code.outline import MAX_LINE, Definition
from harness_evaluator.source_code.syntax import Construct
from harness_evaluator.sources.mining.edits import FileEdit

_WHOLE_TEST, _WHOLE_TABLE = 25, 10
_CONTEXT = 2
_END_OF_A_TEST = 10
"""Below a table of cases, these lines show what is done with each."""


def telling_lines(edit: FileEdit, definition: Definition) -> set[int]:
    """All of a short one. Of a long one, its start, what is new in it, and its end."""
    lines = [number for number in definition.lines if edit.new.code[number].strip()]
    is_table = definition.construct is Construct.VALUE
    if len(lines) > (_WHOLE_TABLE if is_table else _WHOLE_TEST):
        end = lines[-1:] if is_table else lines[-_END_OF_A_TEST:]
        lines = [*lines[:2], definition.head, *around_changes(edit, set(lines)), *end]
    return {*lines, *definition.enclosing}


def around_changes(edit: FileEdit, lines: set[int]) -> set[int]:
    """The new ones among these lines, with their neighbours."""
    added = lines.intersection(edit.added)
    return lines & {number + step for number in added for step in range(-_CONTEXT, _CONTEXT + 1)}


def excerpt(edit: FileEdit, numbers: Collection[int]) -> str:
    """A block of Markdown."""
    text = dedent("\n".join(line[:MAX_LINE].rstrip() for line in _with_gaps(edit, numbers)))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}\n{text}\n{fence}\n"


def _with_gaps(edit: FileEdit, numbers: Collection[int]) -> Iterator[str]:
    source = edit.new.code if edit.is_code else edit.lines
    shown = sorted(number for number in numbers if source[number].strip())
    yield from (source[number] for number in shown[:1])
    for previous, number in pairwise(shown):
        if any(line.strip() for line in source[previous + 1 : number]):
            yield re.sub(r"\S.*", "...", source[number])
        elif not all(line.strip() for line in edit.lines[previous + 1 : number]):
            yield ""
        yield source[number]
