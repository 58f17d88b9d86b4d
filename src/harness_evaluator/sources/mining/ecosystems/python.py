"""How an ordinary Python project is installed for testing, told from its own files."""

import configparser
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project, as_arguments
from harness_evaluator.tasks.trees import Tree

_FOR_TESTING = re.compile(r"test", re.IGNORECASE)
_FOR_DEVELOPING = re.compile(r"dev", re.IGNORECASE)
_REQUIREMENTS = re.compile(r"(tests?/)?[\w.-]*requirements[\w.-]*\.txt|requirements/[\w.-]+\.txt")
_MAIN_REQUIREMENTS = ("requirements.txt", "requirements/base.txt", "requirements/main.txt")
_PLAIN_REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*(\[[\w,-]+\])? *([<>=!~]=?[\w.*, <>=!]+)?")
_VERSION_FROM_GIT = re.compile(r"setuptools[-_]scm|hatch-vcs|use_scm_version")


class PythonEcosystem(Ecosystem):
    name = "Python"
    code = re.compile(r"\.pyx?$")
    manifests = ("pyproject.toml", "setup.py", "setup.cfg")
    dependency_files = re.compile(r"(^|/)(pyproject\.toml|(uv|poetry|pdm)\.lock|[\w.-]*requirements[\w.-]*\.txt)$")
    needs_manifest = False

    def procedures(self, project: Project) -> Iterator[Procedure]:
        env = {"SETUPTOOLS_SCM_PRETEND_VERSION": project.version} if takes_version_from_git(project.tree) else {}
        command = f"python -m pytest {as_arguments(project.own_tests)}".strip()
        yield Procedure("pip", setup_script(project.tree), command, project.folder or None, env=env)


def setup_script(tree: Tree) -> str | None:
    """A single install command, so that commits with the same manifests can share an environment."""
    settings, setup_py, setup_cfg = _pyproject(tree), _text(tree, "setup.py"), _ini(tree, "setup.cfg")
    poetry = _table(settings, "tool", "poetry")
    extras = [*_table(settings, "project", "optional-dependencies"), *setup_cfg.get("options.extras_require", {})]
    extras += re.findall(
        r"""["']?\b(tests?|testing|dev)["']?\s*[:=]\s*[\[(\w]""", setup_py.lower().partition("extras_req")[2]
    )
    groups = {name: _table(group, "dependencies") for name, group in _table(poetry, "group").items()}
    groups = {"dev": _table(poetry, "dev-dependencies")} | groups if poetry else {}
    files = sorted(filter(_REQUIREMENTS.fullmatch, tree.tracked))
    tox = _ini(tree, "tox.ini").get("testenv", {}).get("deps", "").splitlines()
    tox = [line.strip() for line in tox if _PLAIN_REQUIREMENT.fullmatch(line.strip())]
    standard = list(_table(settings, "dependency-groups"))
    # Tools for developers are many and slow to install, so they are taken only where nothing is named for tests.
    named = tox or any(map(_FOR_TESTING.search, (*extras, *groups, *standard, *files)))
    wanted = (_FOR_TESTING if named else _FOR_DEVELOPING).search
    words = []
    if setup_py or poetry or "project" in settings or "metadata" in setup_cfg:
        chosen = ",".join(dict.fromkeys(filter(wanted, extras)))
        words += ["-e", f".[{chosen}]" if chosen else "."]
    words += _each("-r", (file for file in files if file in _MAIN_REQUIREMENTS or wanted(file)))
    words += _each("--group", filter(wanted, standard))
    words += [package for name in filter(wanted, groups) for package in groups[name]]
    return f"uv pip install {shlex.join([*words, *tox])}" if words or tox else None


def takes_version_from_git(tree: Tree) -> bool:
    return any(_VERSION_FROM_GIT.search(_text(tree, name)) for name in ("pyproject.toml", "setup.py", "setup.cfg"))


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _text(tree: Tree, path: str) -> str:
    return file.content.decode("utf-8-sig", errors="replace") if (file := tree.read(path)) else ""


def _pyproject(tree: Tree) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):  # the install will say what is wrong with it
        return tomllib.loads(_text(tree, "pyproject.toml"))
    return {}


def _table(table: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def _ini(tree: Tree, path: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(_text(tree, path))
    return {name: dict(parser[name]) for name in parser.sections()}
