"""Cargo projects."""

import re
from collections.abc import Iterator

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project


class CargoEcosystem(Ecosystem):
    name = "Cargo"
    code = re.compile(r"\.rs$")
    manifests = ("Cargo.toml",)
    dependency_files = re.compile(r"(^|/)(Cargo\.(toml|lock))$")

    def procedures(self, project: Project) -> Iterator[Procedure]:
        yield Procedure(self.name, "cargo fetch", "cargo test", project.folder or None)
