"""Stored runs that are hard on a table: long names, reviewers, long fields, extreme figures and many cells."""

from itertools import product

from benchmarks.simulation import plan
from harness_evaluator.config import TaskTrack
from harness_evaluator.records import Attempt, Cell, Conditions, ExitClass, Phase, StopReason, Verdict
from harness_evaluator.store import Store

LONG = "claude-code-with-the-payments-teams-instructions-and-skills"
MODEL = "anthropic/claude-sonnet-5-20261001-extended-context"
REVIEWERS = ("strict-reviewer-with-a-very-long-name", "kind")
TITLES = {"task-1": "Round 100% of ÜBER refunds", "task-10": "Keep snake_case", "task-2": "Keep snakeXcase"}
SUCCESSES = {"task-1": 1.0, "task-10": 2 / 3, "task-2": 0.998}
OUTPUT = "first line\n" + '😀 "quoted" \x1b[0m\r\n' * 20_000 + "last line"
DIFFERENCE = "It runs without `--fast`."


def record(journal, cell, success, cost, seconds, tokens=1000, **fields):
    passed = success == 1
    verdict = Verdict(passed, success, "success" if passed else "partial", "" if passed else "Some tests failed.")
    phases = (Phase("work", cell.model, StopReason.FINISHED, seconds),)
    ending = ExitClass.PASS if passed else ExitClass.FAIL
    journal.record(
        Attempt(cell, journal.begin(cell), StopReason.FINISHED, ending, "", verdict, phases=phases, **fields)
    )
    with journal.store.connection as db:
        db.execute(
            "UPDATE cells SET total_cost = ?1, cold_cost = ?1, input_tokens = 900 - ?2 % 900, output_tokens = 0, "
            "cache_read_tokens = ?2, cache_write_tokens = 0, effort = harness, served_model = model "
            "WHERE run_name = ?3 AND cell_id = ?4",
            [cost, tokens, cell.run_name, cell.id],
        )


def wordy(path, name="wordy"):
    """Two harnesses and one model, with either of two reviewers or none."""
    arms = product((LONG, "pi"), (*REVIEWERS, None), TITLES)
    cells = [Cell(name, harness, MODEL, task, TaskTrack.MULTI_PHASE, 0, reviewer) for harness, reviewer, task in arms]
    models = [{"name": model, "provider": "anthropic"} for model in (MODEL, *REVIEWERS)]
    conditions = Conditions("command", "1.0", "messages", differences=(DIFFERENCE,))
    with Store.open(path, create=True) as store:
        journal = plan(store, name, cells, models=models)
        journal.name_tasks(TITLES)
        for number, cell in enumerate(cells):
            figures = SUCCESSES[cell.task_id], 0.2 + number / 20, 40 + number, number * 7919 % 13 * 5000
            record(journal, cell, *figures, stdout="" if number else OUTPUT, conditions=conditions)


def extreme(path, name="extreme"):
    """Two tasks, on which the costs and times lie orders of magnitude apart."""
    figures = {
        ("quick", "one"): (1, 0.000001, 0.02),
        ("quick", "two"): (0.5, 0.000002, 0.03),
        ("slow", "one"): (1, 0.00002, 900),
        ("slow", "two"): (1, 0.00003, 9000),
    }
    cells = [Cell(name, harness, "model-a", task, TaskTrack.SWE, 0) for harness, task in figures]
    with Store.open(path, create=True) as store:
        journal = plan(store, name, cells)
        for cell in cells:
            record(journal, cell, *figures[cell.harness, cell.task_id])


def large(path, name="large"):
    """2,500 cells of five harnesses, none of which has run."""
    matrix = product("abcde", range(100), range(5))
    cells = [Cell(name, harness, "model-a", f"t{task:03}", TaskTrack.SWE, repeat) for harness, task, repeat in matrix]
    with Store.open(path, create=True) as store:
        plan(store, name, cells)
