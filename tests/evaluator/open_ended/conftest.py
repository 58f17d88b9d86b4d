import pytest

from harness_evaluator.orchestrator import schedule
from harness_evaluator.providers import client
from harness_evaluator.scripted import ScriptedProvider


@pytest.fixture
async def provider():
    async with ScriptedProvider(keep_requests=True) as provider:
        yield provider


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(client, "BACKOFF_SECONDS", (0, 0))
    monkeypatch.setattr(schedule, "BACKOFF_SECONDS", (0,))
