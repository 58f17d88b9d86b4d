"""What a run leaves behind: its cells, and what each attempt at them came to."""

import hashlib
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from harness_evaluator.config import ObservabilityTier, TaskTrack
from harness_evaluator.records.deliveries import Delivery
from harness_evaluator.wire import Usage

WORK_PHASE = "work"
JUDGE_PHASE = "(judge)"  # not a valid id, so no task's phase can be mistaken for it


class ExitClass(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    RETRYABLE_KILL = "retryable_kill"
    NON_RETRYABLE_KILL = "non_retryable_kill"


class StopReason(StrEnum):
    """Why an attempt ended. `agent.outcomes` says what each one means for the cell."""

    FINISHED = "finished"
    CRASHED = "crashed"
    CONTEXT_OVERFLOW = "context_overflow"
    TIME_LIMIT = "time_limit"
    TURN_LIMIT = "turn_limit"
    MEMORY_LIMIT = "memory_limit"
    DISK_LIMIT = "disk_limit"
    CELL_BUDGET = "cell_budget"
    PROVIDER_OUTAGE = "provider_outage"
    SANDBOX_FAULT = "sandbox_fault"
    SUSPENDED = "suspended"
    JUDGE_ERROR = "judge_error"
    KEY_REJECTED = "key_rejected"
    ACCOUNT_STOPPED = "account_stopped"
    LOGIN_EXPIRED = "login_expired"
    MODEL_REJECTED = "model_rejected"
    SETUP_FAILED = "setup_failed"
    HARNESS_FAILED = "harness_failed"
    INTERNAL_ERROR = "internal_error"
    RUN_BUDGET = "run_budget"
    INTERRUPTED = "interrupted"


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    """Has a result, passed or not."""
    FAILED = "failed"
    """Was killed: it has no result, and is tried again on resume."""
    SKIPPED = "skipped"
    """Cannot run as configured, as when the harness speaks no API of the model's endpoint."""
    NOT_NEEDED = "not_needed"
    """Was not run, as its arm had been beaten or the decision settled."""


@dataclass(frozen=True, slots=True)
class Arm:
    """One thing that a team could adopt: a harness entry with a model entry, and a reviewer if there is one."""

    harness: str
    model: str
    reviewer: str | None = None

    def __str__(self) -> str:
        return f"{self.harness} with {self.model}" + (f" reviewed by {self.reviewer}" if self.reviewer else "")


@dataclass(frozen=True, slots=True)
class Cell:
    """One arm, task and repeat of a run."""

    run_name: str
    harness: str
    model: str
    task_id: str
    track: TaskTrack
    repeat: int
    reviewer: str | None = None

    @property
    def arm(self) -> Arm:
        return Arm(self.harness, self.model, self.reviewer)

    @property
    def id(self) -> str:
        reviewer = f"__rev-{_slug(self.reviewer)}" if self.reviewer else ""
        return f"{self.harness}__{_slug(self.model)}__{self.task_id}__r{self.repeat}{reviewer}"


def _slug(model: str) -> str:
    """Safe in a URL and a path. The digest keeps `a/b` apart from `a:b`."""
    safe = re.sub(r"[^A-Za-z0-9._-]", "-", model)
    return safe if safe == model else f"{safe}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"


@dataclass(frozen=True, slots=True)
class TestResult:
    name: str
    status: str
    """passed, failed, skipped or missing."""
    target: bool = False
    """It failed before the work began."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What grading found, on any track."""

    passed: bool
    success: float
    error_class: str
    message: str = ""
    progress: float | None = None
    tests: tuple[TestResult, ...] = ()
    test_output: str = ""
    neutralised: tuple[str, ...] = ()
    """The agent's files that grading set aside or put back."""
    caveats: tuple[str, ...] = ()
    """Why this verdict is weaker than usual, such as counts read from console text."""
    rounds: int | None = None
    """Judge attempts used, on the judge-loop track."""
    judgement: dict[str, Any] | None = None
    """The judge's own record: model, prompt version, scores and reasons."""


class Delay(StrEnum):
    """What held a harness up, through no fault of its own."""

    PROVIDER_ERROR = "provider_error"
    """A call that failed, and the wait before the harness tried again."""
    STALL = "stall"
    SUSPENDED = "suspended"
    """Our own process was suspended."""
    BUDGET = "budget"
    """A call waited until those in flight had reported their cost."""


@dataclass(frozen=True, slots=True)
class LostTime:
    cause: Delay
    started_at: float
    """Unix seconds."""
    seconds: float


@dataclass(frozen=True, slots=True)
class Phase:
    """One stretch of a harness's work. Its calls carry its name."""

    name: str
    model: str
    stop_reason: StopReason
    seconds: float
    """Without `lost`."""
    exit_code: int | None = None
    final_message: str = ""
    message: str = ""
    """Why it stopped, unless it finished."""
    prompt: str = ""
    lost: tuple[LostTime, ...] = ()
    """In order, and none overlaps another."""


@dataclass(frozen=True, slots=True)
class Reconciliation:
    """The harness's own token count, set against the gateway's."""

    status: str
    """reconciled, discrepancy, single_source or no_data."""
    gateway: Usage | None = None
    self_report: Usage | None = None
    max_discrepancy_pct: float | None = None
    tolerance_pct: float | None = None
    unreported_calls: tuple[str, ...] = ()
    """Ids of the calls that explain the gap, where some do."""


@dataclass(frozen=True, slots=True)
class Conditions:
    """What an attempt ran under: enough to reproduce it."""

    adapter: str = ""
    harness_version: str | None = None
    api: str | None = None
    translated: bool = False
    """The endpoint spoke an API that is not the provider's own."""
    scripted: bool = False
    cost_mode: str = "platform"
    sandbox: str = ""
    docker_image: str | None = None
    network: str = "none"
    instructions: str = "mirror"
    limits: dict[str, float] = field(default_factory=dict)
    unenforced_limits: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()
    """How the harness differs here from what its users get, where the adapter cannot remove that."""
    mismatch: str = ""
    """The model or effort that did the work, if it is not the entry's, as in "gemini-3.8-flash at high effort"."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One execution of a cell. Tokens and cost are not here: they are derived from its calls."""

    cell: Cell
    number: int
    stop_reason: StopReason
    exit_class: ExitClass | None
    """None while the cell is unfinished."""
    message: str = ""
    verdict: Verdict | None = None
    awaits_grading: bool = False
    """The work is done and paid for, so a retry grades `diff` and does not run the harness again."""
    diff: str = ""
    diff_too_large: bool = False
    phases: tuple[Phase, ...] = ()
    stdout: str = ""
    stderr: str = ""
    setup_seconds: float = 0.0
    grading_seconds: float = 0.0
    conditions: Conditions = field(default_factory=Conditions)
    observability_tier: ObservabilityTier | None = None
    reconciliation: Reconciliation | None = None
    left_out: tuple[str, ...] = ()
    """Files and folders that were too large to keep. The rest of the work is in `diff`."""
    diff_masked: bool = False
    """A secret was taken out of `diff`, which is then no longer the work, and cannot be graded again."""
    reference_lines: dict[str, int] = field(default_factory=dict)
    """By path, how many lines the task's reference changes. Empty if it has none that is a diff."""
    deliveries: tuple[Delivery, ...] = ()

    @property
    def lost(self) -> list[LostTime]:
        return [stretch for phase in self.phases for stretch in phase.lost]

    @property
    def harness_seconds(self) -> float:
        return sum(phase.seconds for phase in self.phases)


@dataclass(slots=True)
class Row:
    """A cell as tables show it: its state, and the figures of its final attempt. None means unknown."""

    cell_id: str
    run_name: str
    harness: str
    model: str
    reviewer: str | None
    task_id: str
    track: str
    repeat: int
    status: str = Status.PENDING
    attempts: int = 0
    exit_class: str | None = None
    stop_reason: str | None = None
    success: float | None = None
    progress: float | None = None
    rounds: int | None = None
    error_class: str | None = None
    error_message: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    usage_partial: bool = False
    """Some call's usage is partial or unknown, so the tokens and the cost are lower bounds."""
    total_cost: float | None = None
    """The harness's calls at list price, also under a subscription."""
    cold_cost: float | None = None
    """The same, had the provider's prompt cache been empty at the start."""
    judge_cost: float | None = None
    spend_usd: float = 0.0
    """What every attempt and the judge drew from the budget."""
    latency_ms: float | None = None
    """The harness's time."""
    provider_ms: float | None = None
    """The part of it with a call in flight."""
    setup_ms: float | None = None
    grading_ms: float | None = None
    time_to_first_attempt_ms: float | None = None
    """From the start of the attempt to the end of the harness's work."""
    num_api_calls: int | None = None
    num_tool_calls: int | None = None
    hosted_tool_calls: int | None = None
    served_model: str | None = None
    """The model that did most of the main thread's work, and `effort` the reasoning effort it was asked for."""
    effort: str | None = None
    harness_version: str | None = None
    scripted: bool = False
    cost_mode: str = "platform"
    reconciliation: str | None = None
    discrepancy_pct: float | None = None
    timestamp: str | None = None
    lost_ms: float | None = None
    """What held the harness up, and is outside `latency_ms` and its time limit."""
    held_usd: float = 0.0
    """The part of `spend_usd` that is held for calls which may have been billed."""
    call_failed: bool = False
    """A call of the final attempt got an error, or broke off."""
    redone: int = 0
    """How often `run --redo` has set a result aside."""
    mismatch: str = ""
    """As in `Conditions`."""

    @property
    def arm(self) -> Arm:
        return Arm(self.harness, self.model, self.reviewer)

    @property
    def cell(self) -> Cell:
        track = TaskTrack(self.track)
        return Cell(self.run_name, self.harness, self.model, self.task_id, track, self.repeat, self.reviewer)

    @property
    def total_tokens(self) -> int | None:
        counts = (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)
        return None if None in counts else sum(filter(None, counts))


@dataclass(frozen=True, slots=True)
class Run:
    name: str
    description: str
    config: dict[str, Any]
    """The run file, as last run, with its defaults filled in."""
    version: str
    """Of this package."""
    created_at: str
    updated_at: str
