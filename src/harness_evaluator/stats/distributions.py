"""Student's t and the beta distribution. SciPy has them, but would add 140 MB to the install. The tests compare."""

import math
from functools import lru_cache
from itertools import count
from statistics import NormalDist

PRECISION = 1e-12
"""The relative size of a step at which a search has arrived."""


def t_test(statistic: float, df: float) -> float:
    """The two-sided p-value."""
    if not df > 0 or math.isnan(statistic):
        return math.nan
    square = statistic * statistic
    if math.isinf(square):
        return 0.0
    return _beta_below(df / (df + square), square / (df + square), df / 2, 0.5)


@lru_cache(maxsize=4096)
def t_quantile(probability: float, df: float) -> float:
    if not df > 0:
        return math.nan
    tail = min(probability, 1 - probability)
    # The normal quantile is too small and the tail is convex, so Newton's steps approach without overshooting.
    size = -NormalDist().inv_cdf(tail) if tail else math.inf
    while size < math.inf and (step := (t_test(size, df) / 2 - tail) / _t_density(size, df)) > PRECISION * size:
        size += step
    return math.copysign(size, probability - 0.5)


def beta_quantile(probability: float, a: float, b: float) -> float:
    """By Newton's method. Where a step would leave the range that holds the answer, the range is halved."""
    mean = a / (a + b)
    if_normal = NormalDist(mean, math.sqrt(mean * (1 - mean) / (a + b + 1))).inv_cdf(probability)
    low, high, x = 0.0, 1.0, if_normal if 0 < if_normal < 1 else mean
    while low < x < high:
        excess = _beta_below(x, 1 - x, a, b) - probability
        low, high = (low, x) if excess > 0 else (x, high)
        scale = _beta_scale(x, 1 - x, a, b)
        step = excess * x * (1 - x) / scale if scale else math.inf
        if abs(step) <= PRECISION * x:
            break
        x = x - step if low < x - step < high else (low + high) / 2
    return x


def _t_density(t: float, df: float) -> float:
    return math.exp(-(df + 1) / 2 * math.log1p(t * t / df) - _log_beta(df / 2, 0.5)) / math.sqrt(df)


def _beta_below(x: float, rest: float, a: float, b: float) -> float:
    """The chance of a value below x. `rest` is 1 - x, which the caller may know to more digits."""
    if not (x and rest):
        return x
    if x < (a + 1) / (a + b + 2):  # The fraction converges fast only on this side.
        return _beta_scale(x, rest, a, b) / (a * _continued_fraction(x, a, b))
    return 1 - _beta_scale(x, rest, a, b) / (b * _continued_fraction(rest, b, a))


def _beta_scale(x: float, rest: float, a: float, b: float) -> float:
    """The density, times x (1 - x)."""
    return math.exp(a * math.log(x) + b * math.log(rest) - _log_beta(a, b))


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _continued_fraction(x: float, a: float, b: float) -> float:
    """1 + d1 / (1 + d2 / (1 + ...)) of the incomplete beta function, by the recurrence of its convergents."""
    value, earlier_numerator, earlier_denominator = 1.0, 1.0, 0.0
    for m in count():
        before = value
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        for term in (odd, even):
            # Each step divides by the new denominator, so that nothing overflows.
            denominator = 1 + term * earlier_denominator
            value, earlier_numerator = (value + term * earlier_numerator) / denominator, value / denominator
            earlier_denominator = 1 / denominator
        if not abs(value - before) > PRECISION * value / 100:
            break
    return value
