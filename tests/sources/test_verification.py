from dataclasses import replace

import pytest

from harness_evaluator.config import TaskSpec
from harness_evaluator.sandbox import Completed
from harness_evaluator.sources.mining.verification import Dropped, list_tests
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.testing.runners.base import TestStatus as Status
from harness_evaluator.testing.suite import SuiteRun
from harness_evaluator.testing.validation import RepeatedRuns
from tests.support import new_file


async def test_a_flaky_test_is_left_out_unless_the_task_rests_on_it(sandbox):
    keys = {"test_command": "python -m unittest", "solution_patch": new_file("shop.py", "TOTAL = 3\n")}
    snapshot = await prepare_snapshot(sandbox, TaskSpec(id="t", name="", track="swe", task_prompt="Add up.", **keys))
    good = SuiteRun(dict.fromkeys(("new", "old", "moody"), (Status.PASSED,)), (Status.FAILED,), Completed(0, "", "", 1))

    def failing(name):
        return replace(good, outcomes={**good.outcomes, name: (Status.FAILED,)})

    task = list_tests(RepeatedRuns(snapshot, [good, failing("moody"), good], [failing("new")] * 2))
    assert (task.fail_to_pass, task.pass_to_pass) == (("new",), ("old",))
    for solved, untouched in (
        ([good, good, failing("new")], [failing("new")] * 2),
        ([good] * 3, [failing("new"), good]),
    ):
        with pytest.raises(Dropped, match="flaky"):
            list_tests(RepeatedRuns(snapshot, solved, untouched))
