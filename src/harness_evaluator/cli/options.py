"""Arguments that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.errors import InputError

if TYPE_CHECKING:
    from harness_evaluator.config import SandboxKind
    from harness_evaluator.store import Store

DEFAULT_DB = Path("harness_evaluator_results.db")

Db = Annotated[Path, typer.Option("--db", help="The results database.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunName = Annotated[str | None, typer.Argument(metavar="[RUN]", help="The run's name. Without it, list the runs.")]
SandboxName = Annotated[str | None, typer.Option("--sandbox", help="auto, bubblewrap, docker, podman or local.")]


@contextmanager
def read_run(db: Path, run: str | None, as_json: bool) -> "Iterator[tuple[Store, str]]":
    """The database and the name of a run in it. If none is named, the command lists the runs and ends."""
    from harness_evaluator.cli.views.listing import print_runs
    from harness_evaluator.store import Store

    with Store.read(db) as store:
        if run is None:
            print_runs(store, as_json)
            raise typer.Exit
        yield store, store.run(run).name


def sandbox_kind(name: str | None) -> "SandboxKind | None":
    from harness_evaluator.config import SandboxKind

    try:
        return SandboxKind.parse(name) if name else None
    except InputError as error:
        raise InputError(f"--sandbox: {error}") from None
