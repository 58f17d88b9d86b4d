"""The settings of a joined run must be those that all of its results were made with."""

import pytest
import yaml

from benchmarks.simulation import plan
from harness_evaluator.config import TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.records import Cell
from harness_evaluator.reporting.reproduce import reproducing_file
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Fingerprint
from tests.reporting.runs import record_result
from tests.stored_runs.support import send

LOOP = TaskTrack.JUDGE_LOOP


def half(path, task, track=TaskTrack.SWE, cost=1.0, **settings):
    """A run of one cell, which has a result unless `cost` is None."""
    cell = Cell("test", "elm", "model-a", task, track, 0)
    with Store.open(path, create=True) as store:
        journal = plan(store, "test", [cell], tasks=[task], **{"results_db": str(path), **settings})
        journal.define([Fingerprint("run", "", {"cell_budget_usd": settings.get("cell_budget_usd")})])
        if cost is not None:
            record_result(journal, cell, True, cost)
            with store.connection as connection:
                connection.execute("UPDATE cells SET spend_usd = total_cost")
    return path


def reproduced(path):
    with Store.read(path) as store:
        return yaml.safe_load(reproducing_file(store, store.run("test"), store.rows("test")))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"agent_timeout_seconds": 50}, "run: agent_timeout_seconds is 50 here, and null in the file"),
        ({"judge_loop": {"max_rounds": 2}}, "run: judge_loop.max_rounds is 2 here, and null in the file"),
        ({"cell_budget_usd": 2}, "run: cell_budget_usd is 2 here, and null in the file"),
    ],
)
def test_halves_with_no_task_in_common_must_have_had_the_same_limits(tmp_path, settings, named):
    mine = half(tmp_path / "mine.db", "one", LOOP, **settings)
    with pytest.raises(InputError, match=named):
        send(half(tmp_path / "theirs.db", "two", LOOP, cost=3.0), "test", mine)


def test_a_cell_budget_that_no_result_reached_may_differ(tmp_path):
    mine = half(tmp_path / "mine.db", "one", cell_budget_usd=2)
    assert send(half(tmp_path / "theirs.db", "two"), "test", mine).results == 2
    assert reproduced(mine)["cell_budget_usd"] == 2


def test_the_loop_settings_come_from_the_half_that_ran_loops(tmp_path):
    mine = half(tmp_path / "mine.db", "one", judge_loop={"runs_dir": "mine"})
    send(half(tmp_path / "theirs.db", "two", LOOP, judge_loop={"max_rounds": 2, "runs_dir": "theirs"}), "test", mine)
    assert reproduced(mine)["judge_loop"] == {"max_rounds": 2, "runs_dir": "mine"}


def test_your_budget_and_sandbox_stay_even_if_you_have_no_result(tmp_path):
    mine = half(tmp_path / "mine.db", "one", cost=None, budget_usd=5, sandbox="bubblewrap")
    send(half(tmp_path / "theirs.db", "two", sandbox="local", agent_timeout_seconds=50), "test", mine)
    joined = reproduced(mine)
    assert (joined["budget_usd"], joined["sandbox"], joined["agent_timeout_seconds"]) == (5, "bubblewrap", 50)


def test_parts_joined_in_a_third_database_resume_there(tmp_path):
    team = tmp_path / "team.db"
    (notice,) = send(half(tmp_path / "mine.db", "one", cost=None), "test", team).notices
    assert f"write `results_db: {team}`" in notice
    (notice,) = send(half(tmp_path / "theirs.db", "two"), "test", team).notices
    assert "use a run file that names both parts" in notice
    assert reproduced(team)["results_db"] == str(team)


def test_a_relative_path_to_your_own_database_stays(tmp_path):
    mine = half(tmp_path / "mine.db", "one", results_db="mine.db")
    send(half(tmp_path / "theirs.db", "two"), "test", mine)
    assert reproduced(mine)["results_db"] == "mine.db"


def test_an_entry_that_only_their_results_rest_on_is_theirs(tmp_path):
    mine, theirs = (
        half(tmp_path / f"{who}.db", who, cost=cost, harnesses=[{"name": "elm", "adapter": "command", "version": who}])
        for who, cost in (("mine", None), ("theirs", 1.0))
    )
    send(theirs, "test", mine)
    assert [entry["version"] for entry in reproduced(mine)["harnesses"]] == ["theirs"]


def test_a_database_that_cannot_be_written_is_named(tmp_path):
    theirs = half(tmp_path / "theirs.db", "two")
    with pytest.raises(InputError, match=r"theirs\.db/team\.db: is not in a folder that can be written"):
        send(theirs, "test", theirs / "team.db")
