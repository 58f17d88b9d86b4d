"""A verdict's words never claim more than it credits."""

import pytest

from harness_evaluator import records
from harness_evaluator.evaluator.final_state import NOT_CLEAN_ROOM
from harness_evaluator.records import Verdict
from harness_evaluator.reporting.grading import counted_as, summary

PASSED = (records.TestResult("old", "passed"), records.TestResult("new", "passed", target=True))
UNFIXED = (records.TestResult("old", "passed"), records.TestResult("new", "failed", target=True))
VOID = "This grading is void, so no test counts as passed and the attempt fails. Why."
CASES = {
    "forced": (Verdict(False, 0, "crash", "Why.", 0, PASSED), VOID),
    "timed out": (Verdict(False, 0, "timeout", "Why.", 0, PASSED), VOID),
    "no change": (Verdict(False, 0, "no_change", "No file was changed.", 0), "No file was changed."),
    "refusal": (
        Verdict(False, 0, "refusal", "Why.", 0, UNFIXED),
        "1 of 2 tests passed. Of the 1 that failed at the start, 0 passed. They earn no credit. Why.",
    ),
    "final state": (
        Verdict(False, 0, "wrong_approach", "reward = 0", tests=PASSED, caveats=(NOT_CLEAN_ROOM,)),
        "The task's own script decides the result: reward = 0. It reported 2 of 2 tests as passed.",
    ),
    "loop out of time": (
        Verdict(False, 0, "timeout", tests=UNFIXED, rounds=1),
        "The time ran out after 1 judged round. In round 1, 1 of 2 metrics passed.",
    ),
}


@pytest.mark.parametrize(("verdict", "words"), CASES.values(), ids=CASES)
def test_the_summary_and_the_list_of_tests_agree_with_the_verdict(verdict, words):
    assert " ".join(summary(verdict)) == words
    assert any(counted_as(test, verdict) == "void" for test in verdict.tests) == (words == VOID)
