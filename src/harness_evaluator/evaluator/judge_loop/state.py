"""What a loop has come to so far, and how that reads as a cell's result and as a run's summary."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from harness_evaluator.agent.outcomes import OUTCOMES
from harness_evaluator.agent.prompting import PromptOutcome
from harness_evaluator.evaluator.judge_loop.judge import Judgement
from harness_evaluator.evaluator.judge_loop.prompts import judgement_lines
from harness_evaluator.evaluator.judge_loop.run_folder import CLEAN, Trajectory
from harness_evaluator.evaluator.judge_loop.sampling import Settings
from harness_evaluator.records import Attempt, StopReason, TestResult, Verdict
from harness_evaluator.testing.scoring import ErrorClass
from harness_evaluator.wording import count

NO_SUBMISSION = "no_submission"


class RunStatus(StrEnum):
    SUCCESS = "success"
    FAILED = "failed"
    TIMEOUT = "timeout"
    INFRA_ERROR = "infra_error"


@dataclass(slots=True)
class LoopState:
    trajectory: Trajectory
    settings: Settings
    max_rounds: int
    timeout_seconds: int
    turns: list[PromptOutcome] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)
    validations: list[dict[str, Any]] = field(default_factory=list)
    judge_seconds: float = 0.0
    judge_broken: bool = False
    """No round got a verdict, and nothing shows that the judge can give one."""

    @property
    def seconds_left(self) -> float:
        if any(turn.stop_reason is StopReason.TIME_LIMIT for turn in self.turns[-1:]):
            return 0.0
        if any(judgement.timed_out for judgement in self.judgements):
            return 0.0
        return self.timeout_seconds - self.judge_seconds - sum(turn.seconds for turn in self.turns)

    @property
    def stop_reason(self) -> StopReason:
        return self.turns[-1].stop_reason

    @property
    def passed(self) -> bool:
        return any(judgement.status == "pass" for judgement in self.judgements)

    @property
    def timed_out(self) -> bool:
        return not self.passed and self.seconds_left <= 0 and OUTCOMES[self.stop_reason].graded

    def add(self, judgement: Judgement, seconds: float) -> None:
        self.judgements.append(judgement)
        self.judge_seconds += seconds
        ending = {"exit_code": judgement.exit_code, "timed_out": judgement.timed_out, "output": judgement.output}
        self.trajectory.raw("judge_result_raw", result=judgement.raw, **ending)
        self.trajectory.record("judge_result", **_compact(judgement))
        self.trajectory.event("judge_ended", status=judgement.status)

    def note_timeout(self) -> None:
        """The time may run out in the judge's box, after the harness has finished."""
        if self.turns and self.timed_out:
            message = f"The loop was stopped at its limit of {self.timeout_seconds} seconds."
            self.turns[-1] = replace(self.turns[-1], stop_reason=StopReason.TIME_LIMIT, message=message)

    def verdict(self) -> Verdict:
        feedback = self.judgements[-1].feedback if self.judgements else None
        metrics = {"passed": feedback.passed_metrics, "failed": feedback.failed_metrics} if feedback else {}
        told = [f"Round {n}\n" + "\n".join(judgement_lines(found)) for n, found in enumerate(self.judgements, 1)]
        return Verdict(
            self.passed,
            float(self.passed),
            *self._classify(),
            tests=tuple(TestResult(name, status) for status, names in metrics.items() for name in names),
            test_output="\n\n".join([*told, f"Run folder: {self.trajectory.folder}"]),
            rounds=len(self.judgements),
        )

    def _classify(self) -> tuple[str, str]:
        rounds = len(self.judgements)
        if self.passed:
            return ErrorClass.SUCCESS, ""
        if self.timed_out:
            return ErrorClass.TIMEOUT, ""
        if rounds < self.trajectory.round:
            return NO_SUBMISSION, f"Round {self.trajectory.round} ended with no valid submission."
        if self.judgements[-1].status == "error":
            return ErrorClass.CRASH, "The judge gave no verdict on the last submission."
        return ErrorClass.WRONG_APPROACH, f"The judge passed no submission in {count(rounds, 'round')}."

    def summary(self, attempt: Attempt) -> dict[str, Any]:
        if attempt.verdict or self.judge_broken:
            status = RunStatus.SUCCESS if self.passed else RunStatus.TIMEOUT if self.timed_out else RunStatus.FAILED
        else:
            status = RunStatus.INFRA_ERROR
        return {
            "status": status,
            "rounds": len(self.judgements),
            "reward": int(status is RunStatus.SUCCESS),
            "first_round_success": self.passed and len(self.judgements) == 1,
            "stop_reason": attempt.stop_reason,
            "message": " ".join(filter(None, (attempt.message, attempt.verdict.message if attempt.verdict else ""))),
            "final_result": _compact(self.judgements[-1]) if self.judgements else None,
            "trajectory_path": str(self.trajectory.folder / CLEAN),
            "validation_attempts": self.validations,
            "warnings": self.trajectory.warnings,
        }


def _compact(judgement: Judgement) -> dict[str, Any]:
    feedback = judgement.feedback
    told = {
        "format": feedback.format,
        "reasons": feedback.reasons,
        "failedMetrics": feedback.failed_metrics,
        "passedMetrics": feedback.passed_metrics,
        "message": feedback.message,
    }
    return {"status": judgement.status, "reward": judgement.reward, "feedback": told}
