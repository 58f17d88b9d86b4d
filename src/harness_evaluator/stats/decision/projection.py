"""What it would take to settle a decision, what a run has left to do, and what stopping has saved."""

from bisect import bisect_left

import numpy as np

from harness_evaluator.stats.decision.bounds import Bounds
from harness_evaluator.stats.decision.rule import Contest, Evidence
from harness_evaluator.stats.decision.scores import Scores
from harness_evaluator.stats.samples import Floats

ADDED_TASKS = (*range(5, 50, 5), *range(50, 200, 10), *range(200, 1000, 50), *range(1000, 5001, 500))
"""The round numbers that a projection tries."""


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
