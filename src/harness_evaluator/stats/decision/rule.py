"""Which arms are beaten. Arms are the numbers of their lines in `Scores`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from harness_evaluator.stats.decision.bounds import Bounds
from harness_evaluator.stats.decision.preference import SAME_COST, by_preference
from harness_evaluator.stats.decision.scores import CostGaps, PassGaps, Scores
from harness_evaluator.stats.samples import Floats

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
        least_lead = passes.lead - bounds.errors_needed(shared) * passes.error(shared, bounds.margin)
        doubt = np.exp(-bounds.errors_needed(priced) * costs.error(priced))
        # With no cost on either side, pass rate alone decides. With a cost on one side, neither is the cheaper.
        unpriced = np.outer(~costs.known, ~costs.known)
        return cls(
            passes,
            costs,
            least_lead,
            unpriced | (costs.mean * costs.may_be[:, None] <= SAME_COST * costs.mean.T * doubt),
        )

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
    outscored: list[int] = field(init=False, default_factory=list)
    """Those that were beaten on pass rate, and not replaced by a cheaper arm."""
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
        self.outscored += self._drop(evidence.passes_more & ~replaces.T, evidence.passes.lead, tasks)
        self._drop(replaces, evidence.passes.lead, tasks)

    def _drop(self, beats: Pairs, lead: Floats, tasks: int) -> list[int]:
        """One at a time, so that of two arms which can replace each other, the preferred one stays."""
        np.fill_diagonal(beats, False)
        if not beats[np.ix_(self.contenders, self.contenders)].any():
            return []
        dropped = []
        for loser in reversed(by_preference(self.scores, self.contenders, tasks, self.margin)):
            if winners := [arm for arm in self.contenders if beats[arm, loser]]:
                self.contenders.remove(loser)
                self.beaten_after[loser] = tasks
                self.given_up[winners] = np.maximum(self.given_up[winners], self.given_up[loser] - lead[winners, loser])
                dropped.append(loser)
        return dropped
