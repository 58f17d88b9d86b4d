"""Where cells run."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.config.run import ExecutorKind
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan, blaming
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.start import Needs, start_runner
from harness_evaluator.store import Attempt, Store

# SQLite starts its log afresh after 4 MB. The rest is for the time when it cannot, as the disk is full.
_LOG_BYTES = 32 * 2**20


class Executor(Protocol):
    """`Runner`, or something that stands for many. An attempt's calls are in the store when it comes back."""

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None: ...

    async def work(self, job: Job) -> Attempt: ...

    async def grade(self, job: Job, attempt: Attempt) -> Attempt: ...


def needs_of(plan: Plan, owner: str) -> Needs:
    config = plan.config
    hidden = [config.results_db.resolve().parent, *{task.library for task in plan.tasks.values()}]
    hidden += [model.credentials_path for model in config.models if model.credentials_path]
    return Needs(config.sandbox, owner, tuple(hidden), plan.needs_images, config.limits)


@asynccontextmanager
async def open_executor(
    plan: Plan, owner: str, store: Store, budget: Budget, observer: Observer
) -> AsyncIterator[Executor]:
    needs = needs_of(plan, owner)
    _reserve_room(store.path)
    async with AsyncExitStack() as stack:
        executor: Executor
        with blaming(plan.source):
            if plan.config.executor is ExecutorKind.RAY:
                from harness_evaluator.orchestrator.cluster.executor import open_cluster

                executor = await stack.enter_async_context(open_cluster(plan, needs, store.calls, budget, observer))
            else:
                starting = start_runner(needs, store.calls, budget, observer.note, observer.warn)
                executor = await stack.enter_async_context(starting)
        yield executor


def _reserve_room(database: Path) -> None:
    """Allocate the open database's write-ahead log now, so that a commit needs none of the room that agents fill.

    SQLite ignores what follows the log's last valid frame, holds no lock on that file, and deletes it on closing.
    """
    if allocate := getattr(os, "posix_fallocate", None):  # macOS has none
        log = Path(f"{database.resolve()}-wal")
        with suppress(OSError), log.open("r+b") as file:
            allocate(file.fileno(), 0, min(_LOG_BYTES, shutil.disk_usage(log).free // 10))
