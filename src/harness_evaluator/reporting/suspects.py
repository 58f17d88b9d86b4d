"""The tasks on which every arm failed the same test. That says more about the task than about the arms."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness_evaluator.records import ExitClass, Row, Status
from harness_evaluator.store import Store

MOST_TASKS = 200
"""Each costs a reading of its attempts."""
SUSPICION = "On these tasks the same test failed every time. Check that the prompt states what that test needs."
_ATTEMPTED = ("partial", "wrong_approach", "overfit", "crash")
"""A cell that changed nothing fails every test, and shows nothing of the prompt."""


@dataclass(frozen=True, slots=True)
class SuspectTask:
    task_id: str
    title: str | None
    tests: tuple[str, ...]


def suspect_tasks(store: Store, rows: Iterable[Row]) -> list[SuspectTask]:
    by_task = defaultdict(list)
    for row in rows:
        if row.status == Status.COMPLETED:
            by_task[row.task_id].append(row)
    unsolved = [task for task in sorted(by_task) if _none_passed(by_task[task])][:MOST_TASKS]
    titles = store.task_titles(by_task[unsolved[0]][0].run_name) if unsolved else {}
    found = (SuspectTask(task, titles.get(task), _failed_by_all(store, by_task[task])) for task in unsolved)
    return [suspect for suspect in found if suspect.tests]


def _none_passed(results: Sequence[Row]) -> bool:
    arms = {row.arm for row in results if row.error_class in _ATTEMPTED}
    return len(arms) > 1 and all(row.exit_class != ExitClass.PASS for row in results)


def _failed_by_all(store: Store, results: Sequence[Row]) -> tuple[str, ...]:
    shared: set[str] | None = None
    for row in results:
        attempt = store.attempt(row.run_name, row.cell_id)
        tests = attempt.verdict.tests if attempt and attempt.verdict else ()
        failed = {test.name for test in tests if test.status != "passed"}
        if not (shared := failed if shared is None else shared & failed):
            break
    return tuple(sorted(shared or ()))
