"""An attempt at a cell, in two halves. The first is paid for, so it is stored before the second begins."""

import logging
from dataclasses import replace
from functools import partial

from harness_evaluator.adapters import BaseAdapter, Toolchain, create_adapter
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import HarnessSpec, ModelSpec, Provider, TaskTrack
from harness_evaluator.config.entries import PROVIDER_APIS
from harness_evaluator.evaluator import swe
from harness_evaluator.evaluator.open_ended.control import untouched_breakdown
from harness_evaluator.records import Attempt, Conditions, ExitClass, StopReason
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.judging import judge
from harness_evaluator.runner.loop.attempt import Loop
from harness_evaluator.runner.outcomes import OUTCOMES, faulted, graded, stopped
from harness_evaluator.runner.phases import Phases
from harness_evaluator.runner.site import Worker
from harness_evaluator.runner.stateful import Stateful
from harness_evaluator.runner.supplies import DAMAGED, Supplies, without_result
from harness_evaluator.runner.work import Work, setup_seconds
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.tasks.changes import Change, task_files
from harness_evaluator.tasks.snapshot import Snapshot

log = logging.getLogger(__name__)


class Runner:
    """Runs cells on this machine. Neither half raises for a fault that touches only its own cell."""

    def __init__(self, site: Worker) -> None:
        self.site = site

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        """Install the harness, and give the release that its `version` stands for."""
        adapter = create_adapter(harness, model)
        return (await adapter.prepare(self.site.sandbox, None, self.site.prepared.on_progress)).version

    async def work(self, job: Job) -> Attempt:
        """Prepare, let the harness work, and collect. The attempt then awaits grading, unless it has ended."""
        stopwatch, work = Stopwatch(), Work()
        adapter = create_adapter(job.harness, job.implementer.model)
        attempt = Attempt(job.cell, job.number, StopReason.INTERRUPTED, None, conditions=self._conditions(job, adapter))
        if job.task.track is TaskTrack.JUDGE_LOOP:
            return await Loop(self.site, job, adapter, attempt).run()
        supplies = Supplies(self.site.prepared, is_paid=adapter.info.calls_model)
        try:
            if job.task.final_state:
                attempt = await Stateful(self.site, job, adapter, work, supplies).run(attempt)
            else:
                snapshot, toolchain, conditions = await self._prepare(job, attempt.conditions, supplies)
                attempt = replace(attempt, conditions=conditions)
                await Phases(self.site, job, snapshot, toolchain, work, supplies).run()
                last = work.phases[-1]
                attempt = stopped(attempt, last.stop_reason, last.message)
                attempt = replace(attempt, awaits_grading=OUTCOMES[last.stop_reason].graded)
        except Exception as error:
            log.debug("%s: the attempt failed", job.cell.id, exc_info=True)
            attempt = faulted(attempt, error)
        attempt = work.onto(attempt, adapter.info)
        if attempt.awaits_grading and supplies.damaged:  # Now, as only this half knows that nothing but a pass counts.
            attempt = await supplies.settle(await self.grade(job, attempt))
        elif not attempt.awaits_grading:
            attempt = await supplies.settle(attempt)
        return replace(attempt, setup_seconds=setup_seconds(attempt, stopwatch))

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        """Grade the attempt's diff in a new box. After a fault it still awaits grading."""
        stopwatch, prepared = Stopwatch(), self.site.prepared
        is_paid = create_adapter(job.harness, job.implementer.model).info.calls_model
        try:
            first = await prepared.snapshot(job.task, job.image)
            result = await prepared.with_snapshot(job.task, job.image, partial(self._grade, job, attempt))
            # Nothing looked at the cache around work that is free, so it may have been damaged then.
            if result.exit_class is ExitClass.FAIL and not is_paid and not await prepared.check(first):
                result = without_result(result, DAMAGED)
        except Exception as error:
            log.debug("%s: grading failed", job.cell.id, exc_info=True)
            result = faulted(attempt, error)
        return replace(result, grading_seconds=stopwatch.seconds)

    async def _grade(self, job: Job, attempt: Attempt, snapshot: Snapshot) -> Attempt:
        change = Change(attempt.diff, attempt.diff_too_large, attempt.left_out)
        if job.judge:
            return await judge(self.site, job, job.judge, snapshot, change, attempt)
        expected = await self.site.prepared.expected_tests(snapshot)
        return graded(attempt, await swe.grade(self.site.sandbox, snapshot, expected, change, job.limits))

    async def _prepare(
        self, job: Job, conditions: Conditions, supplies: Supplies
    ) -> tuple[Snapshot, Toolchain, Conditions]:
        prepared = self.site.prepared
        snapshot = await supplies.take(partial(prepared.with_snapshot, job.task, job.image, self._gradable))
        toolchain = await supplies.take(partial(prepared.toolchain, job, snapshot.image))
        return snapshot, toolchain, await self.site.conditions(conditions, toolchain, snapshot.image, job.limits)

    async def _gradable(self, snapshot: Snapshot) -> Snapshot:
        """A task that cannot be graded must cost nothing."""
        if snapshot.task.track is TaskTrack.OPEN_ENDED:
            for patch in ("test_patch", "solution_patch"):
                await in_thread(task_files, snapshot, patch)
            await untouched_breakdown(self.site.sandbox, snapshot)
        else:
            await self.site.prepared.expected_tests(snapshot)
        return snapshot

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
