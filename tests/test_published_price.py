"""The constants behind the dry run, recomputed from published results, and how often its ranges hold for them.

The results are not ours to ship, so these tests skip without them.
`python -m tests.test_published_price` prints the figures in docs/price-method.md.
"""

import csv
import gzip
import math
from collections import defaultdict
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from harness_evaluator.config import ModelSpec
from harness_evaluator.orchestrator import estimates
from harness_evaluator.orchestrator.estimates import Range
from harness_evaluator.orchestrator.pilot import PILOT_TASKS
from harness_evaluator.stats import power
from harness_evaluator.stats.distributions import t_quantile, t_test

RESULTS = Path(__file__).parents[2] / "shared" / "results"
if not RESULTS.is_dir():
    pytest.skip("no published results beside the checkout", allow_module_level=True)
SWE, SWT, TERMINAL = "swe-bench", "swt-bench", "terminal-bench"
CLOSE = 0.1
"""Arms that are further apart in pass rate vary more, but need no test to tell them apart."""
LIST_PRICES = {  # input, output, cache read and cache write, as genai-prices lists them
    "claude-opus-4-6": (5, 25, 0.5, 6.25),
    "claude-opus-4-7": (5, 25, 0.5, 6.25),
    "claude-sonnet-4-5": (3, 15, 0.3, 3.75),
    "gemini-3-flash": (0.5, 3, 0.05, 0.5),
    "gemini-3.1-pro": (2, 12, 0.2, 2),
    "gpt-5.4": (2.5, 15, 0.25, 2.5),
    "gpt-5.5": (5, 30, 0.5, 5),
}


@cache
def published(suite, column):
    """By arm, an array of tasks by repeats. What is missing is NaN."""
    name = "repeats.csv.gz" if suite == TERMINAL else "costs.csv.gz"
    values = defaultdict(lambda: defaultdict(list))
    with gzip.open(RESULTS / name, "rt") as file:
        for row in csv.DictReader(file):
            if row[column] and (suite == TERMINAL or row["task_id"].startswith(suite)):
                values[row["arm"]][row["task_id"]].append(float(row[column]))
    tasks, repeats = sorted(set().union(*values.values())), 5 if suite == TERMINAL else 1
    padded = {arm: [(found[task] + [np.nan] * repeats)[:repeats] for task in tasks] for arm, found in values.items()}
    return {arm: np.array(rows) for arm, rows in padded.items()}


def pass_differences(suite, repeats):
    """For each close pair of arms, the difference on each task."""
    pairs = combinations(published(suite, "passed").values(), 2)
    close = [(a - b)[:, :repeats].mean(axis=1) for a, b in pairs if abs(np.nanmean(a) - np.nanmean(b)) < CLOSE]
    return [each[~np.isnan(each)] for each in close]


def cost_differences(suite):
    logs = [np.log(a / b)[:, 0] for a, b in combinations(published(suite, "cost_usd").values(), 2)]
    return [each[~np.isnan(each)] for each in logs]


def variance(differences):
    return np.mean([each.var(ddof=1) for each in differences])


def pass_variances():
    """One attempt's variance is the mean of the three suites. The one with repeats says how it divides."""
    attempt = np.mean([variance(pass_differences(suite, 1)) / 2 for suite in (SWE, SWT, TERMINAL)])
    between_repeats = np.nanmean([arm.var(axis=1, ddof=1) for arm in published(TERMINAL, "passed").values()])
    share = between_repeats / (variance(pass_differences(TERMINAL, 1)) / 2)
    return attempt * share, attempt * (1 - share)


def cost_ratio_variance():
    return variance(cost_differences(SWE) + cost_differences(SWT))


def cases(tasks=32):
    """By name: the gap that is predicted, and real pairs' differences."""
    shapes = [(SWE, 1), (SWT, 1), (TERMINAL, 1), (TERMINAL, 5)]
    found = {
        f"pass, {suite} × {n}": (power.detectable_gap(tasks, n, 2), pass_differences(suite, n)) for suite, n in shapes
    }
    gap = math.log(power.detectable_cost_ratio(tasks, 2))
    return found | {f"cost, {suite}": (gap, cost_differences(suite)) for suite in (SWE, SWT)}


def predicted_over_real(gap, differences, tasks=32):
    error = math.sqrt(variance(differences) / tasks)
    return gap / (error * (t_quantile(0.975, tasks - 1) + t_quantile(0.8, tasks - 1)))


def found_share(gap, differences, tasks=32, runs=2000):
    """How often a paired test finds that gap, with the noise of a real pair."""
    random, found = np.random.default_rng(0), 0
    for pair in random.integers(len(differences), size=runs):
        drawn = random.choice(differences[pair], tasks) - differences[pair].mean() + gap
        error = math.sqrt(max(drawn.var(ddof=1), 1e-9) / tasks)
        found += t_test(drawn.mean() / error, tasks - 1) < 0.05
    return found / runs


def arm_costs():
    """Each arm on each suite: its model, and its cost on each task."""
    found = [(arm, costs) for suite in (SWE, SWT) for arm, costs in published(suite, "cost_usd").items()]
    return [(arm.partition("/")[2], costs[~np.isnan(costs)]) for arm, costs in found]


def log_errors():
    """Each arm's model, and how far its true mean is from the typical task at that model's price."""
    errors = []
    for name, costs in arm_costs():
        price = dict(zip(("input", "output", "cache_read", "cache_write"), LIST_PRICES[name], strict=True))
        typical = estimates.list_price(ModelSpec(name=name, provider="openai", price=price), estimates.TYPICAL_TASK)
        errors.append((name, math.log(costs.mean() / typical)))
    return errors


def held_with_its_model_left_out():
    errors, held = log_errors(), []
    for name, error in errors:
        others = [other for model, other in errors if model != name]
        fitted = Range.around(math.exp(np.mean(others)), np.var(others, ddof=1))
        held.append((name, fitted.low <= math.exp(error) <= fitted.high))
    return held


def task_variance():
    return np.median([costs.var() / costs.mean() ** 2 for _, costs in arm_costs()])


def replay_pilots(piloted, arms, tasks=100, runs=400):
    """Random arms on random tasks of one suite: the rest of the run, against what its first tasks project."""
    suites = [np.hstack(list(published(suite, "cost_usd").values())) for suite in (SWE, SWT)]
    suites = [costs[~np.isnan(costs).any(axis=1)] for costs in suites]
    random, outcomes = np.random.default_rng(0), []
    for run in range(runs):
        drawn = random.permutation(random.permutation(suites[run % 2])[:tasks].T)[:arms]
        ranges = [estimates.from_results(dict(enumerate(arm[:piloted])), range(piloted, tasks)) for arm in drawn]
        total, truth = sum((each for arm in ranges for each in arm.values()), Range()), drawn[:, piloted:].sum()
        outcomes.append(
            (total.low <= truth <= total.high, truth > total.high, total.high / total.likely, total.likely / truth)
        )
    held, above, width, ratio = np.array(outcomes).T
    return {"held": held.mean(), "above": above.mean(), "width": np.median(width), "error": np.median(abs(ratio - 1))}


def test_the_assumed_variances_are_the_published_ones():
    assumed = (power.REPEAT_VARIANCE, power.INTERACTION_VARIANCE, power.COST_RATIO_VARIANCE)
    assert assumed == pytest.approx((*pass_variances(), cost_ratio_variance()), rel=0.02)


def test_the_predicted_gap_agrees_with_real_pairs():
    ratios = [predicted_over_real(*case) for case in cases().values()]
    assert min(ratios) > 0.85 and max(ratios) < 1.25 and np.mean(ratios) == pytest.approx(1, abs=0.05)
    assert np.mean([found_share(*case, runs=300) for case in cases().values()]) == pytest.approx(0.8, abs=0.05)


def test_the_typical_task_and_its_spread_fit_the_published_costs():
    errors = [error for _, error in log_errors()]
    assert np.mean(errors) == pytest.approx(0, abs=0.02)
    assumed = (estimates.ARM_VARIANCE, estimates.TASK_VARIANCE)
    assert assumed == pytest.approx((np.var(errors, ddof=1), task_variance()), rel=0.02)


def test_the_range_from_list_prices_holds_for_most_models_that_it_was_not_fitted_to():
    assert np.mean([held for _, held in held_with_its_model_left_out()]) >= 0.75


def test_a_pilots_range_holds_nine_times_in_ten():
    figures = replay_pilots(PILOT_TASKS, arms=2)
    assert figures["held"] >= 0.89 and figures["width"] < 2


if __name__ == "__main__":
    print("variances", *pass_variances(), cost_ratio_variance())
    for name, case in cases().items():
        print(f"{name}: {len(case[1])} pairs, {predicted_over_real(*case):.2f}×, found {found_share(*case):.0%}")
    errors, held = [error for _, error in log_errors()], held_with_its_model_left_out()
    print("typical task", math.exp(np.mean(errors)), np.var(errors, ddof=1), task_variance())
    print(f"{len(held)} arms; outside the range:", [name for name, inside in held if not inside])
    for piloted, arms in [(1, 2), (3, 2), (5, 1), (5, 2), (5, 5), (8, 2), (12, 2)]:
        figures = replay_pilots(piloted, arms, runs=2000)
        print(f"{piloted} tasks, {arms} arms:", {name: f"{figure:.2f}" for name, figure in figures.items()})
