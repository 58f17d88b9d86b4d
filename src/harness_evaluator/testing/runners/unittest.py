"""unittest, patched by a sitecustomize of ours. A test is named `tests.test_cart.Total.test_empty`."""

import re

from harness_evaluator.sandbox import Command
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import TestInvocation, paths_like
from harness_evaluator.testing.runners.python import PythonRunner, declared_in, probe

_AS_PRINTED = re.compile(r"(?P<method>\w+) \((?P<owner>[\w.]+)\)")


class Unittest(PythonRunner):
    name = programs = "unittest"
    settings = paths_like(r"(site|user)customize(\.[^/]*|/.*)?", re.IGNORECASE)
    separators = (".",)
    own_modules = re.compile("unittest")

    def add_probe(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        return command, {f"{invocation.folder}/sitecustomize.py": probe("for_unittest.py")}

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        tests = declared_in(snapshot, f"{name.replace('.', '/')}.py")
        return [".".join((name, *test)) for test in tests if len(test) == 2]  # only methods of top-level classes run

    def reported_name(self, listed: str) -> str | None:
        """It prints `test_empty (tests.test_cart.Total)`, and since Python 3.11 repeats the method in the brackets."""
        if not (printed := _AS_PRINTED.fullmatch(listed)):
            return None
        ending = f".{printed['method']}"
        return printed["owner"].removesuffix(ending) + ending

    def name_prefix(self, path: str) -> str:
        return f"{path.removesuffix('.py').replace('/', '.')}."
