"""The decision, task titles and plain words, in every medium."""

import json
import re
from dataclasses import replace
from html import unescape

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from benchmarks.simulation import plan
from harness_evaluator.cli import output
from harness_evaluator.cli.app import app
from harness_evaluator.config import TaskTrack
from harness_evaluator.dashboard import create_app
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.records import Cell, Status
from harness_evaluator.reporting import decisions, terms
from harness_evaluator.reporting.rendering import markdown_table
from harness_evaluator.reporting.report import write_report
from harness_evaluator.stats import decide
from harness_evaluator.store import Store
from tests.reporting.runs import LABEL, record_result, stopped
from tests.reporting.test_report import Rendered
from tests.stats.simulation import grid

HEADLINE = "Use elm with model-a."
CANNOT_RUN = f"fir with {LABEL} cannot run: it speaks no API of the endpoint."


def visible(html):
    """What a reader sees, which leaves out tooltips."""
    body = re.sub(r"<(style|script|title)>.*?</\1>", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.fixture(scope="module")
def client(database):
    return TestClient(create_app(database))


@pytest.fixture(scope="module")
def terminal(database):
    def terminal(*words):
        done = CliRunner().invoke(app, [*words, "--db", str(database)], catch_exceptions=False)
        assert done.exit_code == 0
        return done.stdout

    return terminal


@pytest.fixture(scope="module")
def files(database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decided")
    with Store.read(database) as store:
        paths = {run: write_report(store, run, folder) for run in ("stopped", "varied", "patchy")}
    return {run: {kind: path.read_text() for kind, path in kinds.items()} for run, kinds in paths.items()}


@pytest.fixture(scope="module")
def media(files, client, terminal):
    return {
        run: {
            "html": visible(files[run]["html"]),
            "markdown": Rendered(files[run]["md"]).text,
            "dashboard": visible(client.get(f"/run/{run}?per_page=500").text),
            "results": terminal("results", run),
            "stats": terminal("stats", run),
        }
        for run in files
    }


def test_the_decision_leads_in_every_medium(media, files):
    (decision,) = json.loads(files["stopped"]["json"])["decisions"]
    for medium, text in media["stopped"].items():
        assert text.index(HEADLINE) < text.index("beaten after") < text.index("model-a · swe"), medium
        assert all(sentence in text for sentence in decision["reasons"] + decision["caveats"]), medium


def test_programs_get_one_decision_from_the_report_the_command_and_the_api(files, client, terminal):
    (decision,) = decided = json.loads(files["stopped"]["json"])["decisions"]
    assert (decision["track"], decision["settled"]) == ("swe", True)
    assert decision["contenders"] == [decision["choice"]] == [{"harness": "elm", "model": "model-a", "reviewer": None}]
    assert json.loads(terminal("stats", "stopped", "--json"))["decisions"] == decided
    assert client.get("/api/run/stopped/decisions").json()["decisions"] == decided
    assert "elm with model-a settled" in visible(client.get("/").text)


def test_the_table_says_what_is_known_of_each_cost(files):
    def table(run):
        header, *rows = Rendered(files[run]["md"]).rows[:6]
        return {row[0].split()[0]: dict(zip(header, row, strict=True)) for row in rows if " with " in row[0]}

    arms = table("stopped")
    assert (arms["elm"]["Standing"], arms["elm"]["Cost a task"], arms["elm"]["Gap"]) == ("choice", "$0.250", "")
    assert arms["birch"]["Cost a task"] == "$0.500 (2.0× the choice's on shared tasks)"
    assert arms["birch"]["Gap"].startswith("-100 pts") and "shared tasks: 20" in arms["birch"]["Gap"]
    assert arms["cedar"]["Cost a task"] == "unknown"
    assert table("patchy")["alder"]["Standing"] == "no result yet"


@pytest.mark.parametrize(
    ("fields", "cost"),
    [({"cost_mode": "subscription"}, "$2.00 (subscription)"), ({"usage_partial": True}, "at least $2.00")],
)
def test_a_cost_that_is_not_the_bill_says_so(fields, cost):
    rows = grid({"a": [1] * 20, "b": [0] * 20}, repeats=1, total_cost=2.0)
    rows[0] = replace(rows[0], **fields)
    header, choice, _ = Rendered(markdown_table(decisions.arms(decide(rows)))).rows
    assert choice[header.index("Cost a task")] == cost


def test_the_chart_rings_the_choice_and_hollows_only_what_stopped_early(files):
    chart = re.search(r'<svg class="chart".*?</svg>', files["stopped"]["html"], re.DOTALL)[0]
    marks = re.findall(r'<use [^>]*style="fill: ([^;]*);[^"]*stroke: var\(--(\w+)\)', chart)
    birch, cedar, elm = "c0", "c1", "c2"
    assert {("var(--card)", birch), ("var(--c1)", cedar), ("var(--c2)", elm)} <= set(marks)
    assert chart.count("stroke: var(--ink)") > 0


def test_a_pair_that_cannot_run_is_named_once_and_counted_nowhere(media, files, client):
    for medium, text in media["stopped"].items():
        shown = text.partition("Run file")[0].partition("name: stopped")[0].replace(CANNOT_RUN, "")
        assert text.count(CANNOT_RUN) == 1 and not re.search(r"\bfir\b|skipped", shown), medium
    assert "cedar with model-a cannot run 1 of the 2 tasks" in media["patchy"]["html"]
    assert (
        files["stopped"]["csv"].count('"skipped"') == client.get("/api/run/stopped?harness=fir").json()["total"] == 60
    )


def test_a_run_that_stopped_early_is_complete_and_a_saving(media, files, client, database, terminal):
    pages = media["stopped"]
    for medium in ("html", "dashboard"):
        assert "Attempts planned 180 Passed 30 Failed 50 No result 0 Not needed 100 56% saved" in pages[medium]
    assert "0 had no result. Stopping early saved 100 (56%)" in pages["markdown"]
    assert "Not listed: 100 attempts" in pages["results"]
    assert "80 cells." in pages["html"] and "of 80 cells" in pages["dashboard"]
    assert 'id="live"' not in client.get("/run/stopped").text
    assert "of 100 cells" in client.get("/run/stopped?status=not_needed").text
    assert client.get("/api/run/stopped/status").json()["state"] == {"completed": 80, "not_needed": 100, "skipped": 60}
    with Store.read(database) as store:
        cell = store.with_status("stopped", Status.NOT_NEEDED)[0].cell_id
    page = client.get(Links("stopped").cell(cell)).text
    assert "This was not run" in page and 'id="live"' not in page and "graded" not in visible(page)
    assert "This was not run" in terminal("show", "stopped", cell)


def test_models_with_one_harness_each_share_a_grid_and_a_chart(files):
    rows = Rendered(files["stopped"]["md"]).rows
    (at,) = (number for number, row in enumerate(rows) if row[0] == "Task")
    assert rows[at][1:] == [f"birch with {LABEL}", "elm with model-a", "cedar with model-c"]
    squares = [row[1:] for row in rows if row[0].startswith("task-")]
    assert (squares.count(["0/1", "1/1", "0/1"]), squares.count(["not needed", "1/1", "0/1"])) == (20, 10)
    assert len(squares) == 30 and files["stopped"]["html"].count('<svg class="chart"') == 1


def test_titles_stand_beside_ids(media, files, client, terminal, monkeypatch):
    document = json.loads(files["stopped"]["json"])
    row = next(row for row in document["results"] if row["status"] == "completed")
    task, title = row["task_id"], f"Mend the {row['task_id']} <b>refund</b>"
    assert document["task_titles"][task] == title
    texts = [media["stopped"][medium] for medium in ("html", "markdown", "dashboard", "results")]
    texts += [visible(client.get(path).text) for path in ("/run/stopped/tasks", Links("stopped").cell(row["cell_id"]))]
    texts += [terminal("show", "stopped", row["cell_id"])]
    monkeypatch.setattr(output.console(stderr=False), "width", 80)
    for text in (*texts, terminal("results", "stopped")):
        assert re.search(rf"{task}\W+(fail\W+)?{title}", text)


def test_the_set_up_gives_the_id_behind_a_label(files):
    models = [row[3] for row in Rendered(files["stopped"]["md"]).rows[-3:]]
    assert models == [f"{LABEL} (id: model-b-2026)", "model-c", "model-a"]


@pytest.mark.parametrize("run", ["stopped", "varied", "patchy"])
def test_no_word_of_the_trade_comes_before_its_explanation(run, media, client, terminal, files):
    first, *_, last = (row["cell_id"] for row in json.loads(files[run]["json"])["results"])
    links = Links(run)
    tabs = [f"{links.run}/{tab}" for tab in ("tasks", "anatomy", "failures", "reproduce")]
    texts = media[run] | {"show": terminal("show", run, first), "compare": terminal("compare", run)}
    texts |= {
        path: visible(client.get(path).text) for path in ("/", *tabs, links.cell(first), links.compare(first, last))
    }
    explanations = {r"\bcells?\b": terms.CELL, r"\bcold\b": terms.COLD, r"pass[@^]k": terms.PASS_K, r"\barms?\b": "\0"}
    for medium, text in texts.items():
        for word, explanation in explanations.items():
            early = re.search(rf".{{0,60}}{word}.{{0,60}}", text.partition(explanation)[0], re.IGNORECASE)
            assert not early, f"{medium}: {early[0]}"


def test_a_filter_never_changes_the_decision(client):
    for query in ("model=model-c", "harness=birch", "track=swe&exit_class=fail"):
        text = visible(client.get(f"/run/stopped?{query}").text)
        assert HEADLINE in text and "whatever the filters" in text


def test_the_dashboard_follows_a_new_margin(tmp_path):
    stopped(path := tmp_path / "results.db")
    client = TestClient(create_app(path))
    assert client.get("/api/run/stopped/decisions").json()["decisions"][0]["margin"] == 0.1
    with Store.open(path) as store, store.connection as db:
        db.execute("UPDATE runs SET config = json_set(config, '$.margin', 0.2), updated_at = '2100-01-01'")
    assert client.get("/api/run/stopped/decisions").json()["decisions"][0]["margin"] == 0.2


def test_each_track_has_its_decision_and_a_lone_arm_no_table(tmp_path):
    cells = [Cell("lone", "elm", "model-a", track, track, 0) for track in (TaskTrack.OPEN_ENDED, TaskTrack.SWE)]
    with Store.open(tmp_path / "results.db", create=True) as store:
        journal = plan(store, "lone", cells)
        for cell in cells:
            record_result(journal, cell, True, 0.25)
        paths = write_report(store, "lone", tmp_path)
    assert [each["track"] for each in json.loads(paths["json"].read_text())["decisions"]] == ["open_ended", "swe"]
    html = paths["html"].read_text()
    assert (
        visible(html).count("The only option is elm with model-a") == 2
        and "Standing" not in html
        and '<svg class="chart"' not in html
    )
