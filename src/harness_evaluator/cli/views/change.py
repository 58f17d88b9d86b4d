"""One run against another, on a terminal."""

from itertools import groupby

from harness_evaluator.cli.output import print_sentences
from harness_evaluator.cli.views.results import print_pairs
from harness_evaluator.stats import RunComparison
from harness_evaluator.stats.samples import BoardKey


def print_change(change: RunComparison, baseline: str, candidate: str) -> None:
    for key, found in groupby(change.comparisons, lambda pair: BoardKey(pair.track, pair.model, pair.reviewer)):
        pairs = list(found)
        print_pairs(f"{key.title(any(pair.scripted for pair in pairs))} · {candidate} against {baseline}", pairs)
    print_sentences(sentence for sentence in change.verdict if sentence not in change.regressions)
    print_sentences(change.caveats, "yellow")
    print_sentences((f"Regression: {sentence}" for sentence in change.regressions), "bold red")
