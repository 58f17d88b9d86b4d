"""One node, as the driver sees it."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness_evaluator.agent.job import Job
from harness_evaluator.errors import HarnessEvaluatorError, SandboxError, StoreError
from harness_evaluator.orchestrator.cluster.archives import packers_for
from harness_evaluator.orchestrator.cluster.link import NodeLedger, Request
from harness_evaluator.orchestrator.cluster.node import Node

MAX_CONCURRENCY = 100_000
"""Far above `parallel_runs`, as cells that took every place would shut out the answers that they wait for."""
STOP_SECONDS = 30


class Member:
    def __init__(self, node_id: str, name: str, cpus: float, ledger: NodeLedger) -> None:
        self.name, self.cpus, self.cells, self.lost = name, cpus, 0, False
        self._ledger = ledger
        self._sent: set[str] = set()
        self._sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        there = NodeAffinitySchedulingStrategy(node_id, soft=False)
        self._actor: Any = (
            ray.remote(Node).options(num_cpus=0, max_concurrency=MAX_CONCURRENCY, scheduling_strategy=there).remote()
        )
        self._listening = asyncio.create_task(self._listen())

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of `Node`. If the node is lost, its accounts are closed before `SandboxError` is raised."""
        try:
            return await getattr(self._actor, method).remote(*arguments)
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            self._kill()
            await asyncio.shield(self._listening)
            raise SandboxError(f"{self.name} was lost: {str(error).strip()[-500:]}") from None

    async def equip(self, job: Job) -> None:
        """Send the files that the job needs, unless the node has them."""
        for name, pack in packers_for(job).items():
            async with self._sending[name]:
                if name not in self._sent:
                    await self.ask("receive", name, await asyncio.to_thread(pack))
                    self._sent.add(name)

    async def dismiss(self) -> None:
        with suppress(HarnessEvaluatorError, TimeoutError):
            await asyncio.wait_for(self.ask("stop"), STOP_SECONDS)
        self._kill()
        await self._listening

    def _kill(self) -> None:
        """A node that only seems lost must not go on spending."""
        if not self.lost:
            self.lost = True
            ray.kill(self._actor)

    async def _listen(self) -> None:
        answering: dict[asyncio.Task[None], Request] = {}
        with suppress(RayError):
            while True:
                for request in await self._actor.requests.remote():
                    task = asyncio.create_task(self._answer(request))
                    answering[task] = request
                    task.add_done_callback(answering.pop)
        self._kill()
        for task, request in answering.items():
            if request.method == "reserve":  # it may be waiting for money that this same node holds
                task.cancel()
        await asyncio.gather(*answering, return_exceptions=True)
        with suppress(StoreError):  # the next write stops the run
            await self._ledger.write_off()

    async def _answer(self, request: Request) -> None:
        try:
            value = await getattr(self._ledger, request.method)(*request.arguments)
        except StoreError as error:
            value = error
        self._actor.answer.remote(request.id, value)
