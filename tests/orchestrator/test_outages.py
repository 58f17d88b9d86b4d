"""A provider that is down holds cells back. One that has stopped the account halts them."""

import asyncio
from functools import partial

import pytest
from aiohttp import web

from harness_evaluator.config import RunConfig
from harness_evaluator.gateway import Gateway, health
from harness_evaluator.orchestrator import Observer, execute, make_plan, pacing
from harness_evaluator.scripted import Break, Fail, Say
from harness_evaluator.wording import dollars
from tests.agents import ASK, model_at
from tests.gateway.rig import FakeProvider
from tests.support import FIX, IN_SHELL, Stored, cli, command, run_file, tiny_task
from tests.wire.replies import message, start, stream

ASKER = command("asker", f"{ASK} && {FIX}")
PERSISTENT = command("persistent", f"until {ASK}; do :; done 2>/dev/null; {FIX}")


class Told(Observer):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)

    warn = note

    def count(self, words):
        return sum(words in line for line in self.lines)


async def run(folder, **keys):
    tiny_task(folder, **IN_SHELL)
    path, told = run_file(folder, **{"harnesses": [ASKER], **keys}), Told()
    await execute(make_plan(RunConfig.from_yaml(path), path), told)
    return Stored(folder), told


async def test_a_long_outage_holds_new_cells_back_and_the_run_goes_on(tmp_path, provider):
    model = model_at(provider, [Fail(529, times=12, message="Overloaded"), Say("Hi")])
    stored, told = await run(tmp_path, models=[model], repeats=10)
    assert [row.exit_class for row in stored.rows] == ["pass"] * 10
    assert sum(row.attempts > 1 for row in stored.rows) <= 4
    assert told.count("claude-sonnet-5 is throttled or down (status 529: Overloaded)") == 1
    assert (told.count("waits up to 30m00s"), told.count("claude-sonnet-5 is back")) == (1, 1)


async def test_the_wait_ends_at_its_stated_time_and_spares_other_models(tmp_path, provider):
    models = [model_at(provider, [Fail(503)]), model_at(provider, [Say("Hi")], "claude-haiku-5-5")]
    stored, told = await run(tmp_path, models=models, repeats=20, outage_wait_seconds=1, parallel_runs=1)
    down, well = ([row for row in stored.rows if row.model == model["name"]] for model in models)
    assert {row.exit_class for row in well} == {"pass"}
    assert {(row.status, row.stop_reason) for row in down} == {("failed", "provider_outage"), ("pending", None)}
    assert told.count("Raise outage_wait_seconds") == 1


async def test_an_address_that_never_connects_is_waited_for_less(tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "UNREACHED_SECONDS", 0.5)
    async with FakeProvider() as closed:
        model = {"name": "claude-sonnet-5", "provider": "scripted", "base_url": closed.url}
    stored, told = await run(tmp_path, models=[model])
    assert (stored.row().stop_reason, stored.row().spend_usd, told.count("Check its address")) == (
        "provider_outage",
        0,
        1,
    )


async def test_a_cell_that_alone_keeps_failing_does_not_hold_up_the_rest(tmp_path):
    async with FakeProvider() as fake:
        fake.fails(500, when=lambda: b"Poison" in fake.seen[-1].body)
        harnesses = [command("poison", f"{ASK.replace('Hello', 'Poison')} && {FIX}"), ASKER]
        stored, _ = await run(
            tmp_path, harnesses=harnesses, models=fake.models, repeats=2, parallel_runs=1, outage_wait_seconds=5
        )
    assert {(row.harness, row.exit_class) for row in stored.rows} == {("poison", "retryable_kill"), ("asker", "pass")}


async def test_a_cell_that_fails_after_each_answer_gets_four_attempts(tmp_path):
    async with FakeProvider() as fake:
        fake.fails(500, when=lambda: len(fake.seen) % 2 == 0)
        stored, _ = await run(tmp_path, harnesses=[command("twice", f"{ASK} && {ASK}")], models=fake.models)
    assert (stored.row().exit_class, stored.row().attempts) == ("retryable_kill", 4)


async def test_an_outage_that_bills_each_prompt_cannot_empty_the_budget(tmp_path):
    async with FakeProvider() as fake:
        fake.says(stream(start(input_tokens=10_000), {"type": "error", "error": {"type": "overloaded_error"}}))
        stored, told = await run(tmp_path, harnesses=[PERSISTENT], models=fake.models, repeats=5, budget_usd=2)
        assert 0.2 < sum(row.spend_usd for row in stored.rows) < 0.3
        assert told.count("Its failed calls have drawn") == 1
        fake.says(message())
        stored, _ = await run(tmp_path, harnesses=[PERSISTENT], models=fake.models, repeats=5, budget_usd=2)
    assert {row.exit_class for row in stored.rows} == {"pass"}


async def test_a_provider_that_never_replies_cannot_empty_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 0.5)
    monkeypatch.setattr("harness_evaluator.runner.machine.Gateway", partial(Gateway, drain_seconds=8))
    impatient = command("a", f"until timeout 2 {ASK.replace('50', '64000')}; do :; done")
    async with FakeProvider() as fake:
        fake.says(asyncio.Event())
        stored, told = await run(tmp_path, harnesses=[impatient], models=fake.models, repeats=8, budget_usd=20)
    assert {row.stop_reason for row in stored.rows} == {"provider_outage", None}
    assert (len(fake.seen) <= 7, told.count("Its failed calls have drawn")) == (True, 1)


async def test_calls_that_an_impatient_agent_drops_count_against_its_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 0.5)

    async def answer(_):
        await asyncio.sleep(2.5)
        return web.Response(body=message(fresh=100_000))

    async with FakeProvider() as fake:
        fake.answer = answer
        harnesses = [command("a", f"for try in 1 2 3 4 5; do timeout 2 {ASK}; done")]
        stored, _ = await run(tmp_path, harnesses=harnesses, models=fake.models, cell_budget_usd=0.1)
    assert (stored.row().stop_reason, len(fake.seen) <= 2) == ("cell_budget", True)


async def test_retries_of_an_unknown_error_come_to_an_end(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "LONGEST_STREAK_SECONDS", 1)
    async with FakeProvider() as fake:
        fake.fails(418, when=lambda: True)
        stored, _ = await run(tmp_path, harnesses=[PERSISTENT], models=fake.models)
    assert (stored.row().stop_reason, stored.row().success) == ("model_rejected", None)


async def test_a_title_model_that_is_down_does_not_keep_the_main_one_down(tmp_path):
    title = ASK.replace('os.environ["HARNESS_EVALUATOR_MODEL"]', '"claude-haiku-5-5"')
    async with FakeProvider() as fake:
        fake.fails(529, when=lambda: len(fake.seen) == 2 or b"haiku" in fake.seen[-1].body)
        harnesses = [command("a", f"{title}; {ASK} && {FIX}")]
        stored, _ = await run(tmp_path, harnesses=harnesses, models=fake.models, outage_wait_seconds=10)
    assert (stored.row().exit_class, stored.row().attempts) == ("pass", 2)


async def test_broken_calls_do_not_use_up_a_cells_own_budget(tmp_path, provider):
    model = model_at(provider, [Break(times=2), Say("Hi")])
    stored, _ = await run(tmp_path, harnesses=[PERSISTENT], models=[model], cell_budget_usd=1e-5)
    row = stored.row()
    assert (row.exit_class, row.stop_reason, row.attempts, row.call_failed) == ("pass", "finished", 1, True)
    assert 1e-5 < row.held_usd < row.spend_usd
    shown = " ".join(cli("show", "test", row.cell_id, "--db", tmp_path / "results.db").stdout.split())
    assert "to the provider's errors" in shown
    assert f"{dollars(row.held_usd)} of the budget is held" in shown


@pytest.mark.parametrize("status", [400, 429])
async def test_a_hard_stop_halts_its_model_at_once_and_says_what_to_do(tmp_path, provider, status):
    stop = Fail(status, message="You have reached your specified API usage limits.")
    stored, told = await run(
        tmp_path, harnesses=[PERSISTENT], models=[model_at(provider, [stop])], repeats=3, parallel_runs=1
    )
    assert {(row.stop_reason, row.success) for row in stored.rows} == {("account_stopped", None)}
    assert (len(provider.requests), told.count("Raise that limit on spend")) == (1, 1)
