"""The database as the routes see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from harness_evaluator.dashboard.cache import Cache, Kept
from harness_evaluator.errors import nearest
from harness_evaluator.records import Run
from harness_evaluator.reporting import charts, figures
from harness_evaluator.reporting.summary import RunSummary, summarise
from harness_evaluator.stats.anatomy import HarnessAnatomy, run_anatomy
from harness_evaluator.store import Store
from harness_evaluator.store.tally import CellCounts, tally

PATIENCE_SECONDS = 0.05
READY_RUNS = 5
READY_ANATOMY_SECONDS = 5.0


class ResultsSource:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._summaries, self._anatomies = Cache(self._summarise), Cache(self._dissect)
        self._tallies: dict[str, tuple[int, CellCounts]] = {}

    def prepare(self) -> None:
        """Read the latest runs ahead of the first request."""
        with Store.read(self.path) as store:
            names = [run.name for run in store.runs()]
            latest = {name: store.revision(name) for name in names[:READY_RUNS]}
            for name in names:
                self.tally(store, name)
        for name, revision in latest.items():
            self._summaries.get(name, revision, None)
        for name, revision in list(latest.items())[:1]:
            self._anatomies.get(name, revision, READY_ANATOMY_SECONDS)

    @contextmanager
    def open(self, name: str) -> Iterator[tuple[Store, Run]]:
        with Store.read(self.path) as store:
            runs = {run.name: run for run in store.runs()}
            if name not in runs:
                raise HTTPException(404, f"There is no run named {name!r}. {nearest(name, runs)}")
            yield store, runs[name]

    def tally(self, store: Store, name: str) -> CellCounts:
        """Never behind. A running cell's spend grows while no cell changes."""
        revision, known = store.revision(name), self._tallies.get(name)
        if not known or known[0] != revision or known[1].running:
            known = self._tallies[name] = revision, tally(store, name)
        return known[1]

    def summary(self, store: Store, run: Run, *, wait: bool) -> Kept[RunSummary]:
        return self._summaries.get(run.name, store.revision(run.name), None if wait else PATIENCE_SECONDS)

    def anatomy(self, store: Store, run: Run) -> Kept[list[HarnessAnatomy]]:
        return self._anatomies.get(run.name, store.revision(run.name), PATIENCE_SECONDS)

    def _summarise(self, name: str) -> tuple[int, RunSummary]:
        with self.open(name) as (store, run):
            summary = summarise(store, run, store.rows(name))
            for board in summary.boards:
                if board.comparisons:
                    charts.cost_chart(board.entries, summary.harnesses)  # drawn now, and kept for the page
            return store.revision(name), summary

    def _dissect(self, name: str) -> tuple[int, list[HarnessAnatomy]]:
        with self.open(name) as (store, _):
            anatomy, harnesses = run_anatomy(store, name), store.harnesses(name)
            for group in figures.by_board(anatomy):
                charts.harness_growth_chart(group, harnesses)
            return store.revision(name), anatomy


def _source(request: Request) -> ResultsSource:
    source: ResultsSource = request.app.state.source
    return source


Database = Annotated[ResultsSource, Depends(_source)]
