"""The stored analyses of each arm's results, as arrays in the order of its sample."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harness_evaluator.stats.anatomy import Source
from harness_evaluator.stats.cell_analysis import CellAnalysis, read_analyses
from harness_evaluator.stats.cost_drivers import CostDrivers, PromptPart
from harness_evaluator.stats.samples import Floats, Sample
from harness_evaluator.store import Store
from harness_evaluator.wire import Purpose

_BY_PART = ("new", "new_cached", "resent", "resent_cached")
_TOTALS = tuple(name for name in CostDrivers._fields if name not in _BY_PART)


@dataclass(slots=True)
class SideCallMeans:
    """Tokens and cost are over the calls for which they are known."""

    calls: float = 0.0
    tokens: float | None = None
    cost_usd: float | None = None
    models: set[str] = field(default_factory=set)


class AnalysedSample:
    """Each array has a line for each result, with NaN for unknown. No analysis is kept, as a run may be large."""

    def __init__(self, sample: Sample) -> None:
        self.sample, results = sample, len(sample.results)
        self.call_weights = sample.weights(sample.column("num_api_calls"))
        self.token_weights = sample.weights(sample.prompt_tokens + sample.column("output_tokens"))
        self.costs = sample.column("total_cost")
        self.cost_weights = sample.weights(self.costs)
        self.calls, self.turns, self.cache_breaks, self.output_cost = np.full((4, results), np.nan)
        self.input, self.first_prompt = np.full((2, results, 2 * len(Source)), np.nan)
        """The tokens of each `Source`, and then their costs."""
        self.growth: list[array[int]] = []
        """For each turn, the known sizes of its prompt."""
        self.side_calls: defaultdict[Purpose, SideCallMeans] = defaultdict(SideCallMeans)
        self.tool_calls: defaultdict[str, float] = defaultdict(float)
        self._drivers = np.full((results, len(_TOTALS) + len(_BY_PART) * len(PromptPart)), np.nan)

    def add(self, index: int, analysis: CellAnalysis) -> None:
        cell, drivers = analysis.anatomy, analysis.drivers
        if not (weight := self.call_weights.item(index)):  # Its harness is not metered.
            return
        self.calls[index] = cell.calls
        if cell.turns or cell.side_calls or not cell.calls:  # Otherwise its conversation was not kept.
            self.turns[index], self.cache_breaks[index] = cell.turns, cell.cache_breaks
        self.output_cost[index] = cell.output_cost_usd
        self.input[index] = cell.input.tokens + cell.input.costs
        if cell.first_prompt:
            self.first_prompt[index] = cell.first_prompt.tokens + cell.first_prompt.costs
        self._drivers[index] = sum(drivers[len(_TOTALS) :], drivers[: len(_TOTALS)])
        while len(self.growth) < len(cell.growth):
            self.growth.append(array("q"))
        for sizes, tokens in zip(self.growth, cell.growth, strict=False):
            if tokens is not None:
                sizes.append(tokens)
        for tool, uses in cell.tool_calls.items():
            self.tool_calls[tool] += uses * weight
        for side in cell.side_calls:
            means = self.side_calls[side.purpose]
            means.calls += side.calls * weight
            if side.tokens is not None and self.token_weights[index]:
                means.tokens = (means.tokens or 0.0) + side.tokens * self.token_weights.item(index)
            if side.cost_usd is not None and self.cost_weights[index]:
                means.cost_usd = (means.cost_usd or 0.0) + side.cost_usd * self.cost_weights.item(index)
            means.models.update(side.models)

    @cached_property
    def drivers(self) -> dict[str, Floats]:
        """By field of `CostDrivers`, each task's mean over the results whose cost is known. Tasks are the last axis."""
        priced = np.where(self.cost_weights[:, None] > 0, self._drivers, np.nan)
        means = np.array([self.sample.by_task(column) for column in priced.T])
        by_part = np.split(means[len(_TOTALS) :], len(_BY_PART))
        return dict(zip(CostDrivers._fields, [*means[: len(_TOTALS)], *by_part], strict=True))


def analysed_samples(store: Store, run: str, samples: Iterable[Sample]) -> list[AnalysedSample]:
    """Those in which some result made a call."""
    found = [AnalysedSample(sample) for sample in samples if any(row.num_api_calls for row in sample.results)]
    places = {row.cell_id: (each, index) for each in found for index, row in enumerate(each.sample.results)}
    for cell_id, analysis in read_analyses(store, run) if found else ():
        if place := places.get(cell_id):
            place[0].add(place[1], analysis)
    return found
