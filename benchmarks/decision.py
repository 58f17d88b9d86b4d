"""How often a run settles, for how much, and how often it is wrong: on published results, and in simulations."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from tests.stats.replay import (
    PUBLISHED,
    Ending,
    Trial,
    drawn_trials,
    play,
    read_published,
    settles_wrongly,
    simulated_trials,
)

RUNS = 2000
MOST_WRONG = 0.05
TARGETS = {100: (0.40, 0.62), 200: (0.72, 0.48)}
"""By planned tasks: the least share of runs that settle, and the most of the matrix's spend."""
SIZES = (30, 60, 100, 200, 400)
GOOD, OUTSIDE = 0.75, 0.64
SIMULATIONS = {
    "A far cheaper arm, 11 points behind": ([GOOD, OUTSIDE], [1, 0.2], {}),
    "  when luck is unrelated to the task": ([GOOD, OUTSIDE], [1, 0.2], {"likeness": 0}),
    "  when it passes no task that the other fails": ([GOOD, OUTSIDE], [1, 0.2], {"likeness": 1}),
    "  with three repeats": ([GOOD, OUTSIDE], [1, 0.2], {"repeats": 3}),
    "  beside four good arms of one cost": ([GOOD] * 4 + [OUTSIDE], [1, 1, 1, 1, 0.2], {}),
    "Four such arms": ([GOOD] + [OUTSIDE] * 4, [1, 0.1, 0.15, 0.22, 0.3], {}),
    "Five arms, each weaker and cheaper": ([0.8, 0.77, 0.75, 0.72, 0.69], [5, 3, 2, 1.3, 0.5], {}),
    "Five equal arms, at 1 to 4 times the cost": ([GOOD] * 5, [1, 1.5, 2, 3, 4], {}),
}


@dataclass(frozen=True)
class Figures:
    settled: float
    spend: float
    settled_and_wrong: float
    wrong: float
    understated: float

    def __str__(self) -> str:
        return "".join(f"{share:>13.1%}" for share in vars(self).values())


def measure(trials: Callable[[], Iterator[Trial]], stops: bool = True) -> Figures:
    endings: list[Ending] = [play(trial, stops=stops) for trial in trials()]
    columns = (
        (each.settled, each.spend, each.settled and each.wrong, each.wrong, each.understated) for each in endings
    )
    return Figures(*map(fmean, zip(*columns, strict=True)))


def share_settled_wrongly(trials: Callable[[], Iterator[Trial]]) -> float:
    return fmean(map(settles_wrongly, trials()))


def published(name: str, suite: str, tasks: int, **options: bool) -> Iterator[Trial]:
    return drawn_trials(read_published(name, suite), tasks, RUNS, **options)


def replay(pool: ProcessPoolExecutor) -> bool:
    """Gives whether every target was met."""
    lines = {}
    for suite in ("swe-bench", "swt-bench"):
        for tasks in (40, *TARGETS):
            lines[suite, tasks] = pool.submit(measure, partial(published, "costs.csv.gz", suite, tasks))
        lines[f"{suite}, stop: never", 100] = pool.submit(
            measure, partial(published, "costs.csv.gz", suite, 100), False
        )
    for name, close in (("Terminal-Bench", False), ("Terminal-Bench, close arms", True)):
        for tasks in (40, 88):
            trials = partial(published, "repeats.csv.gz", "", tasks, neighbours=close, replace=True)
            lines[name, tasks] = pool.submit(measure, trials)
    print(f"Five random arms of published results, {RUNS:,} runs a line")
    headings = ("Settled", "Spend", "...and wrong", "Wrong", "Understated")
    print(f"{'Tasks':>34}{''.join(f'{heading:>13}' for heading in headings)}")
    all_met = True
    for (name, tasks), future in lines.items():
        figures = future.result()
        least_settled, most_spend = TARGETS.get(tasks, (0, 1)) if name.endswith("-bench") else (0, 1)
        met = (
            figures.settled >= least_settled and figures.spend <= most_spend and figures.settled_and_wrong <= MOST_WRONG
        )
        print(f"  {name:<27}{tasks:>5}{figures}{'' if met else '  missed'}", flush=True)
        all_met &= met
    return all_met


def simulate(pool: ProcessPoolExecutor) -> bool:
    lines = {
        name: [
            pool.submit(share_settled_wrongly, partial(simulated_trials, rates, costs, n, RUNS, **options))
            for n in SIZES
        ]
        for name, (rates, costs, options) in SIMULATIONS.items()
    }
    print(f"Settled and wrong, in {RUNS:,} simulated runs of each size (at most {MOST_WRONG:.0%})")
    print(f"{'':<48}{''.join(f'{tasks:>7}' for tasks in SIZES)}")
    all_met = True
    for name, futures in lines.items():
        shares = [future.result() for future in futures]
        met = max(shares) <= MOST_WRONG
        print(f"  {name:<46}{''.join(f'{share:>7.1%}' for share in shares)}{'' if met else '  missed'}", flush=True)
        all_met &= met
    return all_met


def main() -> int:
    if not PUBLISHED.exists():
        sys.exit(f"The published results are not in {PUBLISHED}. docs/price-method.md says where they are from.")
    with ProcessPoolExecutor() as pool:
        return int(not all([replay(pool), simulate(pool)]))


if __name__ == "__main__":
    sys.exit(main())
