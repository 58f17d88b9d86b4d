"""The tests that a file declares, for when it cannot be loaded until the work is done and there is no reference."""

import ast
from collections.abc import Iterator

from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import is_test_name


def declared_tests(snapshot: Snapshot, name: str) -> list[str]:
    """`name` is a path or, for unittest, a module. If its tests cannot be told, it stands for them all."""
    hidden = task_files(snapshot, "test_patch")
    as_path = name if name.endswith(".py") else f"{name.replace('.', '/')}.py"
    paths = [path for path in {*hidden, *snapshot.tree.tracked} if f"/{path}".endswith(f"/{as_path}")]
    path = as_path if as_path in paths else paths[0] if len(paths) == 1 else ""
    file = hidden.get(path) or snapshot.tree.read(path)
    if not (file and is_test_name(path)):
        return [name]
    try:
        found = list(_tests(ast.parse(file.content).body, ()))
    except (SyntaxError, ValueError):
        return [name]
    if name == as_path:
        return ["::".join((name, *test)) for test in found] or [name]
    return [".".join((name, *test)) for test in found if len(test) == 2] or [name]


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
