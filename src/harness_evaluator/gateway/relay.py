"""One request on its way to the provider, and the reply on its way back."""

import asyncio
import io

import aiohttp
from aiohttp import web

from harness_evaluator import wire
from harness_evaluator.gateway import codings
from harness_evaluator.gateway.account import Account, Refusal, Route, end_to_end
from harness_evaluator.gateway.client import NEVER_SENT, send
from harness_evaluator.gateway.recorder import CallRecorder

LINGER_SECONDS = 1.0
"""For the last bytes of a reply that is already complete. They let its connection be used again."""


def refusal_response(api: wire.Api | None, status: int, message: str) -> web.Response:
    headers = {"x-should-retry": "false"} if status < 500 else {}
    body = wire.error_body(api, status, message)
    return web.Response(status=status, body=body, content_type="application/json", headers=headers)


class Relay:
    """Runs as a task of its own, so that it can outlive a client that hangs up."""

    def __init__(
        self,
        request: web.BaseRequest,
        endpoint: wire.Endpoint | None,
        account: Account,
        route: Route,
        body: bytes,
        plain: bytes,
    ) -> None:
        self.account = account
        self._request, self._route, self._body = request, route, body
        self._bill = CallRecorder(account, route, request.method, endpoint, plain)
        self._sent = end_to_end(route.headers, ("content-length", "accept-encoding"))
        if self._bill.facts.lacks_usage and (amended := wire.with_usage_requested(plain)):
            self._body, self._sent = amended, end_to_end(self._sent, ("content-encoding",))
            self._bill.call.usage_requested = True
        self._response = web.StreamResponse()
        self._deadline: asyncio.Timeout | None = None
        self._admitted = self._abandoned = self._settled = False

    def abandon(self, seconds: float) -> None:
        """Nobody waits for the reply any more. Read on for at most `seconds`, to learn what it cost."""
        self._abandoned = True
        self._bill.timing.client_left()
        if self._request.transport:
            self._request.transport.abort()  # A client that has stopped reading would hold up the meter.
        if not self._deadline or self._deadline.expired() or self._settled:
            return
        if not self._admitted:
            seconds = 0
        elif self._bill.reply_has_ended:
            seconds = min(seconds, LINGER_SECONDS)
        when = asyncio.get_running_loop().time() + seconds
        self._deadline.reschedule(min(when, self._deadline.when() or when))

    async def run(self, session: aiohttp.ClientSession) -> web.StreamResponse:
        bill = self._bill
        try:
            await self._relay(session)
        except Refusal as refusal:
            await bill.refuse(refusal)
            self._response = refusal_response(bill.call.api, refusal.status, str(refusal))
        except Exception as error:  # noqa: BLE001 - Whatever it is, the reservation has to be released.
            by_provider = not isinstance(error, TimeoutError) or isinstance(error, NEVER_SENT)
            await self._break_off(error, by_provider)
        await bill.keep(list(self._request.headers.items()))
        return self._response

    async def _relay(self, session: aiohttp.ClientSession) -> None:
        try:
            async with asyncio.timeout(0 if self._abandoned else None) as self._deadline:
                await self._bill.admit()
                if self._abandoned:
                    raise TimeoutError
                self._admitted = True
                await self._bill.open()
                body = self._body if len(self._body) < 2**20 else io.BytesIO(self._body)
                url = self._route.base_url, self._route.target
                async with send(session, self._request.method, *url, self._sent, body) as upstream:
                    await self._pass_on(upstream)
        except TimeoutError:
            if not self._admitted:
                raise Refusal(408, "The client left before the call could start.") from None
            raise
        finally:
            self._deadline = None

    async def _pass_on(self, upstream: aiohttp.ClientResponse) -> None:
        self._bill.call.status, self._bill.received = upstream.status, list(upstream.headers.items())
        coding, unsent = upstream.headers.get("Content-Encoding", ""), self._route.unsent
        decode = codings.decoder(coding)
        decoded = bool(coding and decode and unsent)  # A key can be masked only in plain bytes.
        headers = end_to_end(self._bill.received, ("content-encoding", "content-length") if decoded else ())
        self._response = web.StreamResponse(status=upstream.status, headers=unsent.mask_headers(headers))
        if not upstream.content.is_eof():  # Otherwise all of it is here, and the headers go with the body.
            await self._write(b"", last=False)
        while not self._settled:
            piece = await upstream.content.readany()
            last = upstream.content.at_eof()
            try:
                plain = decode(piece) if decode and piece else b""
            except codings.FAULTS:
                if decoded:
                    raise
                decode, plain = None, b""
            await self._bill.see(plain, last=last)
            if last:
                await self._settle()
            await self._write(unsent.mask_piece(plain if decoded else piece, last=last), last)

    async def _write(self, data: bytes, last: bool) -> None:
        try:
            if not self._response.prepared:
                await self._response.prepare(self._request)
            await (self._response.write_eof(data) if last else self._response.write(data))
        except ConnectionError:  # The client has gone, and `abandon` follows.
            return

    async def _settle(self, error: str | None = None, *, sent: bool = True) -> None:
        if not self._settled:
            self._settled = True
            if self._deadline and not self._deadline.expired():
                self._deadline.reschedule(None)
            await self._bill.settle(error, sent=sent)

    async def _break_off(self, error: Exception, by_provider: bool) -> None:
        cause = self._route.unstored.mask_text(str(error) or type(error).__name__)
        if not by_provider:
            self._bill.give_up()
            await self._settle("The client left, and the reply did not end in time.")
        elif self._bill.call.status:
            closed = isinstance(error, aiohttp.ClientPayloadError)  # Its text quotes a status that nobody sent.
            await self._settle("The reply broke off." if closed else f"The reply broke off: {cause}")
        else:
            message = f"No reply from the provider: {cause}"
            await self._settle(message, sent=not isinstance(error, NEVER_SENT))
            self._response = refusal_response(self._bill.call.api, 502, message)
            return
        if self._request.transport:
            self._request.transport.close()  # With no closing chunk, so that the client sees the break as we did.
