"""A single question of our own to a model: for a judge's scores, for a ticket, or to try a key."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from harness_evaluator import wire
from harness_evaluator.config import ModelSpec
from harness_evaluator.errors import HarnessEvaluatorError
from harness_evaluator.gateway.client import open_session, send
from harness_evaluator.gateway.lease import ModelLease
from harness_evaluator.gateway.server import Gateway
from harness_evaluator.masking import Secrets
from harness_evaluator.providers import backend_for
from harness_evaluator.providers.backend import ProviderRequest
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import Call, Capture, Trace
from harness_evaluator.wire.fields import Json, error_message, load

TIMEOUT_SECONDS = 900
BACKOFF_SECONDS = (1, 2)
LONGEST_WAIT_SECONDS = 60
NO_STRUCTURED_OUTPUT = re.compile(
    r"response_format|output_config\.format|json_schema|(structured |)output format", re.IGNORECASE
)


class CallError(HarnessEvaluatorError):
    """The message says how the call went, and starts with a verb."""


@dataclass(frozen=True, slots=True)
class ProviderReply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    """Without the key, should the provider quote it."""

    @property
    def problem(self) -> str | None:
        return error_message(load(self.body))

    @property
    def is_busy(self) -> bool:
        return (self.status in (408, 429) or self.status >= 500) and self.headers.get("x-should-retry") != "false"


async def ask(
    upstream: Upstream, prompt: str, max_tokens: int, schema: Json | None = None, headers: Mapping[str, str] = {}
) -> wire.Answer:
    """A server that takes no `schema` is asked again without. Raises `CallError`."""
    model, api = upstream.model, _api_for(upstream.model)
    for form in (schema, None) if schema else (None,):
        question = wire.question(api, model.name, prompt, schema=form, max_tokens=max_tokens, effort=model.effort)
        reply = await _post_with_retries(upstream, question, headers)
        if not (reply.status in (400, 422) and NO_STRUCTURED_OUTPUT.search(reply.problem or "")):
            break
    if reply.status != 200 or reply.problem:
        raise CallError(f"failed with status {reply.status}: {reply.problem or repr(reply.body[:200])}")
    return wire.read_answer(api, reply.body)


async def post(
    upstream: Upstream, question: wire.Question, seconds: float, headers: Mapping[str, str] = {}
) -> ProviderReply:
    """Raises `CallError` if no reply comes."""
    backend, endpoint = upstream.backend(), question.endpoint
    path, all_headers = backend.path(upstream.base_url, endpoint), [*question.headers.items(), *headers.items()]
    request = await backend.prepare(
        ProviderRequest(endpoint.api, "POST", upstream.base_url, path, all_headers, question.body)
    )
    secrets = Secrets(backend.secrets())
    try:
        async with open_session(seconds) as session, send(session, request) as response:
            return ProviderReply(response.status, response.headers, secrets.mask(await response.read()))
    except aiohttp.ClientPayloadError:  # Its text quotes a status that nobody sent.
        raise CallError("lost its connection before the reply ended.") from None
    except aiohttp.ClientError as error:
        raise CallError(f"got no reply: {error}") from None
    except TimeoutError:
        raise CallError(f"got no reply in {seconds:g} seconds.") from None


async def _post_with_retries(upstream: Upstream, question: wire.Question, headers: Mapping[str, str]) -> ProviderReply:
    waits = iter(BACKOFF_SECONDS)
    while (reply := await post(upstream, question, TIMEOUT_SECONDS, headers)).is_busy:
        if (wait := next(waits, None)) is None:
            break
        asked = reply.headers.get("retry-after", "")
        await asyncio.sleep(min(float(asked), LONGEST_WAIT_SECONDS) if asked.isdecimal() else wait)
    return reply


def _api_for(model: ModelSpec) -> wire.Api:
    """Of OpenAI's two APIs, Chat Completions is the one that all servers of that style have."""
    apis = backend_for(model).endpoint_apis
    return wire.Api.CHAT if not model.apis and apis[:2] == (wire.Api.RESPONSES, wire.Api.CHAT) else apis[0]


@asynccontextmanager
async def metered(upstream: Upstream, purpose: str) -> AsyncIterator[tuple[Upstream, ModelLease]]:
    """The same model behind a gateway, for calls that belong to no run. They are priced, and then forgotten."""
    async with Gateway(_Unstored()) as gateway, gateway.lease(Trace(purpose, purpose, 1, purpose), upstream) as lease:
        yield gateway.entrance(lease), lease


class _Unstored:
    async def record(self, call: Call) -> None: ...

    async def keep(self, call: Call, capture: Capture) -> None: ...
