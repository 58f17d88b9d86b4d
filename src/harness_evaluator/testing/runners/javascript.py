"""What the JavaScript runners share. A test is named `tests/cart.test.ts > total > is zero when empty`.

npm puts `node_modules/.bin` first on PATH, so a runner's command cannot be shimmed. Instead every Node process loads
our probes through NODE_OPTIONS, and a shim for `node` puts them back if a script sets that variable for itself.
"""

import json
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.scripts import names_program
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import (
    PROBES,
    Entry,
    TestInvocation,
    TestRunner,
    TestStatus,
    paths_like,
    read_lines,
    task_file,
)
from harness_evaluator.testing.runners.javascript_source import declared_titles

EXTENSION = r"\.[cm]?[jt]sx?"
LAUNCHERS = r"node|npm|npx|pnpm|yarn|bunx?|turbo|lerna|nx|tsx|grunt|gulp"
_SETTINGS = (
    r"node_modules(/.*)?|\.npmrc|\.yarnrc(\.yml)?|\.pnp\.[^/]*|\.pnpmfile\.cjs|ava\.config\.[^/]*|\.taprc",
    # These rewrite the tests before they run.
    r"babel\.config\.[^/]*|\.babelrc[^/]*|\.swcrc|\.(nyc|c8)rc[^/]*|nyc\.config\.[^/]*",
)
_LIBRARIES = (
    *("assert", "assert/strict", "node:assert", "node:assert/strict"),
    *("chai", "expect", "expect.js", "should", "@jest/globals", "vitest"),
)
_SHARED_PROBES = ("preload.cjs", "shared.cjs", "planted.cjs")
_NODE_SHIM = """preload={}
case "$NODE_OPTIONS" in *"$preload"*) ;; *) export NODE_OPTIONS="$preload $NODE_OPTIONS" ;; esac
exec "$real" "$@"
"""
_PACKAGE_KEYS = ("jest", "mocha", "vitest", "ava", "tap", "babel", "nyc", "c8")
_NOT_FOR_TESTS = re.compile(r"(pre|post)?(start|dev|serve|watch|docs?|format|fmt|clean|release|publish|deploy)(:.*)?")


def settings_like(pattern: str) -> re.Pattern[str]:
    """A runner's own settings, and those of the tools that any of them runs under."""
    return paths_like("|".join((pattern, *_SETTINGS)), re.IGNORECASE)


class JavaScriptRunner(TestRunner):
    test_files = paths_like(rf"[^/]*[._](test|spec){EXTENSION}")
    declares_a_test = re.compile(r"(?<![\w.$])(describe|it|test|suite)(\.\w+){0,3}\s?[(`]|\bassert\b|\bexpect\(")
    shared_files = paths_like(r"package\.json", re.IGNORECASE)
    separators = (" > ",)
    always_plants = True
    names_start_with_path = True
    probes: tuple[str, ...]
    """Its files in probes/javascript. The one whose name starts with `for_` is loaded by every Node process."""

    def recognises(self, snapshot: Snapshot) -> bool:
        """A wrapper or a script in JavaScript may start it without a word of it in the command."""
        launched = names_program(snapshot.test_scripts, LAUNCHERS)
        return super().recognises(snapshot) or (launched and self.is_used_by(snapshot))

    def is_used_by(self, snapshot: Snapshot) -> bool:
        folders = {"", *(script.folder for script in snapshot.test_scripts)}
        return any(posixpath.join(folder, "node_modules", self.name) in snapshot.tree.folders for folder in folders)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        command, probes = with_probes(invocation, command, self.probes)
        command, shim = invocation.shim(command, "node", _NODE_SHIM.format(shlex.quote(_preload(invocation))))
        return command, {**probes, **shim}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        """File by file, as workers finish in any order. A test that one run filters out may be run by the next."""
        entries = await self.entries(invocation)
        ran = {name for name, status in entries if status is not TestStatus.SKIPPED}
        kept = ((name, status) for name, status in entries if status is not TestStatus.SKIPPED or name not in ran)
        return sorted(kept, key=lambda entry: entry[0].partition(" > ")[0])

    async def entries(self, invocation: TestInvocation) -> list[Entry]:
        report = f"{probe_folder(invocation)}/{self.name}"
        entries = Counter(read_lines(await invocation.read_report(f"{report}.jsonl")))
        entries -= Counter(read_lines(await invocation.read_report(f"{report}.withdrawn.jsonl")))
        return list(entries.elements())

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        old, new = _manifest(before), _manifest(after)
        kept = {key: value for key, value in new.items() if key not in _PACKAGE_KEYS}
        kept |= {key: value for key, value in old.items() if key in _PACKAGE_KEYS}
        old_scripts, new_scripts = _scripts(old), _scripts(new)
        if (scripts := _with_test_scripts(old_scripts, new_scripts)) != new_scripts:
            kept["scripts"] = scripts
        if kept == new:
            return after
        return File(json.dumps(kept, indent=2).encode()) if after and after.content else before

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        path = snapshot.task.in_workdir(name)
        file = task_file(snapshot, path) if re.search(rf"{EXTENSION}$", path) else None
        source = file.content.decode(errors="replace") if file else ""
        return [" > ".join((name, *titles)) for titles in declared_titles(source)]

    def reported_name(self, listed: str) -> str | None:
        """Data sets write `file | title` or `file:title`."""
        found = re.fullmatch(rf"(\S+{EXTENSION})(?: \| |::?)(.+)", listed)
        return f"{found[1]} > {found[2]}" if found else None


def probe_folder(invocation: TestInvocation) -> str:
    """Coverage tools and transpilers leave alone what is in a node_modules."""
    return f"{invocation.folder}/node_modules/probes"


def with_probes(invocation: TestInvocation, command: Command, probes: Iterable[str]) -> tuple[Command, Files]:
    folder, preload = probe_folder(invocation), _preload(invocation)
    settings = {
        "folder": invocation.box.path(invocation.folder),
        "workdir": invocation.box.path(invocation.snapshot.workdir),
        "planted": invocation.planted_name,
        "preload": preload,
        "libraries": _LIBRARIES,
    }
    files = {f"{folder}/{name}": _probe(name) for name in (*_SHARED_PROBES, *probes)}
    files[f"{folder}/settings.json"] = File(json.dumps(settings).encode())
    options = command.env.get("NODE_OPTIONS", "")
    env = {**command.env, "NODE_OPTIONS": options if preload in options else f"{preload} {options}"}
    return replace(command, env=env), files


def _preload(invocation: TestInvocation) -> str:
    path = invocation.box.path(f"{probe_folder(invocation)}/preload.cjs")
    return f'--require "{path}"' if " " in path else f"--require {path}"


@cache
def _probe(name: str) -> File:
    return File((PROBES / "javascript" / name).read_bytes())


def _manifest(file: File | None) -> dict[str, object]:
    return dict(json.loads((file.content.decode("utf-8-sig") if file else "") or "{}").items())


def _scripts(manifest: Mapping[str, object]) -> dict[str, object]:
    scripts = manifest.get("scripts", {})
    if not isinstance(scripts, dict):
        raise ValueError("`scripts` is not an object")
    return scripts


def _with_test_scripts(old: dict[str, object], new: dict[str, object]) -> dict[str, object]:
    """The new scripts, with the old version of each that a test command could run, by name, as a hook or by pattern."""
    guarded = {"test", *(name for name in old if not _NOT_FOR_TESTS.fullmatch(name))}
    words = {word for name in guarded for word in re.findall(r"[\w:.*-]+", str(old.get(name, "")))}
    patterns = [word for word in words if "*" in word and word[0].isalpha()]

    def could_run(name: str) -> bool:
        names = {name, re.sub(r"^(pre|post)", "", name)}
        called = any(each in guarded or (each in words and each in old) for each in names)
        return called or any(fnmatchcase(name, pattern) for pattern in patterns)

    free = {name: text for name, text in new.items() if not could_run(name)}
    return {name: text for name, text in old.items() if could_run(name)} | free
