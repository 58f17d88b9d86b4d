"""The actor on each node: its own sandbox, caches and gateway, and the same runner as on one machine."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

from harness_evaluator import __version__
from harness_evaluator.agent.job import Job
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator.cluster import archives
from harness_evaluator.orchestrator.cluster.link import DriverLink, Request
from harness_evaluator.records import Attempt
from harness_evaluator.runner.machine import WorkerRequirements, start_runner
from harness_evaluator.sandbox.cache import box_prefix, scratch

T = TypeVar("T")


class Node:
    def __init__(self) -> None:
        self._link, self._stack = DriverLink(), AsyncExitStack()
        self._busy: set[asyncio.Task[Any]] = set()

    async def start(self, version: str, needs: WorkerRequirements, places: Mapping[str, list[str]]) -> None:
        if version != __version__:
            raise InputError(f"it has harness-evaluator {__version__}, and the driver {version}. Install the same.")
        link, self._places = self._link, places
        self._runner = await self._stack.enter_async_context(start_runner(needs, link, link, link.note, link.warn))
        self._home: Path = await self._stack.enter_async_context(scratch(box_prefix(needs.owner)))

    async def requests(self) -> list[Request]:
        return await self._link.requests()

    async def answer(self, request_id: int, value: object) -> None:
        self._link.answer(request_id, value)

    async def receive(self, name: str, packed: bytes) -> None:
        await in_thread(archives.unpack, packed, self._home / name)

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        return await self._runner.release_of(harness, model)

    async def work(self, job: Job) -> Attempt:
        return await self._stoppable(self._runner.work(archives.on_node(job, self._home, self._places)))

    async def attempt_folder(self, job: Job) -> bytes:
        return await in_thread(archives.take_attempt_folder, archives.on_node(job, self._home, self._places))

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        return await self._stoppable(self._runner.grade(archives.on_node(job, self._home, self._places), attempt))

    async def stop(self) -> None:
        """End the cells in progress. Their calls are stored first, so the driver must go on answering."""
        for task in self._busy:
            task.cancel()
        await asyncio.gather(*self._busy, return_exceptions=True)
        await self._stack.aclose()

    async def _stoppable(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        self._busy.add(task)
        task.add_done_callback(self._busy.discard)
        return await task
