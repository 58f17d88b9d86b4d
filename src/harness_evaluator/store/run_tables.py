"""A whole run as rows of tables: copying, renaming and deleting them. The caller owns the transaction."""

import json
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness_evaluator.records import Attempt
from harness_evaluator.store.database import pack, unpack

CELL_TABLES = ("cells", "attempts", "calls", "deliveries", "analyses")
"""Those with the columns `run_name` and `cell_id`."""
RUN_TABLES = ("meanings", "task_titles", "launches")
"""Those with `run_name` alone. `runs`, `revisions` and `captures` are handled by name."""
CALLS_OF_RUN = "SELECT id FROM calls WHERE run_name = ?"


def columns_of(connection: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])]


def copy_rows(
    source: sqlite3.Connection, target: sqlite3.Connection, table: str, where: str, values: Sequence[object]
) -> None:
    """Rows keep their order, which is that of a cell's calls. One with a key that `target` has replaces that row."""
    columns = columns_of(target, table)
    listed, marks = ", ".join(columns), ", ".join("?" * len(columns))
    # Chosen by rowid, they come in order without being sorted, and so without being held.
    chosen = f"SELECT {listed} FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {where}) ORDER BY rowid"
    target.executemany(f"INSERT OR REPLACE INTO {table} ({listed}) VALUES ({marks})", source.execute(chosen, values))


def copy_run(source: sqlite3.Connection, target: sqlite3.Connection, run: str, *, captures: bool = True) -> None:
    copy_rows(source, target, "runs", "name = ?", [run])
    for table in (*RUN_TABLES, *CELL_TABLES):
        copy_rows(source, target, table, "run_name = ?", [run])
    if captures:
        copy_rows(source, target, "captures", f"call_id IN ({CALLS_OF_RUN})", [run])


def delete_run(connection: sqlite3.Connection, run: str) -> None:
    connection.execute(f"DELETE FROM captures WHERE call_id IN ({CALLS_OF_RUN})", [run])
    for table in ("revisions", *CELL_TABLES, *RUN_TABLES):
        connection.execute(f"DELETE FROM {table} WHERE run_name = ?", [run])
    connection.execute("DELETE FROM runs WHERE name = ?", [run])


def rename_run(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Whatever has the new name already is deleted."""
    delete_run(connection, new)
    (config,) = connection.execute("SELECT config FROM runs WHERE name = ?", [old]).fetchone()
    renamed = json.dumps(json.loads(config) | {"name": new})
    connection.execute("UPDATE runs SET name = ?, config = ? WHERE name = ?", [new, renamed, old])
    for table in (*CELL_TABLES, *RUN_TABLES):
        connection.execute(f"UPDATE {table} SET run_name = ? WHERE run_name = ?", [new, old])
    change_attempts(connection, new, lambda attempt: replace(attempt, cell=replace(attempt.cell, run_name=new)))
    forget_command(connection, new)  # It would now start a new run under the old name.
    # From the clock, as a dashboard may remember the revision of an earlier run with this name.
    connection.execute("DELETE FROM revisions WHERE run_name = ?", [old])
    connection.execute("INSERT INTO revisions VALUES (?, ?)", [new, time.time_ns() // 1000])


def change_attempts(connection: sqlite3.Connection, run: str, change: Callable[[Attempt], Attempt]) -> None:
    for (rowid,) in connection.execute("SELECT rowid FROM attempts WHERE run_name = ?", [run]).fetchall():
        (record,) = connection.execute("SELECT record FROM attempts WHERE rowid = ?", [rowid]).fetchone()
        changed = change(attempt := unpack(record))
        connection.execute("UPDATE attempts SET record = ? WHERE rowid = ?", [pack(changed), rowid])
        carry_message_to_row(connection, attempt, changed)


def carry_message_to_row(connection: sqlite3.Connection, before: Attempt, after: Attempt) -> None:
    """A cell's row repeats the message of its final attempt."""
    if before.message != after.message:
        old, new = (each.message.encode(errors="replace").decode() for each in (before, after))
        sql = "UPDATE cells SET error_message = replace(error_message, ?, ?) WHERE run_name = ? AND cell_id = ?"
        connection.execute(f"{sql} AND attempts = ?", [old, new, after.cell.run_name, after.cell.id, after.number])


def forget_command(connection: sqlite3.Connection, run: str) -> None:
    """The one that is offered for resuming the run. An empty one says that there is none, and stays."""
    connection.execute("UPDATE launches SET command = NULL WHERE run_name = ? AND command != ''", [run])
