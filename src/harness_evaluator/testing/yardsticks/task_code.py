"""A task's code as pieces: those that work has edited, what is built on them, and the tests that may use them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from functools import cached_property, lru_cache
from itertools import islice

from harness_evaluator.sandbox import File
from harness_evaluator.source_code.outline import Definition, Outline
from harness_evaluator.source_code.statements import SimpleStatement, statements_of
from harness_evaluator.source_code.syntax import JAVASCRIPT, OTHER, Construct, syntax_of
from harness_evaluator.source_code.text import text_of
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.testing.ownership import TaskFiles, is_in_product
from harness_evaluator.testing.runners import is_setting, is_test_name
from harness_evaluator.testing.yardsticks.pieces import Piece

MAX_FILES = 100
"""That are read for one search."""
MAX_EDITED_FILES = 500
MAX_PIECES = 50
MAX_STEPS = 4
"""From an edit to what the tests use, as from a file to its loader, to the loaded settings, to a helper."""

_FILES_KEPT = 32
"""A parsed file takes many times its size, and the process grades for hours."""
_LONGEST_COMPARISON = 1000
_DEFINED = re.compile(
    r"(?:^|\b(?:def|function|fn|func|const|let|var) |^func \([^)]*\) |\bstatic [^=(\n]*? |exports\.)"
    r"(\w+) ?[=:(<](?! require\()",
    re.MULTILINE,
)


@lru_cache(maxsize=_FILES_KEPT)
def outline_of(path: str, file: File | None) -> Outline:
    return Outline(syntax_of(path) or OTHER, text_of(file) if syntax_of(path) else "")


@lru_cache(maxsize=_FILES_KEPT)
def statements_in(path: str, file: File | None) -> list[SimpleStatement]:
    return statements_of(outline_of(path, file))


def text_in(piece: Piece, file: File | None) -> str:
    """The piece as it is in a version of its file, without comments or blank lines."""
    if not piece.definition:
        return text_of(file)
    versions = outline_of(piece.path, file).by_name.get(piece.definition.full_name, ())
    return "\n".join(filter(None, (line.rstrip() for each in versions for line in each.text.split("\n"))))


class TaskCode:
    """What the reference changes is the fix, and the agent's to write. It is never among the pieces."""

    def __init__(self, task: TaskFiles) -> None:
        self.task = task
        self._pieces: dict[str, list[Piece]] = {}

    def edited_by(self, work: Files) -> list[Piece]:
        # With no reference, a new file that the tests read may be what the task asks for.
        paths = sorted(work.keys() if self.task.reference else work.keys() & self.task.tree.tracked)
        changed = (piece for path in paths[:MAX_EDITED_FILES] for piece in self._changed(path, work[path]))
        return [piece for piece in changed if piece not in self.fix]

    def built_on(self, edited: Iterable[Piece]) -> dict[Piece, set[Piece]]:
        """These pieces and their users, each with all that lie between it and the edits, itself included."""
        newest = [piece for piece in edited if piece.can_be_copied][:MAX_PIECES]
        found = {piece: {piece} for piece in newest}
        values = {piece for piece in newest if not piece.is_function}
        for _ in range(MAX_STEPS):
            settings = {each for each in newest if not each.parameters and not values.isdisjoint(found[each])}
            comparisons = {each for each in newest if each.compares_arguments and len(each.text) < _LONGEST_COMPARISON}
            users = []
            for user in self._pieces_in({*self._source_using(settings | comparisons), *(each.path for each in newest)}):
                # Any other function is the product's own work, and is followed only to its callers in the same file.
                functions = comparisons.union(each for each in newest if each.path == user.path)
                near = settings | functions if user.is_function else settings
                used = [each for each in near - {user} if each.is_used_in(user.body)]
                if used and user.can_be_copied and user not in found and len(found) < MAX_PIECES:
                    found[user] = {user}
                    users.append(user)
                found.get(user, set()).update(*(found[each] for each in used))
            newest = users
        return found

    def leads_to_the_fix(self, piece: Piece) -> bool:
        """Whether it may use what the reference changes. Then another fix may belong in it."""
        seen, newest = {piece}, [piece]
        while newest:
            code = "\n".join(each.text for each in newest)
            if len(seen) > MAX_PIECES or any(each.is_used_in(code) for each in self.fix):
                return True
            names = set(re.findall(r"\b\w+(?=\()|\b[A-Z]\w+", code)) - {each.name for each in seen}
            paths = {*self._source_defining(names), *(each.path for each in newest)}
            newest = [each for each in self._pieces_in(paths) if each.name in names]
            seen.update(newest)
        return False

    def namesakes(self, piece: Piece) -> set[str]:
        """The other files that define its name."""
        return set(self._source_defining({piece.name})) - {piece.path} if piece.definition else set()

    def tests_using(self, words: Collection[str], pattern: re.Pattern[str]) -> Iterator[list[SimpleStatement]]:
        """The tests of each file that has one of the words and the pattern. Hidden files come first."""
        task = self.task
        has_inline_tests = any(runner.marks_inline_tests for runner in task.runners)
        known = task.hidden.keys() | task.collected_from
        paths = [
            path for path in task.files_with(words) if has_inline_tests or path in known or self._is_of_tests(path)
        ]
        paths.sort(key=lambda path: (path not in task.hidden, is_test_name(path) and path not in known))
        files = ((path, task.supplied.get(path, task.tree.read(path))) for path in paths)
        return islice((self.tests_in(path, file) for path, file in files if pattern.search(text_of(file))), MAX_FILES)

    def tests_in(self, path: str, file: File | None) -> list[SimpleStatement]:
        if self._is_of_tests(path):
            return statements_in(path, file)
        lines = _lines_of_tests(outline_of(path, file))
        return [each for each in statements_in(path, file) if each.line in lines] if lines else []

    @cached_property
    def fix(self) -> set[Piece]:
        return {piece for path, file in self.task.reference.items() for piece in self._changed(path, file)}

    def _is_of_tests(self, path: str) -> bool:
        task = self.task
        is_supplied_whole = path in task.supplied and path not in task.hidden_in_source
        return task.is_in_tests(path) or is_setting(path) or is_supplied_whole

    def _source_using(self, pieces: Collection[Piece]) -> list[str]:
        words = {word for piece in pieces for word in piece.search_words}
        return self._source_with(words, lambda text: any(piece.is_used_in(text) for piece in pieces))

    def _source_defining(self, names: Set[str]) -> list[str]:
        return self._source_with(names, lambda text: not names.isdisjoint(_DEFINED.findall(text)))

    def _source_with(self, words: Collection[str], test: Callable[[str], bool]) -> list[str]:
        """`test` looks at the plain text, as an outline takes much longer to make."""
        paths = (path for path in self.task.files_with(words) if is_in_product(path) and not self._is_of_tests(path))
        return list(islice((path for path in paths if test(text_of(self.task.tree.read(path)))), MAX_FILES))

    def _definitions(self, path: str) -> list[Definition]:
        outline = outline_of(path, self.task.tree.read(path))
        tests = _lines_of_tests(outline)
        return [
            each
            for each in outline.definitions
            if each.construct is Construct.FUNCTION or (each.construct is Construct.VALUE and "=" in each.text)
            if each.name and each.head not in tests and not _is_in_a_callback(each, outline)
        ]

    def _pieces_in(self, paths: Iterable[str]) -> Iterator[Piece]:
        for path in sorted(paths):
            if path not in self._pieces:
                pieces = (Piece(path, each) for each in self._definitions(path))
                self._pieces[path] = [each for each in pieces if each not in self.fix]
            yield from self._pieces[path]

    def _changed(self, path: str, file: File | None) -> list[Piece]:
        before = self.task.tree.read(path)
        if not syntax_of(path) or _exports_only_data(outline_of(path, before)):
            return [Piece(path)] if file != before else []
        pieces = (Piece(path, each) for each in self._definitions(path))
        return [piece for piece in pieces if text_in(piece, before) != text_in(piece, file)]


def _lines_of_tests(outline: Outline) -> Set[int]:
    """Those of the tests inside a source file, with the modules that hold them."""
    tests = [each for each in outline.definitions if each.construct is Construct.TEST]
    heads = {head for each in tests for head in (each.head, *each.enclosing)}
    whole = (each for each in outline.definitions if each.construct is not Construct.TYPE and each.head in heads)
    return {number for each in whole for number in each.lines}


def _is_in_a_callback(definition: Definition, outline: Outline) -> bool:
    return outline.syntax is JAVASCRIPT and bool(definition.enclosing) and not definition.owners


def _exports_only_data(outline: Outline) -> bool:
    """As a JavaScript file of settings does. Its values have no names of their own."""
    bare = "\n".join(outline.bare)
    has_default = re.search(r"^(export default|module\.exports =)", bare, re.MULTILINE)
    has_code = re.search(r"=>|\) *\{|\brequire\(|^import ", bare, re.MULTILINE)
    return outline.syntax is JAVASCRIPT and bool(has_default) and not has_code
