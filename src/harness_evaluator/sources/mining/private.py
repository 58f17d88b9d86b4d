"""Taking out the tests that need one of the fix's private names. Another right fix would not have it."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.source_code.outline import Definition
from harness_evaluator.source_code.syntax import GO, JAVASCRIPT, PYTHON, Construct, Visibility
from harness_evaluator.source_code.text import words_of
from harness_evaluator.sources.mining.edits import FileEdit

_WRITTEN_TO = re.compile(r"\b_\w+(?=[\w, ]{0,200}(?:\[[^\]\n]{0,200}\])? [-+|]?= |\.(?:add|append|push|set|update)\()")
_IMPORTED_NAMES = re.compile(r"(?P<start>[^{]*\{|.*? import \(?)(?P<names>[^)}]*?)(?P<end>\s*(?:[)}].*)?)", re.DOTALL)
_QUALIFIER = re.compile(r"(?<![\w.])(\w+)\.")
_GO_IMPORT = re.compile(r'(?m)^(?:import |\t)(?:(\w+) )?"(?:[^"\n]*/)??(\w+)(?:/v\d+)?" *\n')


@dataclass(frozen=True, slots=True)
class PrivateName:
    name: str
    is_member: bool = False
    reach: str = ""
    """A pattern for the paths of the tests that could use it."""

    def is_used_in(self, path: str, code: str) -> bool:
        if self.name not in code or not re.match(self.reach, path.replace("src/test/", "src/main/")):
            return False
        if self.name.startswith("_"):  # with the name of its class in front, if Python has mangled it
            return bool(re.search((r"" if self.name.startswith("__") else r"\b") + rf"{self.name}\b", code))
        if self.is_member:
            return bool(re.search(rf"(\.|::){self.name}\b|\b{self.name}:(?![:=])", code))
        is_a_local = re.search(rf"\b(let|mut|var) {self.name}\b|\b{self.name}(, \w+)* :=", code)
        return not is_a_local and bool(re.search(rf"(?<![.\w]){self.name}\b", code))


@dataclass(frozen=True, slots=True)
class PublicTests:
    edits: Sequence[FileEdit]
    left_out: Sequence[str]
    """Tests, or whole files."""


def without_private_tests(tests: Sequence[FileEdit], fix: Sequence[FileEdit]) -> PublicTests:
    """They are cut from their files, since one missing name can stop a whole file from loading."""
    private = {
        name for edit in fix for name in (*_private_definitions(edit), *_underscored(edit)) if name.name.strip("_")
    }
    private |= {name for edit in tests for name in _aliases(edit, private)}
    # A class's set-up may hold one such line beside others that fair tests need.
    private |= {name for edit in tests for name in _helpers_using(edit, Construct.VALUE, private)}
    tests = [_cut(edit, Construct.VALUE, private) for edit in tests]
    private |= {name for edit in tests for name in _helpers_using(edit, Construct.FUNCTION, private)}
    edits, left_out = [], []
    for edit in tests:
        mended = _with_fair_imports(_cut(_cut(edit, Construct.FUNCTION, private), Construct.TEST, private), private)
        imports = (each.lines for each in mended.new.definitions if each.construct is Construct.IMPORT)
        if _uses(mended, sorted(set(mended.added).difference(*imports)), private):
            left_out.append(edit.path)
        else:
            edits.append(mended)
            left_out += [each.name for each in _unfair(edit, Construct.TEST, private)]
    return PublicTests([edit for edit in edits if edit.after != edit.before], left_out)


def _private_definitions(edit: FileEdit) -> Iterator[PrivateName]:
    """Those that the fix adds or changes. A type that was there stays fair, as its members count by themselves."""
    known = {each.full_name for each in edit.old.definitions}
    folder = re.escape(posixpath.join(posixpath.dirname(edit.path), ""))
    reach = f"{folder}[^/]*$" if edit.new.syntax is GO else folder
    for each in edit.changed:
        is_member = bool(each.owners) or each.signature.startswith("func (")
        is_a_field = is_member and "(" not in each.signature
        was_there = (is_a_field or each.construct in (Construct.TYPE, Construct.GROUP)) and each.full_name in known
        if each.visibility is Visibility.PRIVATE and each.construct is not Construct.IMPORT and not was_there:
            yield PrivateName(each.name, is_member, "" if each.name.startswith("_") else reach)


def _underscored(edit: FileEdit) -> Iterator[PrivateName]:
    """A new private module, and in Python and JavaScript whatever is private and the fix's own lines write to."""
    module = posixpath.basename(edit.path).partition(".")[0]
    if edit.after and not edit.before and re.fullmatch(r"_[^_]\w*", module):
        yield PrivateName(module)
    if edit.new.syntax in (PYTHON, JAVASCRIPT):
        written = _WRITTEN_TO.findall("\n".join(edit.new.bare[number] for number in edit.added))
        yield from (PrivateName(name) for name in written if not name.endswith("__"))


def _aliases(edit: FileEdit, private: set[PrivateName]) -> Iterator[PrivateName]:
    hidden = {each.name for each in private}
    for each in _unfair(edit, Construct.IMPORT, private):
        yield from (
            PrivateName(alias) for name, alias in re.findall(r"(\w+)(?: as|:) (\w+)", each.text) if name in hidden
        )


def _unfair(edit: FileEdit, kind: Construct, private: set[PrivateName]) -> list[Definition]:
    return [each for each in edit.changed if each.construct is kind and _uses(edit, each.lines, private)]


def _helpers_using(edit: FileEdit, kind: Construct, private: set[PrivateName]) -> Iterator[PrivateName]:
    for each in _unfair(edit, kind, private):
        yield PrivateName(each.name, is_member=bool(each.owners) and "self" in each.signature)


def _uses(edit: FileEdit, lines: Sequence[int], private: set[PrivateName]) -> bool:
    if not edit.is_code:
        return False
    # A string counts only for a name with an underscore, as in `patch("shop._rate")`.
    code, bare = ("\n".join(version[number] for number in lines) for version in (edit.new.code, edit.new.bare))
    return any(name.is_used_in(edit.path, code if name.name[0] == "_" else bare) for name in private)


def _cut(edit: FileEdit, kind: Construct, private: set[PrivateName]) -> FileEdit:
    unfair = _unfair(edit, kind, private)
    mended = _replaced(edit, {each: _in_place_of(edit, each) for each in unfair})
    return _without_unused_imports(mended, " ".join(each.text for each in unfair)) if edit.new.syntax is GO else mended


def _with_fair_imports(edit: FileEdit, private: set[PrivateName]) -> FileEdit:
    """What the file imported before stays, as its old tests may need that."""
    imported = words_of(" ".join(each.text for each in edit.old.definitions if each.construct is Construct.IMPORT))
    new = {each for each in private if each.name not in imported}
    return _replaced(
        edit, {each: _without_names(f"{each.text}\n", new) for each in _unfair(edit, Construct.IMPORT, new)}
    )


def _replaced(edit: FileEdit, texts: Mapping[Definition, str]) -> FileEdit:
    if not (edit.after and texts):
        return edit
    lines = [f"{line}\n" for line in edit.after.content.decode(errors="surrogateescape").split("\n")]
    for each, text in texts.items():
        lines[each.lines.start : each.lines.stop] = [text, *[""] * (len(each.lines) - 1)]
    content = "".join(lines).removesuffix("\n").encode(errors="surrogateescape")
    return replace(edit, after=replace(edit.after, content=content))


def _without_unused_imports(edit: FileEdit, cut: str) -> FileEdit:
    """Go refuses them."""
    unused = set(_QUALIFIER.findall(cut)) - set(_QUALIFIER.findall("\n".join(edit.new.bare)))
    texts = {}
    for each in edit.new.definitions if unused else ():
        if each.construct is Construct.IMPORT:
            texts[each] = _GO_IMPORT.sub(lambda line: line[0] * ((line[1] or line[2]) not in unused), each.text + "\n")
    return _replaced(edit, texts)


def _in_place_of(edit: FileEdit, definition: Definition) -> str:
    """A Python class may have held nothing else."""
    indent = re.match(r"[ \t]*", definition.text)
    return f"{indent[0]}pass\n" if indent and indent[0] and edit.path.endswith(".py") else ""


def _without_names(statement: str, private: set[PrivateName]) -> str:
    """An import without those names, or nothing if it brings no other."""
    hidden = {each.name for each in private}
    parts = _IMPORTED_NAMES.fullmatch(statement)
    if not parts or hidden & words_of(parts["start"] + parts["end"]):
        return ""
    kept = [name for name in parts["names"].split(",") if words_of(name) and not hidden & words_of(name)]
    return f"{parts['start']}{','.join(kept)}{parts['end']}" if kept else ""
