"""How each test runner is made to report by name, and is given a planted test that must fail."""

import re
import secrets
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config.task import Scoring
from harness_evaluator.sandbox import Box, Command, File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.dependencies import mentions
from harness_evaluator.tasks.folders import TooLarge, list_files, read_file
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import is_test_name
from harness_evaluator.testing.reports import MAX_REPORT_BYTES, Entry, TestStatus, read_junit, read_lines

_PROBES = Path(__file__).with_name("probes")
_SCRIPTS = (".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs")
_TEST_FUNCTION = "\n\ndef {0}():\n    assert not {0!r}\n"
_TEST_CASE = "\n\nclass Test{0}(__import__('unittest').TestCase):\n    def {0}(self):\n        self.assertEqual(1, 2)\n"
_BUN_FLAGS = "--reporter=junit --reporter-outfile={}"
# For a command that reaches bun through a script. The folder of this file is the first on PATH.
_BUN_SHIM = """#!/bin/sh
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF "${{0%/*}}" | tr '\\n' :)
if [ "$1" = test ]; then shift; exec bun test {} "$@"; fi
exec bun "$@"
"""


class Runner(StrEnum):
    PYTEST = "pytest"
    UNITTEST = "unittest"
    BUN = "bun"
    JUNIT = "junit"
    UNKNOWN = "unknown"
    """Such as a script. If it runs pytest or unittest, they report all the same."""


def runner_of(snapshot: Snapshot) -> Runner:
    task = snapshot.task
    argv = shlex.split(task.test_command or "")
    if task.test_report:
        return Runner.JUNIT
    if mentions(task.model_copy(update={"setup_script": None}), snapshot.tree, "bun test"):
        return Runner.BUN
    program = argv[argv.index("-m") + 1] if "-m" in argv[:-1] and "python" in argv[0] else Path(argv[0]).name
    return {"pytest": Runner.PYTEST, "py.test": Runner.PYTEST, "unittest": Runner.UNITTEST}.get(program, Runner.UNKNOWN)


@cache
def probe(name: str) -> str:
    """A probe's source. Those in Python share planted.py, and become one module with it."""
    source = (_PROBES / name).read_text()
    own = re.sub(r"^from harness_evaluator.*\n", "", source, flags=re.MULTILINE)
    return (_PROBES / "planted.py").read_text() + own if name.endswith(".py") else source


@dataclass
class TestInvocation:
    """The files and the command for one run of the tests."""

    box: Box
    snapshot: Snapshot
    runner: Runner
    token: str = field(default_factory=lambda: secrets.token_hex(6))
    """Is in the name of each planted test."""
    files: dict[str, File | None] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return f"/tmp/{self.token}"

    def command(self) -> Command:
        """Also fills `files`, which must be written before it runs."""
        task = self.snapshot.task
        command = self.snapshot.command(self.box, shlex.split(task.test_command or ""), task.timeout_seconds)
        if self.runner is Runner.JUNIT:
            self.files[f"{self.snapshot.cwd}/{task.test_report}"] = None
            return command
        return self._for_bun(command) if self.runner is Runner.BUN else self._for_python(command)

    def _for_python(self, command: Command) -> Command:
        plugin, env = f"_{self.token}", dict(command.env)
        if self.runner is not Runner.UNITTEST:
            self.files[f"{self.folder}/{plugin}.py"] = File(probe("for_pytest.py").encode())
            env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} -p {plugin}"
        if self.runner is not Runner.PYTEST:
            self.files[f"{self.folder}/sitecustomize.py"] = File(probe("for_unittest.py").encode())
        if self.runner is not Runner.UNKNOWN:
            self._plant(lambda path: path.endswith(".py"), self._python_test)
        if self.snapshot.task.scoring is Scoring.SWEBENCH:
            env["HARNESS_EVALUATOR_SWEBENCH"] = "1"
        env["HARNESS_EVALUATOR_PROBES"] = self.box.path(self.folder)
        env["PYTHONPATH"] = ":".join(filter(None, (self.box.path(self.folder), env.get("PYTHONPATH"))))
        return replace(command, env=env)

    def _for_bun(self, command: Command) -> Command:
        self._plant(lambda path: path.endswith(_SCRIPTS), self._bun_test)
        flags = _BUN_FLAGS.format(shlex.quote(self.box.path(f"{self.folder}/report.xml")))
        self.files[f"{self.folder}/bun"] = File(_BUN_SHIM.format(flags).encode(), executable=True)
        if command.argv[0] == "bun":
            return replace(command, argv=[*command.argv, *shlex.split(flags)])
        return replace(command, path=(self.folder, *command.path))

    def _plant(self, wanted: Callable[[str], bool], test: Callable[[bytes], str]) -> None:
        """At the end of the hidden test files, where whatever is done to their tests is done to it."""
        tree, hidden = self.snapshot.tree, task_files(self.snapshot, "test_patch")
        paths = [path for path in hidden if wanted(path) and is_test_name(path)]
        if not paths and self.runner is Runner.BUN:  # it has no plugins, and so no other planted test
            paths = [path for path in tree.tracked if wanted(path) and is_test_name(path)]
        for path in paths:
            if (file := hidden.get(path, tree.read(path))) and not file.symlink:
                planted = file.content + test(file.content).encode()
                self.files[f"{self.snapshot.cwd}/{path}"] = replace(file, content=planted)

    def _python_test(self, source: bytes) -> str:
        test = _TEST_CASE if self.runner is Runner.UNITTEST or b"TestCase" in source else _TEST_FUNCTION
        return "" if b"pytestmark" in source else test.format(f"test_{self.token}_")  # a mark may demand arguments

    def _bun_test(self, source: bytes) -> str:
        name, is_module = f"test_{self.token}", re.search(rb"^import\b[^(]", source, re.MULTILINE)
        load = f'import * as {name} from "bun:test";' if is_module else f'const {name} = require("bun:test");'
        return f"\n;{load}\n{probe('for_bun.js').replace('NAME', name)}"

    def take_planted(self, statuses: dict[str, TestStatus]) -> tuple[TestStatus, ...]:
        """Remove the planted tests. One within a Python file may be deselected or skipped, so only its pass tells."""
        planted = {name: statuses.pop(name) for name in list(statuses) if self.token in name}
        return tuple(s for name, s in planted.items() if f"{self.token}_" not in name or s is TestStatus.PASSED)

    async def report(self) -> list[Entry]:
        if self.runner is Runner.JUNIT:
            return await self._junit(f"{self.snapshot.cwd}/{self.snapshot.task.test_report}")
        if self.runner is Runner.BUN:
            xml = await self.box.read(f"{self.folder}/report.xml", MAX_REPORT_BYTES)
            return list(read_junit(xml or b"", by_suite=True))
        return list(read_lines(await self.box.read(f"{self.folder}/report.jsonl", MAX_REPORT_BYTES) or b""))

    async def _junit(self, path: str) -> list[Entry]:
        if xml := await self.box.read(path, MAX_REPORT_BYTES):
            return list(read_junit(xml))
        async with self.box.download(path) as folder:
            return await in_thread(_read_folder, folder)


def _read_folder(folder: Path) -> list[Entry]:
    try:
        sizes = {path: size for path, size in list_files(folder).items() if path.lower().endswith(".xml")}
    except TooLarge:
        return []
    paths = sorted(sizes) if sum(sizes.values()) <= MAX_REPORT_BYTES else []
    return [entry for path in paths for entry in read_junit(read_file(folder, path).content)]
