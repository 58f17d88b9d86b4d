"""Two ways to give the tests the task's own yardsticks. Both rewrite the files of a grading box."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from posixpath import splitext
from typing import NamedTuple

from harness_evaluator.sandbox import File
from harness_evaluator.source_code.outline import Definition, Outline
from harness_evaluator.source_code.statements import SimpleStatement
from harness_evaluator.source_code.syntax import JAVA, PYTHON, Construct, syntax_of
from harness_evaluator.source_code.text import text_of, words_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.yardsticks.finding import Yardsticks
from harness_evaluator.testing.yardsticks.pieces import Piece
from harness_evaluator.testing.yardsticks.task_code import outline_of, statements_in
from harness_evaluator.testing.yardsticks.uses import Search, usage_in

_COPY = "70431"
"""Ends the name of a copy. Digits suit every language's rules for names."""
_DEFAULT_EXPORT = re.compile(r"^module\.exports = |(?<=^export )default ", re.MULTILINE)
_EXPORTS = re.compile(r"__all__\b|module\.exports = \{")


class _Splice(NamedTuple):
    start: int
    end: int
    text: str
    line: int = -1
    """Where the text stood at first. It orders the definitions that go to one place."""


def for_everyone(yardsticks: Yardsticks, files: Files) -> Files:
    """The edits are undone, so that the product uses the task's own yardsticks too."""
    return _undone(yardsticks.task_code.task.tree, yardsticks.edited, files)


def for_the_tests(yardsticks: Yardsticks, files: Files) -> Files:
    """The tests get copies of the task's own yardsticks, under new names. The product keeps the edited ones."""
    task_code, copied = yardsticks.task_code, yardsticks.copied
    tree = task_code.task.tree
    restored = _undone(tree, yardsticks.edited - copied, files)
    restored |= {_COPY.join(splitext(each.path)): tree.read(each.path) for each in copied if not each.definition}
    words = {word for piece in copied for word in piece.search_words}
    for path in {*task_code.task.files_with(words), *(piece.path for piece in copied)}:
        file = restored.get(path, tree.read(path))
        splices = set(_old_definitions(tree, path, file, copied, as_copies=True))
        tests = task_code.tests_in(path, file)
        for search in yardsticks.used.values():
            splices |= {_Splice(end, end, _COPY) for end in usage_in(tests, search, {}).places}
        for statement in filter(_imports_or_exports, statements_in(path, file)):
            for piece in copied:
                if _is_imported(piece) and not yardsticks.used.get(piece, Search(piece)).is_of_a_namesake(statement):
                    splices.update(_with_copy(statement, piece.name, path, is_in_tests=statement in tests))
        restored |= {path: _spliced(file, splices)} if splices else {}
    return restored


def _undone(tree: Tree, pieces: Collection[Piece], files: Files) -> dict[str, File | None]:
    restored = dict(files)
    for path in {piece.path for piece in pieces}:
        file = files.get(path, tree.read(path))
        splices = list(_old_definitions(tree, path, file, pieces, as_copies=False))
        restored[path] = _spliced(file, splices) if file and splices else tree.read(path)
    return restored


def _old_definitions(
    tree: Tree, path: str, file: File | None, pieces: Collection[Piece], *, as_copies: bool
) -> Iterator[_Splice]:
    """Each of this file's pieces takes the place of the work's version. As a copy, it follows that version."""
    definitions = [piece.definition for piece in pieces if piece.path == path and piece.definition]
    if not definitions:
        return
    old, new = outline_of(path, tree.read(path)), outline_of(path, file)
    old_lines = text_of(tree.read(path)).split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in text_of(file).split("\n"))]
    for definition in sorted(definitions, key=lambda each: each.head):
        code = "".join(f"{old_lines[number]}\n" for number in definition.lines)
        for piece in pieces if as_copies else ():
            code = piece.pattern.sub(rf"\g<0>{_COPY}", _DEFAULT_EXPORT.sub("", code))
        imports, edited = _lost_imports(old, definition, new), new.by_name.get(definition.full_name)
        if not edited:  # It was removed, or moved to another file.
            yield _Splice(starts[-1], starts[-1], imports + code, definition.head)
            continue
        top = starts[min(edited[0].enclosing, default=edited[0].lines.start)]
        yield _Splice(top, top, imports)
        if not as_copies:
            yield from (_Splice(starts[each.lines.start], starts[each.lines.stop], "") for each in edited)
        end = starts[edited[-1 if as_copies else 0].lines.stop]
        yield _Splice(end, end, code, definition.head)


def _lost_imports(old: Outline, definition: Definition, new: Outline) -> str:
    """Those that the old definition needs, and that the work has removed. Only Python may import a name twice."""
    needed = words_of(definition.text) - (set() if old.syntax is PYTHON else words_of("\n".join(new.bare)))
    before, after = (
        [each.text for each in outline.definitions if each.construct is Construct.IMPORT and not each.enclosing]
        for outline in (old, new)
    )
    return "".join(f"{each}\n" for each in before if each not in after and needed & words_of(each))


def _imports_or_exports(statement: SimpleStatement) -> bool:
    return statement.is_import or bool(_EXPORTS.match(statement.bare))


def _is_imported(piece: Piece) -> bool:
    """A member comes with its class, unless Java imports it by name."""
    return bool(piece.definition and (not piece.definition.owners or syntax_of(piece.path) is JAVA))


def _with_copy(statement: SimpleStatement, name: str, path: str, *, is_in_tests: bool) -> Iterator[_Splice]:
    """Has a statement that imports or exports the name do so with its copy too."""
    text = statement.code if statement.bare.startswith("__all__") else statement.bare
    is_python = syntax_of(path) is PYTHON
    if is_python and text.startswith("import"):
        return
    in_a_list = "" if is_python else r"(?=[^{]*\}| as )"
    listed = re.compile(rf"""(['"]?)(?<![\w.]){name}\b{in_a_list}\1( as |: )?""")
    if found := listed.search(text, text.find("import") if text.startswith("from") else 0):
        start, quote = statement.start + found.start(), found[1]
        if is_in_tests and found[2]:  # The tests know it by another name.
            yield _Splice(start + len(name), start + len(name), _COPY)
        else:
            yield _Splice(start, start, f"{quote}{name}{_COPY}{quote}, ")
    elif not is_python and re.search(rf"(\.|::){name}$", text):
        again = re.sub(rf"(?<![\w/]){name}\b(?!::|\.)", name + _COPY, statement.code)
        yield _Splice(statement.start, statement.start, f"{again}; ")


def _spliced(file: File | None, splices: Iterable[_Splice]) -> File:
    text, parts, done = text_of(file) + "\n", [], 0
    for splice in sorted(splices, key=lambda each: (each.start, each.end, each.line, each.text)):
        parts += [text[done : splice.start], splice.text]
        done = max(done, splice.end)
    return replace(file or File(b""), content="".join((*parts, text[done:])).encode())
