"""Writing a run's report files."""

from collections.abc import Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from harness_evaluator.config.files import replacing
from harness_evaluator.errors import InputError
from harness_evaluator.records import Run
from harness_evaluator.reporting.row_files import KINDS, RowFiles
from harness_evaluator.store import RowQuery, Store

FORMATS = ("html", "md", "json", "csv")
MAX_CELLS_IN_ONE_PROCESS = 20_000
SECOND_PROCESS_SHARE = 0.78
"""Of the rows. They take it about as long as the statistics and the other rows take the first."""


def write_report(store: Store, name: str, folder: Path, formats: Collection[str] = FORMATS) -> dict[str, Path]:
    """Write `NAME_report.FORMAT` for each format. Earlier files are replaced only once all are written."""
    run, cells = store.run(name), store.count(name)
    paths = {kind: folder / f"{run.name}_report.{kind}" for kind in FORMATS if kind in formats}
    with ExitStack() as stack:
        try:
            drafts = {kind: stack.enter_context(replacing(path)) for kind, path in paths.items()}
        except OSError as error:
            why = "is a file, not a folder" if folder.is_file() else f"cannot be written to: {error.strerror}"
            raise InputError(f"{folder}: {why}. Name another folder with --output.") from None
        rows = RowFiles(name, {kind: drafts[kind] for kind in KINDS if kind in drafts})
        rows.begin()
        if cells <= MAX_CELLS_IN_ONE_PROCESS:
            findings = _write_pages(store, run, drafts)
            rows.add_rows(store, RowQuery())
        else:
            scratch = Path(stack.enter_context(TemporaryDirectory(dir=folder, prefix=".")))
            rest = RowFiles(name, {kind: scratch / kind for kind in rows.paths})
            split = int(cells * SECOND_PROCESS_SHARE)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                first = pool.submit(rows.add_rows_from, store.path, RowQuery(limit=split))
                findings = _write_pages(store, run, drafts)
                rest.add_rows(store, RowQuery(offset=split))
                first.result()
            rows.add_files(rest)
        rows.end(findings)
    return paths


def _write_pages(store: Store, run: Run, drafts: Mapping[str, Path]) -> dict[str, object]:
    from harness_evaluator.reporting import page_files  # slow to import, and the second process has no use for it

    return page_files.write(store, run, drafts) if drafts.keys() - {"csv"} else {}
