"""JavaScript projects."""

import re
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project


class JavaScriptEcosystem(Ecosystem):
    name = "JavaScript"
    code = re.compile(r"\.[cm]?[jt]sx?$")
    manifests = ("package.json",)
    dependency_files = re.compile(r"(^|/)(package(-lock)?\.json)$")

    def procedures(self, project: Project) -> Iterator[Procedure]:
        yield Procedure(self.name, "npm install", "npm test", project.folder or None)
