import json

import pytest

from harness_evaluator.orchestrator.regrade import regrade
from harness_evaluator.stats.cell_analysis import VERSION
from harness_evaluator.store.journal import Journal
from tests.agents import ASK
from tests.gateway.rig import FakeProvider
from tests.support import FIX, IN_SHELL, Stored, cli, command, run, run_file, tiny_task

HARNESSES = [command("right", FIX), command("wrong", "touch note"), command("idle", "true")]


@pytest.fixture
async def stored(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    return await run(tmp_path, harnesses=HARNESSES, repeats=2)


def redo(stored, *conditions, more=()):
    return cli("run", stored.folder / "run.yaml", *(f"--redo={condition}" for condition in conditions), *more)


def test_matching_cells_run_again_and_their_attempts_are_kept(stored):
    conditions = ("Exit-Class=FAIL", "repeat=1", "harness=wrong", "harness=right")
    ahead = json.loads(redo(stored, *conditions, more=["--dry-run", "--json"]).stdout)
    assert (ahead["forecast"]["finished"], {row.attempts for row in stored.rows}) == (5, {1})
    done = redo(stored, *conditions)
    assert (done.returncode, "Redone with --redo: 1 cell." in done.stdout) == (0, True)
    with stored.open() as store:
        assert store.analyses.missing("test", VERSION) == []
    cli("report", "test", "--db", stored.folder / "results.db", "--output", stored.folder / "out")
    for kind in ("html", "md", "json"):
        assert "replaced by --redo for 1 attempt of wrong" in (stored.folder / f"out/test_report.{kind}").read_text()
    again = stored.row("wrong", repeat=1)
    assert [row for row in stored.rows if row.attempts > 1 or row.redone] == [again]
    assert (again.attempts, again.redone, again.status) == (2, 1, "completed")
    with stored.open() as store:
        assert [attempt.exit_class for attempt in store.attempts("test", again.cell_id)] == ["fail", "fail"]


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("time_limit", "expected FIELD=VALUE"),
        ("stop_reson=crashed", "Did you mean 'stop_reason'?"),
        ("harness=rihgt", "harness: idle, right, wrong"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(stored, condition, said):
    before, done = stored.rows, redo(stored, condition)
    assert (done.returncode, said in done.stderr, stored.rows) == (2, True, before)


async def test_a_redo_that_was_cut_off_resumes_and_no_regrade_brings_the_old_result_back(stored):
    with stored.open() as store:
        Journal(store, "test").redo([stored.row("right", repeat=0)])
        await regrade(store, "test")
        assert (store.analyses.missing("test", VERSION), len(list(store.analyses.records("test", VERSION)))) == ([], 5)
    assert (stored.row("right", repeat=0).status, stored.row("right", repeat=0).success) == ("pending", None)
    await run(stored.folder, harnesses=HARNESSES, repeats=2)
    assert (stored.row("right", repeat=0).exit_class, stored.row("right", repeat=0).redone) == ("pass", 1)


async def test_no_result_is_set_aside_without_the_money_to_run_it_again(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    async with FakeProvider() as fake:
        stored = await run(tmp_path, harnesses=[command("a", f"{ASK} && {FIX}")], models=fake.models, budget_usd=0.004)
    done = redo(stored, "exit_class=pass")
    assert (done.returncode, "Raise budget_usd" in done.stderr, stored.row().exit_class) == (2, True, "pass")


def test_a_new_run_has_nothing_to_redo(tmp_path):
    run_file(tmp_path)
    assert "has no results yet" in redo(Stored(tmp_path), "exit_class=fail").stderr
