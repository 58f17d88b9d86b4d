"""Takes each cell to its end: a result, or a reason why it has none."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from harness_evaluator.concurrency import each
from harness_evaluator.config import CostMode
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.executors import Executor
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import OUTCOMES, stopped
from harness_evaluator.store import Attempt, Cell, Row, StopReason
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.records import JUDGE_PHASE

BACKOFF_SECONDS: tuple[float, ...] = (2, 4, 8)
EVERY_HARNESS = "*"
REJECTED_TASKS = 3
"""How many tasks a model must refuse in a row before it is taken to refuse them all."""


class Schedule:
    def __init__(self, plan: Plan, journal: Journal, executor: Executor, budget: Budget, observer: Observer) -> None:
        self.plan, self.journal, self.executor, self.budget, self.observer = plan, journal, executor, budget, observer
        self._halts: dict[tuple[str, str], tuple[StopReason, str]] = {}
        """By model and harness: a refusal that every further call would get too."""
        self._rejected: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        """By model and harness: the tasks that were refused since the last result."""

    async def run(self, cells: Iterable[Cell], ungraded: set[str]) -> None:
        async def one(cell: Cell) -> None:
            attempt = self.journal.store.attempt(cell.run_name, cell.id) if cell.id in ungraded else None
            if row := await self._settle(self.plan.job(cell), attempt):
                self.observer.spent(self.budget.spent_usd)
                self.observer.cell_ended(row)
            await asyncio.sleep(0)  # a cell that is held back awaits nothing

        await each(one, cells, self.plan.config.parallel_runs)

    async def _settle(self, job: Job, attempt: Attempt | None) -> Row | None:
        row, delays = None, iter(BACKOFF_SECONDS)
        while True:
            paid = attempt if attempt and attempt.awaits_grading else None
            if obstacle := self._obstacle(job, works=not paid):
                return self._hold_back(job, paid, *obstacle) or row
            self.observer.cell_began(job.cell)
            attempt = await self._try(job, paid)
            row = self.journal.record(attempt)
            self._learn_from(attempt)
            if not OUTCOMES[attempt.stop_reason].retried or (delay := next(delays, None)) is None:
                return row
            self.observer.note(f"{job.cell.id}: {attempt.stop_reason}, trying again in {delay:g} s: {attempt.message}")
            await asyncio.sleep(delay)

    async def _try(self, job: Job, paid: Attempt | None) -> Attempt:
        attempt = paid or await self.executor.work(replace(job, number=self.journal.begin(job.cell)))
        if not attempt.awaits_grading:
            return attempt
        self.journal.record(attempt, running=True)
        return await self.executor.grade(replace(job, number=attempt.number), attempt)

    def _obstacle(self, job: Job, *, works: bool) -> tuple[StopReason, str] | None:
        """Why starting would waste time or money."""
        models = {JUDGE_PHASE: job.judge.model} if job.judge else {}
        if works and self.plan.adapters[job.cell.harness, job.cell.model].info.calls_model:
            models |= {upstream.model.name: upstream.model for upstream in (job.implementer, job.reviewer)}
        for name in models:
            if halt := self._halts.get((name, EVERY_HARNESS)) or self._halts.get((name, job.cell.harness)):
                return halt
        if self.budget.exhausted and any(model.cost_mode is CostMode.PLATFORM for model in models.values()):
            return StopReason.RUN_BUDGET, "The budget is spent."
        return None

    def _hold_back(self, job: Job, paid: Attempt | None, reason: StopReason, message: str) -> Row | None:
        """A cell that the obstacle kills is recorded so. One that it only delays stays as it is."""
        if OUTCOMES[reason].exit_class is None:
            return None
        attempt = paid or Attempt(job.cell, self.journal.begin(job.cell), reason, None)
        return self.journal.record(stopped(attempt, reason, message))

    def _learn_from(self, attempt: Attempt) -> None:
        reason = attempt.stop_reason
        if OUTCOMES[reason].graded:
            for phase in attempt.phases:
                self._rejected.pop((phase.model, attempt.cell.harness), None)
        if reason not in (StopReason.KEY_REJECTED, StopReason.LOGIN_EXPIRED, StopReason.MODEL_REJECTED):
            return
        model = JUDGE_PHASE if attempt.awaits_grading else attempt.phases[-1].model
        # An endpoint may serve a model in one harness's API and not in another's.
        narrow = reason is StopReason.MODEL_REJECTED and not attempt.awaits_grading
        key = (model, attempt.cell.harness if narrow else EVERY_HARNESS)
        if narrow:  # A content filter refuses one task, which must not hold up the others on every resume.
            self._rejected[key].add(attempt.cell.task_id)
            if len(self._rejected[key]) < min(REJECTED_TASKS, len(self.plan.tasks)):
                return
        if key not in self._halts:
            self._halts[key] = reason, attempt.message
            self.observer.warn(f"No more cells will use {model}{f' with {key[1]}' * narrow}. {attempt.message}")
