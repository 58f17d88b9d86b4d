"""Which package a commit belongs to, and the ways to set that up and test it."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.sources.mining.ecosystems import ECOSYSTEMS
from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project, as_arguments
from harness_evaluator.sources.mining.edits import FileEdit
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners import is_test_name

_FIXTURES = re.compile(r"(^|/)(testdata|_*fixtures_*)/")


@dataclass(frozen=True, slots=True)
class MiningOptions:
    """What is None is worked out from each commit's files."""

    setup: str | None = None
    test_command: str | None = None
    test_report: str | None = None
    image: str | None = None
    timeout_seconds: int = 600
    folders: tuple[str, ...] = ()
    """Keep to the packages in these."""


@dataclass(frozen=True, slots=True)
class PackageFolder:
    ecosystem: Ecosystem
    folder: str

    def __str__(self) -> str:
        return f"the {self.ecosystem.name} {f'package in {self.folder}' if self.folder else 'project'}"

    def overlaps(self, folders: Sequence[str]) -> bool:
        own = f"{self.folder}/".lstrip("/")
        return not folders or any(own.startswith(f"{each}/") or f"{each}/".startswith(own) for each in folders)


def package_of(tree: Tree, path: str) -> PackageFolder | None:
    folders = ((each, each.folder_of(tree, path)) for each in ECOSYSTEMS if each.code.search(path))
    found = (PackageFolder(ecosystem, folder) for ecosystem, folder in folders if folder is not None)
    return max(found, key=lambda package: len(package.folder), default=None)


def packages_under_test(tree: Tree, tests: Sequence[FileEdit], fix: Sequence[FileEdit]) -> list[PackageFolder]:
    """Those whose tests change, or with none, those of the fix. The one that has most of the fix is first."""
    lines: Counter[PackageFolder | None] = Counter()
    for edit in fix:
        lines[package_of(tree, edit.path)] += len(edit.added)
    tested = dict.fromkeys(package_of(tree, edit.path) for edit in tests if holds_tests(edit))
    return sorted(filter(None, tested or lines), key=lambda package: -lines[package])


def holds_tests(edit: FileEdit) -> bool:
    """A fixture may be a whole project, with tests and a manifest of its own."""
    return bool(edit.after and (edit.tests or is_test_name(edit.path)) and not _FIXTURES.search(edit.path))


def procedures(
    package: PackageFolder | None, project: Project, options: MiningOptions
) -> Iterator[tuple[Procedure, bool]]:
    """Each with whether it keeps to the commit's date. The user's own commands run at the repository's root."""
    told = list(package.ecosystem.procedures(project)) if package else []
    if options.test_command:
        command = options.test_command.replace("{tests}", as_arguments(project.tests)).strip()
        told = [_at_the_root(each, command) for each in told] or [Procedure("--test-command", None, command)]
    if options.setup is None:
        yield from ((each, True) for each in told)
    elif told:
        script = _in_folder(posixpath.relpath(".", told[0].workdir or "."), options.setup)
        yield replace(told[0], name="--setup", setup_script=script), True
        yield replace(told[0], name="--setup, with today's packages", setup_script=script), False


def _at_the_root(procedure: Procedure, command: str) -> Procedure:
    script = procedure.setup_script and _in_folder(procedure.workdir or ".", procedure.setup_script)
    return Procedure(procedure.name, script, command, env=procedure.env)


def _in_folder(folder: str, script: str) -> str:
    return script if folder == "." else f"cd {shlex.quote(f'./{folder}')}\n{script}"
