"""What happened to a cell, in the words that the terminal and the pages share."""

from collections import defaultdict

from harness_evaluator.records import Attempt, Delay, ExitClass, Row, Status
from harness_evaluator.wording import count, dollars, duration, one_line, series, time_lost

MAX_MESSAGE = 120
CAUSES = {
    Delay.PROVIDER_ERROR: "the provider's errors",
    Delay.STALL: "a stalled stream",
    Delay.SUSPENDED: "a suspension of the run",
    Delay.BUDGET: "waiting for the budget",
}


def outcome(row: Row) -> str:
    """pass, fail, killed, skipped, pending or running."""
    if row.status == Status.FAILED:
        return "killed"
    return row.exit_class if row.exit_class and row.status == Status.COMPLETED else row.status


def reason(row: Row) -> str:
    """One short line on why the cell ended as it did. It is empty for a plain pass."""
    message = one_line(row.error_message, MAX_MESSAGE)
    why = message if row.exit_class == ExitClass.PASS else ": ".join(filter(None, (row.error_class, message)))
    lost = time_lost(row.lost_ms)
    return f"{why} ({lost})".strip() if lost else why


def why_no_diff(attempt: Attempt | None) -> str:
    """For an attempt whose diff is empty."""
    if attempt and attempt.diff_too_large:
        return "The change was too large to keep."
    if not attempt or not attempt.verdict:
        return "There is no diff."
    if attempt.verdict.rounds is not None:
        return "This task keeps no diff. The submitted files are in the run folder, which the test output names."
    # Wherever the diff is what gets graded, an empty one gets this class.
    return "No change." if attempt.verdict.error_class == "no_change" else "This task keeps no diff."


def mishaps(row: Row, attempt: Attempt | None) -> list[str]:
    """Sentences on lost time, held money, results that were redone and masked secrets."""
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
