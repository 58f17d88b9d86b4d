"""Each track's analysis, and what to beware of in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from harness_evaluator.stats.analysis.mixed import Table, mixed_model, obstacle
from harness_evaluator.stats.analysis.records import Analysis, Consistency, MixedModel
from harness_evaluator.stats.intervals import bootstrap
from harness_evaluator.stats.records import Estimate
from harness_evaluator.stats.samples import Rows, Sample, read_samples
from harness_evaluator.wording import count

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
    table = Table(samples)
    why_not = obstacle(table)
    model = None if why_not else mixed_model(table)
    return Analysis(
        track,
        results=int(table.counts.sum()),
        tasks=len(table.means),
        scripted=scripted,
        mixed_model=model,
        bootstrap=dict(_by_harness(table, seed)),
        consistency=tuple(_consistency(sample, seed) for sample in samples),
        warnings=(*([f"No mixed model: {why_not}."] if why_not else []), *_warnings(table, model)),
    )


def _warnings(table: Table, model: MixedModel | None) -> Iterator[str]:
    if (results := int(table.counts.sum())) < FEW_RESULTS:
        yield f"Only {count(results, 'result')}: with fewer than {FEW_RESULTS}, these figures are unreliable."
    if 1 < (tasks := len(table.means)) < FEW_TASKS:
        yield f"With {tasks} tasks, bootstrap intervals are too narrow. Trust those of the leaderboard."
    if model and not model.converged:
        yield "The mixed model did not converge. Do not rely on its figures."
    if model and table.confounded:
        yield "Some harnesses share no model with the rest, so their coefficients include the effect of the model."


def _by_harness(table: Table, seed: int) -> Iterator[tuple[str, Estimate]]:
    harnesses = table.levels["harness"]
    for harness in sorted(set(harnesses)):
        totals, models = (values[:, harnesses == harness].sum(axis=1) for values in (table.means, table.seen))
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
