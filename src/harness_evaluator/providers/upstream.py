"""A model's endpoint, with the key that it takes."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness_evaluator.config import ModelSpec, Provider
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.providers import BACKENDS, backend_for
from harness_evaluator.providers.backend import Backend

_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.ASCII | re.IGNORECASE)
_GATEWAY_TOKEN = re.compile(r"he-[0-9a-f]{48}")


@dataclass(frozen=True, slots=True)
class Upstream:
    model: ModelSpec
    key: str | None = field(repr=False)
    """None for a subscription, whose login file is read for each call, and for a scripted model."""
    base_url: str

    def backend(self) -> Backend:
        """Our gateway takes the usual API and its token as a plain key, whichever provider is behind it."""
        if self.key and _GATEWAY_TOKEN.fullmatch(self.key):
            return Backend(self.model, self.key)
        return backend_for(self.model, self.key)


def new_gateway_token() -> str:
    return f"he-{secrets.token_hex(24)}"


def base_url_of(model: ModelSpec) -> str:
    return backend_for(model).base_url


def upstream_for(model: ModelSpec) -> Upstream:
    """Read the model's key, or check that its login is there. Raises `InputError`."""
    backend = backend_for(model)
    return Upstream(model, backend.read_key(), backend.base_url)


def parse_upstreams(settings: Iterable[str]) -> dict[Provider, str]:
    """The values of `--upstream PROVIDER=URL`."""
    names = [provider.value for provider, backend in BACKENDS.items() if backend.url]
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
