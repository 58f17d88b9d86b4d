"""Loaded as sitecustomize. Makes unittest's runner report each test by name, and plant the last one."""

import os
import re
import unittest
from typing import Any

from harness_evaluator.testing.runners.probes.planted import NAME, SWEBENCH, record, test_case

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


def _listen(result: Any, method: str) -> None:
    original = getattr(result, method)

    def add(test: Any, *details: Any) -> None:
        name, status = getattr(test, "test_case", test).id(), _STATUSES[method]
        stand_in = _STAND_IN.fullmatch(name)
        if stand_in:
            record(stand_in.group(1) or stand_in.group(2), "broken" if status == "failed" else status)
        elif method != "addSubTest" or details[1] is not None:
            record(name, status)
            if SWEBENCH and test.shortDescription():  # its lists name such a test by its docstring
                record(test.shortDescription(), status)
        if NAME in name:
            result.testsRun -= 1
        else:
            original(test, *details)

    setattr(result, method, add)


def run(runner: Any, tests: Any) -> Any:
    if os.environ.get(_RUNNING):  # a test may run unittest itself
        return _run(runner, tests)

    def with_planted(result: Any) -> None:
        result.failfast = False
        for method in _STATUSES:
            _listen(result, method)
        tests(result)
        if not result.shouldStop:
            test_case()("test_it")(result)

    os.environ[_RUNNING] = "1"
    try:
        return _run(runner, with_planted)  # type: ignore[arg-type]
    finally:
        os.environ.pop(_RUNNING, None)


unittest.TextTestRunner.run = run  # type: ignore[method-assign, assignment]
