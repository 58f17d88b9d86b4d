"""`cache info` and `cache prune`."""

from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.cli.options import Json

if TYPE_CHECKING:
    from harness_evaluator.sandbox.prune import CacheReport

commands = typer.Typer()
cache = typer.Typer(no_args_is_help=True, help="Show and free the space that the cache takes.")
commands.add_typer(cache, name="cache")

WithContainers = Annotated[bool, typer.Option(help="Include the volumes of Docker and Podman.")]


@cache.command()
def info(containers: WithContainers = True, as_json: Json = False) -> None:
    """Show what the cache holds, and its size."""
    import asyncio

    from harness_evaluator.cli import output
    from harness_evaluator.sandbox.prune import cache_info

    report = asyncio.run(cache_info(containers=containers))
    if as_json:
        output.print_json(report)
        return
    _print_contents(report)
    if report.parts:
        output.say(f"To free it:  {output.command('cache', 'prune')}")


@cache.command()
def prune(
    keep_harnesses: Annotated[bool, typer.Option("--keep-harnesses", help="Keep the installed harnesses.")] = False,
    containers: WithContainers = True,
    as_json: Json = False,
) -> None:
    """Free the cache's space. What is removed is made again when a run needs it."""
    import asyncio

    from harness_evaluator.cli import output
    from harness_evaluator.sandbox.prune import prune_cache

    report = asyncio.run(prune_cache(keep_harnesses=keep_harnesses, containers=containers))
    if as_json:
        output.print_json(report)
        return
    output.say(f"Freed {_size(report.freed_bytes)}.")
    _print_contents(report)
    if report.in_use:
        output.say("A run is using the cache, so what it may need was kept. Prune again when it has ended.")


def _print_contents(report: "CacheReport") -> None:
    from harness_evaluator.cli import output

    for engine, error in report.unreachable.items():
        output.warn(f"{engine}'s volumes are left out. Start it, or add --no-containers. {error}")
    if not report.parts:
        output.say(f"The cache in {report.folder} is empty.")
        return
    rows = [(part.kind, part.place, _size(part.bytes)) for part in report.parts]
    heading = f"The cache in {report.folder} takes {_size(report.bytes)}."
    output.print_table(("What", "Where", ">Size"), rows, heading)


def _size(size: int) -> str:
    unit, scale = ("GB", 2**30) if size >= 2**30 else ("MB", 2**20) if size >= 2**20 else ("KB", 2**10)
    return f"{size / scale:,.{0 if unit == 'KB' else 1}f} {unit}"
