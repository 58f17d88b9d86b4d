"""What a matrix can show, before it runs."""

import math

from harness_evaluator.stats.paired import smallest_detectable
from harness_evaluator.stats.records import ALPHA

REPEAT_VARIANCE, INTERACTION_VARIANCE = 0.15, 0.02
"""Variances assumed before a run: between repeats, and of the interaction of harness and task."""


def detectable_gap(tasks: int, repeats: int, harnesses: int) -> float | None:
    """The smallest gap in pass rate (0 to 1) that a matrix would find four times in five; None if it can find none."""
    if tasks < 2 or harnesses < 2 or repeats < 1:
        return None
    variance = max(2 * (REPEAT_VARIANCE / repeats + INTERACTION_VARIANCE), 1 / repeats / (tasks - 1))
    gap = smallest_detectable(variance, tasks, ALPHA / math.comb(harnesses, 2))
    return gap if gap <= 1 else None
