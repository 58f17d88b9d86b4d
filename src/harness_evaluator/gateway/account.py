"""An account says where its calls go, and who pays. A lease is one, and the standalone gateway has another."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import unquote

from aiohttp import web

from harness_evaluator.errors import StoreError
from harness_evaluator.gateway.timing import Timing
from harness_evaluator.masking import Secrets
from harness_evaluator.providers.backend import Headers, ProviderRequest
from harness_evaluator.providers.errors import Diagnosis
from harness_evaluator.providers.prices import Prices
from harness_evaluator.records import Call, Capture, Trace
from harness_evaluator.wire import Endpoint, RequestFacts, read_request

REMEMBERED_RESPONSES = 4096
KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
KEY_PARAMETERS = ("key", "access_token")
ACCOUNT_HEADERS = ("chatgpt-account-id", "openai-organization", "openai-project", "x-goog-user-project", "cookie")
"""These choose which account pays, so an agent may not set them."""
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
        """Stored in place of the message. The message must avoid any word that makes a harness try again."""


@dataclass(frozen=True, slots=True)
class Route:
    """Where one request goes, how it is priced, and what to mask in it."""

    provider: str
    prices: Prices
    request: ProviderRequest
    """Without its body, and not yet signed."""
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

    def screen(self, endpoint: Endpoint, body: bytes) -> tuple[RequestFacts, Refusal | None]:
        """Read the request, and give the refusal if it may not be forwarded."""
        return read_request(endpoint, body), None

    async def admit(self, call: Call, timing: Timing, facts: RequestFacts, request_bytes: int) -> float:
        """Wait until a billable call may start, and give the dollars reserved for it. Raises `Refusal`."""
        return 0.0

    async def sign(self, route: Route, request: ProviderRequest) -> ProviderRequest:
        """The request as it is sent. Any new secret joins the route's. Raises `Refusal`."""
        return request

    async def charge(self, reserved_usd: float, spent_usd: float, *, provider_failed: bool = False) -> None:  # noqa: B027
        """Replace a call's reservation with what it spent."""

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


def offered_keys(request: web.BaseRequest) -> list[str]:
    values = [value for name in KEY_HEADERS for value in request.headers.getall(name, ())]
    if "?" in request.raw_path:
        values += [value for name in KEY_PARAMETERS for value in request.query.getall(name, ())]
    return [value.rpartition(" ")[2] for value in values]


def without_parameters(target: str, names: Iterable[str]) -> str:
    """A path and query without the named parameters. The rest keeps its spelling."""
    path, _, query = target.partition("?")
    kept = "&".join(pair for pair in query.split("&") if unquote(pair.partition("=")[0]) not in names)
    return f"{path}?{kept}" if kept else path
