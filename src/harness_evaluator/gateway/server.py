"""The HTTP server. It hands out leases, and passes each request to a relay."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from harness_evaluator import wire
from harness_evaluator.errors import InputError
from harness_evaluator.gateway.account import Account, CallSink, Refusal, offered_keys
from harness_evaluator.gateway.budget import Ledger
from harness_evaluator.gateway.client import open_session
from harness_evaluator.gateway.lease import LeaseTerms, ModelLease
from harness_evaluator.gateway.relay import Relay, decode, refusal_response
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import Call, StopReason, Trace

MAX_REQUEST_BYTES = 128 * 2**20
DRAIN_SECONDS = 120.0
"""How long a reply is still read after its client has gone, to learn its usage."""
INTERRUPTED_DRAIN_SECONDS = 2.0


class Gateway:
    """Serves the holders of its leases. Given `passthrough`, it also serves clients that bring their own key."""

    def __init__(
        self,
        log: CallSink,
        budget: Ledger | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        passthrough: Account | None = None,
        drain_seconds: float = DRAIN_SECONDS,
    ) -> None:
        self.host, self.port = host, port
        self._log, self._budget, self._passthrough, self._drain_seconds = log, budget, passthrough, drain_seconds
        self._leases: dict[str, ModelLease] = {}
        self._relays: dict[asyncio.Task[web.StreamResponse], Relay] = {}

    async def __aenter__(self) -> Self:
        server = web.Server(
            self._handle, handler_cancellation=True, auto_decompress=False, access_log=None, logger=_quiet()
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self.host, self.port, backlog=1024).start()
        except OSError as error:
            await self._runner.cleanup()
            raise InputError(
                f"cannot listen on {self.host}, port {self.port}: {error.strerror}. Choose another."
            ) from None
        self.port = self._runner.addresses[0][1]
        self._session = open_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._passthrough = None
        try:
            await self._drain(None, INTERRUPTED_DRAIN_SECONDS)
        finally:
            await self._runner.cleanup()
            await self._session.close()

    @asynccontextmanager
    async def lease(
        self,
        trace: Trace,
        upstream: Upstream,
        cell_budget: Ledger | None = None,
        on_call: Callable[[Call], None] | None = None,
        terms: LeaseTerms | None = None,
    ) -> AsyncIterator[ModelLease]:
        """Leaving revokes the token and waits for its calls. It raises `StoreError` if one could not be stored."""
        # The cell's comes first, so that a call that waits for it holds none of the run's money.
        named = {StopReason.CELL_BUDGET: cell_budget, StopReason.RUN_BUDGET: self._budget}
        budgets = {reason: budget for reason, budget in named.items() if budget}
        lease = ModelLease(self._log, trace, upstream, budgets, on_call, terms or LeaseTerms())
        self._leases[lease.token] = lease
        seconds = self._drain_seconds
        try:
            yield lease
        except (asyncio.CancelledError, KeyboardInterrupt):
            seconds = min(seconds, INTERRUPTED_DRAIN_SECONDS)
            raise
        finally:
            del self._leases[lease.token]
            await self._drain(lease, seconds)
        if lease.failure:
            raise lease.failure

    def entrance(self, lease: ModelLease) -> Upstream:
        """The lease's model, as this machine reaches it through the gateway."""
        return Upstream(lease.model, lease.token, f"http://{self.host}:{self.port}")

    async def _drain(self, account: Account | None, seconds: float) -> None:
        relays = {task: relay for task, relay in self._relays.items() if account in (None, relay.account)}
        for relay in relays.values():
            relay.abandon(seconds)
        if relays:
            await asyncio.wait(relays)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        endpoint = wire.endpoint(request.method, request.raw_path)
        try:
            if request.headers.get("Upgrade", "").lower() == "websocket":
                raise Refusal(426, "The gateway has no WebSocket. Use HTTP.")
            if request.path.endswith("/api/hello"):
                return web.Response()
            self._account(request)
            body, plain = await _read(request)
            account = self._account(request)  # Again, since the token may have been revoked meanwhile.
            relay = Relay(request, endpoint, account, account.route(request, endpoint), body, plain)
        except Refusal as refusal:
            return refusal_response(endpoint.api if endpoint else None, refusal.status, str(refusal))
        task = asyncio.create_task(relay.run(self._session))
        self._relays[task] = relay
        task.add_done_callback(self._relays.pop)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            relay.abandon(self._drain_seconds)
            raise

    def _account(self, request: web.BaseRequest) -> Account:
        for key in offered_keys(request) if self._leases else ():
            if key in self._leases:
                return self._leases[key]
        if not self._passthrough:
            raise Refusal(401, "The token is missing, or its attempt has ended.")
        return self._passthrough


async def _read(request: web.BaseRequest) -> tuple[bytes, bytes]:
    """The body as it came, and decoded."""
    pieces, size = [], request.content_length or 0
    if size <= MAX_REQUEST_BYTES:
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        size = 0
        while size <= MAX_REQUEST_BYTES and (piece := await request.content.readany()):
            pieces.append(piece)
            size += len(piece)
    body = b"".join(pieces)
    plain = decode(request.headers.get("Content-Encoding", ""), body, MAX_REQUEST_BYTES)
    if max(size, len(plain)) > MAX_REQUEST_BYTES:
        raise Refusal(413, f"The gateway takes requests of up to {MAX_REQUEST_BYTES >> 20} MiB.")
    return body, plain


def _quiet() -> logging.Logger:
    """A client that speaks no HTTP gets its 400, and must not fill the user's terminal with tracebacks."""
    logger = logging.getLogger(__name__)
    logger.addFilter(_is_ours)
    return logger


def _is_ours(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
