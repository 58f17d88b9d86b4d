"""The login files of Claude Code and Codex. They are only read: renewing a token here could end the user's login."""

import base64
import time
from dataclasses import dataclass, field
from pathlib import Path

from harness_evaluator.config import AuthMode, ModelSpec
from harness_evaluator.errors import InputError
from harness_evaluator.wire.fields import Json, at, load, mapping, string

DEFAULT_PATHS = {AuthMode.CLAUDE_OAUTH: "~/.claude/.credentials.json", AuthMode.CODEX_CHATGPT: "~/.codex/auth.json"}
LOGIN_COMMANDS = {AuthMode.CLAUDE_OAUTH: "`claude`, then /login", AuthMode.CODEX_CHATGPT: "`codex login`"}


@dataclass(frozen=True, slots=True)
class Login:
    token: str = field(repr=False)
    other_secrets: tuple[str, ...] = field(repr=False)
    expires_at: float | None
    account_id: str = ""

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


def login_path(model: ModelSpec) -> Path:
    return Path(model.credentials_path or DEFAULT_PATHS[model.auth_mode]).expanduser()


def how_to_renew(model: ModelSpec) -> str:
    return f"Log in again with {LOGIN_COMMANDS[model.auth_mode]}, and repeat this command: the run resumes."


def read_login(model: ModelSpec) -> Login:
    path = login_path(model)
    where = f"model {model.name}: credentials_path: {path}"
    remedy = f"Log in with {LOGIN_COMMANDS[model.auth_mode]}, or name the file that it wrote."
    try:
        document = load(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise InputError(f"{where}: {error.strerror}. {remedy}") from None
    login = _claude(document) if model.auth_mode is AuthMode.CLAUDE_OAUTH else _codex(document)
    if not (login.token and fits_a_header(login.token + login.account_id)):
        raise InputError(f"{where}: holds no {model.auth_mode} login. {remedy}")
    return login


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _claude(document: Json) -> Login:
    entry = mapping(document.get("claudeAiOauth"))
    expiry = entry.get("expiresAt")
    expires_at = expiry / 1000 if isinstance(expiry, int | float) else None
    return Login(string(entry.get("accessToken")), (string(entry.get("refreshToken")),), expires_at)


def _codex(document: Json) -> Login:
    entry = mapping(document.get("tokens"))
    token, identity, refresh = (string(entry.get(f"{kind}_token")) for kind in ("access", "id", "refresh"))
    account = entry.get("account_id") or at(_claims(identity), "https://api.openai.com/auth", "chatgpt_account_id")
    expiry = _claims(token).get("exp")
    return Login(token, (identity, refresh), expiry if isinstance(expiry, int | float) else None, string(account))


def _claims(token: str) -> Json:
    try:
        return load(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return {}
