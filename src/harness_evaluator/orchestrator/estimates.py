"""Ranges for costs and times. docs/price-method.md derives the constants, and says how often the ranges hold."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import fmean

from harness_evaluator.config import ModelSpec
from harness_evaluator.providers.prices import Prices, given_rates
from harness_evaluator.wire import Usage

Z = 1.645
"""Nine tenths of a normal distribution lie within this many standard deviations."""
TYPICAL_TASK = Usage(cache_read_tokens=1_190_000, cache_write_tokens=77_000, output_tokens=12_800)
"""The shares are assumed, and the size fits published costs."""
TYPICAL_JUDGEMENT = Usage(input_tokens=10_000, output_tokens=2000)
"""Assumed: one call, with the task and the diff."""
ARM_VARIANCE = 0.39
"""Of the log of a published arm's mean cost, over that of the typical task at its model's price."""
TASK_VARIANCE = 0.8
"""Of a published arm's costs, over their mean."""
PRIOR_TASKS = 4
"""The weight of that variance beside a sample's own. A few tasks tend to miss the rare expensive one."""


@dataclass(frozen=True, slots=True)
class Range:
    low: float = 0.0
    likely: float = 0.0
    high: float = 0.0

    @classmethod
    def around(cls, likely: float, log_variance: float) -> "Range":
        factor = math.exp(Z * math.sqrt(log_variance))
        return cls(likely / factor, likely, likely * factor)

    def __add__(self, other: "Range") -> "Range":
        """Errors are not taken to cancel, as arms share their tasks."""
        return Range(self.low + other.low, self.likely + other.likely, self.high + other.high)

    def __mul__(self, factor: "Range | float") -> "Range":
        by = factor if isinstance(factor, Range) else Range(factor, factor, factor)
        return Range(self.low * by.low, self.likely * by.likely, self.high * by.high)

    def share_within(self, cap: float) -> "Range":
        return Range(*(cap / figure if figure > cap else 1.0 for figure in (self.low, self.likely, self.high)))

    def at_least(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low), max(self.likely, other.likely), max(self.high, other.high))


ONCE = Range(1, 1, 1)
# Published results hold no times, so these two are guesses.
GUESSED_SECONDS = Range(120, 300, 900)
GUESSED_SECONDS_WITHOUT_MODEL = Range(2, 10, 60)


def list_price(model: ModelSpec, usage: Usage) -> float | None:
    """By the entry's own price, or else the list's for a prompt of ordinary length."""
    if model.price:
        rates = given_rates(model.price)
    elif listing := Prices.of(model).listing(model.id):
        rates = listing.rates(time.time(), prompt_tokens=0)
    else:
        return None
    return rates.prompt_cost(usage) + rates.output_cost(usage)


def from_list_price(model: ModelSpec, usage: Usage, tasks: int) -> Range | None:
    """The mean cost of so many tasks. None if the model has no price."""
    usd = list_price(model, usage)
    return None if usd is None else Range.around(usd, ARM_VARIANCE + TASK_VARIANCE / tasks)


def from_results(seen: Mapping[str, float], task_ids: Collection[str], doubt: float = 0.0) -> dict[str, Range]:
    """For each task, its own earlier figure or else the mean of all. The ranges hold for their sum, not one by one.

    `doubt` is a further variance of the logarithm, for results on tasks of another kind.
    """
    mean = fmean(seen.values())
    squares = sum((figure / mean - 1) ** 2 for figure in seen.values()) if mean else 0.0
    variance = (PRIOR_TASKS * TASK_VARIANCE + squares) / (PRIOR_TASKS + len(seen) - 1)
    error = doubt + variance * (1 / len(seen) + 1 / len(task_ids))
    return {task_id: Range.around(seen.get(task_id, mean), error) for task_id in task_ids}
