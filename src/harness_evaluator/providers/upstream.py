"""A model's endpoint, with the key that it takes."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness_evaluator.config import ModelSpec, Provider
from harness_evaluator.config.hidden import refuse_hidden_in
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.providers import BACKENDS, backend_for
from harness_evaluator.providers.backend import Backend, SigningFailed
from harness_evaluator.providers.signer import EntryHeader, Signer, read_entry_headers, with_query_values

_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.ASCII | re.IGNORECASE)
_GATEWAY_TOKEN = re.compile(r"he-[0-9a-f]{48}")


@dataclass(frozen=True, slots=True)
class Upstream:
    model: ModelSpec
    key: str | None = field(repr=False)
    """None for a subscription, whose login file is read for each call, and for a scripted model."""
    base_url: str = field(repr=False)
    headers: tuple[EntryHeader, ...] | None = None
    """The entry's, as the machine that starts the run has read them. None to read them on this one."""

    @property
    def is_ours(self) -> bool:
        """Our gateway takes the usual API and its token as a plain key, whichever provider is behind it."""
        return bool(self.key and _GATEWAY_TOKEN.fullmatch(self.key))

    def backend(self) -> Backend:
        return Backend(self.model, self.key) if self.is_ours else backend_for(self.model, self.key)

    def signer(self) -> Signer:
        """Raises `InputError` if a header's variable is not set."""
        if self.is_ours:
            return Signer(self.backend(), self.base_url, ())
        headers = read_entry_headers(self.model) if self.headers is None else self.headers
        return Signer(self.backend(), self.base_url, headers)


def new_gateway_token() -> str:
    return f"he-{secrets.token_hex(24)}"


def base_url_of(model: ModelSpec) -> str:
    return backend_for(model).base_url


def upstream_for(model: ModelSpec) -> Upstream:
    """Read the model's key and headers, or check that its login is there. Raises `InputError`."""
    refuse_hidden_in(model)
    try:
        key, model = backend_for(model).read_key(), backend_for(model).located()
    except SigningFailed as error:
        raise InputError(str(error)) from None
    return Upstream(model, key, with_query_values(model, base_url_of(model)), read_entry_headers(model))


def parse_upstreams(settings: Iterable[str]) -> dict[Provider, str]:
    """The values of `--upstream PROVIDER=URL`."""
    names = [provider.value for provider in BACKENDS if provider is not Provider.SCRIPTED]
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
