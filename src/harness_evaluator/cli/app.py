"""The commands, and how errors become exit codes."""

import errno
import io
import sys
from typing import Annotated

import typer

from harness_evaluator import __version__
from harness_evaluator.cli.commands import calibrate, compare, gateway, init, results, run, runs, setup, tasks
from harness_evaluator.cli.output import warn
from harness_evaluator.errors import HarnessEvaluatorError, InputError

WRONG_PATH = (errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EROFS)

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def version() -> None:
    """Print the version."""
    typer.echo(f"harness-evaluator {__version__}")


def _version_and_exit(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", "-V", help="Print the version.", callback=_version_and_exit, is_eager=True)
    ] = False,
) -> None:
    """Find out which coding harness to use with a model, on work like yours, and what it costs."""


for _module in (init, setup, run, results, compare, tasks, calibrate, gateway):
    app.add_typer(_module.commands)
app.add_typer(runs.commands, name="runs")
app.add_typer(setup.cache, name="cache")
app.command()(version)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has each character
    try:
        app(prog_name="harness-evaluator")
    except (HarnessEvaluatorError, OSError) as error:
        if isinstance(error, OSError) and error.errno in WRONG_PATH and error.filename:
            error = InputError(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
        warn(error, "error", "bold red")
        sys.exit(2 if isinstance(error, InputError) else 1)
