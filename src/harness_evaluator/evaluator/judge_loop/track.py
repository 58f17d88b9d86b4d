"""The `judge_loop` track. Work and grading alternate, so an attempt comes back graded, with its run folder."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness_evaluator.adapters import AdapterInfo
from harness_evaluator.agent.agent import Agent
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import OUTCOMES
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import RunConfig, TaskSpec, TaskTrack
from harness_evaluator.evaluator.judge_loop import prompts
from harness_evaluator.evaluator.judge_loop.contract import Contract
from harness_evaluator.evaluator.judge_loop.control import (
    JudgeControl,
    SilentJudgeError,
    judge_commands,
    judge_reference,
)
from harness_evaluator.evaluator.judge_loop.environment import BundleEnvironment, bundle_facts, prepare_bundle
from harness_evaluator.evaluator.judge_loop.rounds import play
from harness_evaluator.evaluator.judge_loop.run_folder import SUMMARY, RunFolder, Trajectory, now
from harness_evaluator.evaluator.judge_loop.state import LoopState, Settings
from harness_evaluator.evaluator.track import Track
from harness_evaluator.records import Attempt, Verdict
from harness_evaluator.tasks.bundle import Bundle, is_bundle
from harness_evaluator.tasks.encoding import as_json, members

SETTINGS = ("max_rounds", "timeout_seconds", "max_turns_per_round", "temperature", "thinking", "system_prompt")
"""The keys of the run file's `judge_loop` that bear on a result."""
_NO_VERDICT_ON_EMPTY = "The judge gives no verdict on an empty submission. It should write `fail`."


class JudgeLoopTrack(Track[BundleEnvironment]):
    name = TaskTrack.JUDGE_LOOP
    keys = frozenset({"repo_url"})
    is_judged = True
    if_untouched_passes = "the judge passes an empty submission, so it would pass any. Make it check the outputs."

    def check(self) -> None:
        Bundle.of(self.task)

    def incompatibility(self, harness: AdapterInfo) -> str | None:
        if harness.runs_commands:
            return None
        return f"{harness.display_name} runs no command unattended, so it cannot submit in a judge loop"

    @property
    def has_reference(self) -> bool:
        return bool(self.task.metadata.get("has_reference"))

    def own_facts(self) -> Mapping[str, object]:
        return bundle_facts(self.task)

    def run_facts(self, config: RunConfig) -> Mapping[str, str]:
        return {"judge_loop": hashlib.sha256(as_json(members(config.judge_loop, *SETTINGS)).encode()).hexdigest()}

    def files(self) -> Mapping[str, Path]:
        assert self.task.repo_path
        return {entry.name: entry for entry in self.task.repo_path.iterdir()}

    def moved_to(self, folder: Path) -> TaskSpec:
        return super().moved_to(folder).model_copy(update={"repo_url": str(folder)})

    def attempt_folder(self, job: Job) -> RunFolder:
        return RunFolder.of(job)

    def begin(self, agent: Agent) -> None:
        self._log = _LoopLog(agent)
        self._log.folder.create()

    async def prepare(self, prepared: Preparation, image: str | None) -> BundleEnvironment:
        return await prepare_bundle(prepared.sandbox, self.task, image, prepared.on_progress)

    async def require_gradable(self, prepared: Preparation, environment: BundleEnvironment, job: Job) -> None:
        Contract.of(environment)
        await JudgeControl(prepared, job, environment, self._log.folder, self._log.state).before_paying()

    async def work(self, environment: BundleEnvironment, agent: Agent) -> Verdict | None:
        folder, state = self._log.folder, self._log.state
        await in_thread(folder.add_public, environment)
        rounds, seconds = state.max_rounds, state.timeout_seconds
        prompt = prompts.first_prompt(environment, Contract.of(environment), self.task.task_prompt, rounds, seconds)
        sampling = state.settings.sampling(agent.adapter)
        self._log.start(environment, prompt)
        try:
            await play(agent, environment, folder, state, prompt, sampling)
            if OUTCOMES[state.stop_reason].graded and not state.passed and await agent.inputs.check():
                await self._confirm_fail(environment, agent)
        finally:
            state.note_timeout()
            agent.grading_seconds = state.judge_seconds
        return state.verdict() if OUTCOMES[state.stop_reason].graded else None

    async def _confirm_fail(self, environment: BundleEnvironment, agent: Agent) -> None:
        try:
            await JudgeControl(agent.prepared, agent.job, environment, self._log.folder, self._log.state).confirm()
        except SilentJudgeError as error:
            if await agent.inputs.check():  # no harness can pass, so none should pay to try
                agent.prepared.once.fail(self._environment_key(agent.job.image), error)
            raise

    def end(self, attempt: Attempt) -> None:
        with suppress(OSError):  # the attempt says what is wrong with the folder
            self._log.finish(attempt)

    async def control(self, prepared: Preparation, environment: BundleEnvironment, *, solved: bool) -> Verdict:
        found = await judge_reference(prepared.sandbox, environment) if solved else None
        found = found or await judge_commands(prepared.sandbox, environment, [])
        status = found.judgement.status
        # An empty submission breaks the contract, and the judge must still refuse it by itself.
        passed = found.passed if solved else status == "pass"
        why = [issue.message for issue in found.validation.issues[:3]] or prompts.judgement_lines(found.judgement)
        caveats = (_NO_VERDICT_ON_EMPTY,) if status == "error" and not solved else ()
        return Verdict(passed, float(passed), status, "; ".join(why), test_output=found.output, caveats=caveats)


class _LoopLog:
    """The first and last records of an attempt's run folder. However the attempt ends, the folder gets its summary."""

    def __init__(self, agent: Agent) -> None:
        job, asked = agent.job, agent.job.config.judge_loop
        self.folder = RunFolder.of(job)
        self._agent, self._trajectory = agent, Trajectory(self.folder.path, self.folder.secrets)
        rounds = asked.max_rounds or job.task.metadata["max_rounds"]
        seconds = asked.timeout_seconds or job.config.agent_seconds(job.task)
        self.state = LoopState(self._trajectory, Settings(asked), rounds, seconds)
        self._names = {"task_id": job.task.id, "run_id": self.folder.path.name}
        self._started_at, self._has_manifest = now(), False

    def start(self, environment: BundleEnvironment, prompt: str) -> None:
        self._write_manifest(f"public/{environment.runtime.python}")
        task, points = environment.task, environment.bundle.manifest.entrypoints
        words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", prompt)} - {task.id}
        others = sorted(entry.name for entry in task.library.iterdir() if entry.name in words and is_bundle(entry))
        private = any(name in prompt for name in (points.judge, points.metrics, points.reference))
        flags = {"names_other_tasks": bool(others), "other_tasks": others, "names_private_files": private}
        self._trajectory.record("initial_prompt_audit", **flags)

    def finish(self, attempt: Attempt) -> None:
        if not self._has_manifest:
            self._write_manifest(None)
        summary = self.state.summary(attempt)
        ending = {key: summary[key] for key in ("status", "reward", "final_result")}
        self._trajectory.record("run_finished", **ending, completed_at=now())
        self._trajectory.event("run_finished", status=summary["status"])
        self.folder.write(SUMMARY, {**self._names, **summary, "run_metadata": self._metadata()})
        self.folder.tidy()

    def _write_manifest(self, python: str | None) -> None:
        self._has_manifest = True
        context = {"started_at": self._started_at, "runtime_python": python, "run_metadata": self._metadata()}
        self.folder.write("run_manifest.json", self._names | context)
        self._trajectory.record("run_context", **self._names, **context)
        self._trajectory.event("run_started")

    def _metadata(self) -> dict[str, Any]:
        job, state, conditions = self._agent.job, self.state, self._agent.conditions
        return {
            "run": job.cell.run_name,
            "cell_id": job.cell.id,
            "attempt": job.number,
            "harness": job.harness.name,
            "harness_version": conditions.harness_version,
            "model": job.cell.model,
            "scripted": conditions.scripted,
            "sandbox": conditions.sandbox,
            "pid": os.getpid(),
            "max_rounds": state.max_rounds,
            "timeout_seconds": state.timeout_seconds,
            "max_turns_per_round": state.settings.asked.max_turns_per_round,
            **state.settings.describe(),
        }
