"""pytest, with a plugin of ours. A test is named `tests/test_cart.py::TestTotal::test_empty[usd]`."""

import re
from dataclasses import replace

from harness_evaluator.sandbox import Command, File
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import TestInvocation, paths_like
from harness_evaluator.testing.runners.python import PythonRunner, declared_in, probe
from harness_evaluator.testing.runners.settings import with_ini_sections, with_toml_keys

_INI_SECTIONS = re.compile(r"\[(tool:)?pytest\]")


class Pytest(PythonRunner):
    name = "pytest"
    programs = r"py\.?test"
    # A package's metadata can register a plugin.
    settings = paths_like(r"conftest\.[^/]*|\.?pytest\.(ini|toml)|tox\.ini|[^/]*\.(dist|egg)-info(/.*)?", re.IGNORECASE)
    shared_files = paths_like(r"pyproject\.toml|setup\.cfg", re.IGNORECASE)
    separators = ("::", "[")
    names_start_with_path = True
    own_modules = re.compile(r"_?pytest(_\w+)?|pluggy|iniconfig|xdist")
    libraries = PythonRunner.libraries | {"py", "packaging", "pygments", "exceptiongroup", "tomli", "coverage"}

    def add_probe(self, invocation: TestInvocation, command: Command) -> tuple[Command, Files]:
        plugin = f"_{invocation.token}"
        env = {**command.env, "PYTEST_ADDOPTS": f"{command.env.get('PYTEST_ADDOPTS', '')} -p {plugin}"}
        return replace(command, env=env), {f"{invocation.folder}/{plugin}.py": probe("for_pytest.py")}

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        if name == "setup.cfg":
            return with_ini_sections(before, after, _INI_SECTIONS)
        return with_toml_keys(before, after, [("tool", "pytest"), ("tool", "tox")])

    def declared_tests(self, snapshot: Snapshot, name: str) -> list[str]:
        return ["::".join((name, *test)) for test in declared_in(snapshot, name)]
