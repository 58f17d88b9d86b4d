"""Comparisons of two runs, and trends over all runs. They are cached, and renewed in the background."""

import gc
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException

from harness_evaluator.dashboard.source import PAGE_WAIT_SECONDS, Cache, Cached, Database, ResultsSource, revision_of
from harness_evaluator.records import Run
from harness_evaluator.reporting.change import ChangeReport, read_change
from harness_evaluator.stats.change import GateMeasure
from harness_evaluator.stats.differences import RunDifference
from harness_evaluator.stats.runs import NothingInCommonError
from harness_evaluator.stats.trend import ArmTrend, RunResults, read_results, trends
from harness_evaluator.store import Store
from harness_evaluator.store.totals import CellCounts, tally

KEPT_COMPARISONS, KEPT_TRENDS = 16, 4
COMPARISONS_AT_ONCE = 2
"""Each holds every row of its two runs in memory."""

RunIdentity = tuple[str, str]
"""A run's name and start. After a rename or an import, the name alone may stand for another run."""


class GateOptions(NamedTuple):
    fail_on: tuple[GateMeasure, ...]
    margin: float | None
    tolerance: float


class IncomparableRuns(NamedTuple):
    reason: str
    differences: Sequence[RunDifference]


class RunHistory:
    def __init__(self, source: ResultsSource) -> None:
        self._source = source
        self._comparisons = lru_cache(KEPT_COMPARISONS)(self._comparison_cache)
        self._trends = lru_cache(KEPT_TRENDS)(self._trend_cache)
        self._results: dict[tuple[RunIdentity, int], RunResults] = {}
        self._counts: dict[RunIdentity, tuple[int, CellCounts]] = {}
        self._reading, self._comparing = threading.Lock(), threading.Semaphore(COMPARISONS_AT_ONCE)

    def counts(self, store: Store, run: Run) -> CellCounts:
        """Counting two large runs would take most of a page's time, and a baseline seldom changes."""
        revision, known = revision_of(store, run), self._counts.get(_identity(run))
        if known is None or known[0] != revision:
            known = self._counts[_identity(run)] = revision, tally(store, run.name)
        return known[1]

    def comparison(
        self, store: Store, baseline: Run, candidate: Run, options: GateOptions, *, wait: bool
    ) -> Cached[ChangeReport | IncomparableRuns]:
        cache = self._comparisons(_identity(baseline), _identity(candidate), options)
        return cache.get(
            "",
            _revision(store, [baseline] if baseline == candidate else [baseline, candidate]),
            None if wait else PAGE_WAIT_SECONDS,
        )

    def trends(self, store: Store, last: int, *, wait: bool) -> Cached[list[ArmTrend]]:
        runs = store.runs()
        cache = self._trends(frozenset(map(_identity, runs)), last)
        return cache.get("", _revision(store, runs), None if wait else PAGE_WAIT_SECONDS)

    def _comparison_cache(
        self, baseline: RunIdentity, candidate: RunIdentity, options: GateOptions
    ) -> Cache[ChangeReport | IncomparableRuns]:
        def compare(_: str) -> tuple[int, ChangeReport | IncomparableRuns]:
            with self._comparing, _without_collection(), Store.read(self._source.path) as store:
                runs = _find(store, {baseline, candidate})
                revision = _revision(store, runs)
                try:
                    return revision, read_change(store, baseline[0], store, candidate[0], **options._asdict())
                except NothingInCommonError as error:
                    return revision, IncomparableRuns(str(error), error.differences)

        return Cache(compare)

    def _trend_cache(self, identities: frozenset[RunIdentity], last: int) -> Cache[list[ArmTrend]]:
        """There is one for each set of runs, as the sum of their revisions falls when one is deleted."""

        def follow(_: str) -> tuple[int, list[ArmTrend]]:
            with self._reading, Store.read(self._source.path) as store:
                runs = _find(store, identities)
                return _revision(store, runs), trends(self._read(store, runs), last)

        return Cache(follow)

    def _read(self, store: Store, runs: Sequence[Run]) -> list[RunResults]:
        """Only the runs that have changed are read again."""
        keys = {(_identity(run), revision_of(store, run)): run.name for run in runs}
        known = self._results
        self._results = {key: known[key] if key in known else read_results(store, name) for key, name in keys.items()}
        return list(self._results.values())


@contextmanager
def _without_collection() -> Iterator[None]:
    """A pass of the garbage collector over the rows of two large runs would stop every page for a third of a second."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def in_order(store: Store) -> list[Run]:
    """By their start, the oldest first. A revision starts from the clock, and orders runs of the same second."""
    return sorted(store.runs(), key=lambda run: (run.created_at, store.revision(run.name)))


def _identity(run: Run) -> RunIdentity:
    return run.name, run.created_at


def _find(store: Store, identities: Collection[RunIdentity]) -> list[Run]:
    runs = [run for run in in_order(store) if _identity(run) in identities]
    if len(runs) < len(identities):
        raise HTTPException(404, "A run was deleted or renamed just now. Load the page again.")
    return runs


def _revision(store: Store, runs: Sequence[Run]) -> int:
    return sum(revision_of(store, run) for run in runs)


@lru_cache(maxsize=4)
def _history(source: Database) -> RunHistory:
    return RunHistory(source)


History = Annotated[RunHistory, Depends(_history)]
