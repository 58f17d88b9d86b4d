"""What the clouds share. A harness speaks its usual API and names the model as its maker does; the cloud's module
gives the call its address, its body and last its signature."""

import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import ClassVar
from urllib.parse import unquote, urlsplit

import msgspec

from harness_evaluator import wire
from harness_evaluator.config.cloud_ids import makers_name
from harness_evaluator.errors import InputError
from harness_evaluator.installation import how_to_add
from harness_evaluator.providers.anthropic import Anthropic
from harness_evaluator.providers.backend import Backend, Headers, ProviderRequest, Unaddressable, header_in
from harness_evaluator.providers.conversion import Converter, WholeReply, as_error
from harness_evaluator.providers.google import Google
from harness_evaluator.providers.openai import OpenAI
from harness_evaluator.wire import Api, Endpoint
from harness_evaluator.wire.fields import Json, load, string

ON_EACH_NODE = "With Ray, each node needs its own."

_PASSED_HEADER = re.compile(
    r"user-agent|anthropic-(version|beta)|openai-beta|originator|(session|conversation|thread)[-_]id|x-codex-[\w-]+",
    re.IGNORECASE,
)
"""Any other may choose an account, a deployment, a guardrail or a price."""
_PASSED_PARAMETER = re.compile(r"alt=sse|stream=true|starting_after=\d+")
_PROVIDER_PREFIX = re.compile(r"^(anthropic|(amazon-)?bedrock(/converse|/invoke)?|vertex_ai)/")
"""Other tools' settings have these before an id."""
_SIDE_MODEL = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)


@dataclass(frozen=True, slots=True)
class CloudCall:
    """What a harness asked for."""

    endpoint: Endpoint
    model: str
    """The cloud's id for it."""
    stream: bool
    headers: Headers
    document: Json


@dataclass(frozen=True, slots=True)
class Addressed:
    """The same call, as the cloud takes it."""

    path: str
    headers: Headers
    document: Json


class Cloud(Backend, ABC):
    title: ClassVar[str]
    listed_url: ClassVar[str]
    """An address by which the price list knows this cloud."""
    own_paths: ClassVar[str]
    """For the standalone gateway: a pattern for the start of the paths that this cloud's own SDKs call."""

    @abstractmethod
    def cloud_id(self, name: str) -> str:
        """The cloud's id for a model that is named as its maker does, such as that of a side call."""

    @abstractmethod
    def address(self, call: CloudCall) -> Addressed: ...

    @abstractmethod
    async def sign(self, request: ProviderRequest) -> ProviderRequest: ...

    @property
    def native_apis(self) -> tuple[Api, ...]:
        return self.maker.apis if self.maker else self.served_apis

    @property
    def endpoint_apis(self) -> tuple[Api, ...]:
        return self.model.apis or self.served_apis

    @property
    def served_apis(self) -> tuple[Api, ...]:
        """Those in which the cloud serves this model."""
        return self.maker.apis if self.maker else (Api.CHAT,)

    @property
    def maker(self) -> type[Backend] | None:
        makers = (Anthropic, OpenAI, Google)
        return next((maker for maker in makers if re.match(maker.own_models or "", self.model.id)), None)

    @property
    def hosted_id(self) -> str:
        """The cloud's id for the entry's model."""
        typed = _PROVIDER_PREFIX.sub("", without_option(self.model.hosted_id))
        return self.cloud_id(typed) if typed == without_option(self.model.id) else typed

    @property
    def host(self) -> str:
        """That of the entry's `base_url`."""
        return urlsplit(self.model.base_url or "").hostname or ""

    @property
    def wanted_betas(self) -> str:
        return header_in(list(self.model.headers.items()), "anthropic-beta")

    def differences(self, api: Api | None) -> list[str]:
        if api is not Api.MESSAGES:
            return []
        return [f"The gateway leaves out the betas and request members that {self.title} is not known to take."]

    def listed_as(self, name: str) -> str:
        """The name under which the price list has a model of this cloud's."""
        return name

    def premium(self, name: str) -> float:
        """The factor by which a model's tokens cost more here than the list says."""
        return 1.0

    def vet(self, request: ProviderRequest) -> ProviderRequest:
        """Without the headers and parameters that a harness may not choose here."""
        path, _, query = request.target.partition("?")
        target = with_query(path, *filter(_PASSED_PARAMETER.fullmatch, query.split("&")))
        # A cloud that signs headers takes only ASCII in them.
        passed = [pair for pair in request.headers if _PASSED_HEADER.fullmatch(pair[0]) and pair[1].isascii()]
        return replace(request, target=target, headers=[*passed, ("Content-Type", "application/json")])

    async def prepare(self, request: ProviderRequest) -> ProviderRequest:
        call = self._read(request)
        addressed, parameters = self.address(call), request.target.partition("?")[2].split("&")
        request = replace(
            request,
            base_url=self.root_of(request.base_url),
            target=with_query(addressed.path, *self.query(call.endpoint.api, parameters)),
            headers=addressed.headers,
            body=b"" if call.endpoint.retrieves else msgspec.json.encode(addressed.document),
            converter=partial(self.converter, call.endpoint),
        )
        return await self.sign(request)

    def root_of(self, base_url: str) -> str:
        """Without what a console shows after the address, and each call adds again."""
        return base_url

    def query(self, api: Api, parameters: list[str]) -> list[str]:
        """The `name=value` pairs that are sent."""
        return parameters

    @classmethod
    def converter(cls, endpoint: Endpoint, status: int, headers: Headers) -> Converter | None:
        """What turns the reply into one that the harness understands. None if it is one already."""
        return WholeReply(partial(as_error, endpoint.api, status, "")) if status >= 400 else None

    @classmethod
    def own_endpoint(cls, method: str, path: str) -> Endpoint | None:
        """For the standalone gateway: the inference endpoint at one of `own_paths`."""
        return wire.endpoint(method, path)

    def missing(self, key: str, remedy: str) -> InputError:
        return InputError(f"model {self.model.name}: {key}: {remedy}")

    def _read(self, request: ProviderRequest) -> CloudCall:
        endpoint, document = wire.endpoint(request.method, request.target), load(request.body)
        if not endpoint or not (document or endpoint.retrieves):
            raise Unaddressable("The request is not a JSON object.")
        asked = string(document.pop("model", None))
        model = self._id_for(unquote(endpoint.model or "") or asked or self.model.id)
        return CloudCall(endpoint, model, endpoint.stream or document.get("stream") is True, request.headers, document)

    def _id_for(self, asked: str) -> str:
        """Only the entry chooses a geography, an account or a deployment's path. A harness gives a bare name."""
        asked, own = without_option(asked), without_option(self.model.id)
        name = makers_name(asked)
        if asked == self.hosted_id or own.lower() in (asked.lower(), name.lower()):
            return self.hosted_id
        if not _SIDE_MODEL.fullmatch(name):
            raise Unaddressable("The request's model is not a model's name.")
        return self.cloud_id(name)


def without_option(model: str) -> str:
    """Claude Code's `[1m]` is no part of an id."""
    return model.partition("[")[0]


def with_query(path: str, *parameters: str) -> str:
    query = "&".join(filter(None, parameters))
    return f"{path}?{query}" if query else path


def first_set(*variables: str) -> str | None:
    """The name of the first that has a value."""
    return next((variable for variable in variables if os.environ.get(variable, "").strip()), None)


def setting(*variables: str) -> str | None:
    """The value of the first that has one."""
    return os.environ[variable].strip() if (variable := first_set(*variables)) else None


def environment(*prefixes: str) -> tuple[tuple[str, str], ...]:
    """The variables that steer a library, as the key to a cache of what it found."""
    return tuple(sorted(item for item in os.environ.items() if item[0].startswith(prefixes)))


def require_extra(library: str, provider: str, where: str) -> None:
    """Each cloud that needs a library has an extra of its own name."""
    try:
        import_module(library)
    except ImportError:
        raise InputError(f"{where}: {provider} needs the `{provider}` extra. {how_to_add(provider)}") from None
