"""The driver's handle on the actor of one node, which runs every cell that Ray places there."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness_evaluator import __version__
from harness_evaluator.agent.job import Job
from harness_evaluator.errors import HarnessEvaluatorError, SandboxError, StoreError
from harness_evaluator.orchestrator.cluster.node import Node, NodeLedger, Request, packers_for
from harness_evaluator.runner.machine import WorkerRequirements

MAX_CONCURRENCY = 100_000
"""Far above `parallel_runs`, as cells that took every place would shut out the answers that they wait for."""
STOP_SECONDS = 30


class RemoteNode:
    """The actor reserves nothing itself. Each cell's reservation does that."""

    def __init__(
        self, node_id: str, name: str, ledger: NodeLedger, needs: WorkerRequirements, places: Mapping[str, list[str]]
    ) -> None:
        self.name, self.lost, self.last_used = name, False, time.monotonic()
        self._ledger = ledger
        self._sent: set[str] = set()
        self._sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        there = NodeAffinitySchedulingStrategy(node_id, soft=False)
        self._actor: Any = (
            ray.remote(Node).options(num_cpus=0, max_concurrency=MAX_CONCURRENCY, scheduling_strategy=there).remote()
        )
        self._listening = asyncio.create_task(self._listen())
        self._starting = asyncio.create_task(self._start(needs, places))

    async def why_unfit(self) -> str | None:
        """Wait until the node has started. Gives the reason if it cannot run cells."""
        return await asyncio.shield(self._starting)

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

    async def send_files(self, job: Job) -> None:
        """Send the files that the job needs, unless the node has them."""
        for name, pack in packers_for(job).items():
            async with self._sending[name]:
                if name not in self._sent:
                    await self.ask("receive", name, await asyncio.to_thread(pack))
                    self._sent.add(name)

    async def stop(self) -> None:
        with suppress(HarnessEvaluatorError, TimeoutError):
            await asyncio.wait_for(self.ask("stop"), STOP_SECONDS)
        self._kill()
        await asyncio.wait([self._listening, self._starting])

    async def _start(self, needs: WorkerRequirements, places: Mapping[str, list[str]]) -> str | None:
        try:
            await self.ask("start", __version__, needs, places)
        except (HarnessEvaluatorError, OSError) as error:
            return str(error)
        return None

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
