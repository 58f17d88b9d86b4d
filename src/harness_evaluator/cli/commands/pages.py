"""`report` and `dashboard`: a run as files and as pages."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, RunName
from harness_evaluator.cli.runs import read_run

commands = typer.Typer()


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
    from harness_evaluator.cli import output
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
    """Explore runs in a browser, also while they are under way. It only reads."""
    from harness_evaluator.cli import output
    from harness_evaluator.dashboard.app import serve

    def announce(url: str) -> None:
        # The address ends its line, so that no full stop is copied as part of a token.
        output.say(f"The dashboard is at {url}")
        output.say(f"{'Sign in with the token. ' if (token or '').strip() else ''}Ctrl-C stops it.")

    serve(db, host, port, token, allow_host or (), announce)
