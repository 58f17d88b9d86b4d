"""`run`, `demo` and `loop`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import DEFAULT_DB, DEFAULT_MODEL, SCRIPTED, Db, Json
from harness_evaluator.cli.stopping import run_async
from harness_evaluator.errors import InputError

commands = typer.Typer()

EVERY_API = ["messages", "responses", "chat", "gemini"]
DEMO = {
    "name": "demo",
    "description": "Four real harnesses and a scripted model: their overhead, not their skill.",
    "harnesses": [{"name": name, "adapter": name} for name in ("claude-code", "codex", "opencode", "pi")],
    "models": [{"name": "claude-sonnet-5", "provider": "scripted", "apis": EVERY_API}],
    "tasks": ["swe-bugfix-001", "swe-bugfix-002", "swe-bugfix-003", "swe-bugfix-005", "swe-feature-001"],
    "repeats": 1,
    "parallel_runs": 2,
}
HARNESSES = {"openai": "codex", "google": "gemini"}
# How a run file's keys are spelled here.
FLAGS = {
    r"models\[0\]\.name": "--model",
    r"models\[0\]\.apis": "--api",
    r"harnesses\[0\]\.name|harness \S+: adapter": "--harness",
    r"harness \S+: config: command": "--command",
    r"models\[0\]: model \S+: api_key_env": "--api-key-env",
    r"models\[0\](?!\.)": "--model",
}
Text = str | None


@commands.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="CONFIG", help="The run file.")],
    dry_run: Annotated[bool, typer.Option(help="Show the likely cost and time, and run nothing.")] = False,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Run the first few tasks, and project the cost and time of the rest.")
    ] = False,
    redo: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Run matching cells again, as in stop_reason=time_limit. Repeatable."),
    ] = None,
    doctor: Annotated[bool, typer.Option(help="First check each paid arm, once and for nothing.")] = True,
    progress: Annotated[bool, typer.Option(help="Show each cell as it ends.")] = True,
    no_tui: Annotated[bool, typer.Option("--no-tui", help="Print plain lines, as when piped.")] = False,
    verbose: Annotated[int, typer.Option("--verbose", "-v", count=True, help="Log more; twice for tracebacks.")] = 0,
    as_json: Json = False,
    check_gateway: Annotated[bool | None, typer.Option(hidden=True)] = None,
    auto_gateway: Annotated[bool | None, typer.Option(hidden=True)] = None,
    gateway_log: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a matrix of harnesses, models and tasks, or resume it."""
    from harness_evaluator.config import RunConfig
    from harness_evaluator.config.ignored import flag_notices

    if pilot and redo:
        raise InputError("--pilot: it runs only a few tasks, so it cannot take --redo. Give only one of them.")
    config = RunConfig.from_yaml(file)

    from harness_evaluator.cli.views.price import warn_of_budget
    from harness_evaluator.cli.views.progress import ProgressPrinter, follow, print_ending, print_json_ending, show_logs
    from harness_evaluator.orchestrator import make_plan

    show_logs(verbose)
    plan = make_plan(config, file)
    ignored = {"--check-gateway": check_gateway, "--auto-gateway": auto_gateway, "--gateway-log": gateway_log}
    output.print_notices([*plan.notices, *flag_notices(ignored)])
    if dry_run:
        from harness_evaluator.cli.views.dry_run import print_dry_run

        print_dry_run(plan, redo or (), as_json, pilot=pilot)
        return
    warn_of_budget(plan, redo or (), pilot=pilot)
    again = output.command("run", file, *["--pilot"] * pilot)
    observer = ProgressPrinter(cells=progress, live=progress and not no_tui, to_stderr=as_json)
    summary = follow(plan, observer, again, redo or (), pilot=pilot, check_arms=doctor)
    if pilot:
        from harness_evaluator.cli.views.pilot import print_pilot

        print_pilot(plan, summary, again, as_json)
    elif as_json:
        print_json_ending(plan, summary)
    else:
        print_ending(plan, summary, again)
    raise typer.Exit(0 if summary.complete else 1)


@commands.command()
def demo(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Run four real harnesses against a scripted model. Needs no key."""
    from harness_evaluator.cli.views.progress import ProgressPrinter, follow, print_ending, print_json_ending
    from harness_evaluator.config import RunConfig, SandboxKind
    from harness_evaluator.orchestrator import make_plan
    from harness_evaluator.sandbox import choose
    from harness_evaluator.store import Store

    try:
        sandbox = run_async(choose(SandboxKind.AUTO, "demo")).name
    except InputError:
        sandbox = run_async(choose(SandboxKind.LOCAL, "demo")).name
        output.warn("No sandbox works here, so the demo uses `local`. `harness-evaluator doctor` says how to get one.")
    config = RunConfig.parse(DEMO | {"results_db": db, "sandbox": sandbox}, "demo")
    plan, again = make_plan(config, "demo"), output.command("demo", db=db)
    summary = follow(plan, ProgressPrinter(to_stderr=as_json), again)
    if as_json:
        print_json_ending(plan, summary)
    else:
        from harness_evaluator.cli.views.results import print_harnesses
        from harness_evaluator.stats.harness_anatomy import run_anatomy

        with Store.read(config.results_db) as store:
            output.say()
            print_harnesses(run_anatomy(store, config.name))
        print_ending(plan, summary, again)
        output.say(f"Then compare harnesses on a real model:  {output.command('init')}")
    raise typer.Exit(0 if summary.complete else 1)


@commands.command()
def loop(
    task: Annotated[list[str], typer.Option(help="A bundle's id, or a glob. Repeat it for more.")],
    tasks_dir: Annotated[Path | None, typer.Option(help="The folder of bundles.  [default: bundled]")] = None,
    runs_dir: Annotated[Path, typer.Option(help="Where run folders go.")] = Path("output/runs"),
    harness: Annotated[Text, typer.Option(help="An adapter.  [default: the CLI of the model's vendor]")] = None,
    command: Annotated[Text, typer.Option(help="A shell line to use as the harness.")] = None,
    model: Annotated[str, typer.Option(help="The model's id, or `scripted`, which needs no key.")] = DEFAULT_MODEL,
    provider: Annotated[Text, typer.Option(help="As in a run file, such as bedrock.  [default: by name]")] = None,
    base_url: Annotated[Text, typer.Option(help="The endpoint, if it is not the provider's own.")] = None,
    api: Annotated[list[str] | None, typer.Option(help="A wire API that the endpoint speaks. Repeatable.")] = None,
    api_key_env: Annotated[Text, typer.Option(help="The variable that holds the key.")] = None,
    auth_mode: Annotated[Text, typer.Option(help="claude_oauth or codex_chatgpt, for a subscription.")] = None,
    max_rounds: Annotated[int | None, typer.Option(help="Judge attempts.  [default: the task's, or 3]")] = None,
    timeout_seconds: Annotated[
        int | None, typer.Option(help="For the whole loop, judging included.  [default: the task's, or 1800]")
    ] = None,
    max_turns_per_round: Annotated[int | None, typer.Option(help="Calls to the model in one round.")] = None,
    temperature: Annotated[float, typer.Option(help="Left out under adaptive thinking.")] = 1,
    thinking: Annotated[str, typer.Option(help="disabled or adaptive.")] = "disabled",
    system_prompt: Annotated[Path | None, typer.Option(help="For debugging: a file to replace the harness's.")] = None,
    budget_usd: Annotated[float | None, typer.Option(help="The most that each task may spend.")] = None,
    sandbox: Annotated[str, typer.Option(help="auto, bubblewrap, docker, podman or local.")] = "auto",
    parallel: Annotated[int, typer.Option(min=1, max=256, help="Tasks to run at once.")] = 4,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
    agent_runtime: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Let a harness submit to a judge, hear back, and try again."""
    from harness_evaluator.cli.views.progress import follow_loops, print_endings
    from harness_evaluator.config import RunConfig
    from harness_evaluator.config.base import fold
    from harness_evaluator.config.files import read_text
    from harness_evaluator.config.ignored import flag_notices
    from harness_evaluator.tasks.bundle import find_bundles
    from harness_evaluator.tasks.catalog import BUNDLED

    if agent_runtime not in (None, "source"):
        raise InputError(f"--agent-runtime: there is no {agent_runtime} runtime. Choose a harness with --harness.")
    output.print_notices(flag_notices({"--agent-runtime": agent_runtime}))
    if command and (harness or "command").lower() != "command":
        raise InputError(f"--command: it takes the place of --harness {harness}. Give only one of them.")
    endpoint = _endpoint(model, provider, base_url, api) | {"api_key_env": api_key_env, "auth_mode": auth_mode}
    endpoint["cost_mode"] = "subscription" if fold(auth_mode or "api_key") != "api_key" else None
    adapter = harness or ("command" if command else HARNESSES.get(str(endpoint["provider"]), "claude-code"))
    settings = {
        "max_rounds": max_rounds,
        "timeout_seconds": timeout_seconds,
        "max_turns_per_round": max_turns_per_round,
        "temperature": temperature,
        "thinking": thinking,
        "system_prompt": read_text(system_prompt) if system_prompt else None,
    }
    run = {
        "harnesses": [{"name": adapter, "adapter": adapter, "config": {"command": command} if command else None}],
        "name": "loop",
        "models": [endpoint],
        "judge_loop": settings,
        "repeats": 1,
        "sandbox": sandbox,
        "cell_budget_usd": budget_usd,
        "results_db": db,
    }
    bundles = find_bundles(tasks_dir or BUNDLED, task)
    try:
        configs = [RunConfig.parse(run | {"tasks": f.name, "task_library_path": f}, "loop") for f in bundles]
        endings = follow_loops(configs, runs_dir, parallel)
    except InputError as error:
        raise InputError(_as_flags(str(error))) from None
    if as_json:
        output.print_json([{**e.summary, "run_folder": e.folder, "cost_usd": e.cost_usd} for e in endings])
    else:
        print_endings(endings, db)
    raise typer.Exit(0 if all(ending.has_result for ending in endings) else 1)


def _endpoint(model: str, provider: str | None, base_url: str | None, apis: list[str] | None) -> dict[str, Any]:
    from harness_evaluator.providers import vendor_of

    if model.lower() == SCRIPTED:
        model, provider = DEFAULT_MODEL, provider or SCRIPTED
        apis = apis or (EVERY_API if provider.lower() == SCRIPTED else None)  # It stands in for any harness's model.
    provider = provider or vendor_of(model)
    if not provider:
        raise InputError(f"--model: {model!r} does not say whose it is. Add --provider anthropic, openai or google.")
    return {"name": model, "provider": provider.lower(), "base_url": base_url, "apis": apis}


def _as_flags(message: str) -> str:
    for key, flag in FLAGS.items():
        message = re.sub(rf"(?m)^loop: ({key})", flag, message)
    key = r"(?m)^loop: (?:models\[0\]\.|judge_loop\.|cell_)?(?!task)(\w+):"
    return re.sub(key, lambda found: f"--{found[1].replace('_', '-')}:", message).removeprefix("loop: ")
