"""The run file of a joined run. It would run both parts, as the decision is made among the arms that it names."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any

from harness_evaluator.config.run import StopRule
from harness_evaluator.records import Row
from harness_evaluator.store.run_files import KINDS, StoredRunFile, by_name, every_entry, paired, pairs_of, with_former

_CHOICE_OF_TASKS: dict[str, Any] = {"tasks": [], "tracks": [], "difficulties": [], "sample": None}
_ALWAYS_OURS = ("results_db", "task_library_path", "sandbox", "executor", "parallel_runs", "budget_usd")
"""They suit this machine or cap its spend, and no result rests on them."""


def joined_run_file(
    own: StoredRunFile,
    their: StoredRunFile,
    rows: Sequence[Row],
    from_them: Set[tuple[str, str]],
    *,
    loops_are_theirs: bool,
) -> dict[str, Any]:
    """Our settings hold, except where only their results rest on one.

    `from_them` has the kind and name of each such fingerprint, and `rows` are the cells of both parts.
    """
    joined = {**their, **{key: own[key] for key in _ALWAYS_OURS}} if ("run", "") in from_them else dict(own)
    models = _entries(own, their, "models", {name for kind, name in from_them if kind == "model"})
    harnesses = _entries(own, their, "harnesses", {name for kind, name in from_them if kind == "harness"})
    joined |= {
        "harnesses": paired(harnesses, models, pairs_of(own) | pairs_of(their)),
        "models": models,
        "judge": (their if ("judge", "") in from_them else own)["judge"],
        "judge_loop": (their if loops_are_theirs else own)["judge_loop"] | {"runs_dir": own["judge_loop"]["runs_dir"]},
        "repeats": max(own["repeats"], their["repeats"]),
    }
    if any(own[key] != their[key] for key in _CHOICE_OF_TASKS):
        joined |= _CHOICE_OF_TASKS | {"tasks": sorted({row.task_id for row in rows})}
    if StopRule.WHEN_SETTLED in (own.get("stop"), their.get("stop")):  # A part that stopped early needs wider bounds.
        joined["stop"] = StopRule.WHEN_SETTLED
    return with_former(joined, {kind: every_entry(their, kind) + every_entry(own, kind) for kind in KINDS})


def names_database(run_file: StoredRunFile, database: Path) -> bool:
    """A relative `results_db` counts from the folder where the run was started, which is not stored."""
    named = Path(run_file["results_db"])
    return named.resolve() == database.resolve() or database.absolute().parts[-len(named.parts) :] == named.parts


def _entries(own: StoredRunFile, their: StoredRunFile, kind: str, from_them: Set[str]) -> list[StoredRunFile]:
    """Ours, and then those that only they have. Of two with one name, ours holds unless it is in `from_them`."""
    relied_on = {entry["name"]: entry for entry in every_entry(their, kind) if entry["name"] in from_them}
    return [relied_on.get(entry["name"], entry) for entry in by_name(own[kind], their[kind], own[kind])]
