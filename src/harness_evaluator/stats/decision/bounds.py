"""When a run looks at its results, and how strong the evidence must be at each look."""

import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Self

import numpy as np

from harness_evaluator.config.run import DEFAULT_MARGIN
from harness_evaluator.stats.distributions import t_quantile
from harness_evaluator.stats.records import ALPHA
from harness_evaluator.stats.samples import Floats

MOST_LOOKS = 20
TASKS_BETWEEN_LOOKS = 5
FIRST_LOOK = 10
"""A run does not stop on fewer tasks, however clear they look. They say too little of costs and of a library."""
SHAPE = 0.465
"""Of Wang and Tsiatis's bounds. At 0 they are O'Brien and Fleming's, and at 0.5 Pocock's, which stop soonest."""
LEVEL = 0.078
"""One-sided, over all looks. In a small run, the added disagreements bring the real error down to about 5%."""
GROWTH = 0.75
"""How fast the level is split between the arms as a run grows. Set by the simulations in docs/decision-method.md."""
BOUND_STEPS = 1024
"""A bound is rounded up to so many steps in a standard error, so that rounding errors do not move it."""


def look_schedule(planned_tasks: int) -> list[int]:
    """The number of tasks at each look."""
    steps = _steps(planned_tasks)
    sizes = (math.ceil(planned_tasks * step / steps) for step in range(1, steps + 1))
    return [tasks for tasks in sizes if tasks >= min(FIRST_LOOK, planned_tasks)]


def _steps(planned_tasks: int) -> int:
    return min(max(planned_tasks // TASKS_BETWEEN_LOOKS, 1), MOST_LOOKS)


@dataclass(frozen=True, slots=True)
class Bounds:
    planned_tasks: int
    arms: int
    margin: float
    stops_early: bool
    """Whether the run looks many times, or only at its end."""
    strict: bool = False
    """Whether the error is split in full between the arms that could be chosen wrongly."""

    @property
    def schedule(self) -> list[int]:
        return look_schedule(self.planned_tasks) if self.stops_early else [self.planned_tasks]

    @property
    def level(self) -> float:
        """Each arm is one more chance of a wrong choice, in a run that is large enough to beat all the rest."""
        rivals = max(self.arms - 1, 1)
        if not self.stops_early:
            return ALPHA / (rivals if self.strict else math.sqrt(rivals))
        size = self.planned_tasks * max(self.margin, DEFAULT_MARGIN) ** 2
        level = LEVEL / min(max(size**GROWTH, 1), self.arms)
        return min(level, ALPHA / rivals) if self.strict else level

    def for_at_least(self, tasks: int) -> Self:
        return replace(self, planned_tasks=max(tasks, self.planned_tasks))

    def errors_needed(self, tasks: Floats) -> Floats:
        """How many standard errors make a gap sure after each number of tasks."""
        counts = tasks.ravel().tolist()
        needed = {count: _errors_needed(self, count) for count in set(counts)}
        return np.array([needed[count] for count in counts]).reshape(tasks.shape)


@lru_cache(maxsize=4096)
def _errors_needed(bounds: Bounds, tasks: float) -> float:
    if tasks < 2:
        return math.inf
    looks = _steps(bounds.planned_tasks) if bounds.stops_early else 1
    normal = _last_bound(looks, bounds.level) * min(tasks / bounds.planned_tasks, 1) ** (SHAPE - 0.5)
    return -t_quantile(NormalDist().cdf(-normal), tasks - 1)


@cache
def _last_bound(looks: int, level: float) -> float:
    """By the secant method on the normal quantile of the crossing chance, which is nearly a straight line."""
    target = -NormalDist().inv_cdf(level)

    def shortfall(bound: float) -> float:
        return target + NormalDist().inv_cdf(_crossing_chance(looks, bound))

    bound = target
    step = missing = shortfall(bound)
    while abs(step) > 1e-4:
        bound += step
        before, missing = missing, shortfall(bound)
        step *= missing / (before - missing)
    return math.ceil((bound + step) * BOUND_STEPS) / BOUND_STEPS


def _crossing_chance(looks: int, last_bound: float) -> float:
    """That a random walk with one standard normal step for each look ever passes the bounds."""
    places, chances, crossed = np.zeros(1), np.ones(1), 0.0
    for look in range(1, looks + 1):
        bound = last_bound * (look / looks) ** SHAPE * math.sqrt(looks)
        crossed += float(chances @ _normal_below(places - bound))
        edges = np.linspace(-4 * math.sqrt(look), bound, 161)
        chances = chances @ np.diff(_normal_below(edges - places[:, None]))
        places = (edges[1:] + edges[:-1]) / 2
    return crossed


def _normal_below(values: Floats) -> Floats:
    """The normal distribution function, to seven decimals. numpy has none."""
    return np.asarray(np.interp(values, *_normal_table()))


@cache
def _normal_table() -> tuple[Floats, Floats]:
    places = np.linspace(-7, 7, 14_001)
    return places, np.array([math.erfc(-place / math.sqrt(2)) / 2 for place in places.tolist()])
