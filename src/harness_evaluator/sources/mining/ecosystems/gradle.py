"""Gradle projects."""

import re
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project


class GradleEcosystem(Ecosystem):
    name = "Gradle"
    code = re.compile(r"\.(java|kt)$")
    manifests = ("build.gradle", "build.gradle.kts")
    dependency_files = re.compile(r"(^|/)(build\.gradle(\.kts)?)$")

    def procedures(self, project: Project) -> Iterator[Procedure]:
        yield Procedure(self.name, "gradle testClasses", "gradle test", project.folder or None)
