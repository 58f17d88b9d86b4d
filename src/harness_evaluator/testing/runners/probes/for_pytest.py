"""A pytest plugin that reports each test by name, and plants the last ones. It follows planted.py in one module."""

import os
from pathlib import Path
from typing import Any

import pytest

from harness_evaluator.testing.runners.probes.planted import NAME, SWEBENCH, record, test_module


class PlantedModule(pytest.Module):
    def _getobj(self) -> Any:
        return test_module()


class ReportWriter:
    def __init__(self, config: Any) -> None:
        self.config = config

    def name(self, report: Any) -> str:
        """Relative to the working folder, so that it stays the same if pytest's root folder changes."""
        return str(report.nodeid if NAME in report.nodeid else self.config.cwd_relative_nodeid(report.nodeid))

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            record(self.name(report), "broken" if report.failed else "skipped")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            xfailed = SWEBENCH and report.skipped and hasattr(report, "wasxfail") and NAME not in report.nodeid
            record(self.name(report), "passed" if xfailed else report.outcome)
        if NAME in report.nodeid:
            report.outcome = "passed"  # so that the console and the exit code speak of the task's tests alone

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Any:
        return ("", "", "") if NAME in report.nodeid else None


def pytest_configure(config: Any) -> None:
    # One failure must not hide the other results.
    config.option.continue_on_collection_errors, config.option.maxfail = True, 0
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ReportWriter(config))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(session: Any, items: Any) -> Any:
    # A test may start pytest itself, which must not load this plugin. xdist's workers have started by now.
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").replace("-p " + __name__, "")
    yield
    path = Path(str(items[-1].fspath if items else session.fspath / "x")).with_name(NAME + ".py")
    if hasattr(session, "path"):
        module = PlantedModule.from_parent(session, path=path)
    else:
        make: Any = getattr(PlantedModule, "from_parent", PlantedModule)
        module = make(parent=session, fspath=type(session.fspath)(path))
    for key, value in vars(module.obj).items():
        if key.lower().startswith("test"):
            items.extend(_items(session, module, key, value))


def _items(session: Any, module: Any, name: str, test: Any) -> Any:
    """Collect the planted test, even if the project's settings look for tests of other names."""
    test.__test__ = True
    made = module.ihook.pytest_pycollect_makeitem(collector=module, name=name, obj=test)
    return [item for node in (made if isinstance(made, list) else [made]) if node for item in session.genitems(node)]
