"""What is worked out once from each result's conversation, and stored. A run does this, so it must not load numpy."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from harness_evaluator.records import CellFindings, FindingKind
from harness_evaluator.stats.anatomy import Anatomy, Share, SideCalls, Source, read_cell
from harness_evaluator.stats.cost_drivers import CostDrivers, cost_drivers
from harness_evaluator.stats.findings import RULES_VERSION, find
from harness_evaluator.store import Store
from harness_evaluator.store.analyses import CellSubset, StoredAnalysis, pack_kinds
from harness_evaluator.wording import count, one_line

RECORD_VERSION = 2
"""Raise it whenever `CellAnalysis`, or the way that any of it is worked out, changes. Stored ones are then redone."""
VERSION = RECORD_VERSION * 1000 + RULES_VERSION
SAVE_SECONDS, SAVE_CELLS = 1.0, 50
"""Batches are small, as a run that is under way waits while one is written."""
PROGRESS_SECONDS = 3.0
LONGEST_REASON = 200


class BySource(NamedTuple):
    """Shares, as one number for each `Source`."""

    tokens: tuple[int, ...]
    costs: tuple[float | None, ...]

    @classmethod
    def of(cls, shares: Sequence[Share]) -> "BySource":
        found = {share.source: share for share in shares}
        every = [found.get(source, Share(source, 0, 0)) for source in Source]
        return cls(tuple(share.tokens for share in every), tuple(share.cost_usd for share in every))


class CellAnatomy(NamedTuple):
    """As much of an `Anatomy` as an arm's means need. The totals are in the cell's row."""

    calls: float
    turns: int
    cache_breaks: int
    output_cost_usd: float | None
    input: BySource
    first_prompt: BySource | None
    growth: tuple[int | None, ...]
    """The size of each prompt of the first phase's main thread."""
    side_calls: tuple[SideCalls, ...]
    tool_calls: dict[str, float]

    @classmethod
    def of(cls, anatomy: Anatomy) -> "CellAnatomy":
        total, prompts = anatomy.total, anatomy.phases[0].growth if anatomy.phases else ()
        return cls(
            calls=total.calls,
            turns=sum(len(phase.growth) for phase in anatomy.phases),
            cache_breaks=sum(len(phase.cache_breaks) for phase in anatomy.phases),
            output_cost_usd=total.output_cost_usd if total.calls else 0,
            input=BySource.of(total.shares),
            first_prompt=BySource.of(prompts[0].shares) if prompts and prompts[0].shares else None,
            growth=tuple(prompt.tokens for prompt in prompts),
            side_calls=total.side_calls,
            tool_calls=total.tool_calls,
        )


class CellAnalysis(NamedTuple):
    """It is stored as MessagePack, in which a named tuple takes no room for its names."""

    anatomy: CellAnatomy
    drivers: CostDrivers


_DECODER = msgspec.msgpack.Decoder(CellAnalysis)
_FINDINGS_DECODER = msgspec.msgpack.Decoder(CellFindings)


def analyse_cell(store: Store, run: str, cell_id: str) -> StoredAnalysis:
    digest = store.analyses.attempt_digest(run, cell_id)
    anatomy, conversations = read_cell(store, run, cell_id)
    analysis = CellAnalysis(CellAnatomy.of(anatomy), cost_drivers(anatomy, conversations))
    attempt = store.attempt(run, cell_id)
    findings = find(attempt, conversations) if attempt else CellFindings()
    first_prompt = next(iter(analysis.anatomy.growth), None)
    return StoredAnalysis(
        cell_id, VERSION, digest, first_prompt, pack_kinds(findings.kinds), _pack(findings), _pack(analysis)
    )


def read_analyses(store: Store, run: str) -> Iterator[tuple[str, CellAnalysis]]:
    """Each result's cell id and analysis, one at a time and in no fixed order."""
    analyse_missing(store, run)
    return ((cell_id, _DECODER.decode(record)) for cell_id, record in store.analyses.records(run, VERSION))


def first_prompt_tokens(store: Store, run: str) -> dict[str, int]:
    """By cell id, the provider's count for the main thread's first prompt. A result that has none is left out."""
    analyse_missing(store, run)
    return {cell_id: tokens for cell_id, tokens in store.analyses.first_prompt_tokens(run, VERSION) if tokens}


def read_findings(store: Store, run: str) -> Iterator[tuple[str, CellFindings]]:
    """Each result's cell id and findings, one at a time and in no fixed order."""
    analyse_missing(store, run)
    return ((cell_id, _FINDINGS_DECODER.decode(packed)) for cell_id, packed in store.analyses.findings(run, VERSION))


def stored_findings(store: Store, run: str, cell_id: str) -> CellFindings | None:
    """None if they have not been worked out yet."""
    packed = store.analyses.findings_of(run, cell_id, VERSION)
    return _FINDINGS_DECODER.decode(packed) if packed else None


def cell_findings(store: Store, run: str, cell_id: str) -> CellFindings | None:
    """None for a cell with no result, or with a damaged conversation."""
    findings = stored_findings(store, run, cell_id)
    if findings or not store.analyses.attempt_digest(run, cell_id):
        return findings
    if analyses := _unless_damaged(store, run, cell_id):
        store.analyses.add(run, analyses)
    return stored_findings(store, run, cell_id)


def with_finding(store: Store, run: str, kind: FindingKind) -> CellSubset:
    """The results that have such a finding, for `RowQuery.among`."""
    analyse_missing(store, run)
    return store.analyses.with_finding(run, kind, VERSION)


def analyse_missing(store: Store, run: str) -> None:
    """It saves as it goes, so an interruption loses little."""
    missing, batch = store.analyses.missing(run, VERSION), []
    saved = told = time.monotonic()
    for done, cell_id in enumerate(missing, start=1):
        batch += _unless_damaged(store, run, cell_id)
        now = time.monotonic()
        if batch and (done == len(missing) or len(batch) >= SAVE_CELLS or now - saved >= SAVE_SECONDS):
            store.analyses.add(run, batch)
            batch, saved = [], now
        if store.analyses.on_progress and now - told >= PROGRESS_SECONDS:
            store.analyses.on_progress(f"Analysing conversations: {done:,} of {count(len(missing), 'result')}")
            told = now


def _unless_damaged(store: Store, run: str, cell_id: str) -> list[StoredAnalysis]:
    """One conversation that cannot be read must not keep a run's results from their owner."""
    log = store.analyses
    if (run, cell_id) not in log.damaged:
        try:
            return [analyse_cell(store, run, cell_id)]
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001 - an agent wrote what is read, and may find a fault in any rule
            log.damaged.add((run, cell_id))
            if log.on_progress:
                reason = one_line(f"{type(error).__name__}: {error}", LONGEST_REASON)
                log.on_progress(f"{cell_id} could not be analysed, so its anatomy and findings are unknown. {reason}")
    return []


def _pack(analysis: CellAnalysis | CellFindings) -> bytes:
    try:
        return msgspec.msgpack.encode(analysis)
    except UnicodeEncodeError:  # A model's JSON may hold half of a surrogate pair.
        text = json.dumps(msgspec.to_builtins(analysis), ensure_ascii=False)
        return msgspec.msgpack.encode(json.loads(text.encode(errors="replace")))
