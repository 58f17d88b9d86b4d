"""What an attempt at a cell is made from."""

from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.config import HarnessSpec, Limits, ModelRole, RunConfig, TaskSpec
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import JUDGE_PHASE, Cell, Trace


@dataclass(frozen=True, slots=True)
class Job:
    """A value, so that it can be sent to another machine."""

    cell: Cell
    task: TaskSpec
    harness: HarnessSpec
    config: RunConfig
    limits: Limits
    implementer: Upstream
    reviewer: Upstream
    """The implementer again, unless the cell names a reviewer."""
    judge: Upstream | None = None
    image: str | None = None
    number: int = 1
    """Of the attempt."""
    run_folder: Path | None = None
    """For a judge loop outside a matrix."""
    is_probe: bool = False
    """The attempt is sent during an outage, to find out whether it is over."""

    def model_in(self, phase: str) -> str:
        """The name of the entry that serves a phase. For the judge, it is `JUDGE_PHASE`."""
        if phase == JUDGE_PHASE:
            return JUDGE_PHASE
        reviews = any(each.name == phase and each.model_role is ModelRole.REVIEW for each in self.task.phases)
        return (self.reviewer if reviews else self.implementer).model.name

    def trace(self, phase: str) -> Trace:
        return Trace(self.cell.run_name, self.cell.id, self.number, phase)
