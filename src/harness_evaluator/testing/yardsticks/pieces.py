"""The pieces of a project that work has edited, and those that are built on them."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache

from harness_evaluator.sandbox import File
from harness_evaluator.source_code.outline import Definition, Outline
from harness_evaluator.source_code.statements import Statement, statements_of
from harness_evaluator.source_code.syntax import JAVASCRIPT, OTHER, Construct, syntax_of
from harness_evaluator.source_code.text import squeezed, text_of, words_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.ownership import TaskFiles

MAX_FILES = 100
"""That are read for one search. A name that more files use is no small helper's."""
MAX_PIECES = 200
_MAX_STEPS = 4
"""From an edit to what the tests use, as from a file to its loader, to the loaded settings, to a helper."""

_FUNCTION_AS_A_VALUE = re.compile(r"[^=]*=\s*(async\s*)?(lambda|function|func\b|\([^()]*\)[^=]*=>|\w+ =>)")
_PARAMETERS = re.compile(r"\blambda\b([^:]*)|(\w+) =>|\((.*?)\)", re.DOTALL)
_COMPUTED = re.compile(r"(?<![\w.])(?!true|false|null)[a-z_]\w*+(?!\s*:)")
_PAIRED = r"\b{0}\b[^=!<>,\n-]{{0,40}}(?:[=!]==?|-) *[\w.(]{{0,40}}\b{1}\b"
_PAIRED += r"|(?i:close|equal|zip|approx|diff)\w*\(\W?{0}, *\W?{1}\b|\b{0}\.equals\({1}\)"
_AGAINST_A_CALL = r"\) *(?:[=!]==?|-) *(?:[\w.]*approx\()?{0}\b(?![.(\[])|\b{0} *(?:[=!]==?|-) *[\w.]+\("


@dataclass(frozen=True, slots=True)
class Piece:
    """A value or a function, or a whole file of data, as it is at the start of the task."""

    path: str
    definition: Definition | None = None

    @property
    def name(self) -> str:
        """What code calls it. JavaScript leaves the suffix out of a path."""
        if self.definition:
            return self.definition.name
        name = posixpath.basename(self.path)
        return posixpath.splitext(name)[0] if syntax_of(name) else name

    @property
    def is_function(self) -> bool:
        own = self.definition
        return bool(own and (own.construct is Construct.FUNCTION or _FUNCTION_AS_A_VALUE.match(own.text)))

    @property
    def parameters(self) -> list[str]:
        """With their types, which some languages put first and others last."""
        text = self.definition.text.partition(self.name)[2] if self.definition and self.is_function else ""
        found = _PARAMETERS.search(text)
        words = words_of(re.sub(r"[:=][^,]*", "", found[found.lastindex or 0])) if found else set()
        return sorted(words - {"self", "cls"})[:8]

    @property
    def compares_arguments(self) -> bool:
        names, text = self.parameters, self.definition.text if self.definition else ""
        pairs = ((one, other) for one in names for other in names if one != other)
        is_paired = any(re.search(_PAIRED.format(*pair), text) for pair in pairs)
        return is_paired or (len(names) > 1 and not {"expected", "want"}.isdisjoint(names))

    @property
    def compares_with_a_call(self) -> bool:
        """It calls the product itself, and compares the result with one of its arguments."""
        names, text = self.parameters, self.definition.text if self.definition else ""
        return len(names) > 1 and any(re.search(_AGAINST_A_CALL.format(name), text) for name in names)

    def is_used_in(self, code: str) -> bool:
        return self.name in code and bool(re.search(self.pattern, code))

    @property
    def pattern(self) -> str:
        """Matches its name up to any suffix, which is where a copy's name differs."""
        if self.definition:
            return rf"(?<![\w$]){re.escape(self.name)}(?![\w$])"
        stem, suffix = map(re.escape, posixpath.splitext(posixpath.basename(self.path)))
        if syntax_of(self.path):
            return rf"""(?<=/){stem}(?=({suffix})?['"])"""
        return rf"""(?<=[/'"`]){stem}(?={suffix}['"`])"""

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.definition else self.path


@lru_cache(maxsize=4 * MAX_FILES)
def outline_of(path: str, file: File | None) -> Outline:
    return Outline(syntax_of(path) or OTHER, text_of(file) if syntax_of(path) else "")


@lru_cache(maxsize=2 * MAX_FILES)
def statements_in(path: str, file: File | None) -> list[Statement]:
    return statements_of(outline_of(path, file))


class Pieces:
    """Of the task's source, without what the reference changes: that is the fix, and the agent's to write."""

    def __init__(self, task: TaskFiles) -> None:
        self.task = task

    def edited_by(self, work: Files) -> list[Piece]:
        return [piece for path in sorted(work)[:MAX_FILES] for piece in self._edited(path, work[path])][:MAX_PIECES]

    def built_on(self, edited: Iterable[Piece]) -> dict[Piece, set[Piece]]:
        """These pieces and their users, each with all that lie between it and the edits, itself included."""
        found = {piece: {piece} for piece in edited}
        newest = list(found)
        for _ in range(_MAX_STEPS):
            # Most functions are the product's own work, which reaches everywhere. Only their neighbours are followed.
            shared = [each for each in newest if not each.parameters or each.compares_arguments]
            paths = {*self.source_with({each.name for each in shared}), *(each.path for each in newest)}
            users = []
            for user in (piece for path in sorted(paths) for piece in self._untouched(path)):
                assert user.definition
                near = (each for each in newest if each.path == user.path or each in shared)
                used = [each for each in near if each != user and each.is_used_in(user.definition.text)]
                if used and user not in found and len(found) < MAX_PIECES:
                    found[user] = {user}
                    users.append(user)
                found.get(user, set()).update(*(found[each] for each in used))
            newest = users
        return found

    def leads_to_the_fix(self, piece: Piece) -> bool:
        """Whether it may use something that the reference changes, and so may be where another fix belongs."""
        seen, newest = {piece}, [piece]
        while newest and self.task.reference:
            code = "\n".join(each.definition.text for each in newest if each.definition)
            if len(seen) > MAX_PIECES or any(each.is_used_in(code) for each in self._fix):
                return True
            names = set(re.findall(r"\b\w+(?=\()|\b[A-Z]\w+", code)) - {each.name for each in seen}
            paths = {*self.source_with(names), *(each.path for each in newest)}
            newest = [each for path in paths for each in self._untouched(path) if each.name in names]
            seen.update(newest)
        return False

    def source_with(self, words: Collection[str]) -> list[str]:
        return [path for path in self.task.files_with(words) if not self.task.is_in_tests(path)][:MAX_FILES]

    @cached_property
    def _fix(self) -> list[Piece]:
        return [piece for path, file in self.task.reference.items() for piece in self._changed(path, file)]

    def _edited(self, path: str, file: File | None) -> Iterator[Piece]:
        # With no reference, a new file that the tests read may be what the task asks for.
        if path in self.task.tree.tracked or self.task.reference:
            yield from (each for each in self._changed(path, file) if each not in self._fix and self._is_fixed(each))

    def _untouched(self, path: str) -> list[Piece]:
        pieces = (Piece(path, each) for each in _values_and_functions(outline_of(path, self.task.tree.read(path))))
        return [each for each in pieces if each not in self._fix and self._is_fixed(each)]

    def _changed(self, path: str, file: File | None) -> list[Piece]:
        before = self.task.tree.read(path)
        old, new = outline_of(path, before), outline_of(path, file)
        if not syntax_of(path) or _exports_only_data(old):
            return [Piece(path)] if file != before else []
        return [Piece(path, each) for each in _values_and_functions(old) if _texts(old, each) != _texts(new, each)]

    def _is_fixed(self, piece: Piece) -> bool:
        """A member whose value is worked out belongs to an object's state, and a copy of it would mean nothing."""
        own = piece.definition
        if not own or piece.is_function or not (own.owners or own.text.lstrip().startswith(("self.", "this."))):
            return True
        lines = outline_of(piece.path, self.task.tree.read(piece.path)).bare[own.head : own.lines.stop]
        return not _COMPUTED.search("\n".join(lines).partition("=")[2])


def _values_and_functions(outline: Outline) -> list[Definition]:
    tests = lines_of_tests(outline)
    return [
        each
        for each in outline.definitions
        if each.construct is Construct.FUNCTION or (each.construct is Construct.VALUE and "=" in each.text)
        if each.name and each.head not in tests
    ]


def lines_of_tests(outline: Outline) -> Set[int]:
    """Those of the tests inside a source file, with the modules that hold them."""
    tests = [each for each in outline.definitions if each.construct is Construct.TEST]
    heads = {head for each in tests for head in (each.head, *each.enclosing)}
    whole = (each for each in outline.definitions if each.construct is not Construct.TYPE and each.head in heads)
    return {number for each in whole for number in each.lines}


def same_name(outline: Outline, definition: Definition) -> list[Definition]:
    return [each for each in outline.definitions if each.full_name == definition.full_name]


def _texts(outline: Outline, definition: Definition) -> list[str]:
    return [squeezed(each.text) for each in same_name(outline, definition)]


def _exports_only_data(outline: Outline) -> bool:
    """As a JavaScript file of settings does. Its values have no names of their own."""
    bare = "\n".join(outline.bare)
    has_default = re.search(r"^(export default|module\.exports =)", bare, re.MULTILINE)
    return outline.syntax is JAVASCRIPT and bool(has_default) and not re.search(r"=>|\) *\{", bare)
