"""The one table that decides each outcome. What the agent did is a result; what happened to it is not."""

import errno
from dataclasses import dataclass, replace

from harness_evaluator.errors import HarnessEvaluatorError, SandboxError, SetupError, StoreError
from harness_evaluator.records import Attempt, ExitClass, StopReason, Verdict
from harness_evaluator.testing.control import SuspendedError


@dataclass(frozen=True, slots=True)
class Outcome:
    graded: bool = False
    """The work is graded as it stands, and is in the rates. Any other cell is tried again on resume."""
    retried: bool = False
    """Tried again in the same run, with backoff."""
    exit_class: ExitClass | None = None
    """For a cell that is not graded. None leaves it unfinished."""


RESULT = Outcome(graded=True)
TRANSIENT = Outcome(retried=True, exit_class=ExitClass.RETRYABLE_KILL)
BROKEN = Outcome(exit_class=ExitClass.NON_RETRYABLE_KILL)
UNFINISHED = Outcome()

OUTCOMES = {
    StopReason.FINISHED: RESULT,
    StopReason.CRASHED: RESULT,
    StopReason.CONTEXT_OVERFLOW: RESULT,
    StopReason.TIME_LIMIT: RESULT,
    StopReason.TURN_LIMIT: RESULT,
    StopReason.MEMORY_LIMIT: RESULT,
    StopReason.DISK_LIMIT: RESULT,
    StopReason.CELL_BUDGET: RESULT,
    StopReason.PROVIDER_OUTAGE: TRANSIENT,
    StopReason.SANDBOX_FAULT: TRANSIENT,
    StopReason.SUSPENDED: TRANSIENT,
    StopReason.JUDGE_ERROR: TRANSIENT,
    StopReason.KEY_REJECTED: BROKEN,
    StopReason.ACCOUNT_STOPPED: BROKEN,
    StopReason.MODEL_REJECTED: BROKEN,
    StopReason.SETUP_FAILED: BROKEN,
    StopReason.HARNESS_FAILED: BROKEN,
    StopReason.INTERNAL_ERROR: BROKEN,
    StopReason.LOGIN_EXPIRED: UNFINISHED,
    StopReason.RUN_BUDGET: UNFINISHED,
    StopReason.INTERRUPTED: UNFINISHED,
}


class HarnessError(SetupError):
    """A harness would not install."""


class NoResultError(HarnessEvaluatorError):
    """Grading ended without a result, for a reason that has its own row in the table."""

    def __init__(self, reason: StopReason, message: str, verdict: Verdict | None = None) -> None:
        super().__init__(message)
        self.reason, self.verdict = reason, verdict


class DiskFullError(StoreError):
    """An attempt met a full disk that its own box had not filled. It stops the run, unless another try may help."""

    def __init__(self, attempt: Attempt, error: Exception) -> None:
        super().__init__(f"The disk is full ({error}). Free some space.")
        message = f"The disk was full, or may have been, while this cell used it ({error})."
        self.attempt = stopped(attempt, StopReason.SANDBOX_FAULT, message)


def stopped(attempt: Attempt, reason: StopReason, message: str) -> Attempt:
    """The attempt, ended with no result."""
    return replace(attempt, stop_reason=reason, exit_class=OUTCOMES[reason].exit_class, message=message)


def graded(attempt: Attempt, verdict: Verdict) -> Attempt:
    """The attempt with its result, and the reason that its harness stopped."""
    last = attempt.phases[-1]
    return replace(
        attempt,
        stop_reason=last.stop_reason,
        message=last.message,
        exit_class=ExitClass.PASS if verdict.passed else ExitClass.FAIL,
        verdict=verdict,
        awaits_grading=False,
    )


def faulted(attempt: Attempt, error: Exception) -> Attempt:
    """The attempt, ended by an error. One that would end every other cell too is raised again."""
    if isinstance(error, StoreError):
        raise error
    if is_full_disk(error):
        raise DiskFullError(attempt, error) from error
    match error:
        case NoResultError():
            return stopped(replace(attempt, verdict=error.verdict), error.reason, str(error))
        case HarnessError():
            return stopped(attempt, StopReason.HARNESS_FAILED, str(error))
        case SetupError():
            return stopped(attempt, StopReason.SETUP_FAILED, str(error))
        case SuspendedError():
            return stopped(attempt, StopReason.SUSPENDED, str(error))
        case SandboxError() | OSError():
            return stopped(attempt, StopReason.SANDBOX_FAULT, str(error))
    return stopped(attempt, StopReason.INTERNAL_ERROR, f"{type(error).__name__}: {error}")


def is_full_disk(error: Exception) -> bool:
    causes = (error, error.__cause__)
    return any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes)
