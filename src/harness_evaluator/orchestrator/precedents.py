"""What a plan's arms cost and took before, in any stored run. An entry is known by what it is, never by its label."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from harness_evaluator.config.run import secrets_of
from harness_evaluator.masking import Secrets
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.records import Arm, Row, Run, Status, StopReason
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Fingerprint, Journal

_OF_A_HARNESS = ("adapter", "config", "env", "files")
"""Not its version, as last month's release is still a better guide than list prices."""
_OF_A_MODEL = ("provider", "base_url", "effort", "price")
JUDGE = ("judge", "")
Identities = Mapping[tuple[str, str], str]
"""By the kind and name of an entry."""


@dataclass(slots=True)
class Figures:
    """One measure of earlier results."""

    by_task: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, task_id: str, figure: float | None) -> None:
        if figure is not None:
            self.by_task[task_id].append(figure)

    def means(self) -> dict[str, float]:
        return {task_id: fmean(figures) for task_id, figures in self.by_task.items()}


class Precedents:
    """Each method gives a mean for each task that has results."""

    def __init__(self, plan: Plan, fingerprints: Sequence[Fingerprint] = ()) -> None:
        self._config, secrets = plan.config, Secrets(secrets_of(plan.config))
        self._ours = _identities(each.masked(secrets) for each in fingerprints)
        self._figures: defaultdict[Hashable, Figures] = defaultdict(Figures)

    def read(self, store: Store) -> None:
        for run in store.runs():
            journal = Journal(store, run.name)
            # The run's own results stand for today's entries, or it could not resume.
            own = self._ours if run.name == self._config.name else {}
            identities = {**_identities(journal.fingerprints()), **own}
            for row in self._like_results(run, journal.tried()):
                self._learn(row, _identity(row.arm, identities), identities.get(JUDGE))

    def costs(self, arm: Arm, track: str) -> dict[str, float]:
        return self._figures["cost", _identity(arm, self._ours), track].means()

    def judge_costs(self, track: str) -> dict[str, float]:
        return self._figures["judge", self._ours.get(JUDGE), track].means()

    def seconds(self, arm: Arm, track: str) -> dict[str, float]:
        work, setup = (self._figures[name, _identity(arm, self._ours), track].means() for name in ("work", "setup"))
        usual_setup = median(setup.values()) if setup else 0.0  # The first cells also install the harness.
        return {task_id: seconds + usual_setup for task_id, seconds in work.items()}

    def _like_results(self, run: Run, rows: Iterable[Row]) -> list[Row]:
        """Without the arms that a lower `cell_budget_usd` cut short."""
        results = [row for row in rows if row.status == Status.COMPLETED]
        theirs, ours = run.config.get("cell_budget_usd"), self._config.cell_budget_usd
        if theirs is None or (ours is not None and ours <= theirs):
            return results
        cut_short = {row.arm for row in results if row.stop_reason == StopReason.CELL_BUDGET}
        return [row for row in results if row.arm not in cut_short]

    def _learn(self, row: Row, arm: Hashable, judge: Hashable) -> None:
        self._figures["cost", arm, row.track].add(row.task_id, _cost(row))
        self._figures["judge", judge, row.track].add(row.task_id, row.judge_cost)
        if row.latency_ms is not None:
            self._figures["work", arm, row.track].add(row.task_id, (row.latency_ms + (row.grading_ms or 0.0)) / 1000)
            self._figures["setup", arm, row.track].add(row.task_id, (row.setup_ms or 0.0) / 1000)


def _cost(row: Row) -> float | None:
    """A side call with no price leaves the cost unknown, but the budget has counted it at the entry's price."""
    if row.total_cost is not None:
        return row.total_cost
    drawn = row.spend_usd - (row.judge_cost or 0.0)
    return drawn if drawn > 0 and row.attempts == 1 else None


def _identities(fingerprints: Iterable[Fingerprint]) -> Identities:
    found = {}
    for each in fingerprints:
        if each.kind == "harness":
            facts = [each.facts.get(key) for key in _OF_A_HARNESS]
        elif each.kind in ("model", "judge"):
            model_id = each.facts.get("model_id") or each.facts.get("name") or each.name
            facts = [model_id, *(each.facts.get(key) for key in _OF_A_MODEL)]
        else:
            continue
        found[each.kind, each.name] = json.dumps(facts, sort_keys=True)
    return found


def _identity(arm: Arm, identities: Identities) -> tuple[str | None, ...]:
    entries = [("harness", arm.harness), ("model", arm.model), ("model", arm.reviewer or "")]
    return tuple(identities.get(entry) for entry in entries)
