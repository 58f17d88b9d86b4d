"""Anthropic's API, with a key or with Claude Code's login."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from harness_evaluator.providers import errors
from harness_evaluator.providers.backend import Backend, Headers, Login, ProviderRequest, Query, Subscription, UsageApi
from harness_evaluator.wire import Api, Reading, Usage
from harness_evaluator.wire.fields import Json, at, count, mapping, string

OAUTH_BETA = "oauth-2025-04-20"
US_ONLY_SURCHARGE = 1.1
"""For inference that stays in the United States. The price list lacks it."""
ERRORS: tuple[errors.Rule, ...] = (
    (errors.ANY, r"credit balance is too low|billing_error", errors.NO_CREDIT),
    (errors.ANY, r"specified (workspace )?API usage limits|enforced_spend_limit_reached", errors.SPEND_LIMIT),
    (errors.ANY, r"organization_on_hold|organization has been disabled", errors.ON_HOLD),
    ((429,), r"anthropic-ratelimit-unified-status: rejected", errors.ALLOWANCE),
    (errors.ANY, r"out of extra usage", errors.ALLOWANCE),
    (errors.BAD_REQUEST, r"(prompt|input) is too long|exceed context limit|request_too_large", errors.OVERFLOW),
    (errors.BAD_REQUEST, r'"message":"(messages|system|tools)[.:]', errors.MALFORMED),
    (errors.BAD_REQUEST, r"content blocks must (be non-empty|contain)|blocks with cache_control", errors.MALFORMED),
    (errors.BAD_REQUEST, r"`?tool_use`? ids|unexpected `?tool_use_id|could not process image", errors.MALFORMED),
)


class ClaudeSubscription(Subscription):
    url = "https://api.anthropic.com"
    apis = (Api.MESSAGES,)
    login_file = "~/.claude/.credentials.json"
    login_command = "`claude`, then /login"

    def parse_login(self, document: Json) -> Login:
        entry = mapping(document.get("claudeAiOauth"))
        expiry = entry.get("expiresAt")
        expires_at = expiry / 1000 if isinstance(expiry, int | float) else None
        return Login(string(entry.get("accessToken")), (string(entry.get("refreshToken")),), expires_at)

    def sign(self, request: ProviderRequest, login: Login) -> ProviderRequest:
        headers = [*request.headers, ("Authorization", f"Bearer {login.token}")]
        betas = [value for name, value in headers if name.lower() == "anthropic-beta"]
        if not any(OAUTH_BETA in value for value in betas):
            headers = [(name, value) for name, value in headers if name.lower() != "anthropic-beta"]
            headers.append(("anthropic-beta", ",".join([*betas, OAUTH_BETA])))
        return replace(request, headers=headers)


class AnthropicUsageApi(UsageApi):
    admin_variable = "ANTHROPIC_ADMIN_KEY"
    usage_path = "/v1/organizations/usage_report/messages"
    cost_path = "/v1/organizations/cost_report"
    filters_costs = False

    def headers(self, admin_key: str) -> Headers:
        return [("x-api-key", admin_key), ("anthropic-version", "2023-06-01")]  # The later version renames fields.

    def period(self, start: int, end: int) -> Query:
        first, last = (f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}" for moment in (start, end))
        return [("starting_at", first), ("ending_at", last)]

    def owns(self, key_id: str) -> bool:
        return key_id.startswith("apikey_")

    def usage(self, row: Json) -> Usage:
        short, long = (count(at(row, "cache_creation", f"ephemeral_{life}_input_tokens")) for life in ("5m", "1h"))
        fresh, read = count(row.get("uncached_input_tokens")), count(row.get("cache_read_input_tokens"))
        return Usage(fresh, count(row.get("output_tokens")), read, short + long, cache_write_long_tokens=long)

    def dollars(self, row: Json) -> float:
        return float(row["amount"]) / 100


class Anthropic(Backend):
    url = ClaudeSubscription.url
    apis = (Api.MESSAGES,)
    default_key_variable = "ANTHROPIC_API_KEY"
    own_models = r"claude-"
    cheapest_model = "claude-haiku-5-5"
    errors = ERRORS
    price_list = "anthropic"
    subscription = ClaudeSubscription
    usage_api = AnthropicUsageApi()

    def key_headers(self, api: Api | None, key: str) -> Headers:
        return [("x-api-key", key)] if api is Api.MESSAGES else super().key_headers(api, key)

    @staticmethod
    def surcharge(reading: Reading) -> float:
        return US_ONLY_SURCHARGE if reading.geo == "us" else 1.0

    @staticmethod
    def recognises(headers: Mapping[str, str], query: Mapping[str, str], target: str, keys: list[str]) -> bool:
        return "anthropic-version" in headers or "x-api-key" in headers or any(k.startswith("sk-ant-") for k in keys)
