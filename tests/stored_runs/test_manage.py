"""`runs delete` and `runs rename`."""

import json
import subprocess

import pytest
from fastapi.testclient import TestClient

from benchmarks.simulation import simulate
from harness_evaluator.dashboard import create_app
from harness_evaluator.errors import StoreError
from harness_evaluator.store import Store, upkeep
from harness_evaluator.store.lock import holding
from harness_evaluator.stored_runs import manage
from tests.stored_runs.support import conversations, dump, export, report
from tests.support import IN_SHELL, PROGRAM, Stored, cli, run_file, tiny_task


@pytest.fixture
def database(tmp_path):
    simulate(tmp_path / "results.db", "kept", ("one",), 1, turns=2)
    simulate(tmp_path / "results.db", "doomed", ("one", "two", "three"), 1, ("model-b",), turns=3)
    for run in ("kept", "doomed"):
        (tmp_path / f"results_runs/{run}/cell").mkdir(parents=True)
    return tmp_path / "results.db"


def names(database):
    return sorted(run["run_name"] for run in json.loads(cli("runs", "list", "--db", database, "--json").stdout))


def test_deleting_frees_the_space_and_leaves_the_other_run_whole(database, tmp_path):
    kept, before, size = dump(export(database, "kept")), report(database, "kept"), database.stat().st_size
    deleted = json.loads(cli("runs", "delete", "doomed", "--yes", "--db", database, "--json").stdout)
    assert dump(database) == kept
    assert report(database, "kept") == before
    assert deleted["freed_bytes"] == size - database.stat().st_size > size / 4
    assert b"doomed" not in database.read_bytes()
    assert [folder.name for folder in (tmp_path / "results_runs").iterdir()] == ["kept"]


def test_deleting_from_a_copy_leaves_the_originals_folders(database, tmp_path):
    with Store.open(export(database, "doomed").rename(tmp_path / "results.old")) as copy:
        assert manage.delete(copy, "doomed").folder is None
    assert (tmp_path / "results_runs/doomed/cell").is_dir()


@pytest.mark.parametrize(("answer", "code", "left"), [("y\n", 0, 1), ("\n", 1, 2), ("", 2, 2)])
def test_deleting_asks_first(database, answer, code, left):
    command = [*PROGRAM, "runs", "delete", "doomed", "--db", database]
    done = subprocess.run(command, input=answer, capture_output=True, text=True)
    assert (done.returncode, len(dump(database)["runs"])) == (code, left)
    assert "has 15 results, and spent $" in done.stderr
    assert ("add --yes" in done.stderr) == (not answer)


def test_a_run_that_is_under_way_is_not_changed(database):
    file, before = export(database, "doomed"), dump(database)
    with holding(database, "doomed"):
        for command in (("delete", "doomed", "--yes"), ("rename", "doomed", "new"), ("import", file)):
            done = cli("runs", *command, "--db", database)
            assert (done.returncode, "running in another process" in done.stderr) == (2, True)
    assert dump(database) == before


def test_a_long_change_gives_way_to_another_run(database, monkeypatch):
    before = dump(database)
    monkeypatch.setattr(upkeep, "MOST_SECONDS_BESIDE_A_RUN", 0)
    with Store.open(database) as store:
        with holding(database, "kept"), pytest.raises(StoreError, match="would hold up 'kept', which is running"):
            manage.delete(store, "doomed")
        assert dump(database) == before
        assert manage.delete(store, "doomed").freed_bytes


def test_renaming_changes_the_name_alone(database, tmp_path):
    before, said = json.dumps(report(database, "doomed")), conversations(database, "doomed")
    assert cli("runs", "rename", "doomed", "spared", "--db", database).returncode == 0
    assert json.dumps(report(database, "spared")) == before.replace("doomed", "spared")
    assert conversations(database, "spared") == said
    assert names(database) == ["kept", "spared"]
    assert (tmp_path / "results_runs/spared/cell").is_dir()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("doomed", "kept", "already"), ("doomed", "../x", "not a valid name"), ("domed", "x", "Did you mean 'doomed'")],
)
def test_a_bad_name_is_refused(database, old, new, said):
    before = dump(database)
    done = cli("runs", "rename", old, new, "--db", database)
    assert (done.returncode, said in done.stderr, dump(database) == before) == (2, True, True)


def test_a_dashboard_does_not_mix_up_two_runs_that_had_one_name(database):
    client = TestClient(create_app(database))
    assert list(client.get("/api/run/doomed/leaderboard").json()["leaderboards"]) == ["model-b"]
    with Store.open(database) as store:
        manage.delete(store, "doomed")
        manage.rename(store, "kept", "doomed")
    assert list(client.get("/api/run/doomed/leaderboard").json()["leaderboards"]) == ["model-a"]


def test_a_renamed_run_resumes(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    assert cli("run", run_file(tmp_path, name="first")).returncode == 0
    cli("runs", "rename", "first", "test", "--db", tmp_path / "results.db")
    (before,) = Stored(tmp_path).rows
    assert cli("run", run_file(tmp_path, repeats=2)).returncode == 0
    assert [row == before for row in Stored(tmp_path).rows] == [True, False]
    assert Stored(tmp_path).attempt(repeat=0).cell.run_name == "test"
