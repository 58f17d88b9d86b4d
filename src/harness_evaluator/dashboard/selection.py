"""Which cells a request asks for, and the addresses that pages link to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args
from urllib.parse import quote, urlencode

from fastapi import Query
from pydantic import BaseModel, Field, model_validator

from harness_evaluator.config import TaskTrack
from harness_evaluator.records import ExitClass, FindingKind, Status, StopReason
from harness_evaluator.reporting.grids import Grid
from harness_evaluator.reporting.tables import Value
from harness_evaluator.stats import Board, Entry
from harness_evaluator.stats.cell_analysis import with_finding
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.store.database import NO_REVIEWER, ROW_COLUMNS
from harness_evaluator.wording import least_shown_as, series

MAX_PER_PAGE = 500

Sort = Literal[
    "harness",
    "model",
    "task_id",
    "repeat",
    "exit_class",
    "success",
    "total_tokens",
    "total_cost",
    "latency_ms",
    "num_api_calls",
]
ErrorName = Literal[
    "success",
    "partial",
    "overfit",
    "timeout",
    "refusal",
    "wrong_approach",
    "crash",
    "no_change",
    "no_submission",
    "judge_error",
    "retry_exhausted",
    "non_retryable",
]
ReconciliationStatus = Literal["reconciled", "discrepancy", "single_source", "no_data"]


def _one_of(values: Iterable[str], meaning: str) -> Any:
    return Field(None, description=f"{meaning}: {series(values, 'or')}.")


class RanOrWill(RowQuery):
    """Leaves out the cells that were skipped or not needed."""

    def where(self, run: str) -> tuple[str, list[object]]:
        tests, values = super().where(run)
        return f"{tests} AND status NOT IN ('{Status.SKIPPED}', '{Status.NOT_NEEDED}')", values


class FormQuery(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends every field, filled in or not."""
        trimmed = {key: value.strip() if isinstance(value, str) else value for key, value in given.items()}
        return {key: value for key, value in trimmed.items() if value not in ("", [""])}


class Selection(FormQuery):
    model: str | None = Field(None, description="Only this model.")
    harness: str | None = Field(None, description="Only this harness.")
    reviewer: str | None = Field(None, description=f"Only this reviewer. {NO_REVIEWER} matches cells that have none.")
    track: TaskTrack | None = _one_of(TaskTrack, "Only this track")
    task_id: str | None = Field(None, description="Only the task with exactly this id.")
    task: str | None = Field(None, description="Only tasks whose id or title holds this text, in any letter case.")
    min_success: float | None = Field(None, ge=0, le=1, description="Only results with at least this success, 0 to 1.")
    min_success_pct: float | None = Field(None, ge=0, le=100, description="The same in percent, as pages round it.")
    status: Status | None = _one_of(Status, "Only this status, where failed means killed")
    exit_class: ExitClass | None = _one_of(ExitClass, "Only this outcome")
    error_class: ErrorName | None = _one_of(get_args(ErrorName), "Only this class of failure")
    stop_reason: StopReason | None = _one_of(StopReason, "Only attempts that ended for this reason")
    reconciliation: ReconciliationStatus | None = _one_of(get_args(ReconciliationStatus), "Only this token check")
    finding: FindingKind | None = _one_of(FindingKind, "Only results with this finding")
    sort: Sort | None = _one_of(get_args(Sort), "The column to sort by, with unknown values last")
    order: Literal["asc", "desc"] = Field("asc", description="asc or desc.")
    page: int = Field(1, ge=1, description="From 1. A page past the end gives the last.")
    per_page: int = Field(50, ge=1, le=MAX_PER_PAGE, description=f"At most {MAX_PER_PAGE}.")

    @property
    def filters(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"sort", "order", "page", "per_page"})

    def query(self, store: Store, run: str) -> RowQuery:
        """The matching cells of all pages."""
        return RowQuery(
            **{name: value for name, value in self.filters.items() if name in ROW_COLUMNS},
            min_success=self._least_success(),
            task_ids=store.find_tasks(run, self.task) if self.task else None,
            among=with_finding(store, run, self.finding) if self.finding else None,
            sort=self.sort or "cell_id",
            descending=self.order == "desc",
        )

    def _least_success(self) -> float | None:
        if self.min_success_pct is None:
            return self.min_success
        return max(least_shown_as(self.min_success_pct), self.min_success or 0)

    @property
    def least_percent(self) -> str:
        """Both bounds on success, for the one field of the form."""
        bounds = (self.min_success_pct, None if self.min_success is None else self.min_success * 100)
        given = [bound for bound in bounds if bound is not None]
        return f"{max(given):.10g}" if given else ""

    def covered(self, shown: Iterable[Board | Grid]) -> list[Board | Grid]:
        """Only the track, model and reviewer choose boards. A ranking of a part of a board's cells would mislead."""
        return [each for each in shown if any(map(self._covers, each.entries))]

    def _covers(self, entry: Entry) -> bool:
        same_model = self.model in (None, entry.model) and self.reviewer in (None, entry.reviewer or NO_REVIEWER)
        return same_model and self.track in (None, entry.track)

    def paged(self, total: int) -> "Page":
        return page_of(total, self.per_page, self.page)


def page_of(total: int, size: int, number: int) -> "Page":
    """A number past the end gives the last page."""
    pages = max(1, math.ceil(total / size))
    return Page(min(number, pages), pages, size, total)


Selected = Annotated[Selection, Query()]


@dataclass(frozen=True, slots=True)
class Page:
    number: int
    pages: int
    size: int
    total: int

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)

    def of(self, query: RowQuery) -> RowQuery:
        """The query for this page. Its limit is exact, so that the database can stop at the last match."""
        return replace(query, limit=self.end - self.start, offset=self.start)


class Links:
    """Addresses within one run. Those that sort, page or export keep the rest of the selection."""

    def __init__(self, run: str, selection: Selection | None = None) -> None:
        self.run = f"/run/{quote(run, safe='')}"
        self._selection = selection or Selection.model_validate({})

    def cell(self, cell_id: str) -> str:
        return f"{self.run}/cell/{quote(cell_id, safe='')}"

    def diff(self, cell_id: str) -> str:
        return f"{self.run}/diff/{quote(cell_id, safe='')}"

    def cells(self, **filters: object) -> str:
        return f"{self.run}{_query(filters)}#cells"

    def of(self, value: Value) -> str | None:
        """Where a value in a table leads, if anywhere."""
        if value.cell_id is not None:
            return self.cell(value.cell_id) + (value.anchor and f"#{quote(value.anchor)}")
        return self.cells(**value.filters) if value.filters else None

    def compare(self, a: str, b: str) -> str:
        return f"{self.run}/compare{_query({'a': a, 'b': b})}"

    def changed(self, **changes: object) -> str:
        """The query of the selection with these changes. None removes a parameter."""
        return _query(self._selection.model_dump(exclude_defaults=True, exclude={"page"}) | changes)

    def sorted_by(self, column: str) -> str | None:
        return f"{self._selection.order}ending" if self._selection.sort == column else None

    def sort(self, column: str) -> str:
        order = "desc" if self.sorted_by(column) == "ascending" else None
        return f"{self.run}{self.changed(sort=column, order=order)}#cells"

    def export(self, kind: str) -> str:
        return f"{self.run}/export/{kind}{self.changed(per_page=None)}"


def _query(parameters: dict[str, object]) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"?{urlencode(given)}" if given else ""
