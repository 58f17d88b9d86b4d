import pytest

from harness_evaluator.orchestrator import schedule
from tests.runner.faults import Faults


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path)


@pytest.fixture
def one_retry(monkeypatch):
    monkeypatch.setattr(schedule, "BACKOFF_SECONDS", (0,))
