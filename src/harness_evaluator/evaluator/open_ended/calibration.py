"""A set of anchors: submissions whose scores are known."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from harness_evaluator.config import Rubric, TaskSpec
from harness_evaluator.config.base import fold
from harness_evaluator.config.files import read_json, write_json
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.evaluator.open_ended.anchors import CACHING_TASK, Anchor, AnchorFile
from harness_evaluator.evaluator.open_ended.drift import Calibration, measure, read_results
from harness_evaluator.evaluator.open_ended.judge import FrozenJudge
from harness_evaluator.evaluator.open_ended.rubric import rubric_of


class CalibrationSet:
    """Anchors, and the results of the last judge that scored them."""

    def __init__(self) -> None:
        self.anchors: list[dict[str, Any]] = []
        self._source = "anchors"
        self._results: Calibration | None = None

    def add_anchor(
        self,
        name: str,
        diff: str,
        expected_scores: Mapping[str, float],
        expected_success: float,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        if any(anchor["name"] == name for anchor in self.anchors):
            raise InputError(f"There is already an anchor named {name!r}. Choose another name.")
        given = {"name": name, "diff": diff, "expected_scores": expected_scores, "expected_success": expected_success}
        self.anchors.append(Anchor.parse(given | {"metadata": metadata}, f"anchor {name!r}").model_dump())

    @classmethod
    def load_from_file(cls, path: str | Path) -> Self:
        document = read_json(Path(path))
        if not isinstance(document, dict):
            raise InputError(f'{path}: expected an object. Write it as {{"anchors": [...]}}.')
        loaded = cls()
        loaded.anchors = [anchor.model_dump() for anchor in AnchorFile.parse(document, path).anchors]
        loaded._source = str(path)
        return loaded

    def save_to_file(self, path: str | Path) -> None:
        write_json(Path(path), {"anchors": self.anchors})

    def save_results(self, path: str | Path) -> None:
        if self._results is None:
            raise InputError("There are no results to save. Call calibrate first.")
        write_json(Path(path), self._results.model_dump())

    @staticmethod
    def load_results(path: str | Path) -> dict[str, Any]:
        """What `save_results` wrote, as `calibrate` returned it."""
        return read_results(Path(path)).model_dump()

    async def calibrate(
        self, judge: FrozenJudge, task: TaskSpec = CACHING_TASK, rubric: Rubric | None = None
    ) -> dict[str, Any]:
        """Have `judge` score every anchor as an answer to `task`. The keys are the fields of `Calibration`."""
        rubric = rubric or rubric_of(task)
        self._results = await measure(judge, task, rubric, self.checked(rubric))
        return self._results.model_dump()

    def checked(self, rubric: Rubric) -> list[Anchor]:
        """The anchors, with their scores named as in the rubric. Raises `InputError` for one that does not fit it."""
        anchors = AnchorFile.parse({"anchors": self.anchors}, self._source).anchors
        return [
            anchor.model_copy(update={"expected_scores": _fit(anchor, rubric, f"{self._source}: anchors[{index}]")})
            for index, anchor in enumerate(anchors)
        ]


def _fit(anchor: Anchor, rubric: Rubric, where: str) -> dict[str, float]:
    criteria = {fold(criterion.name): criterion for criterion in rubric.criteria}
    scores = {}
    for name, score in anchor.expected_scores.items():
        if not (criterion := criteria.get(fold(name))):
            raise InputError(f"{where}.expected_scores: the rubric has no {name!r}. {nearest(name, criteria)}")
        if criterion.name in scores:
            raise InputError(f"{where}.expected_scores: {criterion.name!r} is given twice. Keep one.")
        if score > criterion.max_score:
            raise InputError(
                f"{where}.expected_scores.{name}: {score:g} is off the scale. Use 0 to {criterion.max_score}."
            )
        scores[criterion.name] = score
    return {criterion.name: scores[criterion.name] for criterion in rubric.criteria if criterion.name in scores}
