"""`tasks list`, `tasks validate` and `regrade`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.cli.options import DEFAULT_DB, Db, Json, SandboxName, sandbox_kind

if TYPE_CHECKING:
    from harness_evaluator.config import TaskSpec
    from harness_evaluator.testing.validation import Validation

commands = typer.Typer()
tasks = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, check and make tasks.")
commands.add_typer(tasks, name="tasks")

Patterns = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[LIBRARY] [TASK]...", help="A folder or file of tasks (default: bundled), and ids or globs."
    ),
]
Library = Annotated[Path | None, typer.Option("--library", help="A folder or file of tasks.")]


@tasks.command("list")
def list_tasks(patterns: Patterns = None, library: Library = None, as_json: Json = False) -> None:
    """Show the tasks of a library."""
    from harness_evaluator.cli import output

    found = _select(patterns or [], library)
    if as_json:
        from harness_evaluator.evaluator.tracks import track_of

        keys = {"id", "name", "track", "difficulty", "repo_url", "test_command", "metadata"}
        keys |= {"timeout_seconds", "agent_timeout_seconds"}
        output.print_json([t.model_dump(include=keys) | {"has_reference": track_of(t).has_reference} for t in found])
        return
    rows = [(t.id, t.track, t.difficulty, t.metadata.get("language"), t.name) for t in found]
    output.console.print(output.table(["Task", "Track", "Difficulty", "Language", "Name"], rows))


@tasks.command()
def validate(
    patterns: Patterns = None,
    library: Library = None,
    sandbox: SandboxName = None,
    parallel: Annotated[int, typer.Option(min=1, max=256, help="Tasks to check at once.")] = 2,
    as_json: Json = False,
) -> None:
    """Check that each reference passes three times, and that each untouched task fails. Needs no key."""
    from dataclasses import asdict

    from harness_evaluator.cli import output
    from harness_evaluator.cli.stopping import until_stopped
    from harness_evaluator.cli.views.grading import print_validated, print_validation
    from harness_evaluator.concurrency import each
    from harness_evaluator.config import SandboxKind
    from harness_evaluator.evaluator import tracks
    from harness_evaluator.sandbox import choose
    from harness_evaluator.wording import count

    found, kind = _select(patterns or [], library), sandbox_kind(sandbox) or SandboxKind.AUTO

    async def check() -> "list[Validation]":
        needs_images = any(tracks.track_of(task).needs_image for task in found)
        chosen = await choose(kind, "validate", [task.library for task in found], needs_images, output.note)
        output.note(f"Checking {count(len(found), 'task')} in {chosen.name}")

        async def one(task: "TaskSpec") -> "Validation":
            result = await tracks.validate(chosen, task)
            if not as_json:
                print_validation(result)
            return result

        return await each(one, found, parallel)

    results = until_stopped(check())
    if as_json:
        output.print_json([{"valid": result.valid, **asdict(result)} for result in results])
    else:
        print_validated(results)
    raise typer.Exit(0 if all(result.valid for result in results) else 1)


@commands.command()
def regrade(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")],
    db: Db = DEFAULT_DB,
    library: Annotated[Path | None, typer.Option(help="Where the run's tasks are now.")] = None,
    sandbox: SandboxName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and store nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Grade a run's stored diffs again. Uses the tests as they are now, and calls no model."""
    from harness_evaluator.cli import output
    from harness_evaluator.cli.stopping import until_stopped
    from harness_evaluator.cli.views.grading import print_regraded
    from harness_evaluator.orchestrator import regrade as regrading
    from harness_evaluator.store import Store

    kind = sandbox_kind(sandbox)
    with Store.open(db) as store:
        result = until_stopped(
            regrading.regrade(store, run, library=library, sandbox=kind, dry_run=dry_run, on_progress=output.note)
        )
    if as_json:
        output.print_json(result)
    else:
        print_regraded(result, dry_run)
    raise typer.Exit(1 if result.refused else 0)


def _select(patterns: list[str], library: Path | None) -> "list[TaskSpec]":
    from harness_evaluator.tasks.catalog import load_library, select_tasks

    first = patterns[0] if patterns and not library else ""
    if "/" in first or first.lower().endswith((".yaml", ".yml")) or (first and Path(first).is_dir()):
        library, patterns = Path(first), patterns[1:]
    return select_tasks(load_library(library), patterns or ["*"])
