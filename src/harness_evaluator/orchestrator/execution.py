"""A run from start to end. One process at a time may write it."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from harness_evaluator.config import RunConfig
from harness_evaluator.config.run import ExecutorKind, StopRule
from harness_evaluator.errors import SetupError, StoreError
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.arm_checks import check_every_arm, require_working_arms
from harness_evaluator.orchestrator.observer import Observer, Summary
from harness_evaluator.orchestrator.pacing import RationedBudget
from harness_evaluator.orchestrator.pilot import pilot_cells
from harness_evaluator.orchestrator.plan import Plan, error_context
from harness_evaluator.orchestrator.resume import (
    fingerprints_of,
    keep_stored_settings,
    pin,
    read_history,
    refuse_beyond_budget,
    refuse_changes,
    results_to_redo,
)
from harness_evaluator.orchestrator.schedule import Executor, Schedule, Stopping
from harness_evaluator.records import Cell, Status
from harness_evaluator.runner.arm_check import ArmCheck
from harness_evaluator.runner.machine import WorkerRequirements, start_runner
from harness_evaluator.store import Store
from harness_evaluator.store.calls import CallLog
from harness_evaluator.store.journal import Journal, LaunchEnding
from harness_evaluator.store.lock import Holder, holding
from harness_evaluator.store.schema import reserve_room
from harness_evaluator.wording import count


@contextmanager
def writing(config: RunConfig) -> Iterator[tuple[Journal, str]]:
    """Open and hold the run. Before and after, the cells that were cut off go back to the queue."""
    with Store.open(config.results_db, create=True) as store, holding(store.path, config.name, Holder.RUN) as owner:
        journal = Journal(store, config.name)
        journal.release()
        try:
            yield journal, owner
        finally:
            with suppress(sqlite3.OperationalError, StoreError):  # on a full disk, the next start does it
                journal.release()


async def execute(
    plan: Plan,
    observer: Observer | None = None,
    redo: Sequence[str] = (),
    *,
    pilot: bool = False,
    check_arms: bool = True,
    command: str | None = None,
) -> Summary:
    """Run the cells that have no result yet, and those that match `redo`, such as `["stop_reason=time_limit"]`.

    A `pilot` runs only a few tasks, and its summary counts only their cells.
    With `check_arms`, each paid arm is first checked as by `doctor`, and a fault raises `ArmCheckError`.
    Cancel it to stop: all that is done stays, and the rest resumes. Reports then advise `command`, if one is given.
    """
    config, observer = plan.config, observer or Observer()
    _ = plan.upstreams  # a missing key stops the run before anything is written
    with writing(config) as (journal, owner), ExitStack() as launched:
        store = journal.store
        history, before = read_history(store, config.name), journal.fingerprints()
        plan, kept = keep_stored_settings(plan, store, history)
        for sentence in kept:
            observer.note(sentence)
        _ = plan.upstreams
        redone = results_to_redo(plan, journal.tried(), redo)
        budget = RationedBudget(config.budget_usd, store.calls.spend(config.name), history.costs)
        refuse_beyond_budget(plan, redone, budget)
        ticker = asyncio.create_task(_report_spend(budget, observer))
        try:
            reserve_room(store.path)
            async with _open_executor(plan, owner, store.calls, budget, observer) as executor:
                plan = pin(plan, await _todays_releases(plan, executor))
                refuse_changes(plan, history, before, fingerprints := fingerprints_of(plan))
                cells = pilot_cells(plan) if pilot else plan.cells
                if check_arms:
                    finished = (history.finished | history.ungraded) - {row.cell_id for row in redone}
                    await require_working_arms(plan, cells, finished, executor, observer)
                # A judge loop outside a matrix makes up its run's name, so no command resumes it.
                launched.enter_context(_launch(journal, "" if plan.run_folder else command, pilot))
                journal.plan(plan.config, plan.cells, plan.skipped, fingerprints)
                journal.name_tasks({task.id: task.name for task in plan.tasks.values()})
                if redone:
                    journal.redo(redone)
                    history.redo(redone)
                    observer.note(f"Running {count(len(redone), 'cell')} again. The earlier attempts are kept.")
                owed = history.owed | {cell.id for cell in cells if pilot}
                stopping = _stopping(plan, journal, owed, observer)
                observer.began(_summarise(plan, cells, journal, stopping))
                await Schedule(plan, journal, executor, budget, observer, stopping).run(cells, history)
        finally:
            ticker.cancel()
        summary = _summarise(plan, cells, journal, stopping)
        journal.end(LaunchEnding.COMPLETE if summary.complete else LaunchEnding.INCOMPLETE)
        return summary


@contextmanager
def _launch(journal: Journal, command: str | None, pilot: bool) -> Iterator[None]:
    """Store that the run has started and, if it is cut short, by what."""
    journal.launch(command, pilot=pilot)
    try:
        yield
    except BaseException as error:
        with suppress(sqlite3.OperationalError):  # a full disk
            journal.end(LaunchEnding.ERROR if isinstance(error, Exception) else LaunchEnding.INTERRUPTED)
        raise


async def check_arms_of(plan: Plan, observer: Observer) -> list[ArmCheck]:
    """What `doctor` finds. It needs no key, and leaves the run's database alone."""
    with TemporaryDirectory() as folder, Store.open(Path(folder, "unused.db"), create=True) as store:
        async with _open_executor(plan, str(store.path), store.calls, Budget(None), observer) as executor:
            plan = pin(plan, await _todays_releases(plan, executor))
            return await check_every_arm(plan, executor, observer)


def _stopping(plan: Plan, journal: Journal, owed: set[str], observer: Observer) -> Stopping:
    if plan.config.stop is StopRule.NEVER:
        return Stopping()
    from harness_evaluator.orchestrator.stopping import WhenSettled  # It loads numpy.

    return WhenSettled(plan, journal, owed, observer)


def needs_of(plan: Plan, owner: str) -> WorkerRequirements:
    config = plan.config
    hidden = [config.results_db.resolve().parent, *{task.library for task in plan.tasks.values()}]
    hidden += [model.credentials_path for model in config.models if model.credentials_path]
    return WorkerRequirements(config.sandbox, owner, tuple(hidden), plan.needs_images, config.limits, config.network)


@asynccontextmanager
async def _open_executor(
    plan: Plan, owner: str, log: CallLog, budget: Budget, observer: Observer
) -> AsyncIterator[Executor]:
    needs = needs_of(plan, owner)
    async with AsyncExitStack() as stack:
        executor: Executor
        with error_context(plan.source):
            if plan.config.executor is ExecutorKind.RAY:
                from harness_evaluator.orchestrator.cluster.driver import open_cluster

                executor = await stack.enter_async_context(open_cluster(plan, needs, log, budget, observer))
            else:
                starting = start_runner(needs, log, budget, observer.note, observer.warn)
                executor = await stack.enter_async_context(starting)
        yield executor


async def _todays_releases(plan: Plan, executor: Executor) -> dict[str, str]:
    """By harness, the release that its tag stands for today. It has to be installed to find that out."""
    found = {}
    for name in plan.tagged_harnesses():
        with suppress(SetupError):  # its cells will say so
            if release := await executor.release_of(plan.harnesses[name], plan.adapter_of(name).model):
                found[name] = release
    return found


async def _report_spend(budget: Budget, observer: Observer) -> None:
    while True:
        observer.spent(budget.spent_usd)
        await asyncio.sleep(1)


def _summarise(plan: Plan, cells: Sequence[Cell], journal: Journal, stopping: Stopping) -> Summary:
    status = {row.cell_id: row.status for row in journal.tried()}
    status |= dict.fromkeys(stopping.not_needed(), Status.NOT_NEEDED)
    counts = Counter(status.get(cell.id) for cell in cells)
    results, killed, not_needed = counts[Status.COMPLETED], counts[Status.FAILED], counts[Status.NOT_NEEDED]
    calls = journal.store.calls
    spend = calls.spend(journal.run), calls.spend_is_partial(journal.run), calls.held(journal.run)
    return Summary(results, killed, len(cells) - results - killed - not_needed, len(plan.skipped), *spend, not_needed)
