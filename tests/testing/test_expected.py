"""Which tests count."""

import pytest

from harness_evaluator.config import Limits
from harness_evaluator.errors import SetupError
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.testing import first_runs as module
from harness_evaluator.testing.first_runs import expected_tests
from harness_evaluator.testing.grading import grade
from tests.support import TINY_TEST, new_file
from tests.tasks.projects import task_on, write

VISIBLE = "import pytest\ndef test_old(): pass\n@pytest.mark.skip\ndef test_never(): pass\n"
HIDDEN = """import pytest
from answer import VALUE

@pytest.mark.parametrize("text", ["a b", "c"])
def test_each(text): assert VALUE == 2

class TestIt:
    def test_value(self): assert VALUE > 1

@pytest.mark.skip
def test_skipped(): pass
"""
SOLUTION = new_file("answer.py", "VALUE = 2")


@pytest.fixture
def prepare(sandbox, tmp_path):
    def prepared(files=None, **keys):
        keys = {"test_command": "python -m pytest", "test_patch": new_file("tests/test_new.py", HIDDEN), **keys}
        files = {"tests/test_old.py": VISIBLE} if files is None else files
        return prepare_snapshot(sandbox, task_on(write(tmp_path, files), **keys))

    return prepared


async def test_they_are_derived_once_from_the_reference(sandbox, prepare, monkeypatch):
    snapshot = await prepare(solution_patch=SOLUTION)
    expected = await expected_tests(sandbox, snapshot)
    names = ("test_each[a b]", "test_each[c]", "TestIt::test_value")
    assert expected.fail_to_pass == tuple(f"tests/test_new.py::{name}" for name in names)
    assert expected.pass_to_pass == ("tests/test_old.py::test_old",)
    monkeypatch.setattr(module, "run_suite", None)
    assert await expected_tests(sandbox, snapshot) == expected


async def test_with_no_reference_a_file_that_cannot_load_is_read_for_its_names(sandbox, prepare):
    snapshot = await prepare()
    expected = await expected_tests(sandbox, snapshot)
    assert expected.fail_to_pass == ("tests/test_new.py::test_each", "tests/test_new.py::TestIt::test_value")
    assert (await grade(sandbox, snapshot, expected, Change(SOLUTION), Limits())).passed
    assert (
        await grade(sandbox, snapshot, expected, Change(new_file("answer.py", "VALUE = 3")), Limits())
    ).progress == 0.5


async def test_the_same_holds_for_unittest(sandbox, prepare):
    snapshot = await prepare({}, test_command="python -m unittest", test_patch=new_file("test_it.py", TINY_TEST))
    assert (await expected_tests(sandbox, snapshot)).fail_to_pass == ("test_it.Answer.test_value",)


async def test_a_test_whose_name_holds_the_time_is_still_the_same_test(sandbox, prepare):
    timed = (
        "import pytest, time\n@pytest.mark.parametrize('x', [time.time_ns(), repr(object())])\ndef test_now(x): pass"
    )
    snapshot = await prepare({"test_time.py": timed}, solution_patch=SOLUTION)
    expected = await expected_tests(sandbox, snapshot)
    assert (len(expected.fail_to_pass), len(expected.pass_to_pass)) == (3, 2)
    assert (await grade(sandbox, snapshot, expected, Change(SOLUTION), Limits())).passed


async def test_given_names_are_kept_as_given(sandbox, prepare):
    targets, others = ("tests/test_new.py::test_each[a",), ("tests/test_old.py::test_never",)
    snapshot = await prepare(solution_patch=SOLUTION, fail_to_pass=targets, pass_to_pass=others)
    expected = await expected_tests(sandbox, snapshot)
    verdict = await grade(sandbox, snapshot, expected, Change(SOLUTION), Limits())
    assert verdict.passed
    assert tuple(test.name for test in verdict.tests) == targets + others


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test_command": "true"}, "`true` reported no test"),
        ({"test_command": None}, "Add the command"),
        ({"test_patch": "--- a/no.py\n+++ b/no.py\n@@ -1 +1 @@\n-a\n+b"}, "test_patch does not apply"),
        ({"solution_patch": SOLUTION, "fail_to_pass": ["test_typo (test_it.Answer)"]}, "such as test_typo"),
        ({"solution_patch": new_file("answer.py", "VALUE = 3")}, "no passing test with the reference"),
    ],
)
async def test_a_task_that_cannot_tell_right_from_wrong_is_refused(sandbox, prepare, keys, message):
    base = {"files": {}, "test_command": "python -m unittest", "test_patch": new_file("test_it.py", TINY_TEST)}
    with pytest.raises(SetupError, match=message):
        await expected_tests(sandbox, await prepare(**base | keys))


async def test_an_oversized_change_gets_a_verdict_that_names_the_limits(sandbox, prepare):
    verdict = await grade(sandbox, await prepare(), None, Change("", too_large=True), Limits())
    assert (verdict.passed, verdict.error_class) == (False, "crash")
    assert "10 MB" in verdict.message


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"test_patch": None}, "Add a test to test_patch"),
        ({"test_patch": None, "solution_patch": SOLUTION}, "Add a test to test_patch"),
        (
            {"solution_patch": SOLUTION, "fail_to_pass": ["tests/test_old.py::test_old"], "pass_to_pass": []},
            "list them in fail_to_pass: tests/test_new.py",
        ),
    ],
)
async def test_a_task_that_any_edit_would_pass_is_refused_with_a_remedy(sandbox, prepare, keys, remedy):
    with pytest.raises(SetupError, match=f"any edit would pass.*{remedy}"):
        await expected_tests(sandbox, await prepare(**keys))


async def test_a_listed_test_that_passes_before_the_work_is_no_target(sandbox, prepare):
    old, new = "tests/test_old.py::test_old", "tests/test_new.py::TestIt"
    expected = await expected_tests(
        sandbox, await prepare(solution_patch=SOLUTION, fail_to_pass=[old, new], pass_to_pass=[])
    )
    assert (expected.fail_to_pass, expected.pass_to_pass) == ((new,), (old,))


async def test_with_no_reference_a_test_that_the_untouched_task_never_reached_counts(sandbox, prepare):
    old = "from answer import OLD\ndef test_old(): assert OLD\n"
    snapshot = await prepare(
        {"test_old.py": old}, test_command="sh -c 'python -m pytest tests && python -m pytest test_old.py'"
    )
    expected = await expected_tests(sandbox, snapshot)
    for value in (True, False):
        change = Change(new_file("answer.py", f"VALUE, OLD = 2, {value}"))
        assert (await grade(sandbox, snapshot, expected, change, Limits())).passed is value
