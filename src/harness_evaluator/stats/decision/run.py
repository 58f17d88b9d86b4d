"""The decisions of a run, by the settings of its run file. The schedule and the reports both come here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from harness_evaluator.config import Provider
from harness_evaluator.config.run import DEFAULT_MARGIN, StopRule, in_seeded_order
from harness_evaluator.records import Row, Run, Status
from harness_evaluator.stats.cell_analysis import first_prompt_tokens
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.stats.decision.set_ups import set_up_changes, with_deliveries, with_effects
from harness_evaluator.stats.decision.track import decide
from harness_evaluator.stats.samples import RESULTS
from harness_evaluator.store import Store
from harness_evaluator.store.deliveries import count_deliveries
from harness_evaluator.store.run_files import pairs_of
from harness_evaluator.wording import some

ORACLE, NOOP = "oracle", "noop"


@dataclass(frozen=True, slots=True)
class DecisionSettings:
    margin: float
    seed: int
    stops_early: bool
    pairs: frozenset[tuple[str, str]]
    """Each harness of the run file, with each of its models."""
    stand_ins: frozenset[tuple[str, str]]
    """Those with the reference solution or a scripted model."""
    real: frozenset[tuple[str, str]]
    """Those where an agent calls a real model."""

    @classmethod
    def of(cls, run_file: Mapping[str, Any]) -> Self:
        """From the run file as it is stored. One from an earlier release lacks the newer keys."""
        providers = {entry["name"]: entry["provider"] for entry in run_file["models"]}
        adapters = {entry["name"]: entry["adapter"] for entry in run_file["harnesses"]}
        pairs = pairs_of(run_file)
        stand_ins = {pair for pair in pairs if adapters[pair[0]] == ORACLE or providers[pair[1]] == Provider.SCRIPTED}
        return cls(
            run_file.get("margin", DEFAULT_MARGIN),
            run_file.get("seed", 0),
            run_file.get("stop") == StopRule.WHEN_SETTLED,
            frozenset(pairs),
            frozenset(stand_ins),
            frozenset(pair for pair in pairs - stand_ins if adapters[pair[0]] != NOOP),
        )

    def places(self, rows: Iterable[Row]) -> dict[str, int]:
        """The place of each task in the run's order."""
        return self._places(self._cells(rows))

    def decide(self, rows: Sequence[Row]) -> Decision | None:
        """For all the rows of one track, in any order. None if it has no arm to decide on."""
        if not (cells := self._cells(rows)):
            return None
        places = self._places(cells)
        cells.sort(key=lambda row: places[row.task_id])
        decision = decide(cells, margin=self.margin, planned_tasks=len(places) if self.stops_early else None)
        if removed := {str(row.arm) for row in rows if row.exit_class in RESULTS and not self._is_in_the_file(row)}:
            caveat = f"Left out, as no longer in the run file: {some(sorted(removed), 3)}."
            return replace(decision, caveats=(*decision.caveats, caveat))
        return decision

    def _places(self, cells: Iterable[Row]) -> dict[str, int]:
        order = in_seeded_order({row.task_id for row in cells}, self.seed)
        return {task_id: place for place, task_id in enumerate(order)}

    def _is_in_the_file(self, cell: Row) -> bool:
        return (cell.harness, cell.model) in self.pairs and (cell.harness, cell.reviewer or cell.model) in self.pairs

    def _cells(self, rows: Iterable[Row]) -> list[Row]:
        """Beside a real arm, a stand-in would win, and nobody can adopt it."""
        cells = [row for row in rows if row.status != Status.SKIPPED and self._is_in_the_file(row)]
        if any((row.harness, row.model) in self.real for row in cells):
            return [row for row in cells if (row.harness, row.model) not in self.stand_ins]
        return cells


def decisions(rows: Iterable[Row], run_file: Mapping[str, Any]) -> list[Decision]:
    """One for each track of a stored run, from all its rows and its `Run.config`."""
    settings, by_track = DecisionSettings.of(run_file), defaultdict(list)
    for row in rows:
        by_track[row.track].append(row)
    return [decision for track in sorted(by_track) if (decision := settings.decide(by_track[track]))]


def stored_decisions(store: Store, run: Run, rows: Sequence[Row]) -> list[Decision]:
    """As `decisions`, with what each change of set-up does, and whether it reached the model."""
    changes, counts = set_up_changes(run.config), count_deliveries(store, run.name)
    first_prompts = first_prompt_tokens(store, run.name) if changes else {}
    found = []
    for decision in decisions(rows, run.config):
        own_rows = [row for row in rows if row.track == decision.track] if changes else []
        found.append(with_deliveries(with_effects(decision, own_rows, changes, first_prompts), counts))
    return found
