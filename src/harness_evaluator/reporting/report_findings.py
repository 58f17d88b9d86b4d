"""What a report file shows of findings, and the filter that leads from a rate to its cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from harness_evaluator.records import CellFindings, FindingKind, Row
from harness_evaluator.reporting.findings import ByCell
from harness_evaluator.reporting.tables import Value
from harness_evaluator.reporting.text import to_json
from harness_evaluator.stats.cell_analysis import read_findings, stored_findings
from harness_evaluator.stats.finding_rates import TrackFindings, finding_rates
from harness_evaluator.store import Store
from harness_evaluator.store.database import NO_REVIEWER
from harness_evaluator.wording import words

FIELDS = ("harness", "model", "reviewer", "track")


class CellFilter:
    """A report has no server, so its script takes a filter from the address's fragment."""

    def __init__(self, rows: Sequence[Row], listed: Sequence[Row], found: ByCell, kinds: Sequence[FindingKind]) -> None:
        """The choices come from all `rows`, so that a link to cells that are not `listed` matches no others."""
        self.choices: dict[str, dict[str, str]] = {"finding": {kind: kind.label for kind in kinds}} if kinds else {}
        """By field, each value with its label. A field that has one value needs no filter."""
        for field in FIELDS:
            if len(values := {getattr(row, field) or NO_REVIEWER for row in rows}) > 1:
                self.choices[field] = {value: words(value) if field == "track" else value for value in sorted(values)}
        self.as_json = to_json([self._values(row, found[row.cell_id]) for row in listed])
        """For each line of the table, the values that each field matches."""

    def _values(self, row: Row, findings: CellFindings | None) -> dict[str, Sequence[str]]:
        own = {field: [getattr(row, field) or NO_REVIEWER] for field in FIELDS if field in self.choices}
        return {**own, "finding": findings.kinds if findings else ()}

    def of(self, value: Value) -> str | None:
        """Where a value in a table leads, if anywhere."""
        return f"#cells?{urlencode(value.filters)}" if value.filters else None


@dataclass(frozen=True, slots=True)
class ReportFindings:
    tracks: list[TrackFindings]
    cell_ids: dict[FindingKind, list[str]]
    """For each kind that was found."""
    by_cell: ByCell
    """Only of the cells that are listed."""
    filter: CellFilter


def report_findings(store: Store, run: str, rows: Sequence[Row], listed: Sequence[Row]) -> ReportFindings:
    having: defaultdict[FindingKind, list[str]] = defaultdict(list)

    def noted() -> Iterator[tuple[str, CellFindings]]:
        for cell_id, findings in read_findings(store, run):
            for kind in findings.kinds:
                having[kind].append(cell_id)
            yield cell_id, findings

    tracks = finding_rates(rows, noted())
    cell_ids = {kind: sorted(having[kind]) for kind in FindingKind if kind in having}
    by_cell = {row.cell_id: stored_findings(store, run, row.cell_id) for row in listed}
    return ReportFindings(tracks, cell_ids, by_cell, CellFilter(rows, listed, by_cell, list(cell_ids)))
