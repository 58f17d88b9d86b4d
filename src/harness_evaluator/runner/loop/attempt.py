"""One attempt at a judge-loop cell. Work and grading alternate here, so it comes back already graded."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from harness_evaluator.adapters import BaseAdapter
from harness_evaluator.concurrency import in_thread
from harness_evaluator.evaluator.bundles.contract import Contract
from harness_evaluator.records import WORK_PHASE, Attempt
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.loop import prompts
from harness_evaluator.runner.loop.control import JudgeControl, MuteJudgeError
from harness_evaluator.runner.loop.folder import SUMMARY, RunFolder
from harness_evaluator.runner.loop.history import LoopState
from harness_evaluator.runner.loop.sampling import Settings
from harness_evaluator.runner.loop.session import LoopSession
from harness_evaluator.runner.loop.trajectory import Trajectory, now
from harness_evaluator.runner.outcomes import OUTCOMES, faulted, graded, stopped
from harness_evaluator.runner.site import Worker
from harness_evaluator.runner.supplies import Supplies
from harness_evaluator.runner.work import Work, setup_seconds
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.tasks.bundles.manifest import is_bundle
from harness_evaluator.tasks.bundles.stage import BundleEnvironment, prepare_stage

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, site: Worker, job: Job, adapter: BaseAdapter, attempt: Attempt) -> None:
        self.site, self.job, self.adapter, self.attempt = site, job, adapter, attempt
        self.folder, asked = RunFolder.of(job), job.config.judge_loop
        self.trajectory = Trajectory(self.folder.path, self.folder.secrets)
        rounds = asked.max_rounds or job.task.metadata["max_rounds"]
        seconds = asked.timeout_seconds or job.config.agent_seconds(job.task)
        self.history = LoopState(self.trajectory, Settings(asked), rounds, seconds)
        self._context: dict[str, Any] = {}
        self._stage_key = ("stage", job.task.id, job.image)
        self._supplies = Supplies(site.prepared, is_paid=adapter.info.calls_model)

    async def run(self) -> Attempt:
        """Raises for no fault that touches only this cell. However it ends, the run folder gets its summary."""
        stopwatch, started_at, history = Stopwatch(), now(), self.history
        self._context = {"task_id": self.job.task.id, "run_id": self.folder.path.name, "started_at": started_at}
        try:
            await self._try()
            self.attempt = await self._supplies.settle(self.attempt)
        finally:
            with suppress(OSError):  # the attempt says what is wrong with the folder
                self._finish()
        attempt = replace(self.attempt, grading_seconds=history.judge_seconds)
        return replace(attempt, setup_seconds=setup_seconds(attempt, stopwatch))

    async def _try(self) -> None:
        try:
            self.folder.create()
            await self._play()
        except Exception as error:
            log.debug("%s: the attempt failed", self.job.cell.id, exc_info=True)
            self.attempt = faulted(self.attempt, error)

    async def _play(self) -> None:
        site, job, history, prepared = self.site, self.job, self.history, self.site.prepared
        prepare = partial(prepare_stage, site.sandbox, job.task, job.image, prepared.on_progress)
        stage = await self._supplies.take(partial(prepared.once, self._stage_key, prepare))
        contract = Contract.of(stage)
        toolchain = await self._supplies.take(partial(prepared.toolchain, job, stage.image))
        conditions = await site.conditions(self.attempt.conditions, toolchain, stage.image, job.limits)
        self.attempt = replace(self.attempt, conditions=conditions)
        control = JudgeControl(prepared, job, stage, self.folder, history)
        await control.before_paying()
        await in_thread(self.folder.add_public, stage)
        session = LoopSession(site, job, self.adapter, toolchain, stage, contract, self.folder, history)
        prompt = prompts.first_prompt(
            stage, contract, job.task.task_prompt, history.max_rounds, history.timeout_seconds
        )
        sampling = history.settings.sampling(self.adapter)
        self._open(f"public/{stage.runtime.python}")
        self._audit(stage, prompt)
        try:
            await session.run(prompt, sampling)
            if OUTCOMES[history.stop_reason].graded and not history.passed and await self._supplies.check():
                await self._confirm(control)
        finally:
            if history.turns:
                work = Work()
                work.add(WORK_PHASE, job.implementer.model.name, history.as_one_turn(), session.calls)
                self.attempt = work.onto(self.attempt, self.adapter.info)
        last = self.attempt.phases[-1]
        if not OUTCOMES[last.stop_reason].graded:
            self.attempt = stopped(self.attempt, last.stop_reason, last.message)
            return
        self.attempt = graded(self.attempt, history.verdict())

    async def _confirm(self, control: JudgeControl) -> None:
        try:
            await control.confirm()
        except MuteJudgeError as error:
            if await self._supplies.check():  # no harness can pass, so none should pay to try
                self.site.prepared.once.fail(self._stage_key, error)
            raise

    def _metadata(self) -> dict[str, Any]:
        job, history, conditions = self.job, self.history, self.attempt.conditions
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
            "max_rounds": history.max_rounds,
            "timeout_seconds": history.timeout_seconds,
            "max_turns_per_round": history.settings.asked.max_turns_per_round,
            **history.settings.describe(),
        }

    def _open(self, python: str | None) -> None:
        self._context |= {"runtime_python": python, "run_metadata": self._metadata()}
        self.folder.write("run_manifest.json", self._context)
        self.trajectory.record("run_context", **self._context)
        self.trajectory.event("run_started")

    def _audit(self, stage: BundleEnvironment, prompt: str) -> None:
        words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", prompt)} - {self.job.task.id}
        others = sorted(f.name for f in self.job.task.library.iterdir() if f.name in words and is_bundle(f))
        points = stage.bundle.manifest.entrypoints
        private = any(name in prompt for name in (points.judge, points.metrics, points.reference))
        flags = {"names_other_tasks": bool(others), "other_tasks": others, "names_private_files": private}
        self.trajectory.record("initial_prompt_audit", **flags)

    def _finish(self) -> None:
        if "run_metadata" not in self._context:
            self._open(None)
        summary = self.history.summary(self.attempt)
        ending = {key: summary[key] for key in ("status", "reward", "final_result")}
        self.trajectory.record("run_finished", **ending, completed_at=now())
        self.trajectory.event("run_finished", status=summary["status"])
        names = {key: self._context[key] for key in ("task_id", "run_id")}
        self.folder.write(SUMMARY, {**names, **summary, "run_metadata": self._metadata()})
        self.folder.tidy()
