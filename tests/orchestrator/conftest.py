import pytest

from harness_evaluator.orchestrator import pacing, schedule
from harness_evaluator.scripted import ScriptedProvider


@pytest.fixture
async def provider():
    async with ScriptedProvider(keep_requests=True) as provider:
        yield provider


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(schedule, "BACKOFF_SECONDS", [seconds / 1000 for seconds in schedule.BACKOFF_SECONDS])
    monkeypatch.setattr(pacing, "PROBE_SECONDS", [0.01])
