"""The commands that read a stored run: `results`, `stats`, `show`, `export`, `report` and `dashboard`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run
from harness_evaluator.errors import InputError
from harness_evaluator.wording import count, footnote

commands = typer.Typer()


@commands.command()
def results(
    run: RunName = None,
    db: Db = DEFAULT_DB,
    finding: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="List only the results with this kind of finding."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a run's decision, every result, and its leaderboards."""
    from harness_evaluator.cli.views.run_state import print_run_state
    from harness_evaluator.reporting.exports import result_rows
    from harness_evaluator.store.run_state import run_state

    with read_run(db, run, as_json) as (store, run):
        print_run_state(run_state(store, store.run(run)), stderr=as_json)
        if finding is not None:
            from harness_evaluator.cli.with_finding import print_results_with

            print_results_with(store, run, finding, as_json)
            return
        if as_json:
            output.print_json_array(result_rows(store, run))
            return
        from harness_evaluator.reporting.setups import read_setups  # These load numpy, which JSON does without.
        from harness_evaluator.stats.decision import stored_decisions

        rows, titles = store.rows(run), store.task_titles(run)
        decided, setups = stored_decisions(store, store.run(run), rows), read_setups(store, run, rows)

    from harness_evaluator.cli.views.decision import print_decisions
    from harness_evaluator.cli.views.results import (
        print_cannot_run,
        print_cells,
        print_leaderboards,
        print_not_as_shipped,
    )

    print_decisions(decided)
    print_cannot_run(rows)
    print_cells(rows, titles)
    print_leaderboards(rows)
    print_not_as_shipped(setups)


@commands.command()
def stats(
    run: RunName = None,
    db: Db = DEFAULT_DB,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the bootstrap.")] = 0,
    as_json: Json = False,
) -> None:
    """Show the decision, full leaderboards, token anatomy, findings and the mixed model."""
    from harness_evaluator.cli.views.decision import print_decisions
    from harness_evaluator.cli.views.findings import print_finding_rates
    from harness_evaluator.cli.views.results import (
        print_analysis,
        print_boards,
        print_cannot_run,
        print_harnesses,
        print_not_as_shipped,
    )
    from harness_evaluator.cli.views.run_state import print_run_state
    from harness_evaluator.reporting.setups import read_setups
    from harness_evaluator.stats import analyze_results, boards
    from harness_evaluator.stats.decision import stored_decisions
    from harness_evaluator.stats.finding_rates import run_findings
    from harness_evaluator.stats.harness_anatomy import run_anatomy
    from harness_evaluator.store.run_state import run_state

    with read_run(db, run, as_json) as (store, run):
        print_run_state(state := run_state(store, store.run(run)), stderr=as_json)
        rows = store.rows(run)
        decided = stored_decisions(store, store.run(run), rows)
        anatomy, findings = run_anatomy(store, run, rows, decided), run_findings(store, run, rows)
        setups = read_setups(store, run, rows)
    ranked, analyses = boards(rows), analyze_results(rows, seed=seed)
    if as_json:
        explained: dict[str, object] = {"anatomy": anatomy.arms, "cost_gaps": anatomy.cost_gaps, "findings": findings}
        explained |= {"analyses": analyses, "run_state": state}
        output.print_json({"run_name": run, "decisions": decided, "boards": ranked, **explained})
        return
    print_decisions(decided)
    print_cannot_run(rows)
    print_boards(ranked, in_full=True)
    print_not_as_shipped(setups)
    print_harnesses(anatomy, in_full=True)
    print_finding_rates(findings)
    for analysis in analyses:
        print_analysis(analysis)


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
    attempt: Annotated[int | None, typer.Option(metavar="N", help="Show this attempt.  [default: the latest]")] = None,
    as_json: Json = False,
) -> None:
    """Show one cell, which is one attempt at a task. Its conversation, diff and tests, and where its tokens went."""
    from harness_evaluator.cli.views.cell import cell_json, find_cell, print_cell_detail
    from harness_evaluator.cli.views.run_state import print_run_state
    from harness_evaluator.reporting.cell_detail import read_detail
    from harness_evaluator.store import Status
    from harness_evaluator.store.run_state import run_state

    with read_run(db, run, as_json) as (store, run):
        print_run_state(state := run_state(store, store.run(run)), stderr=as_json or cell is None)
        if cell is None:
            ids = [row.cell_id for row in store.rows(run) if row.status != Status.SKIPPED]
            if as_json:
                output.print_json(ids)
            else:
                output.say("\n".join(ids))
            return
        detail = read_detail(store, find_cell(store, run, cell), attempt)
    if as_json:
        output.print_json(cell_json(detail) | {"run_state": state})
    else:
        print_cell_detail(detail, full=full)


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
    from harness_evaluator.config.base import in_home
    from harness_evaluator.config.files import make_folder
    from harness_evaluator.reporting.atif import write_trajectories
    from harness_evaluator.reporting.exports import write_predictions
    from harness_evaluator.stats.mismatches import mismatches_by_arm
    from harness_evaluator.store import RowQuery, Status
    from harness_evaluator.store.totals import tally

    with read_run(db, run, as_json) as (store, run):
        if not (rows := store.rows(run, RowQuery(status=Status.COMPLETED))):
            raise InputError(f"run {run!r} has no results yet, so there is nothing to export.")
        folder = in_home(folder or Path("exports", run, form))
        try:
            make_folder(folder)
            files = list((write_trajectories if form is ExportFormat.ATIF else write_predictions)(store, rows, folder))
        except OSError as error:
            raise InputError(f"{folder}: cannot be written to: {error.strerror}. Give another --output.") from None
        left_out = {"with no result": tally(store, run).no_result}
    if form is ExportFormat.ATIF:
        written = {file.stem for file in files}
        not_kept = sum(bool(row.total_tokens) and row.cell_id not in written for row in rows)
        left_out["whose conversation was not kept"] = not_kept
        left_out["that called no model"] = len(rows) - len(files) - not_kept
    for why, cells in left_out.items():
        if cells:
            output.warn(f"Left out {count(cells, 'cell')} {why}.")
    for arm, mismatch in mismatches_by_arm(rows).items():
        output.warn(footnote(arm, mismatch))
    if as_json:
        output.print_json(files)
    else:
        output.say(f"Wrote {count(len(files), 'file')} to {folder}")


class ReportFormat(StrEnum):
    HTML = "html"
    MARKDOWN = "md"
    JSON = "json"
    CSV = "csv"


@commands.command()
def report(
    run: RunName = None,
    db: Db = DEFAULT_DB,
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path("reports"),
    formats: Annotated[
        list[ReportFormat] | None,
        typer.Option("--format", case_sensitive=False, help="Write only this format. Can be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's report as HTML, Markdown, JSON and CSV."""
    from harness_evaluator.config.base import in_home
    from harness_evaluator.reporting.report import FORMATS, write_report

    with read_run(db, run, as_json) as (store, run):
        paths = write_report(store, run, in_home(folder), formats or FORMATS)
    if as_json:
        output.print_json(paths)
    else:
        for path in paths.values():
            output.say(f"Wrote {path}")


@commands.command()
def dashboard(
    db: Db = DEFAULT_DB,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs --token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 picks a free one.")] = 8080,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="HARNESS_EVALUATOR_DASHBOARD_TOKEN",
            help="What a visitor must present. Without one, only you are served.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Another name that visitors reach it by. Needs --token. Can be repeated.")
    ] = None,
) -> None:
    """Explore runs in a browser, also while they are under way. It changes no result."""
    from harness_evaluator.dashboard.app import serve

    def announce(url: str) -> None:
        # The address ends its line, so that no full stop is copied as part of a token.
        output.say(f"The dashboard is at {url}")
        output.say(f"{'Sign in with the token. ' if (token or '').strip() else ''}Ctrl-C stops it.")

    serve(db, host, port, token, allow_host or (), announce)
