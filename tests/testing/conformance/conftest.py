import pytest


@pytest.fixture(autouse=True)
def one_run_of_broken_work(monkeypatch):
    """A second run and a second control would double the builds. tests/runner/test_control.py covers them."""
    monkeypatch.setattr("harness_evaluator.testing.grading.RUNS_OF_THE_WORK", 1)
