"""How a Python project runs its tests: with pytest, unittest or Django's runner."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness_evaluator.config.task import RunnerName
from harness_evaluator.sources.mining.ecosystems.base import Project, as_arguments
from harness_evaluator.tasks.makefiles import rules_for
from harness_evaluator.tasks.manifests import ini_of, table, text_of, toml_of, upwards

_PLUGINS = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"(?<![\w-])(-n ?(auto|logical|\d)|--numprocesses|--dist\b)",
    "pytest-asyncio": r"asyncio[-_]mode",
    "pytest-django": r"django_settings_module|--ds\b|--reuse-db",
    "pytest-timeout": r"--timeout|^timeout =",
    "pytest-benchmark": r"--benchmark-",
    "pytest-socket": r"--(disable|allow-unix)-socket",
    "pytest-rerunfailures": r"--reruns",
    "pytest-html": r"--html\b",
    "pytest-env": r"^env =",
    "syrupy": r"--snapshot-(warn-unused|details)",
}
"""By a sign of each in pytest's settings."""
_TELLING_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "noxfile.py", "Makefile", "pytest.ini")
_RUNS_UNITTEST = re.compile(r"-m unittest\b")
_DJANGO_SETTINGS = re.compile(r"""(?:--settings[= ]|DJANGO_SETTINGS_MODULE\W{1,6})([A-Za-z_][\w.]*)""")
_BEFORE_PYTEST = re.compile(r"\b(?!PATH=)([A-Z_]+)=(\w+) (?=[^\n;&]{0,100}\bpytest\b)")


@dataclass(frozen=True, slots=True)
class PythonTests:
    command: str
    packages: tuple[str, ...] = ()
    """The runner, and its plugins."""
    runner: RunnerName | None = None
    env: Mapping[str, str] = field(default_factory=dict)


def ways_to_test(project: Project) -> list[PythonTests]:
    """The project's own way first. pytest can run what was written for unittest, so it is always one of them."""
    pytest = _with_pytest(project)
    told = "\n".join(map(project.text, _TELLING_FILES))
    told += "".join(text_of(project.tree, "", path) for path in project.tree.tracked if _tells_of_tests(path))
    if re.search(r"\bpy\.?test\b", told) or any(map(project.has, ("conftest.py", "tests/conftest.py"))):
        return [pytest]
    if django := _with_django(project, told):
        return [django, pytest]
    if _RUNS_UNITTEST.search(told):
        return [PythonTests(f"python -m unittest {as_arguments(project.own_tests)}".strip()), pytest]
    return [pytest]


def _tells_of_tests(path: str) -> bool:
    return path.startswith(".github/workflows/") or ("requirements" in path and path.endswith(".txt"))


def _with_pytest(project: Project) -> PythonTests:
    settings = "\n".join(f"{key.lower()} = {value}" for key, value in _pytest_settings(project).items())
    plugins = [name for name, sign in _PLUGINS.items() if re.search(sign, settings, re.MULTILINE)]
    options = ["--no-cov"] if "pytest-cov" in plugins else []
    command = " ".join(("python -m pytest", *options, as_arguments(project.own_tests))).strip()
    # A Makefile may have a switch for machines that lack a service, as in `NO_DOCKER=true pytest`.
    recipes = "\n".join(rule.recipe for rule in rules_for(["test"], project.text("Makefile")) or ())
    return PythonTests(command, ("pytest", *plugins), env=dict(_BEFORE_PYTEST.findall(recipes)))


def _pytest_settings(project: Project) -> Mapping[str, object]:
    tree = project.tree
    for folder in upwards(project.folder):
        in_toml = table(toml_of(tree, folder), "tool", "pytest")
        places = (
            table(toml_of(tree, folder, "pytest.toml"), "pytest"),
            table(ini_of(tree, folder, "pytest.ini"), "pytest"),
            table(in_toml, "ini_options") or in_toml,
            table(ini_of(tree, folder, "tox.ini"), "pytest"),
            table(ini_of(tree, folder, "setup.cfg"), "tool:pytest"),
        )
        if settings := next(filter(None, places), None):
            return {key: " ".join(map(str, v)) if isinstance(v, list) else v for key, v in settings.items()}
    return {}


def _with_django(project: Project, told: str) -> PythonTests | None:
    named = _DJANGO_SETTINGS.search(told + project.text("runtests.py"))
    if project.has("manage.py"):
        words = ["python", "manage.py", "test"]
    elif named or ("django" in told.lower() and project.has("tests/settings.py")):
        words = ["python", "-m", "django", "test", f"--settings={named[1] if named else 'tests.settings'}"]
    else:
        return None
    labels = (posixpath.splitext(path)[0].replace("/", ".") for path in project.own_tests)
    return PythonTests(f"{shlex.join(words)} {as_arguments(labels)}".strip(), ("django",), RunnerName.UNITTEST)
