"""Runs that commit 6591691 stored, on every track, can be extended. Nothing in their folder may ever change."""

import json
import shutil
from pathlib import Path

import pytest

from harness_evaluator.config import Limits, RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.orchestrator.forecast import forecast
from harness_evaluator.stats.differences import RunFacts, unshared_tasks
from harness_evaluator.store import Store
from tests.support import cli, require_program


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("format_1_run"), tmp_path / "run"))


def results(folder, name):
    return json.loads(cli("results", name, "--db", "results.db", "--json", cwd=folder).stdout)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def extend(folder, name):
    """Add a repeat, and give the new rows."""
    before = results(folder, name)
    edit(folder / f"{name}.yaml", "repeats: 1", "repeats: 2")
    done = cli("run", f"{name}.yaml", cwd=folder)
    assert done.returncode == 0, done.stderr
    after = results(folder, name)
    assert [row for row in after if row["repeat"] == 0] == before
    added = [row for row in after if row["repeat"] == 1]
    assert [row["exit_class"] for row in added] == [row["exit_class"] for row in before]
    return added


def test_a_run_of_every_track_is_extended(folder):
    require_program("bwrap", "bubblewrap")
    assert {row["track"] for row in extend(folder, "tracks")} == {"swe", "multi_phase", "open_ended", "judge_loop"}


def test_a_run_that_is_graded_by_its_final_state_is_extended(folder, docker_engine):
    assert len(extend(folder, "final-state")) == 2


@pytest.mark.parametrize(
    ("run", "file", "old", "new", "said"),
    [
        ("tracks", "tasks.yaml", "naïve", "naive", "task fix: prompt changed"),
        ("tracks", "tasks.yaml", "Review it.", "Approve it.", "task reviewed: prompt changed"),
        ("tracks", "tasks.yaml", "weight: 2", "weight: 3", "task design: rubric changed"),
        ("tracks", "tasks.yaml", " env:", " agent_timeout_seconds: 9\n    env:", "fix: agent_timeout_seconds changed"),
        ("tracks", "repos/tiny/answer.txt", "1", "0", "task fix: repository changed"),
        ("tracks", "sums/evaluation/judge.py", "42", "43", "task sums: judge changed"),
        ("final-state", "state/tests/test.sh", "-c", "-ci", "task greet: tests changed"),
    ],
)
def test_a_changed_task_is_still_refused(folder, run, file, old, new, said):
    edit(folder / "library" / file, old, new)
    done = cli("run", f"{run}.yaml", "--dry-run", cwd=folder)
    assert (done.returncode, done.stderr.count(said)) == (2, 1)


def test_it_keeps_the_limits_that_it_began_with_and_compares_with_a_new_run(folder, monkeypatch):
    require_program("bwrap", "bubblewrap")
    monkeypatch.chdir(folder)
    resumed, ahead = forecast(make_plan(RunConfig.from_yaml("tracks.yaml")))
    config, task = resumed.config, resumed.tasks["fix"]
    assert (config.agent_seconds(task), config.limits_over(track_of(task).limits), ahead.finished) == (600, Limits(), 8)
    edit(folder / "tracks.yaml", "name: tracks", "name: new")
    fresh = RunConfig.from_yaml("tracks.yaml")
    assert (fresh.agent_seconds(task), fresh.limits_over(track_of(task).limits).memory_mb) == (1800, 8192)
    assert cli("run", "tracks.yaml").returncode == 0
    with Store.read("results.db") as store:
        old, new = (RunFacts(store, name, store.rows(name)) for name in ("tracks", "new"))
    assert unshared_tasks(old, new).changed == ()


def test_its_scripted_model_still_speaks_every_api(folder, monkeypatch):
    monkeypatch.chdir(folder)
    edit(folder / "tracks.yaml", "oracle, adapter: oracle}, {name: noop, adapter: noop", "codex, adapter: codex")
    resumed, _ = forecast(make_plan(RunConfig.from_yaml("tracks.yaml")))
    assert (len(resumed.cells), resumed.skipped) == (4, {})
    edit(folder / "tracks.yaml", "name: tracks", "name: new")
    with pytest.raises(InputError, match="Codex speaks the responses API"):
        make_plan(RunConfig.from_yaml("tracks.yaml"))
