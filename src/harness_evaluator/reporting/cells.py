"""What happened to a cell, in the words that the terminal and the pages share."""

from collections import defaultdict
from collections.abc import Sequence

from harness_evaluator.config import TaskTrack
from harness_evaluator.records import Arm, Attempt, Delay, ExitClass, Row, Status
from harness_evaluator.wording import MARK, count, dollars, duration, footnote, one_line, series, time_lost, words

MAX_MESSAGE = 120
STRUCTURAL_FAILURE, NO_VERDICT = "structural_failure", "no_verdict"
_CRASH_ON: dict[str, str] = {TaskTrack.OPEN_ENDED: STRUCTURAL_FAILURE, TaskTrack.JUDGE_LOOP: NO_VERDICT}
NOT_NEEDED = "This was not run, as the results so far had ruled out its harness and model, or settled the decision."
CAUSES = {
    Delay.PROVIDER_ERROR: "the provider's errors",
    Delay.STALL: "a stalled stream",
    Delay.SUSPENDED: "a suspension of the run",
    Delay.BUDGET: "waiting for the budget",
}


def outcome(row: Row) -> str:
    """pass, fail, killed, skipped, not needed, pending or running."""
    if row.status == Status.FAILED:
        return "killed"
    return row.exit_class if row.exit_class and row.status == Status.COMPLETED else words(row.status)


def error_name(row: Row) -> str | None:
    """The error class as people know it. A failed structural check and a judge's silence are stored as `crash`."""
    return _CRASH_ON.get(row.track, row.error_class) if row.error_class == "crash" else row.error_class


def readable(message: str) -> str:
    """A verdict's message, which may begin with the name of its class."""
    return message.replace(f"{STRUCTURAL_FAILURE}, which", "A failed check", 1)


def reason(row: Row) -> str:
    """One short line on why the cell ended as it did. It is empty for a plain pass."""
    message, name = one_line(readable(row.error_message), MAX_MESSAGE), error_name(row)
    needs_name = name and row.exit_class == ExitClass.FAIL and name == row.error_class
    why = ": ".join(filter(None, (words(name) if needs_name else "", message)))
    lost = time_lost(row.lost_ms)
    return " ".join(filter(None, (why, lost and f"({lost})", ran_instead(row))))


def ran_instead(row: Row) -> str:
    """For a line about a cell. Empty if it ran the model and effort of its entry."""
    return row.mismatch and f"{MARK} ran {one_line(row.mismatch, MAX_MESSAGE)}"


def ran_or_will(rows: Sequence[Row]) -> list[Row]:
    """The cells that are worth a line in a list."""
    return [row for row in rows if row.status not in (Status.SKIPPED, Status.NOT_NEEDED)]


def cannot_run(rows: Sequence[Row]) -> list[str]:
    """A sentence for each arm and reason that tasks were skipped for."""
    skipped: defaultdict[tuple[Arm, str], set[str]] = defaultdict(set)
    for row in rows:
        if row.status == Status.SKIPPED:
            skipped[row.arm, row.error_message].add(row.task_id)
    tasks = len({row.task_id for row in rows}) if skipped else 0
    sentences = []
    for (arm, why), left_out in skipped.items():
        which = "" if len(left_out) == tasks else f" {len(left_out):,} of the {tasks:,} tasks"
        sentences.append(f"{arm} cannot run{which}: {why.removesuffix('.')}.")
    return sentences


def not_as_shipped(attempt: Attempt | None) -> list[str]:
    return [f"Not as shipped: {sentence}" for sentence in attempt.conditions.differences] if attempt else []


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
    """Sentences on another model or effort, lost time, held money, results that were redone and masked secrets."""
    sentences = [footnote("This attempt", row.mismatch)] if row.mismatch else []
    lost = defaultdict[Delay, float](float)
    for stretch in attempt.lost if attempt and row.lost_ms else ():
        lost[stretch.cause] += stretch.seconds
    if lost:
        causes = series(f"{duration(seconds)} to {CAUSES[cause]}" for cause, seconds in lost.items())
        sentences.append(f"This attempt lost {causes}. That is outside its time and its limit.")
    if row.held_usd:
        sentences.append(f"{dollars(row.held_usd)} of the budget is held for its calls that may have been billed.")
    if row.redone:
        sentences.append(f"It was redone {count(row.redone, 'time')} with --redo. The earlier attempts are kept.")
    if attempt and attempt.diff_masked:
        sentences.append("A secret is masked in its diff, which therefore cannot be graded again.")
    return sentences
