"""One cell, two cells side by side, and a cell's patch and calls in full."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from harness_evaluator.dashboard.api import attachment
from harness_evaluator.dashboard.rendering import page
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.dashboard.source import Database
from harness_evaluator.errors import InputError
from harness_evaluator.records import Row, Run
from harness_evaluator.reporting.cell_detail import CellDetail, read_detail
from harness_evaluator.reporting.cell_gap import explain_gap
from harness_evaluator.reporting.cells import ran_or_will
from harness_evaluator.reporting.text import plain
from harness_evaluator.store import RowQuery, Store

MAX_CELLS_OF_TASK = 500

router = APIRouter(include_in_schema=False)


@router.get("/run/{name}/cell/{cell_id:path}")
def cell(request: Request, name: str, cell_id: str, source: Database, attempt: int | None = None) -> HTMLResponse:
    with source.open(name) as (store, run):
        detail = _detail(store, name, cell_id, attempt)
        rivals = _cells_of_task(store, detail.row)
    return _page(request, "cell.html", run, [detail], detail=detail, rivals=rivals)


@router.get("/run/{name}/compare")
def compare(request: Request, name: str, a: str, b: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        details = [_detail(store, name, cell_id) for cell_id in (a, b)]
        rivals = [_cells_of_task(store, detail.row) for detail in details]
    return _page(request, "compare.html", run, details, details=details, rivals=rivals, gap=explain_gap(*details))


@router.get("/run/{name}/diff/{cell_id:path}")
def diff(name: str, cell_id: str, source: Database, attempt: int | None = None) -> Response:
    """The patch, byte for byte."""
    with source.open(name) as (store, _):
        stored = store.attempts(name, _row(store, name, cell_id).cell_id)
    chosen = [each for each in stored if attempt in (None, each.number)]
    patch = chosen[-1].diff.encode(errors="replace") if chosen else b""
    return PlainTextResponse(patch, headers=attachment(f"{cell_id}.patch"))


@router.get("/call/{call_id}")
def call(call_id: str, source: Database) -> Response:
    """The request and the reply in full, as the gateway kept them."""
    with Store.read(source.path) as store:
        capture = store.calls.capture(call_id)
    if not (capture.request_headers or capture.request_body or capture.response_body):
        raise HTTPException(
            404, "Nothing was kept of this call: it is in flight, its run was killed, or it was left out of an export."
        )
    request = _message("Request", capture.request_headers, capture.request_body)
    return PlainTextResponse(f"{request}\n\n{_message('Reply', capture.response_headers, capture.response_body)}\n")


def _message(title: str, headers: tuple[tuple[str, str], ...], body: bytes) -> str:
    lines = (f"=== {title}", *(f"{name}: {value}" for name, value in headers), "", body.decode(errors="replace"))
    return plain("\n".join(lines))


def _row(store: Store, run: str, cell_id: str) -> Row:
    if rows := store.rows(run, RowQuery(cell_id=cell_id)):
        return rows[0]
    raise HTTPException(404, f"Run {run!r} has no cell {cell_id!r}.")


def _detail(store: Store, run: str, cell_id: str, attempt: int | None = None) -> CellDetail:
    try:
        return read_detail(store, _row(store, run, cell_id), attempt)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def _page(request: Request, template: str, run: Run, shown: list[CellDetail], **values: object) -> HTMLResponse:
    live = any(each.is_live for each in shown)
    watching = any(state.active or state.stopped for each in shown if (state := each.run_state))
    return page(request, template, status=200, live=live, watching=watching, run=run, links=Links(run.name), **values)


def _cells_of_task(store: Store, row: Row) -> list[Row]:
    """The cells of the same task, this one included."""
    rows = ran_or_will(store.rows(row.run_name, RowQuery(task_id=row.task_id, sort="task_id", limit=MAX_CELLS_OF_TASK)))
    rows += [row] * all(each.cell_id != row.cell_id for each in rows)
    return sorted(rows, key=lambda each: (each.model, each.harness, each.reviewer or "", each.repeat))
