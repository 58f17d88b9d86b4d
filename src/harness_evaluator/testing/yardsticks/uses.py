"""How the tests use a piece of the project: as what they test, or as what they measure it against."""

import builtins
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from harness_evaluator.source_code.statements import SimpleStatement, Term
from harness_evaluator.source_code.syntax import JAVASCRIPT, PYTHON, syntax_of
from harness_evaluator.source_code.text import words_of
from harness_evaluator.testing.yardsticks.pieces import NAMED_LIKE_A_COMPARISON, Piece

_CASES = re.compile(r"@.*?(?i:paramet)\w*(?:\.\w+)?\(\s*(\"[^\"]*\"|'[^']*'|[(\[][^()\[\]]*[)\]])?")
_IMPORTED_NAMES = re.compile(r"\{.*\}|(?<=\w) import .*", re.DOTALL)
_AFTER_A_KEY = re.compile(r"=(?!=)|: ")
_OF_A_LAMBDA = re.compile(r"\blambda ([\w, ]*):")
_LOOP = re.compile(r"for\b|@|.*\.(each|forEach)\(")
_RETURN = re.compile(r"(return|yield)\b|const .*=>.")
_ASSERTION = re.compile(r"(?i:assert)|\b(expect|should)\b|\brequire\.|\bt\.\w+\(")
_FAILURE = re.compile(r"(raise|throw)\b|panic|\w+\.(Error|Fatal|[Ff]ail)")
_WITH_A_VALUE = re.compile(r"([=!]==?|(?i:equal\w*|_eq!|_ne!|toBe)\()(?! *(\[\]|nil\b|true\b|True\b))")
_NEGATION = re.compile(r"\bnot\b|!(?![=(])|[Ff]alse")
_EXPECTED = re.compile(r"(?i:expect|want)")
_EXPECTED_COMES_FIRST = re.compile(r"assertEquals\(|\.Equal\(t,")

_LIBRARIES = (sys.stdlib_module_names - {"subprocess", "asyncio", "runpy", "urllib"}) | words_of(
    "pytest numpy np yaml torch assert t require JSON Math Object Array Number String Date Promise fs console "
    "fmt filepath reflect strings strconv slices std f32 f64 Files Paths Path Arrays List Map Set Double Integer"
)
"""Those that can start the product are not among them."""
_BUILT_IN = {*dir(builtins)} | words_of(
    "if in not and or for return func function it test describe parseFloat parseInt readFileSync URL "
    "vec include_str Some Ok Err float64 int64 string append make"
)


class Use(Enum):
    YARDSTICK = auto()
    """A result of the product is measured against it."""
    WHOLE_CHECK = auto()
    """It calls the product itself, and compares the result with what the test gives it."""
    ANSWERS_YES = auto()
    """It takes a result of the product, and its answer is asserted as it is."""
    ANSWERS_NO = auto()
    EITHER = auto()
    """It is compared with another result of the product, and either one may be under test."""
    CASES = auto()
    """The tests loop over it."""
    TESTED = auto()
    """It is compared with nothing that the product works out."""


class Holds(Enum):
    """What a name stands for in a test."""

    PIECE = auto()
    """The piece's value, or one that the tests make of it. A function that compares counts as this too."""
    RESULT = auto()
    """What the piece returns, or what the product loads from it."""
    STEP = auto()
    """What the piece makes of a result of the product, as in `decode(encode(x))`."""
    PRODUCT = auto()
    """What the rest of the product gives."""
    NOTHING = auto()


@dataclass(slots=True)
class UsesFound:
    uses: set[Use] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)
    """The product's functions that are called where the piece is a yardstick."""
    helpers: dict[str, Holds] = field(default_factory=dict)
    """The tests' own functions and fixtures that return the piece."""
    places: list[int] = field(default_factory=list)
    """Where its name ends in the file, but not where it is an input or a step of what is tested."""


@dataclass(frozen=True, slots=True)
class Search:
    """What to look for in the tests."""

    piece: Piece
    namesakes: Collection[str] = ()
    """The other modules that define its name."""
    to_fix: Collection[str] = ()
    """The values that the reference changes. They are under test, as the results of calls are."""

    def is_of_a_namesake(self, statement: SimpleStatement) -> bool:
        """For an import."""
        module = _IMPORTED_NAMES.sub("", statement.code)
        return self.piece.is_used_in(statement.code) and not words_of(module).isdisjoint(self.namesakes)


def usage_in(tests: Sequence[SimpleStatement], search: Search, helpers: Mapping[str, Holds]) -> UsesFound:
    """In one file."""
    reader = _Reader(search, UsesFound(helpers=dict(helpers)))
    for statement, following in zip(tests, [*tests[1:], None], strict=False):
        if statement.is_import and search.piece.definition:
            reader.read_import(statement)
        else:
            fails = following and _FAILURE.match(following.bare)
            reader.read(statement, is_check=bool(fails or _ASSERTION.search(statement.bare)))
    return reader.usage


class _Reader:
    """Follows one piece through a file's variables. They need no scopes, as tests assign them before use."""

    def __init__(self, search: Search, usage: UsesFound) -> None:
        self.search, self.piece, self.usage = search, search.piece, usage
        self.variables = dict.fromkeys(search.to_fix, Holds.PRODUCT) | usage.helpers
        self.is_in_scope = syntax_of(self.piece.path) not in (PYTHON, JAVASCRIPT)
        """Whether its bare name means the piece. Go, Rust and Java need no import in its own package."""
        self.aliases: set[str] = set()
        self.libraries = set(_LIBRARIES)
        self.function = ""
        self.cases: set[str] = set()
        """The parameters that a decorator fills in for the next function."""
        self.last_calls: set[str] = set()

    def read_import(self, statement: SimpleStatement) -> None:
        name = self.piece.name
        aliases = re.findall(rf"\b{re.escape(name)}(?: as |: )(\w+)", statement.bare)
        if self.search.is_of_a_namesake(statement):
            self.variables |= dict.fromkeys(aliases or [name], Holds.NOTHING)
        else:
            self.aliases.update(aliases)
            self.is_in_scope |= self.piece.is_used_in(statement.bare) or statement.bare.endswith("*")
        if (module := re.match(r"(?:from|import) (\w+)", statement.bare)) and module[1] in _LIBRARIES:
            self.libraries |= words_of(statement.bare)

    def read(self, statement: SimpleStatement, *, is_check: bool) -> None:
        if cases := _CASES.match(statement.code):
            self.cases |= words_of(cases[1] or "")
        self.variables |= dict.fromkeys(words_of(" ".join(_OF_A_LAMBDA.findall(statement.bare))), Holds.NOTHING)
        terms = [term for term in statement.terms if term.span.start in statement.value]
        mentions = self._mentions(statement, terms)
        named = {term for term in terms if self._names_the_piece(term, mentions)}
        variables = {term.span.start: self._variable(term) for term in terms if term not in named}
        calls = {term for term in terms if term not in named and self._is_call_of_the_product(term)}
        loaders = {call for call in calls if not self.piece.definition and any(map(call.encloses, mentions))}
        calls -= loaders

        # The places of the product's results, and of all that comes from the piece.
        product = sorted({call.span.start for call in calls} | _places_of({Holds.PRODUCT}, variables).keys())
        found = {term.span.start: self._holds(term, product, statement) for term in named}
        found |= {term.span.start: Holds.RESULT for term in loaders}
        found |= dict.fromkeys(() if self.piece.definition or loaders else mentions, Holds.PIECE)
        found |= _places_of({Holds.PIECE, Holds.RESULT}, variables)
        found = _without_inputs(found, calls, {c for c in calls if is_check and _is_a_verdict(c, product, statement)})

        self.last_calls = {call.name for call in calls} or self.last_calls
        if use := self._use(statement, found, product, named, is_check=is_check):
            self.usage.uses.add(use)
            self.usage.measured |= self.last_calls if use is Use.YARDSTICK else set()
        if use not in (None, Use.TESTED) or set(found.values()) != {Holds.STEP}:
            spans = [term.span for term in named if term.span.start in found]
            ends = (end for end in mentions if not self.piece.definition or any(end - 1 in span for span in spans))
            self.usage.places += [statement.start + end for end in ends]
        self._assign(statement, _held(found.values(), product))
        if statement.terms and statement.terms[0] in calls:  # A call on its own works by changing its arguments.
            changed = (term.name for term in terms if self._variable(term) is Holds.NOTHING)
            self.variables |= dict.fromkeys(changed, Holds.PRODUCT)

    def _mentions(self, statement: SimpleStatement, terms: Iterable[Term]) -> list[int]:
        """The places where the piece's name ends."""
        if not self.piece.definition:
            return [found.end() for found in self.piece.pattern.finditer(statement.code)]
        own = (term for term in terms if self.piece.name in term.parts and not self._means_another(term))
        ends = (term.end_of(self.piece.name, statement) for term in own)
        return [end for end in ends if not _AFTER_A_KEY.match(statement.bare, end)]

    def _means_another(self, term: Term) -> bool:
        """For a term with the piece's name."""
        before = term.parts[: term.parts.index(self.piece.name)]
        if not (before or term.is_member):
            return self.piece.name in self.variables or not self.is_in_scope
        if before and (before[0] in self.libraries or not set(before).isdisjoint(self.search.namesakes)):
            return True
        if self.piece.is_member_of_objects:
            return False
        owners = self.piece.definition.owners if self.piece.definition else ()
        return term.is_member or before[0] in self.variables or bool(owners and before[-1] != owners[-1])

    def _names_the_piece(self, term: Term, mentions: Iterable[int]) -> bool:
        is_named = self.piece.definition and any(end - 1 in term.span for end in mentions)
        return bool(is_named) or term.parts[0] in self.aliases

    def _variable(self, term: Term) -> Holds | None:
        parts = term.parts[1:] if term.parts[0] in ("self", "this", "cls") else term.parts
        if not parts or term.is_member or (term.arguments is not None and len(parts) == 1):
            return self.usage.helpers.get(term.name)
        return self.variables.get(parts[0], self.usage.helpers.get(term.name))

    def _is_call_of_the_product(self, term: Term) -> bool:
        """Any call that is not known to be the language's, a test library's or a plain variable's."""
        root = term.parts[0]
        of_a_library = root in self.libraries or (term.parts == (root,) and root in _BUILT_IN)
        is_known = of_a_library or term.is_member or NAMED_LIKE_A_COMPARISON.search(term.name)
        return term.arguments is not None and not is_known and self._variable(term) in (None, Holds.PRODUCT)

    def _holds(self, term: Term, product: Sequence[int], statement: SimpleStatement) -> Holds:
        """For a term that names the piece."""
        if not self.piece.is_function:
            return Holds.PIECE
        takes_a_result = any(map(term.encloses, product)) or term.is_member or self._variable(term) is Holds.PRODUCT
        checks_by_itself = self.piece.compares_with_a_call and not statement.assigned
        compares = self.piece.compares_arguments if takes_a_result else checks_by_itself
        if compares and not (_WITH_A_VALUE.search(_around(term, statement)) or _is_negated(term, statement)):
            return Holds.PIECE
        return Holds.STEP if takes_a_result else Holds.RESULT

    def _use(
        self,
        statement: SimpleStatement,
        found: Mapping[int, Holds],
        product: list[int],
        named: Collection[Term],
        *,
        is_check: bool,
    ) -> Use | None:
        kinds = list(found.values())
        if Holds.PIECE in kinds and product:
            return Use.YARDSTICK
        if Holds.PIECE in kinds and named and self.piece.is_function:
            return Use.YARDSTICK if self.piece.is_member_of_objects else Use.WHOLE_CHECK  # got.Equal(want)
        if not is_check:
            if Holds.PIECE in kinds and statement.is_condition:  # which decides what is checked
                return Use.YARDSTICK
            return Use.CASES if Holds.PIECE in kinds and _LOOP.match(statement.bare) else None
        if Holds.RESULT in kinds and product:
            comes_last = min(place for place, holds in found.items() if holds is Holds.RESULT) > product[0]
            return Use.YARDSTICK if comes_last != bool(_EXPECTED_COMES_FIRST.search(statement.bare)) else Use.EITHER
        if kinds.count(Holds.STEP) > 1:  # It is applied to both sides, and may take away their difference.
            return Use.EITHER
        if Holds.STEP in kinds and (asked := [term for term in named if _is_a_verdict(term, product, statement)]):
            return Use.ANSWERS_NO if _is_negated(asked[0], statement) else Use.ANSWERS_YES
        return Use.TESTED if kinds else None

    def _assign(self, statement: SimpleStatement, holds: Holds) -> None:
        if function := statement.function:
            self.function = function.name
            for name, default in function.parameters.items():
                if name not in self.cases:
                    self.variables[name] = self._parameter(name, default)
            self.cases = set()
        elif statement.bare.startswith("@"):
            self.variables |= dict.fromkeys(self.cases, holds)
        for name in () if function else statement.assigned:
            self.variables[name] = Holds.PIECE if holds is Holds.RESULT and _EXPECTED.search(name) else holds
        if self.function and holds in (Holds.PIECE, Holds.RESULT) and _RETURN.match(statement.bare):
            self.usage.helpers[self.function] = holds

    def _parameter(self, name: str, default: str) -> Holds:
        """A helper of the tests is usually given a result of the product, and so is a test by its fixtures."""
        if self.piece.is_used_in(default):
            return Holds.PIECE
        is_plain = _EXPECTED.search(name) or name in ("t", "tmp_path")
        return self.usage.helpers.get(name, Holds.NOTHING if is_plain else Holds.PRODUCT)


def _places_of(kinds: Collection[Holds], variables: Mapping[int, Holds | None]) -> dict[int, Holds]:
    return {place: holds for place, holds in variables.items() if holds and holds in kinds}


def _without_inputs(found: Mapping[int, Holds], calls: set[Term], verdicts: set[Term]) -> dict[int, Holds]:
    """What a call of the product takes is an input, unless it is a limit, as in `assert fits(fee(11), LIMIT)`."""
    return {
        place: holds
        for place, holds in found.items()
        if not any(call.encloses(place) for call in (calls - verdicts if holds is Holds.PIECE else calls))
    }


def _held(found: Collection[Holds], product: Sequence[int]) -> Holds:
    """What a whole statement's value stands for."""
    if product or Holds.STEP in found:
        return Holds.PRODUCT
    return next((each for each in (Holds.RESULT, Holds.PIECE) if each in found), Holds.NOTHING)


def _around(call: Term, statement: SimpleStatement) -> str:
    return statement.bare[: call.span.start] + statement.bare[(call.arguments or call.span).stop :]


def _is_negated(call: Term, statement: SimpleStatement) -> bool:
    """An `if` that fails the test asks for the opposite of its condition."""
    return bool(_NEGATION.search(_around(call, statement))) != statement.is_condition


def _is_a_verdict(call: Term, product: Iterable[int], statement: SimpleStatement) -> bool:
    """Whether it takes a result of the product, and its answer is compared with no value."""
    return any(map(call.encloses, product)) and not _WITH_A_VALUE.search(_around(call, statement))
