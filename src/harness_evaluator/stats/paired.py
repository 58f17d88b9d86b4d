"""Paired tests on shared tasks, and what could make them unfair."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness_evaluator.stats.distributions import t_quantile, t_test
from harness_evaluator.stats.records import ALPHA, Comparison, Ratio
from harness_evaluator.stats.samples import Floats, Sample
from harness_evaluator.wire.names import is_one_model
from harness_evaluator.wording import count, series

SCRIPTED = "The model was scripted, so these figures show each harness's overhead, not its skill."
SUBSCRIPTION = "Costs are at list price. The subscription that paid for this work is billed otherwise."
POWER = 0.8
SMALLEST_GAP = 0.05
"""Five points of pass rate, or about 5% of cost or time. A smaller gap is not worth the tasks that it takes to show."""


def unfairness(samples: Mapping[str, Sample]) -> list[str]:
    """One sentence for each difference, other than the harness, in how these samples ran."""
    # Two model entries are meant to differ. Under one label, the model and its effort should be the same.
    by_label: defaultdict[str, dict[str, Sample]] = defaultdict(dict)
    for name, sample in samples.items():
        by_label[sample.group.model][name] = sample
    sentences = [sentence for alike in by_label.values() for sentence in _unlike_models(alike)]
    if len({sample.scripted for sample in samples.values()}) > 1:
        scripted = [name for name, sample in samples.items() if sample.scripted]
        sentences.append(f"Not like for like: only {series(scripted)} ran on a scripted model.")
    for name, sample in samples.items():
        if attempts := int((sample.column("hosted_tool_calls") > 0).sum()):
            sentences.append(
                f"Not like for like: {name} used the provider's hosted search or fetch in "
                f"{count(attempts, 'attempt')}, so it could have looked up the answer."
            )
    return sentences


def _unlike_models(samples: Mapping[str, Sample]) -> Iterator[str]:
    models, efforts = defaultdict(list), defaultdict(list)
    for name, sample in samples.items():
        # A harness that called no model, such as the oracle, has no model or effort to compare.
        if seen := [setting for setting in sample.settings if any(setting)]:
            efforts[" or ".join(sorted({effort or "unset" for _, effort in seen}))].append(name)
            if served := {model for model, _ in seen if model}:
                models[" or ".join(sorted(served))].append(name)
    spellings = {model for sample in samples.values() for model, _ in sample.settings if model}
    if len(models) > 1 and not is_one_model(spellings):
        yield f"Not like for like: different models did the work ({_who(models)})."
    if len(efforts) > 1:
        advice = "" if any(each.mismatch for each in samples.values()) else " Set `effort` on the model to level it."
        yield f"Not like for like: reasoning effort differed ({_who(efforts)}).{advice}"


def _who(names_by_value: Mapping[str, list[str]]) -> str:
    return "; ".join(f"{value} for {series(names)}" for value, names in names_by_value.items())


def missing_data(samples: dict[str, Sample]) -> list[str]:
    """Sentences on what the figures leave out."""
    sentences = []
    outside = [f"{name} {text}" for name, sample in samples.items() if (text := _without_result(sample))]
    if outside:
        sentences.append(f"Attempts with no result are outside the rates: {'; '.join(outside)}.")
    if partial := [
        f"{count(sample.partial, 'attempt')} of {name}" for name, sample in samples.items() if sample.partial
    ]:
        sentences.append(f"Usage or cost is missing or partial for {series(partial)}, so true figures may be higher.")
    if redone := [f"{count(sample.redone, 'attempt')} of {name}" for name, sample in samples.items() if sample.redone]:
        sentences.append(f"An earlier result was replaced by --redo for {series(redone)}.")
    return sentences


def _without_result(sample: Sample) -> str:
    counts = {"killed": sample.killed, "unfinished": sample.unfinished}
    return ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)


def cache_effects(comparisons: Sequence[Comparison]) -> list[str]:
    """Sentences on cost advantages that come only from a cache that an earlier cell had warmed."""
    return [
        f"With an empty prompt cache, the cost gap between {pair.a} and {pair.b} "
        f"{'reverses' if (pair.cost.value > 1) != (pair.cold_cost.value > 1) else 'is no longer clear'}."
        for pair in comparisons
        if pair.cost and pair.cold_cost and pair.cost.significant
        if not pair.cold_cost.significant or (pair.cost.value > 1) != (pair.cold_cost.value > 1)
    ]


@dataclass(frozen=True, slots=True)
class Pair:
    """Two samples, and the index in each of the tasks that they share."""

    a: Sample
    b: Sample
    names: tuple[str, str]
    in_a: NDArray[np.intp]
    in_b: NDArray[np.intp]

    @classmethod
    def of(cls, a: Sample, b: Sample, names: tuple[str, str] | None = None) -> "Pair":
        shared = [task for task in a.tasks if task in b.tasks]
        in_a, in_b = (np.array([side.tasks[task] for task in shared], np.intp) for side in (a, b))
        return cls(a, b, names or (a.harness, b.harness), in_a, in_b)

    def known(self, name: str) -> tuple[Floats, Floats]:
        """Each side's means of one field, on the tasks where both are known."""
        a, b = self.a.means(name)[self.in_a], self.b.means(name)[self.in_b]
        both = ~np.isnan(a + b)
        return a[both], b[both]


class Gap(NamedTuple):
    """The mean of the differences on each task, and their variance."""

    mean: float
    variance: float
    tasks: int

    @classmethod
    def of(cls, differences: Floats, least: float) -> "Gap":
        """`least` is a floor for the sum of squares, as a few tasks can agree exactly by chance."""
        mean, tasks = float(differences.mean()), len(differences)
        return cls(mean, max(float(((differences - mean) ** 2).sum()), least) / max(tasks - 1, 1), tasks)

    @classmethod
    def of_rates(cls, differences: Floats, repeats: Floats | NDArray[np.intp]) -> "Gap":
        """`repeats` are the results on each task, of the side that has fewer."""
        return cls.of(differences, least=float((1 / repeats).mean()))

    @property
    def error(self) -> float:
        return math.sqrt(self.variance / self.tasks)

    @property
    def p_value(self) -> float:
        return t_test(self.mean / self.error, self.tasks - 1)


class CorrectedTest(NamedTuple):
    """A test after Holm's correction. `margin` is half the width of its interval."""

    p_value: float
    margin: float
    tasks_needed: int | None


UNTESTED = CorrectedTest(1.0, math.inf, None)


def compare_pairs(pairs: Sequence[Pair]) -> list[Comparison]:
    """The pairs are one family of tests for each measure. Each must share a task."""
    gaps = [_pass_gap(pair) for pair in pairs]
    costs, cold_costs, times = (typical_ratios(pairs, name) for name in ("total_cost", "cold_cost", "latency_ms"))
    return [
        Comparison(
            *pair.a.group,
            a=pair.a.harness,
            b=pair.b.harness,
            tasks=gap.tasks,
            difference=gap.mean,
            ci_low=max(gap.mean - test.margin, -1.0),
            ci_high=min(gap.mean + test.margin, 1.0),
            p_value=test.p_value,
            tasks_needed=test.tasks_needed,
            cost=costs.get(index),
            cold_cost=cold_costs.get(index),
            time=times.get(index),
            scripted=pair.a.scripted or pair.b.scripted,
            unfair=tuple(unfairness(dict(zip(pair.names, (pair.a, pair.b), strict=True)))),
        )
        for index, (pair, gap, test) in enumerate(zip(pairs, gaps, holm(gaps), strict=True))
    ]


def _pass_gap(pair: Pair) -> Gap:
    repeats = np.minimum(pair.a.repeats[pair.in_a], pair.b.repeats[pair.in_b])
    return Gap.of_rates(pair.a.pass_rates[pair.in_a] - pair.b.pass_rates[pair.in_b], repeats)


def typical_ratios(pairs: Sequence[Pair], name: str) -> dict[int, Ratio]:
    """By index, for one field of `Row`. A pair with no task on which both figures are above zero has none."""
    means = {sample: sample.means(name) for sample in {side for pair in pairs for side in (pair.a, pair.b)}}
    gaps = {}
    for index, pair in enumerate(pairs):
        a, b = means[pair.a][pair.in_a], means[pair.b][pair.in_b]
        if (usable := (a > 0) & (b > 0)).any():
            gaps[index] = Gap.of(np.log(a[usable] / b[usable]), least=SMALLEST_GAP**2)
    return _tested(gaps)


def mean_cost_ratios(pairs: Sequence[Pair]) -> dict[int, Ratio]:
    """By index, a's whole bill over b's, in which a dear task weighs more. The error is by the delta method."""
    gaps = {}
    for index, pair in enumerate(pairs):
        a, b = pair.known("total_cost")
        if a.any() and b.any():
            gaps[index] = Gap.of(math.log(a.sum() / b.sum()) + a / a.mean() - b / b.mean(), least=SMALLEST_GAP**2)
    return _tested(gaps)


def _tested(gaps: dict[int, Gap]) -> dict[int, Ratio]:
    """From gaps on the log scale."""
    ratios = {}
    for (index, gap), test in zip(gaps.items(), holm(list(gaps.values())), strict=True):
        bounded = test.margin < 20  # two tasks in a large family can give a margin that overflows
        low, high = (math.exp(gap.mean + side * test.margin) if bounded else None for side in (-1, 1))
        ratios[index] = Ratio(math.exp(gap.mean), low, high, test.p_value, gap.tasks, test.tasks_needed)
    return ratios


def holm(gaps: list[Gap]) -> list[CorrectedTest]:
    """Holm's step-down. An interval uses its test's corrected level, so it excludes zero exactly when p < 0.05."""
    tests = [UNTESTED] * len(gaps)
    tested = sorted((gap.p_value, index) for index, gap in enumerate(gaps) if gap.tasks > 1)
    adjusted, level = 0.0, ALPHA
    for step, (p_value, index) in enumerate(tested):
        gap, remaining = gaps[index], len(tested) - step
        if adjusted < ALPHA:
            level = ALPHA / remaining
        adjusted = max(adjusted, min(p_value * remaining, 1.0))
        margin = t_quantile(1 - level / 2, gap.tasks - 1) * gap.error
        tests[index] = CorrectedTest(adjusted, margin, None if adjusted < ALPHA else _tasks_needed(gap, level))
    return tests


def smallest_detectable(variance: float, tasks: int, level: float) -> float:
    return (t_quantile(1 - level / 2, tasks - 1) + t_quantile(POWER, tasks - 1)) * math.sqrt(variance / tasks)


def _tasks_needed(gap: Gap, level: float) -> int | None:
    """None where this many tasks were already enough to show the smallest gap worth finding."""
    target = max(abs(gap.mean), SMALLEST_GAP)
    # The normal approximation asks for a few tasks too few, so the search can start from it.
    tasks = max(gap.tasks, int(gap.variance * (sum(map(NormalDist().inv_cdf, (1 - level / 2, POWER))) / target) ** 2))
    while smallest_detectable(gap.variance, tasks, level) > target:
        tasks += max(1, 10 ** (len(str(tasks)) - 1) // 10)
    return int(float(f"{tasks:.2g}")) if tasks > gap.tasks else None
