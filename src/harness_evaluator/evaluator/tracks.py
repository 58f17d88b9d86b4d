"""The table of tracks, and the checks that start from a task."""

from typing import Any

from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import InputError, SandboxError, SetupError
from harness_evaluator.evaluator.final_state import FinalStateTrack
from harness_evaluator.evaluator.judge_loop.track import JudgeLoopTrack
from harness_evaluator.evaluator.multi_phase import MultiPhaseTrack
from harness_evaluator.evaluator.open_ended.track import OpenEndedTrack
from harness_evaluator.evaluator.swe import SweTrack
from harness_evaluator.evaluator.track import Track
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.testing.validation import Validation
from harness_evaluator.wording import series

TRACKS: list[type[Track[Any]]] = [
    FinalStateTrack,
    SweTrack,
    MultiPhaseTrack,
    OpenEndedTrack,
    JudgeLoopTrack,
]
"""A task belongs to the first that takes it."""


def track_of(task: TaskSpec) -> Track[Any]:
    return next(track for track in TRACKS if track.takes(task))(task)


def track_named(name: str) -> type[Track[Any]]:
    """For a stored row, whose task may be gone. Of two tracks with one name, it is the more general."""
    return [track for track in TRACKS if track.name == name][-1]


def describe_unused_keys(task: TaskSpec) -> str | None:
    """Names the keys that mean nothing on the task's track, and the tracks on which they do."""
    track = track_of(task)
    if not (keys := track.unused_keys()):
        return None
    others = dict.fromkeys(f"`track: {t.name}`" for t in TRACKS if t.keys >= set(keys) and t.name is not task.track)
    them = "it" if len(keys) == 1 else "them"
    remedy = f"Remove {them}, or set {' or '.join(others)}." if others else f"Remove {them}."
    article = "an" if track.label[0] in "aeiou" else "a"
    return f"{series(keys)}: {article} {track.label} task makes no use of {them}. {remedy}"


async def validate(sandbox: Sandbox, task: TaskSpec) -> Validation:
    """Calls no model. A task that is ill-formed or cannot be set up is invalid, and raises nothing."""
    track, prepared = track_of(task), Preparation(sandbox)
    try:
        track.check()
        if unused := describe_unused_keys(task):
            raise InputError(unused)
        return await track.validate(prepared, await track.prepare(prepared, None))
    except (InputError, SetupError, SandboxError) as error:
        problem, _, output = str(error).removeprefix(f"task {task.id}: ").partition("\n")
        return Validation(task.id, (problem,), output=output)
