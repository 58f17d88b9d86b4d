"""OpenAI's API and the servers that copy it, and the ChatGPT backend that Codex's login calls."""

import base64

from harness_evaluator.providers import backend, errors
from harness_evaluator.providers.backend import Backend, Headers, Login, ProviderRequest, Query, Subscription, UsageApi
from harness_evaluator.wire import Api, Endpoint, Usage
from harness_evaluator.wire.fields import Json, at, count, load, mapping, string

CHATGPT_PREFIX = "/backend-api/codex"
ERRORS: tuple[errors.Rule, ...] = (
    (errors.ANY, r"_(spend|usage)_limit_exceeded|billing_hard_limit_reached", errors.SPEND_LIMIT),
    (errors.ANY, r"usage_limit_reached|usage_not_included", errors.ALLOWANCE),
    (errors.ANY, r"insufficient_quota|credit_balance_exhausted", errors.NO_CREDIT),
    (errors.ANY, r"(account|organization)_deactivated|deactivated_workspace", errors.ON_HOLD),
    (errors.ANY, r"billing_not_active|access_terminated", errors.ON_HOLD),
    (errors.ANY, r"invalid_api_key", errors.BAD_KEY),
    ((413, 429), r"request too large for .* per min", errors.ABOVE_THE_RATE),
    ((*errors.BAD_REQUEST, 500), r"context_length_exceeded|maximum context length", errors.OVERFLOW),
    (errors.BAD_REQUEST, r"reduce the length of the messages", errors.OVERFLOW),
    (errors.BAD_REQUEST, r'"param":"(input|messages|tools)[\[."]', errors.MALFORMED),
    (errors.BAD_REQUEST, r"invalid_image|invalid_function_parameters", errors.MALFORMED),
    (errors.BAD_REQUEST, r"no tool (output|call) found for|must be followed by tool messages", errors.MALFORMED),
)


class ChatGptSubscription(Subscription):
    url = "https://chatgpt.com"
    login_file = "~/.codex/auth.json"
    login_command = "`codex login`"

    @property
    def endpoint_apis(self) -> tuple[Api, ...]:
        return (Api.RESPONSES,)

    def path(self, base_url: str, endpoint: Endpoint, asked: str = "") -> str:
        return endpoint.ending if backend.has_own_prefix(base_url) else CHATGPT_PREFIX + endpoint.ending

    def parse_login(self, document: Json) -> Login:
        entry = mapping(document.get("tokens"))
        token, identity, refresh = (string(entry.get(f"{kind}_token")) for kind in ("access", "id", "refresh"))
        account = entry.get("account_id") or at(_claims(identity), "https://api.openai.com/auth", "chatgpt_account_id")
        expiry = _claims(token).get("exp")
        return Login(token, (identity, refresh), expiry if isinstance(expiry, int | float) else None, string(account))

    def sign(self, request: ProviderRequest, login: Login) -> ProviderRequest:
        account = [("chatgpt-account-id", login.account_id)] if login.account_id else []
        return request.with_headers([("Authorization", f"Bearer {login.token}"), *account])


class OpenAIUsageApi(UsageApi):
    admin_variable = "OPENAI_ADMIN_KEY"
    usage_path = "/v1/organization/usage/completions"
    cost_path = "/v1/organization/costs"
    filters_costs = True

    def headers(self, admin_key: str) -> Headers:
        return [("Authorization", f"Bearer {admin_key}")]

    def period(self, start: int, end: int) -> Query:
        return [("start_time", start), ("end_time", end)]

    def owns(self, key_id: str) -> bool:
        return not key_id.startswith("apikey_")  # That is Anthropic's prefix. OpenAI's is usually "key_".

    def usage(self, row: Json) -> Usage:
        read, written = count(row.get("input_cached_tokens")), count(row.get("input_cache_write_tokens"))
        fresh, long = count(row.get("input_tokens")) - read - written, count(row.get("input_cache_write_12h_tokens"))
        return Usage(fresh, count(row.get("output_tokens")), read, written, cache_write_long_tokens=long)

    def dollars(self, row: Json) -> float:
        return float(row["amount"]["value"])


class OpenAI(Backend):
    url = "https://api.openai.com"
    apis = (Api.RESPONSES, Api.CHAT)
    default_key_variable = "OPENAI_API_KEY"
    own_models = r"gpt-|o\d|codex-"
    cheapest_model = "gpt-6-luna"
    errors = ERRORS
    price_list = "openai"
    long_cache_write = 2.5
    subscription = ChatGptSubscription
    usage_api = OpenAIUsageApi()

    @classmethod
    def pass_through(cls, base_url: str | None, endpoint: Endpoint | None, target: str) -> tuple[str, str]:
        if target.startswith("/codex/"):
            target = "/backend-api" + target
        if not target.startswith("/backend-api/"):
            return super().pass_through(base_url, endpoint, target)
        base_url = base_url or ChatGptSubscription.url
        return base_url, target.removeprefix(CHATGPT_PREFIX) if backend.has_own_prefix(base_url) else target


def _claims(token: str) -> Json:
    try:
        return load(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return {}
