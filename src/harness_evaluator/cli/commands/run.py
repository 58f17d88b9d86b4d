"""`run` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json

commands = typer.Typer()

DEMO = {
    "name": "demo",
    "description": "Four real harnesses and a scripted model: their overhead, not their skill.",
    "harnesses": [{"name": name, "adapter": name} for name in ("claude-code", "codex", "opencode", "pi")],
    "models": [{"name": "claude-sonnet-5", "provider": "scripted"}],
    "tasks": ["swe-bugfix-001", "swe-bugfix-002", "swe-bugfix-003", "swe-bugfix-005", "swe-feature-001"],
    "repeats": 1,
    "parallel_runs": 2,
}


@commands.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="CONFIG", help="The run file.")],
    dry_run: Annotated[bool, typer.Option(help="Show the cells and what they can tell, and run nothing.")] = False,
    redo: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Run matching cells again, as in stop_reason=time_limit. Repeatable."),
    ] = None,
    progress: Annotated[bool, typer.Option(help="Show each cell as it ends.")] = True,
    no_tui: Annotated[bool, typer.Option("--no-tui", help="Print plain lines, as when piped.")] = False,
    verbose: Annotated[int, typer.Option("--verbose", "-v", count=True, help="Log more; twice for tracebacks.")] = 0,
    as_json: Json = False,
    check_gateway: Annotated[bool | None, typer.Option(hidden=True)] = None,
    auto_gateway: Annotated[bool | None, typer.Option(hidden=True)] = None,
    gateway_log: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a matrix of harnesses, models and tasks, or resume it."""
    from harness_evaluator.cli import output
    from harness_evaluator.config import RunConfig
    from harness_evaluator.config.ignored import flag_notices

    config = RunConfig.from_yaml(file)

    from harness_evaluator.cli.views.progress import follow, print_ending, progress_printer
    from harness_evaluator.orchestrator import make_plan

    output.show_logs(verbose)
    plan = make_plan(config, file)
    for notice in plan.notices:
        output.warn(notice, "notice", "cyan")
    ignored = {"--check-gateway": check_gateway, "--auto-gateway": auto_gateway, "--gateway-log": gateway_log}
    for line in flag_notices(ignored):
        output.warn(line, "notice", "cyan")
    if dry_run:
        from harness_evaluator.cli.views.dry_run import print_dry_run

        print_dry_run(plan, redo or (), as_json)
        return
    again = output.command("run", file)
    observer = progress_printer(cells=progress, live=progress and not no_tui, to_stderr=as_json)
    summary = follow(plan, observer, again, redo or ())
    if as_json:
        output.print_json(summary)
    else:
        print_ending(plan, summary, again)
    raise typer.Exit(0 if summary.complete else 1)


@commands.command()
def demo(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Run four real harnesses against a scripted model. Needs no key."""
    import asyncio

    from harness_evaluator.cli import output
    from harness_evaluator.cli.views.progress import follow, print_ending, progress_printer
    from harness_evaluator.config import RunConfig, SandboxKind
    from harness_evaluator.errors import InputError
    from harness_evaluator.orchestrator import make_plan
    from harness_evaluator.sandbox import choose
    from harness_evaluator.store import Store

    try:
        sandbox = asyncio.run(choose(SandboxKind.AUTO, "demo")).name
    except InputError:
        sandbox = asyncio.run(choose(SandboxKind.LOCAL, "demo")).name
        output.warn("No sandbox works here, so the demo uses `local`. `harness-evaluator doctor` says how to get one.")
    config = RunConfig.parse(DEMO | {"results_db": db, "sandbox": sandbox}, "demo")
    plan, again = make_plan(config, "demo"), output.command("demo", db=db)
    summary = follow(plan, progress_printer(to_stderr=as_json), again)
    if as_json:
        output.print_json(summary)
    else:
        from harness_evaluator.cli.views.results import print_harnesses
        from harness_evaluator.stats.harness_anatomy import run_anatomy

        with Store.read(config.results_db) as store:
            output.say()
            print_harnesses(run_anatomy(store, config.name))
        print_ending(plan, summary, again)
        output.say(f"Then compare harnesses on a real model:  {output.command('init')}")
    raise typer.Exit(0 if summary.complete else 1)
