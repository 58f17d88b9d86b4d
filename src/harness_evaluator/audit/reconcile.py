"""A whole run's figures, set against each harness's own count and each provider's books."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness_evaluator.audit.billing import ADMIN_VARIABLES, BillingError, fetch_billed
from harness_evaluator.config import Provider
from harness_evaluator.gateway.self_report import BUCKETS, discrepancy_pct
from harness_evaluator.providers.logins import fits_a_header
from harness_evaluator.providers.upstream import BASE_URLS
from harness_evaluator.records import Call
from harness_evaluator.store import Store
from harness_evaluator.store.totals import billable, cost_of, usage_of
from harness_evaluator.wire import Usage

LAG_SECONDS = 15 * 60
"""Anthropic's report usually trails by five minutes. OpenAI states no figure."""


@dataclass(slots=True)
class Transparency:
    """How much of what a harness used it tells its user. The token counts cover the cells with both figures."""

    harness: str
    tier: str | None = None
    tolerance_pct: float | None = None
    cells: dict[str, int] = field(default_factory=dict)
    """By status: reconciled, discrepancy, single_source or no_data."""
    gateway_tokens: int = 0
    reported_tokens: int = 0
    max_discrepancy_pct: float | None = None
    unreported_calls: list[str] = field(default_factory=list)


@dataclass(slots=True)
class ProviderUsage:
    """One provider's report for the time of the run."""

    provider: str
    status: str
    """reconciled, discrepancy, lagging, error or not_checked."""
    gateway: Usage | None
    gateway_cost_usd: float | None
    billed: Usage | None = None
    billed_day_cost_usd: float | None = None
    discrepancy_pct: float | None = None
    note: str = ""

    @property
    def failed(self) -> bool:
        return self.status not in ("reconciled", "not_checked")


def transparency(store: Store, run: str) -> list[Transparency]:
    found: dict[str, Transparency] = {}
    statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in store.rows(run):
        attempt = store.attempt(run, row.cell_id) if row.reconciliation else None
        if not attempt or not (check := attempt.reconciliation):
            continue
        entry = found.setdefault(
            row.harness, Transparency(row.harness, attempt.observability_tier, check.tolerance_pct)
        )
        statuses[row.harness][check.status] += 1
        entry.cells = dict(statuses[row.harness])
        entry.unreported_calls += check.unreported_calls
        if check.gateway and check.self_report:
            entry.gateway_tokens += check.gateway.total_tokens
            entry.reported_tokens += check.self_report.total_tokens
            entry.max_discrepancy_pct = max(entry.max_discrepancy_pct or 0.0, check.max_discrepancy_pct or 0.0)
    return list(found.values())


async def check_books(
    store: Store, run: str, tolerance_pct: float, upstreams: Mapping[Provider, str], key_ids: Sequence[str] = ()
) -> list[ProviderUsage]:
    """`upstreams` replaces the address of a provider's usage API."""
    config = store.run(run).config
    entries = [entry for entry in (*config.get("models", ()), config.get("judge")) if entry]
    calls: defaultdict[str, list[Call]] = defaultdict(list)
    for call in billable(store.calls.select(run)):
        calls[call.provider].append(call)
    found = []
    for name, its in calls.items():
        provider, books = Provider(name), ProviderUsage(name, "not_checked", usage_of(its), cost_of(its))
        books.note = _why_not(provider, [entry for entry in entries if entry["provider"] == name], upstreams)
        if not books.note:
            await _compare(books, its, upstreams.get(provider, BASE_URLS[provider]), tolerance_pct, key_ids)
        found.append(books)
    return found


def _why_not(provider: Provider, entries: list[dict[str, object]], upstreams: Mapping[Provider, str]) -> str:
    if provider not in ADMIN_VARIABLES:
        return "There is no usage API to ask."
    if any(entry.get("auth_mode", "api_key") != "api_key" for entry in entries):
        return "The usage API does not show calls made on a subscription."
    if provider not in upstreams and any(entry.get("base_url") for entry in entries):
        return (
            f"The calls went to a base_url. If {provider} billed them, add --upstream {provider}={BASE_URLS[provider]}"
        )
    if not (key := _admin_key(provider)) or not fits_a_header(key):
        return f"Set {ADMIN_VARIABLES[provider]} to an admin key, to compare with the provider's books."
    return ""


def _admin_key(provider: Provider) -> str:
    return os.environ.get(ADMIN_VARIABLES[provider], "").strip()


async def _compare(
    books: ProviderUsage, calls: list[Call], url: str, tolerance_pct: float, key_ids: Sequence[str]
) -> None:
    provider, ours = Provider(books.provider), books.gateway or Usage()
    start = min(call.started_at for call in calls)
    end = max(call.started_at + (call.latency_ms or 0) / 1000 for call in calls)
    # Anthropic's key ids start with "apikey_", and OpenAI's with "key_".
    own_ids = [key_id for key_id in key_ids if key_id.startswith("apikey_") == (provider is Provider.ANTHROPIC)]
    try:
        billed = await fetch_billed(provider, url, _admin_key(provider), (start, end), own_ids)
    except BillingError as error:
        books.status, books.note = "error", str(error)
        return
    books.billed, books.billed_day_cost_usd = billed.usage, billed.day_cost_usd
    books.discrepancy_pct = discrepancy_pct(ours, billed.usage)
    behind = all(getattr(billed.usage, bucket) <= getattr(ours, bucket) for bucket in BUCKETS)
    if books.discrepancy_pct <= tolerance_pct:
        books.status = "reconciled"
    elif behind and time.time() - end < LAG_SECONDS:
        books.status, books.note = "lagging", "The provider's report trails by some minutes. Try again later."
    else:
        books.status = "discrepancy"
        books.note = (
            "The provider shows less. Check that the admin key is of the same organisation."
            if behind
            else "The provider shows more. Other work may share the organisation: name the run's key with --key-id."
        )
