"""What validation and the judge say of a submission."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from harness_evaluator.testing.control import Breakdown


class Code(StrEnum):
    MISSING_OUTPUT_FILE = "missing_output_file"
    PATH_OUTSIDE_OUTPUTS = "path_outside_outputs"
    MISSING_ARRAY_KEY = "missing_array_key"
    SHAPE_MISMATCH = "shape_mismatch"
    DTYPE_MISMATCH = "dtype_mismatch"
    NON_FINITE_VALUES = "non_finite_values"
    SCHEMA_READ_FAILED = "schema_read_failed"
    CASES_READ_FAILED = "cases_read_failed"
    NPZ_READ_FAILED = "npz_read_failed"
    VALIDATOR_RUNTIME_FAILED = "validator_runtime_failed"


@dataclass(frozen=True, slots=True)
class Issue:
    code: Code
    message: str
    path: str | None = None
    key: str | None = None
    details: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ContractCheck:
    files: tuple[str, ...]
    issues: tuple[Issue, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.issues


@dataclass(frozen=True, slots=True)
class Feedback:
    """All that the agent may hear of a judgement, beside its status."""

    format: str | None = None
    reasons: tuple[str, ...] = ()
    failed_metrics: tuple[str, ...] = ()
    passed_metrics: tuple[str, ...] = ()
    message: str = ""


@dataclass(frozen=True, slots=True)
class Judgement:
    status: Literal["pass", "fail", "error"]
    feedback: Feedback
    raw: Any = None
    """The result file, as the judge wrote it."""
    output: str = ""
    """What the judge printed."""
    exit_code: int = 0
    timed_out: bool = False
    limit: Breakdown | None = None
    """The limit that the judge ran into, if any."""
    seconds_allowed: float = 0.0
    seconds: float = 0.0
    """What it took, with its box."""

    @property
    def reward(self) -> int:
        return int(self.status == "pass")
