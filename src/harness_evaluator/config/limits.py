"""What one cell may use, and what it gets where neither the run file nor the task says."""

from typing import Annotated, Self

from pydantic import Field

from harness_evaluator.config.base import Amount, Count, Spec
from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS, TaskSpec


class Limits(Spec):
    """What one cell may use."""

    memory_mb: Count | None = None
    cpus: Annotated[Amount, Field(gt=0)] | None = None
    pids: Count | None = None
    disk_mb: Count | None = None

    def over(self, other: "Limits") -> Self:
        """These limits, and the other's where these set none."""
        return self.model_copy(update=other.model_dump() | self.model_dump(exclude_none=True))


def own_limits(task: TaskSpec) -> Limits:
    state = task.final_state
    return Limits(memory_mb=state.memory_mb, cpus=state.cpus) if state else Limits()


class Defaults(Spec):
    """A run stores these with its first result, and keeps them when a later release has others."""

    agent_timeout_seconds: Count
    limits: Limits = Limits()


DEFAULTS = Defaults(
    agent_timeout_seconds=AGENT_TIMEOUT_SECONDS, limits=Limits(memory_mb=8192, pids=4096, disk_mb=20_480)
)
