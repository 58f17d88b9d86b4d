"""Which cells a list shows when it has no room for all of them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, zip_longest

from harness_evaluator.records import Row


def of_every_arm(rows: Sequence[Row], most: int) -> Sequence[Row]:
    """All the rows, if they fit. Otherwise an equal share for each arm of each track, from its first tasks."""
    if len(rows) <= most:
        return rows
    by_arm = defaultdict(list)
    for row in sorted(rows, key=_task_first):
        by_arm[row.track, row.harness, row.model, row.reviewer].append(row)
    in_turn = (row for turn in zip_longest(*by_arm.values()) for row in turn if row)
    return sorted(islice(in_turn, most), key=_task_first)


def _task_first(row: Row) -> tuple[str, int, str]:
    return row.task_id, row.repeat, row.cell_id
