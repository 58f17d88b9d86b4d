"""The run file's `judge_loop` key."""

from typing import Annotated

from pydantic import Field

from harness_evaluator.config.base import Amount, Choice, Count, Spec, UserPath


class Thinking(Choice):
    DISABLED = "disabled"
    ADAPTIVE = "adaptive"


class LoopSettings(Spec):
    """How the cells of the judge-loop track run. For a key that is left out, the task or the harness decides."""

    max_rounds: Annotated[Count, Field(le=1000)] | None = None
    timeout_seconds: Count | None = None
    max_turns_per_round: Count | None = None
    temperature: Annotated[Amount, Field(le=2)] | None = None
    thinking: Thinking | None = None
    system_prompt: str | None = None
    runs_dir: UserPath | None = None
    """Where run folders go. By default, beside the database."""
