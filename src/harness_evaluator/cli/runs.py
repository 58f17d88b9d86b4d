"""Opening the run that a command names, or listing the runs if it names none.

`--help` imports this module, so what is slow to load is imported on use.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from harness_evaluator.wording import at_least, dollars

if TYPE_CHECKING:
    from harness_evaluator.store import Store


@dataclass(frozen=True, slots=True)
class ListedRun:
    run_name: str
    total_cells: int
    completed: int
    spend_usd: float
    spend_partial: bool
    updated_at: str
    held_usd: float


@contextmanager
def read_run(db: Path, run: str | None, as_json: bool) -> "Iterator[tuple[Store, str]]":
    """The database and the name of a run in it. If none is named, the command lists the runs and ends."""
    from harness_evaluator.store import Store

    with Store.read(db) as store:
        if run is None:
            _print_runs(store, as_json)
            raise typer.Exit
        yield store, store.run(run).name


def _print_runs(store: "Store", as_json: bool) -> None:
    from harness_evaluator.cli import output

    runs = list(_listed(store))
    if as_json:
        output.print_json(runs)
    elif not runs:
        output.say(f"{store.path} holds no runs yet.")
    else:
        lines = [(r.run_name, r.total_cells, r.completed, _spent(r), r.updated_at) for r in runs]
        output.console.print(output.table(("Run", ">Cells", ">Results", ">Spent", "Last run"), lines))


def _listed(store: "Store") -> Iterator[ListedRun]:
    from harness_evaluator.store import RowQuery, Status

    for run in store.runs():
        counts = store.count(run.name), store.count(run.name, RowQuery(status=Status.COMPLETED))
        spend = store.calls.spend(run.name), store.calls.spend_is_partial(run.name)
        yield ListedRun(run.name, *counts, *spend, run.updated_at, store.calls.held(run.name))


def _spent(run: ListedRun) -> str:
    spent = at_least(dollars(run.spend_usd - run.held_usd), run.spend_partial)
    return f"{spent}, and {dollars(run.held_usd)} held" if run.held_usd else spent
