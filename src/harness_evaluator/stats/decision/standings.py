"""The figures behind a decision: each arm against the choice, and what it would take to settle."""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from harness_evaluator.stats import intervals
from harness_evaluator.stats.decision.bounds import Bounds
from harness_evaluator.stats.decision.records import EQUAL_COSTS, AgainstChoice, CostBasis, Standing
from harness_evaluator.stats.decision.rule import Contest, Evidence
from harness_evaluator.stats.decision.scores import Scores
from harness_evaluator.stats.samples import Floats

ADDED_TASKS = (*range(5, 50, 5), *range(50, 200, 10), *range(200, 1000, 50), *range(1000, 5001, 500))
"""The round numbers that a projection tries."""


def standings(contest: Contest, order: list[int], evidence: Evidence) -> list[Standing]:
    """`order` starts with the choice."""
    choice, leads_at_most = order[0], _leads_at_most(contest, order[0], evidence)
    found = [
        replace(_standing(contest, arm), against_choice=_against(choice, arm, evidence, float(leads_at_most[arm])))
        for arm in order
    ]
    return [replace(each, on_frontier=_is_on_frontier(each, found)) for each in found]


def _leads_at_most(contest: Contest, choice: int, evidence: Evidence) -> Floats:
    """Over the choice. How an arm was beaten says more than the few tasks that it shares with the choice do."""
    leads: Floats = np.fmin(-evidence.least_lead[choice], 1)
    rivals = [arm for arm in contest.contenders if arm != choice and contest.scores.results[arm].any()]
    replaced, outscored = [arm for arm in contest.beaten_after if arm not in contest.outscored], contest.outscored
    leads[replaced] = np.minimum(leads[replaced], leads[rivals].max(initial=contest.margin))
    leads[outscored] = np.minimum(leads[outscored], leads[rivals + replaced].max(initial=0))
    return leads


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
    theirs, ours = float(costs.mean[arm, choice]), float(costs.mean[choice, arm])
    extra = theirs - ours if priced and not math.isclose(theirs, ours, rel_tol=EQUAL_COSTS) else 0.0
    return AgainstChoice(
        tasks=int(passes.tasks[arm, choice]),
        pass_rate=float(passes.rate[arm, choice]),
        choice_pass_rate=float(passes.rate[choice, arm]),
        lead=lead,
        lead_at_most=lead_at_most,
        cost_usd=theirs if priced else None,
        choice_cost_usd=ours if priced else None,
        break_even_usd=extra / lead if extra * lead > 0 else None,
        break_even_at_best_usd=extra / lead_at_most if extra > 0 and lead_at_most > 0 else None,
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


def cells_for_more_tasks(contest: Contest, tasks: int, bounds: Bounds) -> Floats:
    """For each arm. Tasks that are added to a run mix with its first ones, so a beaten arm runs some too."""
    scores, per_repeat = contest.scores, np.full(len(contest.scores.arms), float(tasks))
    if bounds.stops_early:
        added_share = max(1 - bounds.planned_tasks / (scores.results.any(axis=0).sum() + tasks), 0)
        for arm, ran in contest.beaten_after.items():
            per_repeat[arm] = ran * added_share
    repeats = (scores.results + scores.killed + scores.waiting).max()
    return np.asarray(per_repeat * repeats)


def cells_left_and_saved(contest: Contest) -> tuple[Floats, Floats]:
    """For each arm. New grades can put an arm back in, and what it was spared is then no saving."""
    scores, is_in = contest.scores, np.zeros(len(contest.scores.arms), bool)
    is_in[contest.contenders] = not contest.settled
    return (scores.waiting + scores.not_needed).sum(axis=1) * is_in, scores.not_needed.sum(axis=1) * ~is_in


def cost_of_cells(scores: Scores, cells: Floats) -> float | None:
    """So many of each arm at its mean cost, with the judge's."""
    arms = cells > 0
    if not scores.cost_is_known(scores.tasks)[arms].all():
        return None
    means = (scores.dollars + scores.judge_dollars)[arms].sum(axis=1) / scores.priced[arms].sum(axis=1)
    return float(means @ cells[arms])
