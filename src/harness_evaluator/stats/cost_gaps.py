"""Why one arm costs more than another: the causes of the gap, and a sentence that names them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np

from harness_evaluator.records import Arm
from harness_evaluator.stats.analysed_samples import AnalysedSample
from harness_evaluator.stats.cost_causes import CostCause, split_gaps
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.stats.paired import Pair, typical_ratios
from harness_evaluator.stats.records import Ratio
from harness_evaluator.stats.samples import Floats, Sample
from harness_evaluator.wording import marked, series, times

OF_CHOICE = "The choice against other models"
MOST_NAMED = 4
LEAST_NAMED = 0.03
"""A cause is named if it is this share of all the causes together, whatever their signs."""
MOST_DIGITS = 6
LEAST_RATIO = 1.005
"""A smaller one would be written as 1.00×."""
PHRASES = {
    CostCause.TURNS: ("more turns", "fewer turns"),
    CostCause.OVERHEAD: ("more overhead", "less overhead"),
    CostCause.CACHE_MISSES: ("more cache misses", "fewer cache misses"),
    CostCause.CACHE_WRITES: ("higher fees for cache writes", "lower fees for cache writes"),
    CostCause.OUTPUT: ("more output per turn", "less output per turn"),
    CostCause.TOOL_RESULTS: ("longer tool results", "shorter tool results"),
    CostCause.SIDE_CALLS: ("more spent on side calls", "less spent on side calls"),
    CostCause.PRICES: ("higher prices", "lower prices"),
    CostCause.UNSPLIT: ("cost that cannot be split", "cost that cannot be split"),
}
"""For a cause that adds to the gap, and for one that narrows it."""


class Averaging(StrEnum):
    TYPICAL = "typical"
    """The geometric mean over tasks, as in a leaderboard's pairs."""
    MEAN = "mean"
    """The arithmetic mean over tasks, as in the decision."""


@dataclass(frozen=True, slots=True)
class CostGap:
    """Two arms on the tasks where both costs are known. `a` is the more expensive."""

    track: str
    a: Arm
    b: Arm
    averaging: Averaging
    tasks: int
    a_usd: float
    b_usd: float
    causes: dict[CostCause, float]
    """In dollars, the largest first. They add up to `a_usd - b_usd`."""
    significant: bool
    """The paired test of cost on a typical task shows a gap in this direction."""
    partial: bool
    """Some of either arm's usage or cost is unknown."""
    sentence: str = ""
    claim: str = field(default="", metadata={"json": False})
    """The words of the sentence that name the two arms. Pages show them in bold."""


def board_gaps(board: Sequence[Sample], analysed: Mapping[Sample, AnalysedSample]) -> list[CostGap]:
    """For every two harnesses of one leaderboard that have a cost ratio. The widest gap comes first."""
    with_calls = [sample for sample in board if sample in analysed]
    return _gaps([Pair.of(a, b) for a, b in combinations(with_calls, 2)], analysed, Averaging.TYPICAL)


def choice_gaps(decision: Decision, analysed: Mapping[Sample, AnalysedSample]) -> list[CostGap]:
    """For the choice against each arm on another leaderboard, where the decision compares their costs."""
    on_track = {sample.arm: sample for sample in analysed if sample.group.track == decision.track}
    if not (choice := decision.choice and on_track.get(decision.choice)):
        return []
    priced = [each.arm for each in decision.arms if each.against_choice and each.against_choice.cost_usd]
    rivals = [on_track[arm] for arm in priced if arm in on_track and on_track[arm].group != choice.group]
    return _gaps([Pair.of(choice, rival) for rival in rivals], analysed, Averaging.MEAN)


def _gaps(pairs: Sequence[Pair], analysed: Mapping[Sample, AnalysedSample], averaging: Averaging) -> list[CostGap]:
    gaps = [
        _gap(pairs[index], ratio, analysed, averaging) for index, ratio in typical_ratios(pairs, "total_cost").items()
    ]
    return sorted(gaps, key=lambda gap: gap.b_usd - gap.a_usd)


def _gap(pair: Pair, ratio: Ratio, analysed: Mapping[Sample, AnalysedSample], averaging: Averaging) -> CostGap:
    sides = ((pair.a, pair.in_a), (pair.b, pair.in_b))
    costs = np.array([sample.by_task(analysed[sample].costs)[shared] for sample, shared in sides])
    usable = (costs > 0 if averaging is Averaging.TYPICAL else ~np.isnan(costs)).all(axis=0)
    drivers = {
        name: np.stack([analysed[sample].drivers[name][..., shared[usable]] for sample, shared in sides], axis=-2)
        for name in analysed[pair.a].drivers
    }
    by_task = split_gaps(costs[:, usable], drivers, same_model=pair.a.arm.model == pair.b.arm.model)
    means, weights = _average(costs[:, usable], averaging)
    sign, a, b = (1, pair.a, pair.b) if means[0] >= means[1] else (-1, pair.b, pair.a)
    # Rounded, so that a cause with no part in the gap is 0 and not 1e-19.
    causes = {cause: round(sign * float(dollars @ weights), 12) + 0.0 for cause, dollars in by_task.items()}
    gap = CostGap(
        a.group.track,
        a.arm,
        b.arm,
        averaging,
        tasks=int(usable.sum()),
        a_usd=float(means.max()),
        b_usd=float(means.min()),
        causes=dict(sorted(causes.items(), key=lambda item: -abs(item[1]))),
        significant=ratio.significant and (ratio.value > 1) == (sign > 0),
        partial=bool(a.partial or b.partial),
    )
    names = (marked(each.harness if a.group == b.group else each.arm, each.mismatch) for each in (a, b))
    return _worded(gap, *names)


def _average(costs: Floats, averaging: Averaging) -> tuple[Floats, Floats]:
    """The two arms' averages, and the weights under which the tasks' gaps add up to the gap between those."""
    tasks = costs.shape[1]
    if averaging is Averaging.MEAN:
        return costs.mean(axis=1), np.full(tasks, 1 / tasks)
    typical = np.exp(np.log(costs).mean(axis=1))
    return typical, _logarithmic_mean(typical[:, None]) / _logarithmic_mean(costs) / tasks


def _logarithmic_mean(costs: Floats) -> Floats:
    """The factor between the gap of two costs and the gap of their logarithms."""
    gap = costs[0] - costs[1]
    means: Floats = np.divide(gap, np.log1p(gap / costs[1]), out=costs[0].copy(), where=gap != 0)
    return means


class GapWords(NamedTuple):
    claim: str
    """Names the two sides, and their ratio."""
    rest: str
    """Goes on from the claim, with the gap in dollars and its causes."""
    differs: bool
    """The gap is large enough to be written."""


def _worded(gap: CostGap, a: str, b: str) -> CostGap:
    said = gap_words(a, b, gap.a_usd, gap.b_usd, gap.causes)
    doubts = ["the gap could be chance"] * (said.differs and not gap.significant)
    doubts += ["some cost is unknown"] * gap.partial
    opening = "On a typical task" if gap.averaging is Averaging.TYPICAL else "On average"
    caution = f"; but {series(doubts)}" if doubts else ""
    return replace(gap, sentence=f"{opening}, {said.claim}{said.rest}{caution}.", claim=said.claim)


def gap_words(a: str, b: str, a_usd: float, b_usd: float, causes: Mapping[CostCause, float]) -> GapWords:
    """`a` is the more expensive. The amounts that are written add up to the gap that is written."""
    size = a_usd - b_usd
    largest = max(size, *map(abs, causes.values()), 10.0**-MOST_DIGITS)
    digits = 2 if largest >= 1 else min(max(3, 1 - math.floor(math.log10(largest))), MOST_DIGITS)
    claim, extra = f"{a} costs the same as {b}", ""
    if units := round(size * 10**digits):
        claim, extra = f"{a} costs {times(a_usd / b_usd)} as much as {b}", f", or {_money(units, digits)} more"
        if a_usd < LEAST_RATIO * b_usd:
            claim, extra = f"{a} costs about the same as {b}", f", at {_money(units, digits)} more"
    main = _main_causes(causes, size)
    amounts = _rounded_to_sum([usd * 10**digits for _, usd in main], units)
    named = [
        f"{phrase} ({'+' if amount > 0 else '-'}{_money(abs(amount), digits)})"
        for (phrase, _), amount in zip(main, amounts, strict=True)
        if amount
    ]
    return GapWords(claim, extra + (f": {series(named)}" if named else ""), bool(units))


def _main_causes(causes: Mapping[CostCause, float], size: float) -> list[tuple[str, float]]:
    """Words and dollars: the causes that widen the gap, those that narrow it, and the rest."""
    least = LEAST_NAMED * sum(map(abs, causes.values()))
    by_size = sorted(causes.items(), key=lambda item: -abs(item[1]))
    main = [(cause, usd) for cause, usd in by_size if abs(usd) >= least][:MOST_NAMED]
    main.sort(key=lambda item: item[1] < 0)
    rest = size - sum(usd for _, usd in main)
    return [*((PHRASES[cause][usd < 0], usd) for cause, usd in main), ("the rest", rest)]


def _rounded_to_sum(amounts: Sequence[float], total: int) -> list[int]:
    """Those with the largest fractions are rounded up, and the others down."""
    whole = [math.floor(amount) for amount in amounts]
    by_fraction = sorted(range(len(amounts)), key=lambda index: whole[index] - amounts[index])
    for index in by_fraction[: total - sum(whole)]:
        whole[index] += 1
    return whole


def _money(units: int, digits: int) -> str:
    return f"${units / 10**digits:,.{digits}f}"
