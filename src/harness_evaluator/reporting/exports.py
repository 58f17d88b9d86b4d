"""A run's cells for other programs: flat rows as CSV and JSON, and diffs as SWE-bench predictions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from harness_evaluator.config.files import replacing
from harness_evaluator.records import CellFindings, Row, Status
from harness_evaluator.reporting.long_fields import SURELY_FITS, fitted_json, fitted_text
from harness_evaluator.reporting.text import plain, to_json
from harness_evaluator.stats.cell_analysis import analyse_missing, cell_findings
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.store.database import EVERY_ROW, ROW_COLUMNS
from harness_evaluator.store.run_state import run_state

Result = dict[str, Any]

_LEADING = (
    *("cell_id", "run_name", "harness", "model", "task_id", "track", "repeat"),
    *("exit_class", "success", "error_class", "error_message"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "total_cost"),
    *("latency_ms", "time_to_first_attempt_ms", "num_api_calls", "num_tool_calls"),
    *("diff", "test_output", "harness_metadata"),
)
_TRAILING = ("timestamp", "retry_count")
_FINDINGS = ("findings", "findings_unknown", "finding_details")
_BEFORE_FINDINGS = ROW_COLUMNS.index("mismatch") + 1
_BY_AGE = (*ROW_COLUMNS[:_BEFORE_FINDINGS], *_FINDINGS, *ROW_COLUMNS[_BEFORE_FINDINGS:], "run_state")
_ADDED = tuple(name for name in _BY_AGE if name not in _LEADING + _TRAILING)

COLUMNS = (*_LEADING, *_TRAILING, *_ADDED)
"""Scripts read these by position, so a new column goes last."""
EXPORT_COLUMNS = (*_LEADING, "harness_stdout", "harness_stderr", *_TRAILING, *_ADDED)
_HOLD_JSON = ("harness_metadata", "finding_details")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0b\uff0d\uff1d\uff20]")  # the last four are their full-width forms


def result_rows(store: Store, run: str, query: RowQuery = EVERY_ROW, *, output: bool = False) -> Iterator[Result]:
    """One row per cell, read as it is asked for. `output` adds what the harness printed. None means unknown."""
    blank: Result = dict.fromkeys(EXPORT_COLUMNS if output else COLUMNS)
    blank["run_state"] = run_state(store, store.run(run)).kind.value
    if query.limit is None:
        analyse_missing(store, run)
    for values, attempt in store.scan(run, query):
        row = blank.copy()
        row.update(zip(ROW_COLUMNS, values, strict=True))
        for flag in ("usage_partial", "scripted", "call_failed"):
            row[flag] = bool(row[flag])
        row["retry_count"] = max(row["attempts"] - 1, 0)
        if attempt:
            row["diff"] = attempt["diff"]
            row["test_output"] = attempt["verdict"] and attempt["verdict"]["test_output"]
            row["harness_metadata"] = _metadata(row, attempt)
            if output:
                row["harness_stdout"], row["harness_stderr"] = attempt["stdout"], attempt["stderr"]
        if row["status"] == Status.COMPLETED and (found := cell_findings(store, run, row["cell_id"])):
            row.update(zip(_FINDINGS, _findings(found), strict=True))
        yield row


def _findings(found: CellFindings) -> tuple[str, str, str]:
    return " ".join(found.kinds), " ".join(found.unknown), _quick_json(found.found).decode()


def _metadata(row: Result, attempt: dict[str, Any]) -> str:
    facts = {
        "harness": row["harness"],
        "model": row["model"],
        "review_model": row["reviewer"],
        "observability_tier": attempt["observability_tier"],
        "phases": [
            {key: phase[key] for key in ("name", "model", "stop_reason", "seconds", "exit_code")}
            for phase in attempt["phases"]
        ],
        "reconciliation": attempt["reconciliation"],
    }
    return _quick_json(facts | attempt["conditions"]).decode()


def _quick_json(value: object) -> bytes:
    """As `to_json`, which a large run would wait seconds for. msgspec cannot escape what is not printable ASCII."""
    with suppress(UnicodeEncodeError):
        if (encoded := msgspec.json.encode(value)).isascii() and b"\x7f" not in encoded:
            return encoded
    return to_json(value).encode()


def json_lines(head: Mapping[str, object], rows: Iterable[Result]) -> Iterator[bytes]:
    """One object with the keys of `head`, and then `results`. A large run's rows do not fit in memory together."""
    yield to_json({**head, "results": []}).removesuffix("]}").encode()
    for number, row in enumerate(rows):
        yield (b",\n" if number else b"\n") + _quick_json(row)
    yield b"\n]}\n"


def csv_lines(rows: Iterable[Result], columns: Sequence[str]) -> Iterator[bytes]:
    yield f"{','.join(columns)}\r\n".encode()
    for row in rows:
        yield csv_line([_fitted(row[column], column) for column in columns])


def _fitted(value: object, column: str) -> object:
    if not isinstance(value, str) or len(value) <= SURELY_FITS:
        return value
    return fitted_json(value) if column in _HOLD_JSON else fitted_text(value)


def csv_line(values: Iterable[object]) -> bytes:
    """All text is quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside it."""
    return f"{plain(','.join(map(_csv_field, values)))}\r\n".encode()


def _csv_field(value: object) -> str:
    """Unknown is an empty field with no quotes, which databases load as null.

    Before Python 3.12, a `csv.writer` that quotes all text quotes None too.
    """
    if not isinstance(value, str):
        return "" if value is None else str(value)
    # An apostrophe keeps a spreadsheet from taking the text for a formula.
    opening = "\"'" if _FORMULA.match(value) else '"'
    return opening + value.replace('"', '""') + '"'


def write_predictions(store: Store, rows: Sequence[Row], folder: Path) -> Iterator[Path]:
    """SWE-bench takes one prediction for an instance, so each harness, model and repeat gets a file of its own."""
    systems: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        systems[_without_task(row)].append(row)
    for system, cells in systems.items():
        path = folder / f"{system}.jsonl"
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            for row in cells:
                attempt = store.attempt(row.run_name, row.cell_id)
                patch = attempt.diff if attempt else ""
                # SWE-bench names its log folders after the model, so two files must not share that name.
                prediction = {"instance_id": row.task_id, "model_name_or_path": system, "model_patch": patch}
                file.write(json.dumps(prediction) + "\n")
        yield path


def _without_task(row: Row) -> str:
    before, _, after = row.cell_id.rpartition(f"__{row.task_id}__r{row.repeat}")
    return f"{before}__r{row.repeat}{after}"
