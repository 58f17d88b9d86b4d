"""One cell, two cells side by side, and a cell's patch and calls in full."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from harness_evaluator.dashboard.api import attachment
from harness_evaluator.dashboard.rendering import page
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.dashboard.source import Database
from harness_evaluator.records import Attempt, Call, CellFindings, Row, Status
from harness_evaluator.reporting.cells import ran_or_will
from harness_evaluator.reporting.text import plain
from harness_evaluator.stats.anatomy import Anatomy, PhaseConversation, read_cell
from harness_evaluator.stats.cell_analysis import cell_findings
from harness_evaluator.store import RowQuery, Store

MAX_CELLS_OF_TASK = 500

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True, slots=True)
class CellDetail:
    """All that is stored of one cell."""

    row: Row
    title: str | None
    """Its task's."""
    attempts: list[Attempt]
    anatomy: Anatomy
    conversations: list[PhaseConversation]
    calls: list[Call]
    """Of every attempt."""
    findings: CellFindings | None

    @property
    def attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def unfinished(self) -> bool:
        return self.row.status in (Status.PENDING, Status.RUNNING)

    @property
    def left_out(self) -> bool:
        """It never ran, and is not going to."""
        return self.row.status in (Status.SKIPPED, Status.NOT_NEEDED) and not self.attempts

    @property
    def growth(self) -> tuple[int | None, ...]:
        return tuple(prompt.tokens for phase in self.anatomy.phases for prompt in phase.growth)


@router.get("/run/{name}/cell/{cell_id:path}")
def cell(request: Request, name: str, cell_id: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        detail = _detail(store, name, cell_id)
        rivals = _cells_of_task(store, detail.row)
    return page(request, "cell.html", live=detail.unfinished, run=run, links=Links(name), detail=detail, rivals=rivals)


@router.get("/run/{name}/compare")
def compare(request: Request, name: str, a: str, b: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        details = [_detail(store, name, cell_id) for cell_id in (a, b)]
        rivals = [_cells_of_task(store, detail.row) for detail in details]
    live = any(detail.unfinished for detail in details)
    return page(request, "compare.html", live=live, run=run, links=Links(name), details=details, rivals=rivals)


@router.get("/run/{name}/diff/{cell_id:path}")
def diff(name: str, cell_id: str, source: Database) -> Response:
    """The patch, byte for byte."""
    with source.open(name) as (store, _):
        attempt = store.attempt(name, _row(store, name, cell_id).cell_id)
    patch = attempt.diff.encode(errors="replace") if attempt else b""
    return PlainTextResponse(patch, headers=attachment(f"{cell_id}.patch"))


@router.get("/call/{call_id}")
def call(call_id: str, source: Database) -> Response:
    """The request and the reply in full, as the gateway kept them."""
    with Store.read(source.path) as store:
        capture = store.calls.capture(call_id)
    if not (capture.request_headers or capture.request_body or capture.response_body):
        raise HTTPException(404, "Nothing was kept of this call: it has not ended, or its run was killed first.")
    request = _message("Request", capture.request_headers, capture.request_body)
    return PlainTextResponse(f"{request}\n\n{_message('Reply', capture.response_headers, capture.response_body)}\n")


def _message(title: str, headers: tuple[tuple[str, str], ...], body: bytes) -> str:
    lines = (f"=== {title}", *(f"{name}: {value}" for name, value in headers), "", body.decode(errors="replace"))
    return plain("\n".join(lines))


def _row(store: Store, run: str, cell_id: str) -> Row:
    if rows := store.rows(run, RowQuery(cell_id=cell_id)):
        return rows[0]
    raise HTTPException(404, f"Run {run!r} has no cell {cell_id!r}.")


def _detail(store: Store, run: str, cell_id: str) -> CellDetail:
    row, attempts = _row(store, run, cell_id), store.attempts(run, cell_id)
    title = store.task_titles(run).get(row.task_id)
    calls, findings = store.calls.select(run, cell_id), cell_findings(store, run, cell_id)
    return CellDetail(row, title, attempts, *read_cell(store, run, cell_id), calls, findings)


def _cells_of_task(store: Store, row: Row) -> list[Row]:
    """The cells of the same task, this one included."""
    rows = ran_or_will(store.rows(row.run_name, RowQuery(task_id=row.task_id, sort="task_id", limit=MAX_CELLS_OF_TASK)))
    return sorted(rows if row in rows else [*rows, row], key=lambda each: (each.model, each.harness, each.repeat))
