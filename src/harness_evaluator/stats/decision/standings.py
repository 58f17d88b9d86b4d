"""The figures behind a decision: each arm against the choice, and what it would take to settle."""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from harness_evaluator.stats import intervals
from harness_evaluator.stats.decision.bounds import Bounds
from harness_evaluator.stats.decision.records import AgainstChoice, CostBasis, Standing
from harness_evaluator.stats.decision.rule import ROUNDING, Contest, Evidence
from harness_evaluator.stats.decision.scores import Scores
from harness_evaluator.stats.samples import Floats

ADDED_TASKS = (*range(5, 50, 5), *range(50, 200, 10), *range(200, 1000, 50), *range(1000, 5001, 500))
"""The round numbers that a projection tries."""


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
    lead_at_most = math.ceil(round(max(lead_at_most, lead) * 100, 6)) / 100  # so that "at most" is true as shown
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


def tasks_to_settle(contest: Contest, choice: int, evidence: Evidence, bounds: Bounds) -> int | None:
    """How many more tasks it would take for the choice to beat the other contenders, if their gaps stay as they are."""
    rivals = [arm for arm in contest.contenders if arm != choice]
    if not rivals or not evidence.passes.tasks[choice, rivals].all():
        return None
    done = int(evidence.passes.tasks[choice, rivals].min())

    def settles(tasks: int) -> bool:
        then = Evidence.of(evidence.passes, evidence.costs, bounds.for_at_least(tasks), tasks)
        return bool((then.passes_more | then.can_replace(contest.margins))[choice, rivals].all())

    sizes = [tasks for tasks in bounds.schedule if tasks > done]
    sizes += [max([done, *sizes]) + more for more in ADDED_TASKS]
    first = bisect_left(sizes, True, key=settles)
    return sizes[first] - done if first < len(sizes) else None


def cost_of_more_tasks(contest: Contest, tasks: int, bounds: Bounds) -> float | None:
    """At the run's repeats. Tasks that are added to a run mix with its first ones, so a beaten arm runs some too."""
    scores, cells = contest.scores, np.zeros(len(contest.scores.arms))
    total = scores.results.any(axis=0).sum() + tasks
    cells[contest.contenders] = tasks
    for arm, ran in contest.beaten_after.items():
        cells[arm] = ran * max(1 - bounds.planned_tasks / total, 0) if bounds.stops_early else tasks
    return cost_of_cells(scores, cells * (scores.results + scores.killed + scores.waiting).max())


def cost_of_cells(scores: Scores, cells: Floats) -> float | None:
    """So many of each arm, at its mean cost."""
    arms = cells > 0
    if not scores.cost_is_known(scores.tasks)[arms].all():
        return None
    return float(np.nanmean(scores.costs[arms], axis=1) @ cells[arms])
