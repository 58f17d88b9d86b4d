"""What mining needs to know of a language and its tools."""

import posixpath
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from harness_evaluator.config.task import RunnerName
from harness_evaluator.tasks.manifests import text_of, upwards
from harness_evaluator.tasks.trees import Tree


@dataclass(frozen=True, slots=True)
class Project:
    """One package of a repository, as a commit found it. Most repositories have only one, at the root."""

    tree: Tree
    """The whole repository, with the commit's own `dependency_files`."""
    folder: str
    """Empty at the root."""
    tests: tuple[str, ...]
    """The package's files in which the commit adds or changes tests, from the repository's root.

    With none, only fixtures or data changed, and the whole suite is to run.
    """
    version: str
    """Of the last release. A snapshot has no tags, so a build could not get it from git."""

    def path(self, name: str) -> str:
        """From the repository's root."""
        return posixpath.join(self.folder, name)

    def has(self, name: str) -> bool:
        return self.path(name) in self.tree.tracked

    def text(self, name: str) -> str:
        """Empty if the package has no such file."""
        return text_of(self.tree, self.folder, name)

    @property
    def own_tests(self) -> list[str]:
        """`tests`, from the package's folder."""
        return [posixpath.relpath(path, self.folder or ".") for path in self.tests]


@dataclass(frozen=True, slots=True)
class Procedure:
    """One way to set a package up and test it. The fields after `name` become the task's keys."""

    name: str
    """For messages, such as "uv, from the lock file". It is the same for every commit."""
    setup_script: str | None
    test_command: str
    workdir: str | None = None
    test_runner: RunnerName | None = None
    env: Mapping[str, str] = field(default_factory=dict)


class Ecosystem(ABC):
    name: str
    code: re.Pattern[str]
    """The paths of its source files and tests."""
    manifests: tuple[str, ...]
    """The names of the files that make a folder a package."""
    dependency_files: re.Pattern[str]
    """Manifests and lock files. A commit's changes to them are part of the start, so what it adds is installed."""
    needs_manifest = True

    def folder_of(self, tree: Tree, path: str) -> str | None:
        """The folder of the package that a file belongs to. None if there is none."""
        for folder in upwards(posixpath.dirname(path)):
            if self.is_package(tree, folder):
                return folder
        return None if self.needs_manifest else ""

    def is_package(self, tree: Tree, folder: str) -> bool:
        return any(posixpath.join(folder, name) in tree.tracked for name in self.manifests)

    @abstractmethod
    def procedures(self, project: Project) -> Iterator[Procedure]:
        """The best first. The next is tried if the set-up fails or no test passes. Empty if nothing says how."""

    def missing_tool(self, project: Project) -> str | None:
        """What to install, as a sentence, if this machine lacks a program that no task can bring with it."""
        return None


def as_arguments(paths: Iterable[str]) -> str:
    return shlex.join(f"./{path}" if path.startswith("-") else path for path in paths)
