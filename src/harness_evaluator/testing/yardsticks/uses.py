"""How the tests use a piece of the project: as what they test, or as what they measure it against."""

import builtins
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from harness_evaluator.source_code.statements import Statement, Term
from harness_evaluator.source_code.text import words_of
from harness_evaluator.testing.yardsticks.pieces import Piece

_FUNCTION = re.compile(
    r"(?:\w+ )*?(?:def|function|fn|func(?: \([^)]*\))?) (\w+)[^(]*(\(.*)|(?:const|let) (\w+) =[^(]*(\([^()]*\)) =>"
    r"|(?!return|new|await|assert|else)(?:[\w<>\[\],]+ )+(\w+)(\([^()\"]*\))(?: throws .*)?$",
    re.DOTALL,
)
_CASES = re.compile(r"@.*?(?i:paramet)\w*(?:\.\w+)?\(\s*(\"[^\"]*\"|'[^']*'|[(\[][^()\[\]]*[)\]])?")
_ASSERTION = re.compile(r"(?i:assert)|\b(expect|should|require)\b|\bt\.\w+\(")
_FAILURE = re.compile(r"(raise|throw)\b|panic|\w+\.(Error|Fatal|[Ff]ail)")
_EQUALITY = re.compile(r"[=!]=|(?i:equal|_eq|_ne)|\bnot\b|assert\w*!?\(!|False|toBe\((?!true)")
_COMPARING = re.compile(r"(?i:assert|expect|check|verif|approx|close|near|within|equal|same|compare)|^to[A-Z]")
_EXPECTED = re.compile(r"(?i:expect|want)")
_EXPECTED_COMES_FIRST = re.compile(r"assertEquals\(|\.Equal\(t,")
_RUNS_A_PROGRAM = {"subprocess", "asyncio", "runpy", "urllib"}
_LIBRARIES = (sys.stdlib_module_names - _RUNS_A_PROGRAM) | words_of(
    "pytest numpy np yaml torch assert t require JSON Math Object Array Number String Date Promise fs console "
    "fmt filepath reflect strings strconv slices std f32 f64 Files Paths Path Arrays List Map Set Double Integer"
)
_BUILT_IN = {*dir(builtins)} | words_of(
    "if in not and or for return func function it test describe parseFloat parseInt readFileSync URL "
    "vec include_str Some Ok Err float64 int64 string append make"
)


class Use(Enum):
    YARDSTICK = auto()
    """The product's result is measured against it."""
    EITHER = auto()
    """Its result is compared with another of the product, and stands where the one under test usually does."""
    CASES = auto()
    """The tests loop over it."""
    TESTED = auto()
    """It is compared with nothing that the product works out."""


class _Holds(Enum):
    """What a term stands for."""

    PIECE = auto()
    """The piece's value, or one that the tests make of it."""
    RESULT = auto()
    """What the piece returns, or what the product loads from it."""
    PRODUCT = auto()
    """What the rest of the product gives."""
    NOTHING = auto()


@dataclass(frozen=True, slots=True)
class _Found:
    place: int
    holds: _Holds


class Reading:
    """Follows one piece through the tests' variables. Variables have no scope, as tests assign them before use."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.uses: set[Use] = set()
        self.measured: set[str] = set()
        """The product's functions that are called where the piece is used."""
        self.helpers: dict[str, _Holds] = {}
        """The tests' own functions and fixtures that return the piece."""
        self._pattern = re.compile(piece.pattern)
        self._compares, self._calls_the_product = piece.compares_arguments, piece.compares_with_a_call

    def read(self, statements: Sequence[Statement]) -> list[int]:
        """Read one file. Gives the ends of the piece's name, but not where it is part of what is tested."""
        self._variables, self._aliases, self._libraries = dict(self.helpers), set[str](), set[str]()
        self._function, self._given, self._calls = "", set[str](), set[str]()
        places = []
        for statement, following in zip(statements, [*statements[1:], None], strict=False):
            if statement.is_import and self.piece.definition:
                self._read_import(statement)
            else:
                fails = bool(following and _FAILURE.match(following.bare))
                places += [statement.start + place for place in self._read(statement, fails=fails)]
        return places

    def _read_import(self, statement: Statement) -> None:
        self._aliases.update(re.findall(rf"\b{re.escape(self.piece.name)}(?: as |: )(\w+)", statement.bare))
        if (module := re.match(r"(?:from|import) (\w+)", statement.bare)) and module[1] in _LIBRARIES:
            self._libraries |= words_of(statement.bare)

    def _read(self, statement: Statement, *, fails: bool) -> list[int]:
        start = self._enter_function(statement)
        assignment = None if start else statement.assignment
        value = assignment.value if assignment else range(start, len(statement.bare))
        terms = [term for term in statement.terms if term.span.start in value]
        mentions = self._mentions(statement, terms)
        calls = [term for term in terms if self._is_call_of_the_product(term, mentions)]
        loaders = [call for call in calls if not self.piece.definition and any(map(call.encloses, mentions))]
        calls = [call for call in calls if call not in loaders]
        product = [term.span.start for term in terms if term in calls or self._is_the_products(term, mentions)]
        found = [_Found(call.span.start, _Holds.RESULT) for call in loaders]
        for term in terms:
            if (holds := self._holds(term, mentions, product, statement)) is not _Holds.NOTHING:
                found.append(_Found(term.span.start, holds))
        if not (self.piece.definition or loaders):
            found += [_Found(place, _Holds.PIECE) for place in mentions]
        inputs = [call for call in calls if not _is_a_comparison(call, product, statement)]
        found = [each for each in found if not any(call.encloses(each.place) for call in inputs)]
        self._calls = {call.name for call in calls} or self._calls
        self._note(statement, found, product, is_check=fails or bool(_ASSERTION.search(statement.bare)))
        self._assign(statement, _held(found, product))
        if not self.piece.definition:
            return mentions
        # The same function may be applied to both sides, as when it takes away what should not be compared.
        kept = found if any(each.holds is not _Holds.PRODUCT for each in found) else []
        spans = [term.span for term in terms if any(each.place == term.span.start for each in kept)]
        return [end for end in mentions if any(end - 1 in span for span in spans)]

    def _enter_function(self, statement: Statement) -> int:
        """If a function starts here, its parameters hold the product's results. Gives where its default values are."""
        if cases := _CASES.match(statement.code):
            self._given |= words_of(cases[1] or "")
        if not (found := _FUNCTION.match(statement.bare)):
            return 0
        self._function, parameters = filter(None, found.groups())
        names = words_of(re.sub(r"[:=][^,]*", "", parameters)) - self._given - {"self", "cls", "t", "tmp_path"}
        self._variables |= {name: self.helpers.get(name, _Holds.PRODUCT) for name in names}
        defaults = re.findall(r"(\w+)[^,=]*=([^,]*)", parameters)
        self._variables |= {name: _Holds.PIECE for name, value in defaults if self.piece.is_used_in(value)}
        self._given = set()
        return statement.bare.find("=", found.start(found.lastindex or 0)) + 1 or len(statement.bare)

    def _mentions(self, statement: Statement, terms: Iterable[Term]) -> list[int]:
        """The places where the piece's name ends."""
        if not (own := self.piece.definition):
            return [found.end() for found in self._pattern.finditer(statement.code)]
        ends = []
        for term in terms:
            for found in self._pattern.finditer(statement.bare, term.span.start, term.span.stop):
                is_alone = found.start() == term.span.start and not term.is_member
                is_a_key = re.match(r"=(?!=)|: ", statement.bare[found.end() : found.end() + 2])
                if not (is_alone and (is_a_key or own.name in self._variables)):
                    ends.append(found.end())
        return ends

    def _names_the_piece(self, term: Term, mentions: Iterable[int]) -> bool:
        is_named = self.piece.definition and any(end - 1 in term.span for end in mentions)
        return bool(is_named) or term.parts[0] in self._aliases

    def _variable(self, term: Term) -> _Holds | None:
        parts = term.parts[1:] if term.parts[0] in ("self", "this", "cls") else term.parts
        if not parts or term.is_member or (term.arguments is not None and len(parts) == 1):
            return self.helpers.get(term.name)
        return self._variables.get(parts[0], self.helpers.get(term.name))

    def _is_call_of_the_product(self, term: Term, mentions: Iterable[int]) -> bool:
        """Any call that is not known to be the language's, a test library's or a variable's."""
        root = term.parts[0]
        of_a_library = root in _LIBRARIES or root in self._libraries or (term.parts == (root,) and root in _BUILT_IN)
        is_known = of_a_library or term.is_member or _COMPARING.search(term.name)
        is_other = self._variable(term) not in (None, _Holds.PRODUCT) or self._names_the_piece(term, mentions)
        return term.arguments is not None and not (is_known or is_other)

    def _is_the_products(self, term: Term, mentions: Iterable[int]) -> bool:
        return self._variable(term) is _Holds.PRODUCT and not self._names_the_piece(term, mentions)

    def _holds(self, term: Term, mentions: Iterable[int], product: Sequence[int], statement: Statement) -> _Holds:
        """`PRODUCT` here is the piece as a step in what is tested, as `decode` is in `decode(encode(x))`."""
        if not self._names_the_piece(term, mentions):
            holds = self._variable(term)
            return holds if holds in (_Holds.PIECE, _Holds.RESULT) else _Holds.NOTHING
        if not self.piece.is_function:
            return _Holds.PIECE
        arguments = term.arguments or range(0)
        is_a_verdict = not _EQUALITY.search(statement.bare[: arguments.start] + statement.bare[arguments.stop :])
        takes_a_result = any(map(term.encloses, product))
        if is_a_verdict and (self._compares if takes_a_result else self._calls_the_product):
            return _Holds.PIECE
        is_a_method = term.is_member or self._variable(term) is _Holds.PRODUCT
        return _Holds.PRODUCT if takes_a_result or is_a_method else _Holds.RESULT

    def _note(self, statement: Statement, found: Sequence[_Found], product: Sequence[int], *, is_check: bool) -> None:
        kinds = {each.holds for each in found}
        results = [each.place for each in found if each.holds is _Holds.RESULT]
        if _Holds.PIECE in kinds and (product or (self._calls_the_product and self.piece.is_used_in(statement.bare))):
            use = Use.YARDSTICK
        elif results and product and is_check:
            comes_last = min(results) > min(product)
            use = Use.YARDSTICK if comes_last != bool(_EXPECTED_COMES_FIRST.search(statement.bare)) else Use.EITHER
        elif kinds and is_check:
            use = Use.TESTED
        elif _Holds.PIECE in kinds and re.match(r"for\b|@|.*\.(each|forEach)\(", statement.bare):
            use = Use.CASES
        elif _Holds.PIECE in kinds and statement.bare.startswith("if"):  # which decides what is checked
            use = Use.YARDSTICK
        else:
            return
        self.uses.add(use)
        self.measured |= self._calls if use is Use.YARDSTICK else set()

    def _assign(self, statement: Statement, holds: _Holds) -> None:
        assigned = statement.assignment.names if statement.assignment and not _FUNCTION.match(statement.bare) else ()
        for name in self._given if statement.bare.startswith("@") else assigned:
            is_expected = holds is _Holds.RESULT and _EXPECTED.search(name)
            self._variables[name] = _Holds.PIECE if is_expected else holds
        returns = re.match(r"(return|yield)\b|const .*=>.", statement.bare)
        if returns and self._function and holds in (_Holds.PIECE, _Holds.RESULT):
            self.helpers[self._function] = holds


def _held(found: Iterable[_Found], product: Sequence[int]) -> _Holds:
    """What a statement's value stands for."""
    kinds = {each.holds for each in found}
    if product or _Holds.PRODUCT in kinds:
        return _Holds.PRODUCT
    return next((each for each in (_Holds.RESULT, _Holds.PIECE) if each in kinds), _Holds.NOTHING)


def _is_a_comparison(call: Term, product: Iterable[int], statement: Statement) -> bool:
    """A call whose answer is asserted as it is, and that takes a result of the product, as `fits(fee(11), LIMIT)`."""
    is_asserted = _ASSERTION.search(statement.bare) and not _EQUALITY.search(statement.bare)
    return bool(is_asserted) and any(map(call.encloses, product))
