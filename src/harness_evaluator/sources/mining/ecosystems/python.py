"""Python projects, set up with uv, Poetry or PDM from a lock file, or else with the packages of the day."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project
from harness_evaluator.sources.mining.ecosystems.python_requirements import (
    Group,
    GroupKind,
    for_tests,
    groups_of,
    unpinned,
)
from harness_evaluator.sources.mining.ecosystems.python_tests import PythonTests, ways_to_test
from harness_evaluator.tasks.manifests import (
    PYTHON_MANIFESTS,
    distribution_name,
    python_projects,
    strings,
    table,
    text_of,
    toml_of,
    upwards,
)
from harness_evaluator.tasks.pythons import find_python, required_python
from harness_evaluator.tasks.trees import Tree

_VERSION_FROM_GIT = {
    "SETUPTOOLS_SCM_PRETEND_VERSION": r"setuptools[-_]scm|hatch-vcs|use_scm_version|flit[-_]scm",
    "PDM_BUILD_SCM_VERSION": r"""source *= *["']scm["']""",
    "POETRY_DYNAMIC_VERSIONING_BYPASS": r"poetry-dynamic-versioning",
    "UV_DYNAMIC_VERSIONING_BYPASS": r"uv-dynamic-versioning",
    "PBR_VERSION": r"\bpbr\b",
}
_NEWER_TOOLS = [f"--exclude-newer-package={tool}=2024-01-01" for tool in ("pytest", "pluggy", "setuptools")]
_LOCKED = (GroupKind.EXTRA, GroupKind.STANDARD, GroupKind.TOOL)


class PythonEcosystem(Ecosystem):
    name = "Python"
    code = re.compile(r"\.pyx?$")
    manifests = PYTHON_MANIFESTS
    dependency_files = re.compile(
        r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm)\.lock|[\w.-]*requirements(/?[\w.-]*)\.txt)$"
    )
    needs_manifest = False

    def is_package(self, tree: Tree, folder: str) -> bool:
        """In a folder of modules, setup.py is only one of them."""
        is_importable = posixpath.join(folder, "__init__.py") in tree.tracked
        return super().is_package(tree, folder) and not is_importable

    def procedures(self, project: Project) -> Iterator[Procedure]:
        tests, *other_tests = ways_to_test(project)
        ways = [(name, script, tests) for name, script in _set_ups(project, tests.packages)]
        for other in other_tests:
            name, script = next(_set_ups(project, other.packages))
            ways.append((f"{name}, under pytest", script, other))
        distinct: dict[tuple[str | None, str], Procedure] = {}
        for name, script, way in ways:
            distinct.setdefault((script, way.command), _procedure(project, name, script, way))
        return iter(distinct.values())

    def missing_tool(self, project: Project) -> str | None:
        required = required_python(project.tree, project.folder)
        if find_python(required):
            return None
        remedy = f"Install one, as with `uv python install {shlex.quote(str(required))}`, or give --image."
        return f"The project needs Python {required}, and this machine has none. {remedy}"


def _procedure(project: Project, name: str, script: str | None, tests: PythonTests) -> Procedure:
    folders = {project.folder, *_siblings(project, ())}
    manifests = "".join(text_of(project.tree, folder, file) for folder in folders for file in PYTHON_MANIFESTS)
    env = {variable: project.version for variable, sign in _VERSION_FROM_GIT.items() if re.search(sign, manifests)}
    return Procedure(name, script, tests.command, project.folder or None, tests.runner, env | dict(tests.env))


def _set_ups(project: Project, tools: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    groups = groups_of(project.tree, project.folder)
    lockable = [group for group in groups if group.kind in _LOCKED]
    for is_generous in (False, True):
        if locked := _from_lock(project, for_tests(lockable, tools, generous=is_generous), tools):
            manager, script = locked
            yield f"{manager}, from the lock file{', with the groups for developers' * is_generous}", script
    usual = for_tests(groups, tools)
    yield "the day's packages", _pip_install(project, usual, tools)
    yield "the day's packages, with the test tools of 2024", _pip_install(project, usual, tools, _NEWER_TOOLS)
    generous = for_tests(groups, tools, generous=True)
    yield "the day's packages, with those for developers", _pip_install(project, generous, tools)
    yield "the day's packages, unpinned", _pip_install(project, unpinned(usual), tools, _NEWER_TOOLS)
    yield "the day's packages, without those for tests", _pip_install(project, [], tools)


def _from_lock(project: Project, chosen: Sequence[Group], tools: Sequence[str]) -> tuple[str, str] | None:
    """The package manager's name, and the script."""
    extras, names = _named(chosen, GroupKind.EXTRA), _named(chosen, GroupKind.STANDARD, GroupKind.TOOL)
    if (root := _uv_root(project)) is not None:
        manager, lock = "uv", text_of(project.tree, root, "uv.lock")
        words = [*_uv_sync(project, root, tools), *_each("--extra", extras), *_each("--group", names)]
    elif lock := project.text("poetry.lock"):
        manager = "Poetry"
        words = ["poetry", "install", "--only", ",".join(("main", *names)), *_each("--extras", extras)]
    elif lock := project.text("pdm.lock"):
        manager, words = "PDM", ["pdm", "sync", *(_each("--group", (*extras, *names)) or ["--prod"])]
    else:
        return None
    # A task gets pytest anyway.
    unlocked = [tool for tool in tools if tool != "pytest" and f'name = "{tool}"' not in lock]
    script = shlex.join(words) + (f"\nuv pip install {shlex.join(unlocked)}" if unlocked else "")
    return manager, script


def _uv_root(project: Project) -> str | None:
    """The folder whose uv.lock covers the package: its own, or its workspace's."""
    for folder in upwards(project.folder):
        lock = text_of(project.tree, folder, "uv.lock")
        is_workspace = table(toml_of(project.tree, folder), "tool", "uv", "workspace")
        is_member = is_workspace and f'"{posixpath.relpath(project.folder or ".", folder or ".")}" }}' in lock
        if lock and (folder == project.folder or is_member):
            return folder
    return None


def _uv_sync(project: Project, root: str, tools: Sequence[str]) -> list[str]:
    words = ["uv", "sync", "--frozen", *_no_config(project), "--no-default-groups"]
    if root == project.folder:
        return words
    # A workspace often keeps the tools for all of its members' tests at its root.
    shared = _named(for_tests(groups_of(project.tree, root), tools), GroupKind.STANDARD, GroupKind.TOOL)
    return [*words, "--all-packages", *_each("--group", shared)] if shared else words


def _no_config(project: Project) -> list[str]:
    """For a project that insists on one version of uv, or prefers one of Python."""
    for folder in upwards(project.folder):
        settings = table(toml_of(project.tree, folder), "tool", "uv") | toml_of(project.tree, folder, "uv.toml")
        if "required-version" in settings or text_of(project.tree, folder, ".python-version"):
            return ["--no-config"]
    return []


def _pip_install(
    project: Project, groups: Sequence[Group], tools: Sequence[str], options: Sequence[str] = ()
) -> str | None:
    words = []
    if _is_installable(project):
        extras = ",".join(_named(groups, GroupKind.EXTRA))
        words += ["-e", f".[{extras}]" if extras else "."]
    words += _each("-e", (posixpath.relpath(to or ".", project.folder or ".") for to in _siblings(project, groups)))
    words += _each("-r", _named(groups, GroupKind.FILE))
    words += _each("--group", _named(groups, GroupKind.STANDARD))
    listed = [
        line for group in groups if group.kind in (GroupKind.TOOL, GroupKind.LOOSE) for line in group.requirements
    ]
    words += dict.fromkeys(line for line in listed if distribution_name(line))
    words += [tool for tool in tools if tool != "pytest" and not any(tool in group.packages for group in groups)]
    return shlex.join(["uv", "pip", "install", *_no_config(project), *options, *words]) if words else None


def _is_installable(project: Project) -> bool:
    settings = toml_of(project.tree, project.folder)
    if table(settings, "tool", "poetry").get("package-mode") is False:
        return False
    declared = "project" in settings or table(settings, "tool", "poetry") or table(settings, "tool", "flit")
    return bool(declared or project.has("setup.py") or "[metadata]" in project.text("setup.cfg"))


def _siblings(project: Project, groups: Sequence[Group]) -> list[str]:
    """The folders of the repository's other projects that it depends on, directly or through one another."""
    projects = python_projects(project.tree)
    wanted = {name for group in groups for name in group.packages}
    folders = [project.folder]
    for folder in folders:
        settings = toml_of(project.tree, folder)
        wanted |= set(map(distribution_name, strings(table(settings, "project").get("dependencies"))))
        wanted |= set(map(distribution_name, table(settings, "tool", "poetry", "dependencies")))
        folders += sorted({projects[name] for name in wanted & projects.keys()}.difference(folders))
    return folders[1:]


def _named(groups: Iterable[Group], *kinds: GroupKind) -> list[str]:
    return list(dict.fromkeys(group.name for group in groups if group.kind in kinds))


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
