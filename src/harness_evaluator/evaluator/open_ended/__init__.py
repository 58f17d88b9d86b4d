"""Work with no one right answer: structural checks in a box, and a frozen judge that scores a rubric."""

from harness_evaluator.config import Rubric, RubricCriterion
from harness_evaluator.evaluator.open_ended.calibration import CalibrationSet
from harness_evaluator.evaluator.open_ended.control import check_structure as check_structure
from harness_evaluator.evaluator.open_ended.evaluator import OpenEndedEvaluator, StructuralChecker
from harness_evaluator.evaluator.open_ended.grading import OpenEndedResult, grade as grade
from harness_evaluator.evaluator.open_ended.judge import FrozenJudge, check_judge as check_judge
from harness_evaluator.evaluator.open_ended.prompt import JudgeVersion
from harness_evaluator.evaluator.open_ended.reply import JudgeResult, scripted_reply as scripted_reply
from harness_evaluator.evaluator.open_ended.rubric import DEFAULT_RUBRIC
from harness_evaluator.evaluator.open_ended.structure import StructuralCheckResult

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
