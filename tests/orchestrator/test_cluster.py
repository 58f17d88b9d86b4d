import asyncio
import os
import signal
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.orchestrator.cluster.node import packers_for, unpack
from harness_evaluator.records import CallState
from harness_evaluator.stats.cell_analysis import VERSION, first_prompt_tokens
from tests.agents import ASK
from tests.loop.rig import SUBMIT, Folder, answer, bundle
from tests.orchestrator.cluster import ADDRESS, private_network, wait_until
from tests.support import FIX, IN_SHELL, Stored, command, run, run_file, tiny_task

KEY = "the-real-key-0123456789"
ASKER = command("asker", f"{ASK} && {FIX}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with private_network() as network:
        network.driver_files = tmp_path_factory.mktemp("driver")
        network.start_node("head", network.driver_files, "--head", "--port=6390", "--include-dashboard=false")
        network.second = network.start_node("second", network.driver_files, f"--address={ADDRESS}")
        yield network


@pytest.fixture
def folder(cluster, request):
    """Only the driver can see it."""
    (folder := cluster.driver_files / request.node.name).mkdir()
    tiny_task(folder, **IN_SHELL)
    return folder


def drive(cluster, folder, speed="quick", **keys):
    model = {"name": "claude-sonnet-5", "provider": "anthropic", "base_url": cluster.urls[speed]}
    path = run_file(folder, **{"executor": "ray", "parallel_runs": 4, "models": [model], **keys})
    return cluster.drive(path, RAY_ADDRESS=ADDRESS, ANTHROPIC_API_KEY=KEY)


def ended(driver):
    said = driver.communicate()[0]
    assert "Traceback" not in said, said
    return driver.returncode, said


def test_two_nodes_give_the_verdicts_of_one_machine(cluster, folder, tmp_path):
    tiny_task(folder, id="in-git", repo_url="repos/in-git", **IN_SHELL)
    git = (
        "cp -r tiny in-git && cd in-git && git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qma"
    )
    subprocess.run(git, shell=True, check=True, cwd=folder / "library/repos")
    (folder / "fix.sh").write_text(FIX)
    harnesses = [
        ASKER,
        command("own-files", "sh ~/fix.sh", files={"~/fix.sh": str(folder / "fix.sh")}),
        command("wrong", "echo 'VALUE = 3' > answer.py"),
        {"name": "noop", "adapter": "noop"},
    ]
    code, said = ended(drive(cluster, folder, harnesses=harnesses, repeats=2))
    assert code == 0, said
    local = asyncio.run(run(tmp_path, harnesses=harnesses, repeats=2, task_library_path=str(folder / "library")))

    def verdicts(stored):
        return [(row.cell_id, row.exit_class, row.success, row.error_class, row.num_api_calls) for row in stored.rows]

    assert verdicts(Stored(folder)) == verdicts(local)
    with Stored(folder).open() as store:
        assert (store.analyses.missing("test", VERSION), len(first_prompt_tokens(store, "test"))) == ([], 4)
    assert Counter(row.exit_class for row in local.rows) == {"pass": 8, "fail": 8}
    assert all(list((cluster.home / node / "trees").iterdir()) for node in ("head", "second"))
    with Stored(folder).open() as store:
        assert all(b"Hello" in store.calls.capture(call.id).request_body for call in store.calls.select("test"))
    assert set(cluster.keys_seen()) == {KEY}
    logs = [file for file in cluster.home.glob("ray/session_2*/logs/**/*") if file.is_file()]
    assert logs
    assert not [file for file in logs if KEY.encode() in file.read_bytes()]


def test_a_set_up_is_applied_and_watched_on_a_node(cluster, folder):
    for name in ("CLAUDE.md", "notes.txt"):
        (folder / "library/repos/tiny" / name).write_text("Sign with ALDER.\n")
    (folder / "new.md").write_text("Hello\n")  # It is all that `ASK` sends.
    line = f"{ASK} && grep Hello CLAUDE.md && test ! -e notes.txt && {FIX}"
    ours = command("ours", line, files={"AGENTS.md": str(folder / "new.md")}, without="notes.txt")
    code, said = ended(drive(cluster, folder, harnesses=[ours]))
    attempt = Stored(folder).attempt()
    assert (code, attempt.verdict.passed) == (0, True), said
    assert [(str(each.part), each.reached) for each in attempt.deliveries] == [("AGENTS.md", True)]


def test_doctor_checks_an_arm_on_a_node(cluster, folder):
    models = [{"name": name, "provider": "anthropic"} for name in ("claude-sonnet-5", "claude-sonet-5")]
    path = run_file(folder, executor="ray", harnesses=[ASKER], models=models)
    code, said = ended(cluster.drive(path, "doctor", RAY_ADDRESS=ADDRESS))
    assert (code, "1 of 2 checks did not pass" in said, "reject a request for claude-sonet-5" in said) == (
        1,
        True,
        True,
    )


def test_a_run_on_labelled_models_stops_when_it_is_settled(cluster, folder):
    for number in range(29):
        tiny_task(folder, id=f"t{number}", **IN_SHELL)
    model = {
        "name": "Sonnet (high)",
        "model_id": "claude-sonnet-5",
        "provider": "anthropic",
        "base_url": cluster.urls["quick"],
    }
    harnesses = [ASKER, {"name": "noop", "adapter": "noop"}]
    code, said = ended(drive(cluster, folder, harnesses=harnesses, models=[model], stop="when_settled"))
    assert (code, "Use asker with Sonnet (high)." in said, "This is settled" in said) == (0, True, True), said
    assert sum(row.status == "not_needed" for row in Stored(folder).rows) >= 30


def test_a_judge_loops_run_folder_comes_back(cluster, folder):
    bundle(folder)
    code, said = ended(drive(cluster, folder, harnesses=[command("adds", f"{answer(42)}; {SUBMIT}")], tasks=["sums"]))
    assert code == 0, said
    assert Folder.of(Stored(folder)).ending == ("success", 1)
    assert Folder.of(Stored(folder)).text("outputs/answer.txt") == "42\n"
    assert not [path for path in (folder / "results_runs").rglob("*") if path.stat().st_mode & 0o077]


def test_the_budget_is_one_ledger(cluster, folder):
    cap, before = 0.001, len(cluster.keys_seen())
    spender = command("spender", f"while {ASK}; do :; done")
    code, said = ended(drive(cluster, folder, harnesses=[spender], repeats=8, parallel_runs=8, budget_usd=cap))
    assert (code, "The budget is spent" in said) == (1, True), said
    spends = [call.spend_usd for call in Stored(folder).calls() if call.state is CallState.COMPLETE]
    assert len(spends) == len(cluster.keys_seen()) - before > 8
    assert cap <= sum(spends) < cap + max(spends)


def test_a_lost_nodes_cells_are_retried_and_its_spend_counts(cluster, folder):
    before = len(cluster.keys_seen())
    driver = drive(cluster, folder, "slow", harnesses=[ASKER], repeats=8, budget_usd=5)
    wait_until(lambda: len(cluster.keys_seen()) >= before + 4, driver)
    with suppress(ProcessLookupError):
        os.killpg(cluster.second.pid, signal.SIGKILL)
    code, said = ended(driver)
    assert (code, "was lost" in said) == (0, True), said
    rows, calls = Stored(folder).rows, Stored(folder).calls()
    assert [row.exit_class for row in rows] == ["pass"] * 8
    assert len(calls) == len(cluster.keys_seen()) - before
    lost = [call for call in calls if call.state is not CallState.COMPLETE]
    assert lost
    assert all(call.state is CallState.UNKNOWN and call.spend_usd > 0 for call in lost)
    assert sum(row.spend_usd for row in rows) == pytest.approx(sum(call.spend_usd for call in calls))


def test_with_no_cluster_a_local_one_is_started(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    with private_network() as network:
        code, said = ended(network.drive(run_file(tmp_path, executor="ray", repeats=4, parallel_runs=4)))
    assert (code, [row.exit_class for row in Stored(tmp_path).rows]) == (0, ["pass"] * 4), said


def test_a_login_stays_on_this_machine(tmp_path):
    model = {"name": "claude-sonnet-5", "provider": "anthropic", "auth_mode": "claude_oauth"}
    with pytest.raises(InputError, match="never sent to other machines"):
        make_plan(RunConfig.from_yaml(run_file(tmp_path, executor="ray", models=[model])))


def test_a_bundle_arrives_with_its_links_and_programs(tmp_path):
    root = bundle(tmp_path, runtime=False)
    (root / "std_code/main.py").chmod(0o755)
    (root / "std_code/twin.py").hardlink_to(root / "std_code/main.py")
    (root / "python").symlink_to("/usr/bin/python3")
    plan = make_plan(RunConfig.from_yaml(run_file(tmp_path)))
    (pack,) = packers_for(plan.job(plan.cells[0])).values()
    unpack(pack(), node := tmp_path / "node")
    assert str((node / "python").readlink()) == "/usr/bin/python3"
    for name in ("std_code/main.py", "std_code/twin.py"):
        assert ((node / name).read_bytes(), os.access(node / name, os.X_OK)) == ((root / name).read_bytes(), True)
