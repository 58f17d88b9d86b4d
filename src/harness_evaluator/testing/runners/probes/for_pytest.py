"""A pytest plugin that reports each test by name, and plants the last ones. It follows planted.py in one module."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from harness_evaluator.testing.runners.probes.planted import (
    NAME,
    SWEBENCH,
    is_hidden,
    let_children_choose_their_seed,
    plant_in,
    record,
    test_module,
)

_STARTED_IN = Path.cwd()


def _name(config: Any, test: Any) -> str:
    """From the working folder, so that it stays the same if pytest's root folder changes."""
    root = Path(str(getattr(config, "rootpath", None) or config.rootdir))
    path, separator, rest = str(test.nodeid).partition("::")
    return (path if root == _STARTED_IN else os.path.relpath(root / path, _STARTED_IN)) + separator + rest


class PlantedModule(pytest.Module):
    def _getobj(self) -> Any:
        return test_module()


class ReportWriter:
    def __init__(self, config: Any) -> None:
        self.config = config

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            record("pytest", _name(self.config, report), "broken" if report.failed else "skipped")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        # The number of subtests may depend on the solution, so only those that do not pass are reported.
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if report.failed or report.skipped or (report.passed and report.when == "call" and not is_subtest):
            xfailed = SWEBENCH and report.skipped and hasattr(report, "wasxfail") and NAME not in report.nodeid
            record("pytest", _name(self.config, report), "passed" if xfailed else report.outcome)
        if NAME in report.nodeid:
            report.outcome = "passed"  # so that the console and the exit code speak of the task's tests alone

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Any:
        return ("", "", "") if NAME in report.nodeid else None


def pytest_configure(config: Any) -> None:
    # One failure must not hide the other results.
    config.option.continue_on_collection_errors, config.option.maxfail = True, 0
    if SWEBENCH:  # Its lists may name a file that is gone, and pytest would then run none.
        config.args[:] = [name for name in config.args if Path(name.partition("::")[0]).exists()] or config.args
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ReportWriter(config))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(session: Any, items: Any) -> Any:
    # A test may start pytest itself, which must not load this plugin. xdist's workers have started by now.
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").replace("-p " + __name__, "")
    let_children_choose_their_seed()
    yield
    _support_subtests()
    following = iter([*items[1:], None])
    items[:] = [each for item in items for each in _with_planted(item, next(following))]
    # In the root folder, as pytest gives a file outside it no name.
    if hasattr(session, "path"):
        module = PlantedModule.from_parent(session, path=session.path / (NAME + ".py"))
    else:
        make: Any = getattr(PlantedModule, "from_parent", PlantedModule)
        module = make(parent=session, fspath=session.fspath / (NAME + ".py"))
    for key, value in vars(module.obj).items():
        if key.lower().startswith("test"):
            items.extend(_items(session, module, key, value))


def _with_planted(item: Any, following: Any) -> Any:
    """The item, and after the last of a hidden file, a test that is planted there."""
    module = item.getparent(pytest.Module)
    is_last = following is None or following.getparent(pytest.Module) is not module
    if is_last and type(module) is pytest.Module and is_hidden(getattr(module.obj, "__file__", None)):
        with suppress(Exception, pytest.fail.Exception):  # the file's marks may demand arguments that it lacks
            if not any(NAME in key for key in vars(module.obj)):
                name = plant_in(module.obj, as_class=type(item).__name__ == "TestCaseFunction")
                return [item, *_items(item.session, module, name, getattr(module.obj, name))]
    return [item]


def _support_subtests() -> None:
    """Before version 9, pytest ends a whole test of unittest's at its first skipped subtest, and calls it skipped."""
    case: Any = getattr(sys.modules.get("_pytest.unittest"), "TestCaseFunction", None)
    if case is None or hasattr(case, "addSubTest"):
        return
    add_skip = case.addSkip

    def skip(item: Any, test: Any, reason: str) -> None:
        if type(test).__name__ == "_SubTest":
            record("pytest", _name(item.config, item), "skipped")
        else:
            add_skip(item, test, reason)

    def end_subtest(item: Any, test: Any, subtest: Any, error: Any) -> None:
        if error and not item._excinfo:
            item.addFailure(test, error)

    case.addSkip, case.addSubTest, case.failfast = skip, end_subtest, False


def _items(session: Any, module: Any, name: str, test: Any) -> Any:
    """Collect the planted test, even if the project's settings look for tests of other names."""
    test.__test__ = True
    made = module.ihook.pytest_pycollect_makeitem(collector=module, name=name, obj=test)
    return [item for node in (made if isinstance(made, list) else [made]) if node for item in session.genitems(node)]
