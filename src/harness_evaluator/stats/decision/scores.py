"""One track's rows as a table of arms by tasks, and the paired gaps between every two arms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness_evaluator.config import CostMode
from harness_evaluator.records import Arm, ExitClass, Row, Status
from harness_evaluator.stats.decision.records import CostBasis
from harness_evaluator.stats.paired import SMALLEST_GAP
from harness_evaluator.stats.samples import RESULTS, Floats

ADDED_DISAGREEMENTS = 2
"""One task is taken to have gone each way, so that a few tasks on which two arms agree do not count as certainty."""
LEAST_VARIANCE = 0.8
"""As a share of that of an arm which is a whole margin behind, and never passes a task that the other fails."""
MOST_UNPRICED = 0.25
"""An arm's cost is unknown if more of its results than this lack some of theirs."""


@dataclass(frozen=True)
class Scores:
    """Each array has a line for each arm, and a column for each task in order. It holds totals over repeats."""

    arms: tuple[Arm, ...]
    results: Floats
    passes: Floats
    priced: Floats
    """The results with a cost, which `dollars` adds up."""
    dollars: Floats
    judge_dollars: Floats
    short_priced: Floats
    """The results whose cost is missing, or only a lower bound."""
    on_subscription: Floats
    killed: Floats
    waiting: Floats
    not_needed: Floats

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Scores":
        keys = [(row.harness, row.model, row.reviewer or "") for row in rows]
        lines = {key: line for line, key in enumerate(sorted(set(keys)))}
        columns = {task_id: column for column, task_id in enumerate(dict.fromkeys(row.task_id for row in rows))}
        places = np.array(
            [lines[key] * len(columns) + columns[row.task_id] for key, row in zip(keys, rows, strict=True)]
        )

        def total(values: Floats | NDArray[np.bool_]) -> Floats:
            return np.bincount(places, values, len(lines) * len(columns)).reshape(len(lines), -1).astype(float)

        is_result = np.array([row.exit_class in RESULTS for row in rows])
        has_ended = np.array([row.exit_class is not None for row in rows])
        is_not_needed = np.array([row.status == Status.NOT_NEEDED for row in rows])
        costs = np.array([row.total_cost for row in rows], dtype=float)
        is_priced = is_result & np.isfinite(costs)
        return cls(
            arms=tuple(Arm(harness, model, reviewer or None) for harness, model, reviewer in lines),
            results=total(is_result),
            passes=total(np.array([row.exit_class == ExitClass.PASS for row in rows])),
            priced=total(is_priced),
            dollars=total(np.where(is_priced, costs, 0)),
            judge_dollars=total(np.array([row.judge_cost or 0.0 for row in rows]) * is_priced),
            short_priced=total(is_result & (~is_priced | np.array([row.usage_partial for row in rows]))),
            on_subscription=total(np.array([row.cost_mode == CostMode.SUBSCRIPTION for row in rows])),
            killed=total(has_ended & ~is_result),
            waiting=total(~has_ended & ~is_not_needed),
            not_needed=total(is_not_needed),
        )

    @property
    def tasks(self) -> int:
        return int(self.results.shape[1])

    @cached_property
    def pass_rates(self) -> Floats:
        """NaN where the arm has no result on the task."""
        return share(self.passes, self.results)

    @cached_property
    def costs(self) -> Floats:
        return share(self.dollars, self.priced)

    def cost_is_known(self, tasks: int) -> NDArray[np.bool_]:
        """For each arm, over the first `tasks`."""
        return share(self.short_priced[:, :tasks].sum(axis=1), self.results[:, :tasks].sum(axis=1)) <= MOST_UNPRICED

    def cost_may_be(self, tasks: int) -> Floats:
        """For each arm, how many times higher its cost is if each lower bound is raised to its other tasks' mean."""
        costs, is_whole = np.nan_to_num(self.costs[:, :tasks]), (self.short_priced == 0)[:, :tasks]
        is_priced = self.priced[:, :tasks] > 0
        usual = share((costs * is_whole).sum(axis=1), (is_priced & is_whole).sum(axis=1))
        missing = (np.fmax(usual[:, None] - costs, 0) * (is_priced & ~is_whole)).sum(axis=1)
        return 1 + np.nan_to_num(share(missing, costs.sum(axis=1)))

    def cost_basis(self, arm: int) -> CostBasis:
        if not self.cost_is_known(self.tasks)[arm]:
            return CostBasis.UNKNOWN
        if self.on_subscription[arm].any():
            return CostBasis.SUBSCRIPTION
        return CostBasis.PARTIAL if self.short_priced[arm].any() else CostBasis.METERED


@dataclass(frozen=True)
class PassGaps:
    """`[a, b]` is about arm a on the tasks that it shares with arm b. NaN where they share none."""

    tasks: Floats
    rate: Floats
    variance: Floats
    """Of the differences on each task."""

    @classmethod
    def of(cls, scores: Scores, tasks: int) -> "PassGaps":
        shared, sums, squares, products = _paired_sums(scores.pass_rates[:, :tasks])
        variance = share(squares + squares.T - 2 * products, shared) - share(sums - sums.T, shared) ** 2
        return cls(shared, share(sums, shared), variance)

    @cached_property
    def lead(self) -> Floats:
        return self.rate - self.rate.T

    def error(self, tasks: Floats, margin: float) -> Floats:
        """The standard error of `lead`, were it measured on so many tasks."""
        variance = self.variance + share(np.full_like(tasks, ADDED_DISAGREEMENTS), tasks)
        return np.sqrt(share(np.maximum(variance, LEAST_VARIANCE * margin * (1 - margin)), tasks))


@dataclass(frozen=True)
class CostGaps:
    """As `PassGaps`. Costs are compared by their means, as a team pays for the rare expensive task too."""

    tasks: Floats
    mean: Floats
    variance: Floats
    """On each task, of the difference between the two costs as multiples of their means."""
    known: NDArray[np.bool_]
    may_be: Floats
    """Both are for each arm: see `Scores`."""

    @classmethod
    def of(cls, scores: Scores, tasks: int) -> "CostGaps":
        known = scores.cost_is_known(tasks)
        shared, sums, squares, products = _paired_sums(np.where(known[:, None], scores.costs[:, :tasks], np.nan))
        mean = share(sums, shared)
        own = share(squares, mean**2)
        spread = np.nan_to_num(own + own.T - 2 * share(products, mean * mean.T))  # a cost of zero does not vary
        return cls(
            shared,
            mean,
            np.maximum(spread, SMALLEST_GAP**2) / np.maximum(shared - 1, 1),
            known,
            scores.cost_may_be(tasks),
        )

    def error(self, tasks: Floats) -> Floats:
        """The standard error of the logarithm of the ratio of means."""
        return np.sqrt(share(self.variance, tasks))


def _paired_sums(values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Over the tasks that a shares with b: their number, and the sums of a, of a squared, and of a times b."""
    present, filled = np.isfinite(values).astype(float), np.nan_to_num(values)
    return present @ present.T, filled @ present.T, filled**2 @ present.T, filled @ filled.T


def share(part: Floats, whole: Floats) -> Floats:
    """NaN where `whole` is zero."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
