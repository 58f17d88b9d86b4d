"""How one arm changed between two runs: its figures, and the sentences that tell them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harness_evaluator.config.base import Choice
from harness_evaluator.records import Arm, ExitClass
from harness_evaluator.stats.fall import fall_at_most, tasks_for_margin
from harness_evaluator.stats.paired import SMALLEST_GAP, Pair
from harness_evaluator.stats.power import INTERACTION_VARIANCE, REPEAT_VARIANCE
from harness_evaluator.stats.records import ALPHA, Comparison, Ratio
from harness_evaluator.stats.samples import Floats, Sample
from harness_evaluator.wording import count, dollars, marked, points, points_rounded_up, times

COST_LEVEL = ALPHA / 3
"""For each of two tests. It is under a half, as the test of mean costs is too bold on a few skewed tasks."""


class GateMeasure(Choice):
    PASS_RATE = "pass_rate"
    COST = "cost"
    TIME = "time"


@dataclass(frozen=True, slots=True)
class PassCount:
    passes: int
    results: int

    def __str__(self) -> str:
        return f"{self.passes:,} of {self.results:,}"


@dataclass(frozen=True, slots=True)
class FlippedTask:
    """It passed at least half of its repeats in one run, and fewer than half in the other."""

    task_id: str
    before: PassCount
    now: PassCount
    cell_before: str
    cell_now: str
    """The ids of a cell on each side: one that passed where the task passed, and one that failed where it failed."""


@dataclass(frozen=True, slots=True)
class ArmChange:
    """An arm of the candidate against its match in the baseline, on the tasks that both have results for."""

    name: str
    track: str
    arm: Arm
    baseline_arm: Arm
    tasks: int
    before: PassCount
    now: PassCount
    lost: int
    """The candidate's attempts that were killed or are unfinished, on tasks that the baseline has results for."""
    fall_at_most: float
    """The largest fall in pass rate that the runs cannot rule out, with every lost attempt counted as a fail."""
    tasks_for_margin: int | None
    """About how many tasks would be enough, where no fall is clear, and the results alone do not clear the margin."""
    cost_before_usd: float | None
    cost_now_usd: float | None
    mean_cost: Ratio | None
    """The ratio of those two mean costs of a task."""
    newly_failing: tuple[FlippedTask, ...]
    newly_passing: tuple[FlippedTask, ...]
    """In both, the largest change is first."""
    comparison: Comparison | None
    """None where the candidate has no result."""

    @property
    def cost_is_clear(self) -> bool:
        """The bill shows a few expensive tasks best, and the typical task a rise on all. Either test will do."""
        if not (self.mean_cost and self.comparison):
            return False
        ratios, rose = (self.mean_cost, self.comparison.cost), self.mean_cost.value > 1
        return any(ratio.p_value < COST_LEVEL for ratio in ratios if ratio and (ratio.value > 1) == rose)


class Match(NamedTuple):
    pair: Pair
    """`a` is the candidate's sample, and `b` the baseline's."""
    lost: Counter[str]
    """By task, the candidate's attempts that should have given a result."""


class Statement(NamedTuple):
    text: str
    regression: bool = False


def name_of(sample: Sample) -> str:
    return f"{sample.harness} ({sample.group.models}, {sample.group.track})"


def measure_change(
    match: Match, comparison: Comparison | None, mean_cost: Ratio | None, margin: float | None
) -> ArmChange:
    pair = match.pair
    old, new = _scores(pair.b), _scores(pair.a)
    shared = [task for task in old if task in new]
    lost = Counter({task: match.lost[task] for task in old if match.lost[task]})
    cost_now, cost_before = (float(costs.mean()) if len(costs) else None for costs in pair.known("total_cost"))
    flipped = _flipped(pair, old, new)
    unclear = comparison and not (comparison.significant and comparison.difference < 0)
    return ArmChange(
        name=marked(name_of(pair.a), pair.a.mismatch or pair.b.mismatch),
        track=pair.a.group.track,
        arm=pair.a.arm,
        baseline_arm=pair.b.arm,
        tasks=len(shared),
        before=_total([old[task] for task in shared or lost]),
        now=_total([new[task] for task in shared]),
        lost=lost.total(),
        fall_at_most=fall_at_most(_worst_falls(old, new, lost)),
        tasks_for_margin=_tasks_for_margin(pair, margin) if unclear and margin else None,
        cost_before_usd=cost_before,
        cost_now_usd=cost_now,
        mean_cost=mean_cost,
        newly_failing=tuple(task for task in flipped if _passes(task.before)),
        newly_passing=tuple(task for task in flipped if _passes(task.now)),
        comparison=comparison,
    )


def _scores(sample: Sample) -> dict[str, PassCount]:
    passes = np.bincount(sample.task_of, sample.passed)
    return {task: PassCount(int(passes[index]), int(sample.repeats[index])) for task, index in sample.tasks.items()}


def _rate(score: PassCount) -> float:
    return score.passes / score.results


def _passes(score: PassCount) -> bool:
    return _rate(score) >= 0.5


def _flipped(pair: Pair, old: dict[str, PassCount], new: dict[str, PassCount]) -> list[FlippedTask]:
    tasks = [task for task in old if task in new and _passes(old[task]) != _passes(new[task])]
    if not tasks:
        return []
    before, now = _typical_cells(pair.b, old), _typical_cells(pair.a, new)
    tasks.sort(key=lambda task: -abs(_rate(new[task]) - _rate(old[task])))
    return [FlippedTask(task, old[task], new[task], before[task], now[task]) for task in tasks]


def _typical_cells(sample: Sample, scores: dict[str, PassCount]) -> dict[str, str]:
    """By task, its first cell that ended as the task did on the whole."""
    passing = {task for task, score in scores.items() if _passes(score)}
    typical = (
        row for row in reversed(sample.results) if (row.exit_class == ExitClass.PASS) == (row.task_id in passing)
    )
    return {row.task_id: row.cell_id for row in typical}


def _total(scores: Sequence[PassCount]) -> PassCount:
    return PassCount(sum(score.passes for score in scores), sum(score.results for score in scores))


def _worst_falls(old: dict[str, PassCount], new: dict[str, PassCount], lost: Counter[str]) -> Floats:
    """A change may lose just the attempts that it would have failed, so each lost one counts as a fail."""
    worst = {task: PassCount(0, attempts) for task, attempts in lost.items()}
    worst |= {task: replace(score, results=score.results + lost[task]) for task, score in new.items()}
    return np.array([_rate(score) - _rate(worst[task]) for task, score in old.items() if task in worst])


def _tasks_for_margin(pair: Pair, margin: float) -> int | None:
    falls = pair.b.pass_rates[pair.in_b] - pair.a.pass_rates[pair.in_a]
    if fall_at_most(falls) <= margin:
        return None
    noise = float((1 / pair.a.repeats[pair.in_a] + 1 / pair.b.repeats[pair.in_b]).mean())
    return tasks_for_margin(falls, margin, REPEAT_VARIANCE * noise + 2 * INTERACTION_VARIANCE)


def bound_in_points(fall: float) -> str:
    """Rounded up, so that a bound above the margin never reads as equal to it."""
    return count(points_rounded_up(fall), "point")


def statements(change: ArmChange, gated: Collection[GateMeasure], tolerance: float) -> Iterator[Statement]:
    if not (pair := change.comparison):
        yield Statement(f"{change.name} had results, and now has none.", regression=True)
        return
    yield _on_pass_rate(change, pair, GateMeasure.PASS_RATE in gated)
    yield Statement(_on_the_fall(change))
    yield from _on_cost(change, GateMeasure.COST in gated, tolerance)
    if pair.time and pair.time.significant:
        slower, text = pair.time.value > 1 + tolerance, f"takes {times(pair.time.value)} as long as before."
        yield _judged(f"{change.name} {text}", slower, GateMeasure.TIME in gated)


def _judged(text: str, worse: bool, gated: bool) -> Statement:
    if worse and not gated:
        return Statement(f"{text} That is no regression, as the gate does not check it.")
    return Statement(text, worse)


def _on_pass_rate(change: ArmChange, pair: Comparison, gated: bool) -> Statement:
    fell, gap = pair.difference < 0, points(pair.difference)
    if pair.significant:
        return _judged(f"{change.name} passes {'less' if fell else 'more'} often than before (by {gap}).", fell, gated)
    scores = f"passed {change.now}, against {change.before} before"
    if abs(pair.difference) < SMALLEST_GAP:
        return Statement(f"{change.name} shows no clear change in pass rate: it {scores}.")
    more = f" About {pair.tasks_needed:,} would." if pair.tasks_needed and not change.tasks_for_margin else ""
    too_few = f"{count(pair.tasks, 'task')} cannot confirm that {'fall' if fell else 'rise'} of {gap}."
    return Statement(f"{change.name} {scores}. {too_few}{more}")


def _on_the_fall(change: ArmChange) -> str:
    if not change.fall_at_most:
        return f"For {change.name}, the runs rule out any fall in pass rate."
    text = f"For {change.name}, the runs cannot rule out a fall in pass rate of {bound_in_points(change.fall_at_most)}."
    if change.lost:
        text += f" That counts {count(change.lost, 'attempt')} with no result as failed, so resume the run."
    if change.tasks_for_margin:
        text += (
            f" About {change.tasks_for_margin:,} tasks would be enough for the margin; the runs share {change.tasks:,}."
        )
    return text


def _on_cost(change: ArmChange, gated: bool, tolerance: float) -> Iterator[Statement]:
    costs = f"{dollars(change.cost_now_usd)} against {dollars(change.cost_before_usd)} a task"
    if not change.mean_cost:
        if change.cost_now_usd is None:
            yield Statement(f"The cost of {change.name} is unknown in one run or both, so it was not compared.")
        elif not change.cost_now_usd and not change.cost_before_usd:
            yield Statement(f"{change.name} cost nothing in either run.")
        else:
            when = "cost nothing before" if change.cost_now_usd else "costs nothing now"
            yield Statement(f"{change.name} {when} ({costs}), so its cost was not compared.")
        return
    ratio = change.mean_cost.value
    text = f"{change.name} costs {times(ratio)} as much as before ({costs})"
    if change.cost_is_clear:
        yield _judged(f"{text}.", ratio > 1 + tolerance, gated)
    elif abs(ratio - 1) > min(tolerance, SMALLEST_GAP):
        yield Statement(f"{text}, which {count(change.mean_cost.tasks, 'task')} cannot confirm.")
    else:
        yield Statement(f"{change.name} shows no clear change in cost ({costs}).")
