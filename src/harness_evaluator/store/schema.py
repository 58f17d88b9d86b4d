"""The database's file: how it is opened, its format, and how an older one is brought up to date."""

import json
import os
import shutil
import sqlite3
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from harness_evaluator.errors import InputError, StoreError
from harness_evaluator.records.mismatch import Wanted

APPLICATION_ID = int.from_bytes(b"HEvl", "big")
BUSY_SECONDS = 60
# SQLite starts its log afresh after 4 MB. The rest is for the time when it cannot, as the disk is full.
_LOG_BYTES = 32 * 2**20

_TO_FORMAT_2 = """
ALTER TABLE calls ADD COLUMN fault TEXT;
ALTER TABLE cells ADD COLUMN lost_ms REAL;
ALTER TABLE cells ADD COLUMN held_usd REAL NOT NULL DEFAULT 0;
ALTER TABLE cells ADD COLUMN call_failed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cells ADD COLUMN redone INTEGER NOT NULL DEFAULT 0;
UPDATE cells SET (held_usd, call_failed) = (
    SELECT total(iif(state = 'complete', 0, max(spend_usd - coalesce(cost_usd, 0), 0))),
        total(attempt = cells.attempts AND state != 'refused' AND (error IS NOT NULL OR status IS NOT 200)) > 0
    FROM calls WHERE run_name = cells.run_name AND cell_id = cells.cell_id
);
CREATE INDEX cells_redone_or_holding ON cells (run_name, redone, held_usd) WHERE redone + held_usd > 0;
INSERT INTO meanings SELECT name, 'defaults', '', '{"agent_timeout_seconds": 600}' FROM runs
"""

_TO_FORMAT_3 = """
CREATE TABLE task_titles (
    run_name TEXT NOT NULL, task_id TEXT NOT NULL, title TEXT NOT NULL, PRIMARY KEY (run_name, task_id)
)
"""

# These calls are not told apart by thread, so a cell gets a mismatch only if none of them was as its entry says.
_TO_FORMAT_4 = """
ALTER TABLE cells ADD COLUMN mismatch TEXT NOT NULL DEFAULT '';
UPDATE cells SET mismatch = coalesce((
    SELECT unlike(entry.facts, entry.name, request_model, calls.model, calls.effort, calls.reasoning_tokens > 0)
        AS found
    FROM meanings AS entry CROSS JOIN calls
    WHERE (entry.run_name, kind, entry.name) = (cells.run_name, 'model', cells.model)
        AND (calls.run_name, calls.cell_id, attempt) = (cells.run_name, cells.cell_id, cells.attempts)
        AND phase != '(judge)' AND state = 'complete'
    ORDER BY found != '', tool_calls = 0, iif(tool_calls, started_at, -calls.input_tokens) LIMIT 1
), '') WHERE served_model IS NOT NULL
"""

# It starts empty. Earlier results are analysed on first use, as reading every conversation here could take hours.
_TO_FORMAT_5 = """
CREATE TABLE analyses (
    run_name TEXT NOT NULL, cell_id TEXT NOT NULL, version INTEGER NOT NULL, first_prompt_tokens INTEGER,
    kinds TEXT NOT NULL, -- of its findings, each between commas
    findings BLOB NOT NULL, record BLOB NOT NULL, -- MessagePack
    PRIMARY KEY (run_name, cell_id)
);
CREATE INDEX analyses_by_version ON analyses (run_name, version, cell_id, kinds)
"""

_TO_FORMAT_6 = """
CREATE TABLE deliveries (
    run_name TEXT NOT NULL, cell_id TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, given INTEGER NOT NULL,
    reached INTEGER NOT NULL, used INTEGER, PRIMARY KEY (run_name, cell_id, kind, name, given)
)
"""

# `launches` holds each run's latest start.
_TO_FORMAT_7 = """
CREATE TABLE launches (
    run_name TEXT PRIMARY KEY,
    command TEXT, -- that resumes the run: null if it is not known, and empty if there is none
    pilot INTEGER NOT NULL,
    ending TEXT, ended_at TEXT -- null while the process works, and if it was killed
);
CREATE INDEX cells_by_total_tokens ON cells (
    run_name, input_tokens + output_tokens + cache_read_tokens + cache_write_tokens
)
"""

MIGRATIONS: tuple[str, ...] = (_TO_FORMAT_2, _TO_FORMAT_3, _TO_FORMAT_4, _TO_FORMAT_5, _TO_FORMAT_6, _TO_FORMAT_7)
"""`MIGRATIONS[n]` is the SQL that takes format n + 1 to format n + 2. A released entry never changes."""

FORMAT_VERSION = len(MIGRATIONS) + 1

_SORTED_BY = (
    *("harness", "model", "task_id", "repeat", "exit_class", "success"),
    *("total_cost", "latency_ms", "num_api_calls"),
)

# Format 1. A new database starts from it too, so that it cannot differ from one that was migrated.
SCHEMA = f"""
CREATE TABLE runs (
    name TEXT PRIMARY KEY, description TEXT NOT NULL, config TEXT NOT NULL, version TEXT NOT NULL,
    created_at TEXT NOT NULL, updated_at TEXT NOT NULL
);
CREATE TABLE meanings (
    run_name TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, facts TEXT NOT NULL,
    PRIMARY KEY (run_name, kind, name)
);
CREATE TABLE cells (
    cell_id TEXT NOT NULL, run_name TEXT NOT NULL, harness TEXT NOT NULL, model TEXT NOT NULL, reviewer TEXT,
    task_id TEXT NOT NULL, track TEXT NOT NULL, repeat INTEGER NOT NULL, status TEXT NOT NULL,
    attempts INTEGER NOT NULL, exit_class TEXT, stop_reason TEXT, success REAL, progress REAL, rounds INTEGER,
    error_class TEXT, error_message TEXT NOT NULL,
    input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, usage_partial INTEGER NOT NULL,
    total_cost REAL, cold_cost REAL, judge_cost REAL, spend_usd REAL NOT NULL,
    latency_ms REAL, provider_ms REAL, setup_ms REAL, grading_ms REAL, time_to_first_attempt_ms REAL,
    num_api_calls INTEGER, num_tool_calls INTEGER, hosted_tool_calls INTEGER,
    served_model TEXT, effort TEXT, harness_version TEXT, scripted INTEGER NOT NULL, cost_mode TEXT NOT NULL,
    reconciliation TEXT, discrepancy_pct REAL, timestamp TEXT,
    PRIMARY KEY (run_name, cell_id)
);
CREATE INDEX cells_by_status ON cells ( -- all that the dashboard counts or filters by
    run_name, status, exit_class, success, total_cost, spend_usd, usage_partial, timestamp,
    track, model, harness, error_class, stop_reason, reconciliation
);
{"".join(f"CREATE INDEX cells_by_{column} ON cells (run_name, {column});" for column in _SORTED_BY)}
CREATE TABLE revisions (run_name TEXT PRIMARY KEY, number INTEGER NOT NULL);
CREATE TRIGGER cell_added AFTER INSERT ON cells BEGIN
    -- It starts from the clock, so that it also grows when a database is deleted and the run is started again.
    INSERT INTO revisions VALUES (new.run_name, CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER))
    ON CONFLICT DO UPDATE SET number = number + 1;
END;
CREATE TRIGGER cell_changed AFTER UPDATE ON cells BEGIN
    UPDATE revisions SET number = number + 1 WHERE run_name = new.run_name;
END;
CREATE TRIGGER cell_removed AFTER DELETE ON cells BEGIN
    UPDATE revisions SET number = number + 1 WHERE run_name = old.run_name;
END;
CREATE TABLE attempts (
    run_name TEXT NOT NULL, cell_id TEXT NOT NULL, number INTEGER NOT NULL,
    record BLOB NOT NULL, -- JSON, compressed with zstd
    PRIMARY KEY (run_name, cell_id, number)
);
CREATE TABLE calls (
    id TEXT NOT NULL UNIQUE, run_name TEXT, cell_id TEXT, attempt INTEGER, phase TEXT,
    trace_id TEXT, provider TEXT NOT NULL, api TEXT, method TEXT NOT NULL, path TEXT NOT NULL,
    started_at REAL NOT NULL, state TEXT NOT NULL, status INTEGER, request_model TEXT, model TEXT, effort TEXT,
    cost_usd REAL, output_cost_usd REAL, cache_read_cost_usd REAL,
    cold_premium_usd REAL NOT NULL, spend_usd REAL NOT NULL, latency_ms REAL, first_token_ms REAL,
    tool_calls INTEGER NOT NULL, hosted_tool_calls INTEGER NOT NULL, error TEXT, response_id TEXT, priced_as TEXT,
    usage_requested INTEGER NOT NULL,
    input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    reasoning_tokens INTEGER, cache_write_long_tokens INTEGER, raw_usage TEXT
);
CREATE INDEX calls_by_cell ON calls (run_name, cell_id) WHERE run_name IS NOT NULL;
CREATE TABLE captures (
    call_id TEXT PRIMARY KEY, base_id TEXT, same_start INTEGER NOT NULL, same_end INTEGER NOT NULL,
    middle_bytes INTEGER NOT NULL, response_bytes INTEGER NOT NULL,
    packed BLOB NOT NULL -- one zstd frame: the middle of the request, the response, and the headers as JSON
);
"""


def check_format(connection: sqlite3.Connection, path: Path, *, create: bool) -> int:
    """The database's format, after making our tables in an empty one. Another tool's is refused untouched."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables and not application and create:
        connection.execute("PRAGMA journal_mode = WAL")
        script = ";".join((SCHEMA, *MIGRATIONS, f"PRAGMA application_id = {APPLICATION_ID}"))
        _apply(connection, script, FORMAT_VERSION)
        return FORMAT_VERSION
    if application != APPLICATION_ID:
        raise foreign(path)
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade.")
    return int(version)


def migrate(connection: sqlite3.Connection, version: int) -> None:
    for reached, migration in enumerate(MIGRATIONS[version - 1 :], start=version + 1):
        _apply(connection, migration, reached)


def foreign(path: Path) -> InputError:
    return InputError(f"{path}: is not a database of this tool, and was left as it is. Name another file.")


def _apply(connection: sqlite3.Connection, script: str, version: int) -> None:
    connection.create_function("unlike", 6, _unlike)
    try:
        connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {version}; COMMIT;")
    except sqlite3.DatabaseError:
        connection.rollback()
        if connection.execute("PRAGMA user_version").fetchone()[0] < version:  # or else another process was first
            raise


@lru_cache(maxsize=1024)
def _unlike(facts: str, name: str, asked: str | None, served: str | None, effort: str | None, reasoned: int) -> str:
    entry = json.loads(facts)
    return Wanted(entry.get("model_id", name), entry.get("effort")).unlike(asked, served, effort, bool(reasoned))


def connect(path: Path) -> sqlite3.Connection:
    path = path.resolve()
    # Even a reader makes a write-ahead log. Where it cannot, and there is none, the file alone is the database.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    address = path.as_uri() + ("?immutable=1" if frozen else "")
    return sqlite3.connect(address, timeout=BUSY_SECONDS, check_same_thread=False, uri=True)


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def store_error(path: Path, error: sqlite3.DatabaseError) -> StoreError:
    return StoreError(f"{path}: {error}. Check the disk's free space and the file's permissions.")


def reserve_room(database: Path) -> None:
    """Allocate the open database's write-ahead log now, so that a commit needs none of the room that agents fill.

    SQLite ignores what follows the log's last valid frame, holds no lock on that file, and deletes it on closing.
    """
    if allocate := getattr(os, "posix_fallocate", None):  # macOS has none
        log = Path(f"{database.resolve()}-wal")
        with suppress(OSError), log.open("r+b") as file:
            allocate(file.fileno(), 0, min(_LOG_BYTES, shutil.disk_usage(log).free // 10))
