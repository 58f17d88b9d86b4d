"""The mixed model: harness and model are fixed, and the task and its interactions with them are random."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from harness_evaluator.stats.analysis import reml
from harness_evaluator.stats.analysis.records import Coefficient, Component, MixedModel
from harness_evaluator.stats.intervals import t_quantile, t_test
from harness_evaluator.stats.records import ALPHA
from harness_evaluator.stats.samples import Floats, Sample
from harness_evaluator.wording import series

NOTHING = 1e-12
"""A sum of squares below this is rounding."""


class Table:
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
        """The fixed effects by factor and level, without those that the ones before them already account for."""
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

    def kinships(self) -> dict[str, Floats]:
        """Which columns share each random effect. One that groups them as an earlier one does is left out."""
        harness, model = (np.equal.outer(levels, levels).astype(float) for levels in self.levels.values())
        effects = {"task": np.ones_like(harness), "harness × task": harness, "model × task": model}
        distinct: dict[str, Floats] = {}
        for name, kinship in (effects | {"harness × model × task": harness * model}).items():
            if not any(np.array_equal(kinship, other) for other in distinct.values()):
                distinct[name] = kinship
        return distinct


def obstacle(table: Table) -> str | None:
    """Why no model can be fitted, if none can."""
    if len(table.means) < 2:
        return "it needs at least two tasks"
    if table.scatter < NOTHING and np.ptp(table.means[table.counts > 0]) < NOTHING:
        return f"every result has a success of {table.means.max():g}, so there is no variation to explain"
    if thin := list(dict.fromkeys(factor for factor, _ in table.terms if table.df(factor) < 1)):
        return f"too few tasks were run by more than one {series(thin, 'or')}"
    if table.scatter < NOTHING and _unexplained(table) < NOTHING:
        return "the harness, the model and the task account for every result exactly, which leaves no error to estimate"
    return None


def _unexplained(table: Table) -> float:
    """The sum of squares that is left once the fixed effects and each task's own level are taken out."""
    values = np.dstack([table.means, np.broadcast_to(table.design, (len(table.means), *table.design.shape))])
    if table.means.shape[1] > 1:
        values -= (values * table.seen[..., None]).sum(axis=1, keepdims=True) / table.seen.sum(axis=1)[:, None, None]
    known = values[table.counts > 0]
    fitted = known[:, 1:] @ np.linalg.lstsq(known[:, 1:], known[:, 0], rcond=None)[0]
    return float(((known[:, 0] - fitted) ** 2).sum())


def mixed_model(table: Table) -> MixedModel:
    """For a table that has no `obstacle`."""
    kinships, columns = table.kinships(), table.means.shape[1]
    factors = [f"C({factor})" for factor in dict.fromkeys(factor for factor, _ in table.terms) if factor != "intercept"]
    effects = [f"(1|{name.replace(' × ', ':')})" for name in kinships]
    counts, last = table.counts, {"residual": 1.0}
    if table.scatter < NOTHING:
        # With no spread among repeats, the finest interaction is all the error there is.
        counts, (finest, _) = table.seen, kinships.popitem()
        last = {finest: 1.0, "residual": 0.0} if table.counts.max() > 1 else {f"{finest} and residual": 1.0}
    stacked = np.array(list(kinships.values())).reshape(-1, columns, columns)
    fit = reml.fit(reml.Problem(table.means, counts, table.scatter, table.design, stacked))
    variances = dict(_fixed_variances(table, fit)) | dict(zip(kinships, map(float, fit.variances), strict=True))
    variances |= {source: part * fit.residual for source, part in last.items()}
    total = sum(variances.values())
    return MixedModel(
        f"success ~ {' + '.join([*(factors or ['1']), *effects])}",
        tuple(_coefficients(table, fit)),
        tuple(Component(source, variance, variance / total) for source, variance in variances.items()),
        fit.converged,
    )


def _coefficients(table: Table, fit: reml.Fit) -> Iterator[Coefficient]:
    errors = np.sqrt(np.diag(fit.covariance))
    for (factor, level), estimate, error in zip(table.terms, fit.coefficients.tolist(), errors.tolist(), strict=True):
        df = table.df(factor)
        margin, p_value = t_quantile(1 - ALPHA / 2, df) * error, t_test(estimate / error, df)
        yield Coefficient(factor, level, estimate, error, df, estimate - margin, estimate + margin, p_value)


def _fixed_variances(table: Table, fit: reml.Fit) -> Iterator[tuple[str, float]]:
    """The variance among each factor's effects, less what the error in estimating them adds to it."""
    for factor in table.levels:
        if (own := np.array([name == factor for name, _ in table.terms])).any():
            centred = (table.design - table.design.mean(axis=0)) * own
            spread = centred.T @ centred / len(centred)
            yield (
                factor,
                max(float(fit.coefficients @ spread @ fit.coefficients - (spread * fit.covariance).sum()), 0.0),
            )
