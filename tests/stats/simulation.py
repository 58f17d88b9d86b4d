"""Results drawn from harnesses whose true pass rates are known."""

import numpy as np
from scipy.special import expit

from harness_evaluator.records import Row

TASK_SPREAD, INTERACTION = 2.0, 1.0
"""On the logit scale. Most tasks are nearly always passed or nearly always failed, as in real runs."""


def row(harness, task, repeat=0, passed=True, *, model="m", track="swe", **fields):
    known = {"status": "completed", "exit_class": "pass" if passed else "fail", "success": float(passed)}
    cell_id = f"{harness}__{model}__{task}__r{repeat}"
    return Row(cell_id, "run", harness, model, fields.pop("reviewer", None), task, track, repeat, **known | fields)


def grid(passes, repeats=5, **fields):
    """Rows from how many repeats of each task each harness passed."""
    return [
        row(harness, f"t{task}", repeat, repeat < passed, **fields)
        for harness, counts in passes.items()
        for task, passed in enumerate(counts)
        for repeat in range(repeats)
    ]


def true_rate(skill, spread=TASK_SPREAD, interaction=INTERACTION):
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    return float(expit(skill + np.hypot(spread, interaction) * points) @ weights / weights.sum())


def simulate(random, skills, tasks, repeats, *, costs=None, spread=TASK_SPREAD, interaction=INTERACTION, **fields):
    """`skills` are logits by harness, and `costs` true mean costs. Harder tasks cost more."""
    hardness = random.normal(size=tasks)
    rows = []
    for harness, skill in skills.items():
        chance = expit(skill - spread * hardness + random.normal(0, interaction, tasks))
        passed = (random.random((tasks, repeats)) < chance[:, None]).tolist()
        size = (0.5 * hardness + random.normal(0, 0.2, tasks))[:, None] + random.normal(0, 0.3, (tasks, repeats))
        cost = ((costs or {}).get(harness, 1.0) * np.exp(size - (0.5**2 + 0.2**2 + 0.3**2) / 2)).tolist()
        rows += [
            row(harness, f"t{t}", r, passed[t][r], total_cost=cost[t][r], latency_ms=cost[t][r] * 1e5, **fields)
            for t in range(tasks)
            for r in range(repeats)
        ]
    return rows
