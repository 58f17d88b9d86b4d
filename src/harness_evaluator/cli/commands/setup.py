"""Setting up a machine: `doctor`, `adapters` and `cache`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import Json
from harness_evaluator.cli.stopping import run_async, until_stopped
from harness_evaluator.wording import file_size

if TYPE_CHECKING:
    from harness_evaluator.sandbox.prune import CacheReport


commands = typer.Typer()

cache = typer.Typer(no_args_is_help=True, help="Show and free the space that the cache takes.")
WithContainers = Annotated[bool, typer.Option(help="Include the volumes of Docker and Podman.")]


@commands.command()
def doctor(
    file: Annotated[
        Path | None, typer.Argument(metavar="[RUN_FILE]", help="Check this run's arms, and not the machine.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what is missing on this machine, or try each arm of a run for nothing."""
    raise typer.Exit(0 if (_arms_work(file, as_json) if file else _machine_works(as_json)) else 1)


def _arms_work(file: Path, as_json: bool) -> bool:
    from harness_evaluator.cli.views.doctor import print_arm_checks
    from harness_evaluator.cli.views.progress import ProgressPrinter
    from harness_evaluator.config import RunConfig
    from harness_evaluator.orchestrator import make_plan
    from harness_evaluator.orchestrator.execution import check_arms_of

    plan = make_plan(RunConfig.from_yaml(file), file)
    output.print_notices(plan.notices)
    checks = until_stopped(check_arms_of(plan, ProgressPrinter(live=False, to_stderr=True)))
    if as_json:
        output.print_json(checks)
    else:
        print_arm_checks(plan, checks)
    return all(check.checked and not check.problems for check in checks)


def _machine_works(as_json: bool) -> bool:
    from harness_evaluator.cli.views.doctor import print_machine_checks
    from harness_evaluator.orchestrator.checkup import check_machine

    checks = run_async(check_machine())
    if as_json:
        output.print_json(checks)
    else:
        print_machine_checks(checks)
    return all(check.ok or not check.needed for check in checks)


@commands.command()
def adapters(as_json: Json = False) -> None:
    """List the harnesses that can be run."""
    from harness_evaluator.adapters import list_adapters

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
    output.print_table(("Adapter", "Installs", "APIs", "Best tier", "Description"), rows, gap=False)


@cache.command()
def info(containers: WithContainers = True, as_json: Json = False) -> None:
    """Show what the cache holds, and its size."""
    from harness_evaluator.sandbox.prune import cache_info

    report = run_async(cache_info(containers=containers))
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
    from harness_evaluator.sandbox.prune import prune_cache

    report = run_async(prune_cache(keep_harnesses=keep_harnesses, containers=containers))
    if as_json:
        output.print_json(report)
        return
    output.say(f"Freed {file_size(report.freed_bytes)}.")
    _print_contents(report)
    if report.in_use:
        output.say("A run is using the cache, so what it may need was kept. Prune again when it has ended.")


def _print_contents(report: "CacheReport") -> None:

    for engine, error in report.unreachable.items():
        output.warn(f"{engine}'s volumes are left out. Start it, or add --no-containers. {error}")
    if not report.parts:
        output.say(f"The cache in {report.folder} is empty.")
        return
    rows = [(part.kind, part.place, file_size(part.bytes)) for part in report.parts]
    heading = f"The cache in {report.folder} takes {file_size(report.bytes)}."
    output.print_table(("What", "Where", ">Size"), rows, heading)
