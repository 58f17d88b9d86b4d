"""What a stored run already holds, and whether a plan may add to it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from harness_evaluator.adapters.files import find_files
from harness_evaluator.config import HarnessSpec, ModelSpec, PhaseSpec, RunConfig, TaskSpec, TaskTrack
from harness_evaluator.config.run import own_image
from harness_evaluator.config.secrets import secrets_of
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.open_ended import FrozenJudge
from harness_evaluator.gateway.client import is_loopback
from harness_evaluator.masking import Secrets
from harness_evaluator.orchestrator.backlog import Block, block_of
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.providers.prices import require_price
from harness_evaluator.records import Status, StopReason
from harness_evaluator.runner.phases import phases_of
from harness_evaluator.store import Store
from harness_evaluator.store.journal import AGENT_LIMIT, Fingerprint, Journal
from harness_evaluator.tasks.encoding import as_json, members
from harness_evaluator.tasks.fingerprint import fingerprint

MAX_CHANGES_SHOWN = 10
LOOP_SETTINGS = ("max_rounds", "timeout_seconds", "max_turns_per_round", "temperature", "thinking", "system_prompt")


@dataclass(slots=True)
class StoredProgress:
    finished: set[str] = field(default_factory=set)
    """The ids of the cells that have a result."""
    ungraded: set[str] = field(default_factory=set)
    """Those whose work is done, and awaits grading."""
    relied_on: set[tuple[str, str]] = field(default_factory=set)
    """The kind and name of each meaning behind either."""
    hit_cell_budget: bool = False
    begun: set[Block] = field(default_factory=set)
    costs: list[float] = field(default_factory=list)
    """What each result drew from the budget."""


def read_history(store: Store, run: str) -> StoredProgress:
    history = StoredProgress()
    for row in Journal(store, run).tried():
        if row.status == Status.COMPLETED:
            history.finished.add(row.cell_id)
            history.costs.append(min(row.spend_usd, (row.total_cost or 0.0) + (row.judge_cost or 0.0)))
            if row.track == TaskTrack.OPEN_ENDED:
                history.relied_on.add(("judge", ""))
        elif (last := store.attempt(run, row.cell_id)) and last.awaits_grading and not last.diff_masked:
            history.ungraded.add(row.cell_id)
        else:
            continue
        history.relied_on |= {("run", ""), ("harness", row.harness), ("task", row.task_id)}
        history.relied_on |= {("model", name) for name in (row.model, row.reviewer) if name}
        history.begun.add(block_of(row))
        history.hit_cell_budget |= row.stop_reason == StopReason.CELL_BUDGET
    return history


def fingerprints_of(plan: Plan) -> list[Fingerprint]:
    config = plan.config
    conditions = config.model_dump(mode="json", include={"network", "instructions", "cell_budget_usd"})
    conditions["limits"] = config.limits.over(config.defaults.limits).model_dump(exclude_none=True)
    found = [Fingerprint("run", "", conditions | {"docker_image": own_image(config.docker_image)})]
    found.append(Fingerprint("defaults", "", config.defaults.model_dump(exclude_none=True)))
    for harness in config.harnesses:
        version = plan.adapters[harness.name, config.models[0].name].version
        found.append(Fingerprint("harness", harness.name, _harness_facts(harness, version)))
    found += [Fingerprint("model", model.name, _model_facts(model)) for model in config.models]
    loop = {"judge_loop": _digest(as_json(members(config.judge_loop, *LOOP_SETTINGS)).encode())}
    for task in plan.tasks.values():
        of_run = _agent_limit(config, task) | (loop if task.track is TaskTrack.JUDGE_LOOP else {})
        found.append(Fingerprint("task", task.id, fingerprint(task) | of_run))
    if plan.judge:
        facts = {"name": plan.judge.name, "prompt": FrozenJudge().version, **_model_facts(plan.judge)}
        found.append(Fingerprint("judge", "", facts))
    return found


def refuse_changes(plan: Plan, history: StoredProgress, before: list[Fingerprint], now: list[Fingerprint]) -> None:
    """Results under one name must mean one thing. A meaning that no result relies on may change freely."""
    secrets = Secrets(secrets_of(plan.config))
    before, now = ([meaning.masked(secrets) for meaning in fingerprints] for fingerprints in (before, now))
    if changes := list(_changes(history, before, now)):
        more = [f"and {len(changes) - MAX_CHANGES_SHOWN} more"] if len(changes) > MAX_CHANGES_SHOWN else []
        listed = "".join(f"\n  {change}" for change in (*changes[:MAX_CHANGES_SHOWN], *more))
        raise InputError(
            f"{plan.source}: run {plan.config.name!r} has results that these changes would make unlike the rest:"
            f"{listed}\nUndo them, or give the run a new `name`. A changed harness can also join under a new name, and"
            " mended tests apply to the stored work with `harness-evaluator regrade`."
        )


def _changes(history: StoredProgress, before: list[Fingerprint], now: list[Fingerprint]) -> Iterator[str]:
    current = {(meaning.kind, meaning.name): meaning.facts for meaning in now}
    for old in before:
        if (old.kind, old.name) not in history.relied_on or not (facts := current.get((old.kind, old.name))):
            continue
        # A task's facts are left out where they are not set, so one that has appeared is a change too.
        for key in {**old.facts, **facts} if old.kind == "task" else old.facts:
            was, value = _without_unset(old.facts.get(key)), _without_unset(facts.get(key))
            raised = key == "cell_budget_usd" and was is not None and (value is None or value > was)
            if value != was and not (raised and not history.hit_cell_budget):
                hashed = old.kind == "task" or key in ("env", "files")
                change = "changed" if hashed else f"was {json.dumps(was)}, and is now {json.dumps(value)}"
                yield f"{old.kind} {old.name}".strip() + f": {key} {change}"


def _without_unset(fact: object) -> Any:
    """So that a key which a later release adds, and which nobody has set, is no change."""
    return {key: value for key, value in fact.items() if value is not None} if isinstance(fact, dict) else fact


def _agent_limit(config: RunConfig, task: TaskSpec) -> dict[str, list[int]]:
    """Left out where it is the task's `timeout_seconds`, or each phase's, as the fingerprint holds those."""
    seconds = [phase.timeout_seconds for phase in phases_of(task, config)]
    specs: Sequence[PhaseSpec | TaskSpec] = task.phases if task.track is TaskTrack.MULTI_PHASE else [task]
    return {} if seconds == [spec.timeout_seconds for spec in specs] else {AGENT_LIMIT: seconds}


def _harness_facts(harness: HarnessSpec, version: str | None) -> dict[str, Any]:
    files = {place: _digest(source.read_bytes()) for place, source in find_files(harness.files).items()}
    return {
        "adapter": harness.adapter,
        "version": version,
        "config": harness.model_dump(mode="json")["config"],
        "env": _digest(json.dumps(harness.env, sort_keys=True).encode()),  # it may hold secrets
        "files": _digest(json.dumps(files, sort_keys=True).encode()),
        "docker_image": own_image(harness.docker_image),
    }


def _model_facts(model: ModelSpec) -> dict[str, Any]:
    facts = model.model_dump(mode="json", include={"provider", "base_url", "effort", "auth_mode", "cost_mode"})
    facts["apis"] = sorted(model.endpoint_apis)
    if model.base_url and is_loopback(urlsplit(model.base_url).hostname or ""):
        facts["base_url"] = "(this machine)"  # a local server may come back on another port
    with suppress(InputError):  # a model that had no price may be given one
        require_price(model)
        facts |= model.model_dump(mode="json", include={"price"})
    return facts


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
