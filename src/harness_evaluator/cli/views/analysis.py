"""The mixed model, the bootstrap and consistency on a terminal."""

from harness_evaluator.cli.output import print_sentences, print_table, say
from harness_evaluator.cli.views.boards import span
from harness_evaluator.stats import Analysis
from harness_evaluator.stats.analysis import Coefficient, Consistency, MixedModel
from harness_evaluator.stats.intervals import RESAMPLES
from harness_evaluator.wording import UNKNOWN, count, percent, probability


def print_analysis(analysis: Analysis) -> None:
    track = f"{analysis.track}{' (scripted)' if analysis.scripted else ''}"
    print_sentences(
        [f"Success on {track}: {count(analysis.results, 'result')}, {count(analysis.tasks, 'task')}"], "bold"
    )
    for warning in analysis.warnings:
        print_sentences([f"Warning: {warning}"], "yellow")
    say()
    if analysis.mixed_model:
        _print_model(analysis.mixed_model)
    if not analysis.results:
        return
    rows = [(harness, _decimal(mean.value), span(mean, _decimal)) for harness, mean in analysis.bootstrap.items()]
    print_table(["harness", ">mean", ">95% CI"], rows, f"Bootstrap over tasks, {RESAMPLES:,} resamples")
    for model in dict.fromkeys(entry.model for entry in analysis.consistency):
        print_table(
            ["harness", ">results", ">mean", ">95% CI", ">std", ">CV", ">min", ">max", ">unsteady\ntasks"],
            [_consistency(entry) for entry in analysis.consistency if entry.model == model],
            f"Consistency with {model}",
        )


def _print_model(model: MixedModel) -> None:
    baseline = model.coefficients[0].level
    print_table(
        ["term", ">estimate", ">std error", ">95% CI", ">df", ">p, uncorrected"],
        map(_coefficient, model.coefficients),
        f"Mixed-effects model: {model.formula}\nThe intercept is {baseline}, and the other terms are gaps to it.",
    )
    rows = [(part.source, f"{part.variance:.4f}", percent(part.share)) for part in model.variance]
    print_table(["source", ">variance", ">share"], rows, "Variance decomposition")


def _coefficient(term: Coefficient) -> list[object]:
    return [
        term.factor if term.factor == "intercept" else f"{term.factor} {term.level}",
        f"{term.estimate:+z.3f}",
        f"{term.std_error:.3f}",
        f"{term.ci_low:+z.2f} to {term.ci_high:+z.2f}",
        term.df,
        probability(term.p_value),
    ]


def _consistency(entry: Consistency) -> list[object]:
    return [
        entry.harness,
        f"{entry.results:,}",
        _decimal(entry.mean.value),
        span(entry.mean, _decimal),
        *map(_decimal, (entry.std, entry.cv, entry.min, entry.max)),
        percent(entry.unsteady),
    ]


def _decimal(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:.2f}"
