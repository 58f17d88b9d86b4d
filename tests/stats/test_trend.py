"""A trend shows a change only where the arm changed."""

import pytest

from harness_evaluator.config import TaskTrack
from harness_evaluator.dashboard.history import in_order
from harness_evaluator.records import Arm
from harness_evaluator.reporting.trend import trend_charts
from harness_evaluator.stats import leaderboard
from harness_evaluator.stats.trend import read_results, trends
from harness_evaluator.store import Store
from tests.reporting.histories import ELM, TASKS, store_run


@pytest.fixture
def db(tmp_path):
    return tmp_path / "results.db"


def read(db, last=20):
    with Store.read(db) as store:
        return trends([read_results(store, run.name) for run in in_order(store)], last)


def steps(chart):
    return [(before.point.run, now.point.run) for before, now in chart.steps]


def test_on_the_same_tasks_a_point_is_the_runs_own_entry(db):
    store_run(db, "z-first", 0, ["t0", ("t1", 1)], repeats=2, cost={task: 1 + int(task[1]) for task in TASKS})
    store_run(db, "a-second", 1, repeats=2)
    first, second = read(db)[0].points
    with Store.read(db) as store:
        (entry,) = leaderboard(store.rows("z-first"))
    rate = first.pass_rate
    assert (rate.value, rate.ci_low, rate.ci_high, first.cost) == (13 / 16, entry.ci_low, entry.ci_high, entry.cost)
    assert (first.passes, second.previous_run, second.pass_rate_change, second.changes) == (13, "z-first", 3 / 16, ())


@pytest.mark.parametrize("how", [{"tasks": TASKS[2:]}, {"edited": TASKS[:2]}, {"pending": TASKS[:2]}])
def test_losing_the_hard_and_expensive_tasks_is_no_gain(db, how):
    store_run(db, "old", 0, TASKS[:2], cost=dict.fromkeys(TASKS, 0.5) | {"t0": 9})
    store_run(db, "new", 1, **how)
    old, new = read(db)[0].points
    assert (old.tasks, old.pass_rate.value, old.cost.value, new.pass_rate_change) == (6, 1, 0.5, 0)
    assert (old.own_tasks, old.own_pass_rate, new.changes) == (8, 0.75, ())


def test_a_trial_and_a_run_on_other_tasks_stand_apart(db):
    store_run(db, "other", 0, tasks=["x", "y"])
    store_run(db, "old", 1, TASKS[:4])
    store_run(db, "trial", 2, tasks=TASKS[:1])
    store_run(db, "new", 3, TASKS[:2])
    (trend,) = read(db)
    assert [(each.task_set, each.tasks, each.previous_run, each.pass_rate_change) for each in trend.points] == [
        (3, 2, None, None),
        (1, 8, "other", None),
        (2, 1, "old", None),
        (1, 8, "old", 0.25),
    ]
    assert [steps(chart) for chart in trend_charts(trend)] == [[("old", "new")]] * 2
    (latest,) = read(db, last=1)
    assert ([each.run for each in latest.points], latest.earlier_runs) == (["new"], 3)


def test_tracks_reviewers_and_scripted_runs_never_mix(db):
    reviewed = Arm("elm", "model-a", "model-b")
    store_run(db, "real", 0, arms=[ELM, reviewed])
    store_run(db, "rehearsal", 1, scripted=True)
    store_run(db, "open", 2, track=TaskTrack.OPEN_ENDED)
    store_run(db, "not-begun", 3, pending=TASKS)
    assert [(each.track, each.arm, each.scripted, [point.run for point in each.points]) for each in read(db)] == [
        ("open_ended", ELM, False, ["open"]),
        ("swe", ELM, False, ["real"]),
        ("swe", reviewed, False, ["real"]),
        ("swe", ELM, True, ["rehearsal"]),
    ]


def test_what_changed_behind_the_name_is_marked_once(db):
    settings = {}
    for day, change in enumerate([{}, {"version": "2.0"}, {"files": ["AGENTS.md"]}, {"served": "b"}, {"repeats": 2}]):
        settings |= change
        store_run(db, f"run-{day}", day, **settings)
    assert [list(map(str, point.changes)) for point in read(db)[0].points] == [
        [],
        ["Harness elm: version was 1.0, and is now 2.0."],
        ["Harness elm: files was unset, and is now AGENTS.md."],
        ["elm with model-a: served model was model-a-0101, and is now b."],
        [],
    ]


def test_an_unknown_cost_is_no_point_and_a_partial_one_is_on_no_line(db):
    for day, cost in enumerate([0.5, None, {"t0": 0.1}, 0.0, 0.5]):
        store_run(db, f"run-{day}", day, cost=cost)
    _, chart = trend_charts(read(db)[0])
    assert [mark.text for mark in chart.marks] == ["$0.500", "unknown", "≥$0.100", "$0.00", "$0.500"]
    assert (chart.marks[1].y, steps(chart)) == (None, [("run-3", "run-4")])
