"""`show` and `export`: what happened in a run's cells."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run
from harness_evaluator.errors import InputError

commands = typer.Typer()


class ExportFormat(StrEnum):
    ATIF = "atif"
    SWEBENCH = "swebench"


@commands.command()
def show(
    run: RunName = None,
    cell: Annotated[
        str | None, typer.Argument(metavar="[CELL]", help="A cell's id, or part of it. Without it, list the ids.")
    ] = None,
    db: Db = DEFAULT_DB,
    full: Annotated[bool, typer.Option("--full", help="Shorten nothing, and include the system prompt.")] = False,
    as_json: Json = False,
) -> None:
    """Show one cell in detail. Its conversation, diff and tests, and where its tokens went."""
    from harness_evaluator.cli import output
    from harness_evaluator.cli.views.cell import find_cell, print_cell_detail
    from harness_evaluator.stats.anatomy import read_cell

    with read_run(db, run, as_json) as (store, run):
        if cell is None:
            ids = [row.cell_id for row in store.rows(run)]
            if as_json:
                output.print_json(ids)
            else:
                output.say("\n".join(ids))
            return
        row = find_cell(store, run, cell)
        attempt = store.attempt(run, row.cell_id)
        anatomy, phases = read_cell(store, run, row.cell_id)
    if as_json:
        output.print_json({"cell": row, "attempt": attempt, "anatomy": anatomy, "phases": phases})
    else:
        print_cell_detail(row, attempt, phases, anatomy, full=full)


@commands.command()
def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")],
    form: Annotated[ExportFormat, typer.Option("--format", case_sensitive=False, help="Trajectories, or predictions.")],
    folder: Annotated[
        Path | None, typer.Option("--output", help="The folder to write into.  [default: exports/RUN/FORMAT]")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write ATIF trajectories or SWE-bench predictions."""
    from harness_evaluator.cli import output
    from harness_evaluator.config.base import in_home
    from harness_evaluator.config.files import make_folder
    from harness_evaluator.records import Status
    from harness_evaluator.reporting.atif import write_trajectories
    from harness_evaluator.reporting.exports import write_predictions
    from harness_evaluator.store import RowQuery, Store
    from harness_evaluator.wording import count

    with Store.read(db) as store:
        store.run(run)
        if not (rows := store.rows(run, RowQuery(status=Status.COMPLETED))):
            raise InputError(f"run {run!r} has no results yet, so there is nothing to export.")
        folder = in_home(folder or Path("exports", run, form))
        try:
            make_folder(folder)
            files = list((write_trajectories if form is ExportFormat.ATIF else write_predictions)(store, rows, folder))
        except OSError as error:
            raise InputError(f"{folder}: cannot be written to: {error.strerror}. Give another --output.") from None
        left_out = {"with no result": store.count(run) - len(rows)}
    if form is ExportFormat.ATIF:
        left_out["that called no model"] = len(rows) - len(files)
    for why, cells in left_out.items():
        if cells:
            output.warn(f"Left out {count(cells, 'cell')} {why}.")
    if as_json:
        output.print_json(files)
    else:
        output.say(f"Wrote {count(len(files), 'file')} to {folder}")
