"""Getting started: `init`, `doctor` and `adapters`."""

from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli.options import Json
from harness_evaluator.errors import InputError

commands = typer.Typer()

STARTER = Path(__file__).parents[2] / "config" / "starter.yaml"


@commands.command()
def init(
    filename: Annotated[Path, typer.Option(help="The file to write.")] = Path("harness-evaluator.yaml"),
    force: Annotated[bool, typer.Option(help="Replace the file if it exists.")] = False,
) -> None:
    """Write a run file to start from."""
    from harness_evaluator.cli import output
    from harness_evaluator.config.base import in_home

    filename = in_home(filename)
    try:
        filename.parent.mkdir(parents=True, exist_ok=True)
        with filename.open("wb" if force else "xb") as file:
            file.write(STARTER.read_bytes())
    except OSError as error:
        remedy = "Add --force to replace it, or name" if filename.is_file() and not force else "Name"
        raise InputError(f"{filename}: {error.strerror}. {remedy} another file with --filename.") from None
    output.say(f"Wrote {filename}. See what it would do:  {output.command('run', filename, '--dry-run')}")


@commands.command()
def doctor(as_json: Json = False) -> None:
    """Say what is missing on this machine, and how to get it."""
    import asyncio

    from rich.text import Text

    from harness_evaluator.cli import output
    from harness_evaluator.orchestrator.checkup import check_machine

    checks = asyncio.run(check_machine())
    missing = [check.name for check in checks if check.needed and not check.ok]
    if as_json:
        output.print_json(checks)
        raise typer.Exit(bool(missing))
    for check in checks:
        state = ("ok", "green") if check.ok else ("missing", "red") if check.needed else ("optional", "yellow")
        line = Text.assemble((f"{state[0]:<9}", state[1]), f"{check.name:<19}", output.plain(check.detail))
        output.console.print(line, soft_wrap=True)
        if not check.ok:
            output.say(f"{'':<28}{check.remedy}", "dim")
    output.say(
        f"\nNot ready. Missing: {', '.join(missing)}." if missing else f"\nReady. Try:  {output.command('demo')}"
    )
    raise typer.Exit(bool(missing))


@commands.command()
def adapters(as_json: Json = False) -> None:
    """List the harnesses that can be run."""
    from harness_evaluator.adapters import list_adapters
    from harness_evaluator.cli import output

    found = list(list_adapters().values())
    if as_json:
        output.print_json(found)
        return
    rows = [
        (
            info.name,
            info.version,
            ", ".join(info.apis) or None,
            (info.calls_model and info.observability_tier) or None,
            info.description,
        )
        for info in found
    ]
    output.console.print(output.table(("Adapter", "Installs", "APIs", "Best tier", "Description"), rows))
