"""pytest, with a plugin of ours. A test is named `tests/test_cart.py::TestTotal::test_empty[usd]`."""

import re
import tomllib
from dataclasses import replace

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import TestInvocation, paths_like, program_of
from harness_evaluator.testing.runners.python import TEST_CASE, PythonRunner, declared_in, probe

_TEST_FUNCTION = "\n\ndef {0}():\n    assert not {0!r}\n"


class Pytest(PythonRunner):
    name = "pytest"
    # A package's metadata can register a plugin.
    settings = paths_like(r"conftest\.[^/]*|\.?pytest\.(ini|toml)|tox\.ini|[^/]*\.(dist|egg)-info(/.*)?", re.IGNORECASE)
    shared_files = paths_like(r"pyproject\.toml|setup\.cfg", re.IGNORECASE)
    separators = ("::", "[")
    names_start_with_path = True
    own_modules = re.compile(r"_?pytest(_\w+)?|pluggy|iniconfig|xdist")
    libraries = PythonRunner.libraries | {"py", "packaging", "pygments", "exceptiongroup", "tomli", "coverage"}

    def recognises(self, snapshot: Snapshot) -> bool:
        return program_of(snapshot.task) != "unittest"

    def add_probe(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        plugin = f"_{invocation.token}"
        env = {**command.env, "PYTEST_ADDOPTS": f"{command.env.get('PYTEST_ADDOPTS', '')} -p {plugin}"}
        return replace(command, env=env), {f"{invocation.folder}/{plugin}.py": probe("for_pytest.py")}

    def planted_test(self, source: bytes) -> str:
        return TEST_CASE if b"TestCase" in source else _TEST_FUNCTION

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        return after if _test_settings(name, before) == _test_settings(name, after) else before

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        return ["::".join((name, *test)) for test in declared_in(snapshot, name)]


def _test_settings(name: str, file: File | None) -> object:
    text = file.content.decode("utf-8-sig") if file else ""
    if name == "pyproject.toml":
        return {key: value for key, value in tomllib.loads(text).get("tool", {}).items() if key in ("pytest", "tox")}
    sections = re.split(r"^(?=\[)", "\n".join(text.splitlines()), flags=re.MULTILINE)
    return {section.strip() for section in sections if "pytest" in section.partition("\n")[0]}
