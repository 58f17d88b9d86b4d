"""A model entry's `model_id` and a harness entry's `models`, from the run file to what is stored."""

import json
import re
from collections import Counter

import pytest

from harness_evaluator.adapters import create_adapter, list_adapters
from harness_evaluator.audit.key_check import check_keys
from harness_evaluator.config import HarnessSpec, ModelSpec, RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.records import Arm
from harness_evaluator.reporting.atif import trajectory
from harness_evaluator.scripted import Fail, Say
from tests.agents import ASK, model_at
from tests.orchestrator.test_plan import GPT, SONNET, plan
from tests.support import FIX, IN_SHELL, command, run, run_file, tiny_task

ID = SONNET["name"]
LOW, HIGH = (SONNET | {"name": f"Sonnet 5 ({level})", "model_id": ID, "effort": level} for level in ("low", "high"))
OPUS = {"name": "opus", "model_id": "claude-opus-5", "provider": "anthropic", "role": "review"}
SCRIPTED = {"provider": "scripted"}
ASKER = command("asker", f"{ASK} && {FIX}")


def harness(name, models=None):
    return {"name": name, "adapter": name, "models": models}


def arms(made):
    return {cell.arm for cell in made.cells}


@pytest.mark.parametrize("name", list_adapters())
def test_an_adapter_reads_the_providers_id_as_its_models_name(name):
    entry = HarnessSpec(name="mine", adapter=name, config={"command": "true"} if name == "command" else {})
    assert create_adapter(entry, ModelSpec(**HIGH)).model.name == ID


def test_the_id_gives_the_price_and_the_vendor_and_messages_give_the_label():
    labelled = GPT | {"name": "claude-rival", "model_id": "gpt-5.5", "apis": ["messages", "responses"]}
    made = plan(["pi", "gemini"], models=[labelled], budget_usd=5)
    assert made.adapters["pi", "claude-rival"].api == "responses"
    assert all("the endpoint of claude-rival" in reason for reason in made.skipped.values())
    with pytest.raises(InputError, match="unheard-of: has no known price"):
        plan(models=[SONNET | {"model_id": "unheard-of"}], budget_usd=5)


def test_any_label_gives_a_cell_id_that_is_safe_and_distinct():
    labels = ["a b", "a/b", "a-b", "Qwen (größer)", "模型", "模特", "x/../../y", "a" + " b" * 31]
    cells = plan(models=[HIGH | {"name": label} for label in labels], tasks=["swe-bugfix-001"]).cells
    assert sorted(cell.model for cell in cells) == sorted(labels)
    assert len({cell.id for cell in cells if re.fullmatch(r"[A-Za-z0-9._-]{1,120}", cell.id)}) == len(labels)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"models": [SONNET, SONNET | {"effort": "high"}]}, "models: two entries are named .* as model_id"),
        ({"models": [SONNET | {"name": "Sonnet 5"}]}, r"models\[0\].name: .* gives that id as model_id"),
        ({"models": [HIGH | {"model_id": "Sonnet 5"}]}, r"models\[0\].model_id: 'Sonnet 5' is not a model's id.*5.$"),
        *(
            ({"models": [HIGH | {"name": label}]}, r"models\[0\].name: .* is not a label")
            for label in ("(judge)", "=1+1", "two\nlines", "a\x1b[2J", "spaced ", "", "a b" * 30)
        ),
        ({"models": [HIGH | {"name": "big"}, LOW | {"name": "Big"}]}, "Rename a harness, a model or a task"),
        ({"harnesses": [harness("pi", ["claude-sonet-5"])]}, "harness pi: models: .* Did you mean 'claude-sonnet-5'"),
        ({"harnesses": [harness("pi", [])]}, r"harnesses\[0\].models: the list is empty"),
        ({"harnesses": ["codex", "gemini"]}, "none can run.*Codex speaks.*Gemini CLI speaks.*translating"),
        ({"harnesses": ["aider"], "tasks": ["loop-*"]}, "none can run.*Aider"),
    ],
)
def test_bad_input_names_the_key_and_the_remedy(keys, said):
    with pytest.raises(InputError, match=f"(?s)^run.yaml: .*{said}"):
        plan(**keys)


def test_a_harness_is_paired_only_with_its_models(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    spare = {"name": "spare", "provider": "google", "api_key_env": "UNSET_KEY"}
    harnesses = [harness("claude-code", [LOW["name"], HIGH["name"]]), harness("pi", HIGH["name"])]
    made = plan(harnesses, models=[spare, LOW, HIGH], budget_usd=5)
    chosen = {("claude-code", LOW["name"]), ("claude-code", HIGH["name"]), ("pi", HIGH["name"])}
    assert (arms(made), set(made.adapters), made.skipped) == ({Arm(*pair) for pair in chosen}, chosen, {})
    assert set(made.upstreams) == {LOW["name"], HIGH["name"]}
    assert made.notices == ["model spare: no harness lists it in `models`, so it does not run."]
    assert made.version_of("pi") == list_adapters()["pi"].version


def test_a_real_model_that_no_harness_takes_brings_no_real_judge():
    made = plan([harness("pi", ID)], models=[GPT, SONNET | SCRIPTED], tasks=["open-design-001"])
    assert made.judge.provider == "scripted"


async def test_keys_are_tried_with_the_id_and_only_for_paired_models(provider, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "dummy")
    endpoint = {"base_url": provider.serve([Say("Hi")]), "api_key_env": "TEAM_KEY"}
    made = plan([harness("pi", HIGH["name"])], models=[GPT | endpoint, HIGH | endpoint])
    assert [(each.model, each.ok) for each in await check_keys(made.config, {})] == [(HIGH["name"], True)]
    assert [json.loads(request.body)["model"] for request in provider.requests] == [ID]


def test_a_harness_uses_only_the_reviewers_that_it_lists():
    harnesses = [harness("pi", [ID, "opus"]), harness("omp", [ID]), harness("opencode")]
    made = plan(harnesses, models=[SONNET, OPUS], tasks=["multi-phase-bugfix-001"])
    assert arms(made) == {Arm("pi", ID, "opus"), Arm("omp", ID), Arm("opencode", ID, "opus")}
    assert made.notices == [
        "harness omp: `models` lists no reviewer, so each model reviews its own work. To change that, add opus."
    ]
    assert not plan(harnesses, models=[SONNET, OPUS]).notices


@pytest.mark.parametrize("stop", ["never", "when_settled"])
def test_those_who_share_a_cache_go_first_equally_often(stop):
    harnesses = [harness("claude-code"), harness("codex"), harness("pi", [LOW["name"], GPT["name"]])]
    cells = plan(harnesses, models=[LOW, GPT, HIGH], sample={"size": 12}, stop=stop).cells[::-1]
    on_model = {(cell.task_id, cell.model): cell.arm for cell in cells if cell.model != HIGH["name"]}
    assert list(Counter(on_model.values()).values()) == [6] * 4
    entries = {cell.task_id: cell.model for cell in cells if cell.harness == "claude-code"}
    assert Counter(entries.values()) == {LOW["name"]: 6, HIGH["name"]: 6}


def test_a_rehearsal_skips_what_the_real_run_would():
    models = [HIGH, GPT, {"name": "gemini-3.8-flash", "provider": "google"}, GPT | {"name": "own", "apis": "chat"}]
    harnesses = ["claude-code", "codex", "gemini", "aider"]
    real, rehearsal = plan(harnesses, models=models), plan(harnesses, models=[each | SCRIPTED for each in models])
    assert real.skipped and (rehearsal.cells, rehearsal.skipped) == (real.cells, real.skipped)
    assert not plan(harnesses, models=[{"name": "nobodys"} | SCRIPTED]).skipped


async def test_two_entries_of_one_model_outlast_its_outage_and_keep_their_own_prices(tmp_path, provider):
    tiny_task(tmp_path, **IN_SHELL)
    served = model_at(provider, [Fail(529, times=5), Say("Hi")])
    models = [entry | served | {"name": entry["name"]} for entry in (LOW, HIGH)]
    models[1]["price"] = {"input": 0, "output": 0}
    stored = await run(tmp_path, harnesses=[ASKER], models=models, repeats=2, budget_usd=5)
    assert Counter((row.model, row.exit_class) for row in stored.rows) == {(e["name"], "pass"): 2 for e in models}
    assert {call.request_model for call in stored.calls()} == {ID}
    assert {(row.model, row.total_cost > 0) for row in stored.rows} == {(LOW["name"], True), (HIGH["name"], False)}
    with stored.open() as store:
        assert trajectory(store, stored.rows[0])["agent"]["model_name"] == ID


async def test_a_changed_id_refuses_a_resume(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    plain, labelled = SONNET | SCRIPTED, SONNET | SCRIPTED | {"name": "mine", "model_id": ID}
    before = (await run(tmp_path, models=[plain, labelled])).rows
    assert (await run(tmp_path, models=[plain | {"model_id": ID}, labelled])).rows == before
    for changed, said in (
        (plain | {"model_id": "claude-opus-5"}, f'model {ID}: model_id was "{ID}", and is now "claude-opus-5"'),
        (labelled | {"model_id": "claude-opus-5"}, f'model mine: model_id was "{ID}", and is now "claude-opus-5"'),
        (labelled | {"model_id": None}, f'model mine: model_id was "{ID}", and is now "mine"'),
    ):
        with pytest.raises(InputError, match=said):
            await run(tmp_path, models=[changed])


async def test_a_judge_is_called_by_its_id_and_may_be_relabelled(tmp_path):
    tiny_task(tmp_path, track="open_ended", test_command=None, test_patch=None, solution_patch=None)
    keys, judge = {"harnesses": [command("fixer", FIX)]}, HIGH | SCRIPTED
    stored = await run(tmp_path, judge=judge, **keys)
    assert [call.request_model for call in stored.calls()] == [ID] == [stored.attempt().verdict.judgement["model"]]
    await run(tmp_path, judge=judge | {"name": "another label"}, **keys)
    with pytest.raises(InputError, match=f'judge: name was "{ID}", and is now "claude-opus-5"'):
        await run(tmp_path, judge=judge | {"model_id": "claude-opus-5"}, **keys)


def test_a_damaged_database_is_left_for_the_run_to_report(tmp_path):
    (tmp_path / "results.db").write_text("Not a database.")
    assert make_plan(RunConfig.from_yaml(run_file(tmp_path))).cells
