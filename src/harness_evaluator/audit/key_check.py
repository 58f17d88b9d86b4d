"""Tries a key with the smallest call that there is."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from harness_evaluator import wire
from harness_evaluator.config import ModelSpec, Provider, RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.providers import BACKENDS, backend_for, diagnose
from harness_evaluator.providers.backend import Subscription
from harness_evaluator.providers.client import CallError, post
from harness_evaluator.providers.upstream import upstream_for
from harness_evaluator.records import Fault

TIMEOUT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class KeyCheck:
    credential: str
    """The variable, or the kind of login."""
    model: str
    ok: bool
    detail: str


async def check_keys(run: RunConfig | None, upstreams: Mapping[Provider, str]) -> list[KeyCheck]:
    """The run's judge and paired models, or else a cheap model for each usual key variable that is set."""
    if run:
        paired = {model.name: model for harness in run.harnesses for model in harness.partners(run.models)}
        models = [model for model in (*paired.values(), run.judge) if model and model.provider is not Provider.SCRIPTED]
    elif not (models := [model for model in _cheapest_models() if os.environ.get(_credential(model), "").strip()]):
        return [KeyCheck(_credential(model), model.name, False, "Not set.") for model in _cheapest_models()]
    return await asyncio.gather(*(_check(model, upstreams) for model in models))


def _cheapest_models() -> list[ModelSpec]:
    names = {provider: backend.cheapest_model for provider, backend in BACKENDS.items()}
    return [ModelSpec(name=name, provider=provider) for provider, name in names.items() if name]


def _credential(model: ModelSpec) -> str:
    return backend_for(model).key_variable or model.auth_mode


async def _check(model: ModelSpec, upstreams: Mapping[Provider, str]) -> KeyCheck:
    try:
        ok, detail = await _try(model, upstreams)
    except InputError as error:
        ok, detail = False, str(error)
    except CallError as error:
        ok, detail = False, f"The call {error}"
    return KeyCheck(_credential(model), model.name, ok, detail)


async def _try(model: ModelSpec, upstreams: Mapping[Provider, str]) -> tuple[bool, str]:
    upstream, backend = upstream_for(model), backend_for(model)
    if isinstance(backend, Subscription):  # A subscription is for its own harness, so no call is made.
        backend.current_login()
        return True, "The login has not expired."
    upstream = replace(upstream, base_url=upstreams.get(model.provider, upstream.base_url))
    question = wire.question(backend.endpoint_apis[0], model.id, "Hi", max_tokens=1)
    reply = await post(upstream, question, TIMEOUT_SECONDS)
    if reply.status == 200 and not reply.problem:
        return True, "Accepted."
    said = f"status {reply.status}: {reply.problem or 'no message'}"
    diagnosis = diagnose(model.provider, reply.status, reply.headers.items(), reply.body)
    if diagnosis.fault in (Fault.KEY_REJECTED, Fault.ACCOUNT_STOPPED):
        return False, f"Rejected, with {said} {diagnosis.advice}".strip()
    # A provider checks the key first. Our own choice of model may have been retired, which is no fault of the key.
    if reply.status == 429 or (reply.status == 404 and model in _cheapest_models() and reply.problem):
        return True, f"Accepted, but the call got {said}"
    return False, f"The call got {said}"
