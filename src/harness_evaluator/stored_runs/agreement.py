"""Whether two parts of a run mean the same by each task, harness and model. A resume passes the same test."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness_evaluator.config import TaskTrack
from harness_evaluator.config.run import LOOP_KEYS
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator.resume import ChangedFact, StoredProgress, changed_facts, stored_config
from harness_evaluator.records import Status
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.store.journal import AGENT_LIMIT, Journal
from harness_evaluator.wording import count, some

MAX_TASKS_NAMED = 20


def require_agreement(
    ours: Store, theirs: Store, run: str, own_history: StoredProgress, their_history: StoredProgress, path: Path
) -> tuple[str, ...]:
    """Only what both have results for is compared. Gives notices of what could not be. Raises `InputError`."""
    own_facts, their_facts = Journal(ours, run).fingerprints(), Journal(theirs, run).fingerprints()
    stated = {(each.kind, each.name, key) for each in their_facts for key in (*each.facts, "model_id")}
    differing, notices = [], []
    for fact in changed_facts(own_history.relied_on & their_history.relied_on, own_facts, their_facts):
        if fact.kind not in ("task", "harness") and (fact.kind, fact.name, fact.key) not in stated:
            continue  # An earlier release did not record it.
        if fact.key == "cell_budget_usd" and not _cell_budget_mattered(fact.before, own_history, their_history):
            continue
        if (fact.kind, fact.key) == ("harness", "env") and _same_but_for_secrets(ours, theirs, run, fact.name):
            notices.append(f"{fact.subject}: a secret in its env differs. It was taken for another person's key.")
        else:
            differing.append(fact)
    own_tasks, their_tasks = _tasks(own_history), _tasks(their_history)
    if own_tasks and their_tasks and own_tasks != their_tasks:
        differing += _differing_task_settings(ours, theirs, run)
    if differing:
        listed = "".join(f"\n  {line}" for line in _described(differing))
        raise InputError(
            f"{path}: its results cannot join those of run {run!r} in {ours.path}, as these differ:{listed}\n"
            "Nothing was imported. To keep it as a run of its own, add --name NEW_NAME."
        )
    return tuple(notices)


def has_loop_results(store: Store, run: str) -> bool:
    return bool(store.count(run, RowQuery(track=TaskTrack.JUDGE_LOOP, status=Status.COMPLETED)))


def _tasks(history: StoredProgress) -> set[str]:
    return {name for kind, name in history.relied_on if kind == "task"}


def _cell_budget_mattered(own_limit: float | None, own: StoredProgress, their: StoredProgress) -> bool:
    """The joined run keeps our limit, so none of their results may have needed more."""
    over_our_limit = own_limit is not None and max(their.costs, default=0) > own_limit
    return own.hit_cell_budget or their.hit_cell_budget or over_our_limit


def _differing_task_settings(ours: Store, theirs: Store, run: str) -> list[ChangedFact]:
    """These settings of the run are recorded with each task, so only tasks that both have would show them."""
    own, their = stored_config(ours, run), stored_config(theirs, run)
    values: dict[str, tuple[object, object]] = {AGENT_LIMIT: (own.agent_timeout_seconds, their.agent_timeout_seconds)}
    if values[AGENT_LIMIT] == (None, None):
        values[f"the default {AGENT_LIMIT}"] = own.defaults.agent_timeout_seconds, their.defaults.agent_timeout_seconds
    if all(has_loop_results(store, run) for store in (ours, theirs)):
        own_loop, their_loop = (config.judge_loop.model_dump(mode="json") for config in (own, their))
        values |= {f"judge_loop.{key}": (own_loop[key], their_loop[key]) for key in LOOP_KEYS}
    return [ChangedFact("run", "", key, here, there) for key, (here, there) in values.items() if here != there]


def _same_but_for_secrets(ours: Store, theirs: Store, run: str, harness: str) -> bool:
    """A stored run file has a placeholder for each secret."""
    own, their = (
        [entry["env"] for entry in store.run(run).config["harnesses"] if entry["name"] == harness]
        for store in (ours, theirs)
    )
    return bool(own) and own == their


def _described(facts: Sequence[ChangedFact]) -> Iterator[str]:
    tasks = defaultdict(list)
    for fact in facts:
        if fact.kind == "task":
            tasks[fact.key].append(fact.name)
        elif fact.is_digest:
            yield f"{fact.subject}: {fact.key}"
        else:
            own, their = json.dumps(fact.before), json.dumps(fact.now)
            yield f"{fact.subject}: {fact.key} is {own} here, and {their} in the file"
    for key, names in tasks.items():
        subject = (
            f"task {names[0]}" if len(names) == 1 else f"{count(len(names), 'task')} ({some(names, MAX_TASKS_NAMED)})"
        )
        yield f"{subject}: {key}"
