"""The outline of a Rust source file: its items, with their attributes. It may be cut short, or not be Rust at all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_DEPTH = 20
_TOKEN = re.compile(
    r"""
      //[^\n]* | /\*
    | [bc]?r(?P<hashes>\#{0,255})" .*? (?:"(?P=hashes)|\Z)
    | " (?:\\.|[^"\\])*+ "?
    | ' (?:\\.[^'\n]{0,8}|[^'\\]) '
    | (?:r\#)?\w+
    | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_OUTER_DOC = re.compile(r"///(?!/)")
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_NAMED = ("fn", "mod", "struct", "enum", "union", "trait", "macro_rules", "type", "static", "const")
_UNNAMED = ("impl", "use", "crate")
_ENDS_AT_SEMICOLON = ("type", "static", "const", "use")
_HOLDS_ITEMS = ("mod", "impl", "trait")
_TEST_ATTRIBUTE = re.compile(r"(\w+::)*test(\(.*)?", re.DOTALL)
_ONLY_FOR_TESTS = re.compile(r"cfg\((all\(([^()]*,)?)?test[,)]")


@dataclass(frozen=True, slots=True)
class Item:
    kind: str
    """Its keyword. Empty for the call of a macro."""
    name: str
    """For a kind that has none, its first words."""
    attributes: tuple[str, ...]
    """Without brackets and spaces, as in `cfg(test)`."""
    span: slice
    """With its attributes and its doc comment."""
    doc: slice
    """The `///` lines that it starts with."""
    items: tuple["Item", ...] | None
    """None unless it has braces that hold items."""

    @property
    def is_test(self) -> bool:
        return self.kind == "fn" and any(map(_TEST_ATTRIBUTE.fullmatch, self.attributes))

    @property
    def is_only_for_tests(self) -> bool:
        return self.is_test or any(map(_ONLY_FOR_TESTS.match, self.attributes))


def outline(text: str) -> tuple[Item, ...]:
    tokens = _Tokens(text)
    return tuple(tokens.items(0, len(tokens.words), depth=0))


def walk(items: tuple[Item, ...], parents: tuple[Item, ...] = ()) -> Iterator[tuple[tuple[Item, ...], Item]]:
    """Every item, with those that it is inside."""
    for item in items:
        yield parents, item
        yield from walk(item.items or (), (*parents, item))


class _Tokens:
    """Methods take and return places in `words`, which has no comments but doc comments."""

    def __init__(self, text: str) -> None:
        self.spans = list(_token_spans(text))
        self.words = [text[span] for span in self.spans]
        self.closing: dict[int, int] = {}
        opened = []
        for at, word in enumerate(self.words):
            if word in _OPENING:
                opened.append(at)
            elif word in _CLOSING and opened:
                self.closing[opened.pop()] = at

    def items(self, at: int, stop: int, depth: int) -> Iterator[Item]:
        while at < stop:
            if self.words[at : at + 3] == ["#", "!", "["]:
                at = self._after(at + 2)
                continue
            attributes, first = self._attributes(at, stop)
            kind, name, last = self._header(first, stop)
            if last == stop:
                return
            holds_items = kind in _HOLDS_ITEMS and last in self.closing and depth < MAX_DEPTH
            inside = tuple(self.items(last + 1, self.closing[last], depth + 1)) if holds_items else None
            start, end = self.spans[at].start, self._after(last)
            span = slice(start, self.spans[end - 1].stop)
            while self.words[at].startswith("///"):
                at += 1
            yield Item(kind, name, attributes, span, slice(start, self.spans[at].start), inside)
            at = end

    def _after(self, at: int) -> int:
        """Steps over a word, or over a bracket and all that is in it."""
        return self.closing.get(at, at) + 1

    def _attributes(self, at: int, stop: int) -> tuple[tuple[str, ...], int]:
        found = []
        while at < stop:
            if self.words[at : at + 2] == ["#", "["]:
                start, at = at + 2, self._after(at + 1)
                found.append("".join(self.words[start : at - 1]))
            elif self.words[at].startswith("///"):
                at += 1
            else:
                break
        return tuple(found), at

    def _header(self, at: int, stop: int) -> tuple[str, str, int]:
        """The kind and the name of an item, and the place of its body or its semicolon."""
        first, kind, name = at, "", ""
        while at < stop and self.words[at] != ";" and (self.words[at] != "{" or kind in _ENDS_AT_SEMICOLON):
            word, following = self.words[at], [word for word in self.words[at + 1 : at + 3] if word not in ("!", "mut")]
            is_qualifier = word == "const" and following[:1] in (["fn"], ["unsafe"], ["async"], ["extern"])
            if not kind and not is_qualifier and word in (*_NAMED, *_UNNAMED):
                kind, name = word, "".join(following[:1]) if word in _NAMED else ""
            at = self._after(at)
        return kind, name or " ".join(self.words[first:at]), at


def _token_spans(text: str) -> Iterator[slice]:
    at = 0
    while token := _TOKEN.search(text, at):
        at = token.end()
        if token[0] == "/*":
            at = _comment_end(text, at)
        elif not token[0].startswith("//") or _OUTER_DOC.match(token[0]):
            yield slice(*token.span())


def _comment_end(text: str, at: int) -> int:
    """Block comments nest."""
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, at):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)
