"""The driver's side of a Ray cluster: it sends each cell to the node on which Ray has reserved room for it."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from tarfile import TarError
from unittest.mock import patch

import ray
from ray._private.node import Node

from harness_evaluator.adapters.files import find_files
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import faulted
from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.errors import HarnessEvaluatorError, InputError, SandboxError, SetupError
from harness_evaluator.evaluator.track import AttemptFolder
from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.cluster.node import NodeLedger, unpack_attempt_folder
from harness_evaluator.orchestrator.cluster.remote import RemoteNode
from harness_evaluator.orchestrator.cluster.reservations import ClusterCapacity
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Attempt, StopReason
from harness_evaluator.runner.arm_check import ArmCheck
from harness_evaluator.runner.machine import WorkerRequirements
from harness_evaluator.store.calls import CallLog
from harness_evaluator.tasks.mirror.policy import with_last_day


class Cluster:
    def __init__(self, capacity: ClusterCapacity, observer: Observer) -> None:
        self.capacity, self._observer = capacity, observer

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        async with self.capacity.borrow() as remote:
            release: str | None = await remote.ask("release_of", harness.model_copy(update={"files": {}}), model)
        return release

    async def check_arm(self, job: Job) -> ArmCheck:
        try:
            async with self.capacity.borrow(job.cell) as remote:
                await remote.send_files(job)
                check: ArmCheck = await remote.ask("check_arm", await _for_a_node(job))
        except (SetupError, SandboxError) as error:
            return ArmCheck.not_made(job, error)
        return check

    async def work(self, job: Job) -> Attempt:
        remote = self.capacity.node_of(job.cell)
        try:
            await remote.send_files(job)
            attempt: Attempt = await remote.ask("work", await _for_a_node(job))
            if folder := track_of(job.task).attempt_folder(job):
                await self._fetch(remote, job, folder)
        except Exception as error:  # noqa: BLE001 - as on one machine, it ends only this cell
            return faulted(Attempt(job.cell, job.number, StopReason.INTERRUPTED, None), error)
        return attempt

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        remote = self.capacity.node_of(job.cell)
        try:
            await remote.send_files(job)
            graded: Attempt = await remote.ask("grade", await _for_a_node(job), attempt)
        except Exception as error:  # noqa: BLE001
            return faulted(attempt, error)
        return graded

    async def _fetch(self, remote: RemoteNode, job: Job, folder: AttemptFolder) -> None:
        """The result is paid for, and stands without it."""
        try:
            await asyncio.to_thread(unpack_attempt_folder, await remote.ask("attempt_folder", job), folder)
        except (HarnessEvaluatorError, OSError, TarError) as error:
            self._observer.warn(f"{job.cell.id}: its run folder could not be fetched: {error}")


@asynccontextmanager
async def open_cluster(
    plan: Plan, needs: WorkerRequirements, log: CallLog, budget: Budget, observer: Observer
) -> AsyncIterator[Cluster]:
    """Joins the cluster at RAY_ADDRESS or on this machine. If there is none, starts one here."""
    places = {name: list(find_files(harness.files)) for name, harness in plan.harnesses.items()}

    def start_node(node_id: str, name: str) -> RemoteNode:
        # Several nodes may share a machine, and must not clear away each other's boxes.
        its_needs = replace(needs, owner=f"{needs.owner}:{node_id}")
        return RemoteNode(node_id, name, NodeLedger(name, log, budget, observer), its_needs, places)

    async with AsyncExitStack() as stack:
        is_private = False
        if not ray.is_initialized():
            observer.note("Connecting to Ray")
            is_private = _connect()
            stack.callback(ray.shutdown)
        capacity = ClusterCapacity(plan, start_node, observer, is_private=is_private)
        stack.push_async_callback(capacity.close)
        yield Cluster(capacity, observer)


def _connect() -> bool:
    """Gives whether there was no cluster, so that Ray has started one for this process alone."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        # A new head's API server asks the clouds' metadata addresses where it is, and no setting stops that.
        # We use nothing of that server, so it is not started.
        with patch.object(Node, "start_api_server"):
            context = ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"executor: cannot reach the Ray cluster: {error} Check RAY_ADDRESS.") from None
    if signal.getsignal(signal.SIGTERM) != on_sigterm:  # Ray's own handler would leave without stopping the cells
        signal.signal(signal.SIGTERM, on_sigterm)
    # Ray names a cluster's folder after the process that started it. A client of a remote cluster has no such folder.
    return str(getattr(context, "address_info", {}).get("session_dir")).endswith(f"_{os.getpid()}")


async def _for_a_node(job: Job) -> Job:
    """Only this machine has the repository's history, and so knows the task's date."""
    return replace(job, task=await asyncio.to_thread(with_last_day, job.task))
