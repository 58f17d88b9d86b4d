"""Dollars per token, from a run file or from the list that genai-prices bundles."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness_evaluator.config import Price
from harness_evaluator.providers import BACKENDS
from harness_evaluator.providers.backend import Backend
from harness_evaluator.wire import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

GIVEN = "run file"


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars per million tokens, or per thousand searches or requests."""

    source: str
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_long: float
    reasoning: float
    searches: float = 0.0
    requests: float = 0.0
    seller: type[Backend] = Backend
    """The provider whose list these rates are from."""

    def prompt_cost(self, usage: Usage) -> float:
        long = usage.cache_write_long_tokens
        writes = (usage.cache_write_tokens - long) * self.cache_write + long * self.cache_write_long
        tokens = usage.input_tokens * self.input + usage.cache_read_tokens * self.cache_read + writes
        return tokens / 1e6 + self.requests / 1e3

    def output_cost(self, usage: Usage) -> float:
        reasoning = usage.reasoning_tokens
        return ((usage.output_tokens - reasoning) * self.output + reasoning * self.reasoning) / 1e6


def given_rates(price: Price) -> Rates:
    read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    return Rates(GIVEN, price.input, price.output, read, write, write, price.output)


@dataclass(frozen=True, slots=True, eq=False)
class PriceListing:
    """A model in the list."""

    provider: str
    model: "ModelInfo"

    def rates(self, when: float, prompt_tokens: int, tier: str | None = None, speed: str | None = None) -> Rates:
        steps = _steps(self, int(when // 60), tier, speed)
        return next(rates for above, rates in steps if prompt_tokens > above)


@lru_cache(maxsize=256)
def _steps(listing: PriceListing, minute: int, tier: str | None, speed: str | None) -> list[tuple[int, Rates]]:
    """The rates above each size of prompt, largest first. The library's own arithmetic would slow every call."""
    context = {name: value for name, value in (("service_tier", tier), ("speed", speed)) if value}
    listed = vars(listing.model.get_prices(datetime.fromtimestamp(minute * 60, UTC), context))
    starts = {step.start for price in listed.values() for step in getattr(price, "tiers", ())}
    return [(above, _rates(listing, listed, above + 1)) for above in sorted(starts | {-1}, reverse=True)]


def _rates(listing: PriceListing, listed: dict[str, Any], prompt_tokens: int) -> Rates:
    def rate(key: str, otherwise: float = 0.0) -> float:
        if (price := listed.get(key)) is None:
            return otherwise
        reached = [step.price for step in getattr(price, "tiers", ()) if prompt_tokens > step.start]
        return float(reached[-1] if reached else getattr(price, "base", price))

    fresh, output = rate("input_mtok"), rate("output_mtok")
    write = rate("cache_write_mtok", fresh)
    seller = seller_of(listing.provider)
    long = fresh * seller.long_cache_write if seller.long_cache_write and write > fresh else write
    return Rates(
        f"{listing.provider}/{listing.model.id}",
        fresh,
        output,
        rate("cache_read_mtok", fresh),
        write,
        rate("cache_write_1h_mtok", long),
        rate("output_reasoning_mtok", output),
        rate("web_searches_kcount"),
        rate("requests_kcount"),
        seller,
    )


def seller_of(price_list: str) -> type[Backend]:
    return next((backend for backend in BACKENDS.values() if backend.price_list == price_list), Backend)


def plain_name(model: str) -> str:
    """Without what harnesses add or drop, as in `anthropic/claude-sonnet-5[1m]`."""
    return model.rpartition("/")[2].partition("[")[0].lower()


@lru_cache(maxsize=1024)
def find_listing(model: str, base_url: str) -> PriceListing | None:
    """The model's price at that endpoint, or else its maker's price."""
    from genai_prices.data_snapshot import get_snapshot  # It takes a third of a second to load.

    for name, url in ((model, base_url), (plain_name(model), base_url), (plain_name(model), None)):
        try:
            provider, found = get_snapshot().find_provider_model(name, None, None, url)
        except LookupError:
            continue
        return PriceListing(provider.id, found)
    return None
