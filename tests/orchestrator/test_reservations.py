"""Cells ask Ray for processors and memory. The head has no CPUs, and the one worker has two."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.agents import ASK
from tests.orchestrator.cluster import ADDRESS, private_network, wait_until
from tests.support import FIX, IN_SHELL, Stored, command, run_file, tiny_task

HEAD = ("--head", "--port=6390", "--include-dashboard=false", "--num-cpus=0")
WORKER = f"--address={ADDRESS}"
RAY = Path(sys.executable).with_name("ray")
DEFAULT = [1, 1024]
NOTHING = {"demand": [], "reserved": 0}


class OtherJob:
    def __init__(self, network):
        argv = [*network.enter, sys.executable, str(Path(__file__).with_name("other_job.py"))]
        self.process = network.spawn(argv, env=network.env | {"RAY_ADDRESS": ADDRESS})

    def hold(self, cpus=""):
        print(cpus, file=self.process.stdin, flush=True)
        return json.loads(read_until(self.process, "view {").rpartition("view ")[2])

    def sees(self, **expected):
        deadline = time.monotonic() + 120
        while (seen := self.hold()) | expected != seen:
            assert time.monotonic() < deadline, seen
            time.sleep(0.1)


def read_until(process, text):
    said = ""
    while text not in said:
        line = process.stdout.readline()
        assert line, said
        said += line
    return said


@contextmanager
def cluster_with(hidden):
    with private_network() as network:
        network.driver_files = hidden
        network.start_node("head", hidden, *HEAD, AUTOSCALER_UPDATE_INTERVAL_S="1")
        network.other = OtherJob(network)
        yield network


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with cluster_with(tmp_path_factory.mktemp("driver")) as network:
        network.start_node("worker", network.driver_files, WORKER)
        yield network


@pytest.fixture
def cluster(shared):
    before = len(shared.started)
    yield shared
    shared.close(keep=before)
    shared.other.hold(0)


@pytest.fixture
def folder(cluster, request):
    (folder := cluster.driver_files / request.node.name).mkdir()
    tiny_task(folder, **IN_SHELL)
    return folder


def drive(cluster, folder, **keys):
    model = {"name": "claude-sonnet-5", "provider": "anthropic", "base_url": cluster.urls["quick"]}
    path = run_file(folder, **{"executor": "ray", "parallel_runs": 3, "repeats": 3, "models": [model], **keys})
    return cluster.drive(path, RAY_ADDRESS=ADDRESS, ANTHROPIC_API_KEY="a-dummy-key-0123456789")


def ended(driver):
    said = driver.stdout.read()
    assert "Traceback" not in said, said
    assert "Unhandled" not in said, said
    return driver.wait(), said


def states(folder):
    return [(row.exit_class or row.status, row.attempts) for row in Stored(folder).rows]


def has_run_cells(cluster, node):
    return (cluster.home / node / "trees").exists()


def test_a_head_in_these_tests_asks_no_metadata_address(monkeypatch):
    with private_network() as network:
        from ray._common.usage import usage_lib

        asked = []
        monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append("asked"))
        usage_lib.get_cluster_config_to_report(f"{network.env['HOME']}/ray_bootstrap_config.yaml")
        assert asked == []
        usage_lib.get_cluster_config_to_report(f"{network.env['HOME']}/missing.yaml")
        assert asked == ["asked"]


def test_cells_wait_for_what_another_job_holds_and_the_cluster_reports_them(cluster, folder):
    cluster.other.hold(2)
    limits = {"cpus": 1.5, "memory_mb": 600}
    driver = drive(cluster, folder, harnesses=[command("asks", f"{ASK} && {FIX}")], limits=limits, budget_usd=1)
    said = read_until(driver, "Waiting for Ray")
    assert "3 cells, at 1.5 CPUs and 600 MB a cell. The cluster has 0 CPUs and " in said
    cluster.other.sees(demand=[[1.5, 600]] * 3, reserved=0)
    assert (states(folder), Stored(folder).calls()) == ([("pending", 0)] * 3, [])
    cluster.other.hold(0)
    code, said = ended(driver)
    assert (code, states(folder)) == (0, [("pass", 1)] * 3), said
    assert (has_run_cells(cluster, "head"), has_run_cells(cluster, "worker")) == (False, True)
    cluster.other.sees(**NOTHING)


@pytest.mark.parametrize("stop", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_driver_that_is_stopped_leaves_nothing_behind(cluster, folder, stop):
    driver = drive(cluster, folder, harnesses=[command("sleeps", "sleep 600")], repeats=5)
    cluster.other.sees(demand=[DEFAULT], reserved=2)
    wait_until(lambda: sorted(states(folder)) == [("pending", 0)] * 3 + [("running", 1)] * 2, driver)
    driver.send_signal(stop)
    assert ended(driver)[0] == (130 if stop == signal.SIGINT else -stop)
    cluster.other.sees(**NOTHING, idle=[True])


@pytest.mark.slow
def test_a_wait_is_not_the_agents_time_and_ray_status_shows_it(cluster, folder):
    cluster.other.hold(2)
    driver = drive(cluster, folder, harnesses=[command("fixes", FIX)], agent_timeout_seconds=3)
    read_until(driver, "Waiting for Ray")
    time.sleep(4)
    argv = [*cluster.enter, RAY, "status", WORKER]
    status = subprocess.run(argv, env=cluster.env, capture_output=True, text=True).stdout
    assert "3+ pending placement groups" in status, status
    cluster.other.hold(0)
    assert ended(driver)[0] == 0
    assert {(row.stop_reason, row.latency_ms < 3000) for row in Stored(folder).rows} == {("finished", True)}


@pytest.mark.slow
def test_a_budget_stop_does_not_wait_for_room(cluster, folder):
    cluster.other.hold(1)
    spender = command("spender", f"while {ASK}; do :; done")
    code, said = ended(drive(cluster, folder, harnesses=[spender], budget_usd=0.0005))
    assert (code, "The budget is spent" in said) == (1, True), said
    assert [attempts for _, attempts in states(folder)] == [1, 0, 0]
    cluster.other.sees(**NOTHING)


@pytest.mark.slow
def test_an_early_stop_never_starts_the_cells_that_waited(cluster, folder):
    for number in range(29):
        tiny_task(folder, id=f"t{number}", **IN_SHELL)
    harnesses = [command("asks", f"{ASK} && {FIX}"), {"name": "noop", "adapter": "noop"}]
    code, said = ended(drive(cluster, folder, harnesses=harnesses, stop="when_settled", repeats=1, parallel_runs=60))
    assert (code, "This is settled" in said) == (0, True), said
    assert states(folder).count(("not_needed", 0)) >= 30
    cluster.other.sees(**NOTHING)


@pytest.mark.slow
def test_the_check_of_an_arm_waits_for_room(cluster, folder):
    cluster.other.hold(2)
    models = [{"name": "claude-sonnet-5", "provider": "anthropic"}]
    path = run_file(folder, executor="ray", harnesses=[command("asks", ASK)], models=models)
    doctor = cluster.drive(path, "doctor", RAY_ADDRESS=ADDRESS)
    read_until(doctor, "Waiting for Ray")
    cluster.other.sees(demand=[DEFAULT])
    cluster.other.hold(0)
    code, said = ended(doctor)
    assert code == 0, said


@pytest.mark.slow
def test_a_cell_asks_for_its_tasks_limits_unless_the_run_has_its_own(cluster, folder):
    (folder / "library/tests").mkdir()
    (folder / "library/tests/test.sh").write_text("true\n")
    task = {"id": "tiny", "name": "Large", "track": "swe", "task_prompt": "Work.", "docker_image": "unused"}
    task["final_state"] = {"tests": "tests", "cpus": 8, "memory_mb": 2000}
    (folder / "library/tiny.yaml").write_text(yaml.safe_dump({"tasks": [task]}))
    driver = drive(cluster, folder, harnesses=[command("idle", "true")], sandbox="docker", limits={"memory_mb": 300})
    assert "No node is that large: the largest has 2 CPUs and 4,096 MB" in read_until(driver, "Waiting for Ray")
    cluster.other.sees(demand=[[8, 300]] * 3)


LARGE_TASK = """
import runpy
from harness_evaluator.config import Limits
from harness_evaluator.evaluator.track import Track

# Only a task with an image can have limits, and that would need a container engine on each node.
Track.limits = property(lambda track: Limits(cpus=3) if track.task.id == "large" else Limits())
runpy.run_module("harness_evaluator", run_name="__main__")
"""


@pytest.mark.slow
def test_cells_that_fit_no_node_let_others_pass_and_run_on_one_that_joins(tmp_path):
    for name in ("large", "small"):
        tiny_task(tmp_path, id=name, **IN_SHELL)
    with cluster_with(tmp_path) as cluster:
        path = run_file(tmp_path, executor="ray", repeats=3)
        argv = [*cluster.enter, sys.executable, "-c", LARGE_TASK, "run", str(path)]
        driver = cluster.spawn(argv, env=cluster.env | {"RAY_ADDRESS": ADDRESS})
        read_until(driver, "The cluster has no node that can run cells, so the run waits for one to join.")
        cluster.start_node("small", tmp_path, WORKER)
        wait_until(lambda: states(tmp_path) == [("pending", 0)] * 3 + [("pass", 1)] * 3, driver)
        cluster.other.sees(demand=[[3, 1024]] * 2, reserved=0, idle=[True])
        cluster.start_node("large", tmp_path, WORKER, "--num-cpus=3")
        assert (ended(driver)[0], states(tmp_path)) == (0, [("pass", 1)] * 6)


@pytest.mark.slow
def test_a_node_without_a_sandbox_is_left_out_and_lost_cells_wait_for_another(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    with cluster_with(tmp_path) as cluster:
        (broken := cluster.home / "bin").mkdir()
        (broken / "bwrap").symlink_to("/bin/false")
        cluster.start_node("unfit", tmp_path, WORKER, "--num-cpus=8", PATH=f"{broken}:{os.environ['PATH']}")
        code, said = ended(drive(cluster, tmp_path))
        assert (code, "no node of the Ray cluster can run cells" in said, "bubblewrap" in said) == (2, True, True), said

        first = cluster.start_node("first", tmp_path, WORKER)
        driver = drive(cluster, tmp_path, harnesses=[command("slow", f"{ASK} && sleep 8 && {FIX}")])
        wait_until(lambda: len(cluster.keys_seen()) == 2, driver)
        os.killpg(first.pid, signal.SIGKILL)
        assert read_until(driver, "the run waits for one to join").count("is left out") == 1
        cluster.other.sees(demand=[DEFAULT] * 3, reserved=0)
        assert "running" not in [row.status for row in Stored(tmp_path).rows]
        cluster.start_node("second", tmp_path, WORKER)
        code, said = ended(driver)
        assert (code, states(tmp_path)) == (0, [("pass", 2), ("pass", 2), ("pass", 1)]), said


@pytest.mark.slow
def test_on_a_cluster_of_its_own_a_cell_asks_for_no_more_than_the_machine_has(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    path = run_file(tmp_path, executor="ray", repeats=2, limits={"cpus": 999, "memory_mb": 9_999_999})
    with private_network() as network:
        code, said = ended(network.drive(path))
        logs = {log.name for log in network.home.glob("ray/session_*/logs/*")}
    assert (code, states(tmp_path)) == (0, [("pass", 1)] * 2), said
    assert ("raylet.out" in logs, "dashboard.log" in logs) == (True, False)  # That server asks metadata addresses.
