"""One run against another, on a terminal. The outcome comes last, where a log ends."""

from harness_evaluator.cli.output import print_sentences, say
from harness_evaluator.cli.views.tables import print_flat
from harness_evaluator.reporting.change import ChangeReport, arms_table
from harness_evaluator.stats.runs import GateOutcome

STYLES = {
    GateOutcome.NO_REGRESSION: "bold",
    GateOutcome.REGRESSION: "bold red",
    GateOutcome.INCONCLUSIVE: "bold yellow",
}


def print_change(report: ChangeReport) -> None:
    change = report.change
    print_flat(arms_table(change.arms), f"{report.candidate} against the baseline {report.baseline}")
    for flips in report.flips:
        if flips.cases:
            print_flat(report.flips_table(flips), flips.short_heading, split=False)
    print_sentences(["What differed"], "bold")
    print_sentences(report.differences)
    print_sentences(report.not_as_shipped, "dim")
    say()
    print_sentences(report.findings)
    print_sentences([*report.unfinished, *report.caveats], "yellow")
    say()
    print_sentences([f"Regression: {each}" for each in change.regressions] or [change.headline], STYLES[change.outcome])
