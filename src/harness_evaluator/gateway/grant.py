"""One attempt's right to call one model."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable

from aiohttp import web

from harness_evaluator.config import CostMode
from harness_evaluator.errors import InputError, StoreError
from harness_evaluator.gateway.account import Account, CallSink, Refusal, Route
from harness_evaluator.gateway.budget import Ledger
from harness_evaluator.gateway.credentials import KEY_PARAMETERS, Secrets, without_parameters
from harness_evaluator.gateway.faults import Health, Stop, diagnose
from harness_evaluator.gateway.prices import Prices
from harness_evaluator.gateway.signer import Signer
from harness_evaluator.gateway.upstream import Upstream, base_url_of
from harness_evaluator.store.call_records import Call, CallState, Trace
from harness_evaluator.store.records import JUDGE_PHASE, WORK_PHASE, StopReason
from harness_evaluator.wire import Endpoint, RequestFacts

# Harnesses retry an error whose text holds a number like a status, or words like "limit" or "again".
STOPPED = "This attempt was stopped, and gets no more model calls."
SPENT = "The budget is spent. This attempt gets no more model calls."

_PROBE = re.compile(r"/models(/[^/]+)?/?$|/wham/|/ps/")
_SAFE_ENDING = re.compile(r"(/\w([\w.:@+-]|%3A|%40)*)+", re.ASCII)


class Grant(Account):
    """Made by `Gateway.grant`. The harness gets `token`, and never the real key."""

    def __init__(
        self,
        log: CallSink,
        trace: Trace,
        upstream: Upstream,
        budgets: dict[StopReason, Ledger],
        on_call: Callable[[Call], None] | None,
    ) -> None:
        super().__init__(log, on_call)
        self.trace, self.token = trace, f"he-{secrets.token_hex(24)}"
        self.calls: list[Call] = []
        """Those that have ended, in that order."""
        self.stopped = asyncio.Event()
        self.stop: Stop | None = None
        self.health = Health()
        self._upstream, self.model = upstream, upstream.model
        self._prices = Prices(base_url_of(self.model), self.model)
        self._prices.worst_case(RequestFacts(), 0)  # Loads the price list now, and not in the harness's time.
        self._pays = self.model.cost_mode is not CostMode.SUBSCRIPTION
        self._budgets = budgets if self._pays else {}
        suffix = {WORK_PHASE: "", JUDGE_PHASE: "__judge"}.get(trace.phase, f"__phase-{trace.phase}")
        self._trace_id = trace.cell_id + suffix
        self._signer = Signer(upstream)
        self._first_calls: dict[str | None, str] = {}
        self._named = False
        self._turn_limit: int | None = None
        self._turns: set[str] = set()
        self._waiting, self._waited = 0, 0.0

    @property
    def waited_seconds(self) -> float:
        """Time so far with a call held back for the budget."""
        return self._waited + (time.monotonic() if self._waiting else 0.0)

    @property
    def turns_left(self) -> int | None:
        return None if self._turn_limit is None else self._turn_limit - len(self._turns)

    def limit_turns(self, turns: int | None) -> None:
        """Allow this many more answered calls to the attempt's own model. It lifts a stop by an earlier limit."""
        self._turn_limit, self._turns = turns, set()
        if self.stop and self.stop[0] is StopReason.TURN_LIMIT:
            self.stop = None
            self.stopped.clear()

    def route(self, request: web.BaseRequest, endpoint: Endpoint | None) -> Route:
        if not endpoint and _PROBE.search(request.path):
            raise Refusal(404, "The gateway has nothing at this path.")
        if not endpoint or not self._allows(endpoint):
            apis = " or ".join(self.model.endpoint_apis)
            raise Refusal(403, f"This token is good only for calls to a model, through the {apis} API.")
        if self.stop:
            raise Refusal(402, SPENT if self.stop[0] in self._budgets else STOPPED)
        try:
            headers, real = self._signer.sign(list(request.headers.items()), endpoint.api)
        except InputError as error:
            self._halt(StopReason.LOGIN_EXPIRED, str(error))
            raise Refusal(402, STOPPED) from None
        path, _, query = request.raw_path.partition("?")
        target = without_parameters(f"{self._upstream.path(endpoint, path)}?{query}", KEY_PARAMETERS)
        provider, base_url, unstored = self.model.provider, self._upstream.base_url, Secrets([self.token, *real])
        return Route(provider, self._prices, base_url, target, headers, self._trace_id, unstored, Secrets(real))

    async def admit(self, call: Call, facts: RequestFacts, request_bytes: int) -> float:
        self._named |= self._prices.is_entry(facts.model)
        if self._turn_limit is not None and self._is_main(call):
            if len(self._turns) >= self._turn_limit:
                self._halt(StopReason.TURN_LIMIT, f"Stopped at the limit of {self._turn_limit} turns.")
                raise Refusal(402, STOPPED)
            self._turns.add(call.id)
        usd = self._prices.worst_case(facts, request_bytes) if self._pays else 0.0
        if usd:
            await self._reserve(usd)
        if facts.stream and self._is_main(call):
            self.health.stream_began(call)
        return usd

    async def charge(self, reserved_usd: float, spent_usd: float) -> None:
        for budget in self._budgets.values() if reserved_usd or spent_usd else ():
            await budget.settle(reserved_usd, spent_usd)

    def review(self, call: Call, cold_premium_usd: float) -> None:
        if not self._pays:
            call.spend_usd = 0.0
        if call.usage and self._first_calls.setdefault(call.model, call.id) == call.id:
            call.cold_premium_usd = cold_premium_usd

    def ended(self, call: Call, endpoint: Endpoint | None, reply: bytes, *, by_provider: bool) -> None:
        self.calls.append(call)
        if call.state is not CallState.COMPLETE:
            self._turns.discard(call.id)
        silent = call.state is CallState.UNKNOWN and call.first_token_ms is None
        if endpoint and endpoint.billable and (by_provider or silent):
            self._learn(call, endpoint, reply)
        super().ended(call, endpoint, reply, by_provider=by_provider)

    def fail(self, error: StoreError) -> None:
        super().fail(error)
        self._halt(StopReason.INTERRUPTED, str(error))

    def _allows(self, endpoint: Endpoint) -> bool:
        ours = not endpoint.retrieves or endpoint.ending.rpartition("/")[2] in self.responses
        return ours and endpoint.api in self.model.endpoint_apis and bool(_SAFE_ENDING.fullmatch(endpoint.ending))

    def _is_main(self, call: Call) -> bool:
        """A harness may resolve the entry's name to another, and then side calls cannot be told apart."""
        return self._prices.is_entry(call.request_model) or not self._named

    async def _reserve(self, usd: float) -> None:
        held: list[Ledger] = []
        self._count_waiting(+1)
        try:
            for reason, budget in self._budgets.items():
                if not await budget.reserve(usd):
                    whose = "cell" if reason is StopReason.CELL_BUDGET else "run"
                    self._halt(reason, f"The {whose}'s budget is spent.")
                    raise Refusal(402, SPENT)
                held.append(budget)
            held.clear()
        finally:
            self._count_waiting(-1)
            for budget in held:
                await budget.settle(usd, 0.0)

    def _count_waiting(self, step: int) -> None:
        """While a call waits, `_waited` is kept less the time on the clock, which `waited_seconds` adds back."""
        waited = self.waited_seconds
        self._waiting += step
        self._waited = waited - (time.monotonic() if self._waiting else 0.0)

    def _learn(self, call: Call, endpoint: Endpoint, reply: bytes) -> None:
        fault = diagnose(call, reply, worked_before=self.health.worked)
        if fault and fault[0] is StopReason.KEY_REJECTED:
            if stop := self._signer.rejected(call.status, fault[1]):
                self._halt(*stop)
            fault = stop or (StopReason.PROVIDER_OUTAGE, fault[1])
        if self._is_main(call):
            self.health.ended(call, fault)
            if fault and call.status == 404 and self._prices.is_entry(call.request_model) and not endpoint.compacts:
                self._halt(*fault)

    def _halt(self, reason: StopReason, message: str) -> None:
        self.stop = self.stop or (reason, message)
        self.stopped.set()
