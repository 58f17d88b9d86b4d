"""Why one cell cost more than another."""

import numpy as np

from harness_evaluator.reporting.cell_detail import CellDetail
from harness_evaluator.stats.cost_causes import split_gaps
from harness_evaluator.stats.cost_drivers import CostDrivers, cost_drivers
from harness_evaluator.stats.cost_gaps import gap_words
from harness_evaluator.wording import dollars

NAMES = ("A", "B")


def explain_gap(a: CellDetail, b: CellDetail) -> list[str]:
    """The causes of the gap, as for two arms, and the part that a warm cache had in it. Empty if a cost is unknown."""
    a_usd, b_usd = a.row.total_cost, b.row.total_cost
    if not a_usd or not b_usd or a.row.usage_partial or b.row.usage_partial or a.under_way or b.under_way:
        return []
    cells = sorted(zip(NAMES, (a_usd, b_usd), (a, b), strict=True), key=lambda cell: -cell[1])
    names, costs, details = zip(*cells, strict=True)
    found = [cost_drivers(detail.anatomy, detail.conversations) for detail in details]
    # `split_gaps` takes arrays that end in the two sides and their tasks. Here there is one task.
    drivers = {
        field: np.array([getattr(each, field) for each in found], float).T[..., None] for field in CostDrivers._fields
    }
    same_model = (a.row.model, a.row.reviewer) == (b.row.model, b.row.reviewer)
    causes = split_gaps(np.array(costs)[:, None], drivers, same_model=same_model)
    said = gap_words(names[0], names[1], costs[0], costs[1], {cause: usd.item() for cause, usd in causes.items()})
    return [f"{said.claim}{said.rest}.", *_warm_starts(a, b)]


def _warm_starts(a: CellDetail, b: CellDetail) -> list[str]:
    saved = [(detail.row.cold_cost or 0.0) - (detail.row.total_cost or 0.0) for detail in (a, b)]
    if dollars(max(saved[0], 0)) == dollars(max(saved[1], 0)):
        return []
    sentences = [
        f"{name} found some of its first prompt already in the provider's cache, which saved it {dollars(usd)}."
        for name, usd in zip(NAMES, saved, strict=True)
        if usd > 0
    ]
    cold = f"From an empty cache, A would cost {dollars(a.row.cold_cost)} and B {dollars(b.row.cold_cost)}."
    return [*sentences, "That saving depends on which cell ran first, and not on how either worked.", cold]
