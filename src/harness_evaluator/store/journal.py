"""Writing one run as it goes, without its secrets. Each method is one transaction, so a killed run resumes."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import StrEnum
from itertools import chain
from operator import attrgetter
from typing import Any

from harness_evaluator import __version__
from harness_evaluator.config import RunConfig
from harness_evaluator.config.headers import HIDDEN
from harness_evaluator.config.run import is_secret, secrets_of
from harness_evaluator.errors import without_logins
from harness_evaluator.masking import Secrets
from harness_evaluator.records import Attempt, Cell, Row, Status
from harness_evaluator.store.analyses import FORGET
from harness_evaluator.store.cut_off import RELEASED
from harness_evaluator.store.database import ROW_COLUMNS, Store, pack, read_row
from harness_evaluator.store.deliveries import write_deliveries
from harness_evaluator.store.run_files import with_former_entries
from harness_evaluator.store.totals import blank_row, derive_row, now

_WITH_AN_AGENTS_TEXT = ("message", "verdict", "phases", "stdout", "stderr", "left_out")
_BINARY_HUNK = re.compile(r"^(?:literal|delta) \d+\n((?:[A-Za-z]\S+\n)+)", re.MULTILINE)
AGENT_LIMIT = "agent_timeout_seconds"
"""The fact of a task that holds the time which this run gives its agent."""
_INTO_CELLS = f"INTO cells ({', '.join(ROW_COLUMNS)}) VALUES ({', '.join('?' * len(ROW_COLUMNS))})"
_OF_EVERY_ATTEMPT = (
    *("cell_id", "run_name", "harness", "model", "reviewer", "task_id", "track", "repeat"),
    *("attempts", "spend_usd", "held_usd"),
)
_OF_ONE_ATTEMPT = tuple(name for name in ROW_COLUMNS if name not in (*_OF_EVERY_ATTEMPT, "redone"))
_values = attrgetter(*ROW_COLUMNS)


def redacted_attempt(attempt: Attempt, secrets: Secrets) -> Attempt:
    if not secrets:
        return attempt
    texts = {name: masked(getattr(attempt, name), secrets) for name in _WITH_AN_AGENTS_TEXT}
    diff = _BINARY_HUNK.sub(lambda hunk: _binary(hunk, secrets), masked(attempt.diff, secrets))
    return replace(attempt, diff=diff, diff_masked=attempt.diff_masked or diff != attempt.diff, **texts)


def redacted_config(config: RunConfig) -> dict[str, Any]:
    """Reports show the run file, and are passed around."""
    stored, secrets = config.model_dump(mode="json"), Secrets(secrets_of(config))
    for harness in stored["harnesses"]:
        env = harness["env"].items()
        shown = {name: HIDDEN if is_secret(name, text) else without_logins(text, HIDDEN) for name, text in env}
        harness |= masked({"env": shown, "config": harness["config"]}, secrets)
    return stored


def masked(value: Any, secrets: Secrets) -> Any:
    """A copy, with every text in it masked."""
    if type(value) is str:
        return secrets.mask(value.encode(errors="surrogatepass")).decode(errors="surrogatepass")
    if isinstance(value, list | tuple):
        return type(value)(masked(item, secrets) for item in value)
    if isinstance(value, dict):
        return {key: masked(item, secrets) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: masked(getattr(value, each.name), secrets) for each in fields(value)})
    return value


def _binary(hunk: re.Match[str], secrets: Secrets) -> str:
    """Git compresses a binary file, which hides a secret from a search but not from `git apply`."""
    packed = b"".join(base64.b85decode(line[1:]) for line in hunk[1].splitlines())
    content = zlib.decompressobj().decompress(packed)
    return hunk[0] if secrets.mask(content) == content else "(left out, as it holds a secret)\n"


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """What a name in a run stands for. Results that share the name are comparable while its facts hold."""

    kind: str
    """harness, model, task, judge, run or defaults."""
    name: str
    facts: Mapping[str, Any]

    def masked(self, secrets: Secrets) -> "Fingerprint":
        """A harness's `config` may repeat a secret of its `env`. No other fact holds text of that kind."""
        if "config" not in self.facts:
            return self
        return replace(self, facts={**self.facts, "config": masked(self.facts["config"], secrets)})


def digest_of(facts: Mapping[str, Any]) -> str:
    """Stored runs resume by these, so it may never change."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


class LaunchEnding(StrEnum):
    """How the process of a run ended, if it was not killed."""

    COMPLETE = "complete"
    """Every cell that it set out to run has a result. A pilot sets out to run only a few."""
    INCOMPLETE = "incomplete"
    INTERRUPTED = "interrupted"
    ERROR = "error"


class Journal:
    def __init__(self, store: Store, run: str) -> None:
        self.store = store
        self.run = run
        self._db = store.connection
        self._secrets = Secrets()

    def fingerprints(self) -> list[Fingerprint]:
        found = self._db.execute("SELECT kind, name, facts FROM meanings WHERE run_name = ?", [self.run])
        return [Fingerprint(kind, name, json.loads(facts)) for kind, name, facts in found]

    def tried(self) -> Iterator[Row]:
        """The cells that have had an attempt, one at a time."""
        sql = f"SELECT {', '.join(ROW_COLUMNS)} FROM cells WHERE run_name = ? AND attempts > 0"
        return map(read_row, self._db.execute(sql, [self.run]))

    def plan(
        self,
        config: RunConfig,
        cells: Iterable[Cell],
        skipped: Mapping[Cell, str] | None = None,
        fingerprints: Iterable[Fingerprint] = (),
    ) -> None:
        """Create or extend the run. Cells that were never tried follow the new matrix; the rest stay."""
        left_out, self._secrets = skipped or {}, Secrets(secrets_of(config))
        rows = chain(
            (blank_row(cell) for cell in cells if cell not in left_out),
            (replace(blank_row(cell), status=Status.SKIPPED, error_message=why) for cell, why in left_out.items()),
        )
        with self._db:
            run_file = with_former_entries(self._db, self.run, redacted_config(config))
            self._db.execute(
                "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?5) "
                "ON CONFLICT DO UPDATE SET description = ?2, config = ?3, version = ?4, updated_at = ?5",
                [self.run, config.description, json.dumps(run_file), __version__, now()],
            )
            self._db.execute("DELETE FROM cells WHERE run_name = ? AND attempts = 0", [self.run])
            self._db.execute(
                "UPDATE cells SET status = ? WHERE run_name = ? AND status = ?",
                [Status.PENDING, self.run, Status.NOT_NEEDED],
            )
            self._db.executemany(f"INSERT {_INTO_CELLS} ON CONFLICT DO NOTHING", map(_values, rows))
            self.define(each.masked(self._secrets) for each in fingerprints)  # Last, as it commits.

    def define(self, fingerprints: Iterable[Fingerprint]) -> None:
        """Replace what these names stand for, as when every result was graded again by fixed tests."""
        rows = [(self.run, each.kind, each.name, json.dumps(each.facts)) for each in fingerprints]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO meanings VALUES (?, ?, ?, ?)", rows)

    def name_tasks(self, titles: Mapping[str, str]) -> None:
        with self._db:
            rows = ((self.run, *each) for each in titles.items())
            self._db.executemany("INSERT OR REPLACE INTO task_titles VALUES (?, ?, ?)", rows)

    def change_status(self, cell_ids: Iterable[str], old: Status, new: Status) -> None:
        """A cell that has another status than `old` keeps it."""
        with self._db:
            sql = "UPDATE cells SET status = ? WHERE run_name = ? AND cell_id = ? AND status = ?"
            self._db.executemany(sql, ((new, self.run, cell_id, old) for cell_id in cell_ids))

    def begin(self, cell: Cell) -> int:
        """Mark the cell as running, and give the number of its new attempt."""
        blank = replace(blank_row(cell), status=Status.RUNNING)
        sql = (
            f"UPDATE cells SET attempts = attempts + 1, {', '.join(f'{name} = ?' for name in _OF_ONE_ATTEMPT)} "
            "WHERE run_name = ? AND cell_id = ? RETURNING attempts"
        )
        values = [getattr(blank, name) for name in _OF_ONE_ATTEMPT]
        with self._db:
            return int(self._db.execute(sql, [*values, self.run, cell.id]).fetchall()[0][0])

    def record(self, attempt: Attempt, *, running: bool = False) -> Row:
        """Store the attempt, in place of any earlier record of the same one, and derive the cell's row."""
        attempt = redacted_attempt(attempt, self._secrets)
        calls = self.store.calls.select(self.run, attempt.cell.id)
        row = derive_row(attempt, calls, self.store.model_id(self.run, attempt.cell.model))
        if running:  # It is being graded, maybe after an earlier grading ended with an error.
            row = replace(row, status=Status.RUNNING, exit_class=None, error_class=None, error_message="")
        with self._db:
            sql = "SELECT redone, mismatch FROM cells WHERE run_name = ? AND cell_id = ?"
            row.redone, migrated = self._db.execute(sql, [self.run, row.cell_id]).fetchone() or (0, "")
            row.mismatch = row.mismatch or migrated  # Only the row has it, if the attempt is from before format 4.
            self._db.execute(f"INSERT OR REPLACE {_INTO_CELLS}", _values(row))
            self._db.execute(
                "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?)",
                [self.run, row.cell_id, attempt.number, pack(attempt)],
            )
            write_deliveries(self._db, self.run, attempt)
            self._db.execute(FORGET, [self.run, row.cell_id])
        return row

    def redo(self, rows: Iterable[Row]) -> None:
        """Set these results aside, so that their cells run again. Their attempts stay, and what they spent."""
        with self._db:
            for row in rows:
                pending = Row(**{name: getattr(row, name) for name in _OF_EVERY_ATTEMPT}, redone=row.redone + 1)
                self._db.execute(f"INSERT OR REPLACE {_INTO_CELLS}", _values(pending))
                self._db.execute(FORGET, [self.run, row.cell_id])

    def release(self) -> None:
        """Return the cells that were cut off to the queue. What they spent stays counted."""
        self.store.calls.abandon(self.run)
        changes = ", ".join(f"{column} = {value}" for column, value in RELEASED.items())
        sql = f"UPDATE cells SET {changes} WHERE run_name = ? AND status = ?"
        with self._db:
            self._db.execute(sql, [self.run, Status.RUNNING])

    def launch(self, command: str | None, *, pilot: bool) -> None:
        """Note that a process starts on the run. `command` resumes it: None if unknown, and empty if nothing can."""
        # A file's name may be any bytes.
        command = command and command.encode(errors="backslashreplace").decode()
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO launches VALUES (?, ?, ?, NULL, NULL)", [self.run, command, pilot])

    def end(self, ending: LaunchEnding) -> None:
        with self._db:
            self._db.execute(
                "UPDATE launches SET ending = ?, ended_at = ? WHERE run_name = ?", [ending, now(), self.run]
            )
            # By this, a reader who saw the run at work and then finds its lock free knows that it was not killed.
            self._db.execute("UPDATE revisions SET number = number + 1 WHERE run_name = ?", [self.run])
