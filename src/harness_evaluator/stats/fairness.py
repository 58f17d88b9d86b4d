"""What differed between harnesses besides the harness."""

from collections import defaultdict
from collections.abc import Mapping

from harness_evaluator.stats.samples import Sample
from harness_evaluator.wording import count, series


def unfairness(samples: Mapping[str, Sample]) -> list[str]:
    """One sentence for each reason why these samples, by name, did not run on equal terms."""
    models, efforts = defaultdict(list), defaultdict(list)
    for name, sample in samples.items():
        # A harness that called no model, such as the oracle, was served none and asked for nothing.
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
