"""The definitions in a file of code, told by indentation. It may be of any age, so no compiler is asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness_evaluator.sources.mining.syntax import JAVASCRIPT, Construct, Syntax, Visibility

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
        self.definitions = list(self._definitions(statements, (), None, is_local=False))

    def strings_in(self, code: str) -> list[str]:
        """Without their quotes."""
        found = (token[0] for token in self._tokens.finditer(code) if not token["comment"])
        return [text.strip(text[0]) if text[0] != "r" else text[1:].strip('#"') for text in found]

    def _exported_by(self, statement: _Statement) -> list[str]:
        if not re.match(self.syntax.exports, self.bare[statement.head].strip()):
            return []
        text = " ".join(self.code[statement.head : statement.end])
        return re.findall(r"\w+", re.sub(r"\bfrom \S+|\b(import|export|pub use|as)\b", "", text))

    def _definitions(
        self, statements: Sequence[_Statement], owners: tuple[str, ...], type_line: str | None, *, is_local: bool
    ) -> Iterator[Definition]:
        syntax = self.syntax
        forms = syntax.inner if is_local else (*syntax.forms, *(syntax.members if type_line else ()))
        for statement in statements:
            line = _INLINE_ATTRIBUTES.sub("", self.bare[statement.head].strip()[:MAX_LINE])
            found = next(((kind, match[1]) for kind, form in forms if (match := re.match(form, line))), None)
            if not found or _ATTRIBUTE.match(line):
                yield from self._definitions(statement.inside, owners, type_line, is_local=is_local)
                continue
            yield (definition := self._definition(statement, *found, owners, line, type_line or ""))
            if definition.construct in (Construct.TYPE, Construct.GROUP):
                inside = line if definition.construct is Construct.TYPE else None
                within = definition.full_name if definition.name else owners
                yield from self._definitions(statement.inside, within, inside, is_local=False)
            elif definition.construct is not Construct.TEST:
                yield from self._definitions(statement.inside, owners, type_line, is_local=True)

    def _definition(
        self, statement: _Statement, construct: Construct, name: str, owners: tuple[str, ...], line: str, type_line: str
    ) -> Definition:
        first, text = statement.first, "\n".join(self.code[statement.first : statement.end])
        attributes = " ".join(self.bare[first : statement.head + 1])
        if construct is Construct.FUNCTION and re.search(self.syntax.test_mark, attributes):
            construct = Construct.TEST
        if self.syntax is JAVASCRIPT and construct in (Construct.TEST, Construct.GROUP):
            name = title[2] if (title := _TITLE.search(text.lstrip())) else ""
        visibility = self.syntax.visibility(name, line, type_line)
        if visibility is Visibility.UNREACHABLE and name in self.exported:
            visibility = Visibility.PRIVATE if name.startswith("_") else Visibility.PUBLIC
        while first and self._original[first - 1].strip() and not self.bare[first - 1].strip():
            first -= 1
        return Definition(
            construct, name, owners, self._signature(statement), visibility, range(first, statement.end), text
        )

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
