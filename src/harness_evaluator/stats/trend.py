"""Each arm's pass rate and cost over the runs of a database. docs/comparing-runs.md gives the rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness_evaluator.records import Arm
from harness_evaluator.stats import intervals
from harness_evaluator.stats.differences import RunDifference, RunFacts, changes_behind
from harness_evaluator.stats.records import Estimate
from harness_evaluator.stats.samples import Sample, board_order, read_samples
from harness_evaluator.store import Store
from harness_evaluator.store.journal import digest_of


class TrendKey(NamedTuple):
    """What one trend covers. A rehearsal says nothing of the real model, so each has its own."""

    track: str
    arm: Arm
    scripted: bool


class TaskVersion(NamedTuple):
    """A task whose prompt, repository or tests changed is another task."""

    task_id: str
    digest: str


@dataclass(frozen=True, slots=True)
class TrendPoint:
    """One arm in one run. Its figures cover only the tasks of its task set, unless they are named `own`."""

    run: str
    started_at: str
    task_set: int
    """From 1, which is that of the arm's latest run. Only points with the same number can be compared."""
    tasks: int
    passes: int
    results: int
    pass_rate: Estimate
    cost: Estimate | None
    """The mean cost of a task."""
    cost_partial: bool
    """Some result's cost is unknown, in whole or in part."""
    own_tasks: int
    own_pass_rate: float
    """On all of the arm's tasks in that run, as on its leaderboard."""
    no_result: int
    """The arm's cells in that run that were killed or are unfinished."""
    harness_version: str | None
    mismatch: str
    previous_run: str | None
    """The run before it on the same task set, or failing that on any."""
    pass_rate_change: float | None
    """Since `previous_run`. None if that was on another task set."""
    changes: tuple[RunDifference, ...]
    """Since `previous_run`, in the harness, its set-up, the model or the run's settings."""


@dataclass(frozen=True, slots=True)
class ArmTrend:
    track: str
    arm: Arm
    scripted: bool
    points: tuple[TrendPoint, ...]
    """The oldest first."""
    earlier_runs: int
    """How many older runs of the arm are left out."""


class ArmResults:
    """An arm's results in one run, by task. It keeps no rows, so a dashboard can hold those of every run."""

    def __init__(self, sample: Sample, facts: RunFacts, versions: dict[str, TaskVersion]) -> None:
        self.facts, self.mismatch, self.no_result = facts, sample.mismatch, sample.killed + sample.unfinished
        self.tasks = {versions[task]: index for task, index in sample.tasks.items()}
        self.repeats, self.pass_rates, self.costs = sample.repeats, sample.pass_rates, sample.means("total_cost")
        lacking = np.isnan(sample.column("total_cost")) | (sample.column("usage_partial") > 0)
        self.cost_partial = np.bincount(sample.task_of, lacking) > 0


RunResults = dict[TrendKey, ArmResults]


@dataclass(slots=True)
class _TaskSet:
    """Runs of one arm that are on much the same tasks."""

    number: int
    shared: set[TaskVersion]
    most_tasks: int
    """Of any of its runs."""
    runs: list[ArmResults] = field(default_factory=list)

    def admits(self, run: ArmResults) -> bool:
        """Every run must keep at least half of its tasks, or one small trial would shrink the whole trend."""
        return 2 * len(self.shared & run.tasks.keys()) >= max(self.most_tasks, len(run.tasks))

    def add(self, run: ArmResults) -> None:
        self.shared &= run.tasks.keys()
        self.most_tasks = max(self.most_tasks, len(run.tasks))
        self.runs.append(run)


def read_results(store: Store, run: str) -> RunResults:
    """Those of each arm that has any."""
    rows = store.rows(run)
    facts = RunFacts(store, run, rows)
    versions = {task: TaskVersion(task, digest_of(facts.task(task))) for task in facts.task_ids}
    samples = (sample for group in read_samples(rows).values() for sample in group if sample.results)
    return {TrendKey(each.group.track, each.arm, each.scripted): ArmResults(each, facts, versions) for each in samples}


def trends(runs: Sequence[RunResults], last: int) -> list[ArmTrend]:
    """Over each arm's `last` runs. `runs` has the oldest first. Within a track, real arms come before scripted ones."""
    by_arm: defaultdict[TrendKey, list[ArmResults]] = defaultdict(list)
    for run in runs:
        for key, results in run.items():
            by_arm[key].append(results)
    keys = sorted(by_arm, key=lambda key: (key.track, key.scripted, board_order((key.track, key.arm))))
    return [ArmTrend(*key, _points(key.arm, by_arm[key][-last:]), len(by_arm[key][:-last])) for key in keys]


def _task_sets(runs: Sequence[ArmResults]) -> dict[ArmResults, _TaskSet]:
    """The latest run chooses first, as the tasks of today matter most."""
    sets: list[_TaskSet] = []
    for run in reversed(runs):
        chosen = next((each for each in sets if each.admits(run)), None)
        if chosen is None:
            sets.append(chosen := _TaskSet(len(sets) + 1, set(run.tasks), len(run.tasks)))
        chosen.add(run)
    return {run: each for each in sets for run in each.runs}


def _points(arm: Arm, runs: Sequence[ArmResults]) -> tuple[TrendPoint, ...]:
    sets, points = _task_sets(runs), []
    for index, run in enumerate(runs):
        earlier = runs[:index][::-1]
        alike = next((each for each in earlier if sets[each] is sets[run]), None)
        points.append(_point(arm, run, sets[run], alike or next(iter(earlier), None), comparable=alike is not None))
    return tuple(points)


def _point(arm: Arm, run: ArmResults, task_set: _TaskSet, previous: ArmResults | None, comparable: bool) -> TrendPoint:
    chosen = _places(run, task_set)
    rates, repeats = run.pass_rates[chosen], run.repeats[chosen]
    pass_rate, change = intervals.rate(rates, int(repeats.sum())), None
    if previous and comparable:
        change = pass_rate.value - float(previous.pass_rates[_places(previous, task_set)].mean())
    task_ids = [task.task_id for task in task_set.shared] if comparable else []
    return TrendPoint(
        run=run.facts.run.name,
        started_at=run.facts.run.created_at,
        task_set=task_set.number,
        tasks=len(chosen),
        passes=round(float(rates @ repeats)),
        results=int(repeats.sum()),
        pass_rate=pass_rate,
        cost=intervals.amount(run.costs[chosen]),
        cost_partial=bool(run.cost_partial[chosen].any()),
        own_tasks=len(run.tasks),
        own_pass_rate=float(run.pass_rates.mean()),
        no_result=run.no_result,
        harness_version=run.facts.harness(arm)["version"],
        mismatch=run.mismatch,
        previous_run=previous.facts.run.name if previous else None,
        pass_rate_change=change,
        changes=tuple(changes_behind(arm, previous.facts, run.facts, task_ids)) if previous else (),
    )


def _places(run: ArmResults, task_set: _TaskSet) -> list[int]:
    """Where the run's arrays hold the shared tasks."""
    return [index for task, index in run.tasks.items() if task in task_set.shared]
