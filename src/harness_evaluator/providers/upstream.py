"""Where a model is served, and the credentials that it takes."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness_evaluator.config import AuthMode, ModelSpec, Provider
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.providers.logins import fits_a_header, read_login
from harness_evaluator.wire import Api, Endpoint

BASE_URLS = {
    Provider.ANTHROPIC: "https://api.anthropic.com",
    Provider.OPENAI: "https://api.openai.com",
    Provider.GOOGLE: "https://generativelanguage.googleapis.com",
    Provider.SCRIPTED: "",
}
CHATGPT_URL = "https://chatgpt.com"
CHATGPT_PREFIX = "/backend-api/codex"
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.ASCII | re.IGNORECASE)
_OWN_PREFIX = re.compile(rf"//.*(/v\d+(alpha|beta)?(/openai)?|{CHATGPT_PREFIX})$")


@dataclass(frozen=True, slots=True)
class Upstream:
    model: ModelSpec
    key: str | None = field(repr=False)
    """None for a subscription, whose login file is read for each call, and for a scripted model."""
    base_url: str

    def path(self, endpoint: Endpoint, asked: str = "") -> str:
        """What follows `base_url`. It is built anew, so that no prefix can steer the real key to another endpoint."""
        if has_own_prefix(self.base_url):
            return endpoint.ending
        if self.model.auth_mode is AuthMode.CODEX_CHATGPT:
            return CHATGPT_PREFIX + endpoint.ending
        chosen = (f"/{version}{endpoint.ending}" for version in ("v1", "v1alpha") if endpoint.api is Api.GEMINI)
        return next((path for path in chosen if asked.endswith(path)), usual_version(endpoint.api) + endpoint.ending)


def has_own_prefix(base_url: str) -> bool:
    """Whether it ends as `/api/v4` does, so that an endpoint follows it with no `/v1` between."""
    return bool(_OWN_PREFIX.search(base_url))


def parse_upstreams(settings: Iterable[str]) -> dict[Provider, str]:
    """The values of `--upstream PROVIDER=URL`."""
    names = [provider.value for provider, url in BASE_URLS.items() if url]
    upstreams = {}
    for setting in settings:
        name, equals, url = (part.strip() for part in setting.partition("="))
        if not equals or not _ADDRESS.fullmatch(url):
            # The value is not repeated: it may hold a password.
            raise InputError(
                "--upstream: expected PROVIDER=URL, as in openai=http://127.0.0.1:4000, with no query or password."
            )
        if name.lower() not in names:
            raise InputError(f"--upstream: unknown provider {name!r}. {nearest(name, names)}")
        upstreams[Provider(name.lower())] = url.rstrip("/")
    return upstreams


def usual_version(api: Api | None) -> str:
    return "/v1beta" if api is Api.GEMINI else "/v1"


def base_url_of(model: ModelSpec) -> str:
    return model.base_url or (CHATGPT_URL if model.auth_mode is AuthMode.CODEX_CHATGPT else BASE_URLS[model.provider])


def upstream_for(model: ModelSpec) -> Upstream:
    """Read the model's key, or check that its login is there. A login that has expired stops only its own cells."""
    if model.auth_mode is not AuthMode.API_KEY:
        read_login(model)
    if not (variable := model.key_variable):
        return Upstream(model, None, base_url_of(model))
    key = os.environ.get(variable, "").strip()
    if not key:
        keyless = " For a server that needs no key, any value will do." if model.base_url else ""
        raise InputError(
            f"model {model.name}: api_key_env: {variable} is not set. Export the key under that name.{keyless}"
        )
    if not fits_a_header(key):
        raise InputError(
            f"model {model.name}: api_key_env: {variable} holds characters that no key has. Copy it again."
        )
    return Upstream(model, key, base_url_of(model))
