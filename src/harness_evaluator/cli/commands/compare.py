"""`compare`: the harnesses of one run in pairs, or one run against another."""

from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run
from harness_evaluator.errors import InputError

commands = typer.Typer()


@commands.command()
def compare(
    run: RunName = None,
    candidate: Annotated[
        str | None, typer.Argument(metavar="[RUN_B]", help="A second run, to compare with the first as its baseline.")
    ] = None,
    db: Db = DEFAULT_DB,
    baseline_db: Annotated[Path | None, typer.Option(help="The database of the first run, if it is another.")] = None,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 1 if RUN_B clearly passes less, costs more or is slower.")
    ] = False,
    tolerance_pct: Annotated[float, typer.Option(min=0, help="A rise in cost or time that is no regression.")] = 10,
    as_json: Json = False,
) -> None:
    """Compare harnesses in pairs, or one run with another."""
    from harness_evaluator.cli.views.change import print_change
    from harness_evaluator.cli.views.results import print_comparisons
    from harness_evaluator.stats import boards
    from harness_evaluator.stats.runs import changed_tasks, compare_runs

    if run is None or candidate is None:
        if fail_on_regression or baseline_db:
            raise InputError("--fail-on-regression and --baseline-db need two runs: the baseline, then the candidate.")
        with read_run(db, run, as_json) as (store, run):
            print_comparisons(boards(store.rows(run)), as_json)
        return
    with read_run(baseline_db or db, run, as_json) as (old, run), read_run(db, candidate, as_json) as (new, candidate):
        changed = changed_tasks(old, run, new, candidate)
        change = compare_runs(old.rows(run), new.rows(candidate), tolerance=tolerance_pct / 100, without=changed)
    if as_json:
        output.print_json(change)
    else:
        print_change(change, run, candidate)
    if fail_on_regression and change.regressions:
        raise typer.Exit(1)
