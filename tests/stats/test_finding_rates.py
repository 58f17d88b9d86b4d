"""Each arm's rates of findings, and their comparisons.

`python -m tests.stats.test_finding_rates` prints the figures in docs/findings-accuracy.md, from 2,000 runs each.
"""

from itertools import compress, product

import numpy as np
import pytest

from harness_evaluator.records import CellFindings, Finding, FindingKind, Row, Status, ToolTally
from harness_evaluator.reporting import findings as shown
from harness_evaluator.stats.finding_rates import finding_rates

KINDS = FIRST, SECOND, *_ = tuple(FindingKind)
SHAPES = [(2, 8, 5), (2, 20, 1), (2, 50, 3), (2, 200, 1), (5, 20, 5), (5, 50, 3)]
"""Arms, tasks and repeats."""


def result(harness, task, *found, judged=KINDS, repeat=0, tools=(), track="swe", model="m"):
    cell_id = f"{harness}/{model}/{track}/{task}/{repeat}"
    row = Row(cell_id, "run", harness, model, None, str(task), track, repeat, Status.COMPLETED)
    return row, CellFindings(tuple(Finding(kind, "") for kind in found), tuple(judged), tools)


def tracks(results):
    return finding_rates([row for row, _ in results], [(row.cell_id, found) for row, found in results])


def test_tasks_weigh_the_same_and_unknown_is_not_zero():
    repeated = [result("a", "one", FIRST, FIRST, judged=[FIRST], repeat=repeat) for repeat in range(3)]
    others = [result("a", "two", judged=[FIRST]), result("a", "three", judged=()), result("b", "one", judged=())]
    (track,) = tracks([*repeated, *others])
    a, b = track.arms
    assert (a.rates[FIRST].rate.value, a.rates[FIRST].found, a.rates[FIRST].judged, a.results) == (0.5, 3, 4, 5)
    assert (a.rates[SECOND], b.rates[FIRST], track.comparisons) == (None, None, ())
    assert [column.value(0).text for column in shown.rates(track).columns] == [FIRST.label, "50%", "–"]
    assert shown.left_out(track)[0].startswith(f"Could not be judged: {SECOND.label.lower()}")


def test_only_a_clear_gap_on_shared_tasks_gets_a_sentence():
    careful = [result("careful", task, *[SECOND] * (task < 2)) for task in range(12)]
    hasty = [result("hasty", task, *[FIRST] * (0 < task < 12)) for task in range(40)]
    (track,) = tracks([*careful, *hasty])
    assert track.verdict == (f"{FIRST.label}: more often for hasty than for careful, by 92 points.",)
    clear, unclear = track.comparisons
    assert (clear.tasks, clear.ci_high < 0, unclear.ci_low < 0 < unclear.ci_high) == (12, True, True)
    assert [column.value(0).strong for column in shown.pairs(track).columns[1:]] == [True, False]


def test_models_are_compared_but_tracks_never_mix():
    cells = [result("h", task, *[FIRST] * (model == "x"), model=model) for task in range(12) for model in "xy"]
    loop, swe = tracks([*cells, result("h", 0, model="x", track="judge_loop")])
    assert swe.verdict == (f"{FIRST.label}: more often for h with x than for h with y, by 100 points.",)
    assert shown.verdict(loop) == ["No findings in 1 result."]


def test_many_clear_gaps_make_few_sentences():
    cells = [result(f"h{arm}", task, *[FIRST] * (arm > 1 or task < arm * 15)) for arm in range(8) for task in range(30)]
    *named, rest = tracks(cells)[0].verdict
    assert len(named) == 3 and named[0].endswith("for h2 than for h0 and h1, by 50 to 100 points.")
    assert "also more often for h5, h6, h7 and h1 than" in rest


def test_failures_add_up_by_tool():
    tools = (ToolTally("read", 9, 0), ToolTally("bash", 5, 1), ToolTally("edit", 2, 2))
    (track,) = tracks([result("a", task, FIRST, tools=tools) for task in range(2)])
    assert track.arms[0].failed_tools == (ToolTally("edit", 4, 4), ToolTally("bash", 10, 2))


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        ([], "There are no results yet."),
        ([result("a", 1), result("b", 1)], "No findings in 2 results."),
        ([result("a", 1, judged=KINDS[1:])], f"No findings in 1 result. Could not be judged: {FIRST.label.lower()}."),
        ([result("a", 1, judged=())], "No result has the calls or the diff that findings are read from."),
    ],
)
def test_a_run_with_no_findings_gets_one_line(cells, line):
    assert shown.nothing_found(tracks(cells)) == line


def false_gaps(arms, tasks, repeats, runs):
    """The share of runs of equal arms that get any sentence.

    Kinds go from rare to common. Tasks differ, each suits some arms better, and a fifth of the evidence is missing.
    """
    random, mistakes, odds = np.random.default_rng([arms, tasks, repeats]), 0, np.linspace(-3, 1, len(KINDS))
    for _ in range(runs):
        by_task = odds + random.normal(0, 1.5, (tasks, 1, 1, len(KINDS)))
        chance = 1 / (1 + np.exp(-by_task - random.normal(0, 1, (tasks, arms, 1, len(KINDS)))))
        draws = random.random((2, tasks, arms, repeats, len(KINDS)))
        judged = draws[0] < 0.8
        found, judged, cells = (judged & (draws[1] < chance)).tolist(), judged.tolist(), []
        for task, arm, repeat in product(range(tasks), range(arms), range(repeats)):
            has, known = (list(compress(KINDS, flags[task][arm][repeat])) for flags in (found, judged))
            cells.append(result(f"h{arm}", task, *has, judged=known, repeat=repeat))
        mistakes += bool(tracks(cells)[0].verdict)
    return mistakes / runs


def test_equal_arms_are_seldom_told_apart():
    assert false_gaps(3, 20, 1, runs=150) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_equal_arms_are_seldom_told_apart_in_a_run_of_any_shape(shape):
    assert false_gaps(*shape, runs=2000) <= 0.06


if __name__ == "__main__":
    for shape in SHAPES:
        print("{} arms, {} tasks, {} repeats:".format(*shape), f"{false_gaps(*shape, runs=2000):.1%}")
