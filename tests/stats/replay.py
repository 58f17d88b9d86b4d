"""Runs that stop when settled, played through `decide` on published or simulated results."""

import csv
import gzip
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from harness_evaluator.records import Row
from harness_evaluator.stats import decide

PUBLISHED = Path(__file__).parents[3] / "shared" / "results"
MARGIN = 0.1


@dataclass
class Trial:
    """Some arms on some tasks. `cells[arm][task]` holds (passed, cost) for each repeat, and arm n is named "n"."""

    cells: list
    true_rates: np.ndarray
    true_costs: np.ndarray

    def rows(self, until=None):
        """Each arm's results on the tasks before `until[arm]`, or on all."""
        return [
            Row(
                "",
                "",
                str(arm),
                "m",
                None,
                str(task),
                "swe",
                repeat,
                exit_class=("fail", "pass")[passed],
                total_cost=cost,
            )
            for task in range(len(self.cells[0]))
            for arm, tasks in enumerate(self.cells)
            if until is None or task < until[arm]
            for repeat, (passed, cost) in enumerate(tasks[task])
        ]

    def spend(self, until):
        """Of the whole matrix. Where nothing has a cost, each result counts as one."""
        priced = np.isfinite(self.true_costs).all()
        by_task = [[sum((cost or 0) if priced else 1 for _, cost in task) for task in arm] for arm in self.cells]
        return sum(sum(arm[:tasks]) for arm, tasks in zip(by_task, until, strict=True)) / np.sum(by_task)

    def shortfall(self, arm):
        return self.true_rates.max() - self.true_rates[arm]

    def is_wrong(self, arm):
        as_good = self.true_rates >= self.true_rates[arm]
        return self.shortfall(arm) > MARGIN + 1e-9 or (self.true_costs[arm] > 1.1 * self.true_costs[as_good]).any()


@dataclass
class Ending:
    settled: bool
    choice: int
    wrong: bool
    spend: float
    understated: bool
    """The choice is further behind the best arm than the decision said it could be."""


def play(trial, *, stops=True):
    """A first pass finds when each arm is beaten. The decision is then made from the rows of such a run."""
    planned = len(trial.cells[0])
    decision, until = decide(trial.rows(), planned_tasks=planned if stops else None), [planned] * len(trial.cells)
    if stops:
        beaten = {int(each.arm.harness): each.beaten_after for each in decision.arms if each.beaten_after}
        until = [beaten.get(arm, max(beaten.values()) if decision.settled else planned) for arm in range(len(until))]
        decision = decide(trial.rows(until), planned_tasks=planned)
    choice = int(decision.choice.harness)
    understated = trial.shortfall(choice) > decision.shortfall + 1e-9
    return Ending(decision.settled, choice, bool(trial.is_wrong(choice)), trial.spend(until), bool(understated))


def settles_wrongly(trial):
    """Quicker than `play`. What a beaten arm would have done afterwards has no bearing on the choice."""
    decision = decide(trial.rows(), planned_tasks=len(trial.cells[0]))
    return decision.settled and bool(trial.is_wrong(int(decision.choice.harness)))


def read_published(name, suite=""):
    """By arm and task. Where the file has costs, arms without any are left out."""
    arms = defaultdict(lambda: defaultdict(list))
    with gzip.open(PUBLISHED / name, "rt") as file:
        for line in csv.DictReader(file):
            if line["task_id"].startswith(suite):
                cost = float(line["cost_usd"]) if line["cost_usd"] else None
                arms[line["arm"]][line["task_id"]].append((int(line["passed"]), cost))
    priced = [tasks for tasks in arms.values() if any(task[0][1] for task in tasks.values())]
    return priced or list(arms.values())


def drawn_trials(published, tasks, runs, *, among=5, neighbours=False, replace=False, seed=0):
    """Random arms on random tasks. The truth is that of the whole suite. `neighbours` are close in rank."""
    generator, task_ids = np.random.default_rng(seed), sorted({task for arm in published for task in arm})
    rates = np.array([np.mean([np.mean([p for p, _ in task]) for task in arm.values()]) for arm in published])
    costs = np.array([np.mean([c for task in arm.values() for _, c in task if c] or np.nan) for arm in published])
    for _ in range(runs):
        pool = np.argsort(rates)[generator.integers(len(rates) - 19) :][:20] if neighbours else len(rates)
        arms, drawn = generator.choice(pool, among, replace=False), generator.choice(task_ids, tasks, replace=replace)
        yield Trial([[published[arm].get(task, []) for task in drawn] for arm in arms], rates[arms], costs[arms])


def simulated_trials(rates, costs, tasks, runs, *, likeness=0.84, repeats=1, seed=0):
    """`likeness` is the share of luck that belongs to the task. At 0.84, arms disagree about as often as real ones."""
    generator, shape = np.random.default_rng(seed), (len(rates), tasks, repeats)
    rates, costs = np.array(rates), np.array(costs)
    for _ in range(runs):
        luck = likeness**0.5 * generator.normal(size=(tasks, 1)) + (1 - likeness) ** 0.5 * generator.normal(size=shape)
        passed = (luck < ndtri(rates)[:, None, None]).astype(int)
        paid = costs[:, None, None] * generator.lognormal(0, 0.6, (tasks, 1)) * generator.lognormal(0, 0.6, shape)
        by_arm = zip(passed.tolist(), paid.tolist(), strict=True)
        yield Trial(
            [[list(zip(*task, strict=True)) for task in zip(*arm, strict=True)] for arm in by_arm], rates, costs
        )
