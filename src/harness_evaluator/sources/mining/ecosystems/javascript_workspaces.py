"""Where a JavaScript package is installed from, with which package manager, and which of its siblings it needs."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import yaml

from harness_evaluator.tasks import package_managers
from harness_evaluator.tasks.manifests import package_json, strings, table, text_of, upwards
from harness_evaluator.tasks.trees import Tree

_LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "bun": ("bun.lock", "bun.lockb"),
    "yarn": ("yarn.lock",),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}


@dataclass(frozen=True)
class Workspace:
    """A package on its own is a workspace of one."""

    tree: Tree
    root: str

    @classmethod
    def around(cls, tree: Tree, folder: str) -> "Workspace":
        candidates = (cls(tree, above) for above in upwards(folder) if above != folder)
        return next((found for found in candidates if found.includes(folder)), cls(tree, folder))

    @cached_property
    def patterns(self) -> list[str]:
        listed = package_json(self.tree, self.root).get("workspaces")
        patterns = strings(listed) or strings(table(listed).get("packages"))
        with suppress(yaml.YAMLError, RecursionError):
            patterns += strings(table(yaml.safe_load(self._text("pnpm-workspace.yaml"))).get("packages"))
        return patterns

    def includes(self, folder: str) -> bool:
        path = self.path_to(folder)
        matching = [each for each in self.patterns if _matches(path, posixpath.normpath(each.removeprefix("!")))]
        return bool(matching) and not any(each.startswith("!") for each in matching)

    def path_to(self, folder: str) -> str:
        return posixpath.relpath(folder or ".", self.root or ".")

    @cached_property
    def manager(self) -> str:
        declared = str(package_json(self.tree, self.root).get("packageManager")).partition("@")[0]
        by_files = (name for name, locks in _LOCKS.items() if any(map(self._has, locks)))
        default = "pnpm" if self._has("pnpm-workspace.yaml") else "npm"
        return declared if declared in _LOCKS else next(by_files, default)

    @property
    def is_locked(self) -> bool:
        return any(map(self._has, _LOCKS[self.manager]))

    @cached_property
    def yarn_major(self) -> int:
        return package_managers.yarn(self.tree, self.root).major if self.manager == "yarn" else 0

    @property
    def pnpm_keeps_to_a_date(self) -> bool:
        return package_managers.at_least(package_managers.pnpm(self.tree, self.root).version, "10.16")

    @property
    def suits_npm(self) -> bool:
        """npm reads the workspaces of Yarn 1, but not the `workspace:` ranges of the others."""
        return not self.patterns or self.manager == "npm" or self.yarn_major == 1

    @cached_property
    def members(self) -> dict[str, str]:
        """Their folders, by name."""
        manifests = sorted(path for path in self.tree.tracked if posixpath.basename(path) == "package.json")
        folders = filter(self.includes, map(posixpath.dirname, manifests))
        return {str(package_json(self.tree, folder).get("name")): folder for folder in folders}

    def needed_by(self, folder: str) -> list[str]:
        """The members that it depends on, each after those that it needs itself."""
        seen, ordered = {folder}, []

        def visit(dependent: str) -> None:
            for name in dependencies(package_json(self.tree, dependent)):
                if name in self.members and (member := self.members[name]) not in seen:
                    seen.add(member)
                    visit(member)
                    ordered.append(member)

        visit(folder)
        return ordered

    def _has(self, name: str) -> bool:
        return posixpath.join(self.root, name) in self.tree.tracked

    def _text(self, name: str) -> str:
        return text_of(self.tree, self.root, name)


def _matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern) and ("**" in pattern or path.count("/") == pattern.count("/"))


def dependencies(manifest: dict[str, Any]) -> list[str]:
    return [name for key in ("dependencies", "devDependencies", "peerDependencies") for name in table(manifest, key)]


def is_built(tree: Tree, folder: str) -> bool:
    """Whether importing the package gives files that a build makes, and not its source."""
    manifest = package_json(tree, folder)
    entries = _entries(manifest.get("exports") or manifest.get("main"))
    paths = [posixpath.normpath(posixpath.join(folder, entry)) for entry in entries]
    sources = (path for path in paths if {path, f"{path}.js", f"{path}/index.js"} & tree.tracked)
    return bool(paths) and not any(sources)


def _entries(exports: object) -> Iterator[str]:
    if isinstance(exports, dict):
        for value in [exports["."]] if "." in exports else exports.values():
            yield from _entries(value)
    elif isinstance(exports, str) and not re.search(r"\.d\.[cm]?ts$|\.json$", exports):
        yield exports
