"""Seeded simulations: intervals cover the truth, and equal harnesses are seldom called different.

`python -m tests.stats.test_calibration` prints the figures in docs/statistics.md, from 2,000 runs each.
"""

from collections import Counter

import numpy as np
import pytest

from harness_evaluator.stats import analyze_results, compare, leaderboard
from tests.stats.simulation import simulate, true_rate

SHAPES = [(8, 5), (20, 5), (50, 3)]
SKILLS = {f"{true_rate(skill):.0%}": skill for skill in (-1.5, 0, 1.5, 3.5)}
TRUTHS = {name: true_rate(skill) for name, skill in SKILLS.items()}
RUNS = 400


def covers(estimate, truth):
    return estimate.ci_low <= truth <= estimate.ci_high


def coverage(tasks, repeats, runs):
    random, hits = np.random.default_rng(tasks), Counter()
    for _ in range(runs):
        for entry in leaderboard(simulate(random, SKILLS, tasks, repeats)):
            truth = TRUTHS[entry.harness]
            hits[f"pass rate of {entry.harness}"] += covers(entry, truth)
            hits["cost"] += covers(entry.cost, 1) / len(SKILLS)
            hits["cost per pass"] += bool(entry.passes and covers(entry.cost_per_pass, 1 / truth)) / len(SKILLS)
    return {key: count / runs for key, count in hits.items()}


def false_differences(tasks, repeats, runs, harnesses="ab"):
    random, calls = np.random.default_rng(tasks), Counter()
    for _ in range(runs):
        pairs = compare(simulate(random, dict.fromkeys(harnesses, 0.5), tasks, repeats))
        calls["pass rate"] += any(pair.significant for pair in pairs)
        calls["cost"] += any(pair.cost.significant for pair in pairs)
    return {key: count / runs for key, count in calls.items()}


def among_five(tasks, repeats, runs):
    return false_differences(tasks, repeats, runs, "abcde")


def false_coefficients(tasks, repeats, runs):
    """A fit that fails counts as a mistake too."""
    random, mistakes = np.random.default_rng(tasks), 0
    for _ in range(runs):
        model = analyze_results(simulate(random, {"a": 0.5, "b": 0.5}, tasks, repeats))[0].mixed_model
        mistakes += not model or not model.converged or model.coefficients[1].p_value < 0.05
    return {"mixed model": mistakes / runs}


@pytest.mark.parametrize(("tasks", "repeats"), SHAPES)
def test_intervals_cover_the_truth(tasks, repeats):
    covered = coverage(tasks, repeats, RUNS)
    assert min(covered.values()) >= 0.93, covered
    assert covered["pass rate of 50%"] < 0.99, "and are not needlessly wide"


@pytest.mark.parametrize(("tasks", "repeats"), SHAPES)
@pytest.mark.parametrize(("measure", "runs"), [(false_differences, RUNS), (false_coefficients, 150)])
def test_equal_harnesses_are_seldom_called_different(tasks, repeats, measure, runs):
    called = measure(tasks, repeats, runs)
    assert max(called.values()) <= 0.07, called


def test_nor_is_any_pair_among_five():
    assert max(among_five(20, 5, 100).values()) <= 0.07


if __name__ == "__main__":
    for shape in SHAPES:
        for measure in (coverage, false_differences, among_five, false_coefficients):
            print(shape, measure.__name__, {key: f"{share:.1%}" for key, share in measure(*shape, 5 * RUNS).items()})
