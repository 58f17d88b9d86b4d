import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents import ASK
from tests.support import FIX, PROGRAM, cli, command, run_file, tiny_task

RUNS = Path(__file__).parents[2] / "runs"
ANTHROPIC = {"name": "claude-sonnet-5", "provider": "anthropic", "base_url": "http://127.0.0.1:1"}


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"aiohttp", "fastapi", "numpy", "pydantic", "rich", "yaml", "asyncio", "sqlite3"}
    assert all(f"  {name} " in done.stdout for name in ("run", "demo", "report", "tasks", "loop", "gateway"))
    in_order = [f"  {name} " for name in ("init", "run", "results", "report", "tasks", "gateway", "cache")]
    assert sorted(in_order, key=done.stdout.index) == in_order


def test_version():
    assert cli("--version").stdout == cli("version").stdout
    assert cli("-V").stdout.startswith("harness-evaluator ")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"harnesses": [{"name": "a", "adapter": "claude-cod"}]}, ["adapter", "'claude-code'"]),
        ({"models": [{"name": "m", "provider": "antropic"}]}, ["models[0].provider", "'anthropic'"]),
        ({"budget": 5}, ["'budget'", "'budget_usd'"]),
        ({"tasks": ["tinny"]}, ["tasks", "'tiny'"]),
        ({"models": [ANTHROPIC | {"api_key_env": "NO_SUCH_VARIABLE"}]}, ["api_key_env", "NO_SUCH_VARIABLE"]),
        ({"repeats": -1}, ["repeats"]),
    ],
)
def test_bad_input_stops_before_any_work(tmp_path, keys, said):
    done = cli("run", run_file(tmp_path, sandbox="local", **keys))
    assert done.returncode == 2
    assert all(words in done.stderr for words in ["run.yaml", *said]), done.stderr
    assert not (tmp_path / "results.db").exists()


def test_init_writes_a_file_that_runs_and_keeps_an_existing_one(tmp_path):
    assert cli("init", cwd=tmp_path).returncode == 0
    dry = cli("run", "harness-evaluator.yaml", "--dry-run", "--no-check-gateway", cwd=tmp_path)
    assert (dry.returncode, "2 cells" in dry.stdout, "ANTHROPIC_API_KEY" in dry.stderr) == (0, True, True)
    assert [path.name for path in tmp_path.iterdir()] == ["harness-evaluator.yaml"]
    (tmp_path / "harness-evaluator.yaml").write_text("mine")
    assert "--force" in cli("init", cwd=tmp_path).stderr
    assert (tmp_path / "harness-evaluator.yaml").read_text() == "mine"


def test_the_sample_runs(tmp_path):
    mix = cli("run", RUNS / "task-mix.yaml", "--dry-run", cwd=tmp_path).stdout
    for words in ("480 cells", "claude-code with gpt-5.5: ", "translating endpoint", " points"):
        assert words in mix
    for file, name, cells in (("sample-run", "broad-first-pass", 128), ("sample-minimal", "minimal", 1)):
        plan = json.loads(cli("run", RUNS / f"{file}.yaml", "--dry-run", "--json", cwd=tmp_path).stdout)
        assert (plan["run_name"], plan["total_cells"]) == (name, cells)


def test_a_run_does_not_load_numpy_before_it_has_results(tmp_path):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "run", run_file(tmp_path), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "harness_evaluator.orchestrator" in done.stderr and "numpy" not in done.stderr


def test_run_then_results(tmp_path):
    rude = command("rude", r"touch x; printf '\033[2Jboo' >&2; exit 1")
    harnesses = [command("fixer", FIX), rude, command("gone", "gone")]
    done, db = cli("run", run_file(tmp_path, harnesses=harnesses)), ("--db", tmp_path / "results.db")
    assert done.returncode == 1
    for words in ("Sandbox: bubblewrap", "[3/3]", "2 with a result, 1 killed", "harness_failed", "scripted"):
        assert words in done.stdout
    table = cli("results", "test", *db).stdout
    assert r"\x1b[2Jboo" in table
    assert "\x1b" not in done.stdout + table
    rows = json.loads(cli("results", "test", "--json", *db).stdout)
    assert [(row["harness"], row["success"]) for row in rows] == [("fixer", 1), ("gone", None), ("rude", 0)]
    assert [run["run_name"] for run in json.loads(cli("results", "--json", *db).stdout)] == ["test"]
    missing = cli("results", "tset", *db)
    assert (missing.returncode, "Did you mean 'test'?" in missing.stderr) == (2, True)


def test_skipped_cells_are_no_failure_and_local_is_warned_of(tmp_path):
    harnesses = [{"name": "codex", "adapter": "codex"}, {"name": "oracle", "adapter": "oracle"}]
    path = run_file(tmp_path, harnesses=harnesses, models=[ANTHROPIC], sandbox="local")
    done = cli("run", path, "--json", env={"ANTHROPIC_API_KEY": "dummy"})
    assert done.returncode == 0
    counts = {"results": 1, "killed": 0, "unfinished": 0, "skipped": 1, "not_needed": 0}
    assert json.loads(done.stdout) == counts | {"spend_usd": 0, "spend_partial": False, "held_usd": 0}
    assert "no isolation" in done.stderr


def test_a_terminal_gets_live_progress(tmp_path):
    ours, theirs = pty.openpty()
    path = run_file(tmp_path, harnesses=[command("slow", f"sleep 1; {FIX}")], repeats=2, parallel_runs=1)
    process = subprocess.Popen(
        [*PROGRAM, "run", path], stdout=theirs, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    )
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0
    assert all(words in shown.decode() for words in ("━", "1/2", "spent, about", "left"))
    assert "\x1b[32mpass" in shown.decode()


def test_doctor_names_what_is_missing_and_the_remedy(tmp_path):
    done = cli("doctor", "--json", env={"PATH": str(tmp_path), "OPENAI_API_KEY": "dummy-value"})
    checks = {check["name"]: check for check in json.loads(done.stdout)}
    assert done.returncode == 1
    assert not checks["bubblewrap"]["ok"]
    assert "apt-get install bubblewrap" in checks["bubblewrap"]["remedy"]
    assert checks["OPENAI_API_KEY"]["ok"]
    assert "dummy-value" not in done.stdout


def test_adapters_are_listed():
    names = {info["name"] for info in json.loads(cli("adapters", "--json").stdout)}
    assert names >= {"claude-code", "codex", "opencode", "pi", "omp", "oracle", "noop", "command"}
    assert all(name in cli("adapters").stdout for name in ("claude-code", "oracle"))


def test_the_spend_of_a_model_with_no_price_is_not_zero(tmp_path):
    asker, db = command("asker", f"{ASK}; {FIX}"), ("--db", tmp_path / "results.db")
    path = run_file(tmp_path, harnesses=[asker], models=[{"name": "unheard-of", "provider": "scripted"}])
    said = cli("run", path).stdout
    assert "(≥$0.00 spent)" in said
    assert "Spent ≥$0.00" in said
    assert json.loads(cli("run", path, "--json").stdout)["spend_partial"] is True
    priced = cli("run", run_file(tmp_path, name="priced", harnesses=[asker])).stdout
    assert "$0.00 spent" not in priced
    assert "≥" not in priced
    listed = {run["run_name"]: run["spend_partial"] for run in json.loads(cli("results", "--json", *db).stdout)}
    assert listed == {"test": True, "priced": False}


def test_a_terminal_that_takes_only_ascii_gets_no_traceback(tmp_path):
    tiny_task(tmp_path, name="Two × two")
    done = cli("run", run_file(tmp_path), "--dry-run", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "Two ? two" in done.stdout) == (0, True)
