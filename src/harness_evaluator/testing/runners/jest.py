"""Jest, with a test runner of ours around the project's own."""

from harness_evaluator.testing.runners.javascript import EXTENSION, JavaScriptRunner, settings_like


class Jest(JavaScriptRunner):
    name = "jest"
    programs = r"jest|(react-scripts|craco|react-app-rewired) +test"
    settings = settings_like(rf"jest[.-](config|setup|preset)\.[^/]*|setupTests{EXTENSION}")
    probes = ("for_jest.cjs", "jest_runner.cjs")
