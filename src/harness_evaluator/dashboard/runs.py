"""The pages of runs."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from harness_evaluator.dashboard.selection import Links, Selected, Selection
from harness_evaluator.dashboard.source import Database, ResultsSource
from harness_evaluator.dashboard.views import page
from harness_evaluator.records import Run, Status
from harness_evaluator.store import Store

MAX_RUNNING_SHOWN = 12
SMALL_RUN = 2000
"""Up to this many cells, a page waits for the statistics. Beyond it, it shows the latest while they are renewed."""

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(request: Request, source: Database) -> HTMLResponse:
    with Store.read(source.path) as store:
        runs = [(run, source.tally(store, run.name), Links(run.name)) for run in store.runs()]
    return page(request, "overview.html", live=True, runs=runs, database=source.path.name)


@router.get("/run/{name}")
def results(request: Request, name: str, source: Database, selection: Selected) -> HTMLResponse:
    with source.open(name) as (store, run):
        paging = selection.paged(store.count(name, selection.query))
        rows = store.rows(name, paging.of(selection.query))
        return _tab(request, "results", source, store, run, selection, paging=paging, rows=rows)


@router.get("/run/{name}/tasks")
def tasks(request: Request, name: str, source: Database, selection: Selected) -> HTMLResponse:
    with source.open(name) as (store, run):
        return _tab(request, "tasks", source, store, run, selection)


@router.get("/run/{name}/failures")
def failures(request: Request, name: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        return _tab(request, "failures", source, store, run)


@router.get("/run/{name}/reproduce")
def reproduce(request: Request, name: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        return _tab(request, "reproduce", source, store, run)


@router.get("/run/{name}/anatomy")
def anatomy(request: Request, name: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        return _tab(request, "anatomy", source, store, run)


def _tab(
    request: Request,
    tab: str,
    source: ResultsSource,
    store: Store,
    run: Run,
    selection: Selection | None = None,
    **values: object,
) -> HTMLResponse:
    counted = source.tally(store, run.name)
    values |= {
        "run": run,
        "tally": counted,
        "running": store.with_status(run.name, Status.RUNNING)[:MAX_RUNNING_SHOWN],
        "harnesses": store.harnesses(run.name),
        "selection": selection,
        "links": Links(run.name, selection),
    }
    # Last, so that its renewal does not slow the queries.
    patient = counted.total_cells <= SMALL_RUN
    kept = source.anatomy(store, run) if tab == "anatomy" else source.summary(store, run, wait=patient)
    return page(
        request, f"run_{tab}.html", status=200, live=bool(counted.unfinished) or not kept.current, kept=kept, **values
    )
