"""The pages of one cell, and of two side by side."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from harness_evaluator.dashboard.api import attachment
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.dashboard.source import Database
from harness_evaluator.dashboard.views import page
from harness_evaluator.records import Attempt, Call, Row, Status
from harness_evaluator.reporting.text import plain
from harness_evaluator.stats.anatomy import Anatomy, PhaseConversation, read_cell
from harness_evaluator.store import RowQuery, Store

MAX_RIVALS = 500

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True, slots=True)
class CellDetail:
    """All that is stored of one cell."""

    row: Row
    attempts: list[Attempt]
    anatomy: Anatomy
    conversations: list[PhaseConversation]
    calls: list[Call]
    """Of every attempt."""

    @property
    def attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def unfinished(self) -> bool:
        return self.row.status in (Status.PENDING, Status.RUNNING)

    @property
    def growth(self) -> tuple[int | None, ...]:
        return tuple(context.tokens for phase in self.anatomy.phases for context in phase.growth)


@router.get("/run/{name}/cell/{cell_id:path}")
def cell(request: Request, name: str, cell_id: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        story = _story(store, name, cell_id)
        rivals = _rivals(store, story.row)
    return page(request, "cell.html", live=story.unfinished, run=run, links=Links(name), story=story, rivals=rivals)


@router.get("/run/{name}/compare")
def compare(request: Request, name: str, a: str, b: str, source: Database) -> HTMLResponse:
    with source.open(name) as (store, run):
        stories = [_story(store, name, cell_id) for cell_id in (a, b)]
        rivals = [_rivals(store, story.row) for story in stories]
    live = any(story.unfinished for story in stories)
    return page(request, "compare.html", live=live, run=run, links=Links(name), stories=stories, rivals=rivals)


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


def _story(store: Store, run: str, cell_id: str) -> CellDetail:
    row, attempts = _row(store, run, cell_id), store.attempts(run, cell_id)
    return CellDetail(row, attempts, *read_cell(store, run, cell_id), store.calls.select(run, cell_id))


def _rivals(store: Store, row: Row) -> list[Row]:
    """The cells of the same task, this one included."""
    rows = store.rows(row.run_name, RowQuery(task_id=row.task_id, sort="task_id", limit=MAX_RIVALS))
    return sorted(rows if row in rows else [*rows, row], key=lambda each: (each.model, each.harness, each.repeat))
