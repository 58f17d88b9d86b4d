"""What Maven and Gradle share. A test is named `shop.CartTest::isEmpty`, as in their JUnit files.

A probe inside the build sends those files to a folder of ours, and adds a planted class after the tests are compiled,
so that no lint step sees it.
"""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import TooLarge, list_files, read_file
from harness_evaluator.tasks.scripts import paths_named
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import (
    MAX_REPORT_BYTES,
    PROBES,
    Entry,
    TestInvocation,
    TestRunner,
    TestStatus,
    paths_like,
    read_junit,
    task_file,
    tracked_like,
)

MAX_BYTES_IN_ALL = 16 * MAX_REPORT_BYTES
_BUILD = "HARNESS_EVALUATOR_BUILD"
_SOURCE_SET = r"src/(test|testFixtures|\w+Test)"
FRAMEWORK_SETTINGS = (
    rf"junit-platform\.properties|testng\.xml|META-INF/services/org\.(junit|testng)\.[^/]*|{_SOURCE_SET}/resources/.*"
)
_ANNOTATIONS = {
    "JupiterTest": "org.junit.jupiter.api.Test",
    "JUnitTest": "org.junit.Test",
    "TestNGTest": "org.testng.annotations.Test",
}
_LIBRARY_CLASS = paths_like(
    r"(?P<package>org/(junit|opentest4j|testng|hamcrest|assertj|mockito)|junit/framework|com/google/common/truth)"
    r"/.*\.(java|kt|groovy|scala|class)"
)

_REPORT = re.compile(r"[^/]+/reports/[^/]+/TEST-[^/]*\.xml")
_COMPILE_ERRORS = re.compile(r"[^/]+/(broken|uncompiled)")
_WHOLE_CLASS = ("initializationError", "executionError", "classMethod")
_ADDRESS = re.compile(r"(?<=[\w;]@)[0-9a-f]{5,8}\b(?!\.)|(?<=\$\$Lambda)[$/][\dxa-f/]+")
_OTHER_NAMES = (
    re.compile(r"(?P<class>[\w.$]+)#(?P<test>\w.*)"),
    re.compile(r"(?P<test>\w+(\[.*\])?)\((?P<class>(\w+\.)+[A-Z][\w$]*)\)"),
)

_COMMENT_OR_STRING = re.compile(r'//.*|/\*[\s\S]*?(?:\*/|\Z)|"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|\'\\?.\'')
_DECLARES_A_TEST = re.compile(
    r"@(Test|ParameterizedTest|RepeatedTest|TestFactory)\b|\bextends +\w*(Test|TestCase|TestBase|Specification)\b"
)
_PACKAGE = re.compile(r"^package +([\w.]+)", re.MULTILINE)
_NOT_PLAIN = re.compile(
    r"\bextends\b|@(Nested|RunWith|DisplayName|Parameterized|RepeatedTest|TestFactory|Tag|Category)"
)


class JvmBuild(TestRunner):
    test_files = paths_like(rf"{_SOURCE_SET}/.*\.(java|kt|groovy|scala)")
    declares_a_test = _DECLARES_A_TEST
    separators = ("::", "$", "(", "[", "{")

    program: str
    """Its wrapper in a repository has the same name, and a `w`."""
    probes: tuple[str, ...]
    """The first is the script that starts the build."""

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        folder = f"{invocation.folder}/{self.name}"
        files = {f"{folder}/{name}": _probe(name, invocation) for name in (*self.probes, "for_jvm.sh")}
        files[f"{folder}/runs/.keep"] = File(b"")
        for name, annotation in _ANNOTATIONS.items():
            files[f"{folder}/planted/{name}.java"] = _probe("Planted.java", invocation, CLASS=name, TEST=annotation)
        # The variable is empty in the test command, unset outside it, and filled in a build that a test starts.
        start = f"exec sh {shlex.quote(invocation.box.path(f'{folder}/{self.probes[0]}'))}"
        hooks = self.hooks(invocation, f'[ -n "${{{_BUILD}-no}}" ] || {start} "$(dirname "$0")/${{0##*/}}" "$@"')
        script = f'[ -n "${_BUILD}" ] || {start} "$real" "$@"\nexec "$real" "$@"\n'
        command, shim = invocation.shim(replace(command, env={**command.env, _BUILD: ""}), self.program, script)
        return command, {**files, **hooks, **shim}

    def hooks(self, invocation: TestInvocation, line: str) -> Files:
        """The files that make the scripts which no shim on PATH can reach, such as `./mvnw`, begin with this line."""
        snapshot, name = invocation.snapshot, f"{self.program}w"
        named = {path for script in snapshot.test_scripts for path in paths_named(script)}
        named |= {name, snapshot.task.in_workdir(name)}
        wrappers = {}
        for path in named:
            if posixpath.basename(path) == name and (file := invocation.file(path)) and not file.symlink:
                content = file.content.replace(b"\n", f"\n{line}\n".encode(), 1)
                wrappers[f"{snapshot.cwd}/{path}"] = replace(file, content=content, executable=True)
        return wrappers

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        async with invocation.box.download(f"{invocation.folder}/{self.name}/runs") as folder:
            return await in_thread(self._read_runs, invocation, folder)

    def _read_runs(self, invocation: TestInvocation, folder: Path) -> list[Entry]:
        snapshot, root = invocation.snapshot, invocation.box.path(invocation.snapshot.cwd)
        entries = [entry for report in _read(folder, _REPORT) for entry in read_report(report)]
        errors = [os.fsdecode(text) for text in _read(folder, _COMPILE_ERRORS)]
        paths = {line.removeprefix(f"{root}/") for text in errors for line in text.splitlines()}
        if errors and not entries:
            paths |= {*(invocation.hidden_like(self.test_files) or tracked_like(snapshot.tree, self.test_files))}
        known = paths & {*snapshot.tree.tracked, *task_files(snapshot, "test_patch")} if paths else ()
        broken = {name: TestStatus.BROKEN for path in sorted(known) if (name := _test_class(snapshot, path))}
        # What ran under such a name was a class file from an earlier build.
        return [*(entry for entry in entries if entry[0].partition("::")[0] not in broken), *broken.items()]

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        paths = (*task_files(snapshot, "test_patch"), *tracked_like(snapshot.tree, self.test_files))
        alike = (path for path in paths if path.endswith(f"/{name.rpartition('.')[2]}.java"))
        source = next((_code(snapshot, path) for path in alike if _test_class(snapshot, path) == name), "")
        if _NOT_PLAIN.search(source) or len(re.findall(r"\bclass +\w", source)) != 1:
            return []
        # What stands before a method's body: its annotations and its signature.
        heads = [head for head in re.split(r"[{};]", source) if re.search(r"@Test\b", head)]
        methods = [re.search(r"\bvoid +(\w+)", head) for head in heads if not re.search(r"@(Disabled|Ignore)", head)]
        return [f"{name}::{method[1]}" for method in methods if method] if all(methods) else []

    def reported_name(self, listed: str) -> str | None:
        """Surefire's filter has `shop.CartTest#isEmpty`, and JUnit 4 prints `isEmpty(shop.CartTest)`."""
        found = next(filter(None, (form.fullmatch(listed) for form in _OTHER_NAMES)), None)
        return f"{found['class']}::{found['test']}" if found else None

    def is_stand_in(self, snapshot: Snapshot, path: str) -> bool:
        """The project's own classes come before any library's. The project may be that library, though."""
        found = _LIBRARY_CLASS.search(path)
        own = tracked_like(snapshot.tree, _LIBRARY_CLASS) if found else ()
        return found is not None and not any(found["package"] in other for other in own)


def read_report(xml: bytes) -> Iterator[Entry]:
    """A failure of a class's own set-up comes as a test with a made-up name. A parameter may print as its address."""
    for name, status in read_junit(xml):
        group, _, test = name.partition("::")
        is_class = test in (*_WHOLE_CLASS, group) if test else group.rpartition(".")[2][:1].isupper()
        if not is_class:
            yield _ADDRESS.sub("", name), status
        elif status is TestStatus.FAILED:
            yield group, TestStatus.BROKEN


def _read(folder: Path, pattern: re.Pattern[str]) -> Iterator[bytes]:
    try:
        sizes = {path: size for path, size in list_files(folder).items() if pattern.fullmatch(path)}
    except (TooLarge, FileNotFoundError):
        return
    for path in sorted(sizes) if sum(sizes.values()) <= MAX_BYTES_IN_ALL else ():
        yield read_file(folder, path, MAX_REPORT_BYTES).content


def _probe(name: str, invocation: TestInvocation, **blanks: str) -> File:
    # Classes run in the order of their names, and the planted ones must be the last.
    blanks |= {"PACKAGE": f"zzz{invocation.token}", "NAME": invocation.planted_name, "TOKEN": invocation.token}
    return File(re.sub(r"@([A-Z]+)@", lambda blank: blanks[blank[1]], (PROBES / name).read_text()).encode())


def _test_class(snapshot: Snapshot, path: str) -> str | None:
    """None for a helper or an abstract class, under whose name no test is reported."""
    source, name = _code(snapshot, path), Path(path).stem
    is_abstract = re.search(rf"\b(abstract +class|interface) +{re.escape(name)}\b", source)
    if is_abstract or not _DECLARES_A_TEST.search(source):
        return None
    return f"{package[1]}.{name}" if (package := _PACKAGE.search(source)) else name


def _code(snapshot: Snapshot, path: str) -> str:
    file = task_file(snapshot, path)
    return _COMMENT_OR_STRING.sub("", file.content.decode("utf-8-sig", errors="replace")) if file else ""
