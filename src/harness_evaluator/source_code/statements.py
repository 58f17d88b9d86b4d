"""The simple statements of a file of code, and the names that each one uses and assigns."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from harness_evaluator.source_code.outline import Outline
from harness_evaluator.source_code.syntax import PYTHON

MAX_STATEMENT = 10_000
"""Of a longer statement, only the start is read."""

_SIGN = re.compile(r"[()\[\]{};:\n]")
_PYTHON_BLOCK = re.compile(r"\s*(async )?(def|class|for|while|with|if|elif|else|try|except|finally)\b")
_IF = re.compile(r"\s*if\b")
_BEFORE_A_LITERAL = re.compile(r"([=(\[,:]|\b(return|import|export|const|let|var|default))\s*$")
_BEFORE_A_BLOCK = re.compile(r"(=>|\) |\belse )\s*$")
_NAME = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]*+(?:(?:\.|::)[A-Za-z_$][\w$]*+)*+")
_OPENS_ARGUMENTS = re.compile(r"!?\(")
_IMPORT = re.compile(
    r"(import|from|(pub(\(\w+\))? )?use)\s|export (\{|\*)|(const|let|var) (\{[^=]*\} = [\w.]+$|[^=]*= require\()"
)
_ASSIGNMENTS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"for (?P<names>.*):= range\b(?P<value>.*)",
        r"(async )?for\b(?P<names>.*?)(\b(in|of)\b|:)(?P<value>.*)",
        r"(async )?with\b(?P<value>.*)\bas (?P<names>.*)",
        r"import\b(?P<names>.*)\bfrom\b(?P<value>.*)",
        r"(?!assert\b)(?P<names>(\{[^=()]*\}(?= =)|[^(){}=]|\([\w, ]*\)(?= =))*?)(?<![=!<>])=(?![=>])(?P<value>.*)",
        r"(?P<value>.*?)(\((?P<names>[^()]*)\)|(?P<name>\w+)) =>$",
    )
]
_FUNCTIONS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(?:\w+ )*?(?:def|function|fn|func(?: \([^)]*\))?) (?P<name>\w+)[^(]*\((?P<parameters>.*)",
        r"(?:const|let) (?P<name>\w+) =[^(]*\((?P<parameters>[^()]*)\) =>",
        r"(?!(?:return|new|await|assert|if|elif|else|for|while|with|raise|throw|yield|defer|go) )"  # Java's form
        r"(?:[\w<>\[\],]+ )+(?P<name>\w+)\((?P<parameters>[^()\"]*)\)( throws .*)?$",
    )
]
_NO_VARIABLE = frozenset(("const", "let", "var", "mut", "final", "if", "self", "this", "cls", "_"))


@dataclass(frozen=True, slots=True)
class Term:
    """A name with those that lead to it, as in `shop.fees.fee`. Places count from the start of its statement."""

    parts: tuple[str, ...]
    span: range
    arguments: range | None
    """What is between its brackets, if it is called."""
    is_member: bool
    """It continues an expression, as `total` does in `cart().total`."""

    @property
    def name(self) -> str:
        return self.parts[-1]

    def encloses(self, place: int) -> bool:
        return place in (self.arguments or ())

    def end_of(self, part: str, statement: "SimpleStatement") -> int:
        word = re.compile(rf"(?<![\w$]){re.escape(part)}(?![\w$])").search(statement.bare, self.span.start)
        return word.end() if word else self.span.stop


@dataclass(frozen=True, slots=True)
class FunctionHead:
    name: str
    parameters: Mapping[str, str]
    """Each with its default value, if it has one."""


@dataclass(frozen=True)
class SimpleStatement:
    start: int
    line: int
    bare: str
    """Without comments or what is in strings."""
    code: str
    """Without comments."""
    is_condition: bool
    """It is an `if`, or follows the `;` of one."""

    @property
    def is_import(self) -> bool:
        return bool(_IMPORT.match(self.bare))

    @cached_property
    def terms(self) -> list[Term]:
        closing, terms = _closing_brackets(self.bare), []
        for found in _NAME.finditer(self.bare):
            call = _OPENS_ARGUMENTS.match(self.bare, found.end())
            arguments = range(call.end(), closing.get(call.end() - 1, len(self.bare))) if call else None
            is_member = self.bare[max(found.start() - 2, 0) : found.start()].lstrip(')]?"~ \n') == "."
            terms.append(Term(tuple(re.split(r"\.|::", found[0])), range(*found.span()), arguments, is_member))
        return terms

    @cached_property
    def function(self) -> FunctionHead | None:
        """The one that starts here."""
        if not (found := _first_match(_FUNCTIONS, self.bare)):
            return None
        parts = (re.sub(r":[^=]*", "", each).partition("=") for each in found["parameters"].split(","))
        parameters = {name: default for names, _, default in parts for name in _variables(names)}
        return FunctionHead(found["name"], parameters)

    @property
    def assigned(self) -> set[str]:
        """The variables that it gives a value. A loop, a `with` and a callback do that too."""
        if not (found := self._assignment):
            return set()
        targets = found["names"] or found.groupdict().get("name") or ""
        return _variables(re.sub(r"(?<=\w)\[.*|: [^,{}]*$", "", targets))  # without an index or a type

    @cached_property
    def value(self) -> range:
        """The part of it that is worked out, without the names that it assigns or defines."""
        if self.function:
            return range(self.bare.find("=") + 1 or len(self.bare), len(self.bare))
        return range(*self._assignment.span("value")) if self._assignment else range(len(self.bare))

    @cached_property
    def _assignment(self) -> re.Match[str] | None:
        return _first_match(_ASSIGNMENTS, self.bare)


def _first_match(patterns: Iterable[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(text) for pattern in patterns)), None)


def _variables(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text)) - _NO_VARIABLE


def statements_of(outline: Outline) -> list[SimpleStatement]:
    """The head of a block is a statement, and so is each one in it."""
    bare, code = "\n".join(outline.bare) + "\n", "\n".join(outline.code)
    statements, start, line = [], 0, 0
    for end in _ends(bare, is_python=outline.syntax is PYTHON):
        if text := bare[start:end].strip()[:MAX_STATEMENT]:
            first = bare.index(text[0], start)
            own_line = line + bare.count("\n", start, first)
            is_condition = bool(_IF.match(outline.bare[own_line])) and (text.startswith("if") or bare[end] == "{")
            statements.append(SimpleStatement(first, own_line, text, code[first : first + len(text)], is_condition))
        start, line = end + 1, line + bare.count("\n", start, end + 1)
    return statements


def _ends(bare: str, *, is_python: bool) -> Iterator[int]:
    start = depth = 0
    for found in _SIGN.finditer(bare):
        sign, place = found[0], found.start()
        if sign in "([" or (sign == "{" and (is_python or not _opens_a_block(bare, place))):
            depth += 1
        elif sign in ")]}" and depth:
            depth -= 1
        elif sign == ":" and not (is_python and _PYTHON_BLOCK.match(bare, start)):
            continue
        elif sign == "{" or not (depth or sign in ")]" or bare.startswith("~", place + 1)):
            start, depth = place + 1, 0
            yield place


def _opens_a_block(bare: str, place: int) -> bool:
    before = bare[max(place - 20, 0) : place]
    return bool(_BEFORE_A_BLOCK.search(before) or (bare[place + 1] == "\n" and not _BEFORE_A_LITERAL.search(before)))


def _closing_brackets(bare: str) -> dict[int, int]:
    opened, closing = [], {}
    for found in re.finditer(r"[()]", bare):
        if found[0] == "(":
            opened.append(found.start())
        elif opened:
            closing[opened.pop()] = found.start()
    return closing
