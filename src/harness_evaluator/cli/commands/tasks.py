"""`tasks list`, `validate`, `mine`, `review` and `import`, and `regrade`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import DEFAULT_DB, Db, Json
from harness_evaluator.cli.stopping import until_stopped
from harness_evaluator.errors import InputError
from harness_evaluator.wording import count, dollars

if TYPE_CHECKING:
    from harness_evaluator.config import SandboxKind, TaskSpec
    from harness_evaluator.orchestrator.regrade import Regraded, Score
    from harness_evaluator.sources.importers import ImportEntry, ImportResult
    from harness_evaluator.sources.mining.miner import MinedCommit
    from harness_evaluator.testing.validation import Validation


NAMES_SHOWN = 5

commands = typer.Typer()
tasks = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, check and make tasks.")
commands.add_typer(tasks, name="tasks")

Patterns = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[LIBRARY] [TASK]...", help="A folder or file of tasks (default: bundled), and ids or globs."
    ),
]
SandboxName = Annotated[str | None, typer.Option("--sandbox", help="auto, bubblewrap, docker, podman or local.")]
LibraryPath = Annotated[Path | None, typer.Option("--library", help="A folder or file of tasks.")]
importers = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Make tasks from another format.")
tasks.add_typer(importers, name="import")
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The library to write.")]
Source = Annotated[Path, typer.Argument(metavar="SOURCE", exists=True, help="A file or folder on this machine.")]
Only = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Take only entries of such a name. Repeatable.")]
Force = Annotated[bool, typer.Option("--force", help="Replace tasks that the library has already.")]
TestCommand = Annotated[str | None, typer.Option(help="Runs the tests. {tests} stands for the task's test files.")]
Image = Annotated[str | None, typer.Option(help="A container image to set up in.")]


@tasks.command("list")
def list_tasks(patterns: Patterns = None, library: LibraryPath = None, as_json: Json = False) -> None:
    """Show the tasks of a library."""

    found = _select(patterns or [], library)
    if as_json:
        from harness_evaluator.evaluator.tracks import track_of

        keys = {"id", "name", "track", "difficulty", "repo_url", "test_command", "metadata"}
        keys |= {"timeout_seconds", "agent_timeout_seconds", "flags"}
        output.print_json([t.model_dump(include=keys) | {"has_reference": track_of(t).has_reference} for t in found])
        return
    columns = ["Task", "Track", "Difficulty", "Language", "Name", *["Flags"] * any(task.flags for task in found)]
    rows = [(t.id, t.track, t.difficulty, t.metadata.get("language"), t.name, ", ".join(t.flags)) for t in found]
    output.print_table(columns, [row[: len(columns)] for row in rows], gap=False)


@tasks.command()
def validate(
    patterns: Patterns = None,
    library: LibraryPath = None,
    sandbox: SandboxName = None,
    parallel: Annotated[int, typer.Option(min=1, max=256, help="Tasks to check at once.")] = 2,
    as_json: Json = False,
) -> None:
    """Check that each reference passes three times, and that each untouched task fails. Needs no key."""

    from harness_evaluator.concurrency import each
    from harness_evaluator.evaluator import tracks
    from harness_evaluator.sandbox import choose

    found, kind = _select(patterns or [], library), _sandbox_kind(sandbox or "auto")

    async def check() -> "list[Validation]":
        needs_images = any(tracks.track_of(task).needs_image for task in found)
        chosen = await choose(kind, "validate", [task.library for task in found], needs_images, output.note)
        output.note(f"Checking {count(len(found), 'task')} in {chosen.name}")

        async def one(task: "TaskSpec") -> "Validation":
            result = await tracks.validate(chosen, task)
            if not as_json:
                _print_validation(result)
            return result

        return await each(one, found, parallel)

    results = until_stopped(check())
    if as_json:
        output.print_json([{"valid": result.valid, **asdict(result)} for result in results])
    else:
        _print_validated(results)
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
    from harness_evaluator.orchestrator import regrade as regrading
    from harness_evaluator.store import Store

    kind = _sandbox_kind(sandbox) if sandbox else None
    with Store.open(db) as store:
        result = until_stopped(
            regrading.regrade(store, run, library=library, sandbox=kind, dry_run=dry_run, on_progress=output.note)
        )
    if as_json:
        output.print_json(result)
    else:
        _print_regraded(result, dry_run)
    raise typer.Exit(1 if result.refused else 0)


def _sandbox_kind(name: str) -> "SandboxKind":
    from harness_evaluator.config import SandboxKind

    try:
        return SandboxKind.parse(name)
    except InputError as error:
        raise InputError(f"--sandbox: {error}") from None


def _select(patterns: list[str], library: Path | None) -> "list[TaskSpec]":
    from harness_evaluator.tasks.catalog import load_library, select_tasks

    first = patterns[0] if patterns and not library else ""
    if "/" in first or first.lower().endswith((".yaml", ".yml")) or (first and Path(first).is_dir()):
        library, patterns = Path(first), patterns[1:]
    return select_tasks(load_library(library), patterns or ["*"])


@tasks.command()
def mine(
    repo: Annotated[Path, typer.Argument(metavar="REPO", help="A clone on this machine. It is only read.")],
    folder: Output,
    since: Annotated[str | None, typer.Option(help="A date, a time such as '6 months ago', or a revision.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Stop when the library has this many.")] = 30,
    path: Annotated[list[str] | None, typer.Option(metavar="DIR", help="Keep to this package. Repeatable.")] = None,
    setup: Annotated[str | None, typer.Option(help="Shell commands that install the dependencies.")] = None,
    test_command: TestCommand = None,
    test_report: Annotated[str | None, typer.Option(help="The JUnit XML file that the command writes.")] = None,
    image: Image = None,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for set-up, and for the tests.")] = 600,
    describe_with: Annotated[str | None, typer.Option(metavar="MODEL", help="Have it write each prompt.")] = None,
    provider: Annotated[str | None, typer.Option(help="That model's: anthropic, openai or google.")] = None,
    base_url: Annotated[str | None, typer.Option(help="An endpoint other than the provider's own.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable that holds the key.")] = None,
    sandbox: SandboxName = None,
    parallel: Annotated[int, typer.Option(min=1, max=256, help="Commits to try at once.")] = 2,
    as_json: Json = False,
) -> None:
    """Turn a repository's commits into tasks. The same command resumes."""

    from harness_evaluator.cli.views import mining
    from harness_evaluator.sandbox import choose
    from harness_evaluator.sources.library import Library
    from harness_evaluator.sources.mining import tickets
    from harness_evaluator.sources.mining.history import GitHistory
    from harness_evaluator.sources.mining.miner import Miner
    from harness_evaluator.sources.mining.procedures import MiningOptions
    from harness_evaluator.sources.mining.trial import TaskMaker

    if not describe_with and (provider or base_url or api_key_env):
        raise InputError("--provider, --base-url and --api-key-env describe a model. Name it with --describe-with.")
    _check_keys(test_command=test_command, test_report=test_report)
    history, library = GitHistory(repo), Library(folder.absolute())
    history.check()
    options = MiningOptions(setup, test_command, test_report, image, timeout, history.folders(path or ()))
    commits, kind = history.commits(history.bounds(since), options.folders), _sandbox_kind(sandbox or "auto")
    upstream = tickets.find_writer(describe_with, provider, base_url, api_key_env) if describe_with else None
    library.create()

    def show(finding: "MinedCommit", kept: int) -> None:
        if not as_json:
            mining.print_finding(finding, f"{kept}/{limit}")

    async def work() -> "list[MinedCommit]":
        chosen = await choose(
            kind, f"mine {library.folder}", [repo.resolve(), library.folder], bool(image), output.note
        )
        await chosen.sweep()
        async with tickets.open_writer(upstream) if upstream else nullcontext() as writer:
            miner = Miner(TaskMaker(chosen, history, library, options, writer), output.note, show)
            await miner.mine(commits, limit, parallel)
        if writer and writer.lease.calls:
            output.note(f"The tickets cost {dollars(writer.cost_usd)} at list price.")
        return miner.findings

    findings = until_stopped(work())
    run_file = Library(folder).offer_run() if any(finding.task_id for finding in findings) else None
    if as_json:
        output.print_json(findings)
    else:
        mining.print_findings(findings, folder)
    mining.warn_of_obstacles(findings)
    if run_file and not as_json:
        mining.print_library(findings, folder, run_file)
    raise typer.Exit(0 if run_file else 1)


@tasks.command()
def review(
    library: Annotated[Path, typer.Argument(metavar="LIBRARY", help="A folder or file of tasks.")],
    patterns: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="Ids or globs.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also the tasks that have no flag.")] = False,
) -> None:
    """Read the flagged tasks' prompts one by one, and keep, edit or drop each."""
    from harness_evaluator.cli.views import review as view
    from harness_evaluator.sources.review import tasks_to_review

    if found := tasks_to_review(library, patterns or [], everything=everything):
        view.review(found)
    else:
        output.say(f"No task is flagged. To read them all:  {output.command('tasks', 'review', library, '--all')}")


@importers.command()
def swebench(
    source: Source,
    folder: Output,
    setup: Annotated[str | None, typer.Option(help="Shell commands to use in place of the official image.")] = None,
    repo: Annotated[str | None, typer.Option(help="With --setup: a clone or URL, in place of GitHub's.")] = None,
    image: Image = None,
    test_command: TestCommand = None,
    only: Only = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """SWE-bench rows, from JSON, JSONL or Parquet."""
    from harness_evaluator.config.task import REMOTE_PREFIXES
    from harness_evaluator.sources.importers import swebench as reader
    from harness_evaluator.sources.library import Library

    if (repo or image) and not setup:
        raise InputError("--repo and --image replace the official image. Add --setup, to say how to install.")
    _check_keys(test_command=test_command)
    if repo and not repo.startswith(REMOTE_PREFIXES):
        if not Path(repo).is_dir():
            raise InputError(f"--repo: {repo}: no such folder. Name a clone, or a URL.")
        repo = Library(folder).path_to(Path(repo))
    entries = reader.entries(source, reader.InstanceSetup(setup, repo, image, test_command))
    _import(entries, source, folder, only, force, as_json)


@importers.command()
def harbor(source: Source, folder: Output, only: Only = None, force: Force = False, as_json: Json = False) -> None:
    """Harbor or Terminal-Bench task folders."""
    from harness_evaluator.sources.importers import harbor as reader

    _import(reader.entries(source, folder), source, folder, only, force, as_json)


@importers.command()
def exercism(
    source: Source,
    folder: Output,
    show_tests: Annotated[bool, typer.Option("--show-tests", help="Let the agent read and run the tests.")] = False,
    only: Only = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """An Exercism track, or Aider's polyglot set."""
    from harness_evaluator.sources.importers import exercism as reader

    _import(reader.entries(source, show_tests=show_tests), source, folder, only, force, as_json)


def _check_keys(**keys: str | None) -> None:
    """Refuse a bad flag at the start, so that it is not reported again for each task."""
    from harness_evaluator.config import TaskSpec

    TaskSpec.from_flags({"id": "x", "name": "", "track": "swe", "task_prompt": "", **keys})


def _import(
    entries: "Iterable[ImportEntry]", source: Path, folder: Path, only: list[str] | None, force: bool, as_json: bool
) -> None:
    from harness_evaluator.sources.importers import import_entries
    from harness_evaluator.sources.library import Library

    library = Library(folder)
    with output.console(stderr=True).status("Importing"):
        results = list(import_entries(entries, library, only or (), force=force))
    if not results:
        raise InputError(f"{source}: holds nothing of that format{' and name' * bool(only)}. Check the path.")
    run_file = library.offer_run() if any(result.task_id for result in results) else None
    if as_json:
        output.print_json(results)
    else:
        _print_imported(results, library.folder)
    if run_file and not as_json:
        output.say(f"Check them:  {output.command('tasks', 'validate', library.folder)}")
        output.say(f"Compare:     {output.command('run', run_file)}")
    raise typer.Exit(0 if run_file else 2)


def _print_imported(results: "list[ImportResult]", folder: Path) -> None:
    skipped = defaultdict(list)
    for result in results:
        if result.reason:
            skipped[result.reason].append(result.source)
    for reason, places in skipped.items():
        many = len(places) > NAMES_SHOWN and reason.startswith("not supported")
        for place in [f"{places[0]} and {len(places) - 1} more (--json lists them)"] if many else places:
            output.warn(f"{place}: {reason}", "skipped")
    counts = Counter(result.outcome.value for result in results)
    present = f" Already there, and left as they are: {counts['present']}." if counts["present"] else ""
    output.say(f"Imported into {folder}: {counts['imported']}. Skipped: {counts['skipped']}.{present}", "bold")


def _print_validation(result: "Validation") -> None:
    counts = f"  {len(result.fail_to_pass)} to fix, {len(result.pass_to_pass)} to keep"
    tested = result.valid and (result.fail_to_pass or result.pass_to_pass)
    line = f"{'valid' if result.valid else 'INVALID':8}{result.task_id}{counts if tested else ''}"
    output.say(line, "" if result.valid else "bold red")
    for text in (*result.problems, *(f"note: {note}" for note in result.notes)):
        output.say(indent(text, " " * 8))
    if result.output:
        output.say(indent("\n".join(result.output.strip().split("\n")[-15:]), " " * 10), "dim")


def _print_validated(results: "Sequence[Validation]") -> None:
    invalid = [result.task_id for result in results if not result.valid]
    ending = f" Not valid: {', '.join(invalid)}" if invalid else ""
    output.say(f"\n{len(results) - len(invalid)} of {len(results)} valid.{ending}", "bold")


def _print_regraded(result: "Regraded", dry_run: bool) -> None:
    if rows := [(change.cell_id, _describe(change.before), _describe(change.after)) for change in result.changed]:
        output.print_table(["Cell", "Before", "After"], rows, gap=False)
    for task_id, reason in result.refused.items():
        output.warn(f"{task_id} was left as it is: {reason}")
    judged = f" Graded by a judge, and left as they are: {result.judged}." if result.judged else ""
    stored = " Nothing was stored." if dry_run else ""
    output.say(f"Cells graded again: {result.cells}. Changed: {len(result.changed)}.{judged}{stored}")


def _describe(score: "Score | None") -> str | None:
    return f"{score.error_class} ({score.success:.0%})" if score else None
