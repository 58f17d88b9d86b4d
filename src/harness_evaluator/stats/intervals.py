"""95% intervals from one value per task. docs/statistics.md gives the method and its measured coverage."""

import math

import numpy as np

from harness_evaluator.stats.distributions import t_quantile
from harness_evaluator.stats.records import ALPHA, Estimate
from harness_evaluator.stats.samples import Floats

Z = 1.959963984540054
PRIOR_WEIGHT = 0.5
"""Added to both sums of squares in `rate`. With few tasks, it pulls the effective sample size toward their number."""
RESAMPLES = 1000


def rate(task_rates: Floats, results: int) -> Estimate:
    """Wilson's interval on the effective sample size, which lies between the number of tasks and of results."""
    tasks, mean = len(task_rates), float(task_rates.mean())
    seen = float(((task_rates - mean) ** 2).sum())
    if_alike = (tasks - 1) * mean * (1 - mean)
    size = min(max(tasks * (if_alike + PRIOR_WEIGHT) / (seen + PRIOR_WEIGHT), tasks), results)
    centre = mean + Z**2 / (2 * size)
    margin = Z * math.sqrt(mean * (1 - mean) / size + (Z / (2 * size)) ** 2)
    low, high = ((centre + side * margin) / (1 + Z**2 / size) for side in (-1, 1))
    return Estimate(mean, low if mean > 0 else 0.0, high if mean < 1 else 1.0)


def amount(task_means: Floats) -> Estimate | None:
    """The mean of a skewed, positive figure such as cost, with Student's interval on the log scale."""
    known = task_means[~np.isnan(task_means)]
    if not len(known):
        return None
    mean = float(known.mean())
    if len(known) < 2 or mean <= 0:
        return Estimate(mean)
    error = float(known.std(ddof=1)) / math.sqrt(len(known)) / mean
    margin = t_quantile(1 - ALPHA / 2, len(known) - 1) * error
    # A few tasks tend to miss the rare expensive one. This is the first-order allowance for a log-normal's skew.
    skew = (Z**2 + 1) / 2 * error**2
    return Estimate(mean, mean * math.exp(-margin), mean * math.exp(margin + skew))


def per_pass(costs: Floats, task_rates: Floats, pass_rate: Estimate) -> Estimate | None:
    """Cost over pass rate. The two intervals are combined on the log scale, allowing for their correlation."""
    cost = amount(costs)
    if cost is None or not pass_rate.value:
        return None
    value = cost.value / pass_rate.value
    if not (cost.ci_low and cost.ci_high and pass_rate.ci_low and pass_rate.ci_high):
        return Estimate(value)
    known = ~np.isnan(costs)
    varies = min(costs[known].std(), task_rates[known].std()) > 1e-12
    correlation = float(np.corrcoef(costs[known], task_rates[known])[0, 1]) if varies else 0.0

    def margin(cost_bound: float, rate_bound: float) -> float:
        x, y = abs(math.log(cost_bound / cost.value)), abs(math.log(rate_bound / pass_rate.value))
        return math.sqrt(max(x * x + y * y - 2 * correlation * x * y, 0))

    down, up = margin(cost.ci_low, pass_rate.ci_high), margin(cost.ci_high, pass_rate.ci_low)
    return Estimate(value, value * math.exp(-down), value * math.exp(up))


def bootstrap(task_means: Floats, seed: int) -> Estimate:
    """The percentile bootstrap over tasks."""
    mean, tasks = float(task_means.mean()), len(task_means)
    if np.ptp(task_means) < 1e-12:  # every resample is the same, and a zero-width interval would claim certainty
        return Estimate(mean)
    generator = np.random.default_rng(seed)
    size = 50 if tasks > 1000 else RESAMPLES  # to bound the memory
    batches = [task_means[generator.integers(tasks, size=(size, tasks))].mean(axis=1) for _ in range(RESAMPLES // size)]
    low, high = np.quantile(np.concatenate(batches), [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(mean, float(low), float(high))
