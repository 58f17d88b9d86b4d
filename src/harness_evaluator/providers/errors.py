"""What a provider's error means. It is read from the wire, never from a harness's console."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from harness_evaluator.records import Fault
from harness_evaluator.wire.fields import Json, at, error_message, mapping, string
from harness_evaluator.wire.sse import events

LONGEST_PASSING_SECONDS = 3600
"""If a reply asks for a longer wait, an allowance is used up. It is no rate limit."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    fault: Fault
    advice: str = ""
    lacks_model: bool = False
    """The account cannot call this model. It may well call others."""


PASSING = Diagnosis(Fault.PASSING)
BAD_KEY = Diagnosis(Fault.KEY_REJECTED)
NO_CREDIT = Diagnosis(Fault.ACCOUNT_STOPPED, "Add credit to the account.")
SPEND_LIMIT = Diagnosis(Fault.ACCOUNT_STOPPED, "Raise that limit on spend, or wait until it resets.")
ALLOWANCE = Diagnosis(Fault.ACCOUNT_STOPPED, "The plan's allowance is used up. Wait until it resets, or change plan.")
ON_HOLD = Diagnosis(Fault.ACCOUNT_STOPPED, "The account is not active. See the provider's console, or ask its support.")
QUOTA = Diagnosis(Fault.PASSING, "If this lasts, have the model's quota raised, or lower parallel_runs.")
DAILY_QUOTA = Diagnosis(Fault.ACCOUNT_STOPPED, "The quota is used up. Wait until it resets, or have it raised.")
OVERFLOW = Diagnosis(Fault.CONTEXT_OVERFLOW)
MALFORMED = Diagnosis(Fault.MALFORMED)
ABOVE_THE_RATE = Diagnosis(Fault.UNKNOWN, "One request is larger than the account's rate limit. Have that raised.")
UNKNOWN = Diagnosis(Fault.UNKNOWN)

ANY = range(300, 600)
BAD_REQUEST = (400, 413, 422)
"""Only these statuses can be the agent's fault. A 429 may also say "too many tokens", and is not."""

Rule = tuple[Iterable[int], str, Diagnosis]
"""The statuses, what to search for in the error's JSON and the reply's headers, and what that means."""

PROXIES_AND_OTHERS: tuple[Rule, ...] = (
    (ANY, r"budget_exceeded|budget has been exceeded|ExceededBudget|key limit exceeded", SPEND_LIMIT),
    (ANY, r"insufficient (credits|balance)", NO_CREDIT),
    ((429,), r"free-models-per-day", ALLOWANCE),
    ((*BAD_REQUEST, 500), r"exceeds?( the)?( available| model's)? context (window|size|limit|length)", OVERFLOW),
    ((*BAD_REQUEST, 500), r"ContextWindowExceeded|maximum prompt length|(prompt|input) is too long", OVERFLOW),
    (BAD_REQUEST, r"tool_use_failed", MALFORMED),
)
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


def classify(rules: Iterable[Rule], status: int | None, headers: Iterable[tuple[str, str]], reply: bytes) -> Diagnosis:
    """For a call that failed: with an error status, with an error inside its stream, or with no whole reply."""
    error, named = _error_in(reply), {name.lower(): value for name, value in headers}
    if not status or status < 300:
        if not error:
            return PASSING
        status = _status_of(error)
    body = msgspec.json.encode(error).decode() if error else reply[:4000].decode(errors="replace")
    text = "\n".join([body, *(f"{name}: {value}" for name, value in named.items())])
    for statuses, pattern, diagnosis in (*rules, *PROXIES_AND_OTHERS):
        if status in statuses and re.search(pattern, text, re.IGNORECASE):
            return diagnosis
    wait = named.get("retry-after", "")
    if status == 429 and wait.isdecimal() and float(wait) > LONGEST_PASSING_SECONDS:
        return ALLOWANCE
    return PASSING if status >= 500 else BY_STATUS.get(status, UNKNOWN)


def _error_in(reply: bytes) -> Json:
    """The last error in the reply, without the output or the request's settings that may come with it."""
    for event in reversed(events(reply)):
        document = mapping(event.get("response", event))
        if error_message(document):
            return mapping(document.get("error")) or document
    return {}


def _status_of(error: Json) -> int:
    """The status that an error inside a stream would have had outside it."""
    for number in map(error.get, ("code", "status_code", "status")):
        if isinstance(number, int) and number in ANY:
            return number
    kinds = (string(at(error, key)) for key in ("code", "type"))
    return next((STATUS_IN_A_STREAM[kind] for kind in kinds if kind in STATUS_IN_A_STREAM), 500)
