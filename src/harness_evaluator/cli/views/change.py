"""One run against another, on a terminal. The outcome comes last, where a log ends."""

from collections.abc import Mapping

from harness_evaluator.cli.output import print_sentences, say
from harness_evaluator.cli.views.tables import print_flat
from harness_evaluator.reporting.change import NOTHING_DIFFERED, arms_table, failing_heading, failing_table, findings
from harness_evaluator.stats.runs import GateOutcome, RunComparison

STYLES = {
    GateOutcome.NO_REGRESSION: "bold",
    GateOutcome.REGRESSION: "bold red",
    GateOutcome.INCONCLUSIVE: "bold yellow",
}


def print_change(change: RunComparison, baseline: str, candidate: str, titles: Mapping[str, str]) -> None:
    print_flat(arms_table(change.arms), f"{candidate} against the baseline {baseline}")
    if heading := failing_heading(change.arms):
        print_flat(failing_table(change.arms, titles), heading, split=False)
    print_sentences(["What differed"], "bold")
    print_sentences([str(each) for each in change.differences or ()] or [NOTHING_DIFFERED])
    say()
    print_sentences(findings(change))
    print_sentences(change.caveats, "yellow")
    say()
    print_sentences([f"Regression: {each}" for each in change.regressions] or [change.headline], STYLES[change.outcome])
