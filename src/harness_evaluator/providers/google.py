"""Google's Gemini API."""

from collections.abc import Mapping

from harness_evaluator.providers import errors
from harness_evaluator.providers.backend import Backend
from harness_evaluator.wire import Api

ERRORS: tuple[errors.Rule, ...] = (
    (errors.ANY, r"API_KEY_INVALID|API key (not valid|expired|was reported as leaked)", errors.BAD_KEY),
    (errors.ANY, r"credits are depleted|BILLING_DISABLED|enable billing", errors.NO_CREDIT),
    (errors.ANY, r"spending cap", errors.SPEND_LIMIT),
    (errors.ANY, r"CONSUMER_SUSPENDED", errors.ON_HOLD),
    ((429,), r'"quotaId":"\w*PerDay', errors.ALLOWANCE),
    (errors.BAD_REQUEST, r"input token count.{0,30} exceeds", errors.OVERFLOW),
    (errors.BAD_REQUEST, r"function (call|response) (turn|parts)", errors.MALFORMED),
    (errors.BAD_REQUEST, r"contents\S* (must not be empty|is not specified)", errors.MALFORMED),
    (errors.BAD_REQUEST, r"missing a thought_signature|unable to process input image", errors.MALFORMED),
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
