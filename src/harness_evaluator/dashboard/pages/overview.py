"""The list of runs."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from harness_evaluator.dashboard.rendering import page
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.dashboard.source import Database
from harness_evaluator.store import Store
from harness_evaluator.store.totals import tally

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(request: Request, source: Database) -> HTMLResponse:
    with Store.read(source.path) as store:
        tallies = [(run, tally(store, run.name)) for run in store.runs()]
        decided = source.latest_decisions(store)
    runs = [(run, counts, decided.get(run.name, ()), Links(run.name)) for run, counts in tallies]
    return page(request, "overview.html", live=True, runs=runs, database=source.path.name)
