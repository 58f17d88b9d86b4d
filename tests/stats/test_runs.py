from dataclasses import asdict

import pytest

from harness_evaluator.errors import InputError
from harness_evaluator.stats import compare_runs
from tests.stats.simulation import grid, row

GOOD, BAD = [5, 5, 4, 5, 3, 5, 4, 5], [1, 2, 0, 3, 1, 0, 2, 1]


def test_each_harness_is_paired_with_itself():
    change = compare_runs(grid({"a": GOOD, "b": BAD, "old": BAD}), grid({"a": BAD, "b": GOOD}))
    assert [(pair.a, pair.b, round(pair.difference, 2)) for pair in change.comparisons] == [
        ("a", "a", -0.65),
        ("b", "b", 0.65),
    ]
    assert change.regressions == ("a (m, swe) passes less often than before (by 65 points).",)
    assert "b (m, swe) passes more often than before (by 65 points)." in change.verdict
    assert change.caveats == ("Not compared, as only the baseline has these results: old (m, swe).",)


def test_a_lone_harness_may_change_its_name():
    (pair,) = compare_runs(grid({"v1": GOOD}), grid({"v2": GOOD})).comparisons
    assert (pair.a, pair.b, pair.significant) == ("v2", "v1", False)


@pytest.mark.parametrize("new", [{"a": GOOD}, {"b": GOOD}])
def test_a_lone_arm_may_change_its_model_and_that_is_not_unfair(new):
    change = compare_runs(grid({"a": BAD}, served_model="m"), grid(new, model="n", served_model="n"))
    assert (change.arms[0].baseline_arm.model, change.arms[0].arm.model, change.caveats) == ("m", "n", ())


def test_one_of_two_harnesses_may_change_its_model():
    kept = grid({"a": GOOD}, model="kept")
    change = compare_runs(kept + grid({"b": GOOD}, model="old"), kept + grid({"b": BAD}, model="new"))
    assert change.regressions == ("b (new, swe) passes less often than before (by 65 points).",)


def test_arms_that_differ_only_in_model_or_reviewer_are_kept_apart():
    def run(*passes):
        arms = [{"model": "m"}, {"model": "n"}, {"model": "n", "reviewer": "r"}]
        return [cell for arm, each in zip(arms, passes, strict=True) for cell in grid({"a": each}, **arm)]

    change = compare_runs(run(BAD, GOOD, GOOD), run(BAD, GOOD, BAD))
    assert change.regressions == ("a (n reviewed by r, swe) passes less often than before (by 65 points).",)


@pytest.mark.parametrize(("field", "words"), [("total_cost", "costs 1.30× as much"), ("latency_ms", "1.30× as long")])
def test_cost_and_time_regress_past_the_tolerance(field, words):
    before, after = (grid({"a": GOOD}, **{field: value}) for value in (1.0, 1.3))
    assert words in compare_runs(before, after, fail_on="cost,time").regressions[0]
    assert compare_runs(before, after, fail_on="cost,time", tolerance=0.5).regressions == ()
    assert compare_runs(after, before, fail_on="cost,time").regressions == ()


def test_a_slower_time_is_reported_and_is_no_regression():
    change = compare_runs(*(grid({"a": GOOD}, latency_ms=value) for value in (1.0, 3.0)))
    assert (change.outcome, change.regressions) == ("no_regression", ())
    assert "a (m, swe) takes 3.0× as long as before. That is no regression" in change.verdict[-1]


def costing(costs):
    return [row("a", f"t{task}", total_cost=cost) for task, cost in enumerate(costs)]


def test_cost_is_gated_on_the_bill_and_not_on_the_typical_task():
    before = costing([0.1, 0.1, 5] * 10)
    dearer = compare_runs(before, costing([0.07, 0.07, 10] * 10))
    assert not dearer.comparisons[0].cost.significant
    assert dearer.regressions == ("a (m, swe) costs 1.9× as much as before ($3.38 against $1.73 a task).",)
    same_bill = compare_runs(before, costing([0.15, 0.15, 5.05] * 10))
    assert same_bill.comparisons[0].cost.significant
    assert same_bill.regressions == ()


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        ([1, 1], [None, None], "is unknown"),
        ([0, 0], [1, 1], "cost nothing before"),
        ([1], [3], "1 task cannot confirm"),
    ],
)
def test_a_cost_that_cannot_be_judged_is_said_to_be_so(before, now, words):
    assert words in compare_runs(costing(before), costing(now)).verdict[-1]


@pytest.mark.parametrize(("tasks", "repeats"), [(3, 1), (1, 3)])
def test_three_of_three_falling_to_none_never_reads_as_no_change(tasks, repeats):
    before, after = (grid({"a": [passes] * tasks}, repeats) for passes in (repeats, 0))
    change = compare_runs(before, after)
    assert change.headline.startswith("The pass rate fell by 100 points")
    assert "passed 0 of 3, against 3 of 3 before" in change.verdict[0]
    assert (change.arms[0].fall_at_most, len(change.arms[0].newly_failing)) == (1, tasks)
    assert compare_runs(before, after, margin=0.5).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("tasks", "bound", "outcome"), [(1, 95, "inconclusive"), (28, 11, "inconclusive"), (29, 10, "no_regression")]
)
def test_results_that_all_agree_clear_the_margin_only_when_they_are_many(tasks, bound, outcome):
    rows = grid({"a": [5] * tasks})
    change = compare_runs(rows, rows, margin=0.1)
    assert change.outcome == outcome
    assert f"cannot rule out a fall in pass rate of {bound} points" in change.verdict[1]
    assert ((change.arms[0].tasks_for_margin or 0) > tasks) == (outcome == "inconclusive")


def test_a_margin_of_zero_is_cleared_only_by_a_rise():
    same, better = (compare_runs(grid({"a": BAD * 3}), grid({"a": now * 3}), margin=0) for now in (BAD, GOOD))
    assert (same.outcome, same.arms[0].tasks_for_margin, better.outcome) == ("inconclusive", None, "no_regression")


@pytest.mark.parametrize("exit_class", ["retryable_kill", None])
@pytest.mark.parametrize("is_lost", [lambda cell: cell.repeat == 0, lambda cell: cell.task_id.endswith("0")])
def test_lost_results_leave_as_much_doubt_as_fails(exit_class, is_lost):
    def candidate(exit_class):
        return [asdict(cell) | ({"exit_class": exit_class} if is_lost(cell) else {}) for cell in before]

    before = grid({"a": [5] * 60})
    lost, failed = (compare_runs(before, candidate(each), margin=0.1) for each in (exit_class, "fail"))
    assert lost.arms[0].fall_at_most == pytest.approx(failed.arms[0].fall_at_most)
    assert (lost.outcome, lost.arms[0].tasks_for_margin) == ("inconclusive", None)
    assert "so resume the run" in lost.verdict[1]


def test_an_arm_that_can_no_longer_run_is_a_regression():
    before, unrun = grid({"a": [5] * 60, "b": [5] * 60}), {"status": "skipped", "exit_class": None}
    after = [asdict(cell) | (unrun if cell.harness == "b" else {}) for cell in before]
    assert compare_runs(before, after).regressions == ("b (m, swe) had results, and now has none.",)
    assert compare_runs(after, after).outcome == "no_regression"


def test_the_headline_vouches_for_no_cost_that_is_unknown():
    unpriced = [asdict(cell) | {"total_cost": None} for cell in grid({"a": [5] * 60})]
    headline = compare_runs(unpriced, unpriced).headline
    assert headline.startswith("No clear regression in pass rate,") and headline.endswith("No cost could be compared.")


def test_what_was_not_needed_is_not_lost():
    before, unrun = grid({"a": [5] * 60, "b": [5] * 60}), {"status": "not_needed", "exit_class": None}
    after = [asdict(cell) | (unrun if index >= 200 else {}) for index, cell in enumerate(before)]
    change = compare_runs(before, after, margin=0.1)
    assert (change.outcome, [(arm.tasks, arm.lost) for arm in change.arms]) == ("no_regression", [(40, 0)])
    assert change.caveats == ("Not compared, as only the baseline has these results: b (m, swe).",)


@pytest.mark.parametrize("options", [{"margin": 10}, {"margin": float("nan")}, {"fail_on": ["speed"]}, {"fail_on": []}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        compare_runs(grid({"a": GOOD}), grid({"a": GOOD}), **options)


@pytest.mark.parametrize("exit_class", ["non_retryable_kill", None])
def test_a_harness_that_no_longer_gives_results_has_regressed(exit_class):
    change = compare_runs(grid({"a": GOOD}), grid({"a": GOOD}, exit_class=exit_class))
    assert change.regressions == ("a (m, swe) had results, and now has none.",)
    assert change.arms[0].fall_at_most > 0.9


def test_different_effort_is_flagged():
    change = compare_runs(grid({"a": GOOD}, effort="low"), grid({"a": GOOD}, effort="high"))
    assert "(high for a now; low for a before)" in change.caveats[0]


def test_runs_with_nothing_in_common_are_refused():
    with pytest.raises(InputError, match="cannot be compared"):
        compare_runs(grid({"a": GOOD}), grid({"a": GOOD}, track="open_ended"))
