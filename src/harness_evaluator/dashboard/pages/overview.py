"""The list of runs."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from harness_evaluator.dashboard.rendering import page
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.dashboard.source import Database
from harness_evaluator.store import Store
from harness_evaluator.store.run_state import run_states

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(request: Request, source: Database) -> HTMLResponse:
    with Store.read(source.path) as store:
        states = run_states(store)
        decided = source.latest_decisions(store, [run for run, _, _ in states])
    runs = [(run, counts, state, decided.get(run.name), Links(run.name)) for run, counts, state in states]
    live = any(state.active for _, _, state in states)
    return page(request, "overview.html", live=live, watching=True, runs=runs, database=source.path.name)
