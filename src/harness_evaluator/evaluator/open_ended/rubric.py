"""The default rubric, and how scores become a pass or a fail."""

from collections.abc import Mapping

from harness_evaluator.config import Rubric, RubricCriterion, TaskSpec

PASS_MARK = 0.7
STRUCTURAL_CAP = 0.5

DEFAULT_RUBRIC = Rubric(
    [
        RubricCriterion("correctness", "Does the code do what the task asks, in edge cases too?", 3.0),
        RubricCriterion("completeness", "Is every part that the task asks for there: code, tests and docs?", 2.0),
        RubricCriterion("code_quality", "Is the code clear, simple and idiomatic?", 1.5),
        RubricCriterion("test_quality", "Would the tests catch real faults, including those in edge cases?", 1.5),
        RubricCriterion("documentation", "Could a newcomer use the code from its documentation alone?", 1.0),
    ]
)


def rubric_of(task: TaskSpec) -> Rubric:
    return task.rubric or DEFAULT_RUBRIC


def success_of(rubric: Rubric, scores: Mapping[str, float]) -> float:
    return exact(rubric.score_to_success(scores))


def exact(share: float) -> float:
    """Round away floating-point error, which could put a sum of exactly 0.7 just under the pass mark."""
    return round(share, 9)
