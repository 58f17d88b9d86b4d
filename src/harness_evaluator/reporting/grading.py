"""A cell's verdict in the words that its page and `show` share."""

from harness_evaluator.evaluator.final_state import NOT_CLEAN_ROOM
from harness_evaluator.records import Row, Status, StopReason, TestResult, Verdict
from harness_evaluator.reporting.cells import NO_VERDICT, STRUCTURAL_FAILURE, error_name, readable
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.scoring import ErrorClass
from harness_evaluator.wording import count, percent, words

VOID = "void"
_CRASHES = {
    STRUCTURAL_FAILURE: "failed a structural check",
    NO_VERDICT: "no verdict from the judge",
    ErrorClass.CRASH: "no valid test run",
}


def ending(row: Row) -> str:
    """A heading for the row's message: why the harness stopped, and what grading found. Empty for a plain pass."""
    stopped = {StopReason.FINISHED: "", StopReason.CRASHED: "the harness crashed"}
    reasons = [stopped.get(StopReason(row.stop_reason), words(row.stop_reason))] if row.stop_reason else []
    if row.status == Status.COMPLETED and row.error_class != ErrorClass.SUCCESS:
        reasons.append(_finding(row))
    return ", ".join(filter(None, reasons)).capitalize()


def _finding(row: Row) -> str:
    name = error_name(row) or ""
    return _CRASHES.get(name) or words(name)


def is_void(verdict: Verdict) -> bool:
    """Whether the tests earn nothing, whatever their runner reported."""
    is_judged = verdict.judgement is not None or verdict.rounds is not None
    return not is_judged and verdict.error_class in (ErrorClass.CRASH, ErrorClass.TIMEOUT)


def counted_as(test: TestResult, verdict: Verdict) -> str:
    """The test's status, or `VOID` for a pass that does not count."""
    return VOID if test.status == TestStatus.PASSED and is_void(verdict) else test.status


def summary(verdict: Verdict) -> list[str]:
    """What grading found, in a few sentences."""
    message = readable(verdict.message)
    if verdict.rounds is not None:
        return _of_judge_loop(verdict)
    if not verdict.tests:
        score = (verdict.judgement or {}).get("judge_success") if verdict.passed else None
        scored = None if score is None else f"The judge's scores come to {percent(score)}."
        return [message or scored or f"{words(verdict.error_class).capitalize()}."]
    if is_void(verdict):
        return ["This grading is void, so no test counts as passed and the attempt fails.", message]
    passed = [test for test in verdict.tests if test.status == TestStatus.PASSED]
    tally = f"{len(passed):,} of {count(len(verdict.tests), 'test')}"
    if NOT_CLEAN_ROOM in verdict.caveats:  # A final state, whose script gives a reward and may list tests too.
        return [f"The task's own script decides the result: {message}.", f"It reported {tally} as passed."]
    sentences = [f"{tally} passed."]
    if targets := sum(test.target for test in verdict.tests):
        sentences.append(f"Of the {targets:,} that failed at the start, {sum(t.target for t in passed):,} passed.")
    if passed and not verdict.success:
        sentences.append(f"They earn no credit. {message}")
    return sentences


def _of_judge_loop(verdict: Verdict) -> list[str]:
    if verdict.passed:
        sentences = [f"The judge passed the submission of round {verdict.rounds}."]
    else:
        sentences = [verdict.message or f"The time ran out after {count(verdict.rounds or 0, 'judged round')}."]
    if verdict.tests:
        passed = sum(test.status == TestStatus.PASSED for test in verdict.tests)
        sentences.append(f"In round {verdict.rounds}, {passed:,} of {count(len(verdict.tests), 'metric')} passed.")
    return sentences


def last_judgement(verdict: Verdict | None, rounds_shown: int) -> str:
    """What the judge said in a loop's last round. The agent was never told, so the conversation lacks it."""
    if not verdict or not verdict.rounds or verdict.rounds < rounds_shown:
        return ""
    _, found, rest = verdict.test_output.rpartition(f"Round {verdict.rounds}\nstatus: ")
    return "status: " + rest.rpartition("\n\nRun folder: ")[0] if found else ""
