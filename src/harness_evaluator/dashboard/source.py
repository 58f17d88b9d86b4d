"""The database as the routes see it. Slow statistics are cached, and renewed in the background."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, HTTPException, Request

from harness_evaluator.errors import nearest
from harness_evaluator.records import Run
from harness_evaluator.reporting.summary import RunSummary, summarise
from harness_evaluator.stats.cell_analysis import analyse_missing
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.stats.finding_rates import TrackFindings, run_findings
from harness_evaluator.stats.harness_anatomy import RunAnatomy, run_anatomy
from harness_evaluator.store import Store
from harness_evaluator.store.analyses import UnsavedAnalyses
from harness_evaluator.store.run_state import run_states

T = TypeVar("T")

REST = 4
"""After slow work, wait this many times as long before doing it again, so as not to slow a run's harnesses."""
QUICK_SECONDS = 1.0
"""Work that takes less needs no rest."""
PAGE_WAIT_SECONDS = 0.05
READY_RUNS = 5
READY_ANATOMY_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Cached(Generic[T]):
    value: T | None
    """None until it has first been computed."""
    current: bool


@dataclass(slots=True)
class _Slot(Generic[T]):
    value: T | None = None
    revision: int = -1
    job: Future[None] | None = None
    rests_until: float = 0.0


@dataclass
class Cache(Generic[T]):
    """One value for each run. `compute` gives it, with the revision of the run that it saw."""

    compute: Callable[[str], tuple[int, T]]
    _slots: dict[str, _Slot[T]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def get(self, run: str, revision: int, timeout: float | None) -> Cached[T]:
        """Wait up to `timeout` seconds for a value as new as `revision`, then give the latest. None has no limit."""
        slot = self._slots.setdefault(run, _Slot())
        while slot.revision < revision:
            with self._lock:
                if slot.job is None and (timeout is None or time.monotonic() >= slot.rests_until):
                    slot.job = Future()
                    threading.Thread(target=self._renew, args=(run, slot, slot.job), daemon=True).start()
                job = slot.job
            if job and wait([job], timeout).done:
                with self._lock:
                    slot.job = None if slot.job is job else slot.job
                job.result()  # raises what the work raised
            if timeout is not None and (slot.job or not job):
                break
        current = slot.revision >= revision  # Checked first, so that an old value is never called current.
        return Cached(slot.value, current)

    def _renew(self, run: str, slot: _Slot[T], job: Future[None]) -> None:
        started = time.monotonic()
        try:
            revision, slot.value = self.compute(run)
        except Exception as error:  # noqa: BLE001 - a request raises it again
            job.set_exception(error)
            return
        took = time.monotonic() - started
        slot.revision, slot.rests_until = revision, time.monotonic() + (took * REST if took > QUICK_SECONDS else 0)
        job.set_result(None)


class ResultsSource:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._summaries, self._anatomies = Cache(self._read_summary), Cache(self._read_anatomy)
        self._findings = Cache(self._read_findings)
        self._analysing: dict[str, threading.Lock] = {}
        self._unsaved: UnsavedAnalyses = {}

    def prepare(self) -> None:
        """Read the latest runs ahead of the first request."""
        with Store.read(self.path) as store:
            latest = {run.name: revision_of(store, run) for run, _, _ in run_states(store)[:READY_RUNS]}
        for name, revision in latest.items():
            self._summaries.get(name, revision, None)
        for name, revision in list(latest.items())[:1]:
            self._anatomies.get(name, revision, READY_ANATOMY_SECONDS)
            self._findings.get(name, revision, READY_ANATOMY_SECONDS)

    @contextmanager
    def open(self, name: str) -> Iterator[tuple[Store, Run]]:
        with Store.read(self.path) as store:
            run = run_named(store.runs(), name)
            store.analyses.unsaved = self._unsaved
            yield store, run

    def summary(self, store: Store, run: Run, *, wait: bool) -> Cached[RunSummary]:
        return self._summaries.get(run.name, revision_of(store, run), None if wait else PAGE_WAIT_SECONDS)

    def findings(self, store: Store, run: Run, *, wait: bool = False) -> Cached[list[TrackFindings]]:
        return self._findings.get(run.name, revision_of(store, run), None if wait else PAGE_WAIT_SECONDS)

    def latest_decisions(self, store: Store, runs: Sequence[Run]) -> dict[str, list[Decision]]:
        """By run, for the first few, as far as they are known. Each costs a reading of its whole run."""
        summaries = (self.summary(store, run, wait=False).value for run in runs[:READY_RUNS])
        return {summary.run.name: summary.decisions for summary in summaries if summary}

    def anatomy(self, store: Store, run: Run) -> Cached[RunAnatomy]:
        return self._anatomies.get(run.name, revision_of(store, run), PAGE_WAIT_SECONDS)

    def _read_summary(self, name: str) -> tuple[int, RunSummary]:
        with self.open(name) as (store, run):
            return revision_of(store, run), summarise(store, run, store.rows(name))

    def _read_anatomy(self, name: str) -> tuple[int, RunAnatomy]:
        self._analyse(name)
        with self.open(name) as (store, run):
            summary = self.summary(store, run, wait=True).value
            return revision_of(store, run), run_anatomy(store, name, decided=summary.decisions if summary else ())

    def _read_findings(self, name: str) -> tuple[int, list[TrackFindings]]:
        self._analyse(name)
        with self.open(name) as (store, run):
            return revision_of(store, run), run_findings(store, name, store.rows(name))

    def _analyse(self, name: str) -> None:
        """One thread at a time, or anatomy and findings would each read every conversation of an old run."""
        with self._analysing.setdefault(name, threading.Lock()), self.open(name) as (store, _):
            analyse_missing(store, name)


def run_named(runs: Sequence[Run], name: str) -> Run:
    by_name = {run.name: run for run in runs}
    if name not in by_name:
        raise HTTPException(404, f"There is no run named {name!r}. {nearest(name, by_name)}")
    return by_name[name]


def revision_of(store: Store, run: Run) -> int:
    """A number that grows with every change to the run's statistics.

    Two of those change no stored cell: a resume with a new margin, and a kill that cuts off the running cells.
    """
    stored = store.revision(run.name) + int(datetime.fromisoformat(run.updated_at).timestamp())
    return 2 * stored + store.holders.has_cut_off_cells(run.name)


def _source(request: Request) -> ResultsSource:
    source: ResultsSource = request.app.state.source
    return source


Database = Annotated[ResultsSource, Depends(_source)]
