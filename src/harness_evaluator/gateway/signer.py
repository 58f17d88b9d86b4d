"""Puts the real key, or the user's login, on a request."""

from contextlib import suppress

from harness_evaluator.config import AuthMode, Provider
from harness_evaluator.errors import InputError
from harness_evaluator.gateway.account import end_to_end
from harness_evaluator.gateway.credentials import ACCOUNT_HEADERS, KEY_HEADERS, Headers
from harness_evaluator.gateway.health import Stop
from harness_evaluator.providers.logins import Login, how_to_renew, login_path, read_login
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import StopReason
from harness_evaluator.wire import Api

OAUTH_BETA = "oauth-2025-04-20"


class Signer:
    def __init__(self, upstream: Upstream) -> None:
        self._model, self._key = upstream.model, upstream.key
        self._login: Login | None = None

    def sign(self, headers: Headers, api: Api) -> tuple[Headers, list[str]]:
        """The headers to send, and the secrets behind them. Raises `InputError` if the login is gone or has expired."""
        headers = end_to_end(headers, KEY_HEADERS + ACCOUNT_HEADERS)
        if self._model.auth_mode is AuthMode.API_KEY:
            return ([*headers, *self._key_headers(api)], [self._key]) if self._key else (headers, [])
        login = self._current_login()
        headers.append(("Authorization", f"Bearer {login.token}"))
        if self._model.auth_mode is AuthMode.CLAUDE_OAUTH:
            headers = _with_oauth_beta(headers)
        elif login.account_id:
            headers.append(("chatgpt-account-id", login.account_id))
        return headers, [login.token, *login.other_secrets]

    def rejected(self, status: int | None, said: str) -> Stop | None:
        """What it means that the provider turned these credentials down. None if they have been renewed since."""
        if self._login and status == 401:
            with suppress(InputError):
                if read_login(self._model).token != self._login.token:
                    return None
            return StopReason.LOGIN_EXPIRED, f"{said} {how_to_renew(self._model)}"
        variable = self._model.key_variable
        return StopReason.KEY_REJECTED, f"{said} Check the key in {variable}." if variable else said

    def _key_headers(self, api: Api) -> Headers:
        key, bearer = self._key or "", [("Authorization", f"Bearer {self._key}")]
        if api is Api.GEMINI:
            return [("x-goog-api-key", key)]
        if api is not Api.MESSAGES:
            return bearer
        # Other servers that speak this API differ in which of the two they read.
        return [("x-api-key", key), *([] if self._model.provider is Provider.ANTHROPIC else bearer)]

    def _current_login(self) -> Login:
        try:
            self._login = read_login(self._model)
        except InputError:  # A CLI that is renewing its login may have written half of the file.
            if not self._login:
                raise
        if self._login.expired:
            raise InputError(f"The login in {login_path(self._model)} has expired. {how_to_renew(self._model)}")
        return self._login


def _with_oauth_beta(headers: Headers) -> Headers:
    betas = [value for name, value in headers if name.lower() == "anthropic-beta"]
    if any(OAUTH_BETA in value for value in betas):
        return headers
    return [*end_to_end(headers, ("anthropic-beta",)), ("anthropic-beta", ",".join([*betas, OAUTH_BETA]))]
