from harness_evaluator.agent.outcomes import OUTCOMES
from harness_evaluator.records import StopReason
from harness_evaluator.scripted import Say, ScriptedProvider, Wait
from tests.agents import ASK, model_at
from tests.support import FIX, command, run, tiny_task


def test_every_stop_reason_has_an_outcome():
    assert set(OUTCOMES) == set(StopReason)


async def test_time_is_split_and_the_conditions_are_recorded(tmp_path):
    async with ScriptedProvider() as provider:
        model = model_at(provider, [Wait(0.3), Say("Hi")])
        stored = await run(tmp_path, harnesses=[command("asker", f"{ASK}; sleep 0.2; {FIX}")], models=[model])
    row, conditions = stored.row(), stored.attempt().conditions
    assert 300 <= row.provider_ms <= row.latency_ms - 200
    assert min(row.setup_ms, row.grading_ms) > 0
    assert (conditions.sandbox, conditions.network, conditions.scripted) == ("bubblewrap", "packages", True)


async def test_with_an_open_network_no_calls_is_not_no_cost(tmp_path):
    stored = await run(tmp_path, harnesses=[command("silent", FIX)], network="open")
    assert stored.attempt().observability_tier == "minimal"
    assert (stored.row().exit_class, stored.row().total_cost, stored.row().input_tokens) == ("pass", None, None)


async def test_the_agent_sees_no_key_library_or_database(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "the-real-key")
    look = f"env; cat /proc/*/environ; ls {tmp_path} && echo FOUND; {ASK}"
    async with ScriptedProvider(keep_requests=True) as provider:
        model = model_at(provider, [Say("Hi")]) | {"provider": "anthropic", "api_key_env": "TEAM_KEY"}
        attempt = (await run(tmp_path, harnesses=[command("curious", look)], models=[model])).attempt()
    assert [request.headers["x-api-key"] for request in provider.requests] == ["the-real-key"]
    assert "ANTHROPIC_API_KEY=" in attempt.stdout
    assert "the-real-key" not in attempt.stdout
    assert "FOUND" not in attempt.stdout
    assert not any(b"the-real-key" in file.read_bytes() for file in tmp_path.glob("results.db*"))


async def test_a_task_whose_tests_already_pass_has_no_result_and_starts_no_harness(tmp_path):
    tiny_task(tmp_path, solution_patch=None)
    (tmp_path / "library/repos/tiny/answer.py").write_text("VALUE = 2\n")
    attempt = (await run(tmp_path, harnesses=[command("tidies", "echo >> answer.py")])).attempt()
    assert (attempt.stop_reason, attempt.verdict, attempt.phases) == ("setup_failed", None, ())
    assert "any edit would pass" in attempt.message
