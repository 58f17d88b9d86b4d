"""The figures behind a decision: each arm on its own, and against the choice."""

import math
from dataclasses import replace

import numpy as np

from harness_evaluator.stats import intervals
from harness_evaluator.stats.decision.bounds import FIRST_LOOK
from harness_evaluator.stats.decision.records import EQUAL_COSTS, AgainstChoice, CostBasis, Standing
from harness_evaluator.stats.decision.rule import Contest, Evidence
from harness_evaluator.stats.decision.scores import Scores
from harness_evaluator.stats.distributions import beta_quantile
from harness_evaluator.stats.frontier import Offer
from harness_evaluator.stats.records import ALPHA
from harness_evaluator.stats.samples import Floats
from harness_evaluator.wording import points_rounded_up


def standings(contest: Contest, order: list[int], evidence: Evidence) -> list[Standing]:
    """`order` starts with the choice."""
    choice, leads_at_most = order[0], _leads_at_most(contest, order[0], evidence)
    found = [
        replace(_standing(contest, arm), against_choice=_against(choice, arm, evidence, float(leads_at_most[arm])))
        for arm in order
    ]
    offers = {each.arm: offer for each in found if (offer := _offer(each))}
    best = {arm for arm, offer in offers.items() if offer.is_on_frontier(offers.values())}
    return [replace(each, on_frontier=each.arm in best) for each in found]


def _leads_at_most(contest: Contest, choice: int, evidence: Evidence) -> Floats:
    """Over the choice. How an arm was beaten says more than the few tasks that it shares with the choice do."""
    leads: Floats = np.fmin(-evidence.least_lead[choice], 1)
    for arm in np.flatnonzero(evidence.passes.tasks[choice] < FIRST_LOOK):
        leads[arm] = min(leads[arm], _lead_on_few_tasks(contest.scores, int(arm), choice))
    rivals = [arm for arm in contest.contenders if arm != choice and contest.scores.results[arm].any()]
    replaced, outscored = [arm for arm in contest.beaten_after if arm not in contest.outscored], contest.outscored
    leads[replaced] = np.minimum(leads[replaced], leads[rivals].max(initial=contest.margin))
    leads[outscored] = np.minimum(leads[outscored], leads[rivals + replaced].max(initial=0))
    return leads


def _lead_on_few_tasks(scores: Scores, arm: int, choice: int) -> float:
    """The exact binomial bound on the share of tasks where the arm does better. A t-test says little on so few."""
    leads = scores.pass_rates[arm] - scores.pass_rates[choice]
    better, rest = int((leads > 0).sum()), int((leads <= 0).sum())
    return beta_quantile(1 - ALPHA / max(len(scores.arms) - 1, 1), better + 1, rest) if rest else 1.0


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
    lead_at_most = points_rounded_up(max(lead_at_most, lead)) / 100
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


def _offer(standing: Standing) -> Offer | None:
    rate, cost = standing.pass_rate, standing.cost
    return Offer(round(rate.value, 9), round(cost.value, 9)) if rate and cost else None
