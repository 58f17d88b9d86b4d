"""The harness and model entries of a run file."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from harness_evaluator.config.base import (
    Amount,
    Choice,
    Id,
    Spec,
    Strings,
    UserPath,
    as_list,
    at_least_one,
    fold,
    unknown,
)
from harness_evaluator.config.cloud_ids import name_for_harnesses
from harness_evaluator.config.headers import API_VERSION, VARIABLE, WITH_SECRETS, hide_query, hide_values, read_headers
from harness_evaluator.config.ignored import WithIgnoredKeys
from harness_evaluator.errors import InputError, nearest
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
    BEDROCK = "bedrock"
    VERTEX = "vertex"
    AZURE = "azure"
    SCRIPTED = "scripted"

    @classmethod
    def parse(cls, value: object) -> Self:
        """A cloud has longer names too, such as `azure_openai`, whose nearest would be the model's maker."""
        return super().parse(next((word for word in fold(str(value)).split("_") if word in CLOUD_KEYS), value))


class AuthMode(Choice):
    API_KEY = "api_key"
    CLAUDE_OAUTH = "claude_oauth"
    CODEX_CHATGPT = "codex_chatgpt"


class CostMode(Choice):
    PLATFORM = "platform"
    SUBSCRIPTION = "subscription"


class Instructions(Choice):
    """What happens to a repository's AGENTS.md and CLAUDE.md."""

    MIRROR = "mirror"
    KEEP = "keep"
    STRIP = "strip"


class ModelRole(Choice):
    IMPLEMENTATION = "implementation"
    REVIEW = "review"


LOGIN_PROVIDERS = {AuthMode.CLAUDE_OAUTH: Provider.ANTHROPIC, AuthMode.CODEX_CHATGPT: Provider.OPENAI}
CLOUD_KEYS = {
    Provider.BEDROCK: ("region",),
    Provider.VERTEX: ("region", "project", "api_version"),
    Provider.AZURE: ("api_version",),
}
"""The clouds, and the keys of a model entry that say where in each a call goes."""
API_SYNONYMS = {"anthropic": Api.MESSAGES, "chat_completions": Api.CHAT, "google": Api.GEMINI}
_MODEL_ID = re.compile(r"[A-Za-z0-9/][A-Za-z0-9._:/@+\[\]-]{0,199}")
REGION = r"[a-z][a-z0-9-]{1,40}"
PROJECT = r"[a-z0-9][a-z0-9.:-]{0,99}"
_LABEL = re.compile(r"\w(.{0,62}\S)?")


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        # The value is not repeated: it is often the key itself, pasted by mistake.
        raise ValueError("expected the name of an environment variable, such as ANTHROPIC_API_KEY.")
    return name


def _check_repository_path(typed: str) -> str:
    path = posixpath.normpath(typed.strip().replace("\\", "/"))
    if path.startswith("/") or path.split("/")[0].lower() in (".", "..", "~", ".git") or "\0" in path:
        raise ValueError(f"{typed!r} is no file or folder in the repository. Write a path from its root, as AGENTS.md.")
    if "*" in path:
        raise ValueError(f"{typed!r} is a pattern. Name each file, or their folder.")
    return path


def read_base_url(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if "${" in url.partition("?")[0] + VARIABLE.sub("", parts.query) or f"{API_VERSION}$" in url:
        raise ValueError("write the address and its api-version out. Other values of its query may be ${NAME}.")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or re.search(r"[\s#]", url):
        raise ValueError("expected an address such as http://127.0.0.1:4000, with no password.")
    try:
        _ = parts.port
    except ValueError:
        raise ValueError("the port is not a number up to 65535. Write it as in http://127.0.0.1:4000.") from None
    address = url.partition("?")[0].rstrip("/").removesuffix("/v1")  # Each request adds the /v1.
    return f"{address}?{parts.query}" if parts.query else address


def _part_of_address(pattern: str, example: str) -> BeforeValidator:
    def check(typed: object) -> str:
        text = str(typed).strip().lower()  # YAML reads 2024-10-21 as a date, and a project's number as a number.
        if not (isinstance(typed, str | int | date) and re.fullmatch(pattern, text)):
            raise ValueError(f"expected a value such as {example}, found {typed!r:.60}.")
        return text

    return BeforeValidator(check)


RepositoryPath = Annotated[str, AfterValidator(_check_repository_path)]
Variable = Annotated[str, AfterValidator(_check_variable)]
VariableValue = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class HarnessSpec(WithIgnoredKeys):
    """One harness under test. An adapter may appear under several names, to compare versions or set-ups."""

    name: Id
    adapter: Annotated[str, AfterValidator(str.lower)]
    version: Id | None = None
    models: Annotated[Strings, AfterValidator(at_least_one)] | None = None
    """The names of the only model entries that it is paired with."""
    config: dict[str, Any] = Field(default_factory=dict)
    files: dict[str, UserPath] = Field(default_factory=dict)
    """Maps a path in the sandbox (`~/...` in its home, otherwise in the repository) to a file or folder here."""
    without: Annotated[tuple[RepositoryPath, ...], BeforeValidator(as_list)] = ()
    """The repository's own files and folders that the agent does not get."""
    instructions: Instructions | None = None
    """In place of the run's."""
    env: dict[Variable, VariableValue] = Field(default_factory=dict)
    docker_image: str | None = None

    ignored_in = "harness"
    _settings_values: tuple[tuple[str, str], ...] = PrivateAttr(())

    @property
    def values_in_the_box(self) -> tuple[tuple[str, str], ...]:
        """Those that may be secrets, by name: its `env` and, once a plan has read them, those of its settings."""
        return (*self.env.items(), *self._settings_values)

    def with_settings_values(self, values: tuple[tuple[str, str], ...]) -> Self:
        """They travel with the entry, since a cluster's node does not have every entry's files."""
        harness = self.model_copy()
        harness._settings_values = values
        return harness

    @property
    def has_set_up(self) -> bool:
        return bool(self.files or self.without or self.instructions)

    def partners(self, models: Sequence["ModelSpec"]) -> list["ModelSpec"]:
        """Those of the run's model entries that it is paired with. Raises `InputError`."""
        names = [model.name for model in models]
        for name in self.models or ():
            if name not in names:
                raise InputError(f"harness {self.name}: models: no entry is named {name!r}. {nearest(name, names)}")
        return [model for model in models if model.name in (self.models or names)]


class Price(Spec):
    """Dollars per million tokens. A cache price that is left out is the input price."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class ModelSpec(WithIgnoredKeys):
    """A model, and the endpoint that serves it."""

    model_id: str | None = None
    """It comes first, as the check of `name` depends on it. Read it through `id`."""
    name: str
    """The label in results."""
    provider: Provider
    api_key_env: Variable | None = None
    base_url: Annotated[str, AfterValidator(read_base_url)] | None = None
    headers: Annotated[dict[str, str], BeforeValidator(read_headers)] = Field(default_factory=dict, repr=False)
    region: Annotated[str, _part_of_address(REGION, "us-east-1, europe-west1 or global")] | None = None
    project: Annotated[str, _part_of_address(PROJECT, "my-project-id")] | None = None
    api_version: Annotated[str, _part_of_address(r"[a-z0-9][a-z0-9-]*", "2025-04-01-preview or v1")] | None = None
    apis: tuple[Api, ...] = ()
    effort: Annotated[Id, AfterValidator(str.lower)] | None = None
    price: Price | None = None
    auth_mode: AuthMode = AuthMode.API_KEY
    credentials_path: UserPath | None = None
    cost_mode: CostMode = CostMode.PLATFORM
    role: ModelRole = ModelRole.IMPLEMENTATION

    ignored_in = "model"
    instead_of_key: ClassVar[Mapping[str, str]] = {
        "location": "Write it as `region`.",
        "deployment": "Write its name as `model_id`.",
        "endpoint": "Write it as `base_url`.",
        "profile": "Export its name as AWS_PROFILE.",
    }
    if_name_is_doubled = "To run one model twice, give each entry a name of its own, and the provider's id as model_id."

    @property
    def id(self) -> str:
        """What harnesses call the model. That is the provider's id, except on a cloud."""
        return name_for_harnesses(self.hosted_id, self.name) if self.provider in CLOUD_KEYS else self.hosted_id

    @property
    def hosted_id(self) -> str:
        """What the provider calls the model."""
        return self.model_id or self.name

    def notices(self) -> Iterator[str]:
        yield from super().notices()
        if self.provider is Provider.SCRIPTED and self.base_url:
            yield f"model {self.name}: its calls go to base_url, with no key. For a free rehearsal, remove base_url."
        for key in self._unused_cloud_keys() if self.provider in CLOUD_KEYS else ():
            yield f"model {self.name}: {key} has no effect on {self.provider}."

    def _unused_cloud_keys(self) -> list[str]:
        given = [key for key in CLOUD_KEYS[Provider.VERTEX] if getattr(self, key)]
        return [key for key in given if key not in CLOUD_KEYS.get(self.provider, ())]

    @field_validator("model_id")
    @classmethod
    def _check_id(cls, model_id: str) -> str:
        if not _MODEL_ID.fullmatch(model_id):
            raise ValueError(f"{model_id!r} is not a model's id. Use the provider's, such as claude-sonnet-5.")
        return model_id

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str, info: ValidationInfo) -> str:
        if _MODEL_ID.fullmatch(name):
            return name
        if "model_id" in info.data and not info.data["model_id"]:  # A wrong one is missing, and has its own error.
            raise ValueError(
                f"{name!r} is not a model name. Use the provider's id, such as claude-sonnet-5. "
                "In a run file, the name can be any label if the entry gives that id as model_id."
            )
        if not (_LABEL.fullmatch(name) and name.isprintable()):
            raise ValueError(f"{name!r} is not a label. Use up to 64 characters, and start with a letter or digit.")
        return name

    @field_serializer("headers", when_used="json")
    def _hide_headers(self, headers: dict[str, str], info: SerializationInfo) -> dict[str, str]:
        return headers if info.context == WITH_SECRETS else hide_values(headers)

    @field_serializer("base_url", when_used="json-unless-none")
    def _hide_query(self, url: str, info: SerializationInfo) -> str:
        return url if info.context == WITH_SECRETS else hide_query(url)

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
        if self.credentials_path and self.provider in (Provider.BEDROCK, Provider.AZURE):  # Another account would pay.
            raise ValueError(f"{self.provider} takes its credentials from the environment. Remove credentials_path.")
        return self

    @model_validator(mode="after")
    def _check_cloud_keys(self) -> Self:
        """A call that was meant to stay in a company's cloud must not go to the model's maker."""
        if self.provider not in (*CLOUD_KEYS, Provider.SCRIPTED) and (unused := self._unused_cloud_keys()):
            clouds = " or ".join(cloud for cloud, keys in CLOUD_KEYS.items() if unused[0] in keys)
            raise ValueError(f"{unused[0]} is for `provider: {clouds}`. Change the provider, or remove the key.")
        return self
