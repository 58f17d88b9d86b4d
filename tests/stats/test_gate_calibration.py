"""The gate's error rates, in seeded simulations and on published results.

`python -m tests.stats.test_gate_calibration` prints the figures in docs/gate-method.md, from 2,000 pairs of runs each.
"""

import csv
import gzip
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta, binom

from harness_evaluator.stats import compare_runs
from harness_evaluator.stats.fall import fall_at_most
from tests.stats.simulation import row, simulate, true_rate

PUBLISHED = Path(__file__).parents[3] / "shared" / "results"
SHAPES = [(1, 3), (3, 1), (8, 5), (20, 5), (50, 3), (200, 1)]
RUNS = 400
on_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="no published results beside the checkout")


def records(name):
    with gzip.open(PUBLISHED / name, "rt") as file:
        yield from csv.DictReader(file)


@cache
def published_passes():
    """By arm, task and repeat, for the arms that tried every task at least four times."""
    found = defaultdict(lambda: defaultdict(list))
    for record in records("repeats.csv.gz"):
        found[record["arm"]][record["task_id"]].append(int(record["passed"]))
    tasks = sorted({task for arm in found.values() for task in arm})
    whole = [arm for arm in found.values() if all(len(arm[task]) >= 4 for task in tasks)]
    return np.array([[arm[task][:4] for task in tasks] for arm in whole])


@cache
def published_costs():
    """For each arm that has costs, those of its SWE-bench or SWT-bench tasks."""
    found = defaultdict(dict)
    for record in records("costs.csv.gz"):
        if float(record["cost_usd"] or 0):
            found[record["arm"], record["task_id"].partition("/")[0]][record["task_id"]] = float(record["cost_usd"])
    return found


def simulated_coverage(tasks, repeats, runs):
    """The worst of no fall, a small one from a high rate, and a large one."""
    random, covered = np.random.default_rng(tasks), Counter()
    for skills in [(0.5, 0.5), (5, 3), (2, -2)]:
        truth = true_rate(skills[0]) - true_rate(skills[1])
        for _ in range(runs):
            logits = np.array(skills)[:, None] + random.normal(0, 2, tasks) + random.normal(0, 1, (2, tasks))
            before, now = random.binomial(repeats, 1 / (1 + np.exp(-logits))) / repeats
            covered[skills] += fall_at_most(before - now) >= truth
    return min(covered.values()) / runs


def published_coverage(tasks, repeats, runs):
    """Two random arms, of which the better is the baseline. The truth is their gap on the whole suite."""
    random, passes, covered = np.random.default_rng(tasks), published_passes(), 0
    for _ in range(runs):
        now, before = sorted(random.choice(passes, 2, replace=False), key=np.mean)
        drawn = random.integers(len(now), size=(tasks, 1))
        rates = [arm[drawn, random.integers(4, size=(tasks, repeats))].mean(axis=1) for arm in (before, now)]
        covered += fall_at_most(rates[0] - rates[1]) >= before.mean() - now.mean()
    return covered / runs


def unchanged_published(random, tasks, repeats):
    """An arm against itself: its repeats of each task are dealt at random between the two runs."""
    arm = random.choice(published_passes())
    drawn = random.permuted(random.choice(arm, tasks), axis=1)
    return [
        [
            row("a", f"t{task}", repeat, drawn[task, first + repeat])
            for task in range(tasks)
            for repeat in range(repeats)
        ]
        for first in (0, 2)
    ]


def false_alarms(tasks, repeats, runs):
    random, alarms = np.random.default_rng(tasks), 0
    for _ in range(runs):
        rows = simulate(random, {"before": 0.5, "after": 0.5}, tasks, repeats)
        alarms += bool(compare_runs(rows[: tasks * repeats], rows[tasks * repeats :]).regressions)
    return alarms / runs


def published_alarms(tasks, runs, dearer=lambda costs, typical: costs):
    """The passes are an unchanged arm's. For costs, two arms swap theirs on random tasks, which makes them equal."""
    random, costs, alarms = np.random.default_rng(tasks), published_costs(), 0
    pairs = [(costs[a], costs[b]) for a in costs for b in costs if a < b and a[1] == b[1]]
    for _ in range(runs):
        a, b = pairs[random.integers(len(pairs))]
        both = np.array([(a[task], b[task]) for task in a if task in b])
        drawn = random.permuted(random.choice(both / both.mean(axis=0), tasks), axis=1)
        sides = drawn[:, 0], dearer(drawn[:, 1], drawn.prod(axis=1))
        rows = unchanged_published(random, tasks, 2)
        for run, side in zip(rows, sides, strict=True):
            for result, cost in zip(run, side.repeat(2), strict=True):
                result.total_cost = cost
        alarms += bool(compare_runs(*rows).regressions)
    return alarms / runs


def all_dearer(costs, typical):
    return costs * 1.4


def dearest_third_doubles(costs, typical):
    return np.where(typical > np.quantile(typical, 2 / 3), costs * 2, costs)


def cleared_with_the_advised_tasks(margin, runs):
    """A gate of 10 tasks says how many would be enough. How often are they?"""
    random, cleared = np.random.default_rng(0), 0
    for _ in range(runs):
        state = random.bit_generator.state
        (arm,) = compare_runs(*unchanged_published(random, 10, 2), margin=margin).arms
        random.bit_generator.state = state  # the same arm again
        again = compare_runs(*unchanged_published(random, arm.tasks_for_margin or 10, 2), margin=margin)
        cleared += again.outcome == "no_regression"
    return cleared / runs


def typical_bound(tasks, repeats, runs):
    random = np.random.default_rng(tasks)
    changes = (compare_runs(*unchanged_published(random, tasks, repeats)) for _ in range(runs))
    return np.median([change.arms[0].fall_at_most for change in changes])


@pytest.mark.parametrize("tasks", [1, 3, 10, 40])
def test_where_tasks_either_hold_or_break_the_bound_is_the_exact_binomial_one(tasks):
    bounds = np.array([fall_at_most((np.arange(tasks) < broken) * 1.0) for broken in range(tasks + 1)])
    assert bounds == pytest.approx([*(beta.ppf(0.95, broken + 1, tasks - broken) for broken in range(tasks)), 1])
    for truth in np.linspace(0.01, 0.99, 99):
        assert binom.pmf(range(tasks + 1), tasks, truth)[bounds >= truth].sum() >= 0.95 - 1e-9


@pytest.mark.parametrize(("tasks", "repeats"), SHAPES)
@pytest.mark.parametrize("coverage", [simulated_coverage, pytest.param(published_coverage, marks=on_published)])
def test_the_bound_covers_the_true_fall(coverage, tasks, repeats):
    assert coverage(tasks, repeats, RUNS) >= 0.945


@pytest.mark.parametrize("shift", [-0.2, 0.0, 0.2])
def test_the_bound_covers_rare_collapses_among_small_changes(shift):
    random = np.random.default_rng(0)
    falls = np.where(random.random((2000, 25)) < 0.12, 1, shift + random.choice([-0.2, 0, 0.2], (2000, 25)))
    assert np.mean([fall_at_most(run) >= 0.12 + 0.88 * shift for run in falls]) >= 0.945


def test_with_many_tasks_the_bound_is_near_the_usual_one():
    falls = np.tile([-1.0, 0, 0, 0, 1], 400)
    assert fall_at_most(falls) == pytest.approx(1.645 * falls.std() / len(falls) ** 0.5, rel=0.05)


def test_an_unchanged_harness_seldom_fails_the_gate():
    assert false_alarms(8, 5, RUNS) <= 0.05


@on_published
def test_real_noise_seldom_fails_it_and_dear_tasks_that_double_often_do():
    assert published_alarms(20, RUNS) <= 0.05
    assert published_alarms(50, 100, dearest_third_doubles) >= 0.6


@on_published
def test_the_advised_number_of_tasks_is_about_enough():
    assert 0.65 <= cleared_with_the_advised_tasks(0.15, 100) <= 0.95


if __name__ == "__main__":
    for shape in SHAPES:
        measures = (simulated_coverage, published_coverage, false_alarms)
        print(shape, {measure.__name__: f"{measure(*shape, 5 * RUNS):.1%}" for measure in measures})
    for tasks in (8, 20, 50):
        changes = {"none": (), "all dearer": (all_dearer,), "dearest third doubles": (dearest_third_doubles,)}
        print(tasks, {name: f"{published_alarms(tasks, 5 * RUNS, *change):.1%}" for name, change in changes.items()})
    for repeats in (1, 2):
        print(repeats, {tasks: f"{typical_bound(tasks, repeats, 5 * RUNS):.0%}" for tasks in (3, 10, 20, 50, 100)})
    print(f"advised tasks clear a margin of 0.1: {cleared_with_the_advised_tasks(0.1, 5 * RUNS):.0%}")
