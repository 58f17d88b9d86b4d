"""A run's diffs as SWE-bench predictions."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness_evaluator.config.files import replacing
from harness_evaluator.records import Row
from harness_evaluator.store import Store


def write_predictions(store: Store, rows: Sequence[Row], folder: Path) -> Iterator[Path]:
    """SWE-bench takes one prediction for an instance, so each harness, model and repeat gets a file of its own."""
    systems: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        systems[_without_task(row)].append(row)
    for system, cells in systems.items():
        path = folder / f"{system}.jsonl"
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            for row in cells:
                attempt = store.attempt(row.run_name, row.cell_id)
                patch = attempt.diff if attempt else ""
                # SWE-bench names its log folders after the model, so two files must not share that name.
                prediction = {"instance_id": row.task_id, "model_name_or_path": system, "model_patch": patch}
                file.write(json.dumps(prediction) + "\n")
        yield path


def _without_task(row: Row) -> str:
    before, _, after = row.cell_id.rpartition(f"__{row.task_id}__r{row.repeat}")
    return f"{before}__r{row.repeat}{after}"
