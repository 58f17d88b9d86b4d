"""Whose calls they are: what a lease and a gateway that runs alone have in common."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from aiohttp import web

from harness_evaluator.errors import StoreError
from harness_evaluator.gateway.credentials import Headers
from harness_evaluator.gateway.timing import Timing
from harness_evaluator.masking import Secrets
from harness_evaluator.providers.errors import Diagnosis
from harness_evaluator.providers.prices import Prices
from harness_evaluator.records import Call, Capture, Trace
from harness_evaluator.wire import Endpoint, RequestFacts

REMEMBERED_RESPONSES = 4096
_HOP_HEADERS = frozenset(
    ("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer")
) | {"transfer-encoding", "upgrade", "host", "expect", "http2-settings"}


class CallSink(Protocol):
    """What the gateway needs of a `CallLog`. On a cluster, a stand-in passes these on. Both raise `StoreError`."""

    async def record(self, call: Call) -> None: ...
    async def keep(self, call: Call, capture: Capture) -> None: ...


class Refusal(Exception):
    """The gateway answers this request itself."""

    def __init__(self, status: int, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail
        """Stored in place of the message, which has to avoid whatever would make a harness try again."""


@dataclass(frozen=True, slots=True)
class Route:
    """Where one request goes, and with what."""

    provider: str
    prices: Prices
    base_url: str
    target: str
    """The path and query that follow the base URL."""
    headers: Headers
    trace_id: str | None
    unstored: Secrets
    """Kept out of the database."""
    unsent: Secrets
    """Kept from the client, which does not know them."""
    model_may_repeat: bool = False
    """The harness knows some of `unstored`, and may have shown them to the model."""


class Account(ABC):
    trace: Trace | None = None

    def __init__(self, log: CallSink, on_call: Callable[[Call], None] | None) -> None:
        self.log = log
        self.failure: StoreError | None = None
        self.responses: OrderedDict[str, Call] = OrderedDict()
        """By id, the call that stands for each recent response. Fetching one again must not count it again."""
        self.cached_tokens = 0
        """How much of the conversation the provider's cache held after its last answer."""
        self._on_call = on_call

    @abstractmethod
    def route(self, request: web.BaseRequest, endpoint: Endpoint | None) -> Route:
        """Raises `Refusal`."""

    def screen(self, endpoint: Endpoint, body: bytes) -> None:  # noqa: B027
        """Raises `Refusal` for a request that may not be forwarded."""

    @abstractmethod
    async def admit(self, call: Call, timing: Timing, facts: RequestFacts, request_bytes: int) -> float:
        """Wait until a billable call may start, and give the dollars reserved for it. Raises `Refusal`."""

    @abstractmethod
    async def charge(self, reserved_usd: float, spent_usd: float, *, in_vain: bool = False) -> None:
        """`in_vain` is for a call that failed through no fault of the agent's."""

    def review(self, call: Call, cold_premium_usd: float) -> None:  # noqa: B027
        """Amend a call that has been priced, before it is stored."""

    def ended(self, call: Call, endpoint: Endpoint | None, reply: bytes, diagnosis: Diagnosis | None) -> None:
        if self._on_call:
            self._on_call(call)

    def fail(self, error: StoreError) -> None:
        self.failure = self.failure or error

    def remember(self, call: Call) -> None:
        if call.response_id:
            self.responses[call.response_id] = call
            if len(self.responses) > REMEMBERED_RESPONSES:
                self.responses.popitem(last=False)


def end_to_end(headers: Headers, without: tuple[str, ...] = ()) -> Headers:
    """The headers that a relay passes on: all but those that describe one connection."""
    return [
        (name, value) for name, value in headers if (low := name.lower()) not in _HOP_HEADERS and low not in without
    ]
