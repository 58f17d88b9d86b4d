"""Two runs side by side, and each arm's trend: the pages, and their JSON."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from harness_evaluator.dashboard.history import History, IncomparableRuns, in_order
from harness_evaluator.dashboard.pages.run import SMALL_RUN
from harness_evaluator.dashboard.rendering import page
from harness_evaluator.dashboard.run_choices import PagedRunPair, PagedTrendFilter, RunLinks, RunPair, TrendFilter
from harness_evaluator.dashboard.selection import page_of
from harness_evaluator.dashboard.source import Database, run_named
from harness_evaluator.records import Run
from harness_evaluator.reporting import change, trend
from harness_evaluator.reporting.text import to_json
from harness_evaluator.stats.trend import ArmTrend
from harness_evaluator.store import Store
from harness_evaluator.store.lock import holder_of
from harness_evaluator.store.run_state import run_state

FLIPS_PER_PAGE, POINTS_PER_PAGE, MOST_ARMS_PER_PAGE = 50, 300, 30

router = APIRouter()


@router.get("/compare", include_in_schema=False)
def comparison_page(
    request: Request, source: Database, history: History, asked: Annotated[PagedRunPair, Query()]
) -> Response:
    options = asked.options()
    with Store.read(source.path) as store:
        runs = in_order(store)
        if asked.a is None or asked.b is None:
            if len(runs) < 2:
                return page(request, "too_few_runs.html", runs=runs)
            baseline, candidate = asked.likely_names(runs)
            return RedirectResponse(f"/compare{RunLinks(asked).changed(a=baseline, b=candidate)}", 302)
        pair = run_named(runs, asked.a), run_named(runs, asked.b)
        sides = [(run, counts := history.counts(store, run), run_state(store, run, counts)) for run in pair]
        cached = history.comparison(store, *pair, options, wait=_are_small(store, pair))
    values: dict[str, Any] = {"asked": asked, "options": options, "runs": runs[::-1], "sides": sides, "cached": cached}
    if isinstance(cached.value, change.ChangeReport):
        values["paging"] = page_of(max(len(each.cases) for each in cached.value.flips), FLIPS_PER_PAGE, asked.page)
    live = not cached.current or any(state.active for *_, state in sides)
    values |= {"watching": any(state.stopped for *_, state in sides), "addresses": RunLinks(asked)}
    return page(request, "two_runs.html", live=live, changes=change, **values)


@router.get("/api/compare")
def comparison(source: Database, history: History, asked: Annotated[RunPair, Query()]) -> Response:
    """Run `b` against the baseline `a`, as `compare A B --json` prints it."""
    if asked.a is None or asked.b is None:
        raise HTTPException(422, "Name two runs: the baseline as a, and the candidate as b.")
    with Store.read(source.path) as store:
        baseline, candidate = (run_named(store.runs(), name) for name in (asked.a, asked.b))
        found = history.comparison(store, baseline, candidate, asked.options(), wait=True).value
        states = change.read_states(store, baseline, store, candidate)  # A kill changes these, and no stored figure.
    if isinstance(found, IncomparableRuns):
        raise HTTPException(422, found.reason)
    return Response(to_json(found and replace(found, states=states).as_json()), media_type="application/json")


@router.get("/trend", include_in_schema=False)
def trend_page(
    request: Request, source: Database, history: History, asked: Annotated[PagedTrendFilter, Query()]
) -> Response:
    with Store.read(source.path) as store:
        runs = store.runs()
        if asked.run is not None:
            run_named(runs, asked.run)
        cached = history.trends(store, asked.last, wait=_are_small(store, runs))
    chosen = sorted(filter(asked.admits, cached.value or ()), key=_place_on_the_page)
    longest = max((len(each.points) for each in chosen), default=1)
    paging = page_of(len(chosen), min(POINTS_PER_PAGE // longest, MOST_ARMS_PER_PAGE), asked.page)
    values: dict[str, Any] = {
        "asked": asked,
        "cached": cached,
        "paging": paging,
        "shown": chosen[paging.start : paging.end],
    }
    live = not cached.current or any(holder_of(source.path, run.name) is not None for run in runs)
    return page(request, "trend.html", live=live, watching=True, addresses=RunLinks(asked), trends=trend, **values)


@router.get("/api/trend")
def trends(source: Database, history: History, asked: Annotated[TrendFilter, Query()]) -> Response:
    """Each arm's pass rate and cost over its runs, the oldest first, and what changed between them."""
    with Store.read(source.path) as store:
        if asked.run is not None:
            run_named(store.runs(), asked.run)
        found = history.trends(store, asked.last, wait=True).value
    return Response(to_json({"trends": list(filter(asked.admits, found or ()))}), media_type="application/json")


def _are_small(store: Store, runs: Iterable[Run]) -> bool:
    """Whether a page can wait for their statistics."""
    return sum(store.count(run.name) for run in runs) <= SMALL_RUN


def _place_on_the_page(each: ArmTrend) -> tuple[bool, str, bool]:
    """An arm with one run has no trend yet, so it comes last in its section."""
    return each.scripted, each.track, len(each.points) == 1
