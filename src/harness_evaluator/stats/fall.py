"""How far a pass rate may have fallen between two runs. docs/gate-method.md gives the method and its coverage."""

import math
from statistics import NormalDist

import numpy as np

from harness_evaluator.stats.distributions import beta_quantile
from harness_evaluator.stats.paired import POWER
from harness_evaluator.stats.records import ALPHA
from harness_evaluator.stats.samples import Floats

PRIOR_TASKS = 4
"""The weight of the assumed variance against the observed one, which says little while tasks are few."""


def fall_at_most(falls: Floats) -> float:
    """A one-sided 95% bound on the mean of `falls`, which holds each task's pass rate before less its rate now.

    A t interval collapses when a few tasks agree. So one task that fell all the way is added, the tasks get random
    (flat Dirichlet) weights, and the bound is a quantile of the weighted mean, from a beta with the same moments.
    """
    least = float(falls.min())
    if least == 1:
        return 1.0
    scaled = (np.append(falls, 1) - least) / (1 - least)
    mean, variance = float(scaled.mean()), float(scaled.var()) / (len(scaled) + 1)
    size = mean * (1 - mean) / variance - 1
    return max(least + (1 - least) * beta_quantile(1 - ALPHA, mean * size, (1 - mean) * size), 0.0)


def tasks_for_margin(falls: Floats, margin: float, assumed_variance: float) -> int | None:
    """About how many tasks would clear the margin four times in five, if nothing changed. None for a margin of 0.

    Where the runs had that many, it is how many would tell the observed fall from the margin, or else from no fall.
    """
    if not margin:
        return None
    tasks, fall = len(falls), float(falls.mean())
    variance = (tasks * float(falls.var()) + PRIOR_TASKS * assumed_variance) / (tasks - 1 + PRIOR_TASKS)
    needed = _tasks_within(margin, variance)
    if needed <= tasks:
        needed = _tasks_within(max(fall, margin - fall), variance)
    return max(needed, _next_round_number(tasks))


def _tasks_within(distance: float, variance: float) -> int:
    """`fall_at_most` in its normal approximation, with room for the luck of the draw."""
    sure, likely = map(NormalDist().inv_cdf, (1 - ALPHA, POWER))
    tasks = 2
    while (1 + sure * math.sqrt(tasks * variance + 1)) / (tasks + 1) + likely * math.sqrt(variance / tasks) > distance:
        tasks = _next_round_number(tasks)
    return tasks


def _next_round_number(number: int) -> int:
    """The next that has two significant digits."""
    step: int = 10 ** max(len(str(number)) - 2, 0)
    return (number // step + 1) * step
