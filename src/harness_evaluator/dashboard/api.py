"""The routes for programs: JSON, and exports."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import StreamingResponse

from harness_evaluator.dashboard.selection import Selected
from harness_evaluator.dashboard.source import Database
from harness_evaluator.records import Status
from harness_evaluator.reporting.exports import EXPORT_COLUMNS, csv_lines, json_lines, result_rows
from harness_evaluator.reporting.report import leaderboards_by_model
from harness_evaluator.reporting.text import to_json
from harness_evaluator.store import Store
from harness_evaluator.store.run_state import run_state, run_states
from harness_evaluator.store.totals import tally

MEDIA_TYPES = {"json": "application/json", "csv": "text/csv"}
LINES_PER_CHUNK = 200

router = APIRouter()


@router.get("/api/runs")
def runs(source: Database) -> Response:
    """Every run with its totals and its state, the most recently active first."""
    with Store.read(source.path) as store:
        listed = [
            {"run_name": run.name, "total_cells": counts.total_cells, **asdict(counts), "run_state": state}
            for run, counts, state in run_states(store)
        ]
    return _json({"runs": listed})


@router.get("/api/run/{name}")
def results(name: str, source: Database, selection: Selected) -> Response:
    """One page of a run's cells, keyed as the CSV columns."""
    with source.open(name) as (store, _):
        query = selection.query(store, name)
        page = selection.paged(store.count(name, query))
        rows = list(result_rows(store, name, page.of(query), output=True))
    paging = {"page": page.number, "per_page": page.size, "total": page.total, "total_pages": page.pages}
    return _json({"run_name": name, **paging, "count": len(rows), "results": rows})


@router.get("/api/run/{name}/decisions")
def decisions(name: str, source: Database) -> Response:
    """Which harness and model to use on each track, and whether that is settled."""
    with source.open(name) as (store, run):
        summary = source.summary(store, run, wait=True).value
    return _json({"run_name": name, "decisions": summary.decisions if summary else ()})


@router.get("/api/run/{name}/leaderboard")
def leaderboard(name: str, source: Database) -> Response:
    """Each model's leaderboard, each board's comparisons and verdict, and how each arm ran."""
    with source.open(name) as (store, run):
        summary = source.summary(store, run, wait=True).value
    boards, setups = (summary.boards, summary.setups) if summary else ((), [])
    return _json({"run_name": name, "leaderboards": leaderboards_by_model(boards), "boards": boards, "setups": setups})


@router.get("/api/run/{name}/findings")
def findings(name: str, source: Database) -> Response:
    """Each arm's rate of each kind of finding, and the gaps between arms."""
    with source.open(name) as (store, run):
        return _json({"run_name": name, "findings": source.findings(store, run, wait=True).value})


@router.get("/api/run/{name}/status")
def status(name: str, source: Database) -> Response:
    """Whether the run is under way or why it stopped, how many cells have each status, and what has been spent."""
    with source.open(name) as (store, run):
        counted = tally(store, name)
        of_run = run_state(store, run, counted)
    state = {
        Status.PENDING: counted.pending,
        Status.RUNNING: counted.running,
        Status.COMPLETED: counted.results,
        Status.FAILED: counted.killed,
        Status.SKIPPED: counted.skipped,
        Status.NOT_NEEDED: counted.not_needed,
    }
    state = {status: cells for status, cells in state.items() if cells}
    money = {"spend_usd": counted.spend_usd, "held_usd": counted.held_usd}
    return _json({"run_name": name, "state": state, **money, "run_state": of_run})


@router.get("/api/run/{name}/errors")
def errors(name: str, source: Database) -> Response:
    """The cells that were killed or skipped, and why."""
    with source.open(name) as (store, _):
        rows = [*store.with_status(name, Status.FAILED), *store.with_status(name, Status.SKIPPED)]
    failed = [{"cell_id": row.cell_id, "status": row.status, "error": row.error_message} for row in rows]
    return _json({"run_name": name, "failed_cells": failed})


@router.get("/run/{name}/export/{format}")
def export(name: str, format: str, source: Database, selection: Selected) -> Response:
    """Every cell that the filters match, as `csv` or `json`. Paging does not apply."""
    kind = format.lower()
    with source.open(name):
        if kind not in MEDIA_TYPES:
            raise HTTPException(400, f"Cannot export as {format!r}. Choose csv or json.")

    def lines() -> Iterator[bytes]:
        with source.open(name) as (store, _):
            query = selection.query(store, name)
            rows = result_rows(store, name, query, output=True)
            if kind == "csv":
                yield from csv_lines(rows, EXPORT_COLUMNS)
            else:
                yield from json_lines({"run_name": name, "count": store.count(name, query)}, rows)

    return StreamingResponse(_chunks(lines()), headers=attachment(f"{name}.{kind}"), media_type=MEDIA_TYPES[kind])


def attachment(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{quote(filename, safe="")}"'}


def _chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Lines in batches, as the server fetches each piece of a response through a worker thread."""
    remaining = iter(lines)
    while chunk := b"".join(islice(remaining, LINES_PER_CHUNK)):
        yield chunk


def _json(value: object) -> Response:
    return Response(to_json(value), media_type=MEDIA_TYPES["json"])
