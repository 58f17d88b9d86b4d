"""One request on its way to the provider, and the reply on its way back."""

import asyncio
import io
import zlib
from collections.abc import Callable
from dataclasses import replace

import aiohttp
import zstandard
from aiohttp import web

from harness_evaluator import wire
from harness_evaluator.gateway.account import Account, Refusal, Route, end_to_end
from harness_evaluator.gateway.client import NEVER_SENT, send
from harness_evaluator.gateway.recorder import CallRecorder

LINGER_SECONDS = 1.0
"""How long to wait for the last bytes of a complete reply, so that its connection can be used again."""
DECODING_ERRORS = (zlib.error, zstandard.ZstdError)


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
        self._request, self._route = request, route
        self._recorder = CallRecorder(account, route, endpoint, plain)
        headers = end_to_end(route.request.headers, ("content-length", "accept-encoding"))
        if self._recorder.facts.lacks_usage and (amended := wire.with_usage_requested(plain)):
            body, headers = amended, end_to_end(headers, ("content-encoding",))
            self._recorder.call.usage_requested = True
        self._outgoing = replace(route.request, headers=headers, body=body)
        self._response = web.StreamResponse()
        self._deadline: asyncio.Timeout | None = None
        self._admitted = self._abandoned = self._settled = False

    def abandon(self, seconds: float) -> None:
        """Nobody waits for the reply any more. Read on for at most `seconds`, to learn what it cost."""
        self._abandoned = True
        self._recorder.timing.client_left()
        if self._request.transport:
            self._request.transport.abort()  # A client that has stopped reading would hold up the meter.
        if not self._deadline or self._deadline.expired() or self._settled:
            return
        if not self._admitted:
            seconds = 0
        elif self._recorder.reply_has_ended:
            seconds = min(seconds, LINGER_SECONDS)
        when = asyncio.get_running_loop().time() + seconds
        self._deadline.reschedule(min(when, self._deadline.when() or when))

    async def run(self, session: aiohttp.ClientSession) -> web.StreamResponse:
        try:
            await self._relay(session)
        except Refusal as refusal:
            await self._recorder.refuse(refusal)
            self._response = refusal_response(self._recorder.call.api, refusal.status, str(refusal))
        except Exception as error:  # noqa: BLE001 - Whatever it is, the reservation has to be released.
            by_provider = not isinstance(error, TimeoutError) or isinstance(error, NEVER_SENT)
            await self._break_off(error, by_provider)
        await self._recorder.keep(list(self._request.headers.items()))
        return self._response

    async def _relay(self, session: aiohttp.ClientSession) -> None:
        try:
            async with asyncio.timeout(0 if self._abandoned else None) as self._deadline:
                await self._recorder.admit()
                # After the wait for the budget, which a signature or a login may not outlast.
                signed = await self.account.sign(self._route, self._outgoing)
                if self._abandoned:
                    raise TimeoutError
                self._admitted = True
                await self._recorder.open()
                async with send(session, signed) as upstream:
                    await self._pass_on(upstream)
        except TimeoutError:
            if not self._admitted:
                raise Refusal(408, "The client left before the call could start.") from None
            raise
        finally:
            self._deadline = None

    async def _pass_on(self, upstream: aiohttp.ClientResponse) -> None:
        self._recorder.call.status, self._recorder.received = upstream.status, list(upstream.headers.items())
        coding, unsent = upstream.headers.get("Content-Encoding", ""), self._route.unsent
        decoder = _stream_decoder(coding)
        decoded = bool(coding and decoder and unsent)  # A key can be masked only in plain bytes.
        headers = end_to_end(self._recorder.received, ("content-encoding", "content-length") if decoded else ())
        self._response = web.StreamResponse(status=upstream.status, headers=unsent.mask_headers(headers))
        if not upstream.content.is_eof():  # Otherwise all of it is here, and the headers go with the body.
            await self._write(b"", last=False)
        while not self._settled:
            piece = await upstream.content.readany()
            last = upstream.content.at_eof()
            try:
                plain = decoder(piece) if decoder and piece else b""
            except DECODING_ERRORS:
                if decoded:
                    raise
                decoder, plain = None, b""
            await self._recorder.see(plain, last=last)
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
            await self._recorder.settle(error, sent=sent)

    async def _break_off(self, error: Exception, by_provider: bool) -> None:
        cause = self._route.unstored.mask_text(str(error) or type(error).__name__)
        if not by_provider:
            self._recorder.give_up()
            await self._settle("The client left, and the reply did not end in time.")
        elif self._recorder.call.status:
            closed = isinstance(error, aiohttp.ClientPayloadError)  # Its text quotes a status that nobody sent.
            await self._settle("The reply broke off." if closed else f"The reply broke off: {cause}")
        else:
            message = f"No reply from the provider: {cause}"
            await self._settle(message, sent=not isinstance(error, NEVER_SENT))
            self._response = refusal_response(self._recorder.call.api, 502, message)
            return
        if self._request.transport:
            self._request.transport.close()  # With no closing chunk, so that the client sees the break as we did.


def _stream_decoder(coding: str) -> Callable[[bytes], bytes] | None:
    """Decodes a stream piece by piece. None for a coding that we cannot read."""
    match coding.strip().lower():
        case "" | "identity":
            return bytes
        case "gzip" | "x-gzip" | "deflate":
            return zlib.decompressobj(zlib.MAX_WBITS + 32).decompress
        case "zstd":
            return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    return None


def decode(coding: str, body: bytes, limit: int) -> bytes:
    """A whole body, cut off soon after `limit` bytes. Empty if it cannot be read."""
    try:
        match coding.strip().lower():
            case "" | "identity":
                return body
            case "gzip" | "x-gzip" | "deflate":
                return zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(body, limit + 1)
            case "zstd":
                reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
                plain = io.BytesIO()
                while plain.tell() <= limit and plain.write(reader.read(2**18)):
                    pass
                return plain.getvalue()
    except DECODING_ERRORS:
        pass
    return b""
