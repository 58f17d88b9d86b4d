"""Looking after the runs in a database: `runs list`, `delete`, `rename`, `export` and `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.cli import output
from harness_evaluator.cli.options import DEFAULT_DB, Db, Json
from harness_evaluator.cli.runs import print_runs, read_run
from harness_evaluator.errors import InputError
from harness_evaluator.wording import count, dollars, file_size, some

if TYPE_CHECKING:
    from harness_evaluator.records import Run
    from harness_evaluator.store import Store
    from harness_evaluator.stored_runs.importing import ImportedRun

commands = typer.Typer(no_args_is_help=True, help="List, delete, rename, export and import stored runs.")
Named = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]


@commands.command("list")
def list_runs(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the runs in a database, the most recent first."""
    from harness_evaluator.store import Store

    with Store.read(db) as store:
        print_runs(store, as_json)


@commands.command()
def delete(
    run: Named,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Delete a run with its conversations, and free the space."""
    from harness_evaluator.store import Store
    from harness_evaluator.stored_runs import manage

    with Store.open(db) as store:
        stored = store.run(run)
        if not (yes or _confirms_deletion(store, run)):
            output.say("Nothing was deleted.", stderr=True)
            raise typer.Exit(1)
        deletion = manage.delete(store, run)
    if deletion.not_shrunk:
        output.warn(f"The file is no smaller, but later runs will use the space. {deletion.not_shrunk}")
    _mention_folder_elsewhere(stored)
    if as_json:
        output.print_json(deletion)
        return
    freed = f", and freed {file_size(deletion.freed_bytes)}" if deletion.freed_bytes else ""
    output.say(f"Deleted run {run!r}{freed}.")
    if deletion.folder:
        output.say(f"Removed {deletion.folder}")


def _confirms_deletion(store: "Store", run: str) -> bool:
    from harness_evaluator.store.totals import tally
    from harness_evaluator.stored_runs.manage import own_folder

    counts, folder = tally(store, run), own_folder(store, run)
    output.say(
        f"Run {run!r} in {store.path} has {count(counts.results, 'result')}, and spent {dollars(counts.spend_usd)}.",
        stderr=True,
    )
    try:
        return typer.confirm(f"Delete it{' and its run folders' if folder else ''}? This cannot be undone.", err=True)
    except typer.Abort:
        output.say(stderr=True)
        raise InputError("There was no answer, so nothing was deleted. To delete without asking, add --yes.") from None


def _mention_folder_elsewhere(run: "Run") -> None:
    from harness_evaluator.stored_runs.manage import folder_elsewhere

    if (folder := folder_elsewhere(run)) and folder.is_dir():
        output.print_notices([f"{folder} holds the run's judge-loop folders, and was left as it is."])


@commands.command()
def rename(
    run: Named,
    new_name: Annotated[str, typer.Argument(metavar="NEW_NAME", help="Letters, digits, '.', '_' and '-'.")],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Give a run another name."""
    from harness_evaluator.store import Store
    from harness_evaluator.stored_runs import manage

    with Store.open(db) as store:
        stored = store.run(run)
        manage.rename(store, run, new_name)
    _mention_folder_elsewhere(stored)
    if as_json:
        output.print_json({"run_name": new_name, "old_name": run})
        return
    output.say(f"Renamed run {run!r} to {new_name!r}.")
    output.say(
        f"To resume it, write `name: {new_name}` in its run file. With the old name, that file starts a new run."
    )


@commands.command()
def export(
    run: Named,
    file: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.  [default: RUN.db]")] = None,
    conversations: Annotated[bool, typer.Option(help="Include each request and reply, and harnesses' output.")] = True,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write one run as one file, to pass on or to keep."""
    from harness_evaluator.config.base import in_home
    from harness_evaluator.store.totals import tally
    from harness_evaluator.stored_runs.export import export_run

    with read_run(db, run, as_json) as (store, run):
        path, counts = in_home(file or Path(f"{run}.db")), tally(store, run)
        export_run(store, run, path, conversations=conversations)
    size = path.stat().st_size
    if as_json:
        written = {"run_name": run, "path": path, "bytes": size}
        output.print_json(written | {"results": counts.results, "conversations": conversations})
        return
    output.say(f"Wrote {path} ({file_size(size)}), with {count(counts.results, 'result')} of run {run!r}.")
    if conversations:
        output.say("It holds every conversation, and so the code that the agents read. --no-conversations omits them.")
    else:
        output.say("It holds no conversations. It does hold each diff and its test output.")


@commands.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An exported run, or another results database.")],
    name: Annotated[str | None, typer.Option(help="Import it under this name.")] = None,
    run: Annotated[str | None, typer.Option(help="Which run to take, if the file holds several.")] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Add a run from a file. If the database has a run of that name, join the two."""
    from harness_evaluator.config.base import in_home
    from harness_evaluator.stored_runs.importing import import_run

    imported = import_run(in_home(file), db, run=run, new_name=name)
    output.print_notices(imported.notices)
    if as_json:
        output.print_json(imported)
        return
    output.print_sentences(_what_was_imported(imported))
    output.say(f"To see it:  {output.command('results', imported.run_name, db=db)}")


def _what_was_imported(imported: "ImportedRun") -> list[str]:
    run, added = imported.run_name, count(imported.results_added, "result")
    if not imported.joined:
        return [f"Imported run {run!r}, with {added}."]
    said = [f"Added {added} to run {run!r}, which now has {imported.results:,}."]
    if not imported.results_added:
        said = [f"The file adds no result to run {run!r}, which has {imported.results:,}."]
    if cells := imported.kept_own:
        said.append(f"Both had a result for {count(len(cells), 'cell')}: {some(cells)}.")
        said.append("Yours still count, and the file's are kept as earlier attempts.")
    return said
