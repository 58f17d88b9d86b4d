"""Which arm to prefer by what the results show so far, sure or not."""

from collections.abc import Sequence

import numpy as np

from harness_evaluator.stats.decision.scores import Scores, share
from harness_evaluator.stats.samples import Floats

SAME_COST = 1.1
"""An arm that costs up to this multiple of another's counts as no more expensive."""


def by_preference(scores: Scores, arms: Sequence[int], tasks: int, margin: float) -> list[int]:
    """Over the first `tasks`. Arms that passed nothing come last, and those with no result after them."""
    lines = list(arms)
    coverage = (scores.results[lines, :tasks] > 0).sum(axis=1)
    own_rate, usual_rate = _against_the_field(scores.pass_rates[lines, :tasks])
    own_cost, usual_cost = _against_the_field(scores.costs[lines, :tasks])
    # An arm with few results can be preferred for passing more often, but not for looking cheap.
    counts = scores.cost_is_known(tasks)[lines] & (2 * coverage >= coverage.max())
    rates = dict(zip(arms, np.round(np.nan_to_num(own_rate - usual_rate), 9).tolist(), strict=True))
    costs = dict(zip(arms, np.where(counts, np.nan_to_num(share(own_cost, usual_cost)), np.inf).tolist(), strict=True))
    left, order = [arm for arm in arms if scores.passes[arm, :tasks].any()], []
    while left:
        order.append(_preferred(left, rates, costs, margin))
        left.remove(order[-1])
    return order + sorted(set(arms) - set(order), key=lambda arm: (not scores.results[arm, :tasks].any(), arm))


def _against_the_field(values: Floats) -> tuple[Floats, Floats]:
    """Each arm's mean, and that of all arms, over the tasks that it shares with some other. So gaps favour no arm."""
    has_value = np.isfinite(values)
    is_shared = has_value & (has_value.sum(axis=0) > 1)
    filled = np.nan_to_num(values)
    task_means = np.nan_to_num(share(filled.sum(axis=0), has_value.sum(axis=0)))
    tasks = is_shared.sum(axis=1)
    return share((filled * is_shared).sum(axis=1), tasks), share(is_shared @ task_means, tasks)


def _preferred(arms: list[int], rates: dict[int, float], costs: dict[int, float], margin: float) -> int:
    """At half the margin behind, the cheaper arm is as likely to be too weak as the other is to be a waste."""
    best = max(rates[arm] for arm in arms)
    near_best = [arm for arm in arms if round(best - rates[arm], 6) <= margin / 2]
    lowest = min(costs[arm] for arm in near_best)
    cheap = [arm for arm in near_best if costs[arm] <= SAME_COST * lowest]
    return min(cheap, key=lambda arm: (-rates[arm], costs[arm]))
