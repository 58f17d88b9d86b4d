"""Spreads cells over the nodes of a Ray cluster."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from tarfile import TarError

import ray

from harness_evaluator import __version__
from harness_evaluator.adapters.files import find_files
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import faulted
from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.errors import HarnessEvaluatorError, InputError, SandboxError
from harness_evaluator.evaluator.track import AttemptFolder
from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.cluster.archives import unpack_attempt_folder
from harness_evaluator.orchestrator.cluster.link import NodeLedger
from harness_evaluator.orchestrator.cluster.member import Member
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Attempt, StopReason
from harness_evaluator.runner.machine import WorkerRequirements
from harness_evaluator.store.calls import CallLog

LOOK_SECONDS = 5
"""How often the cluster is asked for nodes that have joined."""


class Cluster:
    def __init__(self, plan: Plan, needs: WorkerRequirements, log: CallLog, budget: Budget, observer: Observer) -> None:
        self._needs, self._log, self._budget, self._observer = needs, log, budget, observer
        self._places = {name: list(find_files(harness.files)) for name, harness in plan.harnesses.items()}
        self._members: dict[str, Member] = {}
        self._ready: set[Member] = set()
        self._unfit: dict[str, str] = {}

    async def release_of(self, harness: HarnessSpec, model: ModelSpec) -> str | None:
        async with self._member() as member:
            release: str | None = await member.ask("release_of", harness.model_copy(update={"files": {}}), model)
        return release

    async def work(self, job: Job) -> Attempt:
        try:
            async with self._member(job) as member:
                attempt: Attempt = await member.ask("work", job)
                if folder := track_of(job.task).attempt_folder(job):
                    await self._fetch(member, job, folder)
        except Exception as error:  # noqa: BLE001 - as on one machine, it ends only this cell
            return faulted(Attempt(job.cell, job.number, StopReason.INTERRUPTED, None), error)
        return attempt

    async def grade(self, job: Job, attempt: Attempt) -> Attempt:
        try:
            async with self._member(job) as member:
                graded: Attempt = await member.ask("grade", job, attempt)
        except Exception as error:  # noqa: BLE001
            return faulted(attempt, error)
        return graded

    async def _fetch(self, member: Member, job: Job, folder: AttemptFolder) -> None:
        """The result is paid for, and stands without it."""
        try:
            await asyncio.to_thread(unpack_attempt_folder, await member.ask("attempt_folder", job), folder)
        except (HarnessEvaluatorError, OSError, TarError) as error:
            self._observer.warn(f"{job.cell.id}: its run folder could not be fetched: {error}")

    async def enlist(self) -> None:
        """Start an actor on each node that has processors and lacks one."""
        nodes = {node["NodeID"]: node for node in await asyncio.to_thread(ray.nodes) if node["Alive"]}
        starting = []
        for node_id, node in nodes.items():
            cpus, known = node["Resources"].get("CPU"), self._members.get(node_id)
            if cpus and node_id not in self._unfit and (not known or known.lost):
                name = f"node {node['NodeManagerAddress']} ({node_id[:6]})"
                ledger = NodeLedger(name, self._log, self._budget, self._observer)
                self._members[node_id] = Member(node_id, name, cpus, ledger)
                starting.append(self._start(node_id, self._members[node_id]))
        await asyncio.gather(*starting)

    async def keep_enlisting(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            await self.enlist()

    def require_a_node(self) -> None:
        if not self._ready:
            reasons = "".join(f"\n  {reason}" for reason in self._unfit.values())
            raise InputError(f"executor: no node of the Ray cluster can run cells. Add one with processors.{reasons}")

    async def dismiss(self) -> None:
        await asyncio.gather(*(member.dismiss() for member in self._members.values()))

    async def _start(self, node_id: str, member: Member) -> None:
        # Several nodes may share a machine, and must not clear away each other's boxes.
        needs = replace(self._needs, owner=f"{self._needs.owner}:{node_id}")
        try:
            await member.ask("start", __version__, needs, self._places)
            self._ready.add(member)
        except HarnessEvaluatorError as error:
            self._unfit[node_id] = f"{member.name} is left out: {error}"
            self._observer.warn(self._unfit[node_id])
            await member.dismiss()

    @asynccontextmanager
    async def _member(self, job: Job | None = None) -> AsyncIterator[Member]:
        """The node with the fewest cells for its processors."""
        self._ready = {member for member in self._ready if not member.lost}
        if not self._ready:
            raise SandboxError("The Ray cluster has no node left that can run cells.")
        member = min(self._ready, key=lambda member: (member.cells + 1) / member.cpus)
        member.cells += 1
        try:
            if job:
                await member.equip(job)
            yield member
        finally:
            member.cells -= 1


@asynccontextmanager
async def open_cluster(
    plan: Plan, needs: WorkerRequirements, log: CallLog, budget: Budget, observer: Observer
) -> AsyncIterator[Cluster]:
    """Joins the cluster at RAY_ADDRESS or on this machine. If there is none, starts one here."""
    ours = not ray.is_initialized()
    if ours:
        observer.note("Connecting to Ray")
        _connect()
    cluster = Cluster(plan, needs, log, budget, observer)
    looking = None
    try:
        await cluster.enlist()
        cluster.require_a_node()
        looking = asyncio.create_task(cluster.keep_enlisting())
        yield cluster
    finally:
        if looking:
            looking.cancel()
        await cluster.dismiss()
        if ours:
            ray.shutdown()


def _connect() -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"executor: cannot reach the Ray cluster: {error} Check RAY_ADDRESS.") from None
    if signal.getsignal(signal.SIGTERM) != on_sigterm:  # Ray's own handler would leave without stopping the cells
        signal.signal(signal.SIGTERM, on_sigterm)
