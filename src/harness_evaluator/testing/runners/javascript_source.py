"""Just enough of a JavaScript parser to find the tests in a file, and a key in a config."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

MAX_SOURCE_CHARACTERS = 2**20
MAX_DEPTH = 100
_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\.)*+`?"""
_TOKEN = re.compile(rf"\s+|{_COMMENT}|{_STRING}|[\w$]+(?:\.[\w$]+)*|=>|.", re.DOTALL)
_REGEX = re.compile(r"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.){0,200}+\]){1,200}+/")
_BEFORE_REGEX = {*"(,=:[!&|?;{", "=>", "return"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_GROUPS, _TESTS = ("describe", "suite", "context"), ("it", "test", "specify")
_SKIPPED = re.compile(r"x(describe|it|test)|\w+\.(skip|todo)")
# The words and signs that start, or continue, a statement which calls no helper.
_HARMLESS = re.compile(
    r"import|export|const|let|var|function|async|class|type|interface|require|[^\w(\[].*"
    r"|(before|after)(Each|All)?|(vi|jest|mock|expect|chai|this)\..*"
)
_PLAIN_TITLE = re.compile(r"""(["'`])((?:(?!\1|\$\{)[^\\])+)\1""")


@dataclass(slots=True)
class Token:
    """A word, a string or a sign. For a bracket, also all that is in it."""

    text: str
    start: int
    end: int
    starts_statement: bool = False
    inside: list["Token"] = field(default_factory=list)


def parse(source: str) -> list[Token]:
    """Raises `ValueError` if the brackets do not match, as can happen with JSX or nested templates."""
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise ValueError("too long")
    open_brackets = [Token("", 0, 0)]
    for token in _tokens(source):
        if token.text in _CLOSERS.values():
            closed = open_brackets.pop()
            if _CLOSERS.get(closed.text) != token.text:
                raise ValueError("brackets do not match")
            closed.end = token.end
            continue
        open_brackets[-1].inside.append(token)
        if token.text in _CLOSERS:
            open_brackets.append(token)
        if len(open_brackets) > MAX_DEPTH:
            raise ValueError("too deep")
    (whole,) = open_brackets
    return whole.inside


def _tokens(source: str) -> Iterator[Token]:
    position, previous, new_line = 0, ";", True
    while found := (previous in _BEFORE_REGEX and _regex_at(source, position)) or _TOKEN.match(source, position):
        text, position = found[0], found.end()
        if text.isspace() or text.startswith(("//", "/*")):
            new_line = new_line or "\n" in text
        else:
            continues = previous in _BEFORE_REGEX
            yield Token(text, found.start(), position, previous in (";", "{") or (new_line and not continues))
            previous, new_line = text, False


def _regex_at(source: str, position: int) -> re.Match[str] | None:
    return None if source.startswith("/*", position) else _REGEX.match(source, position)


def declared_titles(source: str) -> list[tuple[str, ...]]:
    """The groups and the title of each test. Empty if any could come from a loop, a table or a helper."""
    try:
        return list(_titles(parse(source), ()))
    except ValueError:
        return []


def _titles(block: list[Token], groups: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for first, *rest in _statements(block):
        if first.text in (*_GROUPS, *_TESTS):
            (call,) = (token for token in rest if token.text != ";")
            yield from _titles_of_call(first.text, call.inside, groups)
        elif not _SKIPPED.fullmatch(first.text) and (not _HARMLESS.fullmatch(first.text) or _declares(rest)):
            raise ValueError("this statement may declare tests")


def _titles_of_call(function: str, arguments: list[Token], groups: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    title, comma, callback, *rest = arguments
    plain = _PLAIN_TITLE.fullmatch(title.text)
    if not plain or comma.text != "," or callback.text == "{":
        raise ValueError("a title that is computed, or options that may skip the test")
    if function in _TESTS:
        yield (*groups, plain[2])
    else:
        (body,) = (token for token in rest if token.text == "{")
        yield from _titles(body.inside, (*groups, plain[2]))


def _statements(block: list[Token]) -> list[list[Token]]:
    starts = [index for index, token in enumerate(block) if token.starts_statement or not index]
    return [block[start:end] for start, end in pairwise([*starts, len(block)])]


def _declares(tokens: list[Token]) -> bool:
    called = (name.text.partition(".")[0] for name, after in pairwise(tokens) if after.text == "(")
    return any(name in (*_GROUPS, *_TESTS) for name in called) or any(_declares(token.inside) for token in tokens)
