"""What a loop was asked for and has come to, and how that reads as a verdict and in its run folder."""

import os
import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from harness_evaluator.adapters import BaseAdapter, Sampling
from harness_evaluator.agent.agent import Agent
from harness_evaluator.agent.outcomes import OUTCOMES
from harness_evaluator.agent.prompting import PromptOutcome
from harness_evaluator.config import ModelSpec
from harness_evaluator.config.files import write_json
from harness_evaluator.config.run import LoopSettings, Thinking
from harness_evaluator.evaluator.judge_loop.environment import BundleEnvironment
from harness_evaluator.evaluator.judge_loop.judge import Judgement
from harness_evaluator.evaluator.judge_loop.prompts import judgement_lines
from harness_evaluator.evaluator.judge_loop.run_folder import CLEAN, SUMMARY, RunFolder, Trajectory, now
from harness_evaluator.records import Attempt, StopReason, TestResult, Verdict
from harness_evaluator.tasks.bundle import is_bundle
from harness_evaluator.testing.scoring import ErrorClass
from harness_evaluator.wire import Api
from harness_evaluator.wire.fields import at, load
from harness_evaluator.wording import count

# Their providers refuse a temperature or pass over it: Claude after 4.6, OpenAI's reasoning models, Gemini from 3.6.
_NO_TEMPERATURE = re.compile(
    r"(^|[/.:])(claude-[a-z]+-(4[-.][7-9]|[5-9])(?!\d)"
    r"|o\d|gpt-(5(?!\.[1-4](-mini|-nano|-20[\d-]+)?$)|[6-9])"
    r"|gemini-(3\.5-flash-lite|3\.[6-9]|[4-9]))"
)
NO_SUBMISSION = "no_submission"


def takes_temperature(model: ModelSpec) -> bool:
    reasons = model.effort not in (None, "none") and "gpt-" in model.id
    return not (reasons or _NO_TEMPERATURE.search(model.id.lower()))


def _thinking_forbids(temperature: float, adapter: BaseAdapter, thinking: Thinking | None) -> bool:
    effort = adapter.model.effort if adapter.applies("effort") else None
    thinks = thinking is not Thinking.DISABLED and (effort not in ("none", "off") if effort else adapter.thinks_unasked)
    return bool(adapter.facts and not adapter.facts.takes_temperature(temperature, thinks=thinks))


@dataclass(slots=True)
class Settings:
    asked: LoopSettings
    ignored: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    sent: dict[str, Any] | None = None
    """What the first request of the conversation held."""

    def sampling(self, adapter: BaseAdapter) -> Sampling:
        """What to ask of the harness."""
        asked, model = self.asked, adapter.model
        for name in ("temperature", "thinking", "system_prompt"):
            if getattr(asked, name) is not None and not adapter.applies(name):
                self.ignored[name] = f"{adapter.info.display_name} does not take it"
        if asked.temperature is not None and asked.thinking is Thinking.ADAPTIVE:
            self.ignored["temperature"] = "thinking is adaptive"
        elif asked.temperature is not None and not takes_temperature(model):
            self.ignored["temperature"] = f"{model.id} does not take it"
        if asked.thinking is Thinking.DISABLED and adapter.facts and not adapter.facts.can_stop_thinking(model.effort):
            self.ignored["thinking"] = f"{model.id} must think"
        thinking = None if "thinking" in self.ignored else asked.thinking
        if asked.temperature is not None and _thinking_forbids(asked.temperature, adapter, thinking):
            self.ignored.setdefault("temperature", f"{model.id} does not take it while it thinks")
        temperature = None if "temperature" in self.ignored else asked.temperature
        return Sampling(temperature, thinking.value if thinking else None, asked.system_prompt)

    def see(self, api: Api, body: bytes) -> None:
        """A harness may drop a setting without a word, so the gateway's record decides."""
        if self.sent is not None:
            return
        request = load(body)
        temperature = (
            at(request, "generationConfig", "temperature") if api is Api.GEMINI else request.get("temperature")
        )
        self.sent = {"temperature": temperature}
        if self.asked.temperature not in (None, temperature):
            self.ignored.setdefault("temperature", "the harness did not send it")
        if api is Api.MESSAGES:
            self.sent["thinking"] = thinking = at(request, "thinking", "type") or Thinking.DISABLED
            if self.asked.thinking not in (None, thinking):
                self.ignored.setdefault("thinking", f"the harness sent {thinking!s:.20}")

    def describe(self) -> dict[str, Any]:
        return {
            "temperature": None if "temperature" in self.ignored else self.asked.temperature,
            "thinking": None if "thinking" in self.ignored else self.asked.thinking,
            "system_prompt_override": self.asked.system_prompt is not None and "system_prompt" not in self.ignored,
            "requested": {"temperature": self.asked.temperature, "thinking": self.asked.thinking},
            "ignored": dict(self.ignored),
            "sent": self.sent,
        }


class LoopStatus(StrEnum):
    SUCCESS = "success"
    FAILED = "failed"
    TIMEOUT = "timeout"
    INFRA_ERROR = "infra_error"


class LoopState:
    """One attempt. However it ends, its run folder gets a manifest and a summary."""

    def __init__(self, agent: Agent) -> None:
        job, asked = agent.job, agent.job.config.judge_loop
        self.task_id, self.settings = job.task.id, Settings(asked)
        self.max_rounds: int = asked.max_rounds or job.task.metadata["max_rounds"]
        self.timeout_seconds = asked.timeout_seconds or job.config.agent_seconds(job.task)
        self.folder = RunFolder.of(job)
        self.trajectory = Trajectory(self.folder.path, self.folder.secrets)
        self.turns: list[PromptOutcome] = []
        self.judgements: list[Judgement] = []
        self.validations: list[dict[str, Any]] = []
        self.judge_broken = False
        """No round got a verdict, and nothing shows that the judge can give one."""
        self._agent, self._names = agent, {"task_id": job.task.id, "run_id": self.folder.path.name}
        self._started_at, self._has_manifest = now(), False

    @property
    def judge_seconds(self) -> float:
        return sum((judgement.seconds for judgement in self.judgements), 0.0)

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

    def add(self, judgement: Judgement) -> None:
        self.judgements.append(judgement)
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
            test_output="\n\n".join([*told, f"Run folder: {self.folder.path}"]),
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

    def start(self, environment: BundleEnvironment, prompt: str) -> None:
        self._write_manifest(f"public/{environment.runtime.python}")
        task, points = environment.task, environment.bundle.manifest.entrypoints
        words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", prompt)} - {task.id}
        others = sorted(entry.name for entry in task.library.iterdir() if entry.name in words and is_bundle(entry))
        private = any(name in prompt for name in (points.judge, points.metrics, points.reference))
        flags = {"names_other_tasks": bool(others), "other_tasks": others, "names_private_files": private}
        self.trajectory.record("initial_prompt_audit", **flags)

    def finish(self, attempt: Attempt) -> None:
        if not self._has_manifest:
            self._write_manifest(None)
        summary = self._summary(attempt)
        ending = {key: summary[key] for key in ("status", "reward", "final_result")}
        self.trajectory.record("run_finished", **ending, completed_at=now())
        self.trajectory.event("run_finished", status=summary["status"])
        write_json(self.folder.path / SUMMARY, {**self._names, **summary, "run_metadata": self._metadata()})
        self.folder.tidy()

    def _write_manifest(self, python: str | None) -> None:
        self._has_manifest = True
        context = {"started_at": self._started_at, "runtime_python": python, "run_metadata": self._metadata()}
        write_json(self.folder.path / "run_manifest.json", self._names | context)
        self.trajectory.record("run_context", **self._names, **context)
        self.trajectory.event("run_started")

    def _metadata(self) -> dict[str, Any]:
        job, conditions = self._agent.job, self._agent.conditions
        return {
            "run": job.cell.run_name,
            "cell_id": job.cell.id,
            "attempt": job.number,
            "harness": job.harness.name,
            "harness_version": conditions.harness_version,
            "model": job.cell.model,
            "model_id": job.implementer.model.id,
            "scripted": conditions.scripted,
            "sandbox": conditions.sandbox,
            "pid": os.getpid(),
            "max_rounds": self.max_rounds,
            "timeout_seconds": self.timeout_seconds,
            "max_turns_per_round": self.settings.asked.max_turns_per_round,
            **self.settings.describe(),
        }

    def _summary(self, attempt: Attempt) -> dict[str, Any]:
        if attempt.verdict or self.judge_broken:
            status = LoopStatus.SUCCESS if self.passed else LoopStatus.TIMEOUT if self.timed_out else LoopStatus.FAILED
        else:
            status = LoopStatus.INFRA_ERROR
        return {
            "status": status,
            "rounds": len(self.judgements),
            "reward": int(status is LoopStatus.SUCCESS),
            "first_round_success": self.passed and len(self.judgements) == 1,
            "stop_reason": attempt.stop_reason,
            "message": " ".join(filter(None, (attempt.message, attempt.verdict.message if attempt.verdict else ""))),
            "final_result": _compact(self.judgements[-1]) if self.judgements else None,
            "trajectory_path": str(self.folder.path / CLEAN),
            "validation_attempts": self.validations,
            "warnings": self.trajectory.warnings,
            "mismatch": attempt.conditions.mismatch,
            "differences": attempt.conditions.differences,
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
