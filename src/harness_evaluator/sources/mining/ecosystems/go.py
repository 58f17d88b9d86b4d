"""Go projects."""

import re
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project


class GoEcosystem(Ecosystem):
    name = "Go"
    code = re.compile(r"\.go$")
    manifests = ("go.mod",)
    dependency_files = re.compile(r"(^|/)(go\.(mod|sum|work))$")

    def procedures(self, project: Project) -> Iterator[Procedure]:
        yield Procedure(self.name, "go mod download", "go test ./...", project.folder or None)
