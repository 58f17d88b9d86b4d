"""`compare` with two runs: exit codes, what differed, the Markdown, and the workflow in docs/ci.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from harness_evaluator.cli import app
from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.orchestrator.resume import fingerprints_of
from harness_evaluator.records import Attempt, Conditions, ExitClass, Phase, StopReason, Verdict
from harness_evaluator.reporting.change import ChangeReport, to_markdown
from harness_evaluator.stats import compare_runs
from harness_evaluator.stats.differences import RunDifference
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from tests.stats.simulation import grid
from tests.support import FIX, IN_SHELL, command, require, run_file, tiny_task
from tests.test_docs import first_block

MODEL = {"name": "claude-sonnet-5", "provider": "scripted"}
SECRET = "correct-horse-battery"


@pytest.fixture
def store_run(tmp_path):
    """Plans a run of eight tasks as `run` does, and stores the given outcome for each attempt."""
    for task in range(8):
        tiny_task(tmp_path, id=f"t{task}", name=f"Title {task}", **IN_SHELL)

    def store_run(name, passed=True, seconds=10.0, ran_in="local", harness=None, **keys):
        keys = {"harnesses": [command("h", "true") | (harness or {})], "sandbox": "local", **keys}
        plan = make_plan(RunConfig.from_yaml(run_file(tmp_path, name=name, **keys)))
        outcome = {
            "exit_class": ExitClass.PASS if passed else ExitClass.FAIL,
            "verdict": Verdict(passed, float(passed), "success" if passed else "no_change"),
            "phases": (Phase("work", "m", StopReason.FINISHED, seconds),),
            "conditions": Conditions(sandbox=ran_in),
        }
        with Store.open(tmp_path / "results.db", create=True) as store:
            journal = Journal(store, name)
            journal.plan(plan.config, plan.cells, plan.skipped, fingerprints_of(plan))
            journal.name_tasks({task.id: task.name for task in plan.tasks.values()})
            for cell in plan.cells:
                journal.record(Attempt(cell, 1, StopReason.FINISHED, **outcome))

    return store_run


@pytest.fixture
def compare(tmp_path):
    def compare(*arguments, runs=("old", "new")):
        words = ["compare", *runs, *arguments, "--db", tmp_path / "results.db"]
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    return compare


def differences(done):
    return [tuple(each.values()) for each in json.loads(done.stdout)["differences"]]


def test_what_each_option_gates(store_run, compare):
    store_run("old")
    store_run("slow", seconds=30.0)
    store_run("broken", passed=False)
    expected = {
        "": (0, 0),
        "--fail-on-regression": (0, 1),
        "--fail-on time": (1, 0),
        "--fail-on Pass-Rate": (0, 1),
        "--fail-on cost,passrate": (0, 1),
        "--fail-on pass_rate --fail-on TIME": (1, 1),
        "--fail-on-regression --fail-on time": (1, 1),
        "--margin 0.1": (3, 1),
        "--margin 0": (3, 1),
        "--margin 0.4": (0, 1),
        "--margin 0.4 --fail-on cost": (0, 1),
    }
    found = {
        line: tuple(compare(*line.split(), runs=("old", new)).exit_code for new in ("slow", "broken"))
        for line in expected
    }
    assert found == expected


def test_every_form_gives_the_fall_and_says_that_nothing_differed(store_run, compare):
    store_run("old")
    store_run("new")
    for text in (compare("--margin", 0.1).stdout, compare("--margin", 0.1, "--markdown", "-").stdout):
        assert "cannot rule out a fall in pass rate of 32 points" in text
        assert re.search(r"About \d+ tasks would be enough", text)
        assert "Nothing differed" in text
    found = json.loads(compare("--json").stdout)
    assert (found["arms"][0]["fall_at_most"], found["differences"]) == (pytest.approx(1 - 0.05 ** (1 / 8)), [])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--margin 10", "--margin: expected a share .* write 0.1"),
        ("--fail-on costs", "--fail-on: unknown value 'costs'. Did you mean 'cost'"),
        ("--fail-on ,", "--fail-on: .* Choose from: cost, pass_rate, time"),
        ("--markdown - --json", "would both print"),
        ("--markdown {folder}", "cannot be written"),
        ("--markdown {folder}/results.db", "is a results database"),
    ],
)
def test_bad_options(store_run, compare, tmp_path, line, said):
    store_run("old")
    with pytest.raises(InputError, match=said):
        compare(*line.format(folder=tmp_path).split(), runs=("old", "old"))


@pytest.mark.parametrize("line", ["--margin 0", "--fail-on cost", "--markdown -"])
def test_a_gate_with_one_run_does_not_pass(compare, line):
    with pytest.raises(InputError, match="need two runs"):
        compare(*line.split(), runs=["old"])


def test_each_difference_is_named(store_run, compare, tmp_path):
    (notes := tmp_path / "AGENTS.md").write_text("Be brief.")
    codex = {"adapter": "codex", "version": "0.1.0", "config": {}, "files": {"AGENTS.md": str(notes)}}
    store_run("old", harness=codex, models=[MODEL | {"name": "gpt-5"}])
    notes.write_text("Be thorough.")
    tiny_task(tmp_path, id="t0", task_prompt="Another.", **IN_SHELL)
    model = {"name": "gpt-5.5", "provider": "scripted", "effort": "high", "price": {"input": 1, "output": 2}}
    settings = {"network": "none", "limits": {"cpus": 2}, "agent_timeout_seconds": 60, "repeats": 2, "parallel_runs": 4}
    harness = codex | {"name": "h2", "version": "0.2.0", "env": {"DEBUG": "1"}}
    store_run("new", ran_in="docker", harness=harness, models=[model], tasks=["t[0-6]"], **settings)
    assert set(differences(compare("--json"))) == {
        ("Harness h2", "name", "h", "h2"),
        ("Harness h2", "version", "0.1.0", "0.2.0"),
        ("Harness h2", "files", None, None),
        ("Harness h2", "env (DEBUG)", None, None),
        ("Model gpt-5.5", "model_id", "gpt-5", "gpt-5.5"),
        ("Model gpt-5.5", "effort", "unset", "high"),
        ("Model gpt-5.5", "price.input", "unset", "1.0"),
        ("Model gpt-5.5", "price.output", "unset", "2.0"),
        ("Run", "network", "packages", "none"),
        ("Run", "limits.cpus", "unset", "2.0"),
        ("Run", "agent_timeout_seconds", "1800", "60"),
        ("Run", "repeats", "1", "2"),
        ("Run", "parallel_runs", "2", "4"),
        ("Run", "sandbox", "local", "docker"),
        ("1 task (t7)", "presence", "present", "absent"),
        ("1 task (t0)", "prompt", None, None),
    }


def test_no_secret_is_shown(store_run, compare):
    store_run("old", harness={"env": {"TOKEN": "the-earlier-one", "PLAIN": "a"}})
    store_run("new", harness={"env": {"TOKEN": SECRET, "PLAIN": "a"}})
    assert differences(compare("--json")) == [("Harness h", "env (a secret)", None, None)]
    store_run("unmarked", harness={"env": {"PLAIN": SECRET}, "config": {"command": SECRET}})
    for options in ([], ["--json"], ["--markdown", "-"]):
        text = compare(*options, runs=("new", "unmarked")).stdout
        assert "config.command" in text
        assert SECRET not in text


def test_a_released_database_is_a_baseline(tmp_path, compare):
    folder = shutil.copytree(Path(__file__).parents[1] / "orchestrator/format_1_run", tmp_path / "released")
    shutil.copy(folder / "results.db", tmp_path)
    done = compare("--baseline-db", folder / "results.db", "--json", "--fail-on-regression", runs=("tracks", "tracks"))
    assert (done.exit_code, differences(done)) == (0, [])
    assert {arm["track"] for arm in json.loads(done.stdout)["arms"]} == {
        "swe",
        "multi_phase",
        "open_ended",
        "judge_loop",
    }


def test_names_and_titles_stay_text_in_markdown():
    title = "@team | <img src=x> [a](http://b.c) www.d.e (#12) GH-3\n# `x` **y**"
    change = compare_runs(*(grid({"a": [passes] * 8}, model=title) for passes in (5, 0)))
    text = to_markdown(ChangeReport(title, title, change, {"t0": title}))
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert text.startswith("### There is a clear regression.")
    assert not re.search(r"<(img|a|code|h1)\b|<strong>y|@\w|#\d|GH-\d", html)
    assert "<td>t0</td>\n<td>@team | &lt;img src=x&gt; [a](http://b.c)" in html.replace("\u200b", "")
    assert not re.search(r"(?<!\\)://|www\.", text)


def test_markdown_fits_in_a_comment_whatever_the_runs():
    def run(passes, cost):
        arms = {f"{'@a' * 500}{arm}": [passes] * 12 + [1 - passes] for arm in range(30)}
        return grid(arms, 1, total_cost=cost, hosted_tool_calls=1)

    change = replace(compare_runs(run(1, 1.0), run(0, 2.0)), differences=[RunDifference("@a" * 999, "x")] * 99)
    text = to_markdown(ChangeReport("a", "b", change, {f"t{n}": "@a" * 999 for n in range(13)}, ["@a" * 999] * 99))
    assert "Went from failing to passing: 15 of 30" in text
    assert len(text) < 65_536
    assert "Went from passing to failing: 15 of 360" in text


@pytest.mark.actionlint
def test_the_workflow_passes_actionlint():
    require(shutil.which("actionlint"), "actionlint (from conda-forge)")
    done = subprocess.run(["actionlint", "-"], input=first_block("docs/ci.md", "yaml"), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflows_own_steps_catch_a_broken_harness(tmp_path):
    steps = {
        step.get("name"): step for step in yaml.safe_load(first_block("docs/ci.md", "yaml"))["jobs"]["gate"]["steps"]
    }
    database, summary = steps["Store the baseline"]["with"]["path"], tmp_path / "summary"
    env = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def job(branch, line, *names):
        (evals := tmp_path / branch / "evals").mkdir(parents=True)
        for task in range(5):
            tiny_task(evals, id=f"t{task}", name=f"Title {task}", **IN_SHELL)
        run_file(evals, name="gate", harnesses=[command("h", line)], results_db=None).rename(evals / "gate.yaml")
        shells = (["bash", "-e", "-c", steps[name]["run"]] for name in names)
        return [subprocess.run(shell, cwd=evals.parent, env=os.environ | env).returncode for shell in shells]

    assert job("main", FIX, "Run") == [0]
    (tmp_path / "baseline").mkdir()
    shutil.copy(tmp_path / "main" / database, tmp_path / "baseline")
    assert job("pull", "echo 'VALUE = 3' > answer.py", "Run", "Compare", "Summarize") == [0, 1, 0]
    for part in ("### There is a clear regression.", "config.command changed", "| t4 | Title 4 | 1 of 1 | 0 of 1 |"):
        assert part in summary.read_text()
