"""The names and the wording that the hidden tests need, and that nobody could guess."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness_evaluator.source_code.outline import Definition
from harness_evaluator.source_code.syntax import JAVASCRIPT, PYTHON, Construct, Visibility
from harness_evaluator.source_code.text import text_of, words_of
from harness_evaluator.sources.mining.edits import FileEdit
from harness_evaluator.sources.mining.split import files_with
from harness_evaluator.tasks.trees import Tree

_CONSTRUCTORS = ("__init__", "constructor")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[-+#\d.]*[a-z]")
_WILDCARD = re.compile(r"\.[*+]\??|\\[dsw][*+]")
_PHRASE = re.compile(r"(?=.*\w:? \w).{8,300}|--\w[\w-]+")
_AS_A_NAME = re.compile(r"""(?<=[.'"])\w{3,}\b|\b\w{3,}(?= ?[:=](?!=))""")
"""An attribute, a key, an option or a keyword."""
_MOST_WORDS = 30


@dataclass(frozen=True, slots=True)
class NewName:
    name: str
    description: str
    """Its signature and its file, and nothing of its body."""


@dataclass(frozen=True, slots=True)
class Needs:
    names: Sequence[NewName]
    words: Sequence[str]
    """Options, keys and the like that both the fix and the tests have, and the repository had nowhere."""
    wording: Sequence[str]
    """The texts that the tests expect, and that the fix is the first to say, such as the message of an error."""


def needs_of(tests: Sequence[FileEdit], fix: Sequence[FileEdit], start: Tree) -> Needs:
    code = "\n".join(edit.new.bare[number] for edit in tests if edit.is_code for number in edit.added)
    own = {
        each.name for edit in tests for each in edit.changed if each.construct is Construct.FUNCTION and not each.owners
    }
    imports = " ".join(each.text for edit in tests for each in edit.changed if each.construct is Construct.IMPORT)
    imported = words_of(imports) | set(re.findall(r"[\w-]+", imports))
    names = (name for edit in fix for name in _new_names(edit, (words_of(code) | imported) - own, code))
    return Needs(list(dict.fromkeys(names)), _new_words(tests, fix, start), _new_wording(tests, fix))


def _new_names(edit: FileEdit, used: set[str], code: str) -> Iterator[NewName]:
    # Of overloads, the last is the implementation.
    last = {(each.full_name, each.construct): each for each in edit.changed} if edit.new.syntax is PYTHON else None
    needed = [each for each in (last.values() if last else edit.changed) if _is_needed(each, edit, used, code)]
    for each in needed:
        owner = f" of `{'.'.join(each.owners)}`," if each.owners else ""
        yield NewName(each.name, f"`{each.signature}`{owner} in {edit.path}")
    if edit.new.syntax is not PYTHON or edit.path.endswith("__init__.py"):
        exported = (edit.new.exported - edit.old.exported) & used - {each.name for each in needed}
        yield from (NewName(name, f"`{name}`, exported by {edit.path}") for name in sorted(exported))
    module = posixpath.basename(re.sub(r"(/(__init__|index|mod))?\.\w+$", "", edit.path))
    if edit.after and not edit.before and not needed and module in used:
        default = ", with a default export" if re.search(r"(?m)^export default ", edit.added_code) else ""
        yield NewName(module, f"the module {edit.path}{default}")


def _is_needed(definition: Definition, edit: FileEdit, used: set[str], code: str) -> bool:
    name = definition.owners[-1] if definition.name in _CONSTRUCTORS and definition.owners else definition.name
    if name not in used or definition.visibility is not Visibility.PUBLIC:
        return False
    if definition.signature.startswith(("self.", "this.")) and not re.search(rf"\.{name}\b", code):
        return False
    old = [each.signature for each in edit.old.definitions if each.full_name == definition.full_name]
    if not old:
        return True
    if "(" not in definition.signature and definition.construct is Construct.VALUE:
        return False
    if edit.new.syntax not in (PYTHON, JAVASCRIPT):
        return definition.signature not in old
    # Here a caller is blind to a change of types. In Python it may be to a new parameter too, if that has a default.
    new = _parameters([definition.signature]) - _parameters(old)
    is_optional = edit.new.syntax is PYTHON and all(
        re.search(rf"\b{each}\b[^,]*=", definition.signature) for each in new
    )
    return bool(new & used if is_optional else new)


def _parameters(signatures: Iterable[str]) -> set[str]:
    return {name for each in signatures for name in re.findall(r"[(,] ?[*.]*(\w+)", re.sub(r"\[.*?\]|<.*?>", "", each))}


def _new_words(tests: Sequence[FileEdit], fix: Sequence[FileEdit], start: Tree) -> list[str]:
    shared = set(_AS_A_NAME.findall(_added_code(tests))) & words_of(_added_code(fix))
    shared -= words_of("\n".join(text_of(edit.before) for edit in (*fix, *tests)))
    candidates = sorted(word for word in shared if word[0].isalpha())[:_MOST_WORDS]
    return [word for word in candidates if not files_with(start, [word], "-w")]


def _new_wording(tests: Sequence[FileEdit], fix: Sequence[FileEdit]) -> list[str]:
    said_before = "\n".join(text_of(edit.before) for edit in fix)

    def new_phrases(parts: Iterable[str]) -> list[str]:
        plain = (part.replace("\\", "").strip("^$ ") for part in parts)
        return [part for part in plain if _PHRASE.fullmatch(part) and part not in said_before]

    said = new_phrases(line for part in fixed_parts(fix) for line in part.split("\\n"))
    expected = {text.strip() for edit in tests for text in _new_strings(edit) if _PHRASE.fullmatch(text.strip())}
    expected -= {each.name for edit in tests for each in edit.new.definitions}
    # A test may match a part of a message, or a pattern for it.
    patterns = {text: new_phrases(_WILDCARD.split(text)) for text in expected}
    found = {text for text, parts in patterns.items() if any(a in b or b in a for a in parts for b in said)}
    templates = [_PLACEHOLDER.split(text) for edit in fix for text in _new_strings(edit)]
    templates = [
        parts for parts in templates if len(parts) > 1 and _PHRASE.fullmatch("".join(parts).replace("  ", " "))
    ]
    found |= {text for text in expected if any(all(part in text for part in parts) for parts in templates)}
    anywhere = _added_code(tests)  # such as a file of expected output
    return sorted(found | {part for part in said if part in anywhere and not any(part in text for text in found)})


def fixed_parts(fix: Sequence[FileEdit]) -> set[str]:
    """Of the strings that the fix adds, without what is filled into them."""
    return {part for edit in fix for text in _new_strings(edit) for part in _PLACEHOLDER.split(text) if part.strip()}


def _new_strings(edit: FileEdit) -> set[str]:
    new, old = (set(version.strings_in("\n".join(version.code))) for version in (edit.new, edit.old))
    return new - old


def _added_code(edits: Sequence[FileEdit]) -> str:
    return "\n".join(edit.added_code for edit in edits)
