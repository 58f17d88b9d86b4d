"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness_evaluator.errors import InputError

if TYPE_CHECKING:
    from harness_evaluator.config import SandboxKind

DEFAULT_DB = Path("harness_evaluator_results.db")

Db = Annotated[Path, typer.Option("--db", help="The results database.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunName = Annotated[str | None, typer.Argument(metavar="[RUN]", help="The run's name. Without it, list the runs.")]
SandboxName = Annotated[str | None, typer.Option("--sandbox", help="auto, bubblewrap, docker, podman or local.")]


def sandbox_kind(name: str | None) -> "SandboxKind | None":
    from harness_evaluator.config import SandboxKind

    try:
        return SandboxKind.parse(name) if name else None
    except InputError as error:
        raise InputError(f"--sandbox: {error}") from None
