"""What differed between two stored runs, other than their results. It ends up in pull requests, so it shows little."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness_evaluator.config.run import StopRule, is_secret
from harness_evaluator.records import Arm
from harness_evaluator.stats.samples import RESULTS
from harness_evaluator.store import Store
from harness_evaluator.store.journal import AGENT_LIMIT, Journal
from harness_evaluator.wording import count, some

Facts = Mapping[str, Any]

_RUN_KEYS = ("repeats", "parallel_runs", "executor")
"""Those that bear on results, and that a run's fingerprint does not hold."""
_FREE_TEXT = ("config.", "base_url", "judge.base_url", "judge_loop.system_prompt")
"""Where a text may hold a secret that does not look like one."""


@dataclass(frozen=True, slots=True)
class RunDifference:
    subject: str
    setting: str
    before: str | None = None
    now: str | None = None
    """Both are None where a value may be a secret, or is only a digest."""

    def __str__(self) -> str:
        change = "changed" if self.before is None else f"was {self.before}, and is now {self.now}"
        return f"{self.subject}: {self.setting} {change}."


class StoredRun:
    """A run's rows, and the facts of what it ran. It reads only what is stored, so any format will do."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.run, self.rows = store, store.run(name), store.rows(name)
        self._results = [row for row in self.rows if row.exit_class in RESULTS]
        self.arms = {row.arm for row in self._results}
        self._facts = {(each.kind, each.name): each.facts for each in Journal(store, name).fingerprints()}
        self.tasks = {task: facts for (kind, task), facts in self._facts.items() if kind == "task"}

    def harness(self, arm: Arm) -> Facts:
        facts = {"name": arm.harness, **self._facts.get(("harness", arm.harness), {})}
        versions = {row.harness_version for row in self._results if row.harness == arm.harness}
        return facts | {"version": sorted(filter(None, versions)) or facts.get("version")}

    def env(self, arm: Arm) -> Facts:
        """As it was stored, where a secret is only a placeholder."""
        env: Facts = self._entry("harnesses", arm.harness).get("env", {})
        return env

    def model(self, name: str | None) -> Facts:
        if name is None:
            return {}
        model_id = self._entry("models", name).get("model_id") or name
        return {
            "name": name if name != model_id else None,
            **self._facts.get(("model", name), {}),
            "model_id": model_id,
        }

    def on_the_wire(self, arm: Arm) -> Facts:
        """An alias can move to another model, and a harness can change its default effort."""
        rows = [row for row in self._results if row.arm == arm and row.served_model]
        served, efforts = {row.served_model for row in rows}, {row.effort or "unset" for row in rows}
        return {"served model": sorted(filter(None, served)), "effort sent": sorted(efforts)} if rows else {}

    def settings(self) -> Facts:
        config, defaults = self.run.config, self._facts.get(("defaults", ""), {})
        return {
            "harness-evaluator version": self.run.version,
            **{key: value for key, value in self._facts.get(("run", ""), {}).items() if key != "seed"},
            **{key: config.get(key) for key in _RUN_KEYS},
            AGENT_LIMIT: config.get(AGENT_LIMIT) or defaults.get(AGENT_LIMIT),
            "stop": config.get("stop", StopRule.NEVER),
            "sandbox": self._sandbox(),
            "judge": self._facts.get(("judge", "")),
            "judge_loop": {**config.get("judge_loop", {}), "runs_dir": None},
        }

    def _sandbox(self) -> str:
        """The one that was used, as `auto` may choose another on another machine."""
        attempt = self.store.attempt(self.run.name, self._results[0].cell_id) if self._results else None
        return str((attempt and attempt.conditions.sandbox) or self.run.config["sandbox"])

    def _entry(self, kind: str, name: str) -> Facts:
        return next((entry for entry in self.run.config[kind] if entry["name"] == name), {})


def differences(old: StoredRun, new: StoredRun, matches: Collection[tuple[Arm, Arm]]) -> list[RunDifference]:
    """`matches` holds each arm of the old run with its match in the new one."""
    found = [difference for before, now in matches for difference in _of_arm(old, before, new, now)]
    settings = list(_between("Run", old.settings(), new.settings()))
    limit_is_told = any(each.setting == AGENT_LIMIT for each in settings)
    for fact, tasks in _task_changes(old, new).items():
        if not (fact == AGENT_LIMIT and limit_is_told):
            settings.append(RunDifference(f"{count(len(tasks), 'task')} ({some(tasks)})", fact))
    if {row.task_id for row in old.rows} != {row.task_id for row in new.rows}:
        settings.append(RunDifference("Run", "the set of tasks"))
    if old.arms - {before for before, _ in matches} or new.arms - {now for _, now in matches}:
        settings.append(RunDifference("Run", "the set of harnesses and models with results"))
    return list(dict.fromkeys(found + settings))


def _of_arm(old: StoredRun, before: Arm, new: StoredRun, now: Arm) -> Iterator[RunDifference]:
    subject, old_env, new_env = f"Harness {now.harness}", old.env(before), new.env(now)
    variables = sorted(name for name in {*old_env, *new_env} if old_env.get(name) != new_env.get(name))
    for each in _between(subject, old.harness(before), new.harness(now)):
        if each.setting == "env":  # No value is shown, as a secret need not look like one.
            yield RunDifference(subject, f"env ({some(variables) or 'a secret'})")
        else:
            yield each
    declared = list(_between(f"Model {now.model}", old.model(before.model), new.model(now.model)))
    yield from declared
    yield from _between(
        f"Reviewer {now.reviewer or before.reviewer}", old.model(before.reviewer), new.model(now.reviewer)
    )
    seen_before, seen_now = old.on_the_wire(before), new.on_the_wire(now)
    if seen_before and seen_now:
        told = {(each.before, each.now) for each in declared}
        yield from (each for each in _between(str(now), seen_before, seen_now) if (each.before, each.now) not in told)


def _task_changes(old: StoredRun, new: StoredRun) -> dict[str, list[str]]:
    """By fact, the ids of the tasks in which it changed."""
    changes = defaultdict(list)
    for task in sorted(old.tasks.keys() & new.tasks.keys()):
        before, now = old.tasks[task], new.tasks[task]
        for fact in {**before, **now}:
            if before.get(fact) != now.get(fact):
                changes[fact].append(task)
    return changes


def _between(subject: str, before: Facts, now: Facts) -> Iterator[RunDifference]:
    old, new = dict(_flat(before)), dict(_flat(now))
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            texts = _shown(key, old.get(key)), _shown(key, new.get(key))
            yield RunDifference(subject, key, *texts) if all(texts) else RunDifference(subject, key)


def _flat(facts: Facts, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Without what is unset, so that a key which a later release adds is no difference."""
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value not in (None, [], ""):
            yield f"{prefix}{key}", value


def _shown(key: str, value: object) -> str | None:
    """None for what may be a secret. A digest looks like one, and is left out too."""
    if value is None:
        return "unset"
    if isinstance(value, int | float):
        return None if is_secret(key, "") else str(value).lower()
    text = some(list(map(str, value))) if isinstance(value, list) else str(value)
    return None if key.startswith(_FREE_TEXT) or is_secret("", text) else text
