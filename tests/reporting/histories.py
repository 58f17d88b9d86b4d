"""Several stored runs of the same arms, as a database has after some months."""

from dataclasses import replace
from itertools import product

from benchmarks.simulation import plan
from harness_evaluator.config import TaskTrack
from harness_evaluator.records import Arm, Attempt, Cell, Conditions, ExitClass, Phase, StopReason, Verdict
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Fingerprint

ELM = Arm("elm", "model-a")
TASKS = [f"t{number}" for number in range(8)]


def store_run(
    path,
    name,
    day,
    fails=(),
    *,
    arms=(ELM,),
    tasks=TASKS,
    pending=(),
    cost=0.5,
    version="1.0",
    edited=(),
    files=None,
    served="model-a-0101",
    track=TaskTrack.SWE,
    repeats=1,
    **conditions,
):
    """`fails` holds tasks, or a task with one of its repeats. `edited` tasks have another prompt."""
    with Store.open(path, create=True) as store:
        cells = [
            Cell(name, arm.harness, arm.model, task, track, repeat, arm.reviewer)
            for arm, task, repeat in product(arms, tasks, range(repeats))
        ]
        names = sorted({arm.harness for arm in arms})
        harnesses = [{"name": each, "adapter": "command", "files": dict.fromkeys(files or (), "x")} for each in names]
        journal = plan(store, name, cells, harnesses=harnesses)
        journal.define(Fingerprint("harness", each, {"version": version, "files": str(files)}) for each in names)
        journal.define(Fingerprint("task", task, {"prompt": ("a" if task in edited else "b") * 64}) for task in tasks)
        journal.name_tasks({task: f"Mend the <b>{task}</b> refund" for task in tasks})
        ran_under = replace(Conditions(harness_version=version, sandbox="bubblewrap"), **conditions)
        for cell in (cell for cell in cells if cell.task_id not in pending):
            passed = cell.task_id not in fails and (cell.task_id, cell.repeat) not in fails
            verdict = Verdict(passed, float(passed), "success" if passed else "no_change")
            phases = (Phase("work", cell.model, StopReason.FINISHED, 12.0),)
            ending = ExitClass.PASS if passed else ExitClass.FAIL
            journal.record(
                Attempt(cell, 1, StopReason.FINISHED, ending, "", verdict, phases=phases, conditions=ran_under)
            )
        with store.connection as db:
            for task in set(tasks) - set(pending):
                price = cost.get(task) if isinstance(cost, dict) else cost
                sql = "UPDATE cells SET total_cost = ?, served_model = ? WHERE run_name = ? AND task_id = ?"
                db.execute(sql, [price, served, name, task])
            started = f"2026-{1 + day // 28:02}-{1 + day % 28:02}T10:00:00+00:00"
            db.execute("UPDATE runs SET created_at = ?1, updated_at = ?1 WHERE name = ?2", [started, name])
