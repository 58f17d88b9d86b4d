"""A run's report files: HTML, Markdown, JSON and CSV."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from itertools import tee, zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment

from harness_evaluator.config.files import replacing
from harness_evaluator.errors import InputError
from harness_evaluator.records import Run
from harness_evaluator.reporting.cells import ran_or_will
from harness_evaluator.reporting.exports import COLUMNS, csv_lines, json_lines, result_rows
from harness_evaluator.reporting.listing import of_every_arm
from harness_evaluator.reporting.rendering import html_environment, markdown_environment
from harness_evaluator.reporting.report_findings import report_findings
from harness_evaluator.reporting.summary import RunSummary, summarise
from harness_evaluator.stats import Board, Entry
from harness_evaluator.stats.harness_anatomy import RunAnatomy, run_anatomy
from harness_evaluator.store import Store
from harness_evaluator.store.totals import now

FORMATS = ("html", "md", "json", "csv")
BUFFER_BYTES = 2**20
MAX_TASKS = 100
MAX_CELLS = 1000
"""How much HTML and Markdown list. CSV and JSON hold everything."""


def write_report(store: Store, name: str, folder: Path, formats: Collection[str] = FORMATS) -> dict[str, Path]:
    """Write `NAME_report.FORMAT` for each format. Earlier files are replaced only once all are written."""
    run = store.run(name)
    paths = {kind: folder / f"{run.name}_report.{kind}" for kind in FORMATS if kind in formats}
    with ExitStack() as stack:
        try:
            drafts = {kind: stack.enter_context(replacing(path)) for kind, path in paths.items()}
        except OSError as error:
            why = "is a file, not a folder" if folder.is_file() else f"cannot be written to: {error.strerror}"
            raise InputError(f"{folder}: {why}. Name another folder with --output.") from None
        files = {kind: stack.enter_context(draft.open("wb", BUFFER_BYTES)) for kind, draft in drafts.items()}
        contents = _contents(store, run, paths)
        # The files are written in step, so that CSV and JSON can share one reading of the rows.
        for pieces in zip_longest(*contents.values(), fillvalue=b""):
            for kind, piece in zip(contents, pieces, strict=True):
                files[kind].write(piece)
        for file in files.values():
            file.close()  # a full disk must show before any file is replaced
    return paths


def _contents(store: Store, run: Run, formats: Collection[str]) -> dict[str, Iterator[bytes]]:
    """Each format in pieces. The rows of CSV and JSON are read only as they are asked for."""
    rows = store.rows(run.name)
    summary = summarise(store, run, rows)
    anatomy = run_anatomy(store, run.name, rows, summary.decisions)
    for_csv, for_json = tee(result_rows(store, run.name, output=True))
    listed = of_every_arm(ran_or_will(rows), MAX_CELLS)
    found = report_findings(store, run.name, rows, listed)
    shown = {"summary": summary, "anatomy": anatomy, "found": found, "cells": listed, "max_tasks": MAX_TASKS}
    contents = {
        "html": _page(html_environment(), "report.html", shown),
        "md": _page(markdown_environment(), "report.md", shown),
        "json": json_lines(_json_head(summary, anatomy) | {"findings": found.tracks}, for_json),
        "csv": csv_lines(for_csv, COLUMNS),
    }
    # The unwanted ones are dropped here, or `tee` would keep every row for a reader that never comes.
    return {kind: contents[kind] for kind in formats}


def _page(environment: Environment, template: str, values: Mapping[str, object]) -> Iterator[bytes]:
    yield environment.get_template(template).render(values, written_at=now()).encode()


def _json_head(summary: RunSummary, anatomy: RunAnatomy) -> dict[str, object]:
    return {
        "run_name": summary.run.name,
        "timestamp": now(),
        "run_state": summary.state,
        "decisions": summary.decisions,
        "total_cells": summary.tally.total_cells,
        "totals": summary.tally,
        "boards": summary.boards,
        "leaderboards": leaderboards_by_model(summary.boards),
        "anatomy": anatomy.arms,
        "cost_gaps": anatomy.cost_gaps,
        "task_titles": summary.task_titles,
        "suspect_tasks": summary.suspects,
        "failures": [
            {"kind": failure.kind.name.lower(), "name": failure.name, "cells": failure.cells}
            for failure in summary.failures
        ],
        "reconciliation": {
            harness: {**each.statuses, "largest_gap_pct": each.largest_gap_pct, "usage_partial": each.partial}
            for harness, each in summary.agreements.items()
        },
        "run": asdict(summary.run) | {"setups": summary.setups, "tasks": summary.task_digests},
    }


def leaderboards_by_model(boards: Iterable[Board]) -> dict[str, list[dict[str, Any]]]:
    """Each model's entries, by track and then best first, with their main figures also as display strings."""
    by_model: dict[str, list[dict[str, Any]]] = {}
    for board in boards:
        by_model.setdefault(board.model, []).extend(_display(entry) | asdict(entry) for entry in board.entries)
    return by_model


def _display(entry: Entry) -> dict[str, str | None]:
    success, tokens, cost, seconds = (
        estimate.value if estimate else None
        for estimate in (entry.mean_success, entry.tokens, entry.cost, entry.seconds)
    )
    figures: dict[str, tuple[float | None, Callable[[float], str]]] = {
        "success_pct": (success, lambda share: f"{share * 100:.1f}"),
        "success_class": (success, _success_class),
        "avg_tokens": (tokens, "{:.0f}".format),
        "avg_cost": (cost, "{:.6f}".format),
        "avg_time_s": (seconds, "{:.1f}".format),
        "avg_api_calls": (entry.calls, "{:.1f}".format),
    }
    shown = {name: None if value is None else write(value) for name, (value, write) in figures.items()}
    return {"harness": entry.harness, **shown}


def _success_class(share: float) -> str:
    share = round(share, 9)
    return "pass" if share >= 0.8 else "partial" if share >= 0.5 else "fail"
