"""Each track's analysis of `success`, the partial credit: the mixed model, the bootstrap and consistency."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness_evaluator.stats.intervals import bootstrap
from harness_evaluator.stats.mixed_model import MixedModel, SuccessMatrix, mixed_model, obstacle
from harness_evaluator.stats.records import Estimate
from harness_evaluator.stats.samples import Rows, Sample, read_samples
from harness_evaluator.wording import count


@dataclass(frozen=True, slots=True)
class Consistency:
    """How steady one harness is with one model."""

    harness: str
    model: str
    results: int
    mean: Estimate
    """Every task weighs the same. The interval is the bootstrap's."""
    std: float | None
    cv: float | None
    """The coefficient of variation: `std` over the mean."""
    min: float
    max: float
    unsteady: float | None
    """Of the repeated tasks, the share that both passed and failed."""


@dataclass(frozen=True, slots=True)
class Analysis:
    track: str
    results: int
    tasks: int
    scripted: bool
    mixed_model: MixedModel | None
    """None where the results cannot support one. A warning then says why."""
    bootstrap: dict[str, Estimate]
    """Each harness's mean, over the models that it ran with."""
    consistency: tuple[Consistency, ...]
    warnings: tuple[str, ...]


FEW_RESULTS = 30
FEW_TASKS = 20


def analyze_results(rows: Rows, *, seed: int = 0) -> list[Analysis]:
    """One analysis for each track, in name order. `seed` fixes the bootstrap."""
    tracks: defaultdict[str, list[Sample]] = defaultdict(list)
    for group, samples in read_samples(rows).items():
        tracks[group.track] += samples
    return [_analysis(track, samples, seed) for track, samples in tracks.items()]


def _analysis(track: str, every: Sequence[Sample], seed: int) -> Analysis:
    scripted = any(sample.scripted for sample in every)
    if not (samples := [sample for sample in every if sample.results]):
        return Analysis(track, 0, 0, scripted, None, {}, (), ("No cell has a result, so there is nothing to analyse.",))
    data = SuccessMatrix(samples)
    why_not = obstacle(data)
    model = None if why_not else mixed_model(data)
    return Analysis(
        track,
        results=int(data.counts.sum()),
        tasks=len(data.means),
        scripted=scripted,
        mixed_model=model,
        bootstrap=dict(_by_harness(data, seed)),
        consistency=tuple(_consistency(sample, seed) for sample in samples),
        warnings=(*([f"No mixed model: {why_not}."] if why_not else []), *_warnings(data, model)),
    )


def _warnings(data: SuccessMatrix, model: MixedModel | None) -> Iterator[str]:
    if (results := int(data.counts.sum())) < FEW_RESULTS:
        yield f"Only {count(results, 'result')}: with fewer than {FEW_RESULTS}, these figures are unreliable."
    if 1 < (tasks := len(data.means)) < FEW_TASKS:
        yield f"With {tasks} tasks, bootstrap intervals are too narrow. Trust those of the leaderboard."
    if model and not model.converged:
        yield "The mixed model did not converge. Do not rely on its figures."
    if model and data.confounded:
        yield "Some harnesses share no model with the rest, so their coefficients include the effect of the model."


def _by_harness(data: SuccessMatrix, seed: int) -> Iterator[tuple[str, Estimate]]:
    harnesses = data.levels["harness"]
    for harness in sorted(set(harnesses)):
        totals, models = (values[:, harnesses == harness].sum(axis=1) for values in (data.means, data.seen))
        yield str(harness), bootstrap(totals[models > 0] / models[models > 0], seed)


def _consistency(sample: Sample, seed: int) -> Consistency:
    mean = bootstrap(sample.by_task(sample.success), seed)
    std = float(sample.success.std(ddof=1)) if len(sample.results) > 1 else None
    repeated = sample.pass_rates[sample.repeats > 1]
    return Consistency(
        sample.harness,
        sample.group.models,
        len(sample.results),
        mean,
        std,
        cv=std / mean.value if std is not None and mean.value else None,
        min=float(sample.success.min()),
        max=float(sample.success.max()),
        unsteady=float(np.mean((repeated > 0) & (repeated < 1))) if len(repeated) else None,
    )
