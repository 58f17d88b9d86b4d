import csv
import io
import sqlite3
from typing import get_args

import pytest
from fastapi.testclient import TestClient

from benchmarks.simulation import plan, play
from harness_evaluator.config import TaskTrack
from harness_evaluator.dashboard import create_app
from harness_evaluator.dashboard.selection import Links, Sort
from harness_evaluator.errors import InputError
from harness_evaluator.records import Cell
from harness_evaluator.store import Store
from harness_evaluator.store.lock import Holder, holding
from harness_evaluator.store.totals import tally
from tests.reporting.runs import patchy


def results(client, run="varied", **parameters):
    return client.get(f"/api/run/{run}", params={"per_page": 500} | parameters).json()["results"]


def test_runs_add_up_their_cells_and_say_when_the_cost_is_partial(client):
    runs = {run["run_name"]: run for run in client.get("/api/runs").json()["runs"]}
    rows = results(client)
    graded = [row["success"] for row in rows if row["status"] == "completed"]
    assert runs["varied"]["total_cells"] == 60 and not runs["varied"]["cost_partial"]
    assert [runs["varied"][key] for key in ("passed", "failed")] == [
        sum(row["exit_class"] == end for row in rows) for end in ("pass", "fail")
    ]
    assert runs["varied"]["total_cost"] == pytest.approx(sum(row["total_cost"] for row in rows))
    assert runs["varied"]["avg_success"] == pytest.approx(sum(graded) / len(graded))
    assert (runs["patchy"]["failed"], runs["patchy"]["killed"], runs["patchy"]["cost_partial"]) == (0, 1, True)


def test_status_and_errors(client, database):
    state = {"completed": 6, "failed": 1, "pending": 1, "running": 1, "skipped": 1}
    with holding(database, "patchy", Holder.RUN):
        assert client.get("/api/run/patchy/status").json()["state"] == state
    assert client.get("/api/run/patchy/errors").json()["failed_cells"] == [
        {"cell_id": "cedar__model-a__one__r0", "status": "failed", "error": "The provider rejected the key."},
        {"cell_id": "cedar__model-a__two__r0", "status": "skipped", "error": "It speaks no API of the endpoint."},
    ]


def test_filters_combine_and_blank_ones_match_everything(client):
    everything = results(client, model="", harness=" ", track="", min_success="", sort="", order="", page="")
    assert len(everything) == 60
    chosen = results(client, model="org/model:b", harness="fir", track="swe", min_success=0.5)
    expected = [r for r in everything if (r["model"], r["harness"]) == ("org/model:b", "fir") and r["success"] >= 0.5]
    assert chosen == expected != []
    assert results(client, harness="' OR 1=1 --") == []


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_sorted_pages_hold_each_cell_once_with_the_unknown_last(client, order):
    for column in get_args(Sort):
        pages = [results(client, "patchy", sort=column, order=order, per_page=4, page=page) for page in (1, 2, 3)]
        rows = [row for page in pages for row in page]
        for row in rows:
            counts = [row[f"{kind}_tokens"] for kind in ("input", "output", "cache_read", "cache_write")]
            row["total_tokens"] = None if None in counts else sum(counts)
        known = sorted((row[column] for row in rows if row[column] is not None), reverse=order == "desc")
        assert len({row["cell_id"] for row in rows}) == len(rows) == 10
        assert [row[column] for row in rows] == known + [None] * (10 - len(known)), column


def test_a_page_past_the_end_is_the_last(client):
    answer = client.get(f"/api/run/varied?page={10**30}").json()
    assert len(answer.pop("results")) == 10
    assert answer == {"run_name": "varied", "page": 2, "per_page": 50, "total": 60, "total_pages": 2, "count": 10}


def test_exports_ignore_paging_and_have_the_harness_s_output(client):
    query = "?harness=elm&sort=total_cost&order=desc&per_page=2"
    document = client.get(f"/run/varied/export/json{query}").json()
    assert document["count"] == 12
    assert document["results"] == results(client, harness="elm", sort="total_cost", order="desc")
    header, *lines = csv.reader(io.StringIO(client.get(f"/run/varied/export/csv{query}").text))
    assert header[23:28] == ["harness_metadata", "harness_stdout", "harness_stderr", "timestamp", "retry_count"]
    assert [line[0] for line in lines] == [row["cell_id"] for row in document["results"]]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/run/vareid/leaderboard", 404, "Did you mean 'varied'?"),
        ("/run/vareid/export/csv", 404, "no run"),
        ("/run/varied/none", 404, "no such page"),
        ("/run/varied/cell/none", 404, "no cell"),
        ("/run/varied/diff/none", 404, "no cell"),
        ("/run/varied/compare?a=&b=", 404, "no cell"),
        ("/call/none", 404, "Nothing was kept"),
        ("/run/varied/export/xml", 400, "csv or json"),
        ("/run/varied/compare", 422, "a: Field required"),
        ("/api/run/varied?min_success=nan", 422, "min_success"),
        ("/api/run/varied?min_success=80", 422, "min_success"),
        ("/api/run/varied?per_page=501", 422, "per_page"),
        ("/run/varied?page=0", 422, "page"),
        ("/run/varied?sort=diff;--", 422, "'total_cost'"),
    ],
)
def test_an_error_names_its_cause(client, path, status, words):
    response = client.get(path)
    assert response.status_code == status and words in response.json()["detail"]


def test_every_cell_has_a_page_whatever_its_state(client):
    links = Links("patchy")
    for row in results(client, "patchy"):
        for path in (links.cell(row["cell_id"]), links.compare(row["cell_id"], "elm__model-a__one__r0")):
            text = client.get(path).raise_for_status().text
            assert "$0.00<" not in text and ">None<" not in text


def test_it_follows_the_database_and_writes_nothing_but_analyses(tmp_path):
    path = tmp_path / "results.db"
    cells = patchy(path)

    def contents():
        with Store.read(path) as store:
            return [line for line in store.connection.iterdump() if not line.startswith('INSERT INTO "analyses"')]

    before = contents()
    client = TestClient(create_app(path))

    def passes_or_fails():
        entries = client.get("/api/run/patchy/leaderboard").json()["leaderboards"]["model-a"]
        return sum(entry["results"] for entry in entries)

    assert passes_or_fails() == 6
    assert {client.request(method, "/api/runs").status_code for method in ("POST", "PUT", "DELETE")} == {405}
    assert contents() == before
    with Store.read(path) as store, pytest.raises(sqlite3.OperationalError, match="readonly"):
        store.connection.execute("DELETE FROM cells")
    with Store.open(path) as store:
        play(plan(store, "patchy", list(cells.values())), cells["alder", "two"])
    assert passes_or_fails() == 7
    path.unlink()
    assert client.get("/api/runs").status_code == 503 and not path.exists()
    with pytest.raises(InputError, match="no such database"):
        create_app(path)
    patchy(path)
    assert passes_or_fails() == 6


def test_spend_counts_the_calls_of_a_cell_under_way_once(tmp_path):
    cell = Cell("run", "elm", "model-a", "one", TaskTrack.SWE, 0)
    with Store.open(tmp_path / "results.db", create=True) as store:
        journal = plan(store, "run", [cell])
        assert (tally(store, "run").total_cost, tally(store, "run").avg_success) == (None, None)
        play(journal, cell)
        journal.begin(cell)
        assert tally(store, "run").spend_usd == pytest.approx(store.calls.spend("run")) != 0
