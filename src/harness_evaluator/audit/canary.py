"""Checks stored calls against a second reading of each reply, and lists what the meter could not account for."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from harness_evaluator.providers.prices import TIMES, seller_of
from harness_evaluator.records import Call, CallState
from harness_evaluator.store.calls import CallLog
from harness_evaluator.wire import Api, Usage, reread, vendors
from harness_evaluator.wire.fields import Json, at, count, has_tokens, mapping, mappings
from harness_evaluator.wire.records import Reading

Figure = tuple[str, str, float, float]
"""What is compared, where the second reading is from, our value and theirs."""

EXTRACTORS = {
    Api.MESSAGES: ("anthropic", "default"),
    Api.RESPONSES: ("openai", "responses"),
    Api.CHAT: ("openai", "chat"),
    Api.GEMINI: ("google", "default"),
}
# The extractors know one name for each count. These go by what any name says, and not by the meter's table.
CACHE_READS = re.compile(
    r"(cached_tokens|cache_(hit|read)(_input)?_tokens|cached_prompt_text_tokens|cachedContentTokenCount)$"
)
CACHE_WRITES = re.compile(r"(cache_(write|creation)(_input)?|created_cache)_tokens$")
CACHE_MISSES = re.compile(r"cache_miss_tokens$")
SIDES = (
    re.compile(r"^(prompt_tokens|input_tokens|promptTokenCount)$"),
    re.compile(r"^(completion_tokens|output_tokens|(candidates|thoughts)TokenCount)$"),
)
READ_BESIDE_USAGE = ("x_groq.usage.", "tool_usage.web_search.num_requests")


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
    unknown_fields: dict[str, list[str]] = field(default_factory=dict)
    """For each usage field that the meter does not know, the ids of the calls in which it held something."""
    inconsistent: dict[str, list[str]] = field(default_factory=dict)
    """For each way in which a provider's counts did not add up, the ids of the calls."""


def run_canary(log: CallLog, tolerance_pct: float, run: str | None = None) -> CanaryReport:
    report = CanaryReport(tolerance_pct)
    for call in log.scan(run):
        if call.usage and call.cost_usd is None:
            report.unpriced[str(call.model)] = report.unpriced.get(str(call.model), 0) + 1
        if call.state in (CallState.PENDING, CallState.PARTIAL, CallState.UNKNOWN):
            report.partial.append(call.id)
        if call.state in (CallState.COMPLETE, CallState.UNKNOWN) and call.api:
            _check(report, call, call.api, list(_documents(log.capture(call.id).response_body)))
    report.passed = report.checked > 0 and not report.mismatches
    return report


def _check(report: CanaryReport, call: Call, api: Api, documents: list[Json]) -> None:
    counts, reading = _last_usage(api, documents), reread(api, call.raw_usage or {})
    for name in sorted(vendors.unknown_fields(api, counts) | _fields_beside_usage(documents)):
        report.unknown_fields.setdefault(name, []).append(call.id)
    for doubt in reading.doubts:
        report.inconsistent.setdefault(doubt, []).append(call.id)
    figures = list(_token_figures(api, call.usage, counts))
    if not figures:
        if call.state is CallState.COMPLETE:
            report.unchecked.append(call.id)
        return
    report.checked += 1
    for figure, source, ours, theirs in [*figures, *_cost_figures(call, api, reading)]:
        if abs(ours - theirs) > max(theirs * report.tolerance_pct / 100, 1e-9):
            report.mismatches.append(Mismatch(call.id, figure, source, ours, theirs))


def _documents(body: bytes) -> Iterator[Json]:
    """Every event is parsed here, where the meter searches for a few."""
    body = body.removeprefix(codecs.BOM_UTF8)
    found, data = _parsed(body), []
    for line in [] if found else [*body.splitlines(), b""]:
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value)
        elif data and not line:
            found += _parsed(b"\n".join(data)) or [document for text in data for document in _parsed(text)]
            data = []
    for document in found:
        inner = document.get("message") or document.get("response")
        yield inner if isinstance(inner, dict) else document


def _parsed(text: bytes) -> list[Json]:
    try:
        value = json.loads(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return []
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _last_usage(api: Api, documents: list[Json]) -> Json:
    counts: Json = {}
    for document in documents:
        choices = mappings(document.get("choices"))
        deltas = [mapping(choice.get("delta")) for choice in choices]
        for holder in (*deltas, *choices, mapping(document.get("x_groq")), document):
            found = _with_numbers(mapping(holder.get("usage") or holder.get("usageMetadata")))
            if counts and api is Api.MESSAGES:
                counts = _running_totals(counts, found, is_refusal=at(document, "delta", "stop_reason") == "refusal")
            elif has_tokens(found) or not has_tokens(counts):
                counts = _with_missing_cache(counts, _with_missing_side(counts, found))
    return counts


def _with_numbers(counts: Json, depth: int = 3) -> Json:
    """The extractors cannot read a count that is sent as a string."""
    numbers = {name: count(value) for name, value in counts.items() if isinstance(value, str) and value.isdecimal()}
    inner = {name: value for name, value in counts.items() if isinstance(value, dict) and depth}
    return counts | numbers | {name: _with_numbers(value, depth - 1) for name, value in inner.items()}


def _with_missing_cache(earlier: Json, later: Json) -> Json:
    """Later totals for the same prompt may leave out a cache count. It stands unless another has grown."""
    kinds = (CACHE_READS, CACHE_WRITES, CACHE_MISSES)
    has_moved = any(_largest(kind, later) > _largest(kind, earlier) for kind in kinds)
    if has_moved or _largest(SIDES[0], later) != _largest(SIDES[0], earlier):
        return later
    missing = [kind for kind in kinds if not _largest(kind, later)]
    return later | {name: value for name, value in earlier.items() if any(_largest(k, {name: value}) for k in missing)}


def _with_missing_side(earlier: Json, later: Json) -> Json:
    """One event may count the prompt, and another the output. Then neither has the total."""
    if not any(_largest(side, earlier) and not _largest(side, later) for side in SIDES):
        return later or earlier
    given = {name: value for name, value in later.items() if any(vendors.members({name: value}))}
    return {name: value for name, value in (earlier | given).items() if not name.startswith("total")}


def _running_totals(earlier: Json, later: Json, *, is_refusal: bool) -> Json:
    """A zero replaces a count of the prompt if another has grown, and that of the output in a refusal."""
    in_prompt = [name for name in later if name.endswith("input_tokens")]
    zeros = in_prompt if any(count(later[name]) > count(earlier.get(name)) for name in in_prompt) else []
    zeros += ["output_tokens"] if is_refusal else []
    return earlier | {name: value for name, value in later.items() if value or (value == 0 and name in zeros)}


def _fields_beside_usage(documents: list[Json]) -> set[str]:
    """Some vendors put further counts in a member of their own, such as `usage_breakdown`."""
    names: set[str] = set()
    for document in documents:
        beside = {name: value for name, value in document.items() if name not in ("usage", "usageMetadata")}
        others = {name: value for name, value in beside.items() if "usage" in name.lower() or name == "x_groq"}
        paths = (path for path, _ in vendors.members(others) if "usage" in path.lower())
        names.update(".".join(path.split(".")[:2]) for path in paths if not path.startswith(READ_BESIDE_USAGE))
    return names


def _token_figures(api: Api, stored: Usage | None, counts: Json) -> Iterator[Figure]:
    ours = stored or Usage()
    # A total in the Messages API is a proxy's, and may leave out the cache.
    total = 0 if api is Api.MESSAGES else count(counts.get("total_tokens") or counts.get("totalTokenCount"))
    if total or (stored and counts and not has_tokens(counts)):
        yield "total tokens", "the provider's total", ours.total_tokens, total
    if not has_tokens(counts):
        return
    try:
        prompt, output, read, written = _extracted(api, counts)
    except (ValueError, TypeError):  # The extractor's way to say that it cannot read these counts.
        return
    if not total or total == prompt + output:  # Otherwise the extractor has missed a count, or taken one twice.
        yield "prompt tokens", "genai-prices", ours.prompt_tokens, prompt
        yield "output tokens", "genai-prices", ours.output_tokens, output
    source = "genai-prices" if api is Api.MESSAGES else "the fields' names"
    prompt = max(prompt, ours.prompt_tokens)
    yield "cache-read tokens", source, ours.cache_read_tokens, min(read, prompt)
    if read + written <= prompt:  # Otherwise the provider has counted some tokens as both.
        yield "cache-write tokens", source, ours.cache_write_tokens, written


def _extracted(api: Api, counts: Json) -> tuple[int, int, int, int]:
    """The prompt, the output, cache reads and cache writes."""
    if api in (Api.CHAT, Api.RESPONSES):  # A proxy that translates may keep the other API's names.
        api = Api.CHAT if "prompt_tokens" in counts else Api.RESPONSES
    provider, flavor = EXTRACTORS[api]
    extractor = get_snapshot().find_provider(None, provider, None)
    # The extractor ignores iterations, so it is shown one at a time.
    bodies = [{"usage": each, "usageMetadata": each} for each in counts.get("iterations") or [counts]]
    readings = [extractor.extract_usage(body, api_flavor=flavor)[1] for body in bodies]
    prompt, output, read, written = (
        sum(getattr(reading, name) or 0 for reading in readings)
        for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    )
    if api is Api.MESSAGES:
        return prompt, output, read, written
    return prompt, output, _largest(CACHE_READS, counts), _largest(CACHE_WRITES, counts)


def _largest(name: re.Pattern[str], counts: Json) -> int:
    return max((count(value) for path, value in vendors.members(counts) if name.search(path)), default=0)


def _cost_figures(call: Call, api: Api, reading: Reading) -> Iterator[Figure]:
    """The library's own arithmetic, for a call that one listed price covers with no surcharge of ours."""
    usage = call.usage
    if not usage or len(reading.parts) != 1 or not reading.parts[0].billed:
        return
    listing, _, premium = (call.priced_as or "").partition(TIMES)
    provider_id, _, model_id = listing.partition("/")
    if seller_of(provider_id).surcharge(reading) != 1 or (usage.cache_write_long_tokens and api is not Api.MESSAGES):
        return
    if premium and reading.web_searches:  # Only tokens have a premium.
        return
    media = {}
    for kind, share in reading.parts[0].media.items():
        media[f"input_{kind}_tokens"], media[f"output_{kind}_tokens"] = share.prompt_tokens, share.output_tokens
        media[f"cache_{kind}_read_tokens"] = share.cache_read_tokens
    nested = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.output_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_long_tokens,
        web_searches=reading.web_searches,
        **media,
    )
    context = {"service_tier": reading.service_tier or "", "speed": reading.speed or ""}
    when = datetime.fromtimestamp(call.started_at, UTC)
    for provider in (provider for provider in get_snapshot().providers if provider.id == provider_id):
        for model in (model for model in provider.models if model.id == model_id):
            price = model.calc_price(nested, provider, genai_request_timestamp=when, price_context=context)
            yield "dollars", "genai-prices", call.cost_usd or 0.0, float(price.total_price) * float(premium or 1)
