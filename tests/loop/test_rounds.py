"""How a loop ends, with shell lines for agents."""

import asyncio
import json
from collections import Counter

import pytest

from harness_evaluator.errors import InputError
from harness_evaluator.scripted import Fail, Say, ScriptedProvider
from harness_evaluator.stats import leaderboard
from tests.agents import ASK, model_at
from tests.loop.rig import SECRET, SUBMIT, Folder, answer, bundle
from tests.support import command, run


def in_turn(*lines):
    """An agent that runs the next of these lines for each prompt."""
    cases = " ".join(f"{number}) {line};;" for number, line in enumerate(lines, 1))
    return f"echo >> workspace/turns; case $(($(wc -l < workspace/turns))) in {cases} esac"


def submits(text):
    return f"{answer(text)}; {SUBMIT}"


AGENTS = {
    "planner": f"echo plan | tee workspace/plan.md > workspace/plans/round_01.md; {submits(42)}",
    "boaster": f"{answer(42)}; echo done",
    "forgetful": in_turn(answer(42), SUBMIT),
    "learner": in_turn(submits(41), submits(42)),
    "stubborn": submits(41),
    "quitter": in_turn(submits(41), "true", "true", submits(42)),
    "meddler": f"{submits(41)}; {answer(42)}",
    "reviser": f"{submits(41)}; {submits(42)}; rm outputs/answer.txt; {SUBMIT} || true",
    "crasher": submits("crash"),
    "recoverer": in_turn(submits("crash"), submits("silence"), submits(42)),
    "stumbler": in_turn("exit 3", submits(42)),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    bundle(folder := tmp_path_factory.mktemp("rounds"))
    return asyncio.run(run(folder, harnesses=[command(name, line) for name, line in AGENTS.items()]))


@pytest.mark.parametrize(
    ("agent", "status", "rounds", "prompts", "error_class"),
    [
        ("planner", "success", 1, 1, "success"),
        ("boaster", "failed", 0, 2, "no_submission"),
        ("forgetful", "success", 1, 2, "success"),
        ("learner", "success", 2, 2, "success"),
        ("stubborn", "failed", 3, 3, "wrong_approach"),
        ("quitter", "failed", 1, 3, "no_submission"),
        ("meddler", "failed", 3, 3, "wrong_approach"),
        ("reviser", "success", 1, 1, "success"),
        ("crasher", "failed", 3, 3, "crash"),
        ("recoverer", "success", 3, 3, "success"),
        ("stumbler", "success", 1, 2, "success"),
    ],
)
def test_endings(stored, agent, status, rounds, prompts, error_class):
    row, folder = stored.row(agent), Folder.of(stored, agent)
    assert (*folder.ending, len(folder.prompts)) == (status, rounds, prompts)
    assert (row.status, row.success, row.rounds) == ("completed", status == "success", rounds)
    assert row.error_class == error_class
    assert folder.summary["first_round_success"] == (status == "success" and rounds == 1)
    assert SECRET not in folder.text("logs/trajectory.clean.jsonl") + "".join(folder.prompts)


def test_nothing_is_submitted_for_the_agent(stored):
    folder = Folder.of(stored, "boaster")
    assert folder.text("outputs/answer.txt") == "42\n"
    assert (folder.summary["final_result"], folder.codes, folder.private.exists()) == (None, [], False)
    assert [record["finalized"] for record in folder.clean("recovery_finished")] == [False]


def test_missing_plans_only_warn(stored):
    codes = {name: [w["code"] for w in Folder.of(stored, name).summary["warnings"]] for name in ("planner", "reviser")}
    assert codes == {"planner": [], "reviser": ["missing_current_plan", "missing_round_plan"]}


def test_the_first_prompt_and_the_feedback(stored):
    first, feedback = Folder.of(stored, "learner").prompts
    for part in ("up to 3 rounds", "public/visible_data/numbers.txt (5 bytes)", "only: output outputs/answer.txt"):
        assert part in first
    assert first.endswith("# Sums\n\nAdd up the numbers.\n")
    assert feedback.splitlines()[:7] == [
        "Judge feedback for round 1 of 3:",
        *("status: fail", "reward: 0", "format: pass", "reasons: the sum is off"),
        *("failed metrics: exactness", "passed metrics: brevity"),
    ]


def test_each_round_is_on_record(stored):
    folder = Folder.of(stored, "learner")
    assert [folder.text(f"logs/submissions/round_0{n}/answer.txt") for n in (1, 2)] == ["41\n", "42\n"]
    results = [record["result"] for record in folder.raw("judge_result_raw")]
    assert (results[0]["cases"][0]["metrics"][0]["expected"], results[0]["level"]) == (SECRET, "metric_status")
    assert [json.loads(file.read_text()) for file in sorted(folder.private.iterdir())] == results
    assert len(folder.clean("run_context")) == 1
    assert "RuntimeError" in Folder.of(stored, "crasher").raw("judge_result_raw")[0]["output"]


def test_the_leaderboard_tells_first_round_from_final_success(stored):
    entries = {entry.harness: entry for entry in leaderboard(stored.rows)}
    found = [(e.pass_rate, e.first_round_rate.value, e.rounds) for e in (entries["planner"], entries["learner"])]
    assert found == [(1, 1, 1), (1, 0, 2)]


async def test_the_time_limit_covers_the_agent_and_the_judge(tmp_path):
    bundle(tmp_path, timeout_seconds=1000)
    agents = [command("sleeper", "sleep 600"), command("staller", submits("stall"))]
    stored = await run(tmp_path, harnesses=agents, judge_loop={"timeout_seconds": 4})
    assert {(row.exit_class, row.stop_reason, row.error_class) for row in stored.rows} == {
        ("fail", "time_limit", "timeout")
    }
    for folder in (Folder.of(stored, "sleeper"), Folder.of(stored, "staller")):
        assert (folder.summary["status"], len(folder.prompts)) == ("timeout", 1)


async def test_a_broken_task_is_no_result(tmp_path):
    bundle(tmp_path, "no-runtime", runtime=False)
    bundle(tmp_path, "dead-runtime", runtime=False, files={"envs/runtime/.venv/bin/python": "not a program"})
    bundle(tmp_path, "no-judge", files={"evaluation/judge.py": None})
    bundle(tmp_path, "bad-schema", files={"output_schema.json": "{"})
    bundle(tmp_path, "mute-judge", files={"evaluation/judge.py": ""}, max_rounds=2)
    stored = await run(tmp_path, harnesses=[command("agent", f"{ASK}; {submits(42)}")])
    expected = {
        "no-runtime": (("infra_error", 0), "no Python runtime at envs/runtime/.venv/bin/python"),
        "dead-runtime": (("infra_error", 0), "does not start in bubblewrap"),
        "no-judge": (("infra_error", 0), "entrypoints.judge: there is no file"),
        "bad-schema": (("infra_error", 0), "schema_read_failed"),
        "mute-judge": (("failed", 2), "its judge gave no verdict in any round"),
    }
    for task, (ending, message) in expected.items():
        row = stored.row(task_id=task)
        assert (Folder.of(stored, task_id=task).ending, row.exit_class) == (ending, "non_retryable_kill")
        assert message in row.error_message
        assert len(stored.calls(task_id=task)) == ending[1]


async def test_only_one_cell_pays_to_find_that_the_judge_is_broken_for_the_reference_too(tmp_path):
    mute, no_reference = {"evaluation/judge.py": ""}, ("std_code/main.py", "evaluation/reference_outputs/answer.txt")
    bundle(tmp_path, "mute", files=mute, max_rounds=1)
    bundle(tmp_path, "unproven", files=mute | dict.fromkeys(no_reference), max_rounds=1)
    stored = await run(tmp_path, harnesses=[command("agent", f"{ASK}; {submits(42)}")], repeats=2, parallel_runs=1)
    assert all("gave no verdict" in row.error_message for row in stored.rows)
    assert Counter(call.trace.cell_id.split("__")[2] for call in stored.calls()) == {"mute": 1, "unproven": 2}


async def test_a_command_that_fails_before_it_calls_or_submits_is_no_result(tmp_path):
    bundle(tmp_path)
    agents = [command("forgotten", "python3 ~/agent.py"), command("untidy", f"{submits(42)}; exit 1")]
    stored = await run(tmp_path, harnesses=agents)
    assert [(row.exit_class, row.stop_reason) for row in stored.rows] == [
        ("non_retryable_kill", "harness_failed"),
        ("pass", "crashed"),
    ]


async def test_an_outage_starts_the_loop_again(tmp_path, monkeypatch):
    monkeypatch.setattr("harness_evaluator.orchestrator.schedule.BACKOFF_SECONDS", (0,))
    bundle(tmp_path)
    async with ScriptedProvider() as provider:
        models = [model_at(provider, [Fail(500, times=1), Say("Hello.")])]
        stored = await run(tmp_path, harnesses=[command("agent", f"{ASK} || exit; {submits(42)}")], models=models)
    row, folder = stored.row(), Folder.of(stored)
    assert (row.attempts, row.exit_class, folder.ending) == (2, "pass", ("success", 1))
    assert Folder(folder.path.with_name(f"{folder.path.name}.1")).ending == ("infra_error", 0)
    assert [record["text"] for record in folder.clean("assistant_text")] == ["Hello."]


async def test_a_spent_cell_budget_ends_the_loop_once_its_submission_is_judged(tmp_path):
    bundle(tmp_path)
    stored = await run(tmp_path, harnesses=[command("agent", f"{submits(41)}; {ASK}; {ASK}")], cell_budget_usd=1e-9)
    row, folder = stored.row(), Folder.of(stored)
    assert (row.exit_class, row.stop_reason) == ("fail", "cell_budget")
    assert (folder.ending, len(folder.prompts)) == (("failed", 1), 1)


async def test_a_run_resumes_unless_the_task_has_changed(tmp_path):
    root, agents = bundle(tmp_path), [command("agent", submits(42))]
    await run(tmp_path, harnesses=agents)
    stored = await run(tmp_path, harnesses=agents, repeats=2)
    assert [(row.attempts, row.exit_class) for row in stored.rows] == [(1, "pass")] * 2
    with pytest.raises(InputError, match="task sums: judge_loop changed"):
        await run(tmp_path, harnesses=agents, judge_loop={"max_rounds": 5})
    (root / "evaluation/data/answer.txt").write_text("43")
    with pytest.raises(InputError, match="task sums: judge changed"):
        await run(tmp_path, harnesses=agents)
