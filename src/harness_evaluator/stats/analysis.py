"""Where the variation in success comes from: the mixed model, the bootstrap and consistency."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness_evaluator.stats.distributions import t_quantile, t_test
from harness_evaluator.stats.intervals import bootstrap
from harness_evaluator.stats.minimum import minimise
from harness_evaluator.stats.records import ALPHA, Estimate
from harness_evaluator.stats.samples import Floats, Rows, Sample, read_samples
from harness_evaluator.wording import count, series

EPSILON = 1e-12
"""A sum of squares below this is rounding error."""
CEILING = 14.0
"""The upper bound of log(1 + variance / residual variance). A fit that reaches it has not converged."""
FEW_RESULTS = 30
FEW_TASKS = 20


@dataclass(frozen=True, slots=True)
class Coefficient:
    """A harness's or model's gap to the baseline, the first by name. The intercept is the baseline's mean."""

    factor: str
    """intercept, harness or model."""
    level: str
    estimate: float
    std_error: float
    df: int
    ci_low: float
    ci_high: float
    p_value: float
    """Not corrected for multiple comparisons."""


@dataclass(frozen=True, slots=True)
class Component:
    """One source of variance, and its share of them all."""

    source: str
    variance: float
    share: float


@dataclass(frozen=True, slots=True)
class MixedModel:
    formula: str
    coefficients: tuple[Coefficient, ...]
    variance: tuple[Component, ...]
    converged: bool


@dataclass(frozen=True, slots=True)
class Problem:
    """The input of a fit. A task has one column for each harness and model."""

    means: Floats
    """Tasks by columns. Ignored where the count is zero."""
    counts: Floats
    scatter: float
    """The sum of squares of the repeats about their means."""
    design: Floats
    """Columns by fixed effects."""
    random_effect_matrices: Floats
    """Random effects by columns by columns."""


@dataclass(frozen=True, slots=True)
class Fit:
    coefficients: Floats
    covariance: Floats
    variances: Floats
    residual: float
    converged: bool


class SuccessMatrix:
    """One track's mean success, with a row for each task and a column for each sample."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        tasks = {task: row for row, task in enumerate(sorted({task for sample in samples for task in sample.tasks}))}
        self.means, self.counts = np.zeros((2, len(tasks), len(samples)))
        self.scatter = 0.0
        for column, sample in enumerate(samples):
            rows, means = [tasks[task] for task in sample.tasks], sample.by_task(sample.success)
            self.means[rows, column], self.counts[rows, column] = means, sample.repeats
            self.scatter += float(((sample.success - means[sample.task_of]) ** 2).sum())
        self.seen = (self.counts > 0).astype(float)
        self.levels = {
            "harness": np.array([sample.harness for sample in samples]),
            "model": np.array([sample.group.models for sample in samples]),
        }

    @cached_property
    def terms(self) -> dict[tuple[str, str], Floats]:
        """The fixed effects by factor and level. One that depends linearly on earlier ones is left out."""
        harness, model = min(zip(*self.levels.values(), strict=True))
        baseline = {"harness": harness, "model": model}
        terms = {("intercept", f"{harness} with {model}"): np.ones(self.means.shape[1])}
        for factor, levels in self.levels.items():
            for level in sorted(set(levels) - {baseline[factor]}):
                column = (levels == level).astype(float)
                if np.linalg.matrix_rank([*terms.values(), column]) > len(terms):
                    terms[factor, str(level)] = column
        return terms

    @property
    def design(self) -> Floats:
        return np.column_stack(list(self.terms.values()))

    @property
    def confounded(self) -> bool:
        return len(self.terms) < sum(len(set(levels)) for levels in self.levels.values()) - 1

    def df(self, factor: str) -> int:
        """A factor is tested against its interaction with the task, so tasks count and repeats do not."""
        tasks = len(self.means)
        if factor not in self.levels:
            return tasks - 1
        levels = self.levels[factor]
        met = sum(int(self.seen[:, levels == level].any(axis=1).sum()) for level in set(levels))
        return met - tasks - (len(set(levels)) - 1)

    def random_effect_matrices(self) -> dict[str, Floats]:
        """For each random effect, which columns share it. An effect that duplicates an earlier one is left out."""
        harness, model = (np.equal.outer(levels, levels).astype(float) for levels in self.levels.values())
        effects = {"task": np.ones_like(harness), "harness × task": harness, "model × task": model}
        distinct: dict[str, Floats] = {}
        for name, matrix in (effects | {"harness × model × task": harness * model}).items():
            if not any(np.array_equal(matrix, other) for other in distinct.values()):
                distinct[name] = matrix
        return distinct


def obstacle(data: SuccessMatrix) -> str | None:
    """Why no model can be fitted, if none can."""
    if len(data.means) < 2:
        return "it needs at least two tasks"
    if data.scatter < EPSILON and np.ptp(data.means[data.counts > 0]) < EPSILON:
        return f"every result has a success of {data.means.max():g}, so there is no variation to explain"
    if thin := list(dict.fromkeys(factor for factor, _ in data.terms if data.df(factor) < 1)):
        return f"too few tasks were run by more than one {series(thin, 'or')}"
    if data.scatter < EPSILON and _unexplained(data) < EPSILON:
        return "the harness, the model and the task account for every result exactly, which leaves no error to estimate"
    return None


def _unexplained(data: SuccessMatrix) -> float:
    """The sum of squares that is left once the fixed effects and each task's own level are taken out."""
    values = np.dstack([data.means, np.broadcast_to(data.design, (len(data.means), *data.design.shape))])
    if data.means.shape[1] > 1:
        values -= (values * data.seen[..., None]).sum(axis=1, keepdims=True) / data.seen.sum(axis=1)[:, None, None]
    known = values[data.counts > 0]
    fitted = known[:, 1:] @ np.linalg.lstsq(known[:, 1:], known[:, 0], rcond=None)[0]
    return float(((known[:, 0] - fitted) ** 2).sum())


def mixed_model(data: SuccessMatrix) -> MixedModel:
    """Fit the model. `obstacle` must have found nothing."""
    random_effects, columns = data.random_effect_matrices(), data.means.shape[1]
    factors = [f"C({factor})" for factor in dict.fromkeys(factor for factor, _ in data.terms) if factor != "intercept"]
    effects = [f"(1|{name.replace(' × ', ':')})" for name in random_effects]
    counts, last = data.counts, {"residual": 1.0}
    if data.scatter < EPSILON:
        # With no spread among repeats, the finest interaction is all the error there is.
        counts, (finest, _) = data.seen, random_effects.popitem()
        last = {finest: 1.0, "residual": 0.0} if data.counts.max() > 1 else {f"{finest} and residual": 1.0}
    stacked = np.array(list(random_effects.values())).reshape(-1, columns, columns)
    fit = _fit(Problem(data.means, counts, data.scatter, data.design, stacked))
    variances = dict(_fixed_variances(data, fit)) | dict(zip(random_effects, map(float, fit.variances), strict=True))
    variances |= {source: part * fit.residual for source, part in last.items()}
    total = sum(variances.values())
    return MixedModel(
        f"success ~ {' + '.join([*(factors or ['1']), *effects])}",
        tuple(_coefficients(data, fit)),
        tuple(Component(source, variance, variance / total) for source, variance in variances.items()),
        fit.converged,
    )


def _coefficients(data: SuccessMatrix, fit: Fit) -> Iterator[Coefficient]:
    errors = np.sqrt(np.diag(fit.covariance))
    for (factor, level), estimate, error in zip(data.terms, fit.coefficients.tolist(), errors.tolist(), strict=True):
        df = data.df(factor)
        margin, p_value = t_quantile(1 - ALPHA / 2, df) * error, t_test(estimate / error, df)
        yield Coefficient(factor, level, estimate, error, df, estimate - margin, estimate + margin, p_value)


def _fixed_variances(data: SuccessMatrix, fit: Fit) -> Iterator[tuple[str, float]]:
    """The variance among each factor's effects, less what the error in estimating them adds to it."""
    for factor in data.levels:
        if (own := np.array([name == factor for name, _ in data.terms])).any():
            centred = (data.design - data.design.mean(axis=0)) * own
            spread = centred.T @ centred / len(centred)
            yield (
                factor,
                max(float(fit.coefficients @ spread @ fit.coefficients - (spread * fit.covariance).sum()), 0.0),
            )


def _fit(problem: Problem) -> Fit:
    logs, converged = np.ones(len(problem.random_effect_matrices)), True
    if len(logs):
        logs, gradient = minimise(lambda logs: _evaluate(problem, logs)[:2], logs, CEILING)
        slope = np.where(logs > 0, gradient, np.minimum(gradient, 0))
        converged = bool(np.abs(slope).max() < 1e-3 and logs.max() < CEILING)
    _, _, coefficients, covariance, residual = _evaluate(problem, logs)
    return Fit(coefficients, covariance * residual, np.expm1(logs) * residual, residual, converged)


def _evaluate(problem: Problem, logs: Floats) -> tuple[float, Floats, Floats, Floats, float]:
    """The deviance per task and its gradient, then the estimates that go with these variances."""
    design, roots = problem.design, np.sqrt(problem.counts)
    weights = roots[:, :, None] * roots[:, None, :]
    scaled = np.eye(len(design)) + weights * np.tensordot(np.expm1(logs), problem.random_effect_matrices, 1)
    precisions = weights * np.linalg.inv(scaled)
    precision = precisions.sum(axis=0)
    covariance = np.linalg.inv(design.T @ precision @ design)
    coefficients = covariance @ design.T @ np.einsum("tij,tj->i", precisions, problem.means)
    residuals = problem.means - design @ coefficients
    pulls = np.einsum("tij,tj->ti", precisions, residuals)
    df = float(problem.counts.sum()) - design.shape[1]
    residual = (float((residuals * pulls).sum()) + problem.scatter) / df
    deviance = np.linalg.slogdet(scaled)[1].sum() - np.linalg.slogdet(covariance)[1] + df * math.log(residual)
    leverage = (precisions @ (design @ covariance @ design.T) @ precisions).sum(axis=0)
    slopes = (problem.random_effect_matrices * (precision - leverage - pulls.T @ pulls / residual)).sum(axis=(1, 2))
    return float(deviance) / len(roots), slopes * np.exp(logs) / len(roots), coefficients, covariance, residual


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
    mismatch: str = ""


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


def analyze_results(rows: Rows, *, seed: int = 0) -> list[Analysis]:
    """One analysis for each track, in name order. `seed` fixes the bootstrap."""
    tracks: defaultdict[str, list[Sample]] = defaultdict(list)
    for group, samples in read_samples(rows).items():
        tracks[group.track] += samples
    return [_analysis(track, samples, seed) for track, samples in tracks.items()]


def _analysis(track: str, every: Sequence[Sample], seed: int) -> Analysis:
    scripted = any(sample.scripted for sample in every)
    if not (samples := [sample for sample in every if sample.results]):
        return Analysis(track, 0, 0, scripted, None, {}, (), ("There are no results, so there is nothing to analyse.",))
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
        mismatch=sample.mismatch,
    )
