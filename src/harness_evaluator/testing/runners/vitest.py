"""Not read yet: its tests are counted from the console."""

from harness_evaluator.testing.runners.script import UnknownScript


class Vitest(UnknownScript):
    name = "vitest"
