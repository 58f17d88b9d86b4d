"""Google's Gemini API."""

from collections.abc import Mapping

from harness_evaluator.providers.backend import Backend
from harness_evaluator.providers.errors import (
    ALLOWANCE,
    ANY,
    BAD_KEY,
    BAD_REQUEST,
    MALFORMED,
    NO_CREDIT,
    ON_HOLD,
    OVERFLOW,
    SPEND_LIMIT,
    Rule,
)
from harness_evaluator.wire import Api

ERRORS: tuple[Rule, ...] = (
    (ANY, r"API_KEY_INVALID|API key (not valid|expired|was reported as leaked)", BAD_KEY),
    (ANY, r"credits are depleted|BILLING_DISABLED|enable billing", NO_CREDIT),
    (ANY, r"spending cap", SPEND_LIMIT),
    (ANY, r"CONSUMER_SUSPENDED", ON_HOLD),
    ((429,), r'"quotaId":"\w*PerDay', ALLOWANCE),
    (BAD_REQUEST, r"input token count.{0,30} exceeds", OVERFLOW),
    (BAD_REQUEST, r"function (call|response) (turn|parts)|contents\S* (must not be empty|is not specified)", MALFORMED),
    (BAD_REQUEST, r"missing a thought_signature|unable to process input image", MALFORMED),
)


class Google(Backend):
    url = "https://generativelanguage.googleapis.com"
    apis = (Api.GEMINI,)
    default_key_variable = "GEMINI_API_KEY"
    own_models = r"gemini-"
    cheapest_model = "gemini-3.5-flash-lite"
    errors = ERRORS

    @staticmethod
    def recognises(headers: Mapping[str, str], query: Mapping[str, str], target: str, keys: list[str]) -> bool:
        return "x-goog-api-key" in headers or "key" in query or target.startswith("/v1beta/")
