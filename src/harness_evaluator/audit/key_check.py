"""Tries a key with the smallest call that there is."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from harness_evaluator import wire
from harness_evaluator.config import AuthMode, ModelSpec, Provider, RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.gateway.asking import CallError, post
from harness_evaluator.gateway.signer import Signer
from harness_evaluator.providers.errors import diagnose
from harness_evaluator.providers.upstream import upstream_for
from harness_evaluator.records import Fault

CHEAP_MODELS = (
    ModelSpec(name="claude-haiku-5-5", provider=Provider.ANTHROPIC),
    ModelSpec(name="gpt-6-luna", provider=Provider.OPENAI),
    ModelSpec(name="gemini-3.5-flash-lite", provider=Provider.GOOGLE),
)
TIMEOUT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class KeyCheck:
    credential: str
    """The variable, or the kind of login."""
    model: str
    ok: bool
    detail: str


async def check_keys(run: RunConfig | None, upstreams: Mapping[Provider, str]) -> list[KeyCheck]:
    """The run's own models, or else a cheap model for each usual key variable that is set."""
    if run:
        models = [model for model in (*run.models, run.judge) if model and model.provider is not Provider.SCRIPTED]
    elif not (models := [model for model in CHEAP_MODELS if os.environ.get(model.key_variable or "", "").strip()]):
        return [KeyCheck(model.key_variable or "", model.name, False, "Not set.") for model in CHEAP_MODELS]
    return await asyncio.gather(*(_check(model, upstreams) for model in models))


async def _check(model: ModelSpec, upstreams: Mapping[Provider, str]) -> KeyCheck:
    try:
        ok, detail = await _try(model, upstreams)
    except InputError as error:
        ok, detail = False, str(error)
    except CallError as error:
        ok, detail = False, f"The call {error}"
    return KeyCheck(model.key_variable or model.auth_mode, model.name, ok, detail)


async def _try(model: ModelSpec, upstreams: Mapping[Provider, str]) -> tuple[bool, str]:
    upstream, api = upstream_for(model), model.endpoint_apis[0]
    if model.auth_mode is not AuthMode.API_KEY:  # A subscription is for its own harness, so no call is made.
        Signer(upstream).sign([], api)
        return True, "The login has not expired."
    upstream = replace(upstream, base_url=upstreams.get(model.provider, upstream.base_url))
    reply = await post(upstream, wire.question(api, model.name, "Hi", max_tokens=1), TIMEOUT_SECONDS)
    if reply.status == 200 and not reply.problem:
        return True, "Accepted."
    said = f"status {reply.status}: {reply.problem or 'no message'}"
    diagnosis = diagnose(model.provider, reply.status, reply.headers.items(), reply.body)
    if diagnosis.fault in (Fault.KEY_REJECTED, Fault.ACCOUNT_STOPPED):
        return False, f"Rejected, with {said} {diagnosis.advice}".strip()
    # A provider checks the key first. Our own choice of model may have been retired, which is no fault of the key.
    if reply.status == 429 or (reply.status == 404 and model in CHEAP_MODELS and reply.problem):
        return True, f"Accepted, but the call got {said}"
    return False, f"The call got {said}"
