"""The run's one budget and one store, as a node's gateway reaches them.

An actor cannot call the driver, so the driver keeps asking each node for its requests, and sends back the answers.
"""

import asyncio
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal

from harness_evaluator.gateway import Budget
from harness_evaluator.orchestrator.observer import Observer
from harness_evaluator.records import Call, CallState, Capture
from harness_evaluator.store.calls import CallLog


@dataclass(frozen=True, slots=True)
class Request:
    id: int
    method: Literal["reserve", "settle", "record", "keep", "note", "warn"]
    """Of `NodeLedger`."""
    arguments: tuple[Any, ...]


class DriverLink:
    """The node's end: its gateway's ledger and call log."""

    def __init__(self) -> None:
        self._ids = count()
        self._unsent: asyncio.Queue[Request] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[Any]] = {}

    async def reserve(self, usd: float, cell_id: str = "", failed_usd: float = 0.0) -> bool:
        answer = self._ask("reserve", usd, cell_id, failed_usd)
        try:
            return bool(await asyncio.shield(answer))
        except asyncio.CancelledError:
            # The driver may yet set the money aside, for a call that will never be made.
            answer.add_done_callback(lambda given: given.result() and self._ask("settle", usd, 0.0))
            raise

    async def settle(self, reserved_usd: float, spent_usd: float, cell_id: str = "") -> None:
        await asyncio.shield(self._ask("settle", reserved_usd, spent_usd, cell_id))

    async def record(self, call: Call) -> None:
        await asyncio.shield(self._ask("record", replace(call)))

    async def keep(self, call: Call, capture: Capture) -> None:
        await asyncio.shield(self._ask("keep", replace(call), capture))

    def note(self, text: str) -> None:
        self._ask("note", text)

    def warn(self, text: str) -> None:
        self._ask("warn", text)

    async def requests(self) -> list[Request]:
        """All that are unsent, once there is one."""
        first = await self._unsent.get()
        return [first, *(self._unsent.get_nowait() for _ in range(self._unsent.qsize()))]

    def answer(self, request_id: int, value: object) -> None:
        answer = self._answers.pop(request_id)
        if isinstance(value, Exception):
            answer.set_exception(value)
        else:
            answer.set_result(value)

    def _ask(self, method: Any, *arguments: object) -> asyncio.Future[Any]:
        request = Request(next(self._ids), method, arguments)
        self._answers[request.id] = asyncio.get_running_loop().create_future()
        self._unsent.put_nowait(request)
        return self._answers[request.id]


class NodeLedger:
    """The driver's end, for one node. It remembers enough to close the node's accounts if the node is lost."""

    def __init__(self, name: str, log: CallLog, budget: Budget, observer: Observer) -> None:
        self._name, self._log, self._budget, self._observer = name, log, budget, observer
        self._reservations: list[float] = []
        self._in_flight: dict[str, Call] = {}
        self._unsettled_usd = 0.0
        """What the stored calls have drawn, and the budget has not yet been told of."""

    async def reserve(self, usd: float, cell_id: str = "", failed_usd: float = 0.0) -> bool:
        if granted := await self._budget.reserve(usd, cell_id, failed_usd):
            self._reservations.append(usd)
        return granted

    async def settle(self, reserved_usd: float, spent_usd: float, cell_id: str = "") -> None:
        if reserved_usd:
            self._reservations.remove(reserved_usd)
        self._unsettled_usd -= spent_usd
        await self._budget.settle(reserved_usd, spent_usd, cell_id)

    async def record(self, call: Call) -> None:
        earlier = self._in_flight.pop(call.id, None)
        self._unsettled_usd += call.spend_usd - (earlier.spend_usd if earlier else 0.0)
        if call.state is CallState.PENDING:
            self._in_flight[call.id] = call
        await self._log.record(call)

    async def keep(self, call: Call, capture: Capture) -> None:
        await self._log.keep(call, capture)

    async def note(self, text: str) -> None:
        self._observer.note(f"{self._name}: {text}")

    async def warn(self, text: str) -> None:
        self._observer.warn(f"{self._name}: {text}")

    async def write_off(self) -> None:
        """The provider may have billed each call in flight, so each keeps its whole reservation."""
        await self.settle(0.0, self._unsettled_usd)
        for usd in list(self._reservations):
            await self.settle(usd, 0.0)
        for call in list(self._in_flight.values()):
            await self.record(replace(call, state=CallState.UNKNOWN, error="The node was lost before the reply ended."))
