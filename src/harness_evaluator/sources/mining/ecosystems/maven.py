"""Maven projects."""

import re
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project


class MavenEcosystem(Ecosystem):
    name = "Maven"
    code = re.compile(r"\.(java|kt)$")
    manifests = ("pom.xml",)
    dependency_files = re.compile(r"(^|/)(pom\.xml)$")

    def procedures(self, project: Project) -> Iterator[Procedure]:
        yield Procedure(self.name, "mvn -q test-compile", "mvn test", project.folder or None)
