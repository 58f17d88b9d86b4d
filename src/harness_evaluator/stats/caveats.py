"""Warnings that go with a comparison: what was unfair, and what the figures leave out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from harness_evaluator.stats.records import Comparison
from harness_evaluator.stats.samples import Sample
from harness_evaluator.wording import count, series

SCRIPTED = "The model was scripted, so these figures show each harness's overhead, not its skill."
SUBSCRIPTION = "Costs are at list price. The subscription that these cells ran under is billed otherwise."


def unfairness(samples: Mapping[str, Sample]) -> list[str]:
    """One sentence for each difference, other than the harness, in how these samples ran."""
    models, efforts = defaultdict(list), defaultdict(list)
    for name, sample in samples.items():
        # A harness that called no model, such as the oracle, has no model or effort to compare.
        if seen := [setting for setting in sample.settings if any(setting)]:
            efforts[" or ".join(sorted({effort or "unset" for _, effort in seen}))].append(name)
            if served := {model for model, _ in seen if model}:
                models[" or ".join(sorted(served))].append(name)
    sentences = []
    if len(models) > 1:
        sentences.append(f"Not like for like: different models did the work ({_who(models)}).")
    if len(efforts) > 1:
        sentences.append(
            f"Not like for like: reasoning effort differed ({_who(efforts)}). Set `effort` on the model to level it."
        )
    if len({sample.scripted for sample in samples.values()}) > 1:
        scripted = [name for name, sample in samples.items() if sample.scripted]
        sentences.append(f"Not like for like: only {series(scripted)} ran on a scripted model.")
    for name, sample in samples.items():
        if cells := int((sample.column("hosted_tool_calls") > 0).sum()):
            sentences.append(
                f"Not like for like: {name} used the provider's hosted search or fetch in {count(cells, 'cell')}, "
                "so it could have looked up the answer."
            )
    return sentences


def _who(names_by_value: Mapping[str, list[str]]) -> str:
    return "; ".join(f"{value} for {series(names)}" for value, names in names_by_value.items())


def missing_data(samples: dict[str, Sample]) -> list[str]:
    """Sentences on what the figures leave out."""
    sentences = []
    outside = [f"{name} {text}" for name, sample in samples.items() if (text := _without_result(sample))]
    if outside:
        sentences.append(f"Cells with no result are outside the rates: {'; '.join(outside)}.")
    if partial := [f"{count(sample.partial, 'cell')} of {name}" for name, sample in samples.items() if sample.partial]:
        sentences.append(f"Usage or cost is missing or partial for {series(partial)}, so true figures may be higher.")
    if redone := [f"{count(sample.redone, 'cell')} of {name}" for name, sample in samples.items() if sample.redone]:
        sentences.append(f"An earlier result was set aside by --redo for {series(redone)}.")
    return sentences


def _without_result(sample: Sample) -> str:
    counts = {"killed": sample.killed, "unfinished": sample.unfinished, "skipped": sample.skipped}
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
