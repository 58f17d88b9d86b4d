"""The definitions in a file of code, told by indentation. It may be of any age, so no compiler is asked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness_evaluator.source_code.syntax import JAVASCRIPT, Construct, Syntax, Visibility

MAX_LINE = 400
"""Of a longer line, only the start is read."""
_MAX_DEPTH = 20
_IN_A_STRING = "~"
_CONTINUES = re.compile(r"[)\]}>]|\{$|(where|end)\b")
_ATTRIBUTE = re.compile(r"@(?!interface)|#\[|\[[A-Z]")
_INLINE_ATTRIBUTES = re.compile(r"^(@\w+ )+")
_BEFORE_A_DOCSTRING = re.compile(r"\A\Z|:\n\s*\Z")
_TITLE = re.compile(r"""(?:^[\w. ]+|[)`])\(\s*(['"`])((?:\\.|[^\\\n])*?)\1""")


@dataclass(frozen=True, slots=True)
class Definition:
    construct: Construct
    name: str
    """For a test or a group that a string names, that string. It is empty if it is worked out as the test runs."""
    owners: tuple[str, ...]
    signature: str
    visibility: Visibility
    lines: range
    """From 0, with its attributes and the comment above it."""
    head: int
    """The line that has its name."""
    enclosing: tuple[int, ...]
    """The first lines of the classes, groups and loops that it is in."""
    text: str
    """Without comments."""

    @property
    def full_name(self) -> tuple[str, ...]:
        return (*self.owners, self.name)


@dataclass(slots=True)
class _Statement:
    indent: int
    first: int
    """The line of its first attribute, if it has any."""
    head: int
    end: int = 0
    inside: list["_Statement"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Scope:
    owners: tuple[str, ...] = ()
    enclosing: tuple[int, ...] = ()
    type: Definition | None = None
    is_local: bool = False


class Outline:
    def __init__(self, syntax: Syntax, text: str) -> None:
        self.syntax = syntax
        self._tokens = re.compile(f"(?P<comment>{syntax.comments})|{syntax.strings}", re.DOTALL)
        self._original = text.split("\n")
        self.code = self._tokens.sub(_without_comment, text).split("\n")
        """The lines, without comments and docstrings."""
        self.bare = self._tokens.sub(_without_content, text).split("\n")
        """The lines, without comments or what is in strings."""
        statements = _statements(self.bare)
        self.exported = {word for each in statements for word in self._exported_by(each)}
        self.definitions = list(self._definitions(statements, _Scope()))

    @cached_property
    def by_name(self) -> Mapping[tuple[str, ...], list[Definition]]:
        """By their full names. A name may be defined more than once."""
        found: dict[tuple[str, ...], list[Definition]] = {}
        for definition in self.definitions:
            found.setdefault(definition.full_name, []).append(definition)
        return found

    def strings_in(self, code: str) -> list[str]:
        """Without their quotes."""
        found = (token[0] for token in self._tokens.finditer(code) if not token["comment"])
        return [text.strip(text[0]) if text[0] != "r" else text[1:].strip('#"') for text in found]

    def _exported_by(self, statement: _Statement) -> list[str]:
        if not re.match(self.syntax.exports, self.bare[statement.head].strip()):
            return []
        text = " ".join(self.code[statement.head : statement.end])
        return re.findall(r"\w+", re.sub(r"\bfrom \S+|\b(import|export|pub use|as)\b", "", text))

    def _definitions(self, statements: Sequence[_Statement], scope: _Scope) -> Iterator[Definition]:
        syntax = self.syntax
        forms = syntax.inner if scope.is_local else (*syntax.forms, *(syntax.members if scope.type else ()))
        for statement in statements:
            line = _INLINE_ATTRIBUTES.sub("", self.bare[statement.head].strip()[:MAX_LINE])
            found = next(((kind, match[1]) for kind, form in forms if (match := re.match(form, line))), None)
            inside = replace(scope, enclosing=(*scope.enclosing, statement.head))
            if not found or _ATTRIBUTE.match(line):
                yield from self._definitions(statement.inside, inside)
                continue
            yield (definition := self._definition(statement, *found, line, scope))
            if definition.construct in (Construct.TYPE, Construct.GROUP):
                owners = definition.full_name if definition.name else scope.owners
                own_type = definition if definition.construct is Construct.TYPE else None
                yield from self._definitions(statement.inside, _Scope(owners, inside.enclosing, own_type))
            elif definition.construct is not Construct.TEST:
                yield from self._definitions(statement.inside, replace(inside, is_local=True))

    def _definition(self, statement: _Statement, kind: Construct, name: str, line: str, scope: _Scope) -> Definition:
        first, text = statement.first, "\n".join(self.code[statement.first : statement.end])
        attributes = " ".join(self.bare[first : statement.head + 1])
        if kind is Construct.FUNCTION and re.search(self.syntax.test_mark, attributes):
            kind = Construct.TEST
        if self.syntax is JAVASCRIPT and kind in (Construct.TEST, Construct.GROUP):
            name = title[2] if (title := _TITLE.search(text.lstrip())) else ""
        while first and self._original[first - 1].strip() and not self.bare[first - 1].strip():
            first -= 1
        return Definition(
            construct=kind,
            name=name,
            owners=scope.owners,
            signature=self._signature(statement),
            visibility=self._visibility(name, line, scope.type),
            lines=range(first, statement.end),
            head=statement.head,
            enclosing=scope.enclosing,
            text=text,
        )

    def _visibility(self, name: str, line: str, owner: Definition | None) -> Visibility:
        own = self.syntax.visibility(name, line, owner.signature if owner else "")
        if own is Visibility.UNREACHABLE and name in self.exported:
            return Visibility.PRIVATE if name.startswith("_") else Visibility.PUBLIC
        # Tests may reach such a member through something public, but cannot count on its type.
        is_hidden = own is Visibility.PUBLIC and owner and owner.name.startswith("_")
        return Visibility.UNREACHABLE if is_hidden else own

    def _signature(self, statement: _Statement) -> str:
        """Its start, up to its body or its value."""
        bare, code = ("\n".join(lines[statement.head : statement.end]) for lines in (self.bare, self.code))
        depth, end = 0, len(bare)
        for mark in re.finditer(rf"[(\[]|[)\]]|\n|{self.syntax.body}", bare):
            depth += (mark[0] in "([") - (mark[0] in ")]")
            is_alias = mark[0] == "=" and re.search(r"\btype ", bare[: min(mark.start(), MAX_LINE)])
            if not (depth or mark[0] in ")]" or is_alias):
                end = mark.start()
                break
        one_line = " ".join(code[:end].split()).removesuffix(",")
        is_property = any(line.strip() == "@property" for line in self.bare[statement.first : statement.head])
        return "@property " * is_property + re.sub(r"(?<=\() |,? (?=\))", "", one_line)[:MAX_LINE]


def _is_comment(token: re.Match[str]) -> bool:
    if not token[0].startswith(('"""', "'''")):
        return bool(token["comment"])
    before = token.string[max(token.start() - MAX_LINE, 0) : token.start()]
    return bool(_BEFORE_A_DOCSTRING.search(before.rstrip(" r")))


def _without_comment(token: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", token[0]) if _is_comment(token) else token[0]


def _without_content(token: re.Match[str]) -> str:
    return _without_comment(token) if _is_comment(token) else '"' + re.sub(r"[^\n]", _IN_A_STRING, token[0][1:])


def _statements(lines: Sequence[str]) -> list[_Statement]:
    """Each is a line, with those that are indented below it or close its brackets."""
    unfinished = [_Statement(-1, 0, 0)]
    for number, line in enumerate(lines):
        if not (code := line.strip()):
            continue
        if not code.startswith(_IN_A_STRING):
            indent, continues = len(line) - len(line.lstrip()), bool(_CONTINUES.match(code))
            while unfinished[-1].indent >= indent + continues:
                unfinished.pop()
            if not continues and len(unfinished) < _MAX_DEPTH:
                neighbours = unfinished[-1].inside
                follows_attribute = neighbours and _is_only_attribute(lines[neighbours[-1].head].strip())
                neighbours.append(_Statement(indent, neighbours.pop().first if follows_attribute else number, number))
                unfinished.append(neighbours[-1])
        for statement in unfinished:
            statement.end = number + 1
    return unfinished[0].inside


def _is_only_attribute(line: str) -> bool:
    return bool(_ATTRIBUTE.match(line)) and not _INLINE_ATTRIBUTES.match(line)
