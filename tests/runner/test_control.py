"""Tests that break down fail the work only if a control shows that they need not have."""

import asyncio

import pytest

from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError
from harness_evaluator.evaluator.swe import SWEEvaluator
from harness_evaluator.tasks.catalog import load_library
from tests.agents import ASK
from tests.evaluator.open_ended.judges import anthropic, scores, serving
from tests.loop.rig import JUDGE, SUBMIT, Folder, answer, bundle
from tests.runner.faults import HANG, RIGHT, WRONG
from tests.runner.test_phases import PHASES
from tests.sources.test_harbor import imported
from tests.support import cli, command, require, run
from tests.tasks.projects import write

pytestmark = pytest.mark.usefixtures("one_retry")
NO_RESULT = ("retryable_kill", "sandbox_fault", 1)
NO_START = "exit 127"
RETURNS = [NO_START, ":", NO_START, NO_START]
"""Strikes the work, spares the control, and then strikes both."""
ENDLESS, MISSPELT = f"echo '{HANG}' > work.sh", "echo 'if then' > work.sh"


async def cell(folder, line, **keys):
    return await run(folder, harnesses=[command("agent", line)], **{"sandbox": "local"} | keys)


def ending(stored):
    row = stored.row()
    return row.exit_class, row.error_class if row.status == "completed" else row.stop_reason, row.attempts


@pytest.mark.parametrize(
    ("line", "task", "error_class", "runs"),
    [
        (WRONG, {}, "wrong_approach", 1),
        (ENDLESS, {}, "timeout", 4),
        (MISSPELT, {}, "crash", 4),
        (MISSPELT, {"reference": False}, "crash", 4),
        (ENDLESS + "; echo >> work.sh", {"reference": False, "start": HANG}, "timeout", 2),
        (MISSPELT, {"reference": False, "start": HANG}, "crash", 4),
        (ENDLESS, {"reference": False, "start": "exit 1"}, "timeout", 4),
    ],
)
async def test_what_the_agent_broke_is_its_fail(tmp_path, faults, line, task, error_class, runs):
    faults.task(fail_to_pass=["value"], **task)
    stored = await cell(tmp_path, f"{line}; {faults.from_agent()}")
    assert (ending(stored), faults.runs) == (("fail", error_class, 1), runs)


@pytest.mark.parametrize("fault", [HANG, NO_START, "kill -9 $$"])
async def test_a_load_that_has_passed_fails_nobody(tmp_path, faults, fault):
    faults.task()
    assert ending(await cell(tmp_path, f"{RIGHT}; {faults.from_agent(fault)}")) == ("pass", "success", 1)


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({}, "did not start with the reference"),
        ({"track": "multi_phase", "phases": PHASES}, "did not start with the reference"),
        ({"reference": False}, "did not start on the untouched task"),
        ({"reference": False, "start": HANG, "fail_to_pass": ["value"]}, "did not start on the untouched task"),
    ],
)
async def test_a_broken_control_gives_no_result_and_the_work_is_kept(tmp_path, faults, task, said):
    faults.task(**task)
    line = f"{ASK}; {RIGHT}; {faults.from_agent(*[NO_START] * 4)}"
    stored = await cell(tmp_path, line)
    assert (ending(stored), stored.row().success) == (("retryable_kill", "sandbox_fault", 1), None)
    assert said in stored.row().error_message
    paid = len(stored.calls())
    assert (ending(await cell(tmp_path, line)), len(stored.calls())) == (("pass", "success", 1), paid)


async def test_a_load_that_returns_after_the_control_fails_nobody(tmp_path, faults):
    faults.task()
    stored = await cell(tmp_path, f"{RIGHT}; {faults.from_agent(*RETURNS)}")
    assert ending(stored) == ("pass", "success", 1)


async def test_the_control_has_the_runs_limits(tmp_path, faults, sandbox):
    require(not await sandbox.unenforced(Limits(memory_mb=64)), "control groups that limit memory")
    faults.task(timeout_seconds=60)
    greedy = "head -c 200M /dev/zero | tail -c 200M > /dev/null || exit"
    stored = await cell(tmp_path, f"{RIGHT}; {faults.from_agent(*[greedy] * 4)}", limits={"memory_mb": 64})
    assert ending(stored) == ("retryable_kill", "sandbox_fault", 1)
    assert "ran out of memory with the reference" in stored.row().error_message


@pytest.mark.parametrize("whose", ["the work's", "the tests' own"])
async def test_a_full_disk_fails_the_work_only_if_the_control_has_room(tmp_path, faults, whose):
    faults.task(timeout_seconds=60)
    fills = f"head -c 20M /dev/zero > large; {HANG}"
    line, expected, said = f"echo '{fills}' > work.sh", ("fail", "crash", 1), "The tests ran out of disk."
    if whose == "the tests' own":
        line, expected, said = f"{RIGHT}; {faults.from_agent(*[fills] * 4)}", NO_RESULT, "disk with the reference"
    stored = await cell(tmp_path, line, limits={"disk_mb": 5})
    assert ending(stored) == expected
    assert said in stored.row().error_message


async def test_regrade_leaves_a_result_when_the_control_is_broken(tmp_path, faults):
    faults.task()
    stored = await cell(tmp_path, RIGHT)
    before = stored.attempt()
    faults.next(HANG, HANG)
    done = cli("regrade", "test", "--db", tmp_path / "results.db")
    said = " ".join(done.stderr.split())
    assert (done.returncode, stored.attempt()) == (1, before)
    assert "tiny was left as it is: the control is broken too" in said
    assert "timed out with the reference. Lower parallel_runs" in said


def test_the_evaluator_gives_no_verdict_when_the_control_is_broken(tmp_path, faults):
    faults.task()
    faults.next(":", ":", NO_START, NO_START)
    work = write(tmp_path / "work", {"work.sh": "VALUE=2\n"})
    with pytest.raises(SandboxError, match="did not start with the reference"):
        SWEEvaluator("local").evaluate(load_library(tmp_path / "library")["tiny"], work)


@pytest.mark.parametrize(
    ("line", "task", "struck", "expected"),
    [
        (RIGHT, {}, [HANG], ("pass", "success", 1)),
        (RIGHT, {}, RETURNS, ("pass", "success", 1)),
        (RIGHT, {}, ["exit 1"] * 4, NO_RESULT),
        (RIGHT, {"reference": False}, [NO_START] * 4, NO_RESULT),
        (WRONG, {}, [], ("fail", "crash", 1)),
        (ENDLESS, {}, [], ("fail", "crash", 1)),
        (ENDLESS + "; echo >> work.sh", {"reference": False, "start": HANG}, [], ("fail", "crash", 1)),
    ],
)
async def test_the_open_ended_judge_is_paid_only_after_the_control(tmp_path, faults, line, task, struck, expected):
    faults.task(track="open_ended", test_report=None, **task)
    async with serving(lambda _: anthropic(scores(5))) as (url, received):
        judge = {"name": "the-judge", "provider": "scripted", "base_url": url, "price": {"input": 1, "output": 1}}
        stored = await cell(tmp_path, f"{line}; {faults.from_agent(*struck)}", judge=judge)
    assert (ending(stored), len(received)) == (expected, expected != NO_RESULT)


async def loop(folder, faults, text, *struck, files=None, rounds=1):
    judge = f"import os, sys\nif os.system({faults.script!r}): sys.exit(1)\n{JUDGE}"
    bundle(folder, files={"evaluation/judge.py": judge, **(files or {})}, max_rounds=rounds)
    line = f"{ASK}; {answer(text)}; {SUBMIT}; {faults.from_agent(*struck)}"
    return await cell(folder, line, judge_loop={"timeout_seconds": 4 if HANG in struck else 600})


async def test_a_loops_judge_that_timed_out_under_load_is_asked_again(tmp_path, faults):
    stored = await loop(tmp_path, faults, 42, HANG)
    assert (ending(stored), stored.row().stop_reason) == (("pass", "success", 1), "finished")
    assert Folder.of(stored).ending == ("success", 1)


async def test_a_loops_judge_that_times_out_on_the_reference_gives_no_result_and_is_not_paid_for_twice(
    tmp_path, faults
):
    stored = await loop(tmp_path, faults, 42, HANG, HANG, "exit 1")
    assert (ending(stored), len(stored.calls())) == (("retryable_kill", "sandbox_fault", 2), 1)
    assert "the judge gave no verdict with the reference" in stored.row().error_message


async def test_a_loop_that_a_broken_control_stops_records_the_conditions_of_its_set_up(tmp_path, faults, monkeypatch):
    monkeypatch.setattr("harness_evaluator.sandbox.host.HostSandbox.unenforced", lambda *_: asyncio.sleep(0, ("pids",)))
    attempt = (await loop(tmp_path, faults, 42, "exit 1", HANG, "exit 1")).attempt()
    assert (attempt.number, attempt.phases, attempt.conditions.unenforced_limits) == (2, (), ("pids",))


async def test_a_load_that_returns_after_a_loops_control_is_no_fail(tmp_path, faults):
    stored = await loop(tmp_path, faults, 42, *RETURNS)
    assert ending(stored) == ("pass", "success", 2)


async def test_a_loop_that_went_without_its_feedback_is_played_again(tmp_path, faults):
    assert ending(await loop(tmp_path, faults, 41, "exit 1", rounds=2)) == ("fail", "wrong_approach", 2)


async def test_with_no_reference_an_empty_submission_shows_that_the_agent_crashed_the_judge(tmp_path, faults):
    no_reference = dict.fromkeys(("std_code/main.py", "evaluation/reference_outputs/answer.txt"))
    assert ending(await loop(tmp_path, faults, "crash", files=no_reference)) == ("fail", "crash", 1)


async def test_a_final_state_is_failed_only_if_its_tests_break_down_twice_and_the_control_does_not(
    tmp_path, docker_engine
):
    test = "[ ! -e /tmp/always ] || exit; rm /tmp/once && exit; echo 1 > /logs/verifier/reward.txt"
    imported(tmp_path, greet={"tests/test.sh": test})
    agents = [command(name, f"touch /tmp/{name}") for name in ("once", "always")]
    stored = await run(tmp_path, harnesses=agents, sandbox="docker")
    assert {row.harness: (row.error_class, row.attempts) for row in stored.rows} == {
        "once": ("success", 1),
        "always": ("crash", 1),
    }


async def test_a_final_state_whose_control_is_broken_has_no_result_and_is_not_paid_for_twice(
    tmp_path, docker_engine, monkeypatch
):
    imported(tmp_path, greet={"tests/test.sh": "exit"})
    # As if the tests had worked when the task was first prepared.
    monkeypatch.setattr("harness_evaluator.evaluator.final_state._require_gradable", lambda *_: asyncio.sleep(0))
    stored = await cell(tmp_path, "echo worked", sandbox="docker")
    assert (ending(stored), stored.attempt().phases) == (("retryable_kill", "sandbox_fault", 2), ())
    assert "did not run to the end with the reference" in stored.row().error_message
