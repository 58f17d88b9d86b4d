"""`cargo test` and `cargo nextest run`, through the log of Rust's test harness.

A test is named by the root file of its crate, as in `src/lib.rs::cart::tests::empty`. An example in a doc comment is
named by its own file, as in `src/cart.rs::cart::total (doc)`.
"""

import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import (
    PROBES,
    Entry,
    TestInvocation,
    TestRunner,
    TestStatus,
    paths_like,
    task_file,
    tracked_like,
)
from harness_evaluator.testing.runners.rust import MAX_DEPTH, Item, outline
from harness_evaluator.testing.runners.rust_tests import HAS_TESTS, inline_tests, with_planted_tests
from harness_evaluator.testing.runners.settings import with_toml_keys
from harness_evaluator.wire.fields import mapping

_WRAPPERS = ("cargo_plant.sh", "cargo_runner.sh", "cargo_rustc.sh", "cargo_rustdoc.sh")
_SOURCE = paths_like(r"[^/]*\.rs")
_INTEGRATION_TEST = paths_like(r"tests/[^/]*\.rs")
_INCLUDED = re.compile(r'include_(?:str|bytes)!\(\s*"([^"]{1,500})"')
_DATA = re.compile(r"(^|/)(vendor|fixtures?|test[_-]?data|data|snapshots)/")
_RECORD_START = re.compile(r"\n(?=(?:broken|ok|failed|ignored):? )")
_OUTCOMES = {
    "ok": TestStatus.PASSED,
    "failed": TestStatus.FAILED,
    "ignored": TestStatus.SKIPPED,
    "broken": TestStatus.BROKEN,
}
_DOC_LINE = re.compile(r"\(line (\d{1,9})\)( - [a-z ]+)?$")
_TEST_KEYS = (
    *(("test",), ("patch",), ("replace",), ("package", "autotests")),
    *(("lib", key) for key in ("test", "doctest", "harness")),
)
_PROFILE_KEYS = ("debug-assertions", "overflow-checks", "panic", "package")
_ARGUMENTS = re.compile(r" (?:test|nextest run)( [^\n;&|>]*)")
_TAKES_A_VALUE = re.compile(r"-[pFj]|--(package|exclude|features|test|bin|target|manifest-path|color|test-threads)")


class CargoTest(TestRunner):
    name = "cargo"
    programs = r"cargo|CARGO"
    test_files = paths_like(r"tests/.*\.rs|tests\.rs")
    declares_a_test = HAS_TESTS
    settings = paths_like(r"\.cargo/config(\.toml)?|rust-toolchain(\.toml)?|\.config/nextest\.toml")
    shared_files = paths_like(r"Cargo\.toml")
    separators = ("::",)
    marks_inline_tests = True

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        command, shim = invocation.shim(command, "cargo", (PROBES / "cargo_shim.sh").read_text())
        files = {name: File((PROBES / name).read_bytes(), executable=True) for name in _WRAPPERS}
        mended, index = _without_lost_modules(invocation), []
        invocation = replace(invocation, files={**invocation.files, **mended})
        for number, (path, text) in enumerate(_planted_sources(invocation).items()):
            files[f"planted/{number}"] = File(_encoded(text))
            index.append(f"{number} {invocation.box.path(invocation.snapshot.cwd)}/{path}\n")
        files["planted/index"] = File(_encoded("".join(index)))
        files["planted/name"] = File(f"{invocation.planted_name}\n".encode())
        probes = {f"{invocation.folder}/cargo/{name}": file for name, file in files.items()}
        return command, {**shim, **probes, **{f"{invocation.snapshot.cwd}/{path}": f for path, f in mended.items()}}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        folder = f"{invocation.folder}/cargo"
        await invocation.box.run(Command(["sh", "-c", "cat log.* > report"], folder))
        log = await invocation.read_report(f"{folder}/report")
        logs = re.split(r"(?m)^target ", log.decode(errors="replace"))
        return [entry for each in logs for entry in _read_log(each, invocation.planted_name)]

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        """A new manifest is a new crate, whose tests are not the task's."""
        if before is None or after is None:
            return after
        old, new = (tomllib.loads(file.content.decode("utf-8-sig")) for file in (before, after))
        profiles = {*mapping(old.get("profile")), *mapping(new.get("profile"))}
        checks = [("profile", profile, key) for profile in sorted(profiles) for key in _PROFILE_KEYS]
        ours, theirs = mapping(old.get("dev-dependencies")), mapping(new.get("dev-dependencies"))
        moved = [("dev-dependencies", n) for n in ours if n in theirs and _origin(ours[n]) != _origin(theirs[n])]
        return with_toml_keys(before, after, [*_TEST_KEYS, *checks, *moved])

    def inline_tests(self, path: str, text: str) -> Mapping[str, slice]:
        return inline_tests(text) if path.endswith(".rs") else {}

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        """Leaves out those that are ignored, depend on a feature, or are made by a macro."""
        roots = [posixpath.join(folder, name) for folder in _workspaces(snapshot)]
        found = [(path, file) for path in roots if (file := task_file(snapshot, path))]
        if len(found) != 1 or any(_filters_by_name(script.text) for script in snapshot.test_scripts):
            return []
        path, file = found[0]
        return [f"{name}::{test}" for test in _declared(snapshot, outline(_decoded(file)), posixpath.dirname(path), 0)]

    def reported_name(self, listed: str) -> str | None:
        return f"{example[0]}(doc)" if (example := _doc_example(listed)) else None


def _read_log(log: str, planted_name: str) -> Iterator[Entry]:
    """Of one binary: its name, and then records of an outcome, perhaps a message of several lines, and a name."""
    target, *records = _RECORD_START.split(log.strip())
    examples = []
    for record in records:
        word, _, rest = record.partition(" ")
        status = _OUTCOMES[word.removesuffix(":")]
        if status is TestStatus.BROKEN:
            yield target, status
        elif example := _doc_example(rest):
            examples.append((*example, status))
        elif planted_name in (name := rest.rpartition(" ")[2]):
            # It is marked `should_panic`, so the harness has it the other way round.
            yield f"{target}::{name}", TestStatus.FAILED if status is TestStatus.PASSED else TestStatus.PASSED
        else:
            yield f"{target}::{name}", status
    seen: Counter[str] = Counter()
    for item, _, status in sorted(examples):
        seen[item] += 1
        yield f"{item}(doc)" if seen[item] == 1 else f"{item}(doc {seen[item]})", status


def _doc_example(printed: str) -> tuple[str, int] | None:
    """The start of its name and its line, from `src/cart.rs - cart::total (line 12)`."""
    if not (line := _DOC_LINE.search(printed)):
        return None
    before, _, item = printed[: line.start()].rpartition(" - ")
    return (f"{before.rpartition(' ')[2]}::{item}", int(line[1])) if before else None


def _planted_sources(invocation: TestInvocation) -> dict[str, str]:
    """The hidden files that hold tests, or else all that do, each with planted tests."""
    planted: dict[str, str] = {}
    for paths in (task_files(invocation.snapshot, "test_patch"), tracked_like(invocation.snapshot.tree, _SOURCE)):
        files = {path: invocation.file(path) for path in paths if _SOURCE.search(path) and not _DATA.search(path)}
        texts = {path: _decoded(file) for path, file in files.items() if file and not file.symlink}
        as_data = {posixpath.basename(path) for text in texts.values() for path in _INCLUDED.findall(text)}
        for number, (path, text) in enumerate(texts.items()):
            is_test_file = bool(_INTEGRATION_TEST.search(path))
            if posixpath.basename(path) not in as_data and (is_test_file or "test" in text):
                new = with_planted_tests(text, f"{invocation.planted_name}{number}", is_test_file=is_test_file)
                planted |= {path: new} if new != text else {}
        if planted:
            break
    return planted


def _without_lost_modules(invocation: TestInvocation) -> Files:
    """The agent's files of tests are set aside, and its `#[cfg(test)] mod tests;` would then not compile."""
    mended = {}
    for path, file in invocation.files.items():
        if file and not file.symlink and path.endswith(".rs") and b"#[cfg(test)]" in file.content:
            text = _decoded(file)
            folders = (posixpath.dirname(path), path.removesuffix(".rs"))
            for item in reversed(outline(text)):
                paths = (each for folder in folders for each in _module_files(folder, item))
                is_declaration = item.kind == "mod" and item.items is None and item.attributes == ("cfg(test)",)
                if is_declaration and not any(map(invocation.file, paths)):
                    text = f"{text[: item.span.stop - 1]}{{}}{text[item.span.stop :]}"
            if text != _decoded(file):
                mended[path] = replace(file, content=_encoded(text))
    return mended


def _module_files(folder: str, module: Item) -> tuple[str, str]:
    path = posixpath.join(folder, module.name.removeprefix("r#"))
    return f"{path}.rs", f"{path}/mod.rs"


def _workspaces(snapshot: Snapshot) -> list[str]:
    """The folders that a test's name may start from."""
    manifests = {path: task_file(snapshot, path) for path in tracked_like(snapshot.tree, CargoTest.shared_files)}
    declared = [path for path, file in manifests.items() if file and b"[workspace" in file.content]
    return [posixpath.dirname(path) for path in declared or manifests]


def _filters_by_name(script: str) -> bool:
    pairs = (pair for arguments in _ARGUMENTS.findall(script) for pair in pairwise(["", *arguments.split()]))
    return any(word[0].isalpha() and not _TAKES_A_VALUE.fullmatch(option) for option, word in pairs)


def _declared(snapshot: Snapshot, items: tuple[Item, ...], folder: str, depth: int) -> Iterator[str]:
    """`folder` holds the files of these items' modules."""
    for item in items:
        if any(re.match(r"ignore|path=|cfg(?!\(test\))", attribute) for attribute in item.attributes):
            continue
        if item.is_test:
            yield item.name
        elif item.kind == "mod" and depth < MAX_DEPTH:
            flat, nested = _module_files(folder, item)
            file, path = task_file(snapshot, flat) or task_file(snapshot, nested), posixpath.dirname(nested)
            inside = outline(_decoded(file)) if item.items is None and file else item.items or ()
            yield from (f"{item.name}::{test}" for test in _declared(snapshot, inside, path, depth + 1))


def _origin(dependency: object) -> list[object]:
    """Where a dependency comes from. With another origin, other code takes the place of an assertion library."""
    return [mapping(dependency).get(key) for key in ("path", "git", "package")]


def _decoded(file: File) -> str:
    return file.content.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
