"""A log that is too large to keep costs the work nothing, on any track that has a diff."""

from dataclasses import replace

from harness_evaluator.evaluator.open_ended import OpenEndedEvaluator
from harness_evaluator.evaluator.swe import SWEEvaluator
from harness_evaluator.orchestrator.regrade import regrade
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.tasks.catalog import load_library
from tests.evaluator.open_ended.judges import Saying, scores
from tests.runner.test_phases import PHASES, agent
from tests.support import FIX, IN_SHELL, command, run, tiny_task
from tests.tasks.projects import write


def log(name):
    return f"truncate -s 200M {name}"


async def test_each_track_grades_the_rest_and_regrade_keeps_the_names(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    tiny_task(tmp_path, **IN_SHELL | {"id": "open", "track": "open_ended", "test_report": None})
    harnesses = [command("fixes", f"{FIX}; {log('a.log')}"), command("only-logs", f"{log('a.log')}; exit 1")]
    stored = await run(tmp_path, harnesses=harnesses, judge={"name": "claude-sonnet-5", "provider": "scripted"})
    with Store.open(tmp_path / "results.db") as store:
        assert (await regrade(store, "test")).cells == 2
    assert {(row.harness, row.error_class) for row in stored.rows} == {("fixes", "success"), ("only-logs", "no_change")}
    assert all(row.error_message.endswith("Left out, as too large: a.log.") for row in stored.rows)


async def test_the_phases_go_on_and_every_phases_names_are_kept(tmp_path):
    tiny_task(tmp_path, **IN_SHELL, track="multi_phase", phases=PHASES)
    stored = await run(tmp_path, harnesses=[agent("a", implement=log("a.log"), revise=f"{FIX}; {log('b.log')}")])
    assert (stored.row().exit_class, stored.attempt().left_out) == ("pass", ("a.log", "b.log"))


async def test_an_attempt_that_was_stored_as_too_large_can_be_graded_again(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    stored = await run(tmp_path)
    with Store.open(tmp_path / "results.db") as store:
        Journal(store, "test").record(replace(stored.attempt(), diff="", diff_too_large=True))
        await regrade(store, "test")
    assert (stored.row().error_class, "too large to grade" in stored.row().error_message) == ("crash", True)


async def test_the_evaluators_name_it(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    task = load_library(tmp_path / "library")["tiny"]
    work = write(tmp_path / "work", {"answer.py": "VALUE = 2\n", "a.log": "x" * 11 * 2**20})
    tested = SWEEvaluator().evaluate(task, work)
    judged = await OpenEndedEvaluator(judge=Saying(scores(5))).evaluate(task, work)
    assert (tested.exit_class, tested.left_out) == ("pass", ["a.log"])
    assert (judged.exit_class, judged.left_out) == ("pass", ("a.log",))
