"""The harness and model entries of a run file."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from harness_evaluator.config.base import Amount, Choice, Id, Spec, UserPath, fold, unknown
from harness_evaluator.config.ignored import WithIgnoredKeys
from harness_evaluator.wire import Api


class ObservabilityTier(Choice):
    FULL = "full"
    PARTIAL = "partial"
    MINIMAL = "minimal"


class Provider(Choice):
    """Each has its `Backend` in `providers.BACKENDS`."""

    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    GOOGLE = "google"
    SCRIPTED = "scripted"


class AuthMode(Choice):
    API_KEY = "api_key"
    CLAUDE_OAUTH = "claude_oauth"
    CODEX_CHATGPT = "codex_chatgpt"


class CostMode(Choice):
    PLATFORM = "platform"
    SUBSCRIPTION = "subscription"


class ModelRole(Choice):
    IMPLEMENTATION = "implementation"
    REVIEW = "review"


LOGIN_PROVIDERS = {AuthMode.CLAUDE_OAUTH: Provider.ANTHROPIC, AuthMode.CODEX_CHATGPT: Provider.OPENAI}
API_SYNONYMS = {"anthropic": Api.MESSAGES, "chat_completions": Api.CHAT, "google": Api.GEMINI}


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        # The value is not repeated: it is often the key itself, pasted by mistake.
        raise ValueError("expected the name of an environment variable, such as ANTHROPIC_API_KEY.")
    return name


Variable = Annotated[str, AfterValidator(_check_variable)]
VariableValue = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class HarnessSpec(WithIgnoredKeys):
    """One harness under test. An adapter may appear under several names, to compare versions or set-ups."""

    name: Id
    adapter: Annotated[str, AfterValidator(str.lower)]
    version: Id | None = None
    config: dict[str, Any] = Field(default_factory=dict)
    files: dict[str, UserPath] = Field(default_factory=dict)
    """Maps a path in the sandbox (`~/...` in its home, otherwise in the repository) to a file or folder here."""
    env: dict[Variable, VariableValue] = Field(default_factory=dict)
    docker_image: str | None = None

    ignored_in = "harness"


class Price(Spec):
    """Dollars per million tokens. A cache price that is left out is the input price."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class ModelSpec(WithIgnoredKeys):
    """A model, and the endpoint that serves it."""

    name: str
    provider: Provider
    api_key_env: Variable | None = None
    base_url: str | None = None
    apis: tuple[Api, ...] = ()
    effort: Annotated[Id, AfterValidator(str.lower)] | None = None
    price: Price | None = None
    auth_mode: AuthMode = AuthMode.API_KEY
    credentials_path: UserPath | None = None
    cost_mode: CostMode = CostMode.PLATFORM
    role: ModelRole = ModelRole.IMPLEMENTATION

    ignored_in = "model"

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9/][A-Za-z0-9._:/@+\[\]-]{0,199}", name):
            raise ValueError(f"{name!r} is not a model name. Use the provider's id, such as claude-sonnet-5.")
        return name

    @field_validator("base_url")
    @classmethod
    def _check_base_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
            raise ValueError("expected an address such as http://127.0.0.1:4000, with no query and no password.")
        try:
            _ = parts.port
        except ValueError:
            raise ValueError("the port is not a number up to 65535. Write it as in http://127.0.0.1:4000.") from None
        return url.rstrip("/").removesuffix("/v1")  # providers document it with /v1, which each request adds

    @field_validator("apis", mode="before")
    @classmethod
    def _read_apis(cls, names: Any) -> list[Api]:
        known = {api.value: api for api in Api} | API_SYNONYMS
        words = [fold(str(name)) for name in (names if isinstance(names, list | tuple) else [names])]
        words = [word.removeprefix("openai_").removeprefix("anthropic_") for word in words]
        return [known.get(word) or unknown("API", word, [api.value for api in Api]) for word in words]

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if LOGIN_PROVIDERS.get(self.auth_mode, self.provider) is not self.provider:
            raise ValueError(f"auth_mode {self.auth_mode} needs `provider: {LOGIN_PROVIDERS[self.auth_mode]}`.")
        return self
