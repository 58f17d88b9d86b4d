"""A run that is exported, and imported where there is none of its name."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.simulation import plan, simulate
from harness_evaluator.agent.prompting import CRASHED, DID_NOT_START
from harness_evaluator.config import TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.records import Attempt, Cell, ExitClass, Phase, StopReason, Verdict
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.run_state import ANY_RUN_FILE, run_state
from harness_evaluator.store.run_tables import CELL_TABLES, RUN_TABLES, columns_of
from harness_evaluator.stored_runs import manage
from harness_evaluator.stored_runs.export import NO_EVIDENCE, NO_OUTPUT, export_run
from harness_evaluator.stored_runs.importing import import_run
from tests.reporting.runs import flawed, patchy, stopped
from tests.stored_runs.support import conversations, dump, export, report, send
from tests.support import cli

FORMAT_1 = Path(__file__).parents[1] / "orchestrator/format_1_run/results.db"
SAID = "All tests pass now, by the zeppelin."


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "results.db"
    for make in (flawed, patchy, stopped):
        make(path)
    simulate(path, "talks", ("one", "two"), 1, says=SAID, turns=3)
    return path


@pytest.fixture
def database(original, tmp_path):
    return Path(shutil.copy(original, tmp_path))


def test_every_table_is_known(database):
    with Store.read(database) as store:
        tables = {name: columns_of(store.connection, name) for name in dump(database)}
    assert {*tables, "analyses"} == {"runs", "captures", *CELL_TABLES, *RUN_TABLES}
    assert {name for name in tables if "cell_id" in tables[name]} | {"analyses"} == set(CELL_TABLES)


@pytest.mark.parametrize("run", ["talks", "flawed", "patchy", "stopped"])
def test_the_report_is_the_same_elsewhere(database, tmp_path, run):
    send(database, run, tmp_path / "elsewhere/other.db")
    assert report(tmp_path / "elsewhere/other.db", run) == report(database, run)
    assert conversations(tmp_path / "elsewhere/other.db", run) == conversations(database, run)


def test_an_export_is_one_private_file_with_one_run(database, tmp_path):
    (tmp_path / "out").mkdir()
    done = cli("runs", "export", "talks", "--db", database, cwd=tmp_path / "out")
    (file,) = (tmp_path / "out").iterdir()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("talks.db", 0o600)
    assert "with 10 results of run 'talks'" in done.stdout
    assert not any(name in file.read_bytes() for name in (b"flawed", b"patchy"))
    assert [run["run_name"] for run in json.loads(cli("runs", "list", "--db", file, "--json").stdout)] == ["talks"]


def test_without_conversations_the_figures_stay_and_the_words_go(database, tmp_path):
    other = tmp_path / "other.db"
    file = export(database, "talks", conversations=False)
    import_run(file, other)
    here, there = report(database, "talks"), report(other, "talks")
    assert "zeppelin" in json.dumps(here)
    assert "zeppelin" not in json.dumps(there)
    assert b"zeppelin" not in file.read_bytes()
    assert not dump(other)["captures"]
    with Store.read(other) as store:
        assert "zeppelin" not in repr([store.attempts("talks", row.cell_id) for row in store.rows("talks")])
    for row in (*here["json"]["results"], *there["json"]["results"]):
        details = row.pop("finding_details"), row.pop("harness_stdout")
    assert (there["json"], there["md"]) == (here["json"], here["md"])
    assert details[1] == ""
    assert NO_EVIDENCE in there["csv"]


def test_conversations_can_follow_later(database, tmp_path):
    other = tmp_path / "other.db"
    send(database, "talks", other, conversations=False)
    assert send(database, "talks", other).results_added == 0
    send(database, "talks", other, conversations=False)
    assert dump(other) == dump(export(database, "talks"))
    assert report(other, "talks") == report(database, "talks")


def test_a_copy_lives_beside_its_original(database):
    before = report(database, "flawed")
    send(database, "flawed", database, new_name="copy")
    once = dump(database)
    assert send(database, "flawed", database, new_name="copy").results_added == 0
    assert dump(database) == once
    assert report(database, "flawed") == before
    expected = conversations(database, "flawed")
    with Store.open(database) as store:
        manage.delete(store, "flawed")
        calls = {call.id for call in store.calls.select("copy")}
    assert conversations(database, "copy") == expected
    found = [each for row in report(database, "copy")["json"]["results"] for each in json.loads(row["finding_details"])]
    assert found
    assert {each["call_id"] for each in found} <= calls


def test_a_database_of_the_first_release_is_imported_and_left_as_it_is(tmp_path):
    old = Path(shutil.copy(FORMAT_1, tmp_path / "old.db"))
    with pytest.raises(InputError, match="holds several runs: final-state, tracks"):
        import_run(old, tmp_path / "new.db")
    assert import_run(old, tmp_path / "new.db", run="tracks").results == 8
    assert old.read_bytes() == FORMAT_1.read_bytes()
    assert report(tmp_path / "new.db", "tracks") == report(old, "tracks")


def test_only_an_earlier_export_is_overwritten(database, tmp_path):
    earlier, notes = export(database, "talks"), tmp_path / "notes.txt"
    notes.write_text("mine")
    assert export(database, "talks", conversations=False) == earlier
    with closing(sqlite3.connect(earlier)) as connection, connection:
        connection.execute("UPDATE attempts SET number = 2")  # as when the run went on in that file
    for path in (earlier, notes, database, export(database, "patchy")):
        before = path.read_bytes()
        with Store.read(database) as store, pytest.raises(InputError, match="is not an earlier export"):
            export_run(store, "talks", path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda content: b"", "is not an exported run"),
        (lambda content: b"name: run\n" * 50, "is not an exported run"),
        (lambda content: content[: len(content) // 2], "is damaged"),
        (lambda content: content[:-20_000] + b"\xff" * 20_000, "is damaged"),
        ("PRAGMA user_version = 99", "has format 99"),
        ("UPDATE runs SET name = '../talks'", "not a valid name"),
        ("UPDATE runs SET config = '{}'", "is damaged"),
        ("UPDATE runs SET updated_at = 'today'", "is damaged"),
        ("UPDATE cells SET cell_id = '../' || cell_id", "is not the id of its cell"),
        ("UPDATE cells SET spend_usd = 'much'", "a value of the wrong type"),
        ("UPDATE cells SET status = 'odd'", "is damaged"),
        ("UPDATE attempts SET record = x'00'", "is damaged"),
        ("DROP TABLE calls; CREATE VIEW calls AS SELECT 1", "is damaged"),
        ("DELETE FROM runs", "holds no run"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_leaves_nothing(database, tmp_path, change, said):
    file = export(database, "talks")
    if callable(change):
        file.write_bytes(change(file.read_bytes()))
    else:
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(change)
    with pytest.raises(InputError, match=said) as refusal:
        import_run(file, tmp_path / "new/other.db")
    assert str(refusal.value).startswith(f"{file}: ")
    assert not [*(tmp_path / "new").iterdir()]


@pytest.mark.parametrize(
    ("command", "offered"),
    [
        ("harness-evaluator run 'my run.yaml'", True),
        ("harness-evaluator run x; rm y", False),
        ("rm y", False),
        ("harness-evaluator demo", True),
    ],
)
def test_only_a_plain_run_is_offered_for_resuming(database, tmp_path, command, offered):
    with Store.open(database) as store:
        Journal(store, "patchy").launch(command, pilot=False)
    send(database, "patchy", tmp_path / "other.db")
    with Store.read(tmp_path / "other.db") as store:
        assert run_state(store, store.run("patchy")).command == (command if offered else ANY_RUN_FILE)


def test_an_export_is_not_overwritten_if_only_it_has_the_conversations(database, tmp_path):
    send(database, "talks", tmp_path / "light.db", conversations=False)
    with Store.read(tmp_path / "light.db") as store, pytest.raises(InputError, match="is not an earlier export"):
        export_run(store, "talks", export(database, "talks"))


@pytest.mark.parametrize("opening", [CRASHED, DID_NOT_START])
def test_what_a_crashed_harness_printed_goes_with_the_conversation_and_comes_back(tmp_path, opening):
    database, other = tmp_path / "results.db", tmp_path / "other.db"
    cell, said = Cell("test", "elm", "model-a", "one", TaskTrack.SWE, 0), f"{opening}ZEPPELIN \udcff"
    phases = (Phase("work", "model-a", StopReason.CRASHED, 1.0, message=said, prompt="Fix it."),)
    verdict = Verdict(False, 0.0, "no_change", "No file was changed.")
    with Store.open(database, create=True) as store:
        plan(store, "test", [cell]).record(
            Attempt(cell, 1, StopReason.CRASHED, ExitClass.FAIL, said, verdict, phases=phases)
        )
    send(database, "test", other, conversations=False)
    with Store.read(other) as store:
        (row,) = store.rows("test")
        assert "ZEPPELIN" not in repr((row, store.attempts("test", row.cell_id)))
    assert row.error_message == f"{opening}{NO_OUTPUT} No file was changed."
    send(database, "test", other)
    send(database, "test", other, conversations=False)
    assert dump(other) == dump(export(database, "test"))
