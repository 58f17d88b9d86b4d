"""Asks Ray for each cell's processors and memory, and keeps an actor on the nodes where Ray grants them."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator.cluster.remote import RemoteNode
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Cell
from harness_evaluator.runner.capacity import Capacity
from harness_evaluator.wording import count

DEFAULT_CPUS = 1
DEFAULT_MEMORY_MB = 1024
"""Not the default limit. That is a ceiling for a runaway cell, and more than a small node has."""
FEWEST_CPUS = 0.01
"""Ray would round a much smaller share down to nothing."""
LOOK_SECONDS = 1
QUIET_SECONDS = 2
"""A shorter wait is not worth a message."""
REPEAT_SECONDS = 300
IDLE_SECONDS = 10
"""How long an actor outlives its node's last cell. The autoscaler removes no node that has an actor."""


@dataclass(frozen=True, slots=True)
class Resources:
    cpus: float
    memory_mb: int

    @classmethod
    def from_limits(cls, limits: Limits) -> "Resources":
        return cls(max(limits.cpus or DEFAULT_CPUS, FEWEST_CPUS), limits.memory_mb or DEFAULT_MEMORY_MB)

    @classmethod
    def from_ray(cls, amounts: Mapping[str, float]) -> "Resources":
        return cls(amounts.get("CPU", 0), int(amounts.get("memory", 0)) >> 20)

    def at_most(self, other: "Resources") -> "Resources":
        return Resources(min(self.cpus, other.cpus), min(self.memory_mb, other.memory_mb))

    def fits_in(self, other: "Resources") -> bool:
        return self.at_most(other) == self

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU{'' if self.cpus == 1 else 's'} and {self.memory_mb:,} MB"


class Reservation:
    """A placement group. It needs no process, counts as demand while it is pending, and ends if the driver dies."""

    node: RemoteNode
    """Set once the node has started."""

    def __init__(self, size: Resources, avoided_nodes: Collection[str]) -> None:
        self.size, self.asked_at = size, time.monotonic()
        self.node_id: str | None = None
        selector = {"ray.io/node-id": f"!in({','.join(avoided_nodes)})"} if avoided_nodes else {}
        bundle = {"CPU": size.cpus, "memory": size.memory_mb << 20}
        self._group = placement_group([bundle], bundle_label_selector=[selector])

    async def granted(self) -> str | None:
        """Wait for Ray to choose a node. Gives None if the group was removed or lost its node meanwhile."""
        with suppress(RayError):
            await self._group.ready()
            self.node_id = placement_group_table(self._group)["bundles_to_node_id"].get(0) or None
        return self.node_id

    def remove(self) -> None:
        remove_placement_group(self._group)


class ClusterCapacity(Capacity):
    def __init__(
        self, plan: Plan, start_node: Callable[[str, str], RemoteNode], observer: Observer, *, is_private: bool
    ) -> None:
        """A private cluster was started for this run. It cannot grow, so no cell asks for more than it has."""
        self._source, self._start_node, self._observer = plan.source, start_node, observer
        self._most = Resources.from_ray(ray.cluster_resources()) if is_private else None
        self._default_size = self._size_for(plan.config.limits)
        self._sizes = {name: self._size_for(plan.config.limits.over(each.limits)) for name, each in plan.tracks.items()}
        self._reservations: set[Reservation] = set()
        self._requests: defaultdict[Resources, list[asyncio.Task[Reservation]]] = defaultdict(list)
        """Those that no cell has taken. Ray grants in any order, so a request is not tied to one cell."""
        self._taken: dict[str, Reservation] = {}
        self._nodes: dict[str, RemoteNode] = {}
        self._unfit: dict[str, str] = {}
        self._some_node_was_fit = False
        self._node_sizes = _sizes_of_nodes()
        self._said_at: dict[tuple[Resources, bool, bool], float] = {}
        self._node_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._watching = asyncio.create_task(self._watch())

    def size_of(self, cell: Cell) -> Resources:
        return self._sizes[cell.task_id]

    def fits(self, cell: Cell) -> bool:
        return self._fits_a_node(self.size_of(cell))

    def ask_for(self, cells: Iterable[Cell], on_grant: Callable[[], None]) -> None:
        wanted = Counter(map(self.size_of, cells))
        for size in {*wanted, *self._requests}:
            requests = self._requests[size]
            while len(requests) > wanted[size]:
                self._withdraw(requests.pop())
            while len(requests) < wanted[size]:
                requests.append(asyncio.create_task(self._reserve(size)))
                requests[-1].add_done_callback(lambda _: on_grant())

    def has_room(self, cell: Cell) -> bool:
        return any(request.done() for request in self._requests[self.size_of(cell)])

    def take(self, cell: Cell) -> None:
        requests = self._requests[self.size_of(cell)]
        granted = next(request for request in requests if request.done())
        requests.remove(granted)
        self._taken[cell.id] = granted.result()

    def holds(self, cell: Cell) -> bool:
        return cell.id in self._taken and not self.node_of(cell).lost

    def release(self, cell: Cell) -> None:
        if reservation := self._taken.pop(cell.id, None):
            self._give_back(reservation)

    def node_of(self, cell: Cell) -> RemoteNode:
        return self._taken[cell.id].node

    @asynccontextmanager
    async def borrow(self, like: Cell | None = None) -> AsyncIterator[RemoteNode]:
        """Wait for as much room as a cell gets, for work that the schedule does not run."""
        reservation = await self._reserve(self.size_of(like) if like else self._default_size)
        try:
            yield reservation.node
        finally:
            self._give_back(reservation)

    async def close(self) -> None:
        """The demand goes first. A cell's reservation stays until the cell has stopped."""
        requests = [request for each in self._requests.values() for request in each]
        self.ask_for((), lambda: None)
        self._watching.cancel()
        await asyncio.gather(self._watching, *requests, return_exceptions=True)
        await asyncio.gather(*(node.stop() for node in self._nodes.values()))
        for reservation in list(self._reservations):
            self._give_back(reservation)

    def _size_for(self, limits: Limits) -> Resources:
        size = Resources.from_limits(limits)
        return size.at_most(self._most) if self._most else size

    def _fits_a_node(self, size: Resources) -> bool:
        return any(size.fits_in(its) for node_id, its in self._node_sizes.items() if node_id not in self._unfit)

    async def _reserve(self, size: Resources) -> Reservation:
        """Wait for room on a node that can run cells. Raises `InputError` if the cluster has only nodes that cannot."""
        while True:
            reservation, node = Reservation(size, self._unfit), None
            self._reservations.add(reservation)
            try:
                if (node_id := await reservation.granted()) and (node := await self._fit_node(node_id)):
                    reservation.node = node
                    return reservation
            finally:
                if not node:
                    self._give_back(reservation)

    def _withdraw(self, request: asyncio.Task[Reservation]) -> None:
        if not request.cancel() and not request.exception():
            self._give_back(request.result())

    def _give_back(self, reservation: Reservation) -> None:
        if reservation not in self._reservations:  # `close` was first
            return
        self._reservations.remove(reservation)
        reservation.remove()
        if node := self._nodes.get(reservation.node_id or ""):
            node.last_used = time.monotonic()

    async def _fit_node(self, node_id: str) -> RemoteNode | None:
        """The node's actor, which is started if need be. None if the node cannot run cells."""
        async with self._node_locks[node_id]:  # An idle actor may be stopping.
            if node_id not in self._unfit and (node_id not in self._nodes or self._nodes[node_id].lost):
                self._nodes[node_id] = self._start_node(node_id, _name_of(node_id))
        node = self._nodes[node_id]
        if (reason := await node.why_unfit()) is None:
            self._some_node_was_fit = True
            return node
        if node_id not in self._unfit:
            self._unfit[node_id] = f"{node.name} is left out: {reason}"
            self._observer.warn(self._unfit[node_id])
        # If no node has ever been fit, a cluster that grew would most likely add more of the same kind.
        if self._most or (not self._some_node_was_fit and _sizes_of_nodes().keys() <= self._unfit.keys()):
            reasons = "".join(f"\n  {reason}" for reason in self._unfit.values())
            raise InputError(f"{self._source}: executor: no node of the Ray cluster can run cells.{reasons}")
        return None

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            with suppress(RayError):  # The head may be restarting.
                await self._explain_waits()
            while node_id := self._an_idle_node():
                async with self._node_locks[node_id]:
                    await self._nodes[node_id].stop()

    def _an_idle_node(self) -> str | None:
        in_use, since = {each.node_id for each in self._reservations}, time.monotonic() - IDLE_SECONDS
        unused = (node_id for node_id, node in self._nodes.items() if not node.lost and node.last_used < since)
        return next((node_id for node_id in unused if node_id not in in_use), None)

    async def _explain_waits(self) -> None:
        now, pending = time.monotonic(), [each for each in self._reservations if not each.node_id]
        overdue = {each.size for each in pending if now - each.asked_at > QUIET_SECONDS}
        if not overdue:
            return
        self._node_sizes = await in_thread(_sizes_of_nodes)
        for size in overdue:
            fits = self._fits_a_node(size)
            situation = size, fits, bool(self._taken)
            if now - self._said_at.get(situation, -math.inf) < REPEAT_SECONDS:
                continue
            self._said_at[situation] = now
            cells = count(sum(each.size == size for each in pending), "cell")
            waiting = f"Waiting for Ray to find room for {cells}, at {size} a cell."
            if fits:
                free = Resources.from_ray(await in_thread(ray.available_resources))
                running = count(len(self._taken), "cell")
                self._observer.note(f"{waiting} The cluster has {free} free. This run has {running} running.")
            else:
                self._observer.warn(f"{waiting} {self._why_none_fits()}")

    def _why_none_fits(self) -> str:
        sizes = [size for node_id, size in self._node_sizes.items() if node_id not in self._unfit]
        if not sizes:
            return "The cluster has no node that can run cells, so the run waits for one to join."
        largest = max(sizes, key=lambda size: (size.cpus, size.memory_mb))
        return (
            f"No node is that large: the largest has {largest}. The run waits for a larger node to join. "
            f"If the cluster cannot grow, press Ctrl-C and set lower `limits` in {self._source}."
        )


_all_nodes: Callable[[], list[dict[str, Any]]] = ray.nodes


def _sizes_of_nodes() -> dict[str, Resources]:
    """By id, for the living nodes that have processors."""
    sizes = {node["NodeID"]: Resources.from_ray(node["Resources"]) for node in _all_nodes() if node["Alive"]}
    return {node_id: size for node_id, size in sizes.items() if size.cpus}


def _name_of(node_id: str) -> str:
    address = next(node["NodeManagerAddress"] for node in _all_nodes() if node["NodeID"] == node_id)
    return f"node {address} ({node_id[:6]})"
