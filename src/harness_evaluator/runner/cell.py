"""An attempt at a cell, in two halves. The first is paid for, so it is stored before the second begins."""

import logging
from dataclasses import replace

from harness_evaluator.adapters import BaseAdapter, Toolchain, create_adapter
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import HarnessSpec, ModelSpec, Provider, TaskTrack
from harness_evaluator.config.entries import PROVIDER_APIS
from harness_evaluator.evaluator import swe
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.judging import judge
from harness_evaluator.runner.loop.attempt import Loop
from harness_evaluator.runner.outcomes import OUTCOMES, faulted, graded, stopped
from harness_evaluator.runner.phases import Phases
from harness_evaluator.runner.site import Site
from harness_evaluator.runner.stateful import Stateful
from harness_evaluator.runner.work import Work, setup_seconds
from harness_evaluator.store.records import Attempt, Conditions, StopReason
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.tasks.changes import Change, task_files
from harness_evaluator.tasks.snapshot import Snapshot

log = logging.getLogger(__name__)


class Runner:
    """Runs cells on this machine. Neither half raises for a fault that touches only its own cell."""

    def __init__(self, site: Site) -> None:
        self.site = site

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        """Install the harness, and give the release that its `version` stands for."""
        adapter = create_adapter(harness, model)
        return (await adapter.prepare(self.site.sandbox, None, self.site.prepared.on_progress)).version

    async def work(self, job: Job) -> Attempt:
        """Prepare, let the harness work, and collect. The attempt then awaits grading, unless it was killed."""
        stopwatch, work = Stopwatch(), Work()
        adapter = create_adapter(job.harness, job.implementer.model)
        attempt = Attempt(job.cell, job.number, StopReason.INTERRUPTED, None, conditions=self._conditions(job, adapter))
        if job.task.track is TaskTrack.JUDGE_LOOP:
            return await Loop(self.site, job, adapter, attempt).run()
        try:
            if job.task.final_state:
                attempt = await Stateful(self.site, job, adapter, work).run(attempt)
            else:
                snapshot, toolchain, conditions = await self._prepare(job, attempt.conditions)
                attempt = replace(attempt, conditions=conditions)
                await Phases(self.site, job, snapshot, toolchain, work).run()
                last = work.phases[-1]
                attempt = stopped(attempt, last.stop_reason, last.message)
                attempt = replace(attempt, awaits_grading=OUTCOMES[last.stop_reason].graded)
        except Exception as error:
            log.debug("%s: the attempt failed", job.cell.id, exc_info=True)
            attempt = faulted(attempt, error)
        attempt = work.onto(attempt, adapter.info)
        return replace(attempt, setup_seconds=setup_seconds(attempt, stopwatch))

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        """Grade the attempt's diff in a new box. After a fault it still awaits grading."""
        stopwatch, change = Stopwatch(), Change(attempt.diff, attempt.diff_too_large, attempt.left_out)
        try:
            snapshot = await self.site.prepared.snapshot(job.task, job.image)
            if job.judge:
                attempt = await judge(self.site, job, job.judge, snapshot, change, attempt)
            else:
                expected = await self.site.prepared.expected_tests(job.task, job.image)
                verdict = await swe.grade(self.site.sandbox, snapshot, expected, change, job.limits)
                attempt = graded(attempt, verdict)
        except Exception as error:
            log.debug("%s: grading failed", job.cell.id, exc_info=True)
            attempt = faulted(attempt, error)
        return replace(attempt, grading_seconds=stopwatch.seconds)

    async def _prepare(self, job: Job, conditions: Conditions) -> tuple[Snapshot, Toolchain, Conditions]:
        prepared = self.site.prepared
        snapshot = await prepared.snapshot(job.task, job.image)
        # A task that cannot be graded must cost nothing.
        if job.task.track is TaskTrack.OPEN_ENDED:
            for patch in ("test_patch", "solution_patch"):
                await in_thread(task_files, snapshot, patch)
        else:
            await prepared.expected_tests(job.task, job.image)
        toolchain = await prepared.toolchain(job, snapshot.image)
        return snapshot, toolchain, await self.site.conditions(conditions, toolchain, snapshot.image, job.limits)

    def _conditions(self, job: Job, adapter: BaseAdapter) -> Conditions:
        model, config = job.implementer.model, job.config
        models = [upstream.model for upstream in (job.implementer, job.reviewer, job.judge) if upstream]
        return Conditions(
            adapter=job.harness.adapter,
            api=adapter.api,
            translated=adapter.api is not None and adapter.api not in PROVIDER_APIS[model.provider],
            scripted=any(model.provider is Provider.SCRIPTED for model in models),
            cost_mode=model.cost_mode,
            sandbox=self.site.sandbox.name,
            network=config.network,
            instructions=config.instructions,
            limits=job.limits.model_dump(exclude_none=True),
        )
