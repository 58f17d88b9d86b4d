"""The run file that is stored with a run, with the entries that have left it.

Under `FORMER`, the stored JSON keeps the harness and model entries that have results but are no longer in the file. A
decision leaves those out, and a file that reproduces the run needs them. `Run.config` does not hold that key.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

FORMER = "former"
KINDS = ("harnesses", "models")

StoredRunFile = Mapping[str, Any]
StoredEntries = Sequence[Mapping[str, Any]]


def read_run_file(connection: sqlite3.Connection, run: str) -> dict[str, Any]:
    """With its former entries. Empty if there is no such run."""
    found = connection.execute("SELECT config FROM runs WHERE name = ?", [run]).fetchone()
    return json.loads(found[0]) if found else {}


def with_former_entries(connection: sqlite3.Connection, run: str, run_file: StoredRunFile) -> dict[str, Any]:
    """What to store when `run_file` takes the place of the run's earlier one."""
    earlier = read_run_file(connection, run)
    sql = "SELECT DISTINCT harness, model, reviewer FROM cells WHERE run_name = ? AND attempts > 0"
    arms = connection.execute(sql, [run]).fetchall()
    tried = {"harnesses": {arm[0] for arm in arms}, "models": {name for arm in arms for name in arm[1:]}}
    kept = {kind: [entry for entry in every_entry(earlier, kind) if entry["name"] in tried[kind]] for kind in KINDS}
    return with_former(run_file, kept)


def every_entry(run_file: StoredRunFile, kind: str) -> list[Mapping[str, Any]]:
    """Its harness or model entries, and then the former ones."""
    return [*run_file.get(kind, ()), *run_file.get(FORMER, {}).get(kind, ())]


def pairs_of(run_file: StoredRunFile) -> set[tuple[str, str]]:
    """The name of each harness, with that of each of its models."""
    names = [model["name"] for model in run_file["models"]]
    return {(harness["name"], name) for harness in run_file["harnesses"] for name in harness.get("models") or names}


def paired(harnesses: StoredEntries, models: StoredEntries, pairs: Collection[tuple[str, str]]) -> list[dict[str, Any]]:
    """The harness entries, each with the `models` that give it these pairs and no others."""
    entries = []
    for harness in harnesses:
        partners = [model["name"] for model in models if (harness["name"], model["name"]) in pairs]
        listed = harness.get("models") or [model["name"] for model in models]
        entries.append(dict(harness) if set(listed) == set(partners) else {**harness, "models": partners})
    return entries


def by_name(*lists: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The last entry of each name."""
    return list({entry["name"]: entry for entries in lists for entry in entries}.values())


def with_former(run_file: StoredRunFile, entries: Mapping[str, StoredEntries]) -> dict[str, Any]:
    """The run file, with those of `entries` that it lacks as its former ones."""
    former = {}
    for kind in KINDS:
        present = {entry["name"] for entry in run_file[kind]}
        former[kind] = [entry for entry in by_name(entries[kind]) if entry["name"] not in present]
    current = {key: value for key, value in run_file.items() if key != FORMER}
    return {**current, FORMER: former} if any(former.values()) else current
