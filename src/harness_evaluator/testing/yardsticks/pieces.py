"""A piece of a project that tests may use: a value, a function, or a file of data."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from harness_evaluator.source_code.outline import Definition
from harness_evaluator.source_code.syntax import Construct, syntax_of
from harness_evaluator.source_code.text import words_of

NAMED_LIKE_A_COMPARISON = re.compile(r"(?i:assert|expect|check|verif|approx|close|near|within|equal|same|compare)")
_MOST_PARAMETERS = 8
_FUNCTION_AS_A_VALUE = re.compile(r"[^=]*=\s*(async\s*)?(lambda|function|func\b|\([^()]*\)[^=]*=>|\w+ =>)")
_OF_AN_OBJECT = re.compile(r"\s*(self\.|this\.|func \()")
_STRING = re.compile(r"""(['"`]).*?\1""")
_COMPUTED = re.compile(r"(?<![\w.])(?!true|false|null)[a-z_]\w*+(?!\s*:)")
_PARAMETERS = re.compile(r"\blambda\b([^:]*)|(\w+) =>|\((.*?)\)", re.DOTALL)
_ONE_AGAINST_THE_OTHER = (
    r"\b{0}\b[^=!<>,\n-]{{0,40}}(?:[=!]==?|-) *[\w.(]{{0,40}}\b{1}\b",  # a == b, abs(a.x - b.x)
    r"(?i:close|equal|zip|approx|diff)\w*\(\W?{0}, *\W?{1}\b",  # isclose(a, b)
    r"\b{0}\.(?i:equal|abs_diff|subtract|compare)\w*\(\W?{1}\)",  # a.equals(b)
)
_AGAINST_A_CALL = (
    r"\) *(?:[=!]==?|-) *(?:[\w.]*approx\()?{0}\b(?![.(\[])",  # fee(cents) == due
    r"\b{0} *(?:[=!]==?|-) *[\w.]+\(",
)


@dataclass(frozen=True)
class Piece:
    """As it is at the start of the task."""

    path: str
    definition: Definition | None = None
    """None for a whole file."""

    @property
    def name(self) -> str:
        """What code calls it. JavaScript leaves the suffix out of a path."""
        if self.definition:
            return self.definition.name
        name = posixpath.basename(self.path)
        return posixpath.splitext(name)[0] if syntax_of(name) else name

    @property
    def search_words(self) -> set[str]:
        """Code that uses it has one of these. The name of a file may be put together from parts."""
        if self.definition:
            return {self.name}
        first, _, suffixes = self.name.partition(".")
        return {self.name, first, suffixes if "." in suffixes else posixpath.basename(posixpath.dirname(self.path))}

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Matches its name up to any suffix, which is where a copy's name differs."""
        if self.definition:
            return re.compile(rf"(?<![\w$]){re.escape(self.name)}(?![\w$])")
        stem, suffix = map(re.escape, posixpath.splitext(posixpath.basename(self.path)))
        if syntax_of(self.path):
            return re.compile(rf"""(?<=/){stem}(?=({suffix})?['"])""")
        put_together = rf"|(\}}|%s){''.join(stem.partition(re.escape('.'))[1:])}" if suffix else ""
        return re.compile(rf"""((?<=[/'"`]){stem}{put_together})(?={suffix}['"`])""")

    @property
    def text(self) -> str:
        return self.definition.text if self.definition else ""

    @cached_property
    def body(self) -> str:
        """All that follows its name."""
        return self.pattern.split(self.text, maxsplit=1)[-1]

    @cached_property
    def is_function(self) -> bool:
        is_declared_so = self.definition and self.definition.construct is Construct.FUNCTION
        return bool(is_declared_so or _FUNCTION_AS_A_VALUE.match(self.text))

    @cached_property
    def parameters(self) -> list[str]:
        """Where a language writes no sign between a name and its type, the types are among them."""
        found = _PARAMETERS.search(self.body) if self.is_function else None
        words = words_of(re.sub(r"[:=][^,]*", "", found[found.lastindex or 0])) if found else set()
        return sorted(words - {"self", "cls"})[:_MOST_PARAMETERS]

    @cached_property
    def compares_arguments(self) -> bool:
        names = self.parameters
        if names and (NAMED_LIKE_A_COMPARISON.search(self.name) or not {"expected", "want"}.isdisjoint(names)):
            return True
        patterns = (form.format(*pair) for pair in permutations(names, 2) for form in _ONE_AGAINST_THE_OTHER)
        return any(re.search(pattern, self.text) for pattern in patterns)

    @cached_property
    def compares_with_a_call(self) -> bool:
        """It calls the product itself, and compares the result with one of its arguments."""
        patterns = (form.format(name) for name in self.parameters for form in _AGAINST_A_CALL)
        return len(self.parameters) > 1 and any(re.search(pattern, self.text) for pattern in patterns)

    @cached_property
    def is_member_of_objects(self) -> bool:
        is_static = self.is_function and re.search(r"(?i:static|classmethod)", self.text.partition(self.name)[0])
        return bool(self.definition and (self.definition.owners or _OF_AN_OBJECT.match(self.text)) and not is_static)

    @property
    def can_be_copied(self) -> bool:
        """Not a member that works on its object's state, as its old version may not suit the work's objects."""
        if self.name.startswith("__"):  # The language calls it by that name.
            return False
        if not self.is_member_of_objects:
            return True
        if self.is_function:
            return self.compares_arguments
        return not _COMPUTED.search(_STRING.sub("", self.text.partition("=")[2]))

    def is_used_in(self, code: str) -> bool:
        return (not self.definition or self.name in code) and bool(self.pattern.search(code))

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.definition else self.path
