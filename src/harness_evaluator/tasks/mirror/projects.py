"""The packages that a task's repository publishes. A release of one may hold the fix."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from packaging.utils import canonicalize_name

from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.manifests import upwards
from harness_evaluator.tasks.mirror.declarations import is_manifest, is_npm, read_manifest
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree

_NOT_THE_PRODUCT = re.compile(
    r"_*(tests?|testing|specs?|e2e|(test[_-]?)?(data|cases)|mocks?|playgrounds?|bench(marks?)?|docs?"
    r"|vendor(ed)?|third[_-]?party|compiled|node_modules|site-packages)_*"
    r"|(.*[_-]|test)?(fixture|example|sample|demo|template)s?_*",
    re.IGNORECASE,
)
_HOLDS_PACKAGES = ("packages", "libs")


@dataclass(frozen=True, slots=True)
class OwnPackages:
    pypi: Mapping[str, str] = field(default_factory=dict)
    """The folder of each, by its normalised name."""
    npm: Mapping[str, str] = field(default_factory=dict)
    """The folder of each, by its name in lower case."""
    node_modules: tuple[Path, ...] = ()
    """The snapshot's, on the host."""

    def installed_versions(self, name: str) -> Iterator[str]:
        """Releases that the set-up installed, because a tool of the project depends on the project."""
        places = ("", "*/node_modules/", "@*/*/node_modules/", ".pnpm/*/node_modules/")
        for folder, place in product(self.node_modules, places):
            for file in folder.glob(f"{place}{name}/package.json"):
                if file.resolve().is_relative_to(folder.resolve()):  # or else it is a link to the project
                    with suppress(ValueError, KeyError, TypeError):
                        yield str(json.loads(file.read_bytes())["version"])


def own_packages(snapshot: Snapshot) -> OwnPackages:
    """Those that the reference adds or renames count too."""
    tree, workdir = snapshot.source, snapshot.task.workdir or ""
    files = [(path, tree.read(path)) for path in sorted(filter(is_manifest, tree.tracked))]
    files += [(path, file) for path, file in task_files(snapshot, "solution_patch").items() if is_manifest(path)]
    pypi: dict[str, set[str]] = {}
    npm: dict[str, str] = {}
    for path, file in files:
        folder = posixpath.dirname(path)
        if not is_of_the_product(folder, workdir):
            continue
        manifest = read_manifest(path, file)
        if not is_npm(path):
            if manifest.name or posixpath.basename(path) == "setup.py":
                pypi.setdefault(folder, set()).update(filter(None, [manifest.name]))
        # Some projects are private at their root, and publish a copy from their build folder.
        elif manifest.name and (not manifest.is_private or folder in ("", workdir)):
            npm[manifest.name.lower()] = folder
    if not pypi and (modules := _module_names(tree, workdir)):
        pypi[workdir] = modules
    named = ((name, folder) for folder, stated in pypi.items() for name in stated or _likely_names(snapshot, folder))
    node_modules = tuple(snapshot.tree.folder / folder / "node_modules" for folder in upwards(workdir))
    return OwnPackages({canonicalize_name(name): folder for name, folder in named}, npm, node_modules)


def is_of_the_product(folder: str, workdir: str) -> bool:
    """Fixtures, examples and vendored code are named like other people's packages. `packages/test` is none of those."""
    inside = folder.removeprefix(workdir) if f"{folder}/".startswith(f"{workdir}/") else folder
    parts = inside.split("/")
    pairs = zip(["", *parts], parts, strict=False)
    return not any(_NOT_THE_PRODUCT.fullmatch(part) and outer not in _HOLDS_PACKAGES for outer, part in pairs)


def modules_in(tree: Tree, folder: str) -> set[str]:
    """The top-level Python modules of a project. What is inside a package called `src` or `lib` is not one."""
    inner = (posixpath.join(folder, name) for name in ("src", "lib"))
    roots = {folder, *(root for root in inner if f"{root}/__init__.py" not in tree.tracked)}
    modules = (path.removesuffix(".py").removesuffix("/__init__") for path in tree.tracked if path.endswith(".py"))
    return {posixpath.basename(module) for module in modules if posixpath.dirname(module) in roots}


def _module_names(tree: Tree, folder: str) -> set[str]:
    return {name for name in modules_in(tree, folder) - {"setup"} if not _NOT_THE_PRODUCT.fullmatch(name)}


def _likely_names(snapshot: Snapshot, folder: str) -> Iterator[str]:
    """For a setup.py that computes its name: what its build left, its modules, and the name of its repository."""
    task, root = snapshot.task, snapshot.tree.folder / folder
    for place in (root, root / "src", root / "lib"):
        yield from (egg.stem for egg in place.glob("*.egg-info"))
    yield from _module_names(snapshot.source, folder)
    repository = folder or str(task.metadata.get("repo") or task.repo_url or "")
    yield posixpath.basename(repository.rstrip("/")).removesuffix(".git")
