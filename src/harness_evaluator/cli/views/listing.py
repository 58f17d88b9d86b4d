"""Tables of runs and of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

from harness_evaluator.cli import output
from harness_evaluator.records import ExitClass, Row, Run, Status
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.wording import at_least, dollars, duration, percent, time_lost, tokens

MAX_MESSAGE = 100
MAX_CELLS_SHOWN = 2000


@dataclass(frozen=True, slots=True)
class ListedRun:
    run_name: str
    total_cells: int
    completed: int
    spend_usd: float
    spend_partial: bool
    updated_at: str
    held_usd: float


def print_runs(store: Store, as_json: bool = False) -> None:
    """What a command shows when it is given no run."""
    runs = [_listed(store, run) for run in store.runs()]
    if as_json:
        output.print_json(runs)
    elif not runs:
        output.say(f"{store.path} holds no runs yet.")
    else:
        lines = [(r.run_name, r.total_cells, r.completed, _spent(r), r.updated_at) for r in runs]
        output.console.print(output.table(("Run", ">Cells", ">Results", ">Spent", "Last run"), lines))


def _spent(run: ListedRun) -> str:
    spent = at_least(dollars(run.spend_usd - run.held_usd), run.spend_partial)
    return f"{spent}, and {dollars(run.held_usd)} held" if run.held_usd else spent


def _listed(store: Store, run: Run) -> ListedRun:
    counts = store.count(run.name), store.count(run.name, RowQuery(status=Status.COMPLETED))
    spend = store.calls.spend(run.name), store.calls.spend_is_partial(run.name)
    return ListedRun(run.name, *counts, *spend, run.updated_at, store.calls.held(run.name))


def print_cells(rows: Sequence[Row]) -> None:
    """A line for each cell. What all of them share is said once."""
    models = {_model(row) for row in rows}
    several = len(models) > 1
    names = ("Harness", *["Model"] * several, "Task", ">#", "Exit", ">Success", ">Tokens", ">Cost", ">Time", "Why")
    lines = [
        (row.harness, *[_model(row)] * several, row.task_id, row.repeat, row.exit_class or row.status, *_figures(row))
        for row in rows[:MAX_CELLS_SHOWN]
    ]
    output.console.print(output.table(names, lines, title=None if several else "".join(models)))
    if len(rows) > MAX_CELLS_SHOWN:
        output.say(f"and {len(rows) - MAX_CELLS_SHOWN:,} more. --json gives them all.", "dim")


def _model(row: Row) -> str:
    return row.model + (f", reviewed by {row.reviewer}" if row.reviewer else "")


def _figures(row: Row) -> tuple[str, ...]:
    message = shorten(row.error_message[: 4 * MAX_MESSAGE], MAX_MESSAGE, placeholder=" ...")
    why = (
        "" if row.exit_class == ExitClass.PASS and not message else ": ".join(filter(None, (row.error_class, message)))
    )
    if lost := time_lost(row.lost_ms):
        why = f"{why} ({lost})".strip()
    return (
        percent(row.success),
        at_least(tokens(row.total_tokens), row.usage_partial),
        at_least(dollars(row.total_cost), row.usage_partial),
        duration(None if row.latency_ms is None else row.latency_ms / 1000),
        why,
    )
