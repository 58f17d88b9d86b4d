"""`cargo test` and `cargo nextest run`, through the log of Rust's test harness.

A test is named by the root file of its crate, as in `src/lib.rs::cart::tests::empty`. An example in a doc comment is
named by its own file, as in `src/cart.rs::cart::total (doc)`.
"""

import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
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
from harness_evaluator.testing.runners.rust import MAX_DEPTH, Item, outline, walk
from harness_evaluator.testing.runners.settings import with_toml_keys

_WRAPPERS = ("cargo_plant.sh", "cargo_runner.sh", "cargo_rustc.sh", "cargo_rustdoc.sh")
_SOURCE = paths_like(r"[^/]*\.rs")
_DATA = re.compile(r"(^|/)(vendor|fixtures?|test[_-]?data|data|snapshots)/")
_HAS_TESTS = re.compile(r"#\[(\w+::)*(test|rstest|test_case)\b")
_FALSE_CHECKS = ("assert!(1 == 2)", "assert_eq!(1, 2)", "assert_ne!(1, 1)", 'panic!("planted")')
_RECORD_START = re.compile(r"\n(?=(?:target|broken|ok|failed|ignored)[ :])")
_OUTCOMES = {"ok": TestStatus.PASSED, "failed": TestStatus.FAILED, "ignored": TestStatus.SKIPPED}
_DOC_LINE = re.compile(r"\(line \d+\)( - [a-z ]+)?$")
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
    declares_a_test = _HAS_TESTS
    settings = paths_like(r"\.cargo/config(\.toml)?|rust-toolchain(\.toml)?|\.config/nextest\.toml")
    shared_files = paths_like(r"Cargo\.toml")
    separators = ("::",)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        command, shim = invocation.shim(command, "cargo", (PROBES / "cargo_shim.sh").read_text())
        files = {name: File((PROBES / name).read_bytes(), executable=True) for name in _WRAPPERS}
        index = []
        for number, (path, text) in enumerate(_sources_with_tests(invocation).items()):
            files[f"planted/{number}"] = File(_encoded(_with_planted_tests(text, f"{invocation.planted_name}{number}")))
            index.append(f"{number} {invocation.box.path(invocation.snapshot.cwd)}/{path}\n")
        files["planted/index"] = File(_encoded("".join(index)))
        files["planted/name"] = File(f"{invocation.planted_name}\n".encode())
        return command, {**shim, **{f"{invocation.folder}/cargo/{name}": file for name, file in files.items()}}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        folder = f"{invocation.folder}/cargo"
        await invocation.box.run(Command(["sh", "-c", "cat log.* > report"], folder))
        log = await invocation.read_report(f"{folder}/report")
        return _read_log(log.decode(errors="replace"), invocation.planted_name)

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        """A new manifest is a new crate, whose tests are not the task's."""
        if before is None or after is None:
            return after
        old, new = (tomllib.loads(file.content.decode("utf-8-sig")) for file in (before, after))
        profiles = {*old.get("profile", {}), *new.get("profile", {})}
        checks = [("profile", profile, key) for profile in sorted(profiles) for key in _PROFILE_KEYS]
        ours, theirs = old.get("dev-dependencies", {}), new.get("dev-dependencies", {})
        moved = [("dev-dependencies", n) for n in ours if n in theirs and _origin(ours[n]) != _origin(theirs[n])]
        return with_toml_keys(before, after, [*_TEST_KEYS, *checks, *moved])

    def inline_tests(self, path: str, text: str) -> Mapping[str, slice]:
        found: dict[str, slice] = {}
        seen: Counter[str] = Counter()
        for name, span in _inline_tests(outline(text)) if path.endswith(".rs") else ():
            seen[name] += 1
            found[f"{name} {seen[name]}"] = span
        return found

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        """Leaves out those that are ignored, depend on a feature, or are made by a macro."""
        roots = [posixpath.join(folder, name) for folder in _workspaces(snapshot)]
        found = [(path, file) for path in roots if (file := task_file(snapshot, path))]
        if len(found) != 1 or any(_filters_by_name(script.text) for script in snapshot.test_scripts):
            return []
        path, file = found[0]
        return [f"{name}::{test}" for test in _declared(snapshot, outline(_decoded(file)), posixpath.dirname(path), 0)]

    def reported_name(self, listed: str) -> str | None:
        return _doc_test_name(listed)


def _read_log(log: str, planted_name: str) -> Iterator[Entry]:
    """A record is an outcome, perhaps a message of several lines, and a name."""
    target = ""
    for record in _RECORD_START.split(log):
        word, _, rest = record.strip().partition(" ")
        status = _OUTCOMES.get(word.removesuffix(":"))
        if word == "target":
            target = rest
        elif word == "broken":
            yield target, TestStatus.BROKEN
        elif status and (name := _doc_test_name(rest)):
            yield name, status
        elif status and (name := rest.rpartition(" ")[2]):
            if planted_name in name:  # it is marked `should_panic`, so the harness has it the other way round
                status = TestStatus.FAILED if status is TestStatus.PASSED else TestStatus.PASSED
            yield f"{target}::{name}", status


def _doc_test_name(printed: str) -> str | None:
    """From `src/cart.rs - cart::total (line 12)`, whose line moves when the file is edited."""
    if not (line := _DOC_LINE.search(printed)):
        return None
    before, _, item = printed[: line.start()].rpartition(" - ")
    return f"{before.rpartition(' ')[2]}::{item}(doc)" if before else None


def _sources_with_tests(invocation: TestInvocation) -> dict[str, str]:
    """The hidden files that hold tests, or else all that do."""
    for paths in (task_files(invocation.snapshot, "test_patch"), tracked_like(invocation.snapshot.tree, _SOURCE)):
        files = {path: invocation.file(path) for path in paths if _SOURCE.search(path) and not _DATA.search(path)}
        texts = {path: _decoded(file) for path, file in files.items() if file and not file.symlink}
        if found := {path: text for path, text in texts.items() if _HAS_TESTS.search(text)}:
            return found
    return {}


def _with_planted_tests(text: str, name: str) -> str:
    """A macro can be shadowed for one module, so each gets its own. They add no line, to leave line numbers alone."""
    last_tests: dict[int, Item] = {}
    for inside, item in walk(outline(text)):
        is_test = item.is_test or (item.kind in ("", "fn") and _HAS_TESTS.search(text[item.span]))
        if is_test and all(parent.kind == "mod" for parent in inside):
            last_tests[inside[-1].span.start if inside else -1] = item
    parts, at = [], 0
    for item in sorted(last_tests.values(), key=lambda item: item.span.stop):
        # `use tokio::test` gives the plain name to an attribute that wants an async function.
        is_plain = "test" in item.attributes and "async fn" not in text[item.span]
        attributes = f"#[{'test' if is_plain else 'core::prelude::v1::test'}] #[should_panic]"
        tests = (f" {attributes} fn {name}x{number}() {{ {check}; }}" for number, check in enumerate(_FALSE_CHECKS))
        parts += [text[at : item.span.stop], *tests]
        at = item.span.stop
    return "".join(parts) + text[at:]


def _inline_tests(items: tuple[Item, ...], module: str = "") -> Iterator[tuple[str, slice]]:
    """An `impl` for tests, or an item with a twin for other builds, must follow the code. It is not a test."""
    twins = {(item.kind, item.name) for item in items if "cfg(not(test))" in item.attributes}
    has_twins = {kind for kind, _ in twins} & {"use"}
    for item in items:
        name = f"{module}{item.kind} {item.name}"
        if item.is_only_for_tests and item.kind not in ("impl", *has_twins) and (item.kind, item.name) not in twins:
            yield name, item.span
        elif item.kind == "mod":
            yield from _inline_tests(item.items or (), f"{name}::")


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
            path = posixpath.join(folder, item.name.removeprefix("r#"))
            file = task_file(snapshot, f"{path}.rs") or task_file(snapshot, f"{path}/mod.rs")
            inside = outline(_decoded(file)) if item.items is None and file else item.items or ()
            yield from (f"{item.name}::{test}" for test in _declared(snapshot, inside, path, depth + 1))


def _origin(dependency: object) -> list[object]:
    """Where a dependency comes from. With another origin, other code takes the place of an assertion library."""
    keys = dependency if isinstance(dependency, dict) else {}
    return [keys.get(key) for key in ("path", "git", "package")]


def _decoded(file: File) -> str:
    return file.content.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
