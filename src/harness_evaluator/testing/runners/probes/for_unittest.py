"""Loaded as sitecustomize. Makes unittest's runner report each test by name, and plant the last one."""

import os
import re
import sys
import unittest
from typing import Any

from harness_evaluator.testing.runners.probes.planted import (
    NAME,
    SWEBENCH,
    is_hidden,
    let_children_choose_their_seed,
    plant_in,
    record,
    test_case,
)

_RUNNING = "HARNESS_EVALUATOR_UNITTEST"
_STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addUnexpectedSuccess": "failed",
    "addSubTest": "failed",
}
_STAND_IN = re.compile(r"unittest\.loader\._FailedTest\.(.+)|setUp(?:Class|Module) \((.+)\)")
_run = unittest.TextTestRunner.run


def _record(test: Any, status: str) -> None:
    record("unittest", test.id(), status)
    if SWEBENCH and test.shortDescription():  # its lists name such a test by its docstring
        record("unittest", test.shortDescription(), status)


def _listen(result: Any) -> None:
    """A subtest that fails or is skipped has an entry. So has its test, for which unittest then reports nothing."""
    without_outcome = {}

    def listener(method: str, original: Any) -> Any:
        def add(test: Any, *details: Any) -> None:
            whole, status = getattr(test, "test_case", test), _STATUSES[method]
            stand_in = _STAND_IN.fullmatch(whole.id())
            if stand_in:
                record("unittest", stand_in.group(1) or stand_in.group(2), "broken" if status == "failed" else status)
            elif method != "addSubTest" or details[1] is not None:
                _record(whole, status)
                without_outcome[whole.id()] = method == "addSubTest" or whole is not test
            if NAME in whole.id():
                result.testsRun -= 1
            else:
                original(test, *details)

        return add

    def stop(test: Any, original: Any = result.stopTest) -> None:
        if without_outcome.pop(test.id(), False):
            _record(test, "passed")
        original(test)

    for method in _STATUSES:
        setattr(result, method, listener(method, getattr(result, method)))
    result.stopTest = stop


def _plant_in_hidden_modules() -> Any:
    files = [(module, getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())]
    return [getattr(module, plant_in(module, as_class=True))(NAME + "_") for module, file in files if is_hidden(file)]


def run(runner: Any, tests: Any) -> Any:
    if os.environ.get(_RUNNING):  # a test may run unittest itself
        return _run(runner, tests)

    def with_planted(result: Any) -> None:
        result.failfast = False
        let_children_choose_their_seed()
        _listen(result)
        planted = _plant_in_hidden_modules()
        tests(result)
        for test in () if result.shouldStop else (*planted, test_case()("test_it")):
            test(result)

    os.environ[_RUNNING] = "1"
    try:
        return _run(runner, with_planted)  # type: ignore[arg-type]
    finally:
        os.environ.pop(_RUNNING, None)


unittest.TextTestRunner.run = run  # type: ignore[method-assign, assignment]
