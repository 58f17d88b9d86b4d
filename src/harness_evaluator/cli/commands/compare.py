"""`compare`: the harnesses of one run in pairs, or one run against another."""

from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run
from harness_evaluator.errors import InputError, StoreError

commands = typer.Typer()

EXIT_CODES = {"no_regression": 0, "regression": 1, "inconclusive": 3}
STANDARD_OUTPUT = Path("-")


@commands.command()
def compare(
    run: RunName = None,
    candidate: Annotated[
        str | None, typer.Argument(metavar="[RUN_B]", help="A second run, to compare with the first as its baseline.")
    ] = None,
    db: Db = DEFAULT_DB,
    baseline_db: Annotated[Path | None, typer.Option(help="The database of the first run, if it is another.")] = None,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 1 if RUN_B clearly passes less often or costs more.")
    ] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="MEASURES", help="Exit 1 if any is clearly worse: pass-rate, cost, time. Repeatable."),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Exit 3 if the pass rate may have fallen by more. 0.1 is ten points."),
    ] = None,
    tolerance_pct: Annotated[float, typer.Option(min=0, help="A rise in cost or time that is no regression.")] = 10,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write Markdown for a pull request. - is standard output.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare harnesses in pairs, or one run with another."""
    from harness_evaluator.cli.views.change import print_change
    from harness_evaluator.cli.views.decision import print_decisions
    from harness_evaluator.cli.views.results import print_comparisons, print_not_as_shipped
    from harness_evaluator.config.run import require_margin
    from harness_evaluator.reporting.change import read_change, to_markdown
    from harness_evaluator.reporting.setups import read_setups
    from harness_evaluator.stats import boards
    from harness_evaluator.stats.decision import stored_decisions
    from harness_evaluator.stats.harness_anatomy import run_anatomy

    gate = fail_on_regression or bool(fail_on) or margin is not None
    if run is None or candidate is None:
        if gate or baseline_db or markdown:
            raise InputError(
                "--fail-on-regression, --fail-on, --margin, --markdown and --baseline-db need two runs: "
                "the baseline, then the candidate."
            )
        with read_run(db, run, as_json) as (store, run):
            rows = store.rows(run)
            decided = stored_decisions(store, store.run(run), rows)
            anatomy = run_anatomy(store, run, rows, decided)
            setups = [] if as_json else read_setups(store, run, rows)
        if not as_json:
            print_decisions(decided)
            print_not_as_shipped(setups)
        print_comparisons(boards(rows), anatomy, as_json)
        return
    measures, baseline_db = _measures(fail_on or [], fail_on_regression), baseline_db or db
    require_margin(margin or 0, "--margin")
    _check_markdown(markdown, as_json, (db, baseline_db))
    try:
        with read_run(baseline_db, run, as_json) as (old, run), read_run(db, candidate, as_json) as (new, candidate):
            options = {"tolerance": tolerance_pct / 100, "fail_on": measures, "margin": margin}
            report = read_change(old, run, new, candidate, **options)
    except StoreError as error:  # Left alone, it would exit 1, which means a regression.
        raise InputError(str(error)) from None
    if markdown and markdown != STANDARD_OUTPUT:
        _write(markdown, to_markdown(report))
    if markdown == STANDARD_OUTPUT:
        typer.echo(to_markdown(report), nl=False)
    elif as_json:
        output.print_json(report.as_json())
    else:
        print_change(report)
    raise typer.Exit(EXIT_CODES[report.change.outcome] if gate else 0)


def _measures(fail_on: list[str], fail_on_regression: bool) -> list[str]:
    """The two flags add up, so that neither can loosen the gate that the other sets."""
    from harness_evaluator.stats.runs import DEFAULT_MEASURES, read_measures

    try:
        named = read_measures(fail_on) if fail_on else []
    except InputError as error:
        raise InputError(f"--fail-on: {error}") from None
    return [*named, *(DEFAULT_MEASURES if fail_on_regression or not named else ())]


def _check_markdown(file: Path | None, as_json: bool, databases: tuple[Path, Path]) -> None:
    if file == STANDARD_OUTPUT and as_json:
        raise InputError("--markdown - and --json would both print. Give --markdown a file.")
    if file and file.resolve() in (database.resolve() for database in databases):
        raise InputError(f"--markdown: {file} is a results database. Name another file.")


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    except OSError as error:  # Left alone, it would exit 1, which means a regression.
        raise InputError(f"--markdown: {file} cannot be written: {error.strerror}. Name another file.") from None
