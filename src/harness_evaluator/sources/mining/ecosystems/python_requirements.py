"""The lists of packages that a Python project declares, and which of them its tests need."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from harness_evaluator.tasks.manifests import distribution_name, ini_of, strings, table, text_of, toml_of
from harness_evaluator.tasks.trees import Tree

_FILE = re.compile(r"(tests?/)?[\w.-]*requirements[\w.-]*\.txt|requirements/[\w.-]+\.txt")
_MAIN = re.compile(r"requirements(/(base|main|common))?\.txt")
_FOR_TESTS = re.compile(r"((unit|dev)[-_]?)?test(s|ing)?")
_FOR_DEVELOPERS = re.compile(r"dev(el|elop|elopment)?")
_FOR_FEATURES = re.compile(r"all|full")
_PLAIN_REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*(\[[\w,-]+\])? *([<>=!~]=?[\w.*, <>=!]+)?")
_OWN_EXTRAS = re.compile(r"(?:-e +)?\.\[([\w, -]+)\]")
_NOT_FOR_TESTS = re.compile(r"(sphinx|mkdocs|flake8|types-|mypy|tox).*|ruff|black|isort|pylint|pre-commit|twine")
_EXTRA_IN_SETUP = re.compile(r"""\b(tests?|testing|dev|all)["']?\]?\s*[:=]\s*[\[(\w]""")


class GroupKind(Enum):
    EXTRA = auto()
    STANDARD = auto()
    """In `dependency-groups`."""
    TOOL = auto()
    """In the table of Poetry, PDM or uv."""
    FILE = auto()
    LOOSE = auto()
    """Of tox, Hatch or `tests_require`. No lock file covers these."""


@dataclass(frozen=True, slots=True)
class Group:
    kind: GroupKind
    name: str
    """For a file, its path from the package's folder."""
    requirements: tuple[str, ...] = ()

    @property
    def purpose(self) -> str:
        """Its name. For requirements-test.txt, that is `test`."""
        name = re.sub(r"requirements|\.txt$", "", self.name) if self.kind is GroupKind.FILE else self.name
        return name.strip("-_./").lower()

    @property
    def packages(self) -> set[str]:
        return set(map(distribution_name, self.requirements))


def groups_of(tree: Tree, folder: str) -> list[Group]:
    settings = toml_of(tree, folder)
    groups = [*_extras(tree, folder, settings), *_tool_groups(settings), *_files(tree, folder)]
    groups += _as_groups(GroupKind.STANDARD, table(settings, "dependency-groups"))
    return groups + [Group(GroupKind.LOOSE, "tests", loose) for loose in _loose(tree, folder, settings) if loose]


def for_tests(groups: Sequence[Group], tools: Sequence[str], *, generous: bool = False) -> list[Group]:
    """Tools for developers are many and slow to install, so they are taken only where nothing is named for tests.

    `tools` are the runner and its plugins. The smallest group that has one is added, to get the project's version.
    """
    chosen = [group for group in groups if _FOR_TESTS.fullmatch(group.purpose)]
    if generous or all(group.kind is GroupKind.LOOSE for group in chosen):
        chosen += [group for group in groups if _FOR_DEVELOPERS.fullmatch(group.purpose)]
    if generous:
        chosen += [group for group in groups if "test" in group.purpose or _FOR_FEATURES.fullmatch(group.purpose)]
    chosen += [group for group in groups if group.kind is GroupKind.FILE and _MAIN.fullmatch(group.name)]
    for tool in tools:
        if not any(tool in group.packages for group in chosen):
            having = [group for group in groups if tool in group.packages]
            chosen += sorted(having, key=lambda group: len(group.requirements))[:1]
    return list(dict.fromkeys(chosen))


def unpinned(groups: Sequence[Group]) -> list[Group]:
    """Only the names, for lists that hold a version that cannot be built, or an address that cannot be reached."""
    lines = [line for group in groups for line in group.requirements]
    extras = [name.strip() for line in lines if (own := _OWN_EXTRAS.match(line)) for name in own[1].split(",")]
    names = (distribution_name(line) for line in lines if "://" not in line and ";" not in line)
    needed = tuple(name for name in names if name and not _NOT_FOR_TESTS.fullmatch(name))
    return [*(Group(GroupKind.EXTRA, name) for name in extras), Group(GroupKind.LOOSE, "tests", needed)]


def _as_groups(kind: GroupKind, lists: Mapping[str, Any]) -> list[Group]:
    return [Group(kind, name, tuple(strings(requirements))) for name, requirements in lists.items()]


def _extras(tree: Tree, folder: str, settings: Mapping[str, Any]) -> list[Group]:
    in_setup = _EXTRA_IN_SETUP.findall(text_of(tree, folder, "setup.py").lower().partition("extras")[2])
    extras = dict.fromkeys(in_setup) | table(ini_of(tree, folder, "setup.cfg"), "options.extras_require")
    extras |= table(settings, "tool", "poetry", "extras") | table(settings, "project", "optional-dependencies")
    return _as_groups(GroupKind.EXTRA, extras)


def _tool_groups(settings: Mapping[str, Any]) -> Iterator[Group]:
    poetry = table(settings, "tool", "poetry")
    groups = [(name, table(group, "dependencies")) for name, group in table(poetry, "group").items()]
    for name, packages in (("dev", table(poetry, "dev-dependencies")), *groups):
        if packages:  # their constraints are in Poetry's own notation, and the task's date stands in for them
            yield Group(GroupKind.TOOL, name, tuple(packages))
    yield from _as_groups(GroupKind.TOOL, table(settings, "tool", "pdm", "dev-dependencies"))
    if listed := strings(table(settings, "tool", "uv").get("dev-dependencies")):
        yield Group(GroupKind.TOOL, "dev", tuple(listed))


def _files(tree: Tree, folder: str) -> Iterator[Group]:
    prefix = posixpath.join(folder, "")
    names = (path.removeprefix(prefix) for path in tree.tracked if path.startswith(prefix) and path.endswith(".txt"))
    for name in sorted(filter(_FILE.fullmatch, names)):
        yield Group(GroupKind.FILE, name, tuple(strings(text_of(tree, folder, name))))


def _loose(tree: Tree, folder: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    """Lines that hold a condition, or a placeholder of the tool's, are left out."""
    tox = table(ini_of(tree, folder, "tox.ini"), "testenv") or table(settings, "tool", "tox", "env_run_base")
    hatch = table(settings, "tool", "hatch", "envs") | table(toml_of(tree, folder, "hatch.toml"), "envs")
    hatch = table(hatch, "hatch-test") or table(hatch, "test") or table(hatch, "default")
    in_setup = re.search(r"\btests_require\s*=\s*\[([^\]]*)", text_of(tree, folder, "setup.py"))
    lists = (
        strings(tox.get("deps")),
        strings(hatch.get("dependencies")) + strings(hatch.get("extra-dependencies")),
        re.findall(r"""["']([^"'\n]+)["']""", in_setup[1] if in_setup else ""),
    )
    return (tuple(filter(_PLAIN_REQUIREMENT.fullmatch, lines)) for lines in lists)
