"""What a provider's error means. It is read from the wire, never from a harness's console."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import orjson

from harness_evaluator.config import Provider
from harness_evaluator.records import Fault
from harness_evaluator.wire.fields import Json, at, count, error_message, mapping, string
from harness_evaluator.wire.framing import events

LONGEST_PASSING_SECONDS = 3600
"""A reply that asks for a longer wait speaks of an allowance, and not of a rate."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    fault: Fault
    advice: str = ""


PASSING = Diagnosis(Fault.PASSING)
BAD_KEY = Diagnosis(Fault.KEY_REJECTED)
NO_CREDIT = Diagnosis(Fault.ACCOUNT_STOPPED, "Add credit to the account.")
SPEND_LIMIT = Diagnosis(Fault.ACCOUNT_STOPPED, "Raise that limit on spend, or wait until it resets.")
ALLOWANCE = Diagnosis(Fault.ACCOUNT_STOPPED, "The plan's allowance is used up. Wait until it resets, or change plan.")
ON_HOLD = Diagnosis(Fault.ACCOUNT_STOPPED, "The account is not active. See the provider's console, or ask its support.")
OVERFLOW = Diagnosis(Fault.CONTEXT_OVERFLOW)
MALFORMED = Diagnosis(Fault.MALFORMED)
ABOVE_THE_RATE = Diagnosis(Fault.UNKNOWN, "One request is larger than the account's rate limit. Have that raised.")
UNKNOWN = Diagnosis(Fault.UNKNOWN)

ANY = range(300, 600)
BAD_REQUEST = (400, 413, 422)
"""Only these can be the agent's. A rate limit speaks of too many tokens as well."""

Row = tuple[Iterable[int], str, Diagnosis]
"""The statuses, what to search for in the error's JSON and the reply's headers, and what that means."""

ANTHROPIC: tuple[Row, ...] = (
    (ANY, r"credit balance is too low|billing_error", NO_CREDIT),
    (ANY, r"specified (workspace )?API usage limits|enforced_spend_limit_reached", SPEND_LIMIT),
    (ANY, r"organization_on_hold|organization has been disabled", ON_HOLD),
    ((429,), r"anthropic-ratelimit-unified-status: rejected", ALLOWANCE),
    (ANY, r"out of extra usage", ALLOWANCE),
    (BAD_REQUEST, r"(prompt|input) is too long|exceed context limit|request_too_large", OVERFLOW),
    (BAD_REQUEST, r'"message":"(messages|system|tools)[.:]', MALFORMED),
    (BAD_REQUEST, r"content blocks must (be non-empty|contain)|blocks with cache_control", MALFORMED),
    (BAD_REQUEST, r"`?tool_use`? ids|unexpected `?tool_use_id|could not process image", MALFORMED),
)
OPENAI: tuple[Row, ...] = (
    (ANY, r"_(spend|usage)_limit_exceeded|billing_hard_limit_reached", SPEND_LIMIT),
    (ANY, r"usage_limit_reached|usage_not_included", ALLOWANCE),
    (ANY, r"insufficient_quota|credit_balance_exhausted", NO_CREDIT),
    (ANY, r"(account|organization)_deactivated|deactivated_workspace|billing_not_active|access_terminated", ON_HOLD),
    (ANY, r"invalid_api_key", BAD_KEY),
    ((413, 429), r"request too large for .* per min", ABOVE_THE_RATE),
    ((*BAD_REQUEST, 500), r"context_length_exceeded|maximum context length", OVERFLOW),
    (BAD_REQUEST, r"reduce the length of the messages", OVERFLOW),
    (BAD_REQUEST, r'"param":"(input|messages|tools)[\[."]|invalid_image|invalid_function_parameters', MALFORMED),
    (BAD_REQUEST, r"no tool (output|call) found for|must be followed by tool messages", MALFORMED),
)
GOOGLE: tuple[Row, ...] = (
    (ANY, r"API_KEY_INVALID|API key (not valid|expired|was reported as leaked)", BAD_KEY),
    (ANY, r"credits are depleted|BILLING_DISABLED|enable billing", NO_CREDIT),
    (ANY, r"spending cap", SPEND_LIMIT),
    (ANY, r"CONSUMER_SUSPENDED", ON_HOLD),
    ((429,), r'"quotaId":"\w*PerDay', ALLOWANCE),
    (BAD_REQUEST, r"input token count.{0,30} exceeds", OVERFLOW),
    (BAD_REQUEST, r"function (call|response) (turn|parts)|contents\S* (must not be empty|is not specified)", MALFORMED),
    (BAD_REQUEST, r"missing a thought_signature|unable to process input image", MALFORMED),
)
PROXIES_AND_OTHERS: tuple[Row, ...] = (
    (ANY, r"budget_exceeded|budget has been exceeded|ExceededBudget|key limit exceeded", SPEND_LIMIT),
    (ANY, r"insufficient (credits|balance)", NO_CREDIT),
    ((429,), r"free-models-per-day", ALLOWANCE),
    ((*BAD_REQUEST, 500), r"exceeds?( the)?( available| model's)? context (window|size|limit|length)", OVERFLOW),
    ((*BAD_REQUEST, 500), r"ContextWindowExceeded|maximum prompt length|(prompt|input) is too long", OVERFLOW),
    (BAD_REQUEST, r"tool_use_failed", MALFORMED),
)
TABLES = {Provider.ANTHROPIC: ANTHROPIC, Provider.OPENAI: OPENAI, Provider.GOOGLE: GOOGLE}
BY_STATUS = {401: BAD_KEY, 402: NO_CREDIT, 408: PASSING, 409: PASSING, 413: OVERFLOW, 429: PASSING, 499: PASSING}
STATUS_IN_A_STREAM = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def diagnose(provider: str, status: int | None, headers: Iterable[tuple[str, str]], reply: bytes) -> Diagnosis:
    """For a call that failed: with an error status, with an error inside its stream, or with no whole reply."""
    error, named = _error_in(reply), {name.lower(): value for name, value in headers}
    if not status or status < 300:
        if not error:
            return PASSING
        status = _status_of(error)
    body = orjson.dumps(error).decode() if error else reply[:4000].decode(errors="replace")
    text = "\n".join([body, *(f"{name}: {value}" for name, value in named.items())])
    for statuses, pattern, diagnosis in _rows(provider):
        if status in statuses and re.search(pattern, text, re.IGNORECASE):
            return diagnosis
    wait = named.get("retry-after", "")
    if status == 429 and wait.isdecimal() and float(wait) > LONGEST_PASSING_SECONDS:
        return ALLOWANCE
    return PASSING if status >= 500 else BY_STATUS.get(status, UNKNOWN)


def _rows(provider: str) -> list[Row]:
    """Its own table first. The others follow, as a proxy passes on the errors of whichever provider is behind it."""
    tables = sorted(TABLES, key=lambda name: name != provider)
    return [*(row for name in tables for row in TABLES[name]), *PROXIES_AND_OTHERS]


def _error_in(reply: bytes) -> Json:
    """The last error in the reply, without the output or the request's settings that may come with it."""
    for event in reversed(events(reply)):
        document = mapping(event.get("response", event))
        if error_message(document):
            return mapping(document.get("error")) or document
    return {}


def _status_of(error: Json) -> int:
    """The status that an error inside a stream would have had outside it."""
    for number in (count(error.get(key)) for key in ("code", "status_code", "status")):
        if number in ANY:
            return number
    kinds = (string(at(error, key)) for key in ("code", "type"))
    return next((STATUS_IN_A_STREAM[kind] for kind in kinds if kind in STATUS_IN_A_STREAM), 500)
