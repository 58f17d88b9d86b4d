"""From the structural checks and the judge's scores to a verdict."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from harness_evaluator.config import Limits, Rubric
from harness_evaluator.evaluator.open_ended.control import check_structure
from harness_evaluator.evaluator.open_ended.judge import FrozenJudge
from harness_evaluator.evaluator.open_ended.reply import JudgeResult
from harness_evaluator.evaluator.open_ended.rubric import PASS_MARK, STRUCTURAL_CAP, rubric_of, success_of
from harness_evaluator.evaluator.open_ended.structure import StructuralCheckResult
from harness_evaluator.records import ExitClass, Verdict
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.scoring import ErrorClass

MAX_CHECKS_KEPT = 200


class OpenEndedClass(StrEnum):
    """This track's error classes."""

    SUCCESS = "success"
    PARTIAL = "partial"
    STRUCTURAL_FAILURE = "structural_failure"
    JUDGE_ERROR = "judge_error"
    NO_CHANGE = "no_change"


STORED_AS: dict[str, str] = {
    OpenEndedClass.SUCCESS: ErrorClass.SUCCESS,
    OpenEndedClass.PARTIAL: ErrorClass.PARTIAL,
    OpenEndedClass.STRUCTURAL_FAILURE: ErrorClass.CRASH,
    OpenEndedClass.NO_CHANGE: ErrorClass.NO_CHANGE,
    OpenEndedClass.JUDGE_ERROR: OpenEndedClass.JUDGE_ERROR,  # no result, so not the harness's `crash`
}
"""Results are stored under the classes of the `swe` track."""


@dataclass(frozen=True, slots=True)
class OpenEndedResult:
    exit_class: str
    success: float
    error_class: str
    judge_result: JudgeResult | None = None
    structural_result: StructuralCheckResult | None = None
    test_output: str = ""
    diff: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    """Files and folders that were too large to keep. The rest of the work is in `diff`, and was graded."""


def unjudged(change: Change) -> OpenEndedResult | None:
    """The result of a change that gives a judge nothing to read."""
    if change.diff:
        return None
    finding = OpenEndedClass.STRUCTURAL_FAILURE if change.too_large else OpenEndedClass.NO_CHANGE
    return OpenEndedResult(ExitClass.FAIL.value, 0.0, finding.value, left_out=change.left_out)


def conclude(change: Change, rubric: Rubric, structure: StructuralCheckResult, judged: JudgeResult) -> OpenEndedResult:
    success = success_of(rubric, judged.scores)
    if judged.error:
        exit_class, success, finding = ExitClass.RETRYABLE_KILL, 0.0, OpenEndedClass.JUDGE_ERROR
    elif not structure.passed:
        exit_class, success, finding = ExitClass.FAIL, min(success, STRUCTURAL_CAP), OpenEndedClass.STRUCTURAL_FAILURE
    elif success < PASS_MARK:
        exit_class, finding = ExitClass.FAIL, OpenEndedClass.PARTIAL
    else:
        exit_class, finding = ExitClass.PASS, OpenEndedClass.SUCCESS
    metadata = {
        "judge_version": judged.judge_version,
        "structural_checks_passed": structure.passed,
        "num_structural_checks": len(structure.checks),
    }
    return OpenEndedResult(
        exit_class.value,
        success,
        finding.value,
        judged,
        structure,
        structure.test_output,
        change.diff,
        metadata,
        change.left_out,
    )


async def grade(
    sandbox: Sandbox,
    snapshot: Snapshot,
    change: Change,
    limits: Limits,
    judge: FrozenJudge,
    trace_id: str | None = None,
) -> Verdict:
    """Check the change in a new box, and have it judged. A gateway's token needs no `trace_id`: it carries one."""
    if result := unjudged(change):
        return Verdict(False, 0.0, STORED_AS[result.error_class], change.why_empty)
    rubric = rubric_of(snapshot.task)
    structure = await check_structure(sandbox, snapshot, change, limits)
    judged = await judge.judge(snapshot.task, change.diff, rubric, trace_id)
    result = conclude(change, rubric, structure, judged)
    return Verdict(
        passed=result.exit_class == ExitClass.PASS,
        success=result.success,
        error_class=STORED_AS[result.error_class],
        message=judged.error or _explain(result, structure),
        test_output=structure.test_output,
        caveats=(*structure.caveats, *judged.caveats),
        judgement={
            "model": judge.model,
            "version": judged.judge_version,
            "error_class": result.error_class,
            "judge_success": None if judged.error else success_of(rubric, judged.scores),
            "rubric": [criterion.model_dump() for criterion in rubric.criteria],
            "scores": judged.scores,
            "justifications": judged.justifications,
            "overall_assessment": judged.overall_assessment,
            "checks": sorted(structure.checks, key=lambda check: check["passed"])[:MAX_CHECKS_KEPT],
        },
    )


def _explain(result: OpenEndedResult, structure: StructuralCheckResult) -> str:
    if not structure.passed:
        return f"structural_failure, which caps success at {STRUCTURAL_CAP}: {structure.error}."
    if result.error_class == OpenEndedClass.PARTIAL:
        return f"The judge's scores come to {result.success:.4g}, and {PASS_MARK} passes."
    return ""
