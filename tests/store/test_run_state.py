"""Why a run stopped, from its lock and its database. tests/dashboard/test_stopped_runs.py kills a real one."""

import fcntl
import json
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.simulation import plan
from harness_evaluator.agent.outcomes import OUTCOMES
from harness_evaluator.config import RunConfig, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import Observer, execute, make_plan
from harness_evaluator.records import Attempt, Cell, StopReason
from harness_evaluator.store import Store
from harness_evaluator.store.journal import LaunchEnding
from harness_evaluator.store.lock import Holder, holder_of, holding, lock_path
from harness_evaluator.store.run_state import ANY_RUN_FILE, run_state
from harness_evaluator.store.totals import tally
from tests.reporting.runs import record_result
from tests.support import IN_SHELL, PROGRAM, require_program, run_file, tiny_task

CELLS = [Cell("test", "elm", "model-a", task, TaskTrack.SWE, 0) for task in ("one", "two")]
COMMAND = "harness-evaluator run 'my file.yaml'"
FORMAT_1 = Path(__file__).with_name("format-1.db")


@pytest.fixture
def journal(tmp_path):
    with Store.open(tmp_path / "results.db", create=True) as store:
        journal = plan(store, "test", CELLS)
        journal.launch(COMMAND, pilot=False)
        yield journal


def state_of(path, name="test"):
    with Store.read(path) as store:
        return run_state(store, store.run(name))


def stop(journal, cell, reason):
    journal.record(Attempt(cell, journal.begin(cell), reason, OUTCOMES[reason].exit_class, "It went wrong."))


@pytest.mark.parametrize(
    ("reason", "kind", "advice"),
    [
        (StopReason.KEY_REJECTED, "key_rejected", "set a key that works"),
        (StopReason.ACCOUNT_STOPPED, "account_stopped", "credit"),
        (StopReason.LOGIN_EXPIRED, "login_expired", "log in again"),
        (StopReason.MODEL_REJECTED, "model_rejected", "model's entry"),
        (StopReason.PROVIDER_OUTAGE, "provider_outage", "provider answers"),
        (StopReason.SETUP_FAILED, "incomplete", "To try those again"),
        (StopReason.RUN_BUDGET, "stopped", "To resume it, run"),  # The harness gave up waiting, and money is left.
    ],
)
def test_the_cells_say_why_a_run_ended(journal, reason, kind, advice):
    record_result(journal, CELLS[0], True, 0.1)
    stop(journal, CELLS[1], reason)
    journal.end(LaunchEnding.INCOMPLETE)
    state = state_of(journal.store.path)
    assert (state.kind, state.stopped, state.active, state.command) == (kind, True, False, COMMAND)
    assert advice in state.advice and "1 of the 2" in state.summary


def test_a_resume_forgets_the_earlier_error(journal):
    for cell in CELLS:
        stop(journal, cell, StopReason.KEY_REJECTED)
    with journal.store.connection as db:
        db.execute("UPDATE cells SET timestamp = '2020-01-01T00:00:00+00:00'")
    journal.begin(CELLS[0])
    row = journal.store.row("test", CELLS[0].id)
    assert (row.status, row.attempts, row.exit_class, row.error_message) == ("running", 2, None, "")
    assert "key" not in str(state_of(journal.store.path))


@pytest.mark.parametrize(("cost_mode", "needs_budget"), [("platform", True), ("subscription", False)])
def test_a_killed_pilot_with_no_money_left(journal, cost_mode, needs_budget):
    models = [{"name": "model-a", "provider": "anthropic", "cost_mode": cost_mode}]
    plan(journal.store, "test", CELLS, budget_usd=0, models=models).launch(COMMAND, pilot=True)
    state = state_of(journal.store.path)
    assert (state.kind, state.command) == ("killed", f"{COMMAND} --pilot")
    assert state.needs_budget == ("raise `budget_usd`" in state.advice) == needs_budget


def test_a_reader_sees_cut_off_cells_as_the_next_start_leaves_them(journal):
    journal.begin(CELLS[0])
    with Store.read(journal.store.path) as store:
        seen = store.rows("test"), tally(store, "test")
    journal.release()
    assert seen == (journal.store.rows("test"), tally(journal.store, "test"))
    assert state_of(journal.store.path).kind == "killed"


def test_only_a_run_counts_as_running_also_through_a_link(journal, tmp_path):
    journal.begin(CELLS[0])
    (link := tmp_path / "link.db").symlink_to(journal.store.path)
    for holder, kind, running in (
        (Holder.REGRADE, "regrading", 0),
        (Holder.RUN, "running", 1),
        (Holder.EDIT, "killed", 0),
    ):
        with holding(journal.store.path, "test", holder), Store.read(link) as store:
            assert (run_state(store, store.run("test")).kind, tally(store, "test").running) == (kind, running)


def test_a_run_that_ends_while_it_is_read_was_not_killed(journal):
    with Store.read(journal.store.path) as store:
        run = store.run("test")
        journal.end(LaunchEnding.INTERRUPTED)
        assert run_state(store, run).kind == "running"
    assert state_of(journal.store.path).kind == "interrupted"


@pytest.mark.parametrize("name", ["test", "n" * 128, "../a/b\0"])
def test_a_probe_makes_no_file_and_does_not_refuse_a_start(tmp_path, name):
    database = tmp_path / ("d" * 150)
    assert holder_of(database, name) is None and not list(tmp_path.iterdir())
    with holding(database, name, Holder.RUN), pytest.raises(InputError, match="already running"):
        assert (holder_of(database, name), holder_of(database, f"{name}2")) == (Holder.RUN, None)
        holding(database, name).__enter__()
    assert list(tmp_path.iterdir()) == [lock_path(database, name)]

    probe = lock_path(database, name).open()
    fcntl.flock(probe, fcntl.LOCK_SH)
    threading.Timer(0.05, probe.close).start()
    with holding(database, name):
        assert holder_of(database, name) is Holder.EDIT


async def test_a_pilot_that_ended_and_a_run_that_failed(tmp_path):
    class Failing(Observer):
        def began(self, summary):
            raise OSError("No room.")

    tiny_task(tmp_path, **IN_SHELL)
    planned = make_plan(RunConfig.from_yaml(run_file(tmp_path, repeats=2)))
    await execute(planned, pilot=True, check_arms=False, command=COMMAND)
    state = state_of(tmp_path / "results.db")
    assert (state.kind, state.command) == ("pilot_done", COMMAND) and "To run the rest" in state.advice
    with pytest.raises(OSError, match="No room"):
        await execute(planned, Failing(), check_arms=False)
    state = state_of(tmp_path / "results.db")
    assert (state.kind, state.command) == ("error", ANY_RUN_FILE)


def format_1_with(folder, status):
    with closing(sqlite3.connect(database := shutil.copy(FORMAT_1, folder))) as old, old:
        old.execute("UPDATE cells SET status = ?, exit_class = NULL WHERE status = 'failed'", [status])
        old.execute("UPDATE runs SET config = json_set(config, '$.budget_usd', 0.000001)")
    return database


def test_a_format_1_run_that_ran_out_of_money(tmp_path):
    state = state_of(format_1_with(tmp_path, "pending"), "first")
    assert (state.kind, state.needs_budget, state.command) == ("budget_spent", True, ANY_RUN_FILE)


def test_a_format_1_run_that_was_killed_in_a_read_only_folder(tmp_path):
    require_program("bwrap", "bubblewrap")
    database = format_1_with(tmp_path, "running")
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path, tmp_path]
    rows = json.loads(subprocess.check_output([*read_only, *PROGRAM, "results", "first", "--db", database, "--json"]))
    assert {row["run_state"] for row in rows} == {"killed"}
    assert {row["status"] for row in rows} == {"completed", "pending"}


def test_a_run_that_no_command_resumes_offers_none(journal):
    journal.launch("", pilot=False)
    state = state_of(journal.store.path)
    assert (state.kind, state.command) == ("killed", "") and "cannot be resumed" in state.advice
