"""`harness-evaluator loop`."""

import asyncio
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from harness_evaluator.cli.app import app
from harness_evaluator.errors import InputError
from harness_evaluator.scripted import Say, ScriptedProvider, Shell
from harness_evaluator.store import Store
from tests.loop.rig import SECRET, SUBMIT, Folder, answer, bundle
from tests.support import PROGRAM, cli, processes_with, require_program

PLACES = ("loop", "--tasks-dir", "library", "--runs-dir", "runs", "--db", "results.db", "--sandbox", "bubblewrap")


@pytest.fixture(autouse=True)
def bubblewrap():
    require_program("bwrap", "bubblewrap")


async def test_each_task_has_a_worker_a_run_folder_and_a_run(tmp_path):
    root = bundle(tmp_path)
    bundle(tmp_path, "bare", runtime=False)
    bundle(tmp_path, "unrelated", runtime=False, files={"task_manifest.json": "{"})
    (tmp_path / "system.md").write_text("You are a lighthouse keeper.")
    script = [Shell("touch public/new"), Shell(f"{answer(42)}; {SUBMIT}"), Say("Done.")]
    async with ScriptedProvider(keep_requests=True) as provider:
        endpoint = ("--model", "claude-sonnet-4-6", "--base-url", provider.serve(script), "--api-key-env", "TEAM_KEY")
        arguments = (*PLACES, "--task", "sums", "--task", "bare", *endpoint, "--system-prompt", "system.md", "--json")
        done = await asyncio.to_thread(cli, *arguments, cwd=tmp_path, env={"TEAM_KEY": "dummy-key-for-a-test"})
    solved, bare = json.loads(done.stdout)
    assert (done.returncode, solved["status"], bare["status"]) == (1, "success", "infra_error")
    assert solved["run_metadata"]["pid"] != bare["run_metadata"]["pid"]
    assert (solved["run_metadata"]["max_rounds"], solved["run_metadata"]["timeout_seconds"]) == (3, 1800)

    request, body = provider.requests[-1], json.loads(provider.requests[-1].body)
    assert (request.headers["x-api-key"], body["temperature"]) == ("dummy-key-for-a-test", 1)
    assert (solved["run_metadata"]["ignored"], "lighthouse" in str(body["system"])) == ({}, True)
    with Store.open(tmp_path / "results.db") as store:
        assert len(store.calls.select(solved["run_id"], None)) == len(provider.requests) == 3
        assert store.rows(solved["run_id"])[0].total_cost == solved["cost_usd"] > 0

    folder = Folder(Path(solved["run_folder"]))
    assert re.fullmatch(r"runs/sums_\d{8}_\d{6}", str(folder.path.relative_to(tmp_path)))
    assert (folder.path / "public/envs/runtime/.venv").readlink() == root / "envs/runtime/.venv"
    assert folder.text("public/visible_data/numbers.txt") == "40 2\n"
    assert (folder.private / "evaluation/judge.py").exists()
    assert not (folder.private / "evaluation/reference_outputs").exists()
    assert SECRET not in folder.text("logs/trajectory.clean.jsonl")
    assert [record["tool"] for record in folder.clean("policy_deny")] == ["Bash"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_worker_and_leaves_a_summary(tmp_path, number):
    bundle(tmp_path)
    agent = f"echo kept > workspace/notes; finalize_submission --summary early; sleep 600 # {tmp_path}"
    arguments = [*PROGRAM, *PLACES, "--task", "sums", "--model", "scripted", "--command", agent]
    as_a_background_job = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *arguments]
    with subprocess.Popen(as_a_background_job, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while not any("validated" in log.read_text() for log in tmp_path.glob("runs/*/logs/run_events.jsonl")):
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(number)
    (folder,) = map(Folder, tmp_path.glob("runs/sums_*"))
    assert (process.returncode, folder.summary["stop_reason"]) == (130, "interrupted")
    assert (folder.text("workspace/notes"), processes_with(str(tmp_path))) == ("kept\n", [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--task sum", "library has no bundle 'sum'. Did you mean 'sums'?"),
        ("--max-rounds 0", "--max-rounds: should be greater than or equal to 1"),
        ("--temperature nan", "--temperature: should be a finite number"),
        ("--thinking adaptiv", "--thinking: unknown value 'adaptiv'. Did you mean 'adaptive'?"),
        ("--harness codx", "--harness: unknown adapter 'codx'. Did you mean 'codex'?"),
        ("--harness command", "--command: this key is required"),
        ("--harness aider", "--harness: Aider runs no command unattended"),
        ("--harness codex --model claude-sonnet-5", "--harness: Codex speaks the responses API"),
        ("--harness codex --model claude-sonnet-5 --provider scripted", "--harness: Codex speaks the responses API"),
        ("--harness codex --runs-dir library/sums/README.md", "--runs-dir"),  # `--model scripted` suits any harness.
        ("--model mystery", "--model: 'mystery' does not say whose it is. Add --provider"),
        ("--model gpt-5.5", "--api-key-env: OPENAI_API_KEY is not set"),
        ("--base-url nowhere", "--base-url: expected an address"),
        ("--budget-usd -1", "--budget-usd: should be greater"),
        ("--thinking enabled", "--thinking: unknown value 'enabled'. Choose from: adaptive"),
        ("--sandbox jail", "--sandbox: unknown value 'jail'"),
        ("--system-prompt missing.md", "missing.md: cannot be read: No such file"),
        ("--runs-dir library/sums/README.md", "--runs-dir: cannot make"),
        ("--agent-runtime legacy", "--agent-runtime: there is no legacy runtime"),
    ],
)
def test_bad_input_is_named_by_its_flag(tmp_path, monkeypatch, arguments, message):
    bundle(tmp_path, runtime=False)
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(app, [*PLACES, "--task", "sums", "--model", "scripted", *arguments.split()]).exception
    assert isinstance(error, InputError)
    assert str(error).startswith(message), error
    assert not (tmp_path / "runs").exists()
