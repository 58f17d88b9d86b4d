"""Takes each cell to its end: a result, or a reason why it has none."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from typing import Protocol

from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import OUTCOMES, stopped
from harness_evaluator.concurrency import task_group
from harness_evaluator.config import CostMode, HarnessSpec, ModelSpec
from harness_evaluator.gateway.health import Stop
from harness_evaluator.orchestrator.analyser import Analyser, analysing
from harness_evaluator.orchestrator.backlog import Backlog, Models, Waiting
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.pacing import Availability, RationedBudget
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.orchestrator.resume import StoredProgress
from harness_evaluator.records import JUDGE_PHASE, Attempt, Call, CallState, Cell, ExitClass, Row, Status, StopReason
from harness_evaluator.runner.arm_check import ArmCheck
from harness_evaluator.runner.capacity import Capacity
from harness_evaluator.store.journal import Journal

BACKOFF_SECONDS: tuple[float, ...] = (2, 4, 8)
EVERY_HARNESS = "*"
REJECTED_TASKS = 3
"""How many tasks a model must refuse in a row before it is taken to refuse them all."""
LOOK_SECONDS = 0.25
"""How often cells that are held back are looked at again."""
HALTING = (StopReason.KEY_REJECTED, StopReason.ACCOUNT_STOPPED, StopReason.LOGIN_EXPIRED, StopReason.MODEL_REJECTED)


class Executor(Protocol):
    """`Runner`, or something that stands for many. An attempt's calls are in the store when it comes back."""

    @property
    def capacity(self) -> Capacity:
        """A cell takes its room here before `work` or `grade` is called for it."""

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None: ...

    async def check_arm(self, job: Job) -> ArmCheck: ...

    async def work(self, job: Job) -> Attempt: ...

    async def grade(self, job: Job, attempt: Attempt) -> Attempt: ...


class Stopping:
    """Says which cells are worth running. This one is `stop: never`, under which all are."""

    def is_due(self, cell: Cell) -> bool:
        return True

    def not_needed(self) -> set[str]:
        """The ids of the cells with no result that the run can do without."""
        return set()

    def see(self, row: Row) -> bool:
        """Take in a cell that has ended. Gives whether other cells may now be due."""
        return False


class _Exit(Enum):
    """Why a cell is no longer being tried."""

    ENDED = auto()
    OUTAGE = auto()
    """No quick retry would fix it."""
    NO_ROOM = auto()
    """Its node was lost."""


class Schedule:
    def __init__(
        self,
        plan: Plan,
        journal: Journal,
        executor: Executor,
        budget: RationedBudget,
        observer: Observer,
        stopping: Stopping,
    ) -> None:
        self.plan, self.journal, self.executor, self.budget, self.observer = plan, journal, executor, budget, observer
        self._stopping, self._capacity = stopping, executor.capacity
        self._halts: dict[tuple[str, str], Stop] = {}
        """By model and harness: a refusal that every further call would get too."""
        self._rejected: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        """By model and harness: the tasks that were refused since the last result."""
        self._outage_observer = observer if plan.retries else Observer()
        """With no retries nothing is held back, so there is nothing to announce."""
        self._providers = {
            name: Availability(each.model, plan.config, self._outage_observer) for name, each in plan.upstreams.items()
        }
        self._running: dict[str, Job] = {}
        self._room = asyncio.Event()
        self._held_before, self._held = journal.store.calls.held(journal.run), dict[str, float]()

    async def run(self, cells: Sequence[Cell], history: StoredProgress) -> None:
        def models_of(cell: Cell) -> Models:
            return self._models_of(cell, works=cell.id not in history.ungraded)

        todo = [cell for cell in cells if cell.id not in history.finished]
        backlog = Backlog(todo, history.begun, models_of, self._capacity.size_of)
        backlog.admit(self._stopping.is_due)
        store = self.journal.store
        store.calls.on_record = self._see
        async with analysing(store, self.journal.run, self.observer.warn) as analyser, task_group() as group:
            while backlog or self._running:
                if not (waiting := self._next(backlog)):
                    self._ask_for_room(backlog)
                    await self._wait_for_room()
                    continue
                if not waiting.row and waiting.cell.id in history.ungraded:
                    waiting.attempt = store.attempt(self.journal.run, waiting.cell.id)
                group.create_task(self._take_to_its_end(waiting, self._begin(waiting, backlog), backlog, analyser))
                await asyncio.sleep(0)
            self._ask_for_room(backlog)  # for none, so that no demand is left while the analyser finishes

    def _models_of(self, cell: Cell, *, works: bool) -> Models:
        names = [JUDGE_PHASE] if self.plan.tracks[cell.task_id].needs_judge_model else []
        if works and self.plan.adapters[cell.harness, cell.model].info.calls_model:
            names += dict.fromkeys((cell.model, cell.reviewer or cell.model))
        return tuple(names)

    def _see(self, call: Call) -> None:
        if call.trace and (job := self._running.get(call.trace.cell_id)):
            self._providers[job.model_in(call.trace.phase)].see(call, job.cell.harness)
        if call.state is not CallState.PENDING and (call.held_usd or call.id in self._held):
            self._held[call.id] = call.held_usd
            self.observer.held(self._held_before + sum(self._held.values()))

    def _is_down(self, models: Models) -> bool:
        return any(self._providers[name].is_down for name in models)

    def _answers(self, models: Models) -> int:
        return sum(self._providers[name].answers for name in models)

    def _next(self, backlog: Backlog) -> Waiting | None:
        for waiting in self._may_start(backlog):
            if self._obstacle(waiting) or self._capacity.has_room(waiting.cell):
                return waiting
        return None

    def _may_start(self, backlog: Backlog) -> Iterator[Waiting]:
        """The candidates that nothing holds back, unless it is a lack of room."""
        if len(self._running) >= self.plan.config.parallel_runs:
            return
        held_back = False
        for waiting in backlog.candidates(self._is_down):
            if self._obstacle(waiting):
                yield waiting  # it ends at once
                continue
            providers = [self._providers[name] for name in waiting.models]
            if not all(provider.takes_a_cell() for provider in providers):
                held_back = True
                continue
            more = backlog.would_begin(waiting) if self._pays(waiting) else 0
            if not more or self.budget.covers(backlog.owed + more) or not (self._running or held_back):
                yield waiting
                held_back = True

    def _ask_for_room(self, backlog: Backlog) -> None:
        """A cell stays in the backlog until there is room, so it has no attempt, no clock and no share of the money."""
        free, candidates = self.plan.config.parallel_runs - len(self._running), list(self._may_start(backlog))
        fitting = [waiting for waiting in candidates if self._capacity.fits(waiting.cell)]
        # These are counted apart. They may wait for ever, and must not keep the others from asking.
        too_large = [waiting for waiting in candidates if waiting not in fitting]
        self._capacity.ask_for([*backlog.upcoming(fitting, free), *backlog.upcoming(too_large, free)], self._room.set)

    async def _wait_for_room(self) -> None:
        self._room.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):  # `wait_for` would swallow a Ctrl-C that comes as a cell ends.
                await self._room.wait()

    def _begin(self, waiting: Waiting, backlog: Backlog) -> Job:
        job = replace(self.plan.job(waiting.cell), is_probe=self._is_down(waiting.models))
        self._running[waiting.cell.id] = job
        if not self._obstacle(waiting):
            self._capacity.take(waiting.cell)
        self.budget.cell_began(waiting.cell.id, backlog.take(waiting))
        if waiting.answers_seen is None:
            waiting.answers_seen = self._answers(waiting.models)
        for name in waiting.models:
            self._providers[name].cell_began()
        return job

    async def _take_to_its_end(self, waiting: Waiting, job: Job, backlog: Backlog, analyser: Analyser) -> None:
        why = await self._settle(waiting, job)
        self._capacity.release(job.cell)
        has_result = bool(waiting.row and waiting.row.status == Status.COMPLETED)
        for name in waiting.models:
            self._providers[name].cell_ended(has_result=has_result)
        self.budget.cell_ended(job.cell.id, has_result=has_result)
        del self._running[job.cell.id]
        self._room.set()
        if why is _Exit.NO_ROOM or (why is _Exit.OUTAGE and self._waits_out(waiting, job)):
            if self._stopping.is_due(job.cell):
                backlog.send_back(waiting)
            self.observer.cell_postponed(job.cell)
        elif waiting.row:
            analyser.add(waiting.row)
            self.observer.spent(self.budget.spent_usd)
            self.observer.cell_ended(waiting.row)
            if self._stopping.see(waiting.row):
                backlog.admit(self._stopping.is_due)
                self.observer.spared(backlog.not_begun(self._stopping.not_needed()))

    async def _settle(self, waiting: Waiting, job: Job) -> _Exit:
        """Try the cell until it ends, or has to wait in the backlog again."""
        while True:
            paid = waiting.attempt if waiting.attempt and waiting.attempt.awaits_grading else None
            if obstacle := self._obstacle(waiting):
                waiting.row = self._hold_back(job, paid, *obstacle) or waiting.row
                return _Exit.ENDED
            if not self._capacity.holds(job.cell):
                return _Exit.NO_ROOM
            self.observer.cell_began(job.cell)
            attempt = waiting.attempt = await self._try(job, paid)
            waiting.row = self.journal.record(attempt)
            self._learn_from(replace(attempt, message=waiting.row.error_message))
            if not self.plan.retries:
                return _Exit.ENDED
            if attempt.stop_reason is StopReason.PROVIDER_OUTAGE:
                return _Exit.OUTAGE
            if not OUTCOMES[attempt.stop_reason].retried or waiting.retries >= len(BACKOFF_SECONDS):
                return _Exit.ENDED
            delay, waiting.retries = BACKOFF_SECONDS[waiting.retries], waiting.retries + 1
            said = waiting.row.error_message
            self.observer.note(f"{job.cell.id}: {attempt.stop_reason}, trying again in {delay:g} s: {said}")
            await asyncio.sleep(delay)

    def _waits_out(self, waiting: Waiting, job: Job) -> bool:
        """A try counts against the cell only if the provider has answered some call since the one before."""
        assert waiting.attempt
        assert waiting.row
        name, said = _failed_model(waiting.attempt), waiting.row.error_message
        if reason := self._providers[name].cell_failed(said):
            self._halt((name, EVERY_HARNESS), StopReason.PROVIDER_OUTAGE, f"{reason} The last error: {said}")
            return False
        waiting.retries += self._answers(waiting.models) != waiting.answers_seen
        waiting.models = self._still_to_call(waiting)
        waiting.answers_seen = self._answers(waiting.models)
        return waiting.retries <= len(BACKOFF_SECONDS)

    async def _try(self, job: Job, paid: Attempt | None) -> Attempt:
        attempt = paid or await self.executor.work(replace(job, number=self.journal.begin(job.cell)))
        if not attempt.awaits_grading:
            return attempt
        self.journal.record(attempt, running=True)
        return await self.executor.grade(replace(job, number=attempt.number), attempt)

    def _obstacle(self, waiting: Waiting) -> Stop | None:
        """Why starting would waste time or money."""
        for name in self._still_to_call(waiting):
            if halt := self._halts.get((name, EVERY_HARNESS)) or self._halts.get((name, waiting.cell.harness)):
                return halt
        return (
            (StopReason.RUN_BUDGET, "The budget is spent.") if self.budget.exhausted and self._pays(waiting) else None
        )

    def _still_to_call(self, waiting: Waiting) -> Models:
        if not waiting.attempt:
            return waiting.models
        return self._models_of(waiting.cell, works=not waiting.attempt.awaits_grading)

    def _pays(self, waiting: Waiting) -> bool:
        models = (self.plan.upstreams[name].model for name in self._still_to_call(waiting))
        return any(model.cost_mode is CostMode.PLATFORM for model in models)

    def _hold_back(self, job: Job, paid: Attempt | None, reason: StopReason, message: str) -> Row | None:
        """A cell that the obstacle kills is recorded so. One that it only delays stays as it is."""
        if OUTCOMES[reason].exit_class is not ExitClass.NON_RETRYABLE_KILL:
            return None
        attempt = paid or Attempt(job.cell, self.journal.begin(job.cell), reason, None)
        return self.journal.record(stopped(attempt, reason, message))

    def _learn_from(self, attempt: Attempt) -> None:
        reason = attempt.stop_reason
        if OUTCOMES[reason].graded:
            for phase in attempt.phases:
                self._rejected.pop((phase.model, attempt.cell.harness), None)
        if reason not in HALTING:
            return
        model = _failed_model(attempt)
        # An endpoint may serve a model in one harness's API and not in another's.
        narrow = reason is StopReason.MODEL_REJECTED and not attempt.awaits_grading
        key = (model, attempt.cell.harness if narrow else EVERY_HARNESS)
        if narrow:  # A content filter refuses one task, which must not hold up the others on every resume.
            self._rejected[key].add(attempt.cell.task_id)
            if len(self._rejected[key]) < min(REJECTED_TASKS, len(self.plan.tasks)):
                return
        self._halt(key, reason, attempt.message)

    def _halt(self, key: tuple[str, str], reason: StopReason, message: str) -> None:
        if key not in self._halts:
            self._halts[key] = reason, message
            model = "the judge" if key[0] == JUDGE_PHASE else key[0]
            harness = "" if key[1] == EVERY_HARNESS else f" with {key[1]}"
            self._outage_observer.warn(f"No more cells will use {model}{harness}. {message}")


def _failed_model(attempt: Attempt) -> str:
    return JUDGE_PHASE if attempt.awaits_grading else attempt.phases[-1].model
