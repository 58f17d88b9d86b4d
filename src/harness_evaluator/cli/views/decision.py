"""Each track's decision on a terminal."""

from collections.abc import Sequence

from harness_evaluator.cli.output import print_sentences, say
from harness_evaluator.cli.views.tables import print_flat
from harness_evaluator.reporting.decisions import ABOUT_ARMS, BRIEF_ARMS, arms, has_rivals, title
from harness_evaluator.stats.decision.records import Decision


def print_decisions(decisions: Sequence[Decision]) -> None:
    """Each ends with a blank line."""
    for decision in decisions:
        print_sentences([title(decision)], "bold")
        print_sentences([decision.headline], "bold green" if decision.settled else "bold")
        print_sentences(decision.reasons)
        print_sentences(decision.caveats, "yellow")
        say()
        if has_rivals(decision):
            print_flat(arms(decision).brief(BRIEF_ARMS), split=False)
    if any(map(has_rivals, decisions)):
        print_sentences([ABOUT_ARMS], "dim")
        say()
