from dataclasses import replace

import pytest

from harness_evaluator.adapters import Toolchain
from harness_evaluator.adapters.baselines import Oracle
from harness_evaluator.adapters.registry import _registered
from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError, SandboxError
from harness_evaluator.evaluator import swe
from harness_evaluator.orchestrator import make_plan, plan
from harness_evaluator.orchestrator.forecast import forecast
from harness_evaluator.scripted import Say
from harness_evaluator.store import Store
from harness_evaluator.store.lock import holding
from tests.agents import ASK, model_at
from tests.support import FIX, command, new_file, run, run_file, tiny_task

FIXER = command("fixer", FIX)
ASKER = command("asker", f"{ASK} && {FIX}")
MODEL = {"name": "claude-sonnet-5", "provider": "scripted"}


async def test_more_repeats_tasks_and_harnesses_extend_a_run(tmp_path):
    (first,) = (await run(tmp_path, harnesses=[FIXER])).rows
    tiny_task(tmp_path, id="second")
    stored = await run(tmp_path, harnesses=[FIXER, {"name": "noop", "adapter": "noop"}], repeats=2, budget_usd=9)
    assert [(row.status, row.attempts) for row in stored.rows] == [("completed", 1)] * 8
    assert first in stored.rows


async def test_more_budget_finishes_the_run_and_earlier_spend_still_counts(tmp_path, provider):
    keys = {"harnesses": [ASKER], "models": [model_at(provider, [Say("Hi")])], "repeats": 3, "parallel_runs": 1}
    for _ in range(2):
        stored = await run(tmp_path, budget_usd=1e-6, **keys)
        assert [row.status for row in stored.rows] == ["completed", "pending", "pending"]
    _, ahead = forecast(make_plan(RunConfig.from_yaml(run_file(tmp_path, **keys))))
    assert (ahead.finished, ahead.estimated) == (1, 2)
    assert ahead.cost_usd == pytest.approx(2 * stored.rows[0].total_cost)
    assert {row.status for row in (await run(tmp_path, budget_usd=1, **keys)).rows} == {"completed"}
    assert len(provider.requests) == 3


async def test_a_change_to_what_a_result_meant_is_refused_by_name(tmp_path):
    (tmp_path / "rules.md").write_text("Be brief.")
    harness = FIXER | {"files": {"~/rules.md": str(tmp_path / "rules.md")}}
    before = (await run(tmp_path, harnesses=[harness])).rows

    async def refused(said, **keys):
        with pytest.raises(InputError, match=said):
            await run(tmp_path, **{"harnesses": [harness], **keys})
        with pytest.raises(InputError, match=said):
            forecast(make_plan(RunConfig.from_yaml(tmp_path / "run.yaml")))

    await refused("harness fixer: config was", harnesses=[harness | {"config": {"command": "true"}}])
    await refused("harness fixer: env changed", harnesses=[harness | {"env": {"MODE": "fast"}}])
    await refused('model claude-sonnet-5: effort was null, and is now "high"', models=[MODEL | {"effort": "high"}])
    await refused("model claude-sonnet-5: price", models=[MODEL | {"price": {"input": 1, "output": 1}}])
    await refused("run: network", network="open")
    await refused("run: cell_budget_usd", cell_budget_usd=1)
    tiny_task(tmp_path, task_prompt="Something else.")
    await refused("task tiny: .*prompt.* changed")
    tiny_task(tmp_path, test_patch=new_file("tests/test_other.py", "pass"))
    await refused("task tiny: .*test.* changed")
    tiny_task(tmp_path)
    (tmp_path / "library/repos/tiny/answer.py").write_text("VALUE = 0\n")
    await refused("task tiny: .*repo.* changed")
    tiny_task(tmp_path, name="Only the name is new")
    assert (await run(tmp_path, harnesses=[harness], description="So is this.", parallel_runs=1)).rows == before
    (tmp_path / "rules.md").write_text("Be thorough.")
    await refused("harness fixer: files changed")


async def test_what_has_no_result_may_be_mended(tmp_path):
    assert (await run(tmp_path, harnesses=[command("mine", "no-such-program")])).row().status == "failed"
    assert (await run(tmp_path, harnesses=[command("mine", FIX)])).row().exit_class == "pass"


async def test_work_is_not_paid_for_twice_when_grading_fails(tmp_path, provider, monkeypatch):
    async def fault(*_):
        raise SandboxError("The engine went away.")

    keys = {"harnesses": [ASKER], "models": [model_at(provider, [Say("Hi")])]}
    with monkeypatch.context() as broken:
        broken.setattr(swe, "grade", fault)
        assert (await run(tmp_path, **keys)).row().exit_class == "retryable_kill"
    row = (await run(tmp_path, **keys)).row()
    assert (row.exit_class, row.stop_reason, row.attempts, row.num_api_calls) == ("pass", "finished", 1, 1)
    assert len(provider.requests) == 1


async def test_a_tag_keeps_the_release_of_its_first_result(tmp_path, monkeypatch):
    registry = {"latest": "1.0.0"}

    class Moving(Oracle):
        info = replace(Oracle.info, name="moving", version="0.1.0")

        async def prepare(self, *_):
            return Toolchain(version=registry.get(self.version, self.version))

    monkeypatch.setitem(_registered, "moving", Moving)
    harnesses = [{"name": "moving", "adapter": "moving", "version": "latest"}]
    await run(tmp_path, harnesses=harnesses)
    registry["latest"] = "2.0.0"
    _, ahead = forecast(make_plan(RunConfig.from_yaml(run_file(tmp_path, harnesses=harnesses, repeats=2))))
    assert ahead.finished == 1
    stored = await run(tmp_path, harnesses=[*harnesses, harnesses[0] | {"name": "newer"}], repeats=2)
    found = sorted((row.harness, row.harness_version, row.exit_class) for row in stored.rows)
    assert found == [("moving", "1.0.0", "pass")] * 2 + [("newer", "2.0.0", "pass")] * 2


async def test_a_second_process_on_the_same_run_is_refused(tmp_path):
    with holding(tmp_path / "results.db", "test"):
        with pytest.raises(InputError, match="already running"):
            await run(tmp_path)
        await run(tmp_path, name="another")
    assert (await run(tmp_path)).row().exit_class == "pass"


async def test_a_setting_that_the_file_no_longer_names_keeps_its_stored_value(tmp_path):
    named = {"instructions": "strip", "limits": {"pids": 500}, "agent_timeout_seconds": 77}
    await run(tmp_path, harnesses=[FIXER], models=[MODEL | {"effort": "high"}], **named)
    resumed, ahead = forecast(make_plan(RunConfig.from_yaml(run_file(tmp_path, harnesses=[FIXER]))))
    assert (resumed.config.agent_timeout_seconds, resumed.config.models[0].effort, len(ahead.kept)) == (77, "high", 4)
    for repeats in (2, 3):
        conditions = (await run(tmp_path, harnesses=[FIXER], repeats=repeats)).attempt(repeat=repeats - 1).conditions
        assert (conditions.instructions, conditions.limits["pids"]) == ("strip", 500)
    with pytest.raises(InputError, match="task tiny: agent_timeout_seconds changed"):
        await run(tmp_path, harnesses=[FIXER], agent_timeout_seconds=120)


async def test_a_release_that_pins_a_newer_harness_or_judge_strands_no_run(tmp_path, monkeypatch):
    class Pinned(Oracle):
        info = replace(Oracle.info, name="pinned", version="1.0.0")

        async def prepare(self, *_):
            return Toolchain(version=self.version)

    monkeypatch.setitem(_registered, "pinned", Pinned)
    tiny_task(tmp_path, track="open_ended")
    harnesses = [{"name": "pinned", "adapter": "pinned"}]
    await run(tmp_path, harnesses=harnesses)
    Pinned.info = replace(Pinned.info, version="2.0.0")
    monkeypatch.setattr(plan, "SCRIPTED_JUDGE", plan.SCRIPTED_JUDGE.model_copy(update={"name": "claude-haiku-5-5"}))
    stored = await run(tmp_path, harnesses=harnesses, repeats=2)
    assert [(row.harness_version, row.exit_class) for row in stored.rows] == [("1.0.0", "pass")] * 2
    assert {call.model for call in stored.calls()} == {"claude-sonnet-5"}


async def test_a_run_stored_with_an_unknown_option_resumes_once_it_is_removed(tmp_path):
    (first,) = (await run(tmp_path, harnesses=[FIXER | {"config": FIXER["config"] | {"output_format": "text"}}])).rows
    with Store.open(RunConfig.from_yaml(run_file(tmp_path)).results_db) as store, store.connection as connection:
        for table, column in (("runs", "config"), ("meanings", "facts")):  # An earlier release stored any option.
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, 'output_format', 'colour')")
    stored = await run(tmp_path, harnesses=[FIXER], repeats=2)
    assert len(stored.rows) == 2 and first in stored.rows
