"""Where cells run."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Protocol

from harness_evaluator.agent.job import Job
from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.config.run import ExecutorKind
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan, error_context
from harness_evaluator.records import Attempt
from harness_evaluator.runner.machine import WorkerRequirements, start_runner
from harness_evaluator.store import Store
from harness_evaluator.store.schema import reserve_room


class Executor(Protocol):
    """`Runner`, or something that stands for many. An attempt's calls are in the store when it comes back."""

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None: ...

    async def work(self, job: Job) -> Attempt: ...

    async def grade(self, job: Job, attempt: Attempt) -> Attempt: ...


def needs_of(plan: Plan, owner: str) -> WorkerRequirements:
    config = plan.config
    hidden = [config.results_db.resolve().parent, *{task.library for task in plan.tasks.values()}]
    hidden += [model.credentials_path for model in config.models if model.credentials_path]
    return WorkerRequirements(config.sandbox, owner, tuple(hidden), plan.needs_images, config.limits)


@asynccontextmanager
async def open_executor(
    plan: Plan, owner: str, store: Store, budget: Budget, observer: Observer
) -> AsyncIterator[Executor]:
    needs = needs_of(plan, owner)
    reserve_room(store.path)
    async with AsyncExitStack() as stack:
        executor: Executor
        with error_context(plan.source):
            if plan.config.executor is ExecutorKind.RAY:
                from harness_evaluator.orchestrator.cluster.driver import open_cluster

                executor = await stack.enter_async_context(open_cluster(plan, needs, store.calls, budget, observer))
            else:
                starting = start_runner(needs, store.calls, budget, observer.note, observer.warn)
                executor = await stack.enter_async_context(starting)
        yield executor
