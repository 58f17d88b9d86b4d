"""How each arm was seen to run, and where that differs from its harness as shipped."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.records import Arm, Conditions, Row
from harness_evaluator.stats.mismatches import mismatch_of
from harness_evaluator.store import Store
from harness_evaluator.wording import series


@dataclass(frozen=True, slots=True)
class Setup:
    """One arm, as it was seen to run."""

    harness: str
    model: str
    reviewer: str | None
    model_id: str
    """The provider's name for the model, where `model` may be a label."""
    served: tuple[str, ...]
    """The models that did the work, each with the reasoning effort that it was asked for."""
    conditions: Conditions
    """Those of its latest cell, as a run refuses to resume under others. `mismatch` covers all its cells."""
    networks: dict[str, str]
    """By track, as a judge loop has no network whatever the run allows."""

    @property
    def arm(self) -> Arm:
        return Arm(self.harness, self.model, self.reviewer)

    @property
    def mismatch(self) -> str:
        return self.conditions.mismatch


def read_setups(store: Store, run: str, rows: Iterable[Row]) -> list[Setup]:
    worked: defaultdict[tuple[str, str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        if row.latency_ms is not None:
            worked[row.harness, row.model, row.reviewer].append(row)
    setups = []
    for (harness, model, reviewer), cells in worked.items():
        if latest := _latest_by_track(store, run, cells):
            *_, conditions = latest.values()
            networks = {track: latest[track].network for track in sorted(latest)}
            conditions, model_id = replace(conditions, mismatch=mismatch_of(cells)), store.model_id(run, model)
            setups.append(Setup(harness, model, reviewer, model_id, _served(cells), conditions, networks))
    return sorted(setups, key=lambda setup: str(setup.arm))


def _latest_by_track(store: Store, run: str, rows: Iterable[Row]) -> dict[str, Conditions]:
    """The conditions of each track's latest cell. The latest of all comes last."""

    def ended(row: Row) -> str:
        return row.timestamp or ""

    latest = {row.track: row for row in sorted(rows, key=ended)}
    attempts = {row.track: store.attempt(run, row.cell_id) for row in sorted(latest.values(), key=ended)}
    return {track: attempt.conditions for track, attempt in attempts.items() if attempt}


def _served(rows: Iterable[Row]) -> tuple[str, ...]:
    served = {(row.served_model, row.effort) for row in rows}
    return tuple(sorted(f"{model}, effort {effort}" if effort else model for model, effort in served if model))


def differences_by_arm(setups: Sequence[Setup]) -> dict[str, list[str]]:
    """Each sentence once, under the names of the arms that it holds for."""
    holders = defaultdict(list)
    for setup in setups:
        for sentence in setup.conditions.differences:
            holders[sentence].append(setup.arm)
    sentences = defaultdict(list)
    for sentence, arms in holders.items():
        # A harness's name stands for all of its arms.
        partly = {setup.harness for setup in setups if setup.arm not in arms}
        names = dict.fromkeys(str(arm) if arm.harness in partly else arm.harness for arm in arms)
        sentences[series(names)].append(sentence)
    return dict(sentences)
