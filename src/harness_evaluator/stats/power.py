"""What a matrix can show, before it runs. The variances are those of published results: see docs/price-method.md."""

import math

from harness_evaluator.stats.paired import smallest_detectable
from harness_evaluator.stats.records import ALPHA

REPEAT_VARIANCE = 0.064
"""Of passing, between one arm's repeats of a task."""
INTERACTION_VARIANCE = 0.027
"""Of an arm's affinity with a task, which repeats do not average out."""
COST_RATIO_VARIANCE = 0.44
"""Of the log of the ratio between two arms' costs on a task."""


def detectable_gap(tasks: int, repeats: int, harnesses: int) -> float | None:
    """The smallest gap in pass rate (0 to 1) that a matrix would find four times in five; None if it can find none.

    `harnesses` counts the arms that are compared, whatever their models.
    """
    if tasks < 2 or harnesses < 2 or repeats < 1:
        return None
    variance = max(2 * (REPEAT_VARIANCE / repeats + INTERACTION_VARIANCE), 1 / repeats / (tasks - 1))
    gap = smallest_detectable(variance, tasks, ALPHA / math.comb(harnesses, 2))
    return gap if gap <= 1 else None


def detectable_cost_ratio(tasks: int, arms: int) -> float | None:
    """The same for the ratio of two arms' costs, up to tenfold. No published cost has repeats, so they earn nothing."""
    if tasks < 2 or arms < 2:
        return None
    gap = smallest_detectable(COST_RATIO_VARIANCE, tasks, ALPHA / math.comb(arms, 2))
    return math.exp(gap) if gap <= math.log(10) else None
