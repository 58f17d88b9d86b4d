"""What a call cost, and the most that it could cost."""

import time
from dataclasses import dataclass

from harness_evaluator.config import CostMode, ModelSpec
from harness_evaluator.errors import InputError
from harness_evaluator.providers.rates import GIVEN, Rates, find_listing, given_rates, plain_name
from harness_evaluator.providers.upstream import base_url_of
from harness_evaluator.wire import Reading, RequestFacts, Usage

MOST_OUTPUT_TOKENS = 128_000
"""For a request that sets no limit."""
MOST_PROMPT_TOKENS = 2**20
ADDED_TOKENS = 1000
"""Providers add instructions of their own, as on how to call tools."""
UNSEEN_TOKENS = 200_000
"""For a prompt that is not all in the request: stored history, or what a hosted tool fetches."""
FASTEST_OUTPUT = 200
"""Tokens a second."""


@dataclass(frozen=True, slots=True)
class Cost:
    usd: float
    source: str
    output_usd: float | None = None
    cache_read_usd: float | None = None
    cold_premium_usd: float = 0.0
    """How much more it would have cost with nothing in the provider's cache."""


@dataclass(frozen=True, slots=True)
class Prices:
    """The prices at one endpoint. `entry` is the run file's model, if the call belongs to a run."""

    base_url: str
    entry: ModelSpec | None = None

    def is_entry(self, model: str | None) -> bool:
        return bool(self.entry and model and plain_name(model) == plain_name(self.entry.name))

    def cost(self, reading: Reading, asked: str | None, when: float) -> Cost | None:
        """None if the usage or any of its prices is unknown."""
        listed = self._sum(reading, [self._priced_name(part.model, reading, asked) for part in reading.parts], when)
        reported = reading.reported_cost_usd
        if reported is None or (listed and listed.source == GIVEN):
            return listed
        if not listed or not listed.usd:
            return Cost(reported, "provider")
        shares = (listed.output_usd, listed.cache_read_usd, listed.cold_premium_usd)
        return Cost(reported, "provider", *((usd or 0.0) * reported / listed.usd for usd in shares))

    def estimate(self, reading: Reading, when: float) -> float:
        """What a side call with no price draws from the budget: the same tokens at the entry's price."""
        cost = self.entry and self._sum(reading, [self.entry.name] * len(reading.parts), when)
        return cost.usd if cost else 0.0

    def worst_case(self, facts: RequestFacts, request_bytes: int) -> float:
        """Counts each byte as a token at the highest input rate, plus all the output that the request allows."""
        unseen = UNSEEN_TOKENS if facts.refers_back or facts.hosted_tools else 0
        prompt = min(request_bytes + ADDED_TOKENS + unseen, MOST_PROMPT_TOKENS)
        if not (rates := self._expected_rates(facts, prompt)):
            return 0.0
        output = (facts.max_output_tokens or MOST_OUTPUT_TOKENS) * max(rates.output, rates.reasoning)
        highest = max(rates.input, rates.cache_read, rates.cache_write, rates.cache_write_long)
        return (prompt * highest + output) / 1e6 + rates.requests / 1e3

    def unreported(self, facts: RequestFacts, prompt: Usage, seconds: float) -> float:
        """What a call that the provider broke off may have cost: its prompt, and output for as long as it lasted."""
        if not (rates := self._expected_rates(facts, prompt.prompt_tokens)):
            return 0.0
        tokens = min(seconds * FASTEST_OUTPUT, facts.max_output_tokens or MOST_OUTPUT_TOKENS)
        return rates.prompt_cost(prompt) + tokens * max(rates.output, rates.reasoning) / 1e6

    def _expected_rates(self, facts: RequestFacts, prompt_tokens: int) -> Rates | None:
        for name in (facts.model, self.entry and self.entry.name):
            if name and (rates := self._rates(name, time.time(), prompt_tokens, facts.service_tier, facts.speed)):
                return rates
        return None

    def _priced_name(self, served: str | None, reading: Reading, asked: str | None) -> str | None:
        """The served model, unless that is only another name for the one asked for."""
        if not served or not asked or served == asked or served != reading.model:
            return served or asked
        ours, theirs = find_listing(asked, self.base_url), find_listing(served, self.base_url)
        if self.entry and self.entry.price and self.is_entry(asked):
            return served if ours and theirs and ours.model is not theirs.model else asked
        return asked if not theirs and plain_name(asked) in served.lower() else served

    def _sum(self, reading: Reading, names: list[str | None], when: float) -> Cost | None:
        usd = output = read = premium = 0.0
        rates, sources = None, []
        for part, name in zip(reading.parts, names, strict=True):
            usage = part.usage
            rates = self._rates(name, when, usage.prompt_tokens, reading.service_tier, reading.speed) if name else None
            if not rates:
                return None
            factor = part.billed * rates.seller.surcharge(reading)
            write = rates.cache_write_long if usage.cache_write_long_tokens else rates.cache_write
            usd += factor * (rates.prompt_cost(usage) + rates.output_cost(usage))
            output += factor * rates.output_cost(usage)
            read += factor * usage.cache_read_tokens * rates.cache_read / 1e6
            premium += factor * usage.cache_read_tokens * (max(write, rates.input) - rates.cache_read) / 1e6
            sources.append(rates.source)
        if not rates:
            return None
        searches = reading.web_searches * rates.searches / 1e3
        return Cost(usd + searches, ", ".join(dict.fromkeys(sources)), output + searches, read, premium)

    def _rates(self, name: str, when: float, prompt_tokens: int, tier: str | None, speed: str | None) -> Rates | None:
        if self.entry and self.entry.price and self.is_entry(name):
            return given_rates(self.entry.price)
        listing = find_listing(name, self.base_url)
        return listing.rates(when, prompt_tokens, tier, speed) if listing else None


def require_price(model: ModelSpec) -> None:
    """Refuse a model whose spend a budget could not count."""
    if model.price or model.cost_mode is CostMode.SUBSCRIPTION or find_listing(model.name, base_url_of(model)):
        return
    raise InputError(
        f"model {model.name}: has no known price, so a budget cannot hold. Add the provider's figures to its entry, "
        "in dollars per million tokens:\n\n"
        f"  - name: {model.name}\n"
        "    price: {input: 3.00, output: 15.00, cache_read: 0.30, cache_write: 3.75}"
    )
