import json
import os
import shutil
import subprocess
import sys

from harness_evaluator.cli.commands.run import DEMO
from harness_evaluator.config import RunConfig
from harness_evaluator.orchestrator import make_plan
from tests.support import require_program

ONE_CELL = """
import sys
from harness_evaluator.cli import main
from harness_evaluator.cli.commands import run
harness = sys.argv.pop()
run.DEMO |= {"harnesses": [{"name": harness, "adapter": harness}], "tasks": run.DEMO["tasks"][:1]}
main()
"""


def demo(harness, folder, *flags, **env):
    argv = [sys.executable, "-c", ONE_CELL, "demo", *flags, harness]
    done = subprocess.run(argv, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_no_cell_of_the_demo_is_skipped_or_needs_a_key():
    plan = make_plan(RunConfig.parse(DEMO, "demo"))
    assert {cell.harness for cell in plan.cells} == {"claude-code", "codex", "opencode", "pi"}
    assert not plan.skipped
    assert [upstream.key for upstream in plan.upstreams.values()] == [None]


def test_it_ends_on_the_overhead_a_leaderboard_and_the_next_command(tmp_path):
    require_program("bwrap", "bubblewrap")
    said = demo("claude-code", tmp_path).stdout
    in_order = ["Sandbox: bubblewrap", "adds to every turn", "1/1  100%", "on paper only", "report demo"]
    assert sorted(in_order, key=said.index) == in_order
    assert "(scripted)" in said


def test_with_no_sandbox_it_says_so_and_uses_local(tmp_path):
    for program in ("git", "cp"):
        (tmp_path / program).symlink_to(shutil.which(program))
    done = demo("oracle", tmp_path, PATH=str(tmp_path))
    assert "No sandbox works here" in done.stderr
    assert "Sandbox: local" in done.stdout


def test_with_json_it_prints_the_summary_alone(tmp_path):
    summary = json.loads(demo("oracle", tmp_path, "--json").stdout)
    assert (summary["results"], summary["unfinished"]) == (1, 0)
