"""How each language writes its definitions, as far as the first line of one shows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto


class Construct(Enum):
    FUNCTION = auto()
    TYPE = auto()
    """A class, or anything else that has members."""
    VALUE = auto()
    TEST = auto()
    GROUP = auto()
    """A module within a file, or a group of tests."""
    IMPORT = auto()


class Visibility(Enum):
    PUBLIC = auto()
    PRIVATE = auto()
    """Tests can reach it, but users are not meant to."""
    UNREACHABLE = auto()


Forms = tuple[tuple[Construct, str], ...]
"""Patterns for the start of a line. The first that matches counts, and its first group is the name."""


@dataclass(frozen=True, slots=True)
class Syntax:
    paths: str
    comments: str
    strings: str
    forms: Forms
    members: Forms
    """Those that count only directly inside a type."""
    visibility: Callable[[str, str, str], Visibility]
    """From a definition's name, its first line, and that of the type that it is in."""
    inner: Forms = ()
    """Those that count inside a function too."""
    test_mark: str = r"(?!)"
    """An attribute that makes a function a test."""
    exports: str = r"(?!)"
    """Starts a statement that makes names from elsewhere public."""
    body: str = r"\{(?!\})|;|=>|=(?!\s*(async\s*)?(function\b|[(<][^;]{0,400}?=>))"
    """Ends a signature, outside brackets."""


_SLASHES = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
# An escaped quote starts no string. If it did, a string that is never closed would take quadratic time.
_QUOTED = r"""(?<!\\)"(?:\\.|[^"\\\n])*+"|(?<!\\)'(?:\\.|[^'\\\n])*+'"""
_TRIPLE_QUOTED = r'""".*?(?:"""|\Z)' + r"|'''.*?(?:'''|\Z)"


def _by_underscore(name: str, line: str, owner: str) -> Visibility:
    return Visibility.PRIVATE if name.startswith("_") and not name.endswith("__") else Visibility.PUBLIC


def _in_javascript(name: str, line: str, owner: str) -> Visibility:
    if not owner and re.match(r"(async )?(function|class|const|let|var|type|interface|enum)\b", line):
        return Visibility.UNREACHABLE  # unless a later statement exports it
    return Visibility.PRIVATE if re.match(r"private |protected ", line) else _by_underscore(name, line, owner)


def _in_go(name: str, line: str, owner: str) -> Visibility:
    return Visibility.PUBLIC if name[:1].isupper() else Visibility.PRIVATE


def _in_rust(name: str, line: str, owner: str) -> Visibility:
    is_public = line.startswith(("pub ", "impl", "macro_rules")) or re.search(r"\b(enum|trait|for) ", owner)
    return Visibility.PUBLIC if is_public else Visibility.PRIVATE


def _in_java(name: str, line: str, owner: str) -> Visibility:
    if line.startswith("private "):
        return Visibility.UNREACHABLE
    is_public = re.match(r"public |protected ", line) or re.search(r"\b(enum|interface) ", owner)
    return Visibility.PUBLIC if is_public else Visibility.PRIVATE


def _unless_marked(name: str, line: str, owner: str) -> Visibility:
    return Visibility.PRIVATE if re.match(r"private |internal |defp ", line) else _by_underscore(name, line, owner)


PYTHON = Syntax(
    paths=r"\.pyx?$",
    comments=r"#[^\n]*",
    strings=f"{_TRIPLE_QUOTED}|{_QUOTED}",
    forms=(
        (Construct.IMPORT, r"(?:from [\w.]+ )?import ()"),
        (Construct.TEST, r"(?:async )?def (test\w*)"),
        (Construct.FUNCTION, r"(?:async )?def (\w+)"),
        (Construct.TYPE, r"class (\w+)"),
        (Construct.VALUE, r"(?!else|try|except|finally)(\w+) *(?:: *\S|=(?!=))"),
    ),
    members=(),
    inner=((Construct.VALUE, r"self\.(\w+) *(?::|=(?!=))"),),
    visibility=_by_underscore,
    exports=r"from \S+ import |__all__\b",
    body=r":|=",
)

_EXPORT = r"(?:export )?(?:default )?(?:declare )?(?:abstract )?"
_JAVASCRIPT_TESTS = (
    (Construct.GROUP, r"(?:describe|suite|context)(?:\.\w+){0,3} ?[(\"]()"),
    (Construct.TEST, r"(?:await )?(?:it|test|specify)(?:\.(?!before|after|extend)\w+){0,3} ?[(\"]()"),
)
JAVASCRIPT = Syntax(
    paths=r"\.[cm]?[jt]sx?$",
    comments=_SLASHES,
    # The last is a regular expression, which may hold a lone quote.
    strings=rf"(?<!\\)`(?:\\.|[^`\\])*+`|{_QUOTED}|(?:(?<=[(=,:])|(?<=[(=,:] ))/(?:\\.|[^/\\\n])++/",
    forms=(
        (Construct.IMPORT, r"(?:import\b|(?:const|let|var) (?:\{|\w+ = require\())()"),
        *_JAVASCRIPT_TESTS,
        (Construct.FUNCTION, rf"(?:module\.exports = )?{_EXPORT}(?:async )?function ?\*? ?(\w+)"),
        (Construct.TYPE, rf"{_EXPORT}(?:class|interface|(?:const )?enum|type) (\w+)"),
        (Construct.VALUE, rf"{_EXPORT}(?:const|let|var) (\w+)"),
        (Construct.VALUE, r"(?:\w+\.)+(?!exports\b)(\w+) =(?!=)"),
    ),
    members=(
        (Construct.FUNCTION, r"(?:[a-z]+ ){0,4}\*?(\w+)\??[(<]"),
        (Construct.VALUE, r"(?:[a-z]+ ){0,4}(\w+)[?!]? ?[:=,;]"),
    ),
    inner=(*_JAVASCRIPT_TESTS, (Construct.VALUE, r"this\.(\w+) =(?!=)")),
    visibility=_in_javascript,
    exports=r"export (type )?\{|export default \w+;?$|(module\.)?exports(\.\w+)? = (\{|\w+;?$)",
)

GO = Syntax(
    paths=r"\.go$",
    comments=_SLASHES,
    strings=rf"`[^`]*`|{_QUOTED}",
    forms=(
        (Construct.IMPORT, r"import\b()"),
        (Construct.TEST, r"func ((?:Test|Example|Fuzz)\w*)\("),
        (Construct.FUNCTION, r"func (?:\([^)]*\) )?(\w+)"),
        (Construct.TYPE, r"type (\w+)"),
        (Construct.TYPE, r"(?:var|const|type) \(()"),
        (Construct.VALUE, r"(?:var|const) (\w+)"),
    ),
    members=((Construct.VALUE, r"(\w+)"),),
    visibility=_in_go,
)

_PUB = r"(?:pub(?:\([^)]*\))? )?"
RUST = Syntax(
    paths=r"\.rs$",
    comments=_SLASHES,
    strings=r"""r(?P<hashes>#+)".*?(?:"(?P=hashes)|\Z)|(?<!\\)"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])'""",
    forms=(
        (Construct.IMPORT, r"use ()"),
        (Construct.FUNCTION, rf"{_PUB}(?:(?:const|async|unsafe) )*fn (\w+)"),
        (Construct.FUNCTION, r"macro_rules! (\w+)"),
        (Construct.TYPE, rf"{_PUB}(?:struct|enum|trait|type) (\w+)"),
        (Construct.TYPE, r"impl(?:.* for |(?:<.*?>)? )&?(\w+)"),
        (Construct.GROUP, rf"{_PUB}mod (\w+)"),
        (Construct.VALUE, rf"{_PUB}(?:const|static) (?:mut )?(\w+)"),
    ),
    members=((Construct.VALUE, rf"{_PUB}(\w+) ?(?:[:(,={{]|$)"),),
    visibility=_in_rust,
    test_mark=r"#\[(\w+::)*(test|rstest|test_case)\b",
    exports=r"pub use ",
)

JAVA = Syntax(
    paths=r"\.java$",
    comments=_SLASHES,
    strings=f"{_TRIPLE_QUOTED}|{_QUOTED}",
    forms=(
        (Construct.IMPORT, r"import ()"),
        (Construct.TYPE, r"(?:[a-z]+ ){0,4}@?(?:class|interface|enum|record) (\w+)"),
    ),
    members=(
        (Construct.FUNCTION, r"[^=(]*?\b(\w+) ?\("),
        (Construct.VALUE, r"[^=(]*?\b(\w+) ?(?:[=;]|,?$)"),
    ),
    visibility=_in_java,
    test_mark=r"@\w*Test\b",
    body=r"\{|;|=",
)

OTHER = Syntax(
    paths=r"\.(kt|scala|groovy|cs|php|swift|rb|exs?|lua|sh|vue|svelte|[ch](pp)?|cc)$",
    comments=rf"{_SLASHES}|(?<!\S)# [^\n]*",
    strings=f"{_TRIPLE_QUOTED}|{_QUOTED}",
    forms=(
        (Construct.IMPORT, r"(?:import|using|use|require|#include)\b()"),
        (Construct.TEST, r"(?:\w+ ){0,3}(?:def|func?|function) (test\w*)"),
        (Construct.FUNCTION, r"(?:\w+ ){0,3}(?:defp?|func?|function) (?:self\.)?(\w+)"),
        (Construct.TYPE, r"(?:\w+ ){0,3}(?:class|struct|interface|enum|object|(?:def)?module) (\w+)"),
        (Construct.FUNCTION, r"(?!return|else)(?:[\w:<>*&]+ ){1,4}\*?(\w+)\("),
    ),
    members=(),
    visibility=_unless_marked,
    test_mark=r"@\w*Test\b|\[(Test|Fact|Theory)",
    body=r"\{|;|=",
)
SYNTAXES = (PYTHON, JAVASCRIPT, GO, RUST, JAVA, OTHER)


def syntax_of(path: str) -> Syntax | None:
    return next((syntax for syntax in SYNTAXES if re.search(syntax.paths, path)), None)
