"""`results`: a run's cells."""

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName, read_run

commands = typer.Typer()


@commands.command()
def results(run: RunName = None, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Show a run's cells, and its leaderboards."""
    from harness_evaluator.cli import output
    from harness_evaluator.cli.views.listing import print_cells
    from harness_evaluator.reporting.results import result_rows

    with read_run(db, run, as_json) as (store, run):
        if as_json:
            output.print_json_array(result_rows(store, run))
            return
        rows = store.rows(run)

    from harness_evaluator.cli.views.boards import print_leaderboards

    print_cells(rows)
    output.say()
    print_leaderboards(rows)
