"""Reading a repository's manifests. One that is malformed reads as empty: its install will say what is wrong."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from harness_evaluator.tasks.trees import Tree
from harness_evaluator.wire.fields import at, mapping

PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_SAMPLES = re.compile(r"(^|/)_*(tests?|testing|fixtures?|(test_?)?data|examples?|docs?|vendor(ed)?|third_party)_*/")
_NAME_IN_SETUP = re.compile(r"""\bname\s*=\s*["']([\w.-]+)["']""")


def text_of(tree: Tree, folder: str, name: str) -> str:
    file = tree.read(posixpath.join(folder, name))
    return file.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n") if file else ""


def package_json(tree: Tree, folder: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return table(json.loads(text_of(tree, folder, "package.json")))
    return {}


def toml_of(tree: Tree, folder: str, name: str = "pyproject.toml") -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(text_of(tree, folder, name))
    return {}


def ini_of(tree: Tree, folder: str, name: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(text_of(tree, folder, name))
    return {section: dict(parser[section]) for section in parser.sections()}


def table(value: Any, *keys: str) -> dict[str, Any]:
    """What the keys lead to, if that is a table."""
    return mapping(at(value, *keys))


def strings(value: Any) -> list[str]:
    """The strings of a list, or the lines of a string."""
    items = value.splitlines() if isinstance(value, str) else value if isinstance(value, list) else []
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


def upwards(folder: str | None) -> Iterator[str]:
    """The folder, and those above it. The last is the root, which is empty."""
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""


def distribution_name(requirement: str) -> str:
    """The name that it starts with, as an index spells it. Empty if there is none."""
    name = re.match(r"[A-Za-z\d][\w.-]*", requirement)
    return re.sub(r"[-_.]+", "-", name[0]).lower() if name else ""


@lru_cache(maxsize=16)
def python_projects(tree: Tree) -> Mapping[str, str]:
    """The folders of the repository's own distributions, by name. Samples and vendored copies are not its own."""
    manifests = (path for path in tree.tracked if posixpath.basename(path) in PYTHON_MANIFESTS)
    folders = {posixpath.dirname(path) for path in manifests if not _SAMPLES.search(path)}
    deepest_first = sorted(folders, key=lambda folder: (-len(folder), folder))
    return {name: folder for folder in deepest_first if (name := _project_name(tree, folder))}


def _project_name(tree: Tree, folder: str) -> str:
    settings, setup_cfg = toml_of(tree, folder), ini_of(tree, folder, "setup.cfg")
    tables = (table(settings, "project"), table(settings, "tool", "poetry"), table(setup_cfg, "metadata"))
    names = [found["name"] for found in tables if "name" in found]
    names += _NAME_IN_SETUP.findall(text_of(tree, folder, "setup.py").rpartition("setup(")[2])
    return distribution_name(str(names[0])) if names else ""
