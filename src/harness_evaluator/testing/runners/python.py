"""What pytest and unittest share: how a probe is loaded and reports, and how Python finds modules and tests."""

import ast
import json
import re
import sys
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate

from harness_evaluator.config.task import Scoring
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
    paths_like,
    program_of,
    read_lines,
)

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_SKIPS = re.compile(r"\b(skip|skipTest|importorskip|xfail)\(")
_PYTHON = r"python[\d.]*|tox|nox|coverage|[\w./-]+\.py"
_MODULE_FILE = r"(\w+)(\.py[co]?|(\.[\w-]+)?\.so|/__init__\.[\w.-]+|/__main__\.py|)"


class PythonRunner(TestRunner):
    test_files = paths_like(r"test_[^/]*\.py|tests?\.py|[^/]*[._](test|spec)\.py")
    declares_a_test = re.compile(r"^ *((async )?def test|class Test|class \w+\(.*Test)", re.MULTILINE)
    always_plants = True
    own_modules: re.Pattern[str]
    """The top-level modules that the runner consists of."""
    libraries: frozenset[str] = sys.stdlib_module_names
    """The other modules that it imports. A project may have a package of such a name in src/."""

    def recognises(self, snapshot: Snapshot) -> bool:
        """Any Python program may start either runner, unless it is the other one."""
        if (program := program_of(snapshot.task)) in ("pytest", "unittest"):
            return program == self.name
        return self.is_named_by(snapshot) or names_program(snapshot.test_scripts, _PYTHON)

    def instrument(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        box, snapshot, env = invocation.box, invocation.snapshot, dict(command.env)
        if snapshot.task.scoring is Scoring.SWEBENCH:
            env["HARNESS_EVALUATOR_SWEBENCH"] = "1"
        env.setdefault("PYTHONHASHSEED", "1009")  # or a test that depends on a set's order passes by chance
        env["HARNESS_EVALUATOR_PROBES"] = box.path(invocation.folder)
        env["PYTHONPATH"] = ":".join(filter(None, (box.path(invocation.folder), snapshot.task.env.get("PYTHONPATH"))))
        hidden = [box.path(f"{snapshot.cwd}/{path}") for path in invocation.hidden_like(self.test_files)]
        command, probes = self.add_probe(invocation, replace(command, env=env))
        return command, {**probes, f"{invocation.folder}/hidden.json": File(json.dumps(hidden).encode())}

    @abstractmethod
    def add_probe(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        """Have the runner load its probe, which writes the report and plants tests."""

    async def results(self, invocation: TestInvocation) -> Iterable[Entry]:
        return read_lines(await invocation.read_report(f"{invocation.folder}/{self.name}.jsonl"))

    def inline_tests(self, path: str, text: str) -> Mapping[str, slice]:
        """Docstrings that hold examples, and test functions and classes."""
        if not (path.endswith(".py") and (module := _parse(text.removeprefix("\ufeff")))):
            return {}
        lines = re.findall(r".*\n|.+", text)
        starts = [0, 0, *accumulate(map(len, lines))]
        return {name: slice(starts[first], starts[end]) for name, first, end in _inline_tests(module, "", lines)}

    def is_stand_in(self, snapshot: Snapshot, path: str) -> bool:
        tree, python_path = snapshot.tree, snapshot.task.env.get("PYTHONPATH", "")
        roots = filter(None, (root.strip("./") for root in python_path.split(":")))
        workdir = f"{snapshot.task.workdir}/" if snapshot.task.workdir else ""
        for root in ("", "src/", *(f"{root}/" for root in roots)):
            found = re.fullmatch(re.escape(workdir + root) + _MODULE_FILE, path)
            if found and path not in tree.tracked and workdir + root + found[1] not in tree.folders:
                before_libraries = root != "src/" or "src" in python_path
                before_libraries &= f"{found[1]}.py" not in snapshot.task.task_prompt  # the task may ask for it
                if self.own_modules.fullmatch(found[1]) or (before_libraries and found[1] in self.libraries):
                    return True
        return False


@cache
def probe(name: str) -> File:
    """A probe joined with planted.py into one module, as this package is not installed in the box."""
    own = re.sub(
        r"^from harness_evaluator\S+ import (\([^)]*\)|.*)\n", "", (PROBES / name).read_text(), flags=re.MULTILINE
    )
    return File(((PROBES / "planted.py").read_text() + own).encode())


def declared_in(snapshot: Snapshot, ending: str) -> list[tuple[str, ...]]:
    """The classes and name of each test in the file at this path, or else in the only file whose path ends so."""
    hidden = task_files(snapshot, "test_patch")
    paths = [path for path in {*hidden, *snapshot.tree.tracked} if f"/{path}".endswith(f"/{ending}")]
    path = paths[0] if len(paths) == 1 else snapshot.task.in_workdir(ending)
    file = hidden.get(path) or snapshot.tree.read(path)
    if not (file and PythonRunner.test_files.search(path)):
        return []
    return list(_tests(module.body, ())) if (module := _parse(file.content)) else []


def _parse(source: str | bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _tests(body: list[ast.stmt], classes: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for node in body:
        if not isinstance(node, _Definition):
            continue
        marks = " ".join(ast.unparse(mark).partition("(")[0] for mark in node.decorator_list)
        if any(word in marks for word in ("skip", "xfail", "expectedFailure", "fixture")):
            continue
        if not isinstance(node, ast.ClassDef):
            if node.name.startswith("test") and not _SKIPS.search(ast.unparse(node)):
                yield (*classes, node.name)
        elif node.name.startswith("Test") or any("Test" in ast.unparse(base) for base in node.bases):
            yield from _tests(node.body, (*classes, node.name))


def _inline_tests(node: ast.Module | _Definition, name: str, lines: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each test's name, its first line, and the line after it. A docstring with no example is an empty place."""
    if not node.body or (first := _first_line(node.body[0])) > len(lines):
        return
    if not lines[first - 1][: node.body[0].col_offset].strip():
        docstring = ast.get_docstring(node) or ""
        # A module's docstring is replaced, and not added to, as only one may precede `from __future__`.
        has_examples = ">>>" in docstring or bool(docstring and not name)
        yield f"{name}:", first, _line_after(node.body[0], lines) if has_examples else first
    for child in node.body:
        if not isinstance(child, _Definition):
            continue
        if not name and _is_test(child):
            yield child.name, _first_line(child), _line_after(child, lines)
        else:
            is_setter = any(isinstance(mark, ast.Attribute) and mark.attr == "setter" for mark in child.decorator_list)
            yield from () if is_setter else _inline_tests(child, f"{name}.{_signature(child)}", lines)


def _is_test(node: _Definition) -> bool:
    names = (node.name, *map(ast.unparse, getattr(node, "bases", ())))
    asserts = (isinstance(n, ast.Assert) or getattr(n, "attr", "").startswith("assert") for n in ast.walk(node))
    functions = node.body if isinstance(node, ast.ClassDef) else [node]
    has_test_name = any(getattr(function, "name", "").startswith("test") for function in functions)
    return has_test_name and any(re.match(r"test_|Test|.*TestCase$", name) for name in names) and any(asserts)


def _signature(node: _Definition) -> str:
    """A private function may get other parameters, and its old examples then no longer apply."""
    is_private = node.name.startswith("_") and not node.name.endswith("__")
    return f"{node.name}/{len(node.args.args)}" if is_private and not isinstance(node, ast.ClassDef) else node.name


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _line_after(node: ast.stmt, lines: Sequence[str]) -> int:
    return min(node.end_lineno or node.lineno, len(lines)) + 1
