"""What is needed to run a run again, and to tell whether it was the same."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

import yaml

from harness_evaluator.records import Conditions, Row, Run
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal


@dataclass(frozen=True, slots=True)
class Setup:
    """One harness on one model, as it was seen to run."""

    harness: str
    model: str
    served: tuple[str, ...]
    """The models that did the work, each with the reasoning effort that it was asked for."""
    conditions: Conditions
    """Of one of its cells. A run refuses to resume under others."""


@dataclass(frozen=True, slots=True)
class Provenance:
    setups: tuple[Setup, ...]
    tasks: dict[str, str]
    """A digest of each task's prompt, tests, repository and set-up."""
    run_file: str


def provenance(store: Store, run: Run, rows: Iterable[Row]) -> Provenance:
    examples: dict[tuple[str, str], str] = {}
    served: dict[tuple[str, str], set[tuple[str | None, str | None]]] = {}
    for row in rows:
        if row.latency_ms is not None:
            examples[row.harness, row.model] = row.cell_id
            served.setdefault((row.harness, row.model), set()).add((row.served_model, row.effort))
    setups = tuple(
        Setup(*key, _names(served[key]), attempt.conditions)
        for key, cell_id in sorted(examples.items())
        if (attempt := store.attempt(run.name, cell_id))
    )
    tasks = {
        meaning.name: hashlib.sha256(json.dumps(meaning.facts, sort_keys=True).encode()).hexdigest()[:12]
        for meaning in Journal(store, run.name).fingerprints()
        if meaning.kind == "task"
    }
    return Provenance(setups, dict(sorted(tasks.items())), yaml.safe_dump(_stated(run.config), sort_keys=False))


def _names(served: Iterable[tuple[str | None, str | None]]) -> tuple[str, ...]:
    return tuple(sorted(f"{model}, effort {effort}" if effort else model for model, effort in served if model))


def _stated(value: object) -> object:
    """Without the keys that say nothing. A harness's own settings stay as they are."""
    if isinstance(value, list):
        return [_stated(item) for item in value]
    if not isinstance(value, dict):
        return value
    stated = {key: item if key in ("config", "env") else _stated(item) for key, item in value.items()}
    return {key: item for key, item in stated.items() if item not in (None, "", [], {})}
