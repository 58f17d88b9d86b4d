"""What a task's command runs, read from its text and from the scripts of the repository that it leads to."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from harness_evaluator.diffs import file_diffs
from harness_evaluator.tasks.trees import Tree

MAX_SCRIPT_BYTES = 2**20
MAX_SCRIPTS = 500
_WORD = re.compile(r"[^\s=;&|()'\"`]+")
_MAKE = re.compile(r"(?<![\w.-])(g?make|\$[({]MAKE[)}])(?![\w.-])")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
MAKEFILES = (*_MAKEFILES, ".mk")
"""The endings of all files that make reads."""
_FOLDER_OPTION = re.compile(r"(?:\bcd|\bpushd| -C|--prefix|--cwd|--dir|--directory)[ =]+['\"]?([\w./@-]+)")
_PACKAGE_MANAGER = re.compile(
    r"(?<![\w.-])(?:npm|pnpm|yarn|bun(?! +test)|node +--run|turbo|lerna|nx|run-[sp]|npm-run-all)(?![\w.-])([^\n;&|]*)"
)
_ACROSS_PACKAGES = re.compile(r"turbo|lerna|\bnx\b|workspace|--filter|--recursive| -(r|w|ws|F)\b")
_SHELL = re.compile(rb"#!.*\b(ba|da|z)?sh\b")
_RUNS_A_FILE = re.compile(
    r"(?:(?<![\w.-])(?:python[\d.]*|node|tsx|ruby|perl|php|lua|(?:ba)?sh)(?: +-[\w=-]+)* +"
    r"|(?<!\S)(?:--require|--import|--preload|--config|--file)[ =]+|(?:^|[;&|]) *@?(?=\./))([\w./-]+)",
    re.MULTILINE,
)
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Script:
    text: str
    folder: str
    """Where it runs, from the repository's root. Empty for the root itself."""
    path: str | None = None
    """The file that holds it. None for the command itself."""


@lru_cache(maxsize=256)
def scripts_of(tree: Tree, command: str, folder: str | None) -> tuple[Script, ...]:
    """The command, and the shell scripts, Makefiles and `scripts` of package.json that it may reach.

    A Makefile counts whole, whichever target is asked for.
    """
    found = [Script(command, folder or "")]
    for script in found:
        for reached in _reached_from(tree, script):
            if reached not in found and len(found) < MAX_SCRIPTS:
                found.append(reached)
    return tuple(found)


@lru_cache(maxsize=256)
def scripts_of_tests(tree: Tree, command: str, folder: str | None, test_patch: str) -> tuple[Script, ...]:
    """As `scripts_of`, with what the hidden tests add to scripts. The command comes first."""
    found = scripts_of(tree, command, folder)
    for file in file_diffs(test_patch):
        path, lines = file.path, file.added
        if lines and (path.endswith((".sh", ".bash", *MAKEFILES)) or _SHELL.match(lines[0].encode())):
            first, *rest = scripts_of(tree, _COMMENT.sub("", "\n".join(lines)), folder)
            found += (replace(first, path=path), *rest)
    return found


def names_program(scripts: tuple[Script, ...], programs: str) -> bool:
    """Whether one of the scripts has a word that the pattern `programs` matches."""
    return any(re.search(rf"(?<![\w.-])({programs})(?![\w-])", script.text) for script in scripts)


def paths_named(script: Script) -> set[str]:
    """Each of its words as a path from the repository's root, from every folder that it may be in."""
    words = [word.partition("::")[0] for word in _WORD.findall(script.text)]
    return {_joined(folder, word) for folder in _folders(script) for word in words}


def files_run_by(script: Script) -> set[str]:
    """The files that it starts, gives to an interpreter or names as settings. They need not exist."""
    words = [word for found in _RUNS_A_FILE.findall(script.text) for word in _as_files(found)]
    return {_joined(folder, word) for folder in _folders(script) for word in words}


def _as_files(word: str) -> tuple[str, ...]:
    return word, f"{word}.js", f"{word.replace('.', '/')}.py"


def _reached_from(tree: Tree, script: Script) -> Iterator[Script]:
    for path in sorted(paths_named(script) & tree.tracked):
        content = script_content(tree, path)
        if path.endswith((".sh", ".bash", ".mk")) or _SHELL.match(content):
            yield Script(_without_comments(content), script.folder, path)
    for folder in _folders(script) if _MAKE.search(script.text) else ():
        for path in (_joined(folder, name) for name in _MAKEFILES):
            if path in tree.tracked:
                yield Script(_without_comments(script_content(tree, path)), folder, path)
    for call in _PACKAGE_MANAGER.finditer(script.text):
        manifests = [_joined(folder, "package.json") for folder in _folders(script)]
        if _ACROSS_PACKAGES.search(call[0]):
            manifests = sorted(path for path in tree.tracked if posixpath.basename(path) == "package.json")
        for path in manifests:
            yield from _package_scripts(tree, path, _WORD.findall(call[1]))


def _package_scripts(tree: Tree, path: str, words: list[str]) -> Iterator[Script]:
    """A word may be a pattern, as in `run-s test:*`."""
    words = ["test" if word in ("t", "tst") else word for word in words]
    patterns = "|".join(re.escape(word).replace(r"\*", ".*") for word in words)
    with suppress(ValueError, AttributeError, RecursionError):  # the package manager will say what is wrong with it
        for name, text in json.loads(script_content(tree, path)).get("scripts", {}).items():
            if re.fullmatch(rf"(pre|post)?({patterns})", name):
                yield Script(str(text), posixpath.dirname(path), path)


def _folders(script: Script) -> list[str]:
    others = (_joined(script.folder, folder) for folder in _FOLDER_OPTION.findall(script.text))
    return list(dict.fromkeys((script.folder, *others)))


def _joined(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def script_content(tree: Tree, path: str) -> bytes:
    file = tree.read(path) if (tree.size_of(path) or 0) <= MAX_SCRIPT_BYTES else None
    return file.content if file else b""


def _without_comments(content: bytes) -> str:
    return _COMMENT.sub("", content.decode(errors="replace"))
