"""The open-ended track, through `run`."""

import json
import re

import pytest

from harness_evaluator.config import TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.records import JUDGE_PHASE
from harness_evaluator.scripted import Edit, Say
from harness_evaluator.tasks.catalog import load_library
from tests.agents import ASK, model_at
from tests.evaluator.open_ended.judges import anthropic, failure, scores, serving
from tests.support import command, new_file, run, tiny_task

WRITE = "echo 'GREETING = 1' > src/greet.py"
PRICE = {"input": 1000, "output": 0}
"""A dollar for each answer of `anthropic`."""


def greeting_task(folder, **keys):
    nothing = dict.fromkeys(["repo_url", "test_command", "test_patch", "solution_patch"])
    usual = {"track": "open_ended", "task_prompt": "Write a greeting.", "expected_files": ["src/greet.py"]}
    tiny_task(folder, **nothing | usual | keys)


def judge_at(url):
    return {"name": "the-judge", "provider": "scripted", "base_url": url, "price": PRICE}


async def test_the_judge_reads_what_a_real_harness_wrote_and_learns_no_names(tmp_path, provider):
    code = 'GREETING = "Hello, $task_description"'
    rubric = [{"name": "warmth", "description": "Is it warm?", "max_score": 10}]
    greeting_task(tmp_path, rubric=rubric, test_command="sh -c 'grep Hello src/greet.py'")
    model = model_at(provider, [Edit(new_file("src/greet.py", code)), Say("Done.")])
    harness = {"name": "contender", "adapter": "claude-code"}
    async with serving(lambda _: anthropic('{"scores": {"warmth": 9}}')) as (url, received):
        stored = await run(tmp_path, harnesses=[harness], models=[model], judge=judge_at(url))

    ((headers, request),) = received
    row, attempt, calls = stored.row(), stored.attempt(), stored.calls("contender")
    prompt = request["messages"][0]["content"]
    assert f"+{code}\n" in attempt.diff
    assert all(part in prompt for part in (attempt.diff, "Write a greeting.", "Is it warm?"))
    assert not re.search("contender|claude|sonnet", json.dumps([dict(headers), request]), re.IGNORECASE)
    assert (row.exit_class, row.success, row.error_class) == ("pass", 0.9, "success")
    assert attempt.verdict.judgement.items() >= {"model": "the-judge", "version": "v1.0"}.items()

    own = [call for call in calls if call.trace.phase != JUDGE_PHASE]
    assert calls[-1].trace_id == f"{row.cell_id}__judge"
    assert (row.judge_cost, row.num_api_calls) == (1, len(own))
    assert row.total_cost == pytest.approx(sum(call.cost_usd for call in own))
    assert row.spend_usd == pytest.approx(row.total_cost + 1)


async def test_each_kind_of_reply_and_of_work_gets_its_class(tmp_path):
    unscored = ("retryable_kill", None, "judge_error")
    cases = {
        "fenced": (lambda: anthropic(f"```json\n{scores(4)}\n```"), ("pass", 0.8, "success")),
        "too-high": (lambda: anthropic(scores(50)), ("pass", 1.0, "success")),
        "too-low": (lambda: anthropic(scores(-1)), ("fail", 0.0, "partial")),
        "incomplete": (lambda: anthropic(scores(5, 5, 5, 5)), unscored),
        "refused": (lambda: anthropic("", "refusal"), unscored),
        "cut-off": (lambda: anthropic(scores(5)[:-20], "max_tokens"), unscored),
        "prose": (lambda: anthropic("Splendid work."), unscored),
        "unparsable": (lambda: anthropic(scores(5)), ("fail", 0.5, "crash")),
        "idle": (None, ("fail", 0.0, "no_change")),
    }
    lines = {name: f"echo '# case {name}' > src/greet.py" for name in cases} | {"idle": "true"}
    lines["unparsable"] += "; echo 'def (' > src/other.py"
    greeting_task(tmp_path)
    async with serving(lambda request: cases[re.search(r"# case ([\w-]+)", request)[1]][0]()) as (url, _):
        stored = await run(tmp_path, harnesses=[command(*line) for line in lines.items()], judge=judge_at(url))
    found = {row.harness: (row.exit_class, row.success, row.error_class) for row in stored.rows}
    assert found == {name: expected for name, (_, expected) in cases.items()}
    assert {row.attempts for row in stored.rows} == {1}
    assert re.match(r"structural_failure.*syntax:src/other.py", stored.row("unparsable").error_message)
    assert "off its scale" in stored.attempt("too-high").verdict.caveats[0]


@pytest.mark.parametrize(
    ("status", "stop"), [(503, ("retryable_kill", "provider_outage")), (401, ("non_retryable_kill", "key_rejected"))]
)
async def test_work_is_judged_again_on_resume_and_not_done_again(tmp_path, provider, status, stop):
    greeting_task(tmp_path)
    keys = {"harnesses": [command("agent", f"{ASK} && {WRITE}")], "models": [model_at(provider, [Say("Hi.")])]}
    async with serving(lambda _: failure(status)) as (url, _):
        before = (await run(tmp_path, **keys, judge=judge_at(url), outage_wait_seconds=0)).row()
    async with serving(lambda _: anthropic(scores(4))) as (url, received):
        after = (await run(tmp_path, **keys, judge=judge_at(url))).row()
    assert (before.exit_class, before.stop_reason, before.success) == (*stop, None)
    assert (after.exit_class, after.stop_reason, after.success, after.error_message) == ("pass", "finished", 0.8, "")
    assert (len(provider.requests), len(received), after.attempts) == (1, 1, 1)
    assert after.total_cost == before.total_cost > 0


async def test_the_judge_spends_the_runs_budget_and_not_the_cells(tmp_path):
    greeting_task(tmp_path)
    keys = {"harnesses": [command("agent", WRITE)], "repeats": 3, "parallel_runs": 1, "cell_budget_usd": 0.01}
    async with serving(lambda _: anthropic(scores(5))) as (url, received):
        stored = await run(tmp_path, **keys, judge=judge_at(url), budget_usd=1.5)
    assert [(row.exit_class, row.judge_cost) for row in stored.rows] == [("pass", 1), ("pass", 1), (None, None)]
    assert (stored.rows[0].total_cost, len(received)) == (0, 2)


async def test_work_that_spent_the_last_of_the_budget_waits_for_its_judge(tmp_path, provider):
    greeting_task(tmp_path)
    keys = {"harnesses": [command("agent", f"{ASK} && {WRITE}")], "models": [model_at(provider, [Say("Hi.")])]}
    before = (await run(tmp_path, **keys, budget_usd=1e-6)).row()
    after = (await run(tmp_path, **keys, budget_usd=1)).row()
    assert (before.exit_class, before.stop_reason, before.error_class) == (None, "run_budget", None)
    assert (after.exit_class, len(provider.requests)) == ("pass", 1)


async def test_the_librarys_references_pass_their_checks(tmp_path):
    tasks = [task.id for task in load_library().values() if task.track is TaskTrack.OPEN_ENDED]
    stored = await run(tmp_path, task_library_path=None, tasks=tasks)
    assert [(row.exit_class, row.error_message) for row in stored.rows] == [("pass", "")] * 6
    for task in tasks:
        verdict = stored.attempt(task_id=task).verdict
        kinds = {check["name"].partition(":")[0] for check in verdict.judgement["checks"]}
        assert (kinds, verdict.caveats) == ({"file_exists", "syntax", "test_command"}, ())


async def test_a_run_with_judged_results_refuses_another_judge(tmp_path):
    greeting_task(tmp_path)
    await run(tmp_path, harnesses=[command("agent", WRITE)])
    with pytest.raises(InputError, match='judge: name was "claude-sonnet-5", and is now "other"'):
        await run(tmp_path, harnesses=[command("agent", WRITE)], judge={"name": "other", "provider": "scripted"})
