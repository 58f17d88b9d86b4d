"""`gradle` and `./gradlew`.

A build script is code, and a right solution may need to change it. So only the statements that name a test task or
the tests' sources are put back.
"""

import re
from collections.abc import Iterator

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners.base import paths_like
from harness_evaluator.testing.runners.build_files import FilePart, Place, with_settings_of
from harness_evaluator.testing.runners.jvm import FRAMEWORK_SETTINGS, JvmBuild

_COMMENT = rb"//.*|/\*[\s\S]*?(?:\*/|\Z)"
_STRING = rb"'''[\s\S]*?'''|\"\"\"[\s\S]*?\"\"\"|'(?:\\.|[^'\\\n])*'?|\"(?:\\.|[^\"\\\n])*\"?"
_LINE_BREAK_WITHIN = rb"[,=+]\s+|\n[ \t]*\."
_TOKEN = re.compile(rb"(?P<comment>%s)|%s|%s|\w+|\S|\n" % (_COMMENT, _STRING, _LINE_BREAK_WITHIN))
_TEST_WORD = re.compile(r"""(^| )['"]?(test|testing|\w*Test(Java|Kotlin|Groovy|Scala|Resources)?)['"]?( |$)""")
_NOT_ABOUT_TESTS = ("dependencies", "plugins", "configurations")


class Gradle(JvmBuild):
    name = "gradle"
    program = "gradle"
    programs = r"gradlew?"
    probes = ("for_gradle.sh", "probe.gradle")
    settings = paths_like(rf"gradlew|gradle/wrapper/.*|{FRAMEWORK_SETTINGS}")
    shared_files = paths_like(r"[^/]+\.gradle(\.kts)?")

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        return with_settings_of(before, after, _parse, _is_setting)


def _is_setting(place: Place) -> bool:
    is_exempt = place[-1].startswith(("import ", "include ")) or any(name in _NOT_ABOUT_TESTS for name in place)
    return not is_exempt and bool(_TEST_WORD.search(place[-1]))


def _parse(content: bytes) -> FilePart:
    root = FilePart("", 0)
    _read_block(root, (token for token in _TOKEN.finditer(content) if not token["comment"]))
    if root.inner_end is not None:
        raise ValueError("a brace closes nothing")
    root.inner_end = len(content)
    return root


def _read_block(owner: FilePart, tokens: Iterator[re.Match[bytes]]) -> None:
    """Up to the closing brace. A statement is named by its words, without those in its own blocks."""
    statements: list[tuple[FilePart, list[bytes]]] = []
    is_open, brackets = False, 0
    for token in tokens:
        if token[0] == b"}":
            owner.inner_end, owner.end = token.span()
            break
        if token[0] in (b"\n", b";"):
            is_open = is_open and brackets > 0
            continue
        if not is_open:
            is_open, brackets = True, 0
            statements.append((FilePart("", token.start()), []))
        statement, words = statements[-1]
        statement.end = token.end()
        if token[0] == b"{":
            _read_block(statement, tokens)
        else:
            words.append(b"".join(token[0].split()))  # a string stays one word
            brackets += (token[0] in (b"(", b"[")) - (token[0] in (b")", b"]"))
    for statement, words in statements:
        statement.name = b" ".join(words).decode(errors="replace")
        owner.children.append(statement)
