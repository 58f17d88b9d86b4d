"""SciPy is too large to install for a few functions, so ours are held to its answers."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special

from harness_evaluator.stats import analysis, analyze_results
from harness_evaluator.stats.decision import bounds
from harness_evaluator.stats.distributions import beta_quantile, t_quantile, t_test
from harness_evaluator.stats.minimum import minimise
from tests.stats.simulation import simulate

DEGREES = (0, 1, 2, 2.5, 3, 7, 29, 200, 5_000, 100_000, math.nan)
SHAPES = (0.004, 0.3, 1, 2.5, 10, 400, 100_000)


@pytest.mark.parametrize("df", DEGREES)
def test_students_t(df):
    for statistic in (0, 1e-9, 0.3, -1, 1.7, 1.96, -4, 30, 1e6, 1e200, math.inf, math.nan):
        expected = 2 * special.stdtr(df, -abs(statistic))
        assert t_test(statistic, df) == pytest.approx(expected, rel=1e-8, abs=1e-200, nan_ok=True), statistic
    for probability in (1e-15, 1e-6, 0.01, 0.4, 0.5, 0.8, 0.975, 1 - 1e-7, 1):
        expected = special.stdtrit(df, probability)
        assert t_quantile(probability, df) == pytest.approx(expected, rel=1e-8, nan_ok=True), probability


@pytest.mark.parametrize("probability", [0.5, 0.95, 0.9995])
def test_beta_quantiles(probability):
    for a, b in itertools.product(SHAPES, SHAPES):
        assert beta_quantile(probability, a, b) == pytest.approx(special.betaincinv(a, b, probability), abs=1e-8)


def test_the_chance_of_crossing_a_bound(monkeypatch):
    cases = [(1, 1.4), (6, 2.1), (20, 2.8)]
    ours = [bounds._crossing_chance(*case) for case in cases]
    monkeypatch.setattr(bounds, "_normal_below", special.ndtr)
    assert ours == pytest.approx([bounds._crossing_chance(*case) for case in cases], abs=1e-6)


@pytest.mark.parametrize("runs", [20, pytest.param(2000, marks=pytest.mark.slow)])
def test_the_mixed_model_fits_at_least_as_well(monkeypatch, runs):
    shortfalls = []

    def beside_scipy(objective, start, ceiling):
        options = {"ftol": 1e-13, "gtol": 1e-8, "maxfun": 300}
        limits = [(0, ceiling)] * len(start)
        theirs = optimize.minimize(objective, start, jac=True, method="TNC", bounds=limits, options=options)
        point, gradient = minimise(objective, start, ceiling)
        shortfalls.append(objective(point)[0] - theirs.fun)
        return point, gradient

    monkeypatch.setattr(analysis, "minimise", beside_scipy)
    for seed in range(runs):
        random = np.random.default_rng(seed)
        skills = {name: random.normal() for name in "abcde"[: random.integers(2, 6)]}
        tasks, repeats, interaction = random.choice([4, 8, 30]), random.choice([1, 2, 4]), random.choice([0, 1, 4])
        models = "xyz"[: random.integers(1, 4)]
        rows = [
            row for m in models for row in simulate(random, skills, tasks, repeats, interaction=interaction, model=m)
        ]
        analyze_results([row for row in rows if random.random() < 0.9])
    assert len(shortfalls) > runs * 0.9
    assert max(shortfalls) < 1e-7
