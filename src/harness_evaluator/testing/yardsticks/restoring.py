"""Two ways to give the tests the task's own yardsticks. Both rewrite the files of a grading box."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from harness_evaluator.sandbox import File
from harness_evaluator.source_code.outline import Definition, Outline
from harness_evaluator.source_code.statements import Statement
from harness_evaluator.source_code.syntax import PYTHON, Construct
from harness_evaluator.source_code.text import text_of, words_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.yardsticks.finding import Yardsticks, statements_of_tests
from harness_evaluator.testing.yardsticks.pieces import Piece, outline_of, same_name, statements_in
from harness_evaluator.testing.yardsticks.uses import Reading

_COPY = "70431"
"""Ends the name of a copy. Digits suit every language's rules for names."""
_EXPORTS = re.compile(r"__all__\b|module\.exports = \{")


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def for_everyone(yardsticks: Yardsticks, files: Files) -> Files:
    """The edits are undone, so that the product uses the task's own yardsticks too."""
    tree, restored = yardsticks.task.tree, dict(files)
    for path in {piece.path for piece in yardsticks.edited}:
        before, file = tree.read(path), files.get(path)
        own = [piece.definition for piece in yardsticks.edited if piece.path == path and piece.definition]
        old = _old_definitions(path, before, file, own, as_copies_of=())
        restored[path] = _spliced(file, old) if file and own else before
    return restored


def for_the_tests(yardsticks: Yardsticks, files: Files) -> Files:
    """The tests get copies of the task's own yardsticks, under new names. The product keeps the edited ones."""
    task, needed, restored = yardsticks.task, yardsticks.needed, dict(files)
    for piece in needed:
        if not piece.definition:
            restored[_COPY.join(posixpath.splitext(piece.path))] = task.tree.read(piece.path)
    names = {piece.name for piece in needed if piece.definition and not piece.definition.owners}
    for path in {*task.files_with({piece.name for piece in needed}), *(piece.path for piece in needed)}:
        before, file = task.tree.read(path), files.get(path, task.tree.read(path))
        own = [piece.definition for piece in needed if piece.path == path and piece.definition]
        splices = set(_old_definitions(path, before, file, own, as_copies_of=needed))
        tests = statements_of_tests(task, path, file)
        splices |= {_Splice(end, end, _COPY) for piece in yardsticks.used for end in Reading(piece).read(tests)}
        for statement in statements_in(path, file):
            splices.update(_passed_on(statement, names, outline_of(path, file), is_in_tests=statement in tests))
        if splices:
            restored[path] = _spliced(file, splices)
    return restored


def _old_definitions(
    path: str, before: File | None, file: File | None, own: Iterable[Definition], as_copies_of: Collection[Piece]
) -> Iterator[_Splice]:
    """Each takes the place of the work's version. As a copy, it follows that."""
    old, new = outline_of(path, before), outline_of(path, file)
    old_lines, text = text_of(before).split("\n"), text_of(file)
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for definition in own:
        code = "".join(f"{old_lines[number]}\n" for number in definition.lines)
        for piece in as_copies_of:
            code = re.sub(piece.pattern, rf"\g<0>{_COPY}", code)
        if not (edited := same_name(new, definition)):  # It was removed, or moved to another file.
            yield _Splice(starts[-1], starts[-1], _lost_imports(old, definition, new) + code)
            continue
        top = starts[min(edited[0].enclosing, default=edited[0].lines.start)]
        yield _Splice(top, top, _lost_imports(old, definition, new))
        for each in () if as_copies_of else edited:
            yield _Splice(starts[each.lines.start], starts[each.lines.stop], "")
        end = starts[edited[-1].lines.stop] if as_copies_of else starts[edited[0].lines.stop]
        yield _Splice(end, end, code)


def _lost_imports(old: Outline, definition: Definition, new: Outline) -> str:
    """Those that the old definition needs, and that the work has removed. Only Python may import a name twice."""
    needed = words_of(definition.text) - (set() if old.syntax is PYTHON else words_of("\n".join(new.bare)))
    before, after = (
        [each.text for each in outline.definitions if each.construct is Construct.IMPORT and not each.enclosing]
        for outline in (old, new)
    )
    return "".join(f"{each}\n" for each in before if each not in after and needed & words_of(each))


def _passed_on(statement: Statement, names: Iterable[str], outline: Outline, *, is_in_tests: bool) -> Iterator[_Splice]:
    """Wherever one of the names is imported or exported, its copy is too."""
    if not (statement.is_import or _EXPORTS.match(statement.bare)):
        return
    text = statement.code if statement.bare.startswith("__all__") else statement.bare
    for name in names:
        is_listed = rf"(?<![\w.]){name}\b" if outline.syntax is PYTHON else rf"\b{name}\b(?=[^{{]*\}})"
        first = text.find("import") if text.startswith("from") else 0
        if found := re.compile(rf"""(['"]?){is_listed}\1( as |: )?""").search(text, first):
            start, quote = statement.start + found.start(), found[1]
            if is_in_tests and found[2]:  # The tests know it by another name.
                yield _Splice(start + len(name), start + len(name), _COPY)
            elif not (outline.syntax is PYTHON and text.startswith("import")):
                yield _Splice(start, start, f"{quote}{name}{_COPY}{quote}, ")
        elif outline.syntax is not PYTHON and re.search(rf"(\.|::){name}$", text):
            again = re.sub(rf"(?<![\w/]){name}\b(?!::|\.)", name + _COPY, statement.code)
            yield _Splice(statement.start, statement.start, f"{again}; ")


def _spliced(file: File | None, splices: Iterable[_Splice]) -> File:
    text, parts, done = text_of(file) + "\n", [], 0
    for splice in sorted(splices):
        parts += [text[done : splice.start], splice.text]
        done = max(done, splice.end)
    return replace(file or File(b""), content="".join((*parts, text[done:])).encode())
