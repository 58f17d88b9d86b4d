"""`stop: when_settled`, with real cells."""

import asyncio
import json
import signal
from collections import Counter
from dataclasses import replace

import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.config.run import in_seeded_order
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import Observer, execute, make_plan
from harness_evaluator.orchestrator.stopping import follow_tracks
from harness_evaluator.scripted import Fail, Say
from harness_evaluator.stats.decision import decisions
from harness_evaluator.store.totals import blank_row
from tests.agents import ASK, model_at
from tests.orchestrator.test_survival import start
from tests.support import FIX, IN_SHELL, Stored, cli, command, run, run_file, tiny_task

GOOD, BAD = command("good", FIX), command("bad", "echo no > notes.txt")
SETTLING = {"harnesses": [GOOD, BAD], "stop": "when_settled"}


def write_tasks(folder, number):
    return [tiny_task(folder, id=f"t{index:02}", **IN_SHELL)["id"] for index in range(number)]


def decision_of(stored):
    with stored.open() as store:
        (decision,) = decisions(store.rows("test"), store.run("test").config)
    return decision


def tasks_done(stored, harness):
    return {row.task_id for row in stored.rows if row.harness == harness and row.status == "completed"}


async def resume(folder, redo=(), **keys):
    return await execute(make_plan(RunConfig.from_yaml(run_file(folder, **keys))), redo=redo)


async def test_a_clear_run_stops_within_half_and_ends_the_same_after_being_killed(tmp_path):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    for folder in (whole, killed):
        write_tasks(folder, 60)
    done = await asyncio.to_thread(cli, "run", run_file(whole, **SETTLING), "--json")
    statuses = Counter(row.status for row in Stored(whole).rows)
    assert done.returncode == 0
    assert statuses.keys() == {"completed", "not_needed"} and statuses["completed"] <= 60
    assert json.loads(done.stdout)["not_needed"] == statuses["not_needed"]

    path, said = run_file(killed, **SETTLING), ""
    for stop in (signal.SIGKILL, signal.SIGINT, None):
        process = await start(path, tmp_path / "scratch")
        for _ in range(5 if stop else 0):
            await process.stdout.readline()
        if stop:
            process.send_signal(stop)
        said = (await process.communicate())[0].decode()
        if stop is signal.SIGINT:
            assert (process.returncode, "Use good with" in said, "not settled" in said) == (130, True, True), said
    assert process.returncode == 0
    assert "This is settled, after 10 of 60 tasks." in said and "Stopping early saved" in said
    first, second = (decision_of(Stored(folder)) for folder in (whole, killed))
    assert (first.choice, first.settled, first.arms[1].beaten_after) == (
        second.choice,
        True,
        second.arms[1].beaten_after,
    )


async def test_a_beaten_arm_runs_no_more_while_the_others_go_on_and_the_run_can_be_finished_later(tmp_path):
    order = in_seeded_order(write_tasks(tmp_path, 15), 3)
    keys = {"harnesses": [GOOD, BAD, command("twin", FIX)], "seed": 3, "parallel_runs": 1}
    summary, stored = await resume(tmp_path, stop="when_settled", **keys), Stored(tmp_path)
    decision = decision_of(stored)
    assert (summary.complete, decision.settled, len(decision.contenders)) == (True, False, 2)
    assert tasks_done(stored, "good") == tasks_done(stored, "twin") == set(order)
    assert tasks_done(stored, "bad") == set(order[: decision.arms[2].beaten_after]) != set(order)

    redone = stored.row("bad", task_id=order[0]).cell_id
    await resume(tmp_path, [f"cell_id={redone}"], stop="when_settled", **keys)
    assert (stored.row(cell_id=redone).attempts, stored.row(cell_id=redone).exit_class) == (2, "fail")
    with pytest.raises(InputError, match="seed was 3, and is now 4"):
        await resume(tmp_path, stop="when_settled", **keys | {"seed": 4})
    assert (await resume(tmp_path, **keys)).results == 45


async def test_an_interruption_just_as_a_cell_ends_stops_the_run(tmp_path):
    class Interrupter(Observer):
        def cell_ended(self, row):
            running.cancel()
            self.cell_ended = lambda row: None

    write_tasks(tmp_path, 4)
    running = asyncio.create_task(execute(make_plan(RunConfig.from_yaml(run_file(tmp_path))), Interrupter()))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert len(tasks_done(Stored(tmp_path), "oracle")) < 4


async def test_a_lone_arm_runs_every_task(tmp_path):
    write_tasks(tmp_path, 11)
    assert (await resume(tmp_path, harnesses=[GOOD], stop="when_settled", parallel_runs=4)).results == 11


async def test_an_arm_that_joins_a_settled_run_is_given_its_chance(tmp_path):
    write_tasks(tmp_path, 15)
    assert decision_of(stored := await run(tmp_path, **SETTLING)).settled
    await run(tmp_path, harnesses=[GOOD, BAD, command("late", FIX)], stop="when_settled")
    assert {arm.harness for arm in decision_of(stored).contenders} == {"good", "late"}
    assert len(tasks_done(stored, "late")) == len(tasks_done(stored, "good")) == 15


async def test_arms_that_leave_the_file_after_a_pilot_are_no_options(tmp_path):
    write_tasks(tmp_path, 20)
    keys = {"harnesses": [GOOD, BAD, command("twin", FIX), command("broken", "exit 127")], "stop": "when_settled"}
    await execute(make_plan(RunConfig.from_yaml(run_file(tmp_path, **keys))), pilot=True)
    decision = decision_of(await run(tmp_path, **SETTLING))
    assert (decision.settled, len(decision.arms)) == (True, 2)
    assert "no longer in the run file: twin with" in decision.caveats[-1]


def test_work_that_awaits_grading_reopens_the_look_that_it_belongs_to(tmp_path):
    write_tasks(tmp_path, 20)
    plan = make_plan(RunConfig.from_yaml(run_file(tmp_path, **SETTLING)))
    rows, endings = [blank_row(cell) for cell in plan.cells], {"good": "pass", "bad": "fail"}
    rows[:20] = [replace(row, status="completed", exit_class=endings[row.harness]) for row in rows[:20]]
    ungraded = [row for row in rows[:6] if row.harness == "bad"]
    for row in ungraded:
        row.status, row.exit_class = "failed", "retryable_kill"
    assert follow_tracks(plan, rows, set())["swe"].decision.settled
    track = follow_tracks(plan, rows, {row.cell_id for row in ungraded})["swe"]
    assert [track.see(replace(row, status="completed", exit_class="pass")) for row in ungraded] == [False, False, True]
    assert track.decision == follow_tracks(plan, track._rows.values(), set())["swe"].decision
    assert track.decision.arms[1].pass_rate.value == 0.3


async def test_no_arm_runs_far_ahead_of_one_that_is_held_up_and_a_higher_budget_goes_on(tmp_path, provider):
    write_tasks(tmp_path, 30)
    paid = model_at(provider, [Say("Hi")])
    harnesses = [command("asker", f"{ASK} && echo no > notes.txt", models=paid["name"]), GOOD | {"models": "free"}]
    keys = {"harnesses": harnesses, "models": [paid, paid | {"name": "free", "cost_mode": "subscription"}]}
    summary = await resume(tmp_path, stop="when_settled", budget_usd=0, **keys)
    assert (summary.complete, summary.results, summary.not_needed) == (False, 15, 0)
    summary = await resume(tmp_path, stop="when_settled", budget_usd=50, **keys)
    assert (summary.complete, decision_of(Stored(tmp_path)).choice.harness) == (True, "good")


async def test_an_arm_whose_key_is_rejected_is_not_beaten_and_its_cells_are_tried_again_look_by_look(
    tmp_path, provider
):
    write_tasks(tmp_path, 20)

    def keys(script):
        paid = model_at(provider, script)
        harnesses = [command("asker", f"{ASK} && echo no > notes.txt", models=paid["name"]), GOOD | {"models": "other"}]
        return {"harnesses": harnesses, "models": [paid, paid | {"name": "other"}], "stop": "when_settled"}

    summary = await resume(tmp_path, **keys([Fail(401)]))
    decision = decision_of(stored := Stored(tmp_path))
    assert (summary.killed, decision.settled, len(decision.contenders)) == (20, False, 2)
    summary = await resume(tmp_path, **keys([Say("Hi")]))
    assert summary.complete and decision_of(stored).settled
    assert len(tasks_done(stored, "asker")) < 15
