"""`stats` and `compare`: what a run's results support."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run
from harness_evaluator.errors import InputError

if TYPE_CHECKING:
    from harness_evaluator.stats import RunComparison

commands = typer.Typer()


@commands.command()
def stats(
    run: RunName = None,
    db: Db = DEFAULT_DB,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the bootstrap.")] = 0,
    as_json: Json = False,
) -> None:
    """Show full leaderboards, token anatomy and the mixed model."""
    from harness_evaluator.cli.output import print_json
    from harness_evaluator.cli.views.results import print_analysis, print_board, print_harnesses
    from harness_evaluator.stats import analyze_results, boards
    from harness_evaluator.stats.harness_anatomy import run_anatomy

    with read_run(db, run, as_json) as (store, run):
        rows = store.rows(run)
        anatomy = run_anatomy(store, run, rows)
    ranked, analyses = boards(rows), analyze_results(rows, seed=seed)
    if as_json:
        print_json({"run_name": run, "boards": ranked, "anatomy": anatomy, "analyses": analyses})
        return
    for board in ranked:
        print_board(board, in_full=True)
    print_harnesses(anatomy, in_full=True)
    for analysis in analyses:
        print_analysis(analysis)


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
    from harness_evaluator.cli.output import print_json
    from harness_evaluator.cli.views.results import print_change

    if run is None or candidate is None:
        if fail_on_regression or baseline_db:
            raise InputError("--fail-on-regression and --baseline-db need two runs: the baseline, then the candidate.")
        _compare_within(db, run, as_json)
        return
    change = _compare_across(baseline_db or db, run, db, candidate, tolerance_pct / 100)
    if as_json:
        print_json(change)
    else:
        print_change(change, run, candidate)
    if fail_on_regression and change.regressions:
        raise typer.Exit(1)


def _compare_within(db: Path, run: str | None, as_json: bool) -> None:
    from harness_evaluator.cli.output import print_json
    from harness_evaluator.cli.views.results import print_pairs, print_verdict
    from harness_evaluator.stats import boards

    with read_run(db, run, as_json) as (store, run):
        ranked = boards(store.rows(run))
    if as_json:
        keys = ("comparisons", "verdict", "caveats")
        print_json({key: [item for board in ranked for item in getattr(board, key)] for key in keys})
        return
    for board in ranked:
        print_pairs(board.title, board.comparisons)
        print_verdict(board)


def _compare_across(baseline_db: Path, baseline: str, db: Path, candidate: str, tolerance: float) -> "RunComparison":
    from harness_evaluator.stats.runs import changed_tasks, compare_runs
    from harness_evaluator.store import Store

    with Store.read(baseline_db) as old, Store.read(db) as new:
        before, after = old.rows(old.run(baseline).name), new.rows(new.run(candidate).name)
        return compare_runs(before, after, tolerance=tolerance, without=changed_tasks(old, baseline, new, candidate))
