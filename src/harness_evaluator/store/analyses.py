"""What was worked out from each result's conversation. It is derived, so any of it may be dropped and made again."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness_evaluator.records import Status
from harness_evaluator.store.schema import connect, is_writable

FORGET = "DELETE FROM analyses WHERE run_name = ? AND cell_id = ?"
SAVE_WAIT_MS = 2000
"""A reader can do without saving, so it does not wait long for another writer."""
_FINAL_RECORD = """
SELECT record FROM attempts JOIN cells USING (run_name, cell_id)
WHERE run_name = ? AND cell_id = ? AND status = ? ORDER BY number DESC LIMIT 1
"""
_MISSING = """
SELECT cell_id FROM cells WHERE run_name = ?1 AND status = ?2 AND NOT EXISTS (
    SELECT 1 FROM analyses WHERE run_name = ?1 AND cell_id = cells.cell_id AND version = ?3
) ORDER BY cell_id
"""
_NONE_MISSING = """
SELECT (SELECT count(*) FROM cells WHERE run_name = ?1 AND status = ?2)
    = (SELECT count(*) FROM analyses WHERE run_name = ?1 AND version = ?3)
"""
_WITH_FINDING = """
SELECT cell_id FROM analyses WHERE run_name = ? AND version = ? AND instr(kinds, ?)
UNION ALL SELECT value FROM json_each(?)
"""


class StoredAnalysis(NamedTuple):
    cell_id: str
    version: int
    """Of the code that worked it out."""
    attempt_digest: str | None
    """From `AnalysisLog.attempt_digest`, taken before the cell was read."""
    first_prompt_tokens: int | None
    kinds: str
    """Of its findings, from `pack_kinds`."""
    findings: bytes
    record: bytes


class CellSubset(NamedTuple):
    """A query with the one column `cell_id`."""

    sql: str
    values: tuple[object, ...]


UnsavedAnalyses = dict[tuple[str, str], StoredAnalysis]
"""By run and cell id."""


def pack_kinds(kinds: Iterable[str]) -> str:
    return "".join(f",{kind}," for kind in kinds)


class AnalysisLog:
    """A cell's analysis is deleted in the transaction that changes its result, so none that is stored is stale."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._remembered: dict[str, dict[str, StoredAnalysis]] = {}
        """By run and cell: what a read-only connection has worked out, and cannot see in the file."""
        self._saves = True
        self.unsaved: UnsavedAnalyses = {}
        """What the file could not take. Connections that share one of these do not repeat each other's work."""
        self.damaged: set[tuple[str, str]] = set()
        """The runs and cell ids that this connection could not read."""
        self.on_progress: Callable[[str], None] | None = None
        """Hears how far a long analysis has got."""

    def attempt_digest(self, run: str, cell_id: str) -> str | None:
        """It changes with the cell's result, and is None while there is none."""
        return _attempt_digest(self._connection, run, cell_id)

    def missing(self, run: str, version: int) -> list[str]:
        """The ids of the results that have no analysis of this version."""
        values = [run, Status.COMPLETED, version]
        if self._connection.execute(_NONE_MISSING, values).fetchone()[0]:  # Counting is far quicker than matching.
            return []
        return [cell_id for (cell_id,) in self._connection.execute(_MISSING, values) if not self._recall(run, cell_id)]

    def records(self, run: str, version: int) -> Iterator[tuple[str, bytes]]:
        return self._column("record", run, version)

    def first_prompt_tokens(self, run: str, version: int) -> Iterator[tuple[str, int | None]]:
        return self._column("first_prompt_tokens", run, version)

    def findings(self, run: str, version: int) -> Iterator[tuple[str, bytes]]:
        return self._column("findings", run, version)

    def findings_of(self, run: str, cell_id: str, version: int) -> bytes | None:
        sql = "SELECT findings FROM analyses WHERE run_name = ? AND cell_id = ? AND version = ?"
        if found := self._connection.execute(sql, [run, cell_id, version]).fetchone():
            return bytes(found[0])
        recalled = self._recall(run, cell_id)
        return recalled.findings if recalled else None

    def with_finding(self, run: str, kind: str, version: int) -> CellSubset:
        wanted = pack_kinds([kind])
        remembered = [each.cell_id for each in self._remembered.get(run, {}).values() if wanted in each.kinds]
        return CellSubset(_WITH_FINDING, (run, version, wanted, json.dumps(remembered)))

    def remembered(self, run: str) -> list[StoredAnalysis]:
        """Those that this connection has worked out, and cannot see in the file."""
        return list(self._remembered.get(run, {}).values())

    def change_findings(self, run: str, version: int, change: Callable[[bytes], bytes]) -> None:
        """Analyses of other versions cannot be read, so they are deleted. The caller commits."""
        self._connection.execute("DELETE FROM analyses WHERE run_name = ? AND version != ?", [run, version])
        self._connection.create_function("changed", 1, change)
        self._connection.execute("UPDATE analyses SET findings = changed(findings) WHERE run_name = ?", [run])

    def add(self, run: str, analyses: Sequence[StoredAnalysis]) -> None:
        """Save them if the file can be written. A read-only store gives them back either way."""
        if not self._connection.execute("PRAGMA query_only").fetchone()[0] and is_writable(self._path):
            _save(self._connection, run, analyses)
            return
        self._remembered.setdefault(run, {}).update((each.cell_id, each) for each in analyses)
        if self._saves and is_writable(self._path):
            self._saves = False  # After one failure, each further batch would wait in vain too.
            with suppress(sqlite3.OperationalError), closing(connect(self._path)) as writer:
                writer.executescript(f"PRAGMA busy_timeout = {SAVE_WAIT_MS}; PRAGMA synchronous = NORMAL")
                _save(writer, run, analyses)
                self._saves = True
                return
        self.unsaved.update({(run, each.cell_id): each for each in analyses})

    def _recall(self, run: str, cell_id: str) -> StoredAnalysis | None:
        """What this connection worked out, or what another could not save and is still of the same result."""
        remembered, unsaved = self._remembered.setdefault(run, {}), self.unsaved.get((run, cell_id))
        if cell_id not in remembered and unsaved and unsaved.attempt_digest == self.attempt_digest(run, cell_id):
            remembered[cell_id] = unsaved
        return remembered.get(cell_id)

    def _column(self, name: str, run: str, version: int) -> Iterator[tuple[str, Any]]:
        sql = f"SELECT cell_id, {name} FROM analyses WHERE run_name = ? AND version = ?"
        yield from self._connection.execute(sql, [run, version])
        yield from ((each.cell_id, getattr(each, name)) for each in self._remembered.get(run, {}).values())


def _save(connection: sqlite3.Connection, run: str, analyses: Sequence[StoredAnalysis]) -> None:
    """Leaves out a cell that was graded again, or set aside, since it was read."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for each in analyses:
            if each.attempt_digest and each.attempt_digest == _attempt_digest(connection, run, each.cell_id):
                values = [run, each.cell_id, each.version, each.first_prompt_tokens]
                values += [each.kinds, each.findings, each.record]
                connection.execute("INSERT OR REPLACE INTO analyses VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def _attempt_digest(connection: sqlite3.Connection, run: str, cell_id: str) -> str | None:
    found = connection.execute(_FINAL_RECORD, [run, cell_id, Status.COMPLETED]).fetchone()
    return hashlib.sha256(found[0]).hexdigest() if found else None
