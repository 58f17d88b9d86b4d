"""The names and the wording that the hidden tests need, and that nobody could guess."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from harness_evaluator.sources.mining.edits import FileEdit, text_of, words_of
from harness_evaluator.sources.mining.outline import Definition
from harness_evaluator.sources.mining.split import files_with
from harness_evaluator.sources.mining.syntax import JAVASCRIPT, PYTHON, Construct, Visibility
from harness_evaluator.tasks.trees import Tree

_CONSTRUCTORS = ("__init__", "constructor")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[-+#\d.]*[a-z]|\\n")
_PHRASE = re.compile(r"(?=.*\w \w).{8,300}|--\w[\w-]+")
_AS_A_NAME = re.compile(r"""(?<=[.'"])(\w{3,})\b|\b(\w{3,})(?= ?[:=](?!=))""")
"""An attribute, a key, an option or a keyword."""
_MOST_WORDS = 30


def new_names(fix: Sequence[FileEdit], tests: Sequence[FileEdit]) -> list[str]:
    """What the change adds and the tests use. Each is a line with its signature and its file, and no body."""
    used = words_of(_new_test_code(tests))
    used -= {
        each.name
        for edit in tests
        for each in edit.changed
        if not each.owners and each.construct is not Construct.GROUP
    }
    lines = []
    for edit in fix:
        needed = [each for each in _new_or_resigned(edit) if _is_used(each, edit, used)]
        lines += [_described(each, edit.path) for each in needed]
        if edit.new.syntax is not PYTHON or edit.path.endswith("__init__.py"):
            exported = (edit.new.exported - edit.old.exported) & used - {each.name for each in needed}
            lines += [f"`{name}`, exported by {edit.path}" for name in sorted(exported)]
        if edit.after and not edit.before and not needed and _module_name(edit.path) in used:
            lines.append(f"the module {edit.path}")
    return list(dict.fromkeys(lines))


def _new_or_resigned(edit: FileEdit) -> Iterator[Definition]:
    known = {(each.full_name, _plain(each.signature)) for each in edit.old.definitions}
    values = {each.full_name for each in edit.old.definitions if each.construct is Construct.VALUE}
    for each in edit.changed:
        is_known = (each.full_name, _plain(each.signature)) in known or (
            "(" not in each.signature and each.full_name in values
        )
        if each.name and each.visibility is not Visibility.UNREACHABLE and not is_known:
            yield each


def _plain(signature: str) -> str:
    return re.sub(r"""[\s'"]""", "", signature)


def _is_used(definition: Definition, edit: FileEdit, used: set[str]) -> bool:
    if (
        definition.owners[-1] if definition.name in _CONSTRUCTORS and definition.owners else definition.name
    ) not in used:
        return False
    old = [each.signature for each in edit.old.definitions if each.full_name == definition.full_name]
    if old and edit.new.syntax in (PYTHON, JAVASCRIPT):  # where a caller may be blind to a change of types
        parameters, before = _parameters(definition.signature), _parameters(old[0])
        return bool(parameters - before) and (edit.new.syntax is JAVASCRIPT or bool((parameters - before) & used))
    return True


def _parameters(signature: str) -> set[str]:
    return set(re.findall(r"[(,] ?[*.]*(\w+)", signature))


def _described(definition: Definition, path: str) -> str:
    owner = f" of `{'.'.join(definition.owners)}`," if definition.owners else ""
    return f"`{definition.signature}`{owner} in {path}"


def _module_name(path: str) -> str:
    return posixpath.basename(re.sub(r"(/(__init__|index|mod))?\.\w+$", "", path))


def new_words(fix: Sequence[FileEdit], tests: Sequence[FileEdit], start: Tree) -> list[str]:
    """Options, keys and the like that both the fix and the tests have, and the repository had nowhere."""
    in_tests = {one or other for one, other in _AS_A_NAME.findall(_new_test_code(tests))}
    shared = in_tests & words_of("\n".join(edit.added_code for edit in fix))
    shared -= words_of("\n".join(text_of(edit.before) for edit in (*fix, *tests)))
    candidates = sorted(word for word in shared if not word[0].isdigit())[:_MOST_WORDS]
    return [word for word in candidates if not files_with(start, [word], "-w")]


def new_wording(fix: Sequence[FileEdit], tests: Sequence[FileEdit]) -> list[str]:
    """The texts that the tests expect, and that the fix is the first to say, such as the message of an error."""
    said = {part.strip() for edit in fix for text in _new_strings(edit) for part in _PLACEHOLDER.split(text)}
    said_before = "\n".join(text_of(edit.before) for edit in fix)
    phrases = [part for part in said if _PHRASE.fullmatch(part) and part not in said_before]
    expected = {text.strip() for edit in tests for text in _new_strings(edit)}
    expected -= {each.name for edit in tests for each in edit.new.definitions}
    found = {text for text in filter(_PHRASE.fullmatch, expected) if _overlaps(text, phrases, said_before)}
    elsewhere = _new_test_code(tests)  # such as a file of expected output
    found |= {part for part in phrases if part in elsewhere and not any(part in text for text in found)}
    return sorted(found)


def _overlaps(expected: str, phrases: Sequence[str], said_before: str) -> bool:
    """A test may match a part of a message, or a pattern for it."""
    parts = [part.replace("\\", "").strip("^$ ") for part in re.split(r"\.[*+]\??|\\[dsw][*+]", expected)]
    parts = [part for part in parts if _PHRASE.fullmatch(part) and part not in said_before]
    return any(part in phrase or phrase in part for part in parts for phrase in phrases)


def _new_strings(edit: FileEdit) -> set[str]:
    new, old = (set(version.strings_in("\n".join(version.code))) for version in (edit.new, edit.old))
    return new - old


def _new_test_code(tests: Sequence[FileEdit]) -> str:
    return "\n".join(edit.added_code for edit in tests)
