"""The tabs of one run."""

from dataclasses import fields
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse

from harness_evaluator.dashboard.filters import filter_lists
from harness_evaluator.dashboard.rendering import page
from harness_evaluator.dashboard.selection import Links, RanOrWill, Selected
from harness_evaluator.dashboard.source import Cached, Database
from harness_evaluator.records import Run, Status
from harness_evaluator.stats.cell_analysis import stored_findings
from harness_evaluator.store import Store
from harness_evaluator.store.run_state import run_state
from harness_evaluator.store.totals import tally

TABS = ("results", "tasks", "anatomy", "findings", "failures", "reproduce")
MAX_RUNNING_SHOWN = 12
SMALL_RUN = 2000
"""Up to this many cells, a page waits for the statistics. Beyond it, it shows the latest while they are renewed."""

router = APIRouter(include_in_schema=False)


@router.get("/run/{name}")
def results(request: Request, name: str, source: Database, selection: Selected) -> HTMLResponse:
    return run_tab(request, name, "results", source, selection)


@router.get("/run/{name}/{tab}")  # after a cell's routes, which it would also match
def run_tab(request: Request, name: str, tab: str, source: Database, selection: Selected) -> HTMLResponse:
    if tab not in TABS:
        raise HTTPException(404)
    with source.open(name) as (store, run):
        counts, links = tally(store, name), Links(name, selection)
        values: dict[str, Any] = {"tab": tab, "run": run, "tally": counts, "selection": selection, "links": links}
        values["state"] = state = run_state(store, run, counts)
        values["running"] = store.with_status(name, Status.RUNNING)[:MAX_RUNNING_SHOWN]
        values["harnesses"] = _harnesses_that_run(store, name) if counts.skipped else store.harnesses(name)
        if tab == "results":
            query = selection.query(store, name)
            if (counts.skipped or counts.not_needed) and not selection.status:  # it is slower, so only where needed
                query = RanOrWill(**{field.name: getattr(query, field.name) for field in fields(query)})
            paging = selection.paged(store.count(name, query))
            rows = store.rows(name, paging.of(query))
            values |= {"paging": paging, "rows": rows, "titles": store.task_titles(name)}
            values["found"] = {row.cell_id: stored_findings(store, name, row.cell_id) for row in rows}
        # This comes last, as it may start background work that would slow the queries above.
        cached = _statistics(source, store, run, tab, small=counts.total_cells <= SMALL_RUN)
    if tab == "results":
        values["filters"] = filter_lists(selection, cached.value.boards if cached.value else (), values["harnesses"])
    return page(
        request,
        "run.html",
        live=state.active,
        watching=state.stopped or not cached.current,
        cached=cached,
        tabs=TABS,
        **values,
    )


def _statistics(source: Database, store: Store, run: Run, tab: str, *, small: bool) -> Cached[Any]:
    if tab == "findings":
        return source.findings(store, run)
    return source.anatomy(store, run) if tab == "anatomy" else source.summary(store, run, wait=small)


def _harnesses_that_run(store: Store, run: str) -> tuple[str, ...]:
    return tuple(
        name for name in store.harnesses(run) if store.rows(run, RanOrWill(harness=name, sort="harness", limit=1))
    )
