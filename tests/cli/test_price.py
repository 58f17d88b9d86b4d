import json

from tests.agents import ASK
from tests.support import FIX, IN_SHELL, Stored, cli, command, run_file, tiny_task

SONNET = {"name": "claude-sonnet-5", "provider": "anthropic", "price": {"input": 0, "output": 100}}
UNPRICED = {"name": "home-made", "provider": "openai"}
VENDORS = [{"name": name, "adapter": name} for name in ("claude-code", "codex")]


def library(folder, tasks):
    for index in range(tasks):
        tiny_task(folder, id=f"t{index}", name=f"Title \x1b[31m[bold]{index}", **IN_SHELL)


def test_a_dry_run_leads_with_the_price_and_counts_no_pair_that_cannot_run(tmp_path):
    library(tmp_path, 30)
    models = [SONNET, UNPRICED | {"price": {"input": 0, "output": 300}}]
    path = run_file(tmp_path, harnesses=VENDORS, models=models, budget_usd=78, stop="when_settled")
    said = cli("run", path, "--dry-run").stdout
    in_order = [
        "Cost    About $150 (",
        "may end for less",
        "Time    About 60 minutes",
        "is a guess",
        "a gap of about 23 points in pass rate or 1.42× in cost",
        "The $78.00 left pays for about 50% of it, on 15 tasks. Raise budget_usd to $160, or $440",
        "60 cells: 2 arms, 30 tasks and 1 repeat",
        "25%",
        "75%",
        r"Title \x1b[31m[bold]0",
        "codex with claude-sonnet-5: Codex speaks",
        "--pilot",
    ]
    assert sorted(in_order, key=said.index) == in_order
    done = cli("run", path, "--dry-run", "--pilot", "--json")
    pilot = json.loads(done.stdout)
    assert (pilot["total_cells"], len(pilot["cells"]), round(pilot["forecast"]["total"]["billed_usd"]["likely"])) == (
        10,
        10,
        26,
    )
    assert {"finished", "cost_usd", "estimated", "kept"} <= pilot["forecast"].keys()
    assert {"track", "model", "tasks", "harnesses", "detectable_gap"} <= pilot["power"][0].keys()
    assert "budget" not in done.stderr and not (tmp_path / "results.db").exists()


def test_an_unknown_price_is_never_zero(tmp_path):
    library(tmp_path, 30)
    said = cli("run", run_file(tmp_path, harnesses=VENDORS, models=[SONNET, UNPRICED]), "--dry-run").stdout
    assert "Unknown. Those with a price: about $38" in said and "No price is known for home-made" in said
    assert "$0.00" not in said and "%" not in said and "in cost" not in said


def test_a_pilot_ends_with_the_projection_and_a_short_budget_is_warned_of(tmp_path):
    library(tmp_path, 7)
    keys = {"harnesses": [command("fixer", f"{ASK}; {FIX}"), command("idler", "true")]}
    path = run_file(tmp_path, **keys)
    done = cli("run", path, "--pilot")
    assert done.returncode == 0
    for words in ("passed 5 of 5", "passed 0 of 5. If it gave up", "the whole run comes to", "On paper: about"):
        assert words in done.stdout
    assert done.stdout.endswith(f" run {path}\n")
    before = Stored(tmp_path).rows
    assert cli("run", path, "--pilot", "--redo", "harness=idler").returncode == 2
    again = json.loads(cli("run", path, "--pilot", "--json").stdout)
    assert (again["results"], again["forecast"]["total"]["cells"], Stored(tmp_path).rows) == (10, 4, before)
    short = cli("run", run_file(tmp_path, budget_usd=again["spend_usd"] * 1.1, **keys))
    assert (short.returncode, short.stderr.count("The budget will likely not cover the run")) == (1, 1)
