"""A resumed run keeps its stored value for a setting that its file does not name. So no new default strands it."""

import json
from collections.abc import Iterable
from typing import TypeVar

from harness_evaluator.config import Limits, ModelSpec, RunConfig
from harness_evaluator.config.base import Spec
from harness_evaluator.config.limits import Defaults
from harness_evaluator.orchestrator.plan import Plan, make_plan
from harness_evaluator.orchestrator.releases import pin, stored_releases
from harness_evaluator.orchestrator.resume import LOOP_SETTINGS, StoredProgress
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal

S = TypeVar("S", bound=Spec)

# What chooses the tasks, caps the run or suits this machine is not here: to drop such a key is to extend the run.
_OF_THE_RUN = ("repeats", "network", "instructions", "docker_image", "cell_budget_usd", "agent_timeout_seconds")
_OF_A_MODEL = ("effort", "apis", "price", "cost_mode")


def stored_config(store: Store, run: str) -> RunConfig:
    """The run file as it was last run. Secrets in a harness's `env` are hidden."""
    config = RunConfig.parse(store.run(run).config, f"run {run!r}")
    for meaning in Journal(store, run).fingerprints():
        if meaning.kind == "defaults":
            config = config.with_defaults(Defaults.parse(meaning.facts, f"run {run!r}"))
    return config


def keep_stored_settings(plan: Plan, store: Store, history: StoredProgress) -> tuple[Plan, list[str]]:
    """The plan as it resumes, and a sentence for each setting that it has kept."""
    if not history.relied_on:
        return plan, []
    stored, fingerprints = stored_config(store, plan.config.name), Journal(store, plan.config.name).fingerprints()
    if not stored.judge and ("judge", "") in history.relied_on:  # it was the default judge of that release
        (facts,) = (meaning.facts for meaning in fingerprints if meaning.kind == "judge")
        judge = ModelSpec(name=facts["name"], provider=facts["provider"])
        stored = stored.model_copy(update={"judge": None if judge == plan.judge else judge})
    kept: list[str] = []
    config = _merge(plan.config, stored, history, kept)
    plan = make_plan(config, plan.source) if kept else plan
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
        "judge_loop": keep(config.judge_loop, stored.judge_loop, LOOP_SETTINGS, "judge_loop."),
        "models": tuple(keep(model, used.get(model.name), _OF_A_MODEL, f"{model.name}'s ") for model in config.models),
    }
    keys = (*_OF_THE_RUN, "judge") if ("judge", "") in history.relied_on else _OF_THE_RUN
    if stored.defaults != config.defaults:
        kept.append(f"the defaults of the release that began it: {_as_typed(stored.defaults)}")
    return keep(config, stored, keys).model_copy(update=parts).with_defaults(stored.defaults)


def _as_typed(value: object) -> str:
    plain = value.model_dump(mode="json", exclude_none=True) if isinstance(value, Spec) else value
    return json.dumps(plain).replace('"', "")
