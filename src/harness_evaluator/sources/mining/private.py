"""Taking out the tests that need one of the fix's private names. Another right fix would not have it."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.sources.mining.edits import FileEdit, words_of
from harness_evaluator.sources.mining.outline import Definition
from harness_evaluator.sources.mining.syntax import GO, Construct, Visibility

_REMOVABLE = (Construct.TEST, Construct.FUNCTION, Construct.VALUE)
_IMPORTED_NAMES = re.compile(r"(?P<start>[^{]*\{|.*? import \(?)(?P<names>[^)}]*?)(?P<end>\s*(?:[)}].*)?)", re.DOTALL)
_QUALIFIER = re.compile(r"(?<![\w.])(\w+)\.")
_GO_IMPORT = re.compile(r'(?m)^(?:import |\t)(?:(\w+) )?"(?:[^"\n]*/)??(\w+)(?:/v\d+)?" *\n')


@dataclass(frozen=True, slots=True)
class PrivateName:
    name: str
    is_member: bool = False
    folder: str = ""
    """In Go, Rust and Java, only tests in here can reach it."""

    def is_used_in(self, path: str, code: str) -> bool:
        if self.name not in code or not f"/{path}".replace("/test/", "/main/").startswith(f"/{self.folder}"):
            return False
        if self.name.startswith("_"):
            return self.name in words_of(code)
        if self.is_member:
            return bool(re.search(rf"(\.|::){self.name}\b|\b{self.name}:(?![:=])", code))
        is_a_local = re.search(rf"\b(let|mut|var) {self.name}\b|\b{self.name}(, \w+)* :=", code)
        return not is_a_local and bool(re.search(rf"(?<![.\w]){self.name}\b", code))


@dataclass(frozen=True, slots=True)
class PublicTests:
    edits: Sequence[FileEdit]
    left_out: Sequence[str]
    """Tests, or whole files."""


def without_private_tests(tests: Sequence[FileEdit], fix: Sequence[FileEdit], message: str) -> PublicTests:
    """They are cut from their files, since one missing name can stop a whole file from loading."""
    asked_for = {word for word in words_of(message) if "_" in word or not word.islower()}
    private = {name for edit in fix for name in _private_names(edit) if name.name not in asked_for}
    private |= {name for edit in tests for name in _helpers_using(edit, private)}
    edits, left_out = [], []
    for edit in tests:
        unfair = [each for each in edit.changed if each.construct in _REMOVABLE and _uses(edit, each.lines, private)]
        mended = _cut(edit, unfair, private)
        if _uses(mended, mended.added, private):
            left_out.append(edit.path)
        else:
            edits.append(mended)
            left_out += [each.name for each in unfair if each.construct is Construct.TEST]
    return PublicTests([edit for edit in edits if edit.after != edit.before], left_out)


def _private_names(edit: FileEdit) -> Iterator[PrivateName]:
    """Those that the fix adds or changes. A type that was there stays fair, as its members count by themselves."""
    known = {each.full_name for each in edit.old.definitions}
    for each in edit.changed:
        if each.visibility is Visibility.PRIVATE and each.name and each.construct is not Construct.IMPORT:
            is_member = bool(each.owners) or each.signature.startswith("func (")
            holds_others = each.construct in (Construct.TYPE, Construct.GROUP) or (
                is_member and "(" not in each.signature
            )
            if not (holds_others and each.full_name in known):
                yield PrivateName(each.name, is_member, "" if each.name[0] == "_" else posixpath.dirname(edit.path))
    module = posixpath.basename(edit.path).partition(".")[0]
    if edit.after and not edit.before and re.fullmatch(r"_[^_]\w*", module):
        yield PrivateName(module)


def _helpers_using(edit: FileEdit, private: set[PrivateName]) -> Iterator[PrivateName]:
    for each in edit.changed:
        if each.construct in (Construct.FUNCTION, Construct.VALUE) and _uses(edit, each.lines, private):
            yield PrivateName(each.name, is_member=bool(each.owners) and "self" in each.signature)


def _uses(edit: FileEdit, lines: Sequence[int], private: set[PrivateName]) -> bool:
    if not edit.is_code:
        return False
    # A string counts only for a name with an underscore, as in `patch("shop._rate")`.
    code, bare = ("\n".join(version[number] for number in lines) for version in (edit.new.code, edit.new.bare))
    return any(name.is_used_in(edit.path, code if name.name[0] == "_" else bare) for name in private)


def _cut(edit: FileEdit, unfair: Sequence[Definition], private: set[PrivateName]) -> FileEdit:
    imports = (each for each in edit.changed if each.construct is Construct.IMPORT and _uses(edit, each.lines, private))
    remains = {each: _without_names(each.text + "\n", private) for each in imports}
    mended = _replaced(edit, remains | {each: _in_place_of(edit, each) for each in unfair})
    return _without_unused_imports(mended, " ".join(each.text for each in unfair)) if edit.new.syntax is GO else mended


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
