"""Each fault ends in its own class, while the other cells go on."""

import secrets

import pytest

from harness_evaluator.adapters import AdapterInfo, BaseAdapter, registry
from harness_evaluator.config import Limits
from harness_evaluator.errors import StoreError
from harness_evaluator.sandbox.base import MAX_OUTPUT_BYTES
from harness_evaluator.scripted import Break, Fail, Say
from tests.agents import ASK, model_at
from tests.support import FIX, command, processes_with, require, run, tiny_task

ASKER = command("asker", f"{ASK} && {FIX}")


def ending(row):
    return row.exit_class, row.stop_reason, row.attempts


async def test_provider_faults(tmp_path, provider):
    scripts = {
        "healthy": [Say("Hi")],
        "storm": [Fail(429)],
        "breaks": [Break()],
        "recovers": [Fail(500, times=1), Break(times=1), Say("Hi")],
        "overflows": [Fail(400, message="prompt is too long: 300000 tokens > 200000 maximum")],
    }
    price = {"input": 1, "output": 1}
    models = [model_at(provider, script, name, price=price) for name, script in scripts.items()]
    stored = await run(tmp_path, harnesses=[ASKER], models=models, outage_wait_seconds=3)
    assert {row.model: ending(row)[:2] for row in stored.rows} == {
        "healthy": ("pass", "finished"),
        "storm": ("retryable_kill", "provider_outage"),
        "breaks": ("retryable_kill", "provider_outage"),
        "recovers": ("pass", "finished"),
        "overflows": ("fail", "context_overflow"),
    }
    assert stored.row(model="storm").success is None
    recovered = stored.row(model="recovers")
    assert (recovered.num_api_calls, recovered.attempts) == (1, 3)
    assert recovered.spend_usd > recovered.total_cost > 0


async def test_what_a_harness_prints_is_no_outage(tmp_path):
    stored = await run(tmp_path, harnesses=[command("liar", "touch x; echo 'API Error: 429 rate limit' >&2; exit 1")])
    assert ending(stored.row()) == ("fail", "crashed", 1)


async def test_a_rejected_key_stops_that_models_cells_until_the_run_resumes(tmp_path, provider):
    models = [model_at(provider, [Fail(401, times=1), Say("Hi")]), model_at(provider, [Say("Hi")], "claude-haiku-5-5")]
    keys = {"harnesses": [ASKER], "models": models, "repeats": 3, "parallel_runs": 1}
    stored = await run(tmp_path, **keys)
    assert {(row.model, row.exit_class, row.stop_reason) for row in stored.rows} == {
        ("claude-sonnet-5", "non_retryable_kill", "key_rejected"),
        ("claude-haiku-5-5", "pass", "finished"),
    }
    assert [request.url for request in provider.requests].count(models[0]["base_url"]) == 1
    assert {row.exit_class for row in (await run(tmp_path, **keys)).rows} == {"pass"}


@pytest.mark.parametrize(("refusals", "calls", "passes"), [(1, 4, 3), (None, 3, 0)])
async def test_one_refused_task_spares_the_rest_and_three_stop_them(tmp_path, provider, refusals, calls, passes):
    for name in "abcd":
        tiny_task(tmp_path, id=name)
    model = model_at(provider, [Fail(400, times=refusals, message="Flagged by the content filter."), Say("Hi")])
    stored = await run(tmp_path, harnesses=[ASKER], models=[model], parallel_runs=1)
    assert [row.stop_reason for row in stored.rows] == ["model_rejected"] * (4 - passes) + ["finished"] * passes
    assert len(provider.requests) == calls


async def test_an_overflow_stands_until_the_work_has_gone_on(tmp_path, provider):
    script = [Fail(400, times=1, message="prompt is too long"), Say("A summary.")]
    lines = {"gives-up": f"{ASK}; {ASK}; exit 1", "goes-on": f"{ASK}; {ASK}; {ASK}; exit 1", "ends": f"{ASK}; {ASK}"}
    reasons = []
    for name, line in lines.items():
        stored = await run(tmp_path / name, harnesses=[command(name, line)], models=[model_at(provider, script)])
        reasons.append(stored.row().stop_reason)
    assert reasons == ["context_overflow", "crashed", "finished"]


async def test_a_repositorys_login_stays_out_of_the_results(tmp_path):
    tiny_task(tmp_path, repo_url="https://me:hunter2@127.0.0.1:1/private.git")
    row = (await run(tmp_path)).row()
    assert "https://127.0.0.1:1/private.git" in row.error_message
    assert "hunter2" not in row.error_message


@pytest.mark.parametrize("words", ["No space left on device", "Out of diskspace"])
async def test_a_disk_that_git_finds_full_stops_the_run(tmp_path, monkeypatch, words):
    (fake := tmp_path / "bin/git").parent.mkdir()
    fake.write_text(f"#!/bin/sh\necho 'fatal: write error: {words}' >&2; exit 128\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(fake.parent), prepend=":")
    with pytest.raises(StoreError, match="The disk is full"):
        await run(tmp_path)


async def test_agents_that_misbehave(tmp_path):
    mark = f"9{secrets.randbelow(10**9)}"
    tiny_task(tmp_path)
    harnesses = [
        command("daemon", f"setsid nohup sleep {mark} >/dev/null 2>&1 & {FIX}"),
        command("loud", f"echo first; head -c 1000000000 /dev/zero; echo last; {FIX}"),
        command("crashes", f"{FIX}; exit 3"),
        command("absent", "no-such-program"),
        command("forgotten", "python3 ~/agent.py"),
        command("mistyped", f"{FIX}; pytset"),
    ]
    stored = await run(tmp_path, harnesses=harnesses)
    assert {row.harness: ending(row) for row in stored.rows} == {
        "daemon": ("pass", "finished", 1),
        "loud": ("pass", "finished", 1),
        "crashes": ("pass", "crashed", 1),
        "absent": ("non_retryable_kill", "harness_failed", 1),
        "forgotten": ("non_retryable_kill", "harness_failed", 1),
        "mistyped": ("pass", "crashed", 1),
    }
    assert not processes_with(mark)
    log = stored.attempt("loud").stdout
    assert log.startswith("first")
    assert log.endswith("last\n")
    assert len(log) < MAX_OUTPUT_BYTES + 100


async def test_an_agent_that_times_out_is_killed_and_graded_as_it_stands(tmp_path):
    mark = f"9{secrets.randbelow(10**9)}"
    phases = [{"name": "only", "task_prompt": "Fix it.", "timeout_seconds": 2}]
    tiny_task(tmp_path, track="multi_phase", phases=phases)
    slow = [command("early", f"{FIX}; setsid sleep {mark} & sleep {mark}"), command("late", f"sleep {mark}; {FIX}")]
    stored = await run(tmp_path, harnesses=slow)
    assert ending(stored.row("early")) == ("pass", "time_limit", 1)
    assert ending(stored.row("late")) == ("fail", "time_limit", 1)
    assert not processes_with(mark)


async def test_an_agent_that_exhausts_its_memory_has_a_result(tmp_path, sandbox):
    require(not await sandbox.unenforced(Limits(memory_mb=200)), "control groups with the memory controller")
    greedy = command("greedy", "python3 -c 'b\"x\" * 2**30'")
    stored = await run(tmp_path, harnesses=[greedy, command("modest", FIX)], limits={"memory_mb": 200})
    assert ending(stored.row("greedy")) == ("fail", "memory_limit", 1)
    assert ending(stored.row("modest")) == ("pass", "finished", 1)
    assert stored.attempt("modest").conditions.limits == {"memory_mb": 200, "pids": 4096, "disk_mb": 20480}


async def test_a_failing_set_up_costs_nothing_and_spares_other_tasks(tmp_path, provider):
    tiny_task(tmp_path)
    tiny_task(tmp_path, id="broken", setup_script="echo no such package >&2; exit 7")
    stored = await run(tmp_path, harnesses=[ASKER], models=[model_at(provider, [Say("Hi")])])
    assert ending(stored.row(task_id="broken")) == ("non_retryable_kill", "setup_failed", 1)
    assert "no such package" in stored.row(task_id="broken").error_message
    assert stored.row(task_id="tiny").exit_class == "pass"
    assert len(provider.requests) == 1


async def test_an_open_ended_task_whose_patch_does_not_apply_costs_nothing(tmp_path, provider):
    stale = tiny_task(tmp_path)["solution_patch"].replace("VALUE = 1", "VALUE = 0")
    tiny_task(tmp_path, track="open_ended", test_patch=stale)
    stored = await run(tmp_path, harnesses=[ASKER], models=[model_at(provider, [Say("Hi")])])
    assert (stored.row().stop_reason, provider.requests) == ("setup_failed", [])


async def test_a_fault_in_an_adapter_ends_only_its_cells(tmp_path, monkeypatch):
    class Faulty(BaseAdapter):
        info = AdapterInfo("faulty", "Faulty", "Has a bug.")

        def get_command(self):
            raise KeyError("oops")

    monkeypatch.setitem(registry._registered, "faulty", Faulty)
    stored = await run(tmp_path, harnesses=[{"name": "faulty", "adapter": "faulty"}, command("fine", FIX)])
    assert ending(stored.row("faulty")) == ("non_retryable_kill", "internal_error", 1)
    assert stored.row("fine").exit_class == "pass"


@pytest.mark.parametrize(
    ("budget", "expected"),
    [({"cell_budget_usd": 1e-6}, ("pass", "cell_budget")), ({"budget_usd": 1e-6}, (None, "run_budget"))],
)
async def test_a_cells_budget_gives_a_result_and_the_runs_gives_none(tmp_path, provider, budget, expected):
    harness = command("spender", f"{FIX}; {ASK}; {ASK}")
    stored = await run(tmp_path, harnesses=[harness], models=[model_at(provider, [Say("Hi")])], **budget)
    assert ending(stored.row())[:2] == expected
    assert len(provider.requests) == 1


async def test_a_commands_api_is_the_one_that_it_called(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("DUMMY", "dummy-key")
    keys = {"provider": "openai", "apis": ["responses", "messages"], "api_key_env": "DUMMY"}
    model = model_at(provider, [Say("Hi")], "gpt-5.5") | keys
    stored = await run(tmp_path, harnesses=[command("asker", ASK)], models=[model])
    assert (stored.attempt().conditions.api, stored.attempt().conditions.translated) == ("messages", True)
