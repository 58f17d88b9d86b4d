import csv
import json
import re
from asyncio import to_thread
from html.parser import HTMLParser

import pytest
import yaml
from markdown_it import MarkdownIt

from benchmarks.simulation import plan
from harness_evaluator.config import RunConfig, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.records import Cell
from harness_evaluator.reporting import exports, report
from harness_evaluator.reporting.report import write_report
from harness_evaluator.store import Store
from tests.agents import ASK
from tests.reporting.runs import ESCAPE, FORMULA, HOSTILE, HOSTILE_DIFF, HOSTILE_TASK, SCRIPT, WRITTEN_ESCAPE
from tests.support import FIX, cli, command, run

KNOWN_COLUMNS = (
    "cell_id,run_name,harness,model,task_id,track,repeat,exit_class,success,error_class,error_message,input_tokens,"
    "output_tokens,cache_read_tokens,cache_write_tokens,reasoning_tokens,total_cost,latency_ms,"
    "time_to_first_attempt_ms,num_api_calls,num_tool_calls,diff,test_output,harness_metadata,timestamp,retry_count,"
)
SECTIONS = [
    "Decision",
    "Verdict",
    "Leaderboards",
    "Tasks",
    "Anatomy",
    "Findings",
    "Failures",
    "Reconciliation",
    "Reproduce",
]


class Rendered(HTMLParser):
    """Markdown as a forge shows it."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text, self.rows, self.in_cell = set(), "", [], False
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self.in_cell:
            self.rows[-1][-1] += data


@pytest.fixture(scope="module")
def reports(database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    with Store.read(database) as store:
        paths = {name: write_report(store, name, folder) for name in ("varied", "hostile", "patchy")}
    return {name: {kind: path.read_bytes().decode() for kind, path in files.items()} for name, files in paths.items()}


def read_csv(text):
    return list(csv.DictReader(text.splitlines(keepends=True), strict=True))


async def test_the_command_reports_a_real_run(tmp_path):
    harnesses = [command("fixer", f"{ASK} && {FIX}"), command("idler", ASK)]
    stored = await run(tmp_path, harnesses=harnesses)
    with stored.open() as store:
        path, config = store.path, store.run("test").config
    done = await to_thread(cli, "report", "test", "--db", path, "--json", cwd=tmp_path)

    paths = json.loads(done.stdout)
    assert paths == {kind: f"reports/test_report.{kind}" for kind in ("html", "md", "json", "csv")}
    fixer, idler = read_csv((tmp_path / paths["csv"]).read_text())
    assert (fixer["exit_class"], idler["exit_class"], idler["error_class"]) == ("pass", "fail", "no_change")
    assert fixer["diff"].startswith("diff --git") and float(fixer["total_cost"]) == stored.row("fixer").total_cost > 0
    markdown = (tmp_path / paths["md"]).read_text()
    assert "The model was scripted" in markdown and "scripted model" in (tmp_path / paths["html"]).read_text()
    run_file = yaml.safe_load(re.search(r"```yaml\n(.*)```", markdown, re.DOTALL)[1])
    assert RunConfig.model_validate(run_file).model_dump(mode="json") == config | {"tasks": ["tiny"]}


def test_the_command_lists_runs_and_explains_a_wrong_name(database, tmp_path):
    assert "varied" in cli("report", "--db", database, cwd=tmp_path).stdout
    wrong = cli("report", "vareid", "--db", database, cwd=tmp_path)
    assert wrong.returncode == 2 and "Did you mean 'varied'?" in wrong.stderr
    assert not list(tmp_path.iterdir())


def test_csv_and_json_hold_the_same_rows_under_the_known_columns(reports):
    files = reports["varied"]
    assert files["csv"].startswith(KNOWN_COLUMNS)
    document, lines = json.loads(files["json"]), read_csv(files["csv"])
    assert document["total_cells"] == len(document["results"]) == len(lines) == 60
    for row, line in zip(document["results"], lines, strict=True):
        assert row.keys() - line.keys() == {"harness_stdout", "harness_stderr"}
        assert line == {column: "" if row[column] is None else str(row[column]) for column in line}
    metadata = json.loads(document["results"][0]["harness_metadata"])
    assert metadata["phases"][0]["name"] == "work" and metadata["observability_tier"] == "partial"


def test_json_leaderboards_go_by_model_and_keep_their_display_strings(reports):
    document = json.loads(reports["varied"]["json"])
    assert list(document["leaderboards"]) == ["model-a", "org/model:b"]
    for model, entries in document["leaderboards"].items():
        assert [entry["pass_rate"] for entry in entries] == sorted((e["pass_rate"] for e in entries), reverse=True)
        for entry in entries:
            rows = [row for row in document["results"] if (row["model"], row["harness"]) == (model, entry["harness"])]
            if all(row["status"] == "completed" for row in rows):
                success = sum(row["success"] for row in rows) / 6
                assert entry["success_pct"] == f"{success * 100:.1f}"
                assert entry["success_class"] == ("pass" if success >= 0.8 else "partial" if success >= 0.5 else "fail")
                assert entry["avg_cost"] == f"{sum(row['total_cost'] for row in rows) / 6:.6f}"


def test_the_decision_comes_first_and_the_grid_counts_the_cells(reports):
    files = reports["varied"]
    assert re.findall(r"^## (.*)", files["md"], re.MULTILINE) == SECTIONS
    assert re.findall(r"<h2[^>]*>(\w+)", files["html"]) == [*SECTIONS, "Every"]
    document, rows = json.loads(files["json"]), Rendered(files["md"]).rows
    assert all(sentence in Rendered(files["md"]).text for board in document["boards"] for sentence in board["verdict"])
    at = next(number for number, row in enumerate(rows) if row[0] == "Task")
    for task, *squares in rows[at + 1 : at + 4]:
        for harness, square in zip(rows[at][1:], squares, strict=True):
            key = ("model-a", harness, task)
            ends = [r["exit_class"] for r in document["results"] if (r["model"], r["harness"], r["task_id"]) == key]
            assert square == f"{ends.count('pass')}/{ends.count('pass') + ends.count('fail')}"


def test_unknown_is_never_zero(reports):
    files = reports["patchy"]
    lines = {line["cell_id"]: line for line in read_csv(files["csv"])}
    unpriced, unmetered, pending = (lines[f"{name}__model-a__two__r0"] for name in ("elm", "fir", "alder"))
    assert unpriced["total_cost"] == "" and int(unpriced["output_tokens"]) > 0
    for column in ("input_tokens", "total_cost", "num_api_calls", "num_tool_calls"):
        assert unmetered[column] == pending[column] == ""
    assert pending["success"] == ""
    entries = {entry["harness"]: entry for entry in json.loads(files["json"])["leaderboards"]["model-a"]}
    assert entries["elm"]["avg_cost"] is entries["fir"]["avg_tokens"] is entries["alder"]["success_pct"] is None
    assert entries["fir"]["avg_api_calls"] is None
    rows = Rendered(files["md"]).rows
    at = next(number for number, row in enumerate(rows) if row[0] == "Harness")
    header, *board = rows[at : at + 6]
    costs = {row[0]: row[header.index("Cost")] for row in board}
    assert costs.pop("birch").startswith("≥$") and set(costs.values()) == {"–"}
    without_axes = re.sub(r"<svg.*?</svg>", "", files["html"], flags=re.DOTALL)
    assert not re.search(r"\$0\.00?<|>None<|>nan", without_axes)


def test_hostile_text_stays_text_in_every_format(reports):
    files = reports["hostile"]
    for text in files.values():
        assert not set(text) & set("\x1b\x07\x9b\u202e")
    row = next(row for row in json.loads(files["json"])["results"] if row["task_id"] == HOSTILE_TASK)
    assert (row["diff"], row["test_output"], row["harness_stderr"]) == (HOSTILE_DIFF, HOSTILE, "half ?")
    lines = read_csv(files["csv"])
    assert not any(field.startswith(tuple("=+-@")) for line in lines for field in line.values())
    assert lines[0]["test_output"] == "'" + HOSTILE.replace(ESCAPE, WRITTEN_ESCAPE)
    assert lines[0]["task_id"].startswith(f"'{FORMULA}")
    rendered = Rendered(files["md"])
    assert not rendered.tags & {"script", "img", "a", "textarea"}
    assert " ".join(HOSTILE.replace(ESCAPE, WRITTEN_ESCAPE).split()) in rendered.text
    assert [HOSTILE_TASK.replace(ESCAPE, WRITTEN_ESCAPE), "0/1", "0/1"] in rendered.rows
    assert SCRIPT not in files["html"] and files["html"].count("<script") == 1


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\n=1", "\uff1d1"])
def test_what_could_start_a_formula_gets_an_apostrophe_and_a_number_does_not(text):
    assert exports.csv_line([text, -1.5, 'a "b", c=d']).decode().startswith("\"'")
    assert exports.csv_line([text, -1.5, 'a "b", c=d']).endswith(b',-1.5,"a ""b"", c=d"\r\n')


def test_a_run_with_no_result_says_so(tmp_path):
    with Store.open(tmp_path / "results.db", create=True) as store:
        plan(store, "new", [Cell("new", "elm", "model-a", "one", TaskTrack.SWE, 0)])
        paths = write_report(store, "new", tmp_path, ["md", "html"])
    assert sorted(paths) == ["html", "md"]
    assert all("There are no results, so there is nothing to rank." in path.read_text() for path in paths.values())


def test_a_page_says_what_it_leaves_out(database, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_TASKS", 2)
    monkeypatch.setattr(report, "MAX_CELLS", 7)
    with Store.read(database) as store:
        paths = write_report(store, "varied", tmp_path)
    assert all("2 of 3 tasks" in paths[kind].read_text() for kind in ("html", "md"))
    assert "7 of 60 cells" in paths["html"].read_text()
    assert len(read_csv(paths["csv"].read_text())) == 60


def test_a_report_that_fails_leaves_the_earlier_one(database, tmp_path, monkeypatch):
    with Store.read(database) as store:
        earlier = write_report(store, "patchy", tmp_path, ["csv"])["csv"]
        content = earlier.read_bytes()
        with pytest.raises(InputError, match="is a file, not a folder"):
            write_report(store, "patchy", earlier)
        monkeypatch.setattr(exports, "csv_line", lambda values: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write_report(store, "patchy", tmp_path, ["json", "csv"])
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_bytes() == content
