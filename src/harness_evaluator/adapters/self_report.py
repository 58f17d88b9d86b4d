"""Compares a harness's own token count with the gateway's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from harness_evaluator.records import Call, CallState, Reconciliation
from harness_evaluator.wire import Usage

BUCKETS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
"""Reasoning is left out: it is part of the output, and few harnesses report it."""
MAX_SEARCHED_CALLS = 300


def compare_self_report(
    calls: Sequence[Call], usage: Usage | None, tolerance_pct: float, counts_as_input: Sequence[str] = ()
) -> Reconciliation:
    """The gateway's figure is the one that counts. The gap says how much of its spend a harness shows its user."""
    metered = [call for call in calls if call.usage]
    total = _total(metered) if metered else None
    if total is None or usage is None:
        return Reconciliation("single_source" if total or usage else "no_data", total, usage, None, tolerance_pct)
    alike = [replace(call, usage=_with_input(call.usage, counts_as_input)) for call in metered if call.usage]
    gap = discrepancy_pct(_total(alike), usage)
    if gap <= tolerance_pct:
        return Reconciliation("reconciled", total, usage, gap, tolerance_pct)
    return Reconciliation("discrepancy", total, usage, gap, tolerance_pct, _unreported(alike, usage))


def _with_input(usage: Usage, buckets: Sequence[str]) -> Usage:
    cached = sum(getattr(usage, bucket) for bucket in buckets)
    return replace(usage, input_tokens=usage.input_tokens + cached, **dict.fromkeys(buckets, 0))


def discrepancy_pct(ours: Usage, theirs: Usage) -> float:
    """The widest gap in any bucket, as a share of our count. Tokens where we saw none count as 100."""
    pairs = zip(_counts(ours), _counts(theirs), strict=True)
    return max(100 * abs(mine - other) / (mine or other or 1) for mine, other in pairs)


def _unreported(calls: list[Call], reported: Usage) -> tuple[str, ...]:
    """Calls whose tokens add up to the gap exactly: a group, one unbroken stretch, or both together."""
    calls, total = sorted(calls, key=lambda call: call.started_at), _total(calls)
    for group in _groups(calls):
        ids = {call.id for call in group}
        gap = tuple(a - b for a, b in zip(_counts(total), _counts(reported + _total(group)), strict=True))
        if (stretch := _stretch([call for call in calls if call.id not in ids], gap)) is not None:
            return tuple(call.id for call in calls if call.id in ids or call.id in stretch)
    return ()


def _groups(calls: list[Call]) -> Iterator[list[Call]]:
    """What a harness may leave out: broken calls, all calls to a side model, or one call such as a title."""
    by_model = defaultdict(list)
    for call in calls:
        by_model[call.request_model].append(call)
    yield []
    yield [call for call in calls if call.state is not CallState.COMPLETE]
    yield from by_model.values()
    yield from ([call] for call in calls[:MAX_SEARCHED_CALLS])


def _stretch(calls: list[Call], gap: tuple[int, ...]) -> set[str] | None:
    """Consecutive calls, such as a sub-agent's, that add up to `gap`."""
    if min(gap) < 0:
        return None
    starts: dict[tuple[int, ...], int] = {}
    for end, reached in enumerate(accumulate((call.usage or Usage() for call in calls), initial=Usage())):
        starts.setdefault(_counts(reached), end)
        start = starts.get(tuple(a - b for a, b in zip(_counts(reached), gap, strict=True)))
        if start is not None:
            return {call.id for call in calls[start:end]}
    return None


def _total(calls: Sequence[Call]) -> Usage:
    return sum((call.usage for call in calls if call.usage), Usage())


def _counts(usage: Usage) -> tuple[int, ...]:
    return tuple(getattr(usage, bucket) for bucket in BUCKETS)
