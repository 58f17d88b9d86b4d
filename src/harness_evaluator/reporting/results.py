"""A run's cells as flat rows, keyed as the CSV columns."""

from collections.abc import Iterator
from typing import Any

import orjson

from harness_evaluator.store import RowQuery, Store
from harness_evaluator.store.database import EVERY_ROW, ROW_COLUMNS

Result = dict[str, Any]

_LEADING = (
    *("cell_id", "run_name", "harness", "model", "task_id", "track", "repeat"),
    *("exit_class", "success", "error_class", "error_message"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "total_cost"),
    *("latency_ms", "time_to_first_attempt_ms", "num_api_calls", "num_tool_calls"),
    *("diff", "test_output", "harness_metadata"),
)
_TRAILING = ("timestamp", "retry_count")
_ADDED = tuple(name for name in ROW_COLUMNS if name not in _LEADING + _TRAILING)

COLUMNS = (*_LEADING, *_TRAILING, *_ADDED)
"""Scripts read these by position, so a new column goes last."""
EXPORT_COLUMNS = (*_LEADING, "harness_stdout", "harness_stderr", *_TRAILING, *_ADDED)


def result_rows(store: Store, run: str, query: RowQuery = EVERY_ROW, *, output: bool = False) -> Iterator[Result]:
    """One row per cell, read as it is asked for. `output` adds what the harness printed. None means unknown."""
    blank: Result = dict.fromkeys(EXPORT_COLUMNS if output else COLUMNS)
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
        yield row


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
    return orjson.dumps(facts | attempt["conditions"]).decode()
