"""Which arms are beaten, and which of the rest to prefer. Arms are the numbers of their lines in `Scores`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from harness_evaluator.stats.decision.bounds import Bounds
from harness_evaluator.stats.decision.scores import CostGaps, PassGaps, Scores
from harness_evaluator.stats.samples import Floats

SAME_COST = 1.1
"""An arm that costs up to this multiple of another's counts as no more expensive."""
ROUNDING = 1e-9
Pairs = NDArray[np.bool_]


@dataclass(frozen=True)
class Evidence:
    """What the gaps between every two arms show. `[a, b]` says whether it is sure of a against b."""

    passes: PassGaps
    costs: CostGaps
    least_lead: Floats
    """The lower bound of a's pass rate less b's."""
    costs_no_more: Pairs

    @classmethod
    def of(cls, passes: PassGaps, costs: CostGaps, bounds: Bounds, tasks: int | None = None) -> "Evidence":
        """With `tasks`, what the same gaps would show after so many."""
        shared, priced = (np.full_like(gaps.tasks, tasks) if tasks else gaps.tasks for gaps in (passes, costs))
        least_lead = passes.lead - bounds.errors_needed(shared) * passes.error(shared)
        doubt = np.exp(-bounds.errors_needed(priced) * costs.error(priced))
        # With no cost on either side, pass rate alone decides. With a cost on one side, neither is the cheaper.
        unpriced = np.outer(~costs.known, ~costs.known)
        return cls(passes, costs, least_lead, unpriced | (costs.mean <= SAME_COST * costs.mean.T * doubt))

    @property
    def passes_more(self) -> Pairs:
        return self.least_lead > 0

    def can_replace(self, margins: Floats) -> Pairs:
        """a passes something, costs no more than b, and is within b's margin."""
        return (self.passes.rate > 0) & self.costs_no_more & (self.least_lead > -margins)


@dataclass
class Contest:
    """The arms of one track, as the looks go by."""

    scores: Scores
    margin: float
    contenders: list[int] = field(init=False)
    beaten_after: dict[int, int] = field(init=False, default_factory=dict)
    given_up: Floats = field(init=False)
    """How far each arm trails those that it has replaced. It comes off the margin, so that losses cannot add up."""

    def __post_init__(self) -> None:
        self.contenders, self.given_up = list(range(len(self.scores.arms))), np.zeros(len(self.scores.arms))

    @property
    def settled(self) -> bool:
        return len(self.contenders) == 1 and bool(self.beaten_after)

    @property
    def margins(self) -> Floats:
        return np.maximum(self.margin - self.given_up, 0)

    def follow(self, bounds: Bounds) -> int | None:
        """Take each look that the results reach. Gives the number of tasks at the next one, if there is one."""
        for tasks in bounds.schedule:
            if tasks > self.scores.tasks or self.scores.waiting[self.contenders, :tasks].any():
                return tasks
            self.look(tasks, bounds)
            if self.settled:
                break
        return None

    def look(self, tasks: int, bounds: Bounds) -> None:
        evidence = Evidence.of(PassGaps.of(self.scores, tasks), CostGaps.of(self.scores, tasks), bounds)
        replaces = evidence.can_replace(self.margins)
        # The worse go first, so that an arm which is itself out cannot take a better one with it.
        for beats in (evidence.passes_more & ~replaces.T, replaces):
            np.fill_diagonal(beats, False)
            if beats[np.ix_(self.contenders, self.contenders)].any():
                self._drop(beats, evidence.passes.lead, tasks)

    def _drop(self, beats: Pairs, lead: Floats, tasks: int) -> None:
        """One at a time, so that of two arms which can replace each other, the preferred one stays."""
        for loser in reversed(by_preference(self.scores, self.contenders, tasks, self.margin)):
            if winners := [arm for arm in self.contenders if beats[arm, loser]]:
                self.contenders.remove(loser)
                self.beaten_after[loser] = tasks
                self.given_up[winners] = np.maximum(self.given_up[winners], self.given_up[loser] - lead[winners, loser])


def by_preference(scores: Scores, arms: Sequence[int], tasks: int, margin: float) -> list[int]:
    """By what the first `tasks` show, sure or not. Arms with results on far fewer tasks than the others come last."""
    has_result = scores.results[:, :tasks] > 0
    coverage = has_result.sum(axis=1)
    left = [arm for arm in arms if coverage[arm] and 2 * coverage[arm] >= coverage[list(arms)].max()]
    shared = has_result[left].all(axis=0)
    shared |= not shared.any()
    rates = {arm: _mean(scores.pass_rates[arm, :tasks][shared]) for arm in left}
    known = scores.cost_is_known(tasks)
    costs = {arm: _mean(scores.costs[arm, :tasks][shared]) if known[arm] else np.inf for arm in left}
    order = []
    while left:
        order.append(_preferred(left, rates, costs, margin))
        left.remove(order[-1])
    return order + [arm for arm in arms if arm not in order]


def _preferred(arms: list[int], rates: dict[int, float], costs: dict[int, float], margin: float) -> int:
    """At half the margin behind, the cheaper arm is as likely to be too weak as the other is to be a waste."""
    best = max(rates[arm] for arm in arms)
    near_best = [arm for arm in arms if rates[arm] >= best - margin / 2 - ROUNDING and (rates[arm] or not best)]
    lowest = min(costs[arm] for arm in near_best)
    cheap = [arm for arm in near_best if costs[arm] <= SAME_COST * lowest]
    return min(cheap, key=lambda arm: (-round(rates[arm], 9), costs[arm]))


def _mean(values: Floats) -> float:
    """Infinite where none is known, which sorts an unknown cost last."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.inf
