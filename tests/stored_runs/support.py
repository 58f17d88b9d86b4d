import json
import re
import sqlite3
from contextlib import closing

from harness_evaluator.reporting.report import write_report
from harness_evaluator.store import Store
from harness_evaluator.stored_runs.export import export_run
from harness_evaluator.stored_runs.importing import import_run


def export(database, run, **options):
    path = database.with_name(f"{database.stem}-{run}.export")
    with Store.read(database) as store:
        export_run(store, run, path, **options)
    return path


def send(source, run, target, *, conversations=True, **options):
    return import_run(export(source, run, conversations=conversations), target, **options)


def report(database, run):
    """Every format, without the time at which it was written."""
    with Store.read(database) as store:
        paths = write_report(store, run, database.with_name(f"{database.stem}-reports"))
    texts = {kind: re.sub(r"Written [^\n]*", "", path.read_text()) for kind, path in paths.items()}
    return texts | {"json": json.loads(texts["json"]) | {"timestamp": None}}


def dump(database):
    """All that is stored, but for what is derived."""
    with closing(sqlite3.connect(database)) as connection:
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        kept = set(tables) - {"revisions", "analyses"}
        return {table: sorted(connection.execute(f"SELECT * FROM {table}"), key=repr) for table in kept}


def conversations(database, run):
    with Store.read(database) as store:
        calls = sorted(store.calls.select(run), key=lambda call: (call.trace.cell_id, call.started_at))
        return [store.calls.capture(call.id) for call in calls]
