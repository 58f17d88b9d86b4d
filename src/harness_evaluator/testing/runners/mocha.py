"""Mocha, which is patched as it is loaded."""

from harness_evaluator.testing.runners.javascript import JavaScriptRunner, settings_like


class Mocha(JavaScriptRunner):
    name = "mocha"
    programs = r"(_|ts-)?mocha"
    settings = settings_like(r"\.mocharc[^/]*|mocha\.opts")
    probes = ("for_mocha.cjs",)
