"""The SQLite database that holds runs, their cells and every call."""

from harness_evaluator.records import Attempt, Call, CallState, Cell, ExitClass, Row, Run, Status, StopReason, Verdict
from harness_evaluator.store.database import RowQuery, Store

__all__ = [
    "Attempt",
    "Call",
    "CallState",
    "Cell",
    "ExitClass",
    "Row",
    "RowQuery",
    "Run",
    "Status",
    "StopReason",
    "Store",
    "Verdict",
]
