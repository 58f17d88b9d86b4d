"""A cap on spend that holds when calls run in parallel."""

import asyncio
from collections import deque
from typing import Protocol

ROUNDING_USD = 1e-9


class Ledger(Protocol):
    """What the gateway needs of a budget. On a cluster, a stand-in passes these on to the one `Budget`."""

    async def reserve(self, usd: float, cell_id: str = "", failed_usd: float = 0.0) -> bool:
        """`failed_usd` is what the cell's failed calls have drawn since its last answered call."""

    async def settle(self, reserved_usd: float, spent_usd: float, cell_id: str = "") -> None: ...


class Budget:
    """If a call's worst case does not fit the remaining budget, it waits until no other call is in flight.

    It is then sent, if any money remains. So spend passes the cap by at most one call.
    """

    def __init__(self, limit_usd: float | None = None, spent_usd: float = 0.0) -> None:
        self.limit_usd, self.spent_usd = limit_usd, spent_usd
        self._held: list[float] = []
        self._queue: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self._margin = 0.0  # The most by which a call has passed its worst case, as when a server ignores max_tokens.

    @property
    def exhausted(self) -> bool:
        return self.limit_usd is not None and self.spent_usd >= self.limit_usd - ROUNDING_USD

    async def reserve(self, usd: float, cell_id: str = "", failed_usd: float = 0.0) -> bool:
        """Wait, first come first served, until `usd` is set aside. False once the money is gone."""
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append((usd, answer))
        self._admit()
        try:
            return await answer
        except asyncio.CancelledError:
            if not answer.cancelled() and answer.result():
                self._held.remove(usd)
            self._admit()
            raise

    async def settle(self, reserved_usd: float, spent_usd: float, cell_id: str = "") -> None:
        """Replace a reservation with what was spent. With nothing reserved, this corrects an earlier figure."""
        if reserved_usd:
            self._held.remove(reserved_usd)
            self._margin = max(self._margin, spent_usd - reserved_usd)
        self.spent_usd += spent_usd
        self._admit()

    def _admit(self) -> None:
        while self._queue:
            usd, answer = self._queue[0]
            if not answer.cancelled():
                if self._held and not self.exhausted and not self._fits(usd):
                    return
                answer.set_result(not self.exhausted)
                if not self.exhausted:
                    self._held.append(usd)
            self._queue.popleft()

    def _fits(self, usd: float) -> bool:
        if self.limit_usd is None:
            return True
        return self.spent_usd + sum(self._held) + usd + self._margin * (len(self._held) + 1) <= self.limit_usd
