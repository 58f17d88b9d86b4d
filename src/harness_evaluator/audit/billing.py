"""What Anthropic's and OpenAI's usage APIs say that an organisation used."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

import aiohttp

from harness_evaluator.config import Provider
from harness_evaluator.errors import HarnessEvaluatorError
from harness_evaluator.gateway.client import open_session, send
from harness_evaluator.masking import Secrets
from harness_evaluator.wire import Usage
from harness_evaluator.wire.fields import Json, at, count, error_message, load, mappings, string

ADMIN_VARIABLES = {Provider.ANTHROPIC: "ANTHROPIC_ADMIN_KEY", Provider.OPENAI: "OPENAI_ADMIN_KEY"}
PATHS = {
    Provider.ANTHROPIC: ("/v1/organizations/usage_report/messages", "/v1/organizations/cost_report"),
    Provider.OPENAI: ("/v1/organization/usage/completions", "/v1/organization/costs"),
}
MINUTE, DAY = 60, 86_400
MAX_PAGES = 1000
PAGE_SECONDS = 60

Query = list[tuple[str, object]]


class BillingError(HarnessEvaluatorError):
    """A usage API could not be read."""


@dataclass(frozen=True, slots=True)
class Billed:
    usage: Usage
    """In the whole minutes that were asked for."""
    day_cost_usd: float
    """In the whole UTC days around them: neither provider reports money more finely."""


async def fetch_billed(
    provider: Provider, base_url: str, admin_key: str, span: tuple[float, float], key_ids: Sequence[str] = ()
) -> Billed:
    """`span` is in Unix seconds. Anthropic's cost report cannot be narrowed to `key_ids`."""
    anthropic = provider is Provider.ANTHROPIC
    usage_path, cost_path = PATHS[provider]
    keys: Query = [("api_key_ids[]", key_id) for key_id in key_ids]
    by_minute = [*_range(anthropic, span, MINUTE), ("bucket_width", "1m"), ("limit", 1440), *keys]
    by_day = [*_range(anthropic, span, DAY), ("bucket_width", "1d"), ("limit", 31), *([] if anthropic else keys)]
    # Anthropic's later version renames fields.
    versioned = [("x-api-key", admin_key), ("anthropic-version", "2023-06-01")]
    headers = versioned if anthropic else [("Authorization", f"Bearer {admin_key}")]
    base_url = base_url.removesuffix("/v1")
    try:
        async with open_session(PAGE_SECONDS) as session:
            used = [row async for row in _results(session, base_url, usage_path, headers, by_minute)]
            costs = [row async for row in _results(session, base_url, cost_path, headers, by_day)]
        if anthropic:
            return Billed(sum(map(_anthropic_usage, used), Usage()), sum(float(row["amount"]) for row in costs) / 100)
        return Billed(sum(map(_openai_usage, used), Usage()), sum(float(row["amount"]["value"]) for row in costs))
    except (aiohttp.ClientError, OSError, BillingError) as error:
        raise BillingError(Secrets([admin_key]).mask_text(str(error) or "It did not answer in time.")) from None
    except (KeyError, TypeError, ValueError):
        raise BillingError("Its cost report has an amount in an unknown form.") from None


def _range(anthropic: bool, span: tuple[float, float], width: int) -> Query:
    start, end = int(span[0] // width * width), int(span[1] // width * width + width)
    if not anthropic:
        return [("start_time", start), ("end_time", end)]
    first, last = (f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}" for moment in (start, end))
    return [("starting_at", first), ("ending_at", last)]


async def _results(
    session: aiohttp.ClientSession, base_url: str, path: str, headers: list[tuple[str, str]], query: Query
) -> AsyncIterator[Json]:
    page: Query = []
    for _ in range(MAX_PAGES):
        async with send(session, "GET", base_url, f"{path}?{urlencode(query + page)}", headers) as response:
            document = load(await response.read())
        if response.status != 200 or "data" not in document:
            raise BillingError(f"{path}: status {response.status}: {error_message(document) or 'no report'}")
        for bucket in mappings(document["data"]):
            for row in mappings(bucket.get("results")):
                yield row
        if not document.get("has_more"):
            return
        previous, page = page, [("page", string(document.get("next_page")))]
        if page == previous:
            break
    raise BillingError(f"{path}: its pages do not end.")


def _anthropic_usage(row: Json) -> Usage:
    short, long = (count(at(row, "cache_creation", f"ephemeral_{life}_input_tokens")) for life in ("5m", "1h"))
    fresh, read = count(row.get("uncached_input_tokens")), count(row.get("cache_read_input_tokens"))
    return Usage(fresh, count(row.get("output_tokens")), read, short + long, cache_write_long_tokens=long)


def _openai_usage(row: Json) -> Usage:
    read, written = count(row.get("input_cached_tokens")), count(row.get("input_cache_write_tokens"))
    fresh, long = count(row.get("input_tokens")) - read - written, count(row.get("input_cache_write_12h_tokens"))
    return Usage(fresh, count(row.get("output_tokens")), read, written, cache_write_long_tokens=long)
