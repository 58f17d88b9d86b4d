"""`run --pilot`: a few tasks on every arm, which count toward the full run."""

from collections import defaultdict

from harness_evaluator.config.run import in_seeded_order
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Cell

PILOT_TASKS = 5
"""Chosen by replaying published costs: see docs/price-method.md."""


def pilot_cells(plan: Plan) -> list[Cell]:
    """One repeat of each arm's first tasks on each track, in the seeded order that a run which stops early follows."""
    groups: defaultdict[object, dict[str, Cell]] = defaultdict(dict)
    for cell in plan.cells:
        if cell.repeat == 0:
            groups[cell.arm, cell.track][cell.task_id] = cell
    chosen = {
        by_task[task_id]
        for by_task in groups.values()
        for task_id in in_seeded_order(by_task, plan.config.seed)[:PILOT_TASKS]
    }
    return [cell for cell in plan.cells if cell in chosen]
