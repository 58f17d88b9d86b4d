"""The part of a report that states findings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from harness_evaluator.records import Run
from harness_evaluator.reporting.leaderboards import leaderboards
from harness_evaluator.reporting.rendering import html_environment, markdown_environment
from harness_evaluator.reporting.summary import RunSummary, summarise
from harness_evaluator.stats.anatomy import HarnessAnatomy, run_anatomy
from harness_evaluator.store import Store
from harness_evaluator.store.totals import now

MAX_TASKS = 100
MAX_CELLS = 1000
"""How much HTML and Markdown list. CSV and JSON hold everything."""


def write(store: Store, run: Run, files: Mapping[str, Path]) -> dict[str, object]:
    """Write the HTML and the Markdown, and give the same findings for the JSON."""
    rows = store.rows(run.name)
    summary, anatomy = summarise(store, run, rows), run_anatomy(store, run.name, rows)
    shown = {"summary": summary, "anatomy": anatomy, "cells": rows[:MAX_CELLS], "max_tasks": MAX_TASKS}
    for kind, environment in (("html", html_environment), ("md", markdown_environment)):
        if kind in files:
            page = environment().get_template(f"report.{kind}").render(shown, written_at=now())
            files[kind].write_bytes(page.encode())
    return _findings(summary, anatomy)


def _findings(summary: RunSummary, anatomy: Sequence[HarnessAnatomy]) -> dict[str, object]:
    return {
        "timestamp": now(),
        "total_cells": summary.tally.total_cells,
        "totals": summary.tally,
        "boards": summary.boards,
        "leaderboards": leaderboards(summary.boards),
        "anatomy": anatomy,
        "failures": [
            {"kind": failure.kind.name.lower(), "name": failure.name, "cells": failure.cells}
            for failure in summary.failures
        ],
        "reconciliation": {
            harness: {**each.statuses, "largest_gap_pct": each.largest_gap_pct, "usage_partial": each.partial}
            for harness, each in summary.agreements.items()
        },
        "run": asdict(summary.run) | {"setups": summary.provenance.setups, "tasks": summary.provenance.tasks},
    }
