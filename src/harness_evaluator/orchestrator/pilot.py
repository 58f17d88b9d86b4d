"""`run --pilot`: a few tasks on every arm, which count toward the full run."""

from collections import defaultdict

from harness_evaluator.config.run import in_seeded_order
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Cell

PILOT_TASKS = 3


def pilot_cells(plan: Plan) -> list[Cell]:
    """The first repeat of each track's first tasks in the seeded order, which a run that stops early needs too."""
    by_track = defaultdict(list)
    for task_id in in_seeded_order({cell.task_id for cell in plan.cells}, plan.config.seed):
        by_track[plan.tasks[task_id].track].append(task_id)
    chosen = {task_id for task_ids in by_track.values() for task_id in task_ids[:PILOT_TASKS]}
    return [cell for cell in plan.cells if cell.task_id in chosen and cell.repeat == 0]
