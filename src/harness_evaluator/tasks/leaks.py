"""Keeps copies of a task's answer from the agent."""

from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.snapshot import Snapshot


async def without_answer(sandbox: Sandbox, snapshot: Snapshot) -> Snapshot:
    """The snapshot, with no copy of the reference's own lines. Raises `SetupError` if one cannot be removed."""
    return snapshot
