"""The decisions of a run, by the settings of its run file. The schedule and the reports both come here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness_evaluator.config import Provider
from harness_evaluator.config.run import DEFAULT_MARGIN, StopRule, in_seeded_order
from harness_evaluator.records import Cell, Row
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.stats.decision.track import cells_of, decide

ORACLE, NOOP = "oracle", "noop"


@dataclass(frozen=True, slots=True)
class DecisionSettings:
    margin: float
    seed: int
    stops_early: bool
    stand_in_harnesses: frozenset[str]
    stand_in_models: frozenset[str]
    """Beside a real model, the reference solution and a script would win, and nobody can adopt them."""

    @classmethod
    def of(cls, run_file: Mapping[str, Any]) -> Self:
        """From the run file as it is stored. One from an earlier release lacks the newer keys."""
        harnesses = run_file.get("harnesses", ())
        providers = {entry["name"]: entry["provider"] for entry in run_file.get("models", ())}
        scripted = frozenset(name for name, provider in providers.items() if provider == Provider.SCRIPTED)
        agents = (entry for entry in harnesses if entry["adapter"] not in (ORACLE, NOOP))
        is_real = any(set(entry.get("models") or providers) - scripted for entry in agents)
        return cls(
            run_file.get("margin", DEFAULT_MARGIN),
            run_file.get("seed", 0),
            run_file.get("stop") == StopRule.WHEN_SETTLED,
            frozenset(entry["name"] for entry in harnesses if is_real and entry["adapter"] == ORACLE),
            scripted if is_real else frozenset(),
        )

    def competes(self, cell: Cell | Row) -> bool:
        return cell.harness not in self.stand_in_harnesses and cell.model not in self.stand_in_models

    def places(self, rows: Iterable[Row]) -> dict[str, int]:
        """The place of each task in the run's order."""
        order = in_seeded_order({row.task_id for row in self._cells(rows)}, self.seed)
        return {task_id: place for place, task_id in enumerate(order)}

    def decide(self, rows: Sequence[Row]) -> Decision | None:
        """For all the rows of one track, in any order. None if it has no arm to decide on."""
        places = self.places(rows)
        cells = sorted(self._cells(rows), key=lambda row: places[row.task_id])
        return (
            decide(cells, margin=self.margin, planned_tasks=len(places) if self.stops_early else None)
            if cells
            else None
        )

    def _cells(self, rows: Iterable[Row]) -> list[Row]:
        return cells_of([row for row in rows if self.competes(row)])


def decisions(rows: Iterable[Row], run_file: Mapping[str, Any]) -> list[Decision]:
    """One for each track of a stored run, from all its rows and its `Run.config`."""
    settings, by_track = DecisionSettings.of(run_file), defaultdict(list)
    for row in rows:
        by_track[row.track].append(row)
    return [decision for track in sorted(by_track) if (decision := settings.decide(by_track[track]))]
