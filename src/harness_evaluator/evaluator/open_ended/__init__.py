"""Work with no one right answer: structural checks in a box, and a frozen judge that scores a rubric."""

from harness_evaluator.config import Rubric, RubricCriterion
from harness_evaluator.evaluator.open_ended.calibration import CalibrationSet
from harness_evaluator.evaluator.open_ended.judge import (
    DEFAULT_RUBRIC,
    FrozenJudge,
    JudgeResult,
    JudgeVersion,
    check_judge as check_judge,
)
from harness_evaluator.evaluator.open_ended.structure import StructuralCheckResult
from harness_evaluator.evaluator.open_ended.track import OpenEndedEvaluator, OpenEndedResult, StructuralChecker

__all__ = [
    "DEFAULT_RUBRIC",
    "CalibrationSet",
    "FrozenJudge",
    "JudgeResult",
    "JudgeVersion",
    "OpenEndedEvaluator",
    "OpenEndedResult",
    "Rubric",
    "RubricCriterion",
    "StructuralCheckResult",
    "StructuralChecker",
]
