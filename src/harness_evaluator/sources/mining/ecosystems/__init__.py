"""The table of ecosystems. To add one, write a module with an `Ecosystem`, and list it here."""

from harness_evaluator.sources.mining.ecosystems.base import Ecosystem
from harness_evaluator.sources.mining.ecosystems.cargo import CargoEcosystem
from harness_evaluator.sources.mining.ecosystems.go import GoEcosystem
from harness_evaluator.sources.mining.ecosystems.gradle import GradleEcosystem
from harness_evaluator.sources.mining.ecosystems.javascript import JavaScriptEcosystem
from harness_evaluator.sources.mining.ecosystems.maven import MavenEcosystem
from harness_evaluator.sources.mining.ecosystems.python import PythonEcosystem

ECOSYSTEMS: tuple[Ecosystem, ...] = (
    PythonEcosystem(),
    JavaScriptEcosystem(),
    GoEcosystem(),
    CargoEcosystem(),
    MavenEcosystem(),
    GradleEcosystem(),
)
