"""`go test`, through a probe in Go's package `testing`. A test is named `example.com/shop/cart::TestTotal/empty`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.changes import task_files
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
    task_file,
    tracked_like,
)

_ASSERTION_LIBRARIES = (
    r"github\.com/(stretchr|onsi|smartystreets|go-quicktest|google/go-cmp|matryer/is|frankban/quicktest)"
    r"|gotest\.tools|gopkg\.in/check\.v1"
)
_GO_MOD = paths_like(r"go\.mod")
_MODULE = re.compile(r'^module[ \t]+"?([^\s"]+)', re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*replace\b[ \t]*(?:\((?s:.*?)(?:^[ \t]*\)|\Z)|.*)\n?", re.MULTILINE)
_IMPORT = re.compile(r'^(?:import)?[ \t]*(?:[\w.]+ )?"([\w.-]+\.[\w-]+/[^"\n]+)"', re.MULTILINE)
_FAILED_PACKAGE = re.compile(r'(?:^|"Output":")FAIL(?:\t|\\t)([^\s\\]+)', re.MULTILINE)
_TEST_FUNCTION = re.compile(r"(Test(?![a-z])\w*)\(\w+ \*testing\.T\)")
_BUILD_CONSTRAINT = re.compile(r"^//(go:| \+)build ", re.MULTILINE)
_FOR_ONE_PLATFORM = re.compile(r"_(windows|darwin|\w+bsd|plan9|solaris|js|wasm|386|arm|arm64|amd64)_test\.go$")
_NAME_FILTER = re.compile(r"-(test\.)?(run|skip)\b")
_ENDINGS = {"passed": TestStatus.PASSED, "skipped": TestStatus.SKIPPED, "failed": TestStatus.FAILED}


class GoTest(TestRunner):
    name = "go"
    programs = r"(?<!/)go +test|gotestsum"
    test_files = paths_like(r"[^/]*_test\.go")
    # Go builds such a file only for tests, so it is never source.
    declares_a_test = re.compile(r"^package ", re.MULTILINE)
    settings = paths_like(rf"go\.work|vendor/({_ASSERTION_LIBRARIES})/.*")
    shared_files = _GO_MOD
    separators = ("::",)
    always_plants = True

    def recognises(self, snapshot: Snapshot) -> bool:
        """A script may start it as `$(GO) test`, or through a tool of its own."""
        return bool(tracked_like(snapshot.tree, _GO_MOD)) or names_program(snapshot.test_scripts, "go|gotestsum")

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        command, shim = invocation.shim(command, "go", (PROBES / "go_shim.sh").read_text())
        names = ("for_go.go", "go_exec.sh")
        return command, {**shim, **{f"{invocation.folder}/go/{n}": File((PROBES / n).read_bytes()) for n in names}}

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        folder = f"{invocation.folder}/go"
        await invocation.box.run(Command(["sh", "-c", "cat events.* > report; grep -a FAIL console > failed"], folder))
        report = (await invocation.read_report(f"{folder}/report")).decode(errors="replace")
        binaries = re.split(r"(?m)^binary\n", report)
        entries = [entry for events in binaries for entry in _read_events(events, invocation.planted_name)]
        # Only `go` itself can say that a package was not built. No test's outcome is taken from the console.
        failed = (await invocation.read_report(f"{folder}/failed")).decode(errors="replace")
        silent = set(_FAILED_PACKAGE.findall(failed)) - {name.partition("::")[0] for name, _ in entries}
        ours = silent & _test_files_by_package(invocation.snapshot).keys() if silent else ()
        return [*entries, *((package, TestStatus.BROKEN) for package in sorted(ours))]

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        """A `replace` could put other code in the place of an assertion library."""
        old, new = (file.content.decode() if file else "" for file in (before, after))
        if after is None or _REPLACE.findall(old) == _REPLACE.findall(new):
            return after
        return File("\n".join([_REPLACE.sub("", new), *_REPLACE.findall(old)]).encode())

    def is_stand_in(self, snapshot: Snapshot, path: str) -> bool:
        """A new vendor folder, or a vendored package that the hidden tests import: it may be an assertion library."""
        module, vendored, inside = f"/{path}".partition("/vendor/")
        if not vendored or f"{module}/go.mod"[1:] not in snapshot.tree.tracked:
            return False
        if f"{module}/vendor"[1:] not in snapshot.tree.folders:
            return True
        package = posixpath.dirname(inside)
        hidden = filter(self.test_files.search, task_files(snapshot, "test_patch"))
        return any(package in _IMPORT.findall(_text(snapshot, test_file)) for test_file in hidden)

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        """Leaves out those that may be skipped, or may not be built here."""
        if any(_NAME_FILTER.search(script.text) for script in snapshot.test_scripts):
            return []
        paths = [path for path in _test_files_by_package(snapshot).get(name, ()) if not _FOR_ONE_PLATFORM.search(path)]
        sources = [text for path in paths if not _BUILD_CONSTRAINT.search(text := _text(snapshot, path))]
        functions = [function for text in sources for function in _without_quoted_code(text).split("\nfunc ")]
        tests = (_TEST_FUNCTION.match(function) for function in functions if ".Skip" not in function)
        return [f"{name}::{test[1]}" for test in tests if test]


def _read_events(events: str, planted_name: str) -> Iterator[Entry]:
    """The tests of one binary. One that started and never ended was running when the process died."""
    package, any_failed, has_main = "", False, False
    running: Counter[str] = Counter()
    for line in events.split("\n"):
        event, _, value = line.partition("\t")
        if event == "package":
            package = value
        elif event == "wrapped":
            has_main = True
        elif event == "started":
            running[value] += 1
        elif event == "paused":
            running[value] -= 1
        elif event in _ENDINGS:
            running[value] -= 1
            any_failed |= event == "failed"
            yield f"{package}::{value}", _ENDINGS[event]
        elif event == "finished":
            yield f"{package}::{planted_name}", _ENDINGS.get(value, TestStatus.PASSED)
        elif event == "exited" and has_main:
            # TestMain may have checks of its own, as for leaked goroutines.
            explained = value == "0" or any_failed or +running
            yield f"{package}::TestMain", TestStatus.PASSED if explained else TestStatus.FAILED
    yield from ((f"{package}::{name}", TestStatus.FAILED) for name in +running)


def _test_files_by_package(snapshot: Snapshot) -> dict[str, list[str]]:
    hidden = [path for path, file in task_files(snapshot, "test_patch").items() if file]
    manifests = {*tracked_like(snapshot.tree, _GO_MOD), *filter(_GO_MOD.search, hidden)}
    modules = {posixpath.dirname(p): found[1] for p in manifests if (found := _MODULE.search(_text(snapshot, p)))}
    packages: dict[str, list[str]] = {}
    for path in sorted({*tracked_like(snapshot.tree, GoTest.test_files), *filter(GoTest.test_files.search, hidden)}):
        root = folder = posixpath.dirname(path)
        while root and root not in modules:
            root = posixpath.dirname(root)
        if root in modules:
            package = posixpath.join(modules[root], folder.removeprefix(root).lstrip("/")).rstrip("/")
            packages.setdefault(package, []).append(path)
    return packages


def _text(snapshot: Snapshot, path: str) -> str:
    file = task_file(snapshot, path)
    return file.content.decode(errors="replace") if file else ""


def _without_quoted_code(source: str) -> str:
    """A raw string or a block comment may hold lines that look like a test."""
    return re.sub(r"""//.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`|/\*(?s:.*?)\*/""", "", source)
