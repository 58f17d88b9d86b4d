"""Parts of a run that were made apart, and are joined by an import."""

import asyncio
import json
from dataclasses import replace
from itertools import product

import pytest
import yaml

from benchmarks.simulation import plan
from harness_evaluator.config import TaskTrack
from harness_evaluator.config.run import in_seeded_order
from harness_evaluator.errors import InputError
from harness_evaluator.records import (
    Attempt,
    Call,
    CallState,
    Capture,
    Cell,
    ExitClass,
    Status,
    StopReason,
    Trace,
    Verdict,
)
from harness_evaluator.stats.decision import stored_decisions
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Fingerprint, Journal
from tests.reporting.runs import record_result
from tests.stored_runs.support import dump, export, report, send
from tests.support import FIX, IN_SHELL, Stored, cli, command, run_file, tiny_task

CELL = Cell("test", "elm", "model-a", "one", TaskTrack.SWE, 0)
TASKS = [f"task-{number}" for number in range(60)]
ARMS = list(product(("elm", "birch"), ("model-a", "model-b")))


def machine(folder, ids=("a", "b", "c", "d"), **task):
    """Each has a library of its own, at another path."""
    for name in ids:
        tiny_task(folder, id=name, **IN_SHELL, **task)
    return folder


def run(folder, harnesses=("fixes", "fails"), **keys):
    lines = {"fixes": FIX, "fails": "echo 'VALUE = 3' > answer.py"}
    entries = [command(name, lines[name]) if isinstance(name, str) else name for name in harnesses]
    done = cli("run", run_file(folder, harnesses=entries, **keys))
    assert done.returncode == 0, done.stderr
    return folder / "results.db"


def test_two_halves_of_a_real_run_give_the_decision_of_the_whole_and_resume(tmp_path):
    whole = run(machine(tmp_path / "whole"))
    mine = run(machine(tmp_path / "mine"), tasks=["a", "b"])
    theirs = run(machine(tmp_path / "theirs"), tasks=["c", "d"])
    cli("runs", "export", "test", "--output", tmp_path / "half", "--db", theirs)
    done = cli("runs", "import", tmp_path / "half", "--db", mine)
    assert "Added 4 results to run 'test', which now has 8." in done.stdout
    joined = report(mine, "test")["json"]
    assert joined["decisions"] == report(whole, "test")["json"]["decisions"]
    assert joined["decisions"][0]["choice"]["harness"] == "fixes"

    before = Stored(tmp_path / "mine").rows
    (tmp_path / "joined.yaml").write_text(yaml.safe_dump(joined["run"]["config"] | {"repeats": 2}))
    assert cli("run", tmp_path / "joined.yaml").returncode == 0
    after = Stored(tmp_path / "mine").rows
    assert ([row for row in after if not row.repeat], len(after)) == (before, 16)


def test_what_does_not_agree_is_named_and_nothing_joins(tmp_path):
    mine = run(machine(tmp_path / "mine", "ab"), ["fixes"])
    machine(tmp_path / "theirs", "ac")
    machine(tmp_path / "theirs", "b", task_prompt="Make it two.")
    models = [{"name": "claude-sonnet-5", "provider": "scripted", "effort": "low"}]
    theirs = run(tmp_path / "theirs", [command("fixes", f"{FIX} # sooner"), "fails"], models=models, network="none")
    before = dump(mine)
    done = cli("runs", "import", export(theirs, "test"), "--db", mine)
    named = [line.strip().partition(" is {")[0] for line in done.stderr.splitlines() if line.startswith("  ")]
    assert sorted(named) == [
        "harness fixes: config",
        'model claude-sonnet-5: effort is null here, and "low" in the file',
        'run: network is "packages" here, and "none" in the file',
        "task b: prompt",
    ]
    assert (done.returncode, dump(mine)) == (2, before)
    assert send(theirs, "test", mine, new_name="theirs").results == 6


def part(path, arms=ARMS, tasks=TASKS, played=None, **settings):
    """elm with model-a is the cheapest, and passes nearly all. Each result is the same whoever makes it."""
    cells = [Cell("test", *arm, task, TaskTrack.SWE, 0) for arm, task in product(arms, tasks)]
    pairing = [
        {"name": name, "adapter": "command", "models": [model for harness, model in arms if harness == name]}
        for name in sorted({harness for harness, _ in arms})
    ]
    with Store.open(path, create=True) as store:
        journal = plan(store, "test", cells, harnesses=pairing, tasks=list(tasks), **settings)
        for cell in cells:
            rank = ARMS.index((cell.harness, cell.model))
            if played is None or cell.task_id in played:
                record_result(journal, cell, TASKS.index(cell.task_id) % 10 < 9 - 2 * rank, 0.25 * (1 + rank))
        journal.change_status([cell.id for cell in cells], Status.PENDING, Status.NOT_NEEDED)
    return path


def decided(path):
    with Store.read(path) as store:
        return stored_decisions(store, store.run("test"), store.rows("test"))


@pytest.mark.parametrize("stop", ["never", "when_settled"])
@pytest.mark.parametrize(
    "halves",
    [
        ({"tasks": TASKS[:25]}, {"tasks": TASKS[25:]}),
        ({"arms": ARMS[2:]}, {"arms": ARMS[:2]}),
        ({"arms": [ARMS[1], ARMS[2]]}, {"arms": [ARMS[0], ARMS[3]]}),
        ({"tasks": TASKS[:40]}, {"tasks": TASKS[20:]}),
    ],
    ids=["tasks", "harnesses", "pairs", "overlapping"],
)
def test_however_it_is_split_the_decision_is_the_wholes(tmp_path, halves, stop):
    mine, theirs = (part(tmp_path / f"{number}.db", stop=stop, **half) for number, half in enumerate(halves))
    assert send(theirs, "test", mine).results == 240
    (decision,) = decided(mine)
    assert [decision] == decided(part(tmp_path / "whole.db", stop=stop))
    assert (str(decision.choice), decision.settled, len(decision.arms)) == ("elm with model-a", True, 4)


def test_cells_that_a_half_could_spare_are_owed_to_the_whole(tmp_path):
    order = in_seeded_order(TASKS, 0)
    mine = part(tmp_path / "mine.db", tasks=order[:30], played=order[:2], stop="when_settled")
    send(part(tmp_path / "theirs.db", tasks=order[30:], stop="when_settled"), "test", mine)
    totals = report(mine, "test")["json"]["totals"]
    assert (totals["not_needed"], totals["pending"]) == (0, 28 * 4)


class Side:
    """One person's database, with the one cell."""

    def __init__(self, path, **settings):
        self.path = path
        with Store.open(path, create=True) as store:
            plan(store, "test", [CELL], **settings)

    def attempt(self, ending, cost):
        with Store.open(self.path) as store:
            journal = Journal(store, "test")
            number = journal.begin(CELL)
            trace = Trace("test", CELL.id, number, "work")
            call = Call(f"call-that-cost-{cost}", trace, CELL.id, "anthropic", None, "POST", "/", cost)
            asyncio.run(store.calls.record(replace(call, state=CallState.COMPLETE, spend_usd=cost)))
            asyncio.run(store.calls.keep(call, Capture(request_body=str(cost).encode())))
            verdict = Verdict(ending == "pass", float(ending == "pass"), "success") if "kill" not in ending else None
            journal.record(Attempt(CELL, number, StopReason.FINISHED, ExitClass(ending), str(cost), verdict))
        return self

    def redo(self):
        with Store.open(self.path) as store:
            Journal(store, "test").redo(store.rows("test"))
        return self

    def define(self, *fingerprints):
        with Store.open(self.path) as store:
            Journal(store, "test").define(fingerprints)
        return self

    def take(self, other):
        imported = send(other.path, "test", self.path)
        once = dump(self.path)
        assert send(other.path, "test", self.path).results_added == 0
        assert dump(self.path) == once
        return imported

    @property
    def history(self):
        """The outcome, and what each attempt cost. Its record, its call and its conversation must all say the same."""
        with Store.read(self.path) as store:
            (row,), attempts = store.rows("test"), store.attempts("test", CELL.id)
            calls = sorted(store.calls.select("test"), key=lambda call: call.trace.attempt)
            costs = [int(call.spend_usd) for call in calls]
            assert [int(store.calls.capture(call.id).request_body) for call in calls] == costs
        assert [(each.number, int(each.message)) for each in attempts] == list(enumerate(costs, 1))
        assert [call.trace.attempt for call in calls] == [each.number for each in attempts]
        assert (row.attempts, row.spend_usd) == (len(costs), sum(costs))
        return row.exit_class, costs


@pytest.fixture
def mine(tmp_path):
    return Side(tmp_path / "mine.db")


@pytest.fixture
def theirs(tmp_path):
    return Side(tmp_path / "theirs.db")


def test_of_two_results_yours_counts_and_both_are_paid_for(mine, theirs):
    imported = mine.attempt("fail", 1).take(theirs.attempt("pass", 2))
    assert (imported.results_added, imported.kept_own, mine.history) == (0, (CELL.id,), ("fail", [2, 1]))


def test_their_result_follows_your_failed_attempts(mine, theirs):
    imported = mine.attempt("retryable_kill", 1).take(theirs.attempt("retryable_kill", 2).attempt("pass", 4))
    assert (imported.results_added, mine.history) == (1, ("pass", [1, 2, 4]))


def test_a_run_that_went_on_elsewhere_comes_back_without_doubles(mine, theirs):
    theirs.take(mine.attempt("retryable_kill", 1))
    mine.take(theirs.attempt("fail", 2))
    assert mine.history == ("fail", [1, 2])
    mine.take(theirs.redo())
    assert mine.history == ("fail", [1, 2])
    assert mine.take(theirs.attempt("pass", 4)).kept_own == ()
    assert mine.history == theirs.history == ("pass", [1, 2, 4])


def test_a_result_that_you_set_aside_does_not_come_back(mine, theirs):
    theirs.take(mine.attempt("fail", 1))
    mine.redo().take(theirs)
    assert mine.history == (None, [1])


def test_a_name_without_results_takes_their_meaning(mine, theirs):
    mine.define(Fingerprint("task", "one", {"prompt": "old"}))
    mine.take(theirs.attempt("pass", 1).define(Fingerprint("task", "one", {"prompt": "new"})))
    assert [json.loads(row[3]) for row in dump(mine.path)["meanings"]] == [{"prompt": "new"}]


@pytest.mark.parametrize(("variable", "joins"), [("DOCS_TOKEN", True), ("MODE", False)])
def test_each_person_may_have_their_own_key(tmp_path, variable, joins):
    mine, theirs = (
        Side(tmp_path / f"{who}.db", harnesses=[{"name": "elm", "adapter": "command", "env": {variable: who}}])
        .attempt("pass", len(who))
        .define(Fingerprint("harness", "elm", {"env": f"digest of {who}"}))
        for who in ("mine", "theirs")
    )
    if joins:
        assert "a secret in its env differs" in mine.take(theirs).notices[0]
    else:
        with pytest.raises(InputError, match="harness elm: env\n"):
            mine.take(theirs)
