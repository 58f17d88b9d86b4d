"""The figures behind a decision: each arm against the choice, and what it would take to settle."""

import math
from dataclasses import replace

import numpy as np

from harness_evaluator.stats import intervals
from harness_evaluator.stats.decision.bounds import Bounds
from harness_evaluator.stats.decision.records import AgainstChoice, CostBasis, Standing
from harness_evaluator.stats.decision.rule import ROUNDING, Contest, Evidence
from harness_evaluator.stats.decision.scores import CostGaps, PassGaps, Scores
from harness_evaluator.stats.samples import Floats

MOST_TASKS = 5000
"""A projection goes no further."""


def standings(contest: Contest, order: list[int], evidence: Evidence) -> list[Standing]:
    """`order` starts with the choice."""
    choice, scores = order[0], contest.scores
    leads_at_most = np.fmin(-evidence.least_lead[choice], 1)
    # A beaten arm was shown to be within the margin of some contender, which says more than its few shared tasks do.
    rivals = [arm for arm in contest.contenders if arm != choice and scores.results[arm].any()]
    beaten = list(contest.beaten_after)
    leads_at_most[beaten] = np.minimum(leads_at_most[beaten], leads_at_most[rivals].max(initial=contest.margin))
    found = [
        replace(_standing(contest, arm), against_choice=_against(choice, arm, evidence, float(leads_at_most[arm])))
        for arm in order
    ]
    return [replace(each, on_frontier=_is_on_frontier(each, found)) for each in found]


def _standing(contest: Contest, arm: int) -> Standing:
    scores = contest.scores
    has_result, basis = scores.results[arm] > 0, scores.cost_basis(arm)
    results = int(scores.results[arm].sum())
    return Standing(
        arm=scores.arms[arm],
        tasks=int(has_result.sum()),
        pass_rate=intervals.rate(scores.pass_rates[arm, has_result], results) if results else None,
        cost=None if basis is CostBasis.UNKNOWN else intervals.amount(scores.costs[arm]),
        cost_basis=basis,
        on_frontier=False,
        beaten_after=contest.beaten_after.get(arm),
        against_choice=None,
    )


def _against(choice: int, arm: int, evidence: Evidence, lead_at_most: float) -> AgainstChoice | None:
    passes, costs = evidence.passes, evidence.costs
    if arm == choice or not passes.tasks[arm, choice]:
        return None
    lead, priced = round(float(passes.lead[arm, choice]), 9), bool(costs.tasks[arm, choice])
    lead_at_most = max(lead_at_most, lead)
    extra = float(costs.mean[arm, choice] - costs.mean[choice, arm]) if priced else 0.0
    return AgainstChoice(
        tasks=int(passes.tasks[arm, choice]),
        pass_rate=float(passes.rate[arm, choice]),
        choice_pass_rate=float(passes.rate[choice, arm]),
        lead=lead,
        lead_at_most=lead_at_most,
        cost_usd=float(costs.mean[arm, choice]) if priced else None,
        choice_cost_usd=float(costs.mean[choice, arm]) if priced else None,
        break_even_usd=extra / lead if extra * lead > 0 else None,
        break_even_at_best_usd=extra / lead_at_most if extra > ROUNDING and lead_at_most > 0 else None,
    )


def _is_on_frontier(standing: Standing, everyone: list[Standing]) -> bool:
    def point(each: Standing) -> tuple[float, float] | None:
        return (round(each.pass_rate.value, 9), round(each.cost.value, 9)) if each.pass_rate and each.cost else None

    if not (own := point(standing)) or not own[0]:
        return False
    others = (other for other in map(point, everyone) if other and other != own)
    return not any(rate >= own[0] and cost <= own[1] for rate, cost in others)


def tasks_to_settle(contest: Contest, choice: int, passes: PassGaps, costs: CostGaps, bounds: Bounds) -> int | None:
    """How many more tasks it would take for the choice to beat the other contenders, if their gaps stay as they are."""
    rivals = [arm for arm in contest.contenders if arm != choice]
    if not rivals or not passes.tasks[choice, rivals].all():
        return None
    done, more = int(passes.tasks[choice, rivals].min()), 5
    while done + more <= MOST_TASKS:
        tasks = done + more
        evidence = Evidence.of(passes, costs, replace(bounds, planned_tasks=max(tasks, bounds.planned_tasks)), tasks)
        if (evidence.passes_more | evidence.can_replace(contest.margins))[choice, rivals].all():
            return more
        more += max(5, 10 ** int(math.log10(more)) // 5)
    return None


def cost_of_more_tasks(contest: Contest, tasks: int) -> float | None:
    """On every contender, at the run's repeats."""
    scores, cells = contest.scores, np.zeros(len(contest.scores.arms))
    cells[contest.contenders] = tasks * (scores.results + scores.killed + scores.waiting).max()
    return cost_of_cells(scores, cells)


def cost_of_cells(scores: Scores, cells: Floats) -> float | None:
    """So many of each arm, at its mean cost."""
    arms = cells > 0
    if not scores.cost_is_known(scores.tasks)[arms].all():
        return None
    return float(np.nanmean(scores.costs[arms], axis=1) @ cells[arms])
