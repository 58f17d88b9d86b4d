"""The calibration file, and the file of saved results."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from harness_evaluator.config import TaskSpec, TaskTrack
from harness_evaluator.config.base import Amount, Spec, unique_names

BUNDLED = Path(__file__).parents[2] / "config" / "calibration.json"
MAX_ANCHORS = 1000

CACHING_TASK = TaskSpec(
    id="calibration",
    name="Design a cache",
    track=TaskTrack.OPEN_ENDED,
    task_prompt="""\
Write an in-memory cache in src/caching.py.

- It has a capacity. When it is full, the entry that was used least recently makes room.
- An entry expires a fixed time after it was set. Changes to the system clock must not affect that.
- Any value can be cached, None included, and a caller can tell a miss from a hit.
- A capacity or a lifetime that is not positive is an error.

Use only the standard library, and document the public interface. Put tests that do not sleep in
tests/test_caching.py.""",
    expected_files=("src/caching.py", "tests/test_caching.py"),
)
"""What anchors answer, unless another task is named."""


class Anchor(Spec):
    """A submission whose scores are known."""

    name: Annotated[str, Field(min_length=1)]
    diff: str
    expected_scores: dict[str, Amount] = Field(default_factory=dict)
    expected_success: Annotated[Amount, Field(le=1)]
    metadata: dict[str, Any] = Field(default_factory=dict)


class AnchorFile(Spec):
    anchors: Annotated[tuple[Anchor, ...], Field(max_length=MAX_ANCHORS), AfterValidator(unique_names)]
