"""Opening the run that a command names, or listing the runs if it names none.

`--help` imports this module, so what is slow to load is imported on use.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from harness_evaluator.cli import output
from harness_evaluator.wording import at_least, dollars, moment

if TYPE_CHECKING:
    from harness_evaluator.store import Store


@contextmanager
def read_run(db: Path, run: str | None, as_json: bool) -> "Iterator[tuple[Store, str]]":
    """The database and the name of a run in it. If none is named, the command lists the runs and ends."""
    from harness_evaluator.store import Store

    with Store.read(db) as store:
        if run is None:
            print_runs(store, as_json)
            raise typer.Exit
        store.analyses.on_progress = output.note
        yield store, store.run(run).name


def print_runs(store: "Store", as_json: bool) -> None:
    from harness_evaluator.store.run_state import run_states

    runs = [
        {
            "run_name": run.name,
            "total_cells": counts.total_cells,
            "completed": counts.results,
            "spend_usd": store.calls.spend(run.name),
            "spend_partial": store.calls.spend_is_partial(run.name),
            "updated_at": run.updated_at,
            "held_usd": store.calls.held(run.name),
            "not_needed": counts.not_needed,
            "run_state": state,
        }
        for run, counts, state in run_states(store)
    ]
    if as_json:
        output.print_json(runs)
    elif not runs:
        output.say(f"{store.path} holds no runs yet.")
    else:
        output.print_table(("Run", "State", ">Cells", ">Results", ">Spent", "Last run"), map(_line, runs), gap=False)


def _line(run: dict[str, Any]) -> tuple[object, ...]:
    state = run["run_state"]
    return run["run_name"], state.label, run["total_cells"], _results(run), _spent(run), moment(state.last_active_at)


def _results(run: dict[str, Any]) -> str:
    return f"{run['completed']:,}" + (f", and {run['not_needed']:,} not needed" if run["not_needed"] else "")


def _spent(run: dict[str, Any]) -> str:
    spent = at_least(dollars(run["spend_usd"] - run["held_usd"]), run["spend_partial"])
    return f"{spent}, and {dollars(run['held_usd'])} held" if run["held_usd"] else spent
