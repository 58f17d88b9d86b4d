"""What a lease tells the runner: when to stop, and whose fault it was."""

import asyncio

import pytest

from harness_evaluator import wire
from harness_evaluator.gateway import Budget, health
from tests.gateway.rig import until
from tests.wire.replies import REPLIES, close, message, start, stream, text

SIDE_MODEL = "claude-haiku-5-5"


def error(status, said="No."):
    return status, wire.error_body(None, status, said)


@pytest.mark.parametrize(
    ("reply", "at_first", "later", "stops"),
    [
        (error(401), "key_rejected", "key_rejected", True),
        (error(402), "account_stopped", "account_stopped", True),
        (error(400, "You have reached your specified API usage limits."), "account_stopped", "account_stopped", True),
        ((200, stream({"type": "error", "code": "insufficient_quota"})), "account_stopped", "account_stopped", True),
        (error(404), "model_rejected", "model_rejected", True),
        (error(403), "model_rejected", "model_rejected", False),
        (error(400), "model_rejected", "model_rejected", False),
        (error(400, "messages.2: text content blocks must be non-empty"), "model_rejected", None, False),
        (error(400, "prompt is too long"), "context_overflow", "context_overflow", False),
        (error(429), "provider_outage", "provider_outage", False),
        ((502, b"<html>"), "provider_outage", "provider_outage", False),
        ((200, stream(start(), {"type": "error", "error": "Overloaded"})), "provider_outage", "provider_outage", False),
        ((200, stream({"type": "ping"})), "provider_outage", "provider_outage", False),
    ],
    ids=repr,
)
async def test_the_fault_is_read_from_the_wire(rig, reply, at_first, later, stops):
    async with rig.granted() as veteran:
        await rig.ask()
        rig.provider.says(reply[1], status=reply[0])
        await rig.ask()
        async with rig.lease() as novice:
            assert (await rig.ask()).data == reply[1]
    assert (novice.health.fault()[0], veteran.health.fault() and veteran.health.fault()[0]) == (at_first, later)
    assert (novice.stopped.is_set(), novice.stop and novice.stop[0]) == (stops, at_first if stops else None)
    assert veteran.stopped.is_set() == (later in ("key_rejected", "account_stopped"))


async def test_only_the_last_call_to_the_main_model_counts(rig):
    async with rig.granted() as lease:
        for status, model, fault in [(500, {}, True), (200, {"model": SIDE_MODEL}, True), (200, {}, False)]:
            rig.provider.says(message() if status == 200 else b"", status=status)
            await rig.ask(**model)
            assert bool(lease.health.fault()) == fault
        rig.provider.says(b"", status=404)
        await rig.ask(model=SIDE_MODEL)
        await rig.ask("/v1/messages/count_tokens")
    assert (lease.health.fault(), lease.stop) == (None, None)


async def test_a_title_that_is_answered_hides_no_failure_of_the_work(rig):
    async with rig.granted() as lease:
        rig.provider.says(b"", status=529)
        await rig.ask(tools=[{"name": "bash", "description": "Runs a command. " * 50}])
        rig.provider.says(message())
        await rig.ask()
    assert lease.health.fault(says_finished=True)[0] == "provider_outage"


async def test_a_stream_that_says_it_finished_needs_no_closing_event(rig):
    rig.provider.says(stream(start(), text("Done."), close()[0]))
    async with rig.granted() as lease:
        await rig.ask()
    assert (rig.call.fault, lease.health.fault()) == (None, None)


async def test_time_that_runs_out_on_a_good_stream_is_no_outage(rig):
    async with rig.granted(drain_seconds=0) as lease:
        rig.provider.says(b"", status=429)
        await rig.ask()
        rig.provider.says(stream(start(), {"type": "content_block_delta"}), asyncio.Event())
        async with rig.open() as response:
            await response.content.readany()
            assert lease.health.fault() is None


async def test_a_client_that_gives_up_on_a_silent_provider_has_met_an_outage(rig, monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 0)
    rig.provider.says(asyncio.Event())
    cell_budget = Budget(5)
    async with rig.granted(cell_budget=cell_budget, drain_seconds=0) as lease:
        asking = asyncio.create_task(rig.ask())
        await until(lambda: rig.provider.seen)
        asking.cancel()
        await until(lambda: lease.calls)
    assert (lease.health.fault()[0], rig.call.fault, cell_budget.spent_usd) == ("provider_outage", "passing", 0)


async def test_retries_end_once_they_have_cost_more_than_starting_again(rig):
    overloaded = stream(start(input_tokens=1000), {"type": "error", "error": {"type": "overloaded_error"}})
    async with rig.granted() as lease:
        rig.provider.says(message(fresh=4500, output=0))
        await rig.ask()
        rig.provider.says(overloaded)
        assert [(await rig.ask()).status for _ in range(6)] == [200] * 5 + [402]
    assert lease.stop[0] == "provider_outage"


async def test_a_fault_is_known_before_a_slow_store_has_kept_its_call(rig, monkeypatch):
    kept = asyncio.Event()
    monkeypatch.setattr(rig.store.calls, "keep", lambda *_: kept.wait())
    rig.provider.says(b"", status=529)
    async with rig.granted() as lease:
        await rig.ask()
        fault = lease.health.fault()
        kept.set()
    assert fault[0] == "provider_outage"


async def test_a_turn_is_an_answered_call_to_the_main_model(rig):
    async with rig.granted() as lease:
        await rig.ask()
        lease.limit_turns(1)
        await rig.ask(model=SIDE_MODEL)
        rig.provider.says(b"", status=529)
        await rig.ask()
        rig.provider.says(message())
        assert [(await rig.ask()).status for _ in range(3)] == [200, 402, 402]
        assert lease.stop[0] == "turn_limit"
        lease.limit_turns(None)
        assert ((await rig.ask()).status, lease.stopped.is_set()) == (200, False)


async def test_a_hosted_tool_is_counted_apart_from_the_harnesss_own(rig):
    rig.provider.says(next(reply.body for reply in REPLIES if "hosted tool" in reply.name))
    async with rig.granted():
        await rig.ask()
    assert (rig.call.hosted_tool_calls, rig.call.tool_calls) == (2, 0)
