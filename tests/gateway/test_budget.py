import asyncio
import random
import re
import shlex
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from harness_evaluator.agent.prompting import Clock
from harness_evaluator.gateway import Budget
from tests.gateway.rig import BREAK, KEY, until
from tests.support import command, run, tiny_task
from tests.wire.replies import CHAT, GEMINI, MESSAGES, RESPONSES, SONNET, chunk, message, plain, start, stream, text


@pytest.mark.parametrize("seed", range(20))
async def test_only_a_call_that_is_alone_passes_the_cap(seed):
    chance, budget, in_flight, costs = random.Random(seed), Budget(10), set(), []

    async def spender():
        while await budget.reserve(worst := chance.uniform(0.1, 2)):
            in_flight.add(worst)
            assert len(in_flight) == 1 or budget.spent_usd + sum(in_flight) <= 10 + 1e-9
            for _ in range(chance.randrange(5)):
                await asyncio.sleep(0)
            in_flight.remove(worst)
            costs.append(worst * chance.random())
            await budget.settle(worst, costs[-1])

    await asyncio.gather(*(spender() for _ in range(32)))
    assert sum(costs[:-1]) < 10 <= sum(costs) == pytest.approx(budget.spent_usd)


async def test_waiting_is_in_order_and_a_waiter_that_leaves_holds_nothing():
    budget = Budget(10)
    await budget.reserve(6)
    large, small, last = (asyncio.create_task(budget.reserve(usd)) for usd in (7, 1, 9))
    await asyncio.sleep(0)
    assert not small.done()  # It would fit, but then the large one might wait for ever.
    large.cancel()
    assert await small
    await budget.settle(6, 0)
    last.cancel()  # Admitted, but it has not heard so yet.
    await asyncio.wait([last])
    assert await asyncio.wait_for(budget.reserve(9), 30)


async def test_a_server_that_passes_the_worst_case_makes_later_calls_wait():
    budget = Budget(10)
    await budget.reserve(0.1)
    await budget.settle(0.1, 4)
    await budget.reserve(0.1)
    second = asyncio.create_task(budget.reserve(0.1))
    await asyncio.sleep(0)
    assert not second.done()
    await budget.settle(0.1, 6)
    assert await second is False


@pytest.mark.parametrize("which", ["budget", "cell_budget"])
async def test_a_spent_budget_gives_a_402_that_no_harness_retries(rig, which):
    budgets = {"budget": Budget(1), "cell_budget": Budget(1)} | {which: Budget(0.005)}
    async with rig.granted(**budgets) as lease:
        answers = [await rig.ask() for _ in range(4)]
    assert [answer.status for answer in answers] == [200, 200, 402, 402]
    assert (lease.stop[0], lease.stopped.is_set()) == ("run_budget" if which == "budget" else which, True)
    assert [budget.spent_usd for budget in budgets.values()] == pytest.approx([0.006, 0.006])
    for answer in answers[2:]:
        assert answer.headers["x-should-retry"] == "false"
        assert not re.search(rb"(?i)\d|limit|again|retry|overload|timeout|unavailable", answer.data)


async def test_waiting_is_lost_time_and_a_call_whose_client_left_is_never_sent(rig):
    def waited():
        return sum(stretch.seconds for stretch in clock.read()[1] if stretch.cause == "budget")

    go_on, budget = asyncio.Event(), Budget(0.02)
    rig.provider.says(go_on, message())
    async with rig.granted(budget):
        first = asyncio.ensure_future(rig.open())
        await until(lambda: rig.provider.seen)
        async with rig.lease("other") as lease:
            clock, leaver = Clock(lease.health), asyncio.create_task(rig.ask())
            await until(lambda: waited() > 0.05)
            leaver.cancel()
            await until(lambda: lease.calls)
            assert lease.health.fault()[0] == "run_budget"
            so_far = waited()
            await asyncio.sleep(0.01)
            assert waited() == so_far
            stayer = asyncio.create_task(rig.ask())
            await until(lambda: waited() > so_far + 0.05)
            go_on.set()
            assert (await stayer).status == 200
        await (await first).read()
    assert [call.state for call in rig.calls] == ["complete", "refused", "complete"]
    assert (len(rig.provider.seen), budget.spent_usd, lease.health.fault()) == (2, pytest.approx(0.006), None)


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
FAILED = {"type": "response.failed", "response": {"usage": None, "error": {"code": "rate_limit_exceeded"}}}


@pytest.mark.parametrize(
    ("path", "reply", "state", "usd"),
    [
        (MESSAGES, stream(OVERLOADED), "free", 0),
        (MESSAGES, plain(OVERLOADED), "free", 0),
        (MESSAGES, stream(start(input_tokens=1000, output_tokens=0), OVERLOADED), "complete", 0.002),
        (RESPONSES, stream({"type": "response.created", "response": {}}, FAILED), "free", 0),
        (CHAT, stream(chunk(role="assistant"), {"error": {"message": "Busy", "code": 502}}), "free", 0),
        (GEMINI, plain([{"error": {"message": "Busy", "code": 503}}]), "free", 0),
    ],
)
async def test_an_error_before_any_output_draws_only_its_usage(rig, path, reply, state, usd):
    rig.provider.says(reply)
    budget, cell_budget = Budget(20), Budget(1)
    async with rig.granted(budget, cell_budget, apis=["messages", "responses", "chat", "gemini"]):
        await rig.ask(path)
    assert (rig.call.state, rig.call.fault, rig.call.held_usd) == (state, "passing", 0)
    assert (budget.spent_usd, cell_budget.spent_usd) == (pytest.approx(usd), 0)


@pytest.mark.parametrize(
    "pieces",
    [[BREAK], [stream(start(input_tokens=9), text("So far")), BREAK], [stream(start(), text("So far"), OVERLOADED)]],
    ids=["no reply", "dropped", "an error after output"],
)
async def test_a_call_that_the_provider_broke_off_holds_far_less_than_its_worst_case(rig, pieces):
    rig.provider.says(*pieces)
    budget, cell_budget = Budget(20), Budget(1)
    async with rig.granted(budget, cell_budget):
        with suppress(aiohttp.ClientPayloadError):
            await rig.ask(max_tokens=100_000)  # a dollar of output
    assert 0 < rig.call.held_usd <= rig.call.spend_usd == budget.spent_usd < 0.2
    assert cell_budget.spent_usd == 0


# It uses no interpreter, so that 32 of them start quickly. It calls until it is refused.
LOOP = r"""
body='{"model":"claude-sonnet-5","max_tokens":1000,"stream":true}'
while exec 3<>"/dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}"; do
  printf '%s\r\n' 'POST /v1/messages HTTP/1.0' "x-api-key: $ANTHROPIC_API_KEY" "content-length: ${#body}" '' >&3
  printf %s "$body" >&3
  read -r -d '' reply <&3
  [[ $reply == *message_stop* ]] || exit 1
done
"""
SPENDER = command("spender", f"bash -c {shlex.quote(LOOP)}")


async def spend(folder, provider, monkeypatch, answer, **keys):
    """Run cells that call without end. Each call costs a cent, and `answer` says when it is served."""
    served = []

    async def serve(_):
        served.append(0.01)
        await answer()
        return web.Response(body=message(fresh=0, output=1000))

    provider.answer = serve
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    stored = await run(folder, models=[{"name": SONNET, "provider": "anthropic", "base_url": provider.url}], **keys)
    assert sum(call.spend_usd for call in stored.calls()) == pytest.approx(sum(served))
    assert sum(row.spend_usd for row in stored.rows) == pytest.approx(sum(served))
    return stored, sum(served)


@pytest.mark.parametrize("cells", [8, 32])
async def test_cells_in_parallel_pass_the_cap_by_at_most_one_call(tmp_path, provider, monkeypatch, cells):
    together, cap = asyncio.Event(), cells * 0.04 + 0.005

    async def once_all_are_calling():
        if len(provider.seen) == cells:
            together.set()
        await together.wait()
        await asyncio.sleep(0.002)

    keys = {"harnesses": [SPENDER], "repeats": cells, "parallel_runs": cells, "budget_usd": cap}
    stored, served = await spend(tmp_path, provider, monkeypatch, once_all_are_calling, **keys)
    assert cap <= served <= cap + 0.01
    assert {(row.stop_reason, row.exit_class) for row in stored.rows} == {("run_budget", None)}


async def test_cells_that_time_out_in_mid_call_are_counted_and_held_to_the_cap(tmp_path, provider, monkeypatch):
    tiny_task(tmp_path, timeout_seconds=2)
    keys = {"harnesses": [SPENDER], "repeats": 8, "parallel_runs": 8, "budget_usd": 0.045}
    stored, served = await spend(tmp_path, provider, monkeypatch, lambda: asyncio.sleep(2.2), **keys)
    assert served <= 0.045 + 0.01
    assert any(row.stop_reason == "time_limit" and row.total_cost for row in stored.rows)
    assert not any(row.usage_partial for row in stored.rows)


async def test_a_cell_that_spends_its_own_budget_is_graded_as_it_stands(tmp_path, provider, monkeypatch):
    keys = {"harnesses": [SPENDER], "repeats": 2, "cell_budget_usd": 0.025}
    stored, _ = await spend(tmp_path, provider, monkeypatch, lambda: asyncio.sleep(0), **keys)
    outcomes = [(row.stop_reason, row.exit_class, row.total_cost) for row in stored.rows]
    assert outcomes == [("cell_budget", "fail", pytest.approx(0.03))] * 2
