"""What happened to a cell, in sentences for whoever reads its result."""

from collections import defaultdict

from harness_evaluator.records import Attempt, Delay, Row
from harness_evaluator.wording import count, dollars, duration, series

CAUSES = {
    Delay.PROVIDER_ERROR: "the provider's errors",
    Delay.STALL: "a stalled stream",
    Delay.SUSPENDED: "a suspension of the run",
    Delay.BUDGET: "waiting for the budget",
}


def mishaps(row: Row, attempt: Attempt | None) -> list[str]:
    sentences = []
    lost = defaultdict[Delay, float](float)
    for stretch in attempt.lost if attempt and row.lost_ms else ():
        lost[stretch.cause] += stretch.seconds
    if lost:
        causes = series(f"{duration(seconds)} to {CAUSES[cause]}" for cause, seconds in lost.items())
        sentences.append(f"This cell lost {causes}. That is outside its time and its limit.")
    if row.held_usd:
        sentences.append(f"{dollars(row.held_usd)} of the budget is held for its calls that may have been billed.")
    if row.redone:
        sentences.append(f"It was redone {count(row.redone, 'time')} with --redo. The earlier attempts are kept.")
    if attempt and attempt.diff_masked:
        sentences.append("A secret is masked in its diff, which therefore cannot be graded again.")
    return sentences
