"""What a stored run already holds, which settings a resume keeps, and whether it may go on."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from harness_evaluator.adapters import get_adapter_class
from harness_evaluator.adapters.files import find_files
from harness_evaluator.config import HarnessSpec, Limits, ModelSpec, PhaseSpec, Provider, RunConfig, TaskSpec
from harness_evaluator.config.base import Spec, fold
from harness_evaluator.config.entries import CLOUD_KEYS
from harness_evaluator.config.run import LOOP_KEYS, Defaults, own_image, secrets_of
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.evaluator.open_ended import FrozenJudge
from harness_evaluator.evaluator.track import Track
from harness_evaluator.evaluator.tracks import track_named
from harness_evaluator.gateway import Budget
from harness_evaluator.masking import Secrets
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.providers import backend_for
from harness_evaluator.providers.client import is_loopback
from harness_evaluator.providers.prices import require_price
from harness_evaluator.records import Cell, Row, Status, StopReason
from harness_evaluator.sandbox.install import EXACT_VERSION
from harness_evaluator.store import Store
from harness_evaluator.store.journal import AGENT_LIMIT, Fingerprint, Journal, digest_of
from harness_evaluator.wire import Api
from harness_evaluator.wording import dollars, some

MAX_CHANGES_SHOWN = 10
S = TypeVar("S", bound=Spec)
# What chooses the tasks, caps the run or suits this machine is not here: to drop such a key is to extend the run.
_OF_THE_RUN = (
    *("repeats", "margin", "seed"),
    *("network", "instructions", "docker_image", "cell_budget_usd", "agent_timeout_seconds"),
)
_OF_A_MODEL = ("effort", "apis", "price", "cost_mode")
FIELDS = (
    *("cell_id", "harness", "model", "reviewer", "task_id", "track", "repeat"),
    *("exit_class", "stop_reason", "error_class", "call_failed", "usage_partial"),
    *("served_model", "effort", "harness_version", "reconciliation", "redone"),
)
Block = tuple[str, int]
"""A task and a repeat: the cells that are compared with each other."""


def block_of(cell: Cell | Row) -> Block:
    return cell.task_id, cell.repeat


@dataclass(slots=True)
class StoredProgress:
    finished: set[str] = field(default_factory=set)
    """The ids of the cells that have a result."""
    ungraded: set[str] = field(default_factory=set)
    """Those whose work is done, and awaits grading."""
    set_aside: set[str] = field(default_factory=set)
    """Those that `--redo` has asked for, and that have no new result yet."""
    relied_on: set[tuple[str, str]] = field(default_factory=set)
    """The kind and name of each fingerprint that finished and ungraded cells rest on."""
    hit_cell_budget: bool = False
    begun: set[Block] = field(default_factory=set)
    costs: list[float] = field(default_factory=list)
    """What each result drew from the budget."""

    def redo(self, rows: Iterable[Row]) -> None:
        self.set_aside |= {row.cell_id for row in rows}
        self.finished -= self.set_aside

    @property
    def owed(self) -> set[str]:
        """The cells that run even if the decision does not need them: they are paid for, or were asked for."""
        return self.ungraded | self.set_aside


@dataclass(frozen=True, slots=True)
class ChangedFact:
    """One fact in which two fingerprints of the same kind and name differ."""

    kind: str
    name: str
    key: str
    before: Any
    now: Any

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def is_digest(self) -> bool:
        return self.kind == "task" or self.key in ("env", "files")


def read_history(store: Store, run: str) -> StoredProgress:
    history = StoredProgress()
    for row in Journal(store, run).tried():
        if row.redone and row.status != Status.COMPLETED:
            history.set_aside.add(row.cell_id)
        if row.status == Status.COMPLETED:
            history.finished.add(row.cell_id)
            history.costs.append(min(row.spend_usd, (row.total_cost or 0.0) + (row.judge_cost or 0.0)))
            if track_named(row.track).needs_judge_model:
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
    conditions = config.model_dump(mode="json", include={"network", "instructions", "cell_budget_usd", "seed"})
    conditions["limits"] = config.limits.over(config.defaults.limits).model_dump(exclude_none=True)
    found = [Fingerprint("run", "", conditions | {"docker_image": own_image(config.docker_image)})]
    found.append(Fingerprint("defaults", "", config.defaults.model_dump(exclude_none=True)))
    for harness in config.harnesses:
        found.append(Fingerprint("harness", harness.name, harness_facts(harness, plan.version_of(harness.name))))
    for model in config.models:
        other_id = {} if model.hosted_id == model.name else {"model_id": model.hosted_id}
        found.append(Fingerprint("model", model.name, other_id | _model_facts(model)))
    for name, track in plan.tracks.items():
        facts = {**track.fingerprint(), **_agent_limit(config, track), **track.run_facts(config)}
        found.append(Fingerprint("task", name, facts))
    if plan.judge:
        found.append(Fingerprint("judge", "", _judge_facts(plan.judge)))
    return found


def refuse_changes(plan: Plan, history: StoredProgress, before: list[Fingerprint], now: list[Fingerprint]) -> None:
    """Results under one name must mean one thing. A fingerprint that no result relies on may change freely."""
    secrets = Secrets(secrets_of(plan.config))
    before, now = ([each.masked(secrets) for each in fingerprints] for fingerprints in (before, now))
    found = changed_facts(history.relied_on, before, now)
    if changes := [_as_change(each) for each in found if history.hit_cell_budget or not _raises_cell_budget(each)]:
        more = [f"and {len(changes) - MAX_CHANGES_SHOWN} more"] if len(changes) > MAX_CHANGES_SHOWN else []
        listed = "".join(f"\n  {change}" for change in (*changes[:MAX_CHANGES_SHOWN], *more))
        raise InputError(
            f"{plan.source}: run {plan.config.name!r} has results that these changes would make unlike the rest:"
            f"{listed}\nUndo them, or give the run a new `name`. A changed harness can also join under a new name, and"
            " fixed tests apply to the stored work with `harness-evaluator regrade`."
        )


def _with_model_id(fingerprint: Fingerprint) -> Fingerprint:
    """An id is stored only where it is not the entry's name."""
    if fingerprint.kind != "model":
        return fingerprint
    return replace(fingerprint, facts={"model_id": fingerprint.name, **fingerprint.facts})


def changed_facts(
    relied_on: Set[tuple[str, str]], before: Iterable[Fingerprint], now: Iterable[Fingerprint]
) -> Iterator[ChangedFact]:
    """Of the fingerprints that both have, and whose kind and name are in `relied_on`."""
    current = {(new.kind, new.name): new.facts for new in map(_with_model_id, now)}
    for old in map(_with_model_id, before):
        if (old.kind, old.name) not in relied_on or not (facts := current.get((old.kind, old.name))):
            continue
        # Their facts are left out where they are not set, so one that has appeared is a change too.
        for key in {**old.facts, **facts} if old.kind in ("task", "harness") else old.facts:
            was, value = _without_unset(old.facts.get(key)), _without_unset(facts.get(key))
            if key == "config" and old.kind == "harness" and (adapter := get_adapter_class(old.facts["adapter"])):
                was, value = adapter.known_options(was), adapter.known_options(value)  # The others had no effect.
            if value != was:
                yield ChangedFact(old.kind, old.name, key, was, value)


def _raises_cell_budget(fact: ChangedFact) -> bool:
    return fact.key == "cell_budget_usd" and fact.before is not None and (fact.now is None or fact.now > fact.before)


def _as_change(fact: ChangedFact) -> str:
    change = "changed" if fact.is_digest else f"was {json.dumps(fact.before)}, and is now {json.dumps(fact.now)}"
    return f"{fact.subject}: {fact.key} {change}"


def _without_unset(fact: object) -> Any:
    """So that a key which a later release adds, and which nobody has set, is no change."""
    return {key: value for key, value in fact.items() if value is not None} if isinstance(fact, dict) else fact


def _agent_limit(config: RunConfig, track: Track[Any]) -> dict[str, list[int]]:
    """Left out where it is the task's `timeout_seconds`, or each phase's, as the fingerprint holds those."""
    seconds = [config.agent_seconds(track.task, phase) for phase in track.phases or [None]]
    specs: Sequence[PhaseSpec | TaskSpec] = track.phases or [track.task]
    return {} if seconds == [spec.timeout_seconds for spec in specs] else {AGENT_LIMIT: seconds}


def harness_facts(harness: HarnessSpec, version: str | None) -> dict[str, Any]:
    files = {place: _digest(source.read_bytes()) for place, source in find_files(harness.files).items()}
    return {
        "adapter": harness.adapter,
        "version": version,
        "config": harness.model_dump(mode="json")["config"],
        "env": digest_of(harness.env),  # it may hold secrets
        "files": digest_of(files),
        "docker_image": own_image(harness.docker_image),
        **({"without": sorted(set(harness.without))} if harness.without else {}),
        **({"instructions": harness.instructions.value} if harness.instructions else {}),
    }


def _model_facts(model: ModelSpec) -> dict[str, Any]:
    facts = model.model_dump(mode="json", include={"provider", "base_url", "effort", "auth_mode", "cost_mode"})
    if model.provider in CLOUD_KEYS:  # Like a key or a header, a project says who pays, and may change.
        facts |= {"region": model.region, "api_version": model.api_version, "known_as": model.id}
    facts["apis"] = sorted(backend_for(model).endpoint_apis)
    if model.base_url and is_loopback(urlsplit(model.base_url).hostname or ""):
        facts["base_url"] = "(this machine)"  # a local server may come back on another port
    with suppress(InputError):  # a model that had no price may be given one
        require_price(model)
        facts |= model.model_dump(mode="json", include={"price"})
    return facts


def _judge_facts(judge: ModelSpec) -> dict[str, Any]:
    facts = {"name": judge.hosted_id, "prompt": FrozenJudge().version, **_model_facts(judge)}
    if judge.provider is Provider.SCRIPTED:  # It answers alike in every API, and stored runs list all four.
        facts["apis"] = sorted(judge.apis or Api)
    return facts


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def stored_config(store: Store, run: str) -> RunConfig:
    """The run file as it was last run. Secrets in a harness's `env` are hidden."""
    config = RunConfig.parse(store.run(run).config, f"run {run!r}")
    for fingerprint in Journal(store, run).fingerprints():
        if fingerprint.kind == "defaults":
            config = config.with_defaults(Defaults.parse(fingerprint.facts, f"run {run!r}"))
    return config


def keep_stored_settings(plan: Plan, store: Store, history: StoredProgress) -> tuple[Plan, list[str]]:
    """The plan as it resumes, and a sentence for each setting that it has kept."""
    if not history.relied_on:
        return plan, []
    stored, fingerprints = stored_config(store, plan.config.name), Journal(store, plan.config.name).fingerprints()
    if not stored.judge and ("judge", "") in history.relied_on:  # it was the default judge of that release
        (facts,) = (fingerprint.facts for fingerprint in fingerprints if fingerprint.kind == "judge")
        judge = ModelSpec(name=facts["name"], provider=facts["provider"])
        stored = stored.model_copy(update={"judge": None if judge == plan.judge else judge})
    kept: list[str] = []
    config = _merge(plan.config, stored, history, kept)
    plan = plan.with_config(config) if kept else plan
    releases = stored_releases(plan, history, fingerprints)
    kept += [f"{name} at {release}" for name, release in releases.items()]
    return pin(plan, releases), [f"As in its results so far, the run keeps {setting}." for setting in kept]


def _merge(config: RunConfig, stored: RunConfig, history: StoredProgress, kept: list[str]) -> RunConfig:
    """Adds to `kept` what it takes from the stored run."""

    def keep(now: S, before: S | None, keys: Iterable[str], place: str = "") -> S:
        unnamed = [key for key in keys if key not in now.model_fields_set]
        values = {key: getattr(before, key) for key in unnamed if before and getattr(before, key) != getattr(now, key)}
        kept.extend(f"{place}{key}: {_as_typed(value)}" for key, value in values.items())
        return now.model_copy(update=values)

    used = {model.name: model for model in stored.models if ("model", model.name) in history.relied_on}
    parts = {
        "limits": keep(config.limits, stored.limits, Limits.model_fields, "limits."),
        "judge_loop": keep(config.judge_loop, stored.judge_loop, LOOP_KEYS, "judge_loop."),
        "models": tuple(keep(model, used.get(model.name), _OF_A_MODEL, f"{model.name}'s ") for model in config.models),
    }
    keys = (*_OF_THE_RUN, "judge") if ("judge", "") in history.relied_on else _OF_THE_RUN
    if stored.defaults != config.defaults:
        kept.append(f"the defaults of the release that began it: {_as_typed(stored.defaults)}")
    return keep(config, stored, keys).model_copy(update=parts).with_defaults(stored.defaults)


def _as_typed(value: object) -> str:
    plain = value.model_dump(mode="json", exclude_none=True) if isinstance(value, Spec) else value
    return json.dumps(plain).replace('"', "")


def stored_releases(plan: Plan, history: StoredProgress, fingerprints: Sequence[Fingerprint]) -> dict[str, str]:
    """By harness. A tag or our own default may have moved since its first result, and the rest must be like it."""
    unpinned = {*plan.tagged_harnesses(), *(name for name, harness in plan.harnesses.items() if not harness.version)}
    found = {}
    for old in fingerprints:
        if old.kind == "harness" and old.name in unpinned and ("harness", old.name) in history.relied_on:
            release, same_program = old.facts["version"], old.facts["adapter"] == plan.harnesses[old.name].adapter
            if same_program and release != plan.version_of(old.name) and EXACT_VERSION.fullmatch(release or ""):
                found[old.name] = release
    return found


def pin(plan: Plan, releases: Mapping[str, str]) -> Plan:
    if not releases:
        return plan
    harnesses = [h.model_copy(update={"version": releases.get(h.name, h.version)}) for h in plan.config.harnesses]
    return plan.with_config(plan.config.model_copy(update={"harnesses": tuple(harnesses)}))


def results_to_redo(plan: Plan, rows: Iterable[Row], conditions: Sequence[str]) -> list[Row]:
    """A result must match every field that is named, by any of the values given for it. Raises `InputError`."""
    if not (wanted := _parse(conditions)):
        return []
    planned = {cell.id for cell in plan.cells}
    results = [row for row in rows if row.status == Status.COMPLETED and row.cell_id in planned]
    if not results:
        raise InputError(f"--redo: run {plan.config.name!r} has no results yet. Run it without --redo.")
    if matching := [row for row in results if all(_text(row, field) in wanted[field] for field in wanted)]:
        return matching
    present = [f"\n  {field}: {some(sorted({_text(row, field) for row in results}), 10)}" for field in wanted]
    raise InputError(
        f"--redo: no result matches {' and '.join(conditions)}. A cell with no result runs again without --redo. "
        f"The results have:{''.join(present)}"
    )


def refuse_beyond_budget(plan: Plan, redone: Sequence[Row], budget: Budget) -> None:
    """Results that are set aside and not run again would be lost for nothing. Raises `InputError`."""
    calling = any(plan.adapters[row.harness, row.model].info.calls_model for row in redone)
    if budget.limit_usd is None or not calling:
        return
    needed = sum(min(row.spend_usd, row.total_cost or math.inf) for row in redone)
    if budget.exhausted or budget.spent_usd + needed > budget.limit_usd:
        raise InputError(
            f"--redo: the matching cells cost {dollars(needed)} before, and the run has drawn "
            f"{dollars(budget.spent_usd)} of its {dollars(budget.limit_usd)}. Raise budget_usd, or match fewer cells. "
            "No result was changed."
        )


def _parse(conditions: Sequence[str]) -> dict[str, set[str]]:
    wanted = defaultdict(set)
    for condition in conditions:
        field, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--redo: expected FIELD=VALUE, such as stop_reason=time_limit, found {condition!r}.")
        if fold(field) not in FIELDS:
            raise InputError(f"--redo: unknown field {field!r}. {nearest(field, FIELDS)}")
        wanted[fold(field)].add(value.strip().lower())
    return wanted


def _text(row: Row, field: str) -> str:
    """As `results --json` prints it, in lower case."""
    value = getattr(row, field)
    return "null" if value is None else str(value).lower()
