"""Checks stored calls against a reading that shares no code with the meter."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from harness_evaluator.providers.prices import seller_of
from harness_evaluator.records import Call, CallState
from harness_evaluator.store.calls import CallLog
from harness_evaluator.wire import Api, Usage, reread

Json = dict[str, Any]
Figure = tuple[str, str, float, float]
"""What is compared, where the second reading is from, our value and theirs."""

EXTRACTORS = {
    Api.MESSAGES: ("anthropic", "default"),
    Api.RESPONSES: ("openai", "responses"),
    Api.CHAT: ("openai", "chat"),
    Api.GEMINI: ("google", "default"),
}


@dataclass(frozen=True, slots=True)
class Mismatch:
    call_id: str
    figure: str
    source: str
    stored: float
    independent: float


@dataclass(slots=True)
class CanaryReport:
    tolerance_pct: float
    passed: bool = False
    """Some call was checked, and none differs."""
    checked: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    unpriced: dict[str, int] = field(default_factory=dict)
    """Calls with usage but no price, by model."""
    partial: list[str] = field(default_factory=list)
    """Ids of the calls whose usage is partial or unknown."""
    unchecked: list[str] = field(default_factory=list)
    """Ids of the complete calls whose reply is not stored whole."""


def run_canary(log: CallLog, tolerance_pct: float, run: str | None = None) -> CanaryReport:
    report = CanaryReport(tolerance_pct)
    for call in log.scan(run):
        if call.usage and call.cost_usd is None:
            report.unpriced[str(call.model)] = report.unpriced.get(str(call.model), 0) + 1
        if call.state in (CallState.PENDING, CallState.PARTIAL, CallState.UNKNOWN):
            report.partial.append(call.id)
        if call.state in (CallState.COMPLETE, CallState.UNKNOWN) and call.api:
            _check(report, call, call.api, _last_usage(call.api, log.capture(call.id).response_body))
    report.passed = report.checked > 0 and not report.mismatches
    return report


def _check(report: CanaryReport, call: Call, api: Api, counts: Json) -> None:
    try:
        figures = list(_token_figures(api, call.usage or Usage(), counts)) if counts else []
    except (ValueError, TypeError):  # The extractor's way to say that it cannot read these counts.
        figures = []
    if not figures:
        if call.state is CallState.COMPLETE:
            report.unchecked.append(call.id)
        return
    report.checked += 1
    for figure, source, ours, theirs in [*figures, *_cost_figures(call, api)]:
        if abs(ours - theirs) > max(theirs * report.tolerance_pct / 100, 1e-9):
            report.mismatches.append(Mismatch(call.id, figure, source, ours, theirs))


def _last_usage(api: Api, body: bytes) -> Json:
    """Every event is parsed here, where the meter searches for a few."""
    counts: Json = {}
    for document in _documents(body):
        holders = (document, document.get("message"), document.get("response"), document.get("x_groq"))
        for holder in (holder for holder in holders if isinstance(holder, dict)):
            found = holder.get("usage") or holder.get("usageMetadata")
            if isinstance(found, dict) and any("token" in name.lower() for name in found):
                earlier = counts if api is Api.MESSAGES else {}
                counts = earlier | {name: value for name, value in found.items() if value is not None}
    return counts


def _documents(body: bytes) -> Iterator[Json]:
    for text in [body, *(line[5:] for line in body.splitlines() if line.startswith(b"data:"))]:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            continue
        yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))


def _token_figures(api: Api, ours: Usage, counts: Json) -> Iterator[Figure]:
    total = counts.get("total_tokens") or counts.get("totalTokenCount")
    if total:
        yield "total tokens", "the provider's total", ours.total_tokens, int(total)
    provider, flavor = EXTRACTORS[api]
    extractor = get_snapshot().find_provider(None, provider, None)
    # The extractor ignores iterations, so it is shown one at a time.
    bodies = [{"usage": each, "usageMetadata": each} for each in counts.get("iterations") or [counts]]
    readings = [extractor.extract_usage(body, api_flavor=flavor)[1] for body in bodies]
    prompt, output, read, written = (
        sum(getattr(reading, name) or 0 for reading in readings)
        for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    )
    yield "prompt tokens", "genai-prices", ours.prompt_tokens, prompt
    yield "cache-read tokens", "genai-prices", ours.cache_read_tokens, read or counts.get("prompt_cache_hit_tokens", 0)
    if read + written <= prompt:  # Otherwise the provider has counted some tokens as both.
        yield "cache-write tokens", "genai-prices", ours.cache_write_tokens, written
    if not total or total <= prompt + output:  # Otherwise the total holds thinking that the extractor misses.
        yield "output tokens", "genai-prices", ours.output_tokens, output


def _cost_figures(call: Call, api: Api) -> Iterator[Figure]:
    """The library's own arithmetic, for a call that one listed price covers with no surcharge of ours."""
    reading, usage = reread(api, call.raw_usage or {}), call.usage
    if not usage or len(reading.parts) != 1 or not reading.parts[0].billed:
        return
    provider_id, _, model_id = (call.priced_as or "").partition("/")
    if seller_of(provider_id).surcharge(reading) != 1 or (usage.cache_write_long_tokens and api is not Api.MESSAGES):
        return
    nested = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.output_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_long_tokens,
        web_searches=reading.web_searches,
    )
    context = {"service_tier": reading.service_tier or "", "speed": reading.speed or ""}
    when = datetime.fromtimestamp(call.started_at, UTC)
    for provider in (provider for provider in get_snapshot().providers if provider.id == provider_id):
        for model in (model for model in provider.models if model.id == model_id):
            price = model.calc_price(nested, provider, genai_request_timestamp=when, price_context=context)
            yield "dollars", "genai-prices", call.cost_usd or 0.0, float(price.total_price)
