"""Go modules, alone or in a workspace."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from harness_evaluator.sandbox.tools import on_path
from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project
from harness_evaluator.sources.mining.ecosystems.programs import as_version, is_older
from harness_evaluator.tasks.manifests import upwards
from harness_evaluator.tasks.trees import Tree

_NOT_A_PACKAGE = re.compile(r"(^|/)(testdata|vendor)/.*")
_NEEDED_GO = re.compile(r"^go[ \t]+(\S+)", re.MULTILINE)
_REQUIRES = re.compile(r"^\s*require\b", re.MULTILINE)
# Fetches what the packages and their tests import, and adds what go.mod and go.sum lack.
_COMPLETE = "go list -mod=mod -e -deps -test ./... >/dev/null\ngo mod download"
_ALONE = {"GOWORK": "off"}


class GoEcosystem(Ecosystem):
    name = "Go"
    code = re.compile(r"\.go$")
    manifests = ("go.mod",)
    dependency_files = re.compile(r"(^|/)(go\.(mod|sum|work|work\.sum)$|vendor/(modules\.txt$|[\w-]+(\.[\w-]+)+/))")

    def folder_of(self, tree: Tree, path: str) -> str | None:
        """A module among a package's test data is part of that package."""
        return super().folder_of(tree, _NOT_A_PACKAGE.sub(r"\1\2", path))

    def procedures(self, project: Project) -> Iterator[Procedure]:
        def procedure(name: str, setup: str | None, env: Mapping[str, str], *options: str) -> Procedure:
            # By default `go test` runs `go vet` first, whose complaints differ between versions.
            command = shlex.join(["go", "test", "-vet=off", *options, *_packages(project)])
            return Procedure(name, setup, command, project.folder or None, env=env)

        workspace = _workspace(project)
        if workspace:
            yield procedure("Go, in its workspace", None if _is_vendored(workspace) else "go mod download", {})
        env = _ALONE if workspace else {}
        if _is_vendored(project):
            yield procedure("Go, with its vendor folder", None, env, "-mod=vendor")
        elif _REQUIRES.search(project.text("go.mod")):
            yield procedure("Go", "go mod download", env)
            yield procedure("Go, with go.sum completed", _COMPLETE, env)
        else:
            yield procedure("Go", None, env)

    def missing_tool(self, project: Project) -> str | None:
        if not on_path("go"):
            return "Install Go, and put `go` on your PATH."
        workspace = _workspace(project)
        settings = f"{project.text('go.mod')}\n{workspace.text('go.work') if workspace else ''}"
        needed = max(_NEEDED_GO.findall(settings), key=as_version, default="")
        if is_older("go", "version", needed):
            return f"Install Go {needed} or later, and put it first on your PATH."
        return None


def _workspace(project: Project) -> Project | None:
    folders = (replace(project, folder=folder) for folder in upwards(project.folder))
    return next((folder for folder in folders if folder.has("go.work")), None)


def _is_vendored(project: Project) -> bool:
    return project.has("vendor/modules.txt")


def _packages(project: Project) -> list[str]:
    folders = {posixpath.dirname(_NOT_A_PACKAGE.sub(r"\1\2", path)) for path in project.own_tests}
    return sorted(f"./{folder}" if folder else "." for folder in folders) or ["./..."]
