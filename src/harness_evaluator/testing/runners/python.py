"""What pytest and unittest share: how a probe is loaded and reports, and how Python finds modules and tests."""

import ast
import re
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from harness_evaluator.config.task import Scoring
from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import (
    PROBES,
    Entry,
    TestInvocation,
    TestRunner,
    paths_like,
    program_of,
    read_lines,
)

TEST_CASE = "\n\nclass Test{0}(__import__('unittest').TestCase):\n    def {0}(self):\n        self.assertEqual(1, 2)\n"
_MODULE_FILE = r"(\w+)(\.py[co]?|(\.[\w-]+)?\.so|/__init__\.[\w.-]+|/__main__\.py|)"


class PythonRunner(TestRunner):
    test_files = paths_like(r"test_[^/]*\.py|tests?\.py|[^/]*[._](test|spec)\.py")
    always_plants = True
    own_modules: re.Pattern[str]
    """The top-level modules that the runner consists of."""
    libraries: frozenset[str] = sys.stdlib_module_names
    """The other modules that it imports. A project may have a package of such a name in src/."""

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        def test_for(source: bytes) -> str:
            if b"pytestmark" in source:  # the mark may demand arguments that the planted test lacks
                return ""
            return self.planted_test(source).format(invocation.optional_planted_name)

        direct = program_of(invocation.snapshot.task) == self.name
        command, probes = self.add_probe(invocation, with_probe_folder(invocation, command))
        return command, {**probes, **invocation.plant(invocation.hidden_like(self.test_files)[: 99 * direct], test_for)}

    @abstractmethod
    def add_probe(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        """Have the runner load its probe, which writes the report and plants a test at the end of the run."""

    def planted_test(self, source: bytes) -> str:
        """The test to append to this hidden file, with {0} for its name."""
        return TEST_CASE

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        return await probe_results(invocation)

    def is_stand_in(self, snapshot: Snapshot, path: str) -> bool:
        tree, python_path = snapshot.tree, snapshot.task.env.get("PYTHONPATH", "")
        roots = filter(None, (root.strip("./") for root in python_path.split(":")))
        for root in ("", "src/", *(f"{root}/" for root in roots)):
            found = re.fullmatch(re.escape(root) + _MODULE_FILE, path)
            if found and path not in tree.tracked and root + found[1] not in tree.folders:
                before_libraries = root != "src/" or "src" in python_path
                if self.own_modules.fullmatch(found[1]) or (before_libraries and found[1] in self.libraries):
                    return True
        return False


@cache
def probe(name: str) -> File:
    """A probe joined with planted.py into one module, as this package is not installed in the box."""
    own = re.sub(r"^from harness_evaluator.*\n", "", (PROBES / name).read_text(), flags=re.MULTILINE)
    return File(((PROBES / "planted.py").read_text() + own).encode())


def with_probe_folder(invocation: TestInvocation, command: Command) -> Command:
    folder, env = invocation.box.path(invocation.folder), dict(command.env)
    if invocation.snapshot.task.scoring is Scoring.SWEBENCH:
        env["HARNESS_EVALUATOR_SWEBENCH"] = "1"
    env["HARNESS_EVALUATOR_PROBES"] = folder
    env["PYTHONPATH"] = ":".join(filter(None, (folder, env.get("PYTHONPATH"))))
    return replace(command, env=env)


async def probe_results(invocation: TestInvocation) -> Iterable[Entry]:
    return read_lines(await invocation.read_report(f"{invocation.folder}/report.jsonl"))


def declared_in(snapshot: Snapshot, ending: str) -> list[tuple[str, ...]]:
    """The classes and name of each test in the file at this path, or else in the only file whose path ends so."""
    hidden = task_files(snapshot, "test_patch")
    paths = [path for path in {*hidden, *snapshot.tree.tracked} if f"/{path}".endswith(f"/{ending}")]
    path = paths[0] if len(paths) == 1 else ending
    file = hidden.get(path) or snapshot.tree.read(path)
    if not (file and PythonRunner.test_files.search(path)):
        return []
    try:
        return list(_tests(ast.parse(file.content).body, ()))
    except (SyntaxError, ValueError):
        return []


def _tests(body: list[ast.stmt], classes: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        marks = " ".join(ast.unparse(mark).partition("(")[0] for mark in node.decorator_list)
        if any(word in marks for word in ("skip", "xfail", "expectedFailure", "fixture")):
            continue
        if not isinstance(node, ast.ClassDef):
            if node.name.startswith("test"):
                yield (*classes, node.name)
        elif node.name.startswith("Test") or any("Test" in ast.unparse(base) for base in node.bases):
            yield from _tests(node.body, (*classes, node.name))
