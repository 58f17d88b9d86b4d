"""What a run would cost, before it starts."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from harness_evaluator.config import Provider
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.orchestrator.resume import (
    fingerprints_of,
    keep_stored_settings,
    read_history,
    refuse_changes,
    results_to_redo,
)
from harness_evaluator.records import Cell
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal


@dataclass(frozen=True, slots=True)
class Forecast:
    finished: int = 0
    """Cells of the plan that already have a result."""
    cost_usd: float | None = None
    """For the `estimated` cells among the rest: those whose harness and model have earlier results."""
    estimated: int = 0
    kept: tuple[str, ...] = ()
    """A sentence for each stored setting that the run would keep."""


def forecast(plan: Plan, redo: Sequence[str] = ()) -> tuple[Plan, Forecast]:
    """With the plan as it would resume. Raises `InputError` if it could not resume the stored run of its name."""
    config = plan.config
    if not config.results_db.exists():
        results_to_redo(plan, [], redo)
        return plan, Forecast()
    with Store.read(config.results_db) as store:
        history, journal = read_history(store, config.name), Journal(store, config.name)
        plan, kept = keep_stored_settings(plan, store, history)
        refuse_changes(plan, history, journal.fingerprints(), fingerprints_of(plan))
        finished = history.finished - {row.cell_id for row in results_to_redo(plan, journal.tried(), redo)}
        todo = [cell for cell in plan.cells if cell.id not in finished]
        costs = _estimate(plan, todo, store)
    return plan, Forecast(len(plan.cells) - len(todo), sum(costs) if costs else None, len(costs), tuple(kept))


def _estimate(plan: Plan, cells: Sequence[Cell], store: Store) -> list[float]:
    """The mean cost of like cells in any stored run: on the same task, or else on the same track."""
    scripted = {model.name: model.provider is Provider.SCRIPTED for model in plan.config.models}
    seen: defaultdict[Hashable, list[float]] = defaultdict(list)
    for run in store.runs():
        for row in Journal(store, run.name).tried():
            if row.success is not None and row.total_cost is not None and row.scripted == scripted.get(row.model):
                for scope in ((row.track, row.task_id), (row.track, None)):
                    seen[row.harness, row.model, row.reviewer, scope].append(row.total_cost + (row.judge_cost or 0))
    means = {key: fmean(costs) for key, costs in seen.items()}
    costs = []
    for cell in cells:
        keys = [(cell.harness, cell.model, cell.reviewer, (cell.track, task)) for task in (cell.task_id, None)]
        costs += [means[key] for key in keys if key in means][:1]
    return costs
