"""`results`: a run's cells."""

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run

commands = typer.Typer()


@commands.command()
def results(run: RunName = None, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Show a run's cells, and its leaderboards."""
    from harness_evaluator.cli import output
    from harness_evaluator.reporting.exports import result_rows

    with read_run(db, run, as_json) as (store, run):
        if as_json:
            output.print_json_array(result_rows(store, run))
            return
        rows = store.rows(run)

    from harness_evaluator.cli.views.results import print_cells, print_leaderboards

    print_cells(rows)
    print_leaderboards(rows)
