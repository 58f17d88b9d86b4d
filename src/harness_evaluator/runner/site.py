"""What one machine offers to the cells that run on it."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace

from harness_evaluator.adapters import BaseAdapter, Session, Toolchain
from harness_evaluator.config import Limits, Network, Provider
from harness_evaluator.config.secrets import secrets_of
from harness_evaluator.gateway import Budget, Gateway, ModelLease
from harness_evaluator.gateway.lease import LeaseTerms
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import Conditions
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.preparation import Preparation
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.scripted import Script, ScriptedProvider


class Worker:
    def __init__(
        self,
        sandbox: Sandbox,
        gateway: Gateway,
        scripted: ScriptedProvider,
        on_progress: Progress = quiet,
    ) -> None:
        self.sandbox, self.gateway, self.scripted = sandbox, gateway, scripted
        self.prepared = Preparation(sandbox, on_progress)

    @asynccontextmanager
    async def lease(
        self, job: Job, phase: str, upstream: Upstream, script: Script, cell_budget: Budget | None = None
    ) -> AsyncIterator[ModelLease]:
        """Access to a model for one phase. A scripted model with no `base_url` of its own plays `script`."""
        async with AsyncExitStack() as stack:
            if upstream.model.provider is Provider.SCRIPTED and not upstream.model.base_url:
                url = self.scripted.serve(script)
                stack.callback(self.scripted.forget, url)
                upstream = replace(upstream, base_url=url)
            begins = phase not in [later.name for later in job.task.phases[1:]]  # a later phase has work to lose
            terms = LeaseTerms(job.config.network is Network.OPEN, job.is_probe and begins, secrets_of(job.config))
            lease = self.gateway.lease(job.trace(phase), upstream, cell_budget, terms=terms)
            yield await stack.enter_async_context(lease)

    async def conditions(
        self, known: Conditions, toolchain: Toolchain, image: str | None, limits: Limits
    ) -> Conditions:
        """With what only preparing could tell."""
        return replace(
            known,
            harness_version=toolchain.version,
            docker_image=image,
            limits=limits.model_dump(exclude_none=True),
            unenforced_limits=await self.sandbox.unenforced(limits),
        )

    def ports(self, adapter: BaseAdapter) -> tuple[int, ...]:
        """Those that the harness's box must reach."""
        return (self.gateway.port,) if adapter.info.calls_model else ()

    @asynccontextmanager
    async def attach(
        self, adapter: BaseAdapter, session: Session, access: AbstractAsyncContextManager[ModelLease]
    ) -> AsyncIterator[ModelLease | None]:
        """Make the harness ready for a prompt. `access` is a `lease`, and is entered only if it calls a model."""
        async with AsyncExitStack() as stack:
            lease = None
            if adapter.info.calls_model:
                lease = await stack.enter_async_context(access)
                session = replace(session, base_url=session.box.url(self.gateway.port), token=lease.token)
            stack.push_async_callback(adapter.cleanup)
            await adapter.attach(session)
            yield lease
