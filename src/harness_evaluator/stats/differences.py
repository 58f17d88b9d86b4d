"""What differed between two stored runs, other than their results. It ends up in pull requests, so it shows little."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness_evaluator.config.run import SandboxKind, StopRule, is_secret
from harness_evaluator.records import Arm, Row, Status
from harness_evaluator.stats.samples import RESULTS
from harness_evaluator.store import Store
from harness_evaluator.store.journal import AGENT_LIMIT, Journal
from harness_evaluator.wording import count, some

Facts = Mapping[str, Any]

_RUN_KEYS = ("repeats", "parallel_runs", "executor")
"""Those that bear on results, and that a run's fingerprint does not hold."""
_FREE_TEXT = ("config.", "base_url", "judge.base_url", "judge_loop.system_prompt")
"""Where a text may hold a secret that does not look like one."""
_NOT_OF_AN_ARM = (*_RUN_KEYS, "stop", "harness-evaluator version")
"""Settings that say how much was run, and where. A trend does not mark them as changes of an arm."""
PRESENCE, PRESENT, ABSENT = "presence", "present", "absent"


@dataclass(frozen=True, slots=True)
class RunDifference:
    subject: str
    setting: str
    before: str | None = None
    now: str | None = None
    """Both are None where a value may be a secret, or is only a digest."""

    def __str__(self) -> str:
        if self.setting == PRESENCE:
            return f"{self.subject}: only in the {'baseline' if self.before == PRESENT else 'candidate'}."
        change = "changed" if self.before is None else f"was {self.before}, and is now {self.now}"
        return f"{self.subject}: {self.setting} {change}."


@dataclass(frozen=True, slots=True)
class UnsharedTasks:
    """The ids of the tasks that two runs cannot be compared on."""

    only_in_baseline: tuple[str, ...]
    only_in_candidate: tuple[str, ...]
    changed: tuple[str, ...]


class RunFacts:
    """What a run ran, and under which settings. It keeps no rows, and reads only what every format stores."""

    def __init__(self, store: Store, name: str, rows: Sequence[Row]) -> None:
        self.run = store.run(name)
        self._facts = {(each.kind, each.name): each.facts for each in Journal(store, name).fingerprints()}
        self.tasks = {task: facts for (kind, task), facts in self._facts.items() if kind == "task"}
        self.task_ids = {row.task_id for row in rows}
        # Tuples first, as making an `Arm` for each row of a large run is slow.
        planned = {(row.harness, row.model, row.reviewer) for row in rows if row.status != Status.SKIPPED}
        self.arms = {Arm(*names) for names in planned}
        results = [row for row in rows if row.exit_class in RESULTS]
        self._versions = {(row.harness, row.harness_version) for row in results}
        served = {((row.harness, row.model, row.reviewer), row.served_model, row.effort) for row in results}
        self._served = [(Arm(*names), model, effort) for names, model, effort in served if model]
        attempt = store.attempt(name, results[0].cell_id) if results else None
        # The one that was used, as `auto` may choose another on another machine.
        self._sandbox = (attempt and attempt.conditions.sandbox) or self.run.config["sandbox"]

    def task(self, task_id: str) -> Facts:
        """What makes it the same task. Its time limit does not: that may be the very thing that is being compared."""
        return {fact: value for fact, value in self.tasks.get(task_id, {}).items() if fact != AGENT_LIMIT}

    def harness(self, arm: Arm) -> Facts:
        facts = {"name": arm.harness, **self._facts.get(("harness", arm.harness), {})}
        seen = sorted(version for harness, version in self._versions if harness == arm.harness and version)
        return facts | {"version": some(seen) or facts.get("version")}

    def places(self, arm: Arm) -> list[str]:
        """Where its set-up puts files."""
        return sorted(self._entry("harnesses", arm.harness).get("files") or ())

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
        seen = [(model, effort) for each, model, effort in self._served if each == arm]
        served, efforts = {model for model, _ in seen}, {effort or "unset" for _, effort in seen}
        return {"served model": sorted(served), "effort sent": sorted(efforts)} if seen else {}

    def settings(self) -> Facts:
        config, defaults = self.run.config, self._facts.get(("defaults", ""), {})
        return {
            "harness-evaluator version": self.run.version,
            **{key: value for key, value in self._facts.get(("run", ""), {}).items() if key != "seed"},
            **{key: config.get(key) for key in _RUN_KEYS},
            AGENT_LIMIT: config.get(AGENT_LIMIT) or defaults.get(AGENT_LIMIT),
            "stop": config.get("stop", StopRule.NEVER),
            "sandbox": None if self._sandbox == SandboxKind.AUTO else self._sandbox,
            "judge": self._facts.get(("judge", "")),
            "judge_loop": {**config.get("judge_loop", {}), "runs_dir": None},
        }

    def _entry(self, kind: str, name: str) -> Facts:
        return next((entry for entry in self.run.config[kind] if entry["name"] == name), {})


def unshared_tasks(old: RunFacts, new: RunFacts) -> UnsharedTasks:
    changed = (task for task in old.tasks.keys() & new.tasks.keys() if old.task(task) != new.task(task))
    lists = (old.task_ids - new.task_ids, new.task_ids - old.task_ids, changed)
    return UnsharedTasks(*(tuple(sorted(tasks)) for tasks in lists))


def differences(old: RunFacts, new: RunFacts, matches: Collection[tuple[Arm, Arm]]) -> list[RunDifference]:
    """`matches` holds each arm of the old run with its match in the new one."""
    old_alone, new_alone = old.arms - {before for before, _ in matches}, new.arms - {now for _, now in matches}
    namesakes = [(arm, arm) for arm in sorted(old_alone & new_alone, key=str)]
    found = [difference for before, now in (*matches, *namesakes) for difference in _of_arm(old, before, new, now)]
    found += _of_run(old, new, old.tasks.keys() & new.tasks.keys())
    for values, arms, tasks in (
        ((PRESENT, ABSENT), old_alone - new.arms, old.task_ids - new.task_ids),
        ((ABSENT, PRESENT), new_alone - old.arms, new.task_ids - old.task_ids),
    ):
        found += [RunDifference(name, PRESENCE, *values) for name in sorted(map(str, arms))]
        found += [RunDifference(_tasks(sorted(tasks)), PRESENCE, *values)] if tasks else []
    return list(dict.fromkeys(found))


def changes_behind(arm: Arm, old: RunFacts, new: RunFacts, tasks: Collection[str]) -> list[RunDifference]:
    """What changed behind the arm's names, or in what it worked under on these unchanged tasks."""
    settings = (each for each in _of_run(old, new, tasks) if each.setting.partition(".")[0] not in _NOT_OF_AN_ARM)
    return [*_of_arm(old, arm, new, arm), *settings]


def _of_run(old: RunFacts, new: RunFacts, tasks: Collection[str]) -> Iterator[RunDifference]:
    before, now = old.settings(), new.settings()
    # A run with no result may not have chosen a sandbox yet, and a run records a judge only if a task needs one.
    now = {**now, **{key: before[key] for key in ("sandbox", "judge") if not (before[key] and now[key])}}
    settings = list(_between("Run", before, now))
    yield from settings
    limit_is_told = any(each.setting == AGENT_LIMIT for each in settings)
    for fact, changed in _task_changes(old, new, tasks).items():
        if not (fact == AGENT_LIMIT and limit_is_told):
            yield RunDifference(_tasks(changed), fact)


def _tasks(ids: Collection[str]) -> str:
    return f"{count(len(ids), 'task')} ({some(ids)})"


def _of_arm(old: RunFacts, before: Arm, new: RunFacts, now: Arm) -> Iterator[RunDifference]:
    subject, old_env, new_env = f"Harness {now.harness}", old.env(before), new.env(now)
    variables = sorted(name for name in {*old_env, *new_env} if old_env.get(name) != new_env.get(name))
    for each in _between(subject, old.harness(before), new.harness(now)):
        if each.setting == "env":  # No value is shown, as a secret need not look like one.
            yield RunDifference(subject, f"env ({some(variables) or 'a secret'})")
        elif each.setting == "files" and old.places(before) != new.places(now):
            yield from _between(subject, {"files": old.places(before)}, {"files": new.places(now)})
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


def _task_changes(old: RunFacts, new: RunFacts, tasks: Collection[str]) -> dict[str, list[str]]:
    """By fact, the ids of those tasks in which it changed."""
    changes = defaultdict(list)
    for task in sorted(task for task in tasks if old.tasks.get(task) != new.tasks.get(task)):
        before, now = old.tasks.get(task, {}), new.tasks.get(task, {})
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
