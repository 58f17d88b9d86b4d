"""The gateway outside a run: any client, with its own key."""

import asyncio
import re
import signal
from collections.abc import Callable, Mapping

from aiohttp import web
from yarl import URL

from harness_evaluator.config import Provider
from harness_evaluator.errors import StoreError
from harness_evaluator.gateway.account import Account, CallSink, Refusal, Route, end_to_end
from harness_evaluator.gateway.credentials import offered_keys, without_parameters
from harness_evaluator.gateway.server import Gateway
from harness_evaluator.gateway.timing import Timing
from harness_evaluator.masking import Secrets
from harness_evaluator.providers.prices import Prices
from harness_evaluator.providers.rates import find_listing
from harness_evaluator.providers.upstream import BASE_URLS, CHATGPT_PREFIX, CHATGPT_URL, has_own_prefix, usual_version
from harness_evaluator.records import Call
from harness_evaluator.wire import Api, Endpoint, RequestFacts

TRACE_HEADER = "x-harness-evaluator-trace-id"
PROVIDERS = {
    Api.MESSAGES: Provider.ANTHROPIC,
    Api.RESPONSES: Provider.OPENAI,
    Api.CHAT: Provider.OPENAI,
    Api.GEMINI: Provider.GOOGLE,
}

_TRACE_PREFIX = re.compile(r"/__trace__/([^/?]*)")
_VERSION = re.compile(r"/v\d+(alpha|beta)?(?=/)")


class PassthroughAuth(Account):
    """It has no budget, and passes credentials through as they come."""

    def __init__(
        self, log: CallSink, upstreams: Mapping[Provider, str], on_call: Callable[[Call], None] | None = None
    ) -> None:
        super().__init__(log, on_call)
        self.done = asyncio.Event()
        self._upstreams = upstreams

    def route(self, request: web.BaseRequest, endpoint: Endpoint | None) -> Route:
        target, keys = request.rel_url.raw_path_qs, offered_keys(request)
        trace_id = request.headers.get(TRACE_HEADER) or request.headers.get("x-trace-id")
        if prefix := _TRACE_PREFIX.match(target):
            target, trace_id = target[prefix.end() :], trace_id or request.path.split("/")[2]
        if "trace_id" in target:
            target, trace_id = without_parameters(target, ["trace_id"]), trace_id or request.query.get("trace_id")
        if not target.startswith("/"):  # Anything else would run into the upstream's host name.
            raise Refusal(404, "The gateway has nothing at this path.")
        provider = PROVIDERS[endpoint.api] if endpoint else _guess_provider(request, target, keys)
        base_url, target = self._locate(provider, endpoint, target)
        headers = end_to_end(list(request.headers.items()), (TRACE_HEADER,))
        return Route(provider, Prices(base_url), base_url, target, headers, trace_id, Secrets(keys), Secrets())

    async def admit(self, call: Call, timing: Timing, facts: RequestFacts, request_bytes: int) -> float:
        return 0.0

    async def charge(self, reserved_usd: float, spent_usd: float, *, in_vain: bool = False) -> None:
        return

    def fail(self, error: StoreError) -> None:
        super().fail(error)
        self.done.set()

    def _locate(self, provider: Provider, endpoint: Endpoint | None, target: str) -> tuple[str, str]:
        """A client's base URL may or may not end in `/v1`, and so may the upstream's."""
        path = target.partition("?")[0].removesuffix("/")
        if path.startswith("/codex/"):
            target = "/backend-api" + target
        elif path == endpoint.ending if endpoint else not re.search(r"/v\d|^/backend-api/", path):
            target = usual_version(Api.GEMINI if provider is Provider.GOOGLE else None) + target
        chatgpt = target.startswith("/backend-api/")
        base_url = self._upstreams.get(provider) or (CHATGPT_URL if chatgpt else BASE_URLS[provider])
        if has_own_prefix(base_url):
            version = _VERSION.search(target.partition("?")[0])
            target = target[version.end() :] if version else target.removeprefix(CHATGPT_PREFIX)
        return base_url, target


def _guess_provider(request: web.BaseRequest, target: str, keys: list[str]) -> Provider:
    """For a path that is no inference endpoint. It goes by the credentials, which must not reach another provider."""
    headers = request.headers
    if "anthropic-version" in headers or "x-api-key" in headers or any(key.startswith("sk-ant-") for key in keys):
        return Provider.ANTHROPIC
    if "x-goog-api-key" in headers or "key" in request.query or target.startswith("/v1beta/"):
        return Provider.GOOGLE
    if "Authorization" in headers:
        return Provider.OPENAI
    raise Refusal(404, "This is no inference endpoint, and the request has no key to tell whose path it is.")


async def serve_alone(
    log: CallSink,
    host: str,
    port: int,
    upstreams: Mapping[Provider, str],
    on_ready: Callable[[str], None],
    on_call: Callable[[Call], None] | None = None,
) -> None:
    """Until the task is cancelled, or the process gets SIGTERM. Raises `StoreError` once a call cannot be stored."""
    anyone = PassthroughAuth(log, upstreams, on_call)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, anyone.done.set)
    find_listing("", "")  # Loads the price list now, and not during the first call.
    async with Gateway(log, host=host, port=port, anyone=anyone) as gateway:
        on_ready(str(URL.build(scheme="http", host=host, port=gateway.port)))
        await anyone.done.wait()
    if anyone.failure:
        raise anyone.failure
