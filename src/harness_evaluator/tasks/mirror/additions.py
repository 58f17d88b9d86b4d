"""The packages that a change to the manifests asks for, and which of them a grading box may have."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness_evaluator.config import Network
from harness_evaluator.sandbox import File
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents
from harness_evaluator.tasks.manifests import PYTHON_MANIFESTS
from harness_evaluator.tasks.mirror.declarations import (
    INCLUDED_FILE,
    Dependency,
    is_manifest,
    is_npm,
    locked_versions,
    read_manifest,
)
from harness_evaluator.tasks.mirror.projects import is_of_the_product, own_packages
from harness_evaluator.tasks.snapshot import Snapshot

MAX_ADDITIONS = 100
PYTEST = ("pytest", "pluggy", "iniconfig")
_MOST_MANIFESTS = 200
_NPM_LOCKS = ("package-lock.json",)
_PYTHON_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
_FOR_TESTS = re.compile(r"dev|test")
_PYTHON_IMPORT = re.compile(rb"^[ \t]*(?:import|from) +(\w+)", re.MULTILINE)
_NOT_IN_MODULE_NAME = re.compile(r"^py(thon)?-?|-py(thon)?$")
"""PyYAML is imported as yaml, and python-dateutil as dateutil."""
_PYTHON_RUNNERS = re.compile("|".join((*PYTEST, "pytest-.*")))
_NPM_RUNNERS = re.compile(r"(@?(vitest|jest|mocha|chai)([/-].*)?|(babel|ts)-jest|expect|vite(-node)?|bun|tsx|ts-node)")


@dataclass(frozen=True, slots=True)
class Addition:
    manifest: str
    dependency: Dependency
    replaces: bool = True
    """It takes the place of a version that is installed."""
    is_trusted: bool = False
    """It may act on the tests, as a runner or a plugin does."""

    @property
    def package(self) -> tuple[bool, str]:
        return is_npm(self.manifest), self.dependency.name

    @property
    def modules(self) -> set[str]:
        """The names by which it is likely to be imported."""
        name = self.dependency.name
        return {name} if is_npm(self.manifest) else {name, _NOT_IN_MODULE_NAME.sub("", name) or name}


def additions(snapshot: Snapshot, files: Files, *, with_own_tests: bool = False) -> list[Addition]:
    """What to install before `files` are tested. Work cannot know what the hidden tests need, so that comes anyway.

    Work that is tested `with_own_tests` may bring the plugins that those need.
    """
    if snapshot.network is Network.NONE:
        return []
    of_reference = list(_changes(snapshot, task_files(snapshot, "solution_patch")))
    of_tests = list(_changes(snapshot, task_files(snapshot, "test_patch")))
    of_tests += [each for each in of_reference if _is_runner(each) or _is_for_tests(snapshot, each)]
    found = [replace(each, replaces=True, is_trusted=True) for each in of_tests]
    settled, in_reference = {each.package for each in of_tests}, {each.package for each in of_reference}
    for each in _changes(snapshot, files):
        if each.package not in settled:
            is_alias = each.dependency.wanted.startswith("npm:")  # It could put any package in a trusted one's place.
            replaces = (each.replaces or each.package in in_reference) and not (_is_runner(each) or is_alias)
            is_trusted = (with_own_tests or each.package in in_reference) and each.dependency.name not in PYTEST
            found.append(replace(each, replaces=replaces, is_trusted=is_trusted))
        elif is_npm(each.manifest):  # In a workspace, another package may need it too.
            found.append(replace(each, replaces=False))
    hidden = task_files(snapshot, "test_patch")
    return _completed(snapshot, found, {path: file for path, file in files.items() if path not in hidden})


def declared(snapshot: Snapshot, files: Files) -> list[Addition]:
    """What `files` alone ask for. It tells nothing of the reference, so an agent's box may have it."""
    return _completed(snapshot, list(_changes(snapshot, files)), files)


def _completed(snapshot: Snapshot, found: list[Addition], files: Files) -> list[Addition]:
    """With the Python packages that the work needs, and had no reason to declare."""
    seen = {each.package for each in found}

    def add(more: Iterable[Addition]) -> None:
        for each in more:
            if each.package not in seen and not _is_runner(each):
                seen.add(each.package)
                found.append(each)

    add(_newly_imported(snapshot, files))
    siblings = own_packages(snapshot).pypi if found else {}
    for each in found:  # It grows, since a sibling may depend on another.
        if not is_npm(each.manifest) and (folder := siblings.get(each.dependency.name)) is not None:
            manifests = (posixpath.join(folder, name) for name in PYTHON_MANIFESTS)
            add(needed for needed in _listed_in(snapshot, manifests) if not needed.dependency.group)
    return found[:MAX_ADDITIONS]


def _newly_imported(snapshot: Snapshot, files: Files) -> Iterator[Addition]:
    """Those that the repository declares already, and that its set-up may have left out."""
    task, tree = snapshot.task, snapshot.tree
    modules = (path for path in files if path.endswith(".py"))
    if not (names := {name for path in modules for name in _imports(files[path]) - _imports(tree.read(path))}):
        return
    manifests = (path for path in sorted(tree.tracked) if is_manifest(path) and not is_npm(path))
    is_set_up = task.setup_script or task.docker_image
    for each in _listed_in(snapshot, (path for path in manifests if _is_installed_from(snapshot, path))):
        if names & each.modules and (each.dependency.group or not is_set_up):
            yield each


def _imports(file: File | None) -> set[str]:
    return {canonicalize_name(name.decode()) for name in _PYTHON_IMPORT.findall(file.content if file else b"")}


def _listed_in(snapshot: Snapshot, manifests: Iterable[str]) -> Iterator[Addition]:
    """As they are before the work, to be installed if they are missing."""
    for path in islice(manifests, _MOST_MANIFESTS):
        for dependency in read_manifest(path, snapshot.tree.read(path)).dependencies:
            yield Addition(path, dependency, replaces=False)


def _is_runner(addition: Addition) -> bool:
    return bool((_NPM_RUNNERS if is_npm(addition.manifest) else _PYTHON_RUNNERS).fullmatch(addition.dependency.name))


def _is_for_tests(snapshot: Snapshot, addition: Addition) -> bool:
    name = "|".join(map(re.escape, addition.modules)).replace(r"\-", "[-_.]")
    imported = re.search(rf"\b(import|from|require)[ (]+['\"]?({name})(?![\w-])", snapshot.task.test_patch or "")
    return bool(imported or _FOR_TESTS.search(addition.dependency.group))


def _changes(snapshot: Snapshot, files: Files) -> Iterator[Addition]:
    task, tree = snapshot.task, snapshot.tree
    locks = _Locks(snapshot, files)
    paths = set(filter(is_manifest, files)) | (set(filter(is_manifest, tree.tracked)) if locks.moved else set())
    if any(path.endswith((".txt", ".in", ".pip")) for path in files.keys() - paths):
        paths |= files.keys() & _included(snapshot, files)
    for path in sorted(filter(lambda path: _is_installed_from(snapshot, path), paths))[:_MOST_MANIFESTS]:
        before = set(read_manifest(path, tree.read(path)).dependencies)
        for dependency in read_manifest(path, files.get(path, tree.read(path))).dependencies:
            old, new = locks.versions(path, dependency.name)
            if dependency not in before or (old and new):
                # An extra that the set-up never installs may well conflict with what it does.
                replaces = not dependency.group or (not is_npm(path) and dependency.group in (task.setup_script or ""))
                yield Addition(path, _pinned(path, dependency, new), replaces=replaces)


def _included(snapshot: Snapshot, files: Files) -> Iterator[str]:
    """The files that the set-up or a manifest takes requirements from, whatever they are called."""
    task, tree = snapshot.task, snapshot.tree
    yield from (posixpath.normpath(task.in_workdir(name)) for name in INCLUDED_FILE.findall(task.setup_script or ""))
    manifests = (path for path in {*tree.tracked, *files} if is_manifest(path) and not is_npm(path))
    for path in sorted(manifests)[:_MOST_MANIFESTS]:
        for name in read_manifest(path, files.get(path, tree.read(path))).included:
            yield posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def _is_installed_from(snapshot: Snapshot, path: str) -> bool:
    workdir = snapshot.task.workdir or ""
    is_named = posixpath.relpath(path, workdir or ".") in (snapshot.task.setup_script or "")
    return is_named or is_of_the_product(posixpath.dirname(path), workdir)


def _pinned(path: str, dependency: Dependency, version: str | None) -> Dependency:
    if not version or dependency.wanted.startswith("npm:"):
        return dependency
    if is_npm(path):
        return replace(dependency, wanted=version)
    requirement = Requirement(dependency.wanted)
    with suppress(ValueError):
        if requirement.specifier.contains(version, prereleases=True):
            requirement.specifier &= f"=={version}"
    return replace(dependency, wanted=str(requirement))


class _Locks:
    """The versions that a change to the lock files adds or moves."""

    def __init__(self, snapshot: Snapshot, files: Files) -> None:
        self.moved: dict[str, dict[str, tuple[str | None, str]]] = {}
        locks = [path for path in files if posixpath.basename(path) in (*_NPM_LOCKS, *_PYTHON_LOCKS)]
        for path in locks[:_MOST_MANIFESTS]:
            old, new = locked_versions(path, snapshot.tree.read(path)), locked_versions(path, files[path])
            self.moved[path] = {key: (old.get(key), version) for key, version in new.items() if old.get(key) != version}

    def versions(self, manifest: str, name: str) -> tuple[str | None, str | None]:
        """Before and after, in the nearest lock file. Neither, if it has not changed."""
        for folder in sorted({"", *parents([manifest])}, key=len, reverse=True):
            own = posixpath.join(posixpath.dirname(manifest).removeprefix(folder).lstrip("/"), "node_modules", name)
            keys = (own, f"node_modules/{name}") if is_npm(manifest) else (name,)
            for lock in _NPM_LOCKS if is_npm(manifest) else _PYTHON_LOCKS:
                moved = self.moved.get(posixpath.join(folder, lock), {})
                if found := next(filter(None, map(moved.get, keys)), None):
                    return found
        return None, None
