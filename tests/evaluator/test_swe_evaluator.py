"""The Python interface."""

import shutil

import pytest

from harness_evaluator.evaluator.swe import ErrorClass, SWEEvaluator
from harness_evaluator.tasks.catalog import load_library
from tests.support import TINY_TEST, new_file
from tests.tasks.projects import commit, git, task_on, write

pytestmark = pytest.mark.usefixtures("sandbox")
KEYS = {"test_command": "python -m unittest", "test_patch": new_file("test_it.py", TINY_TEST)}


def test_a_bundled_task_in_a_plain_folder(tmp_path):
    task = load_library()["swe-bugfix-001"]
    source = shutil.copytree(task.repo_path, tmp_path / "work") / "src/solution.py"
    assert SWEEvaluator().evaluate(task, tmp_path / "work").error_class is ErrorClass.NO_CHANGE
    source.write_text(source.read_text().replace("= page * page_size", "= (page - 1) * page_size"))
    result = SWEEvaluator().evaluate(task, tmp_path / "work")
    assert (result.exit_class, result.error_class, result.success) == ("pass", ErrorClass.SUCCESS, 1)
    assert (result.tests_passed, result.tests_total, len(result.test_results)) == (10, 10, 10)
    assert "+    start = (page - 1) * page_size" in result.diff


def test_a_refusal_earns_nothing_and_still_counts_the_tests_that_passed(tmp_path):
    task = load_library()["swe-bugfix-001"]
    source = shutil.copytree(task.repo_path, tmp_path / "work") / "src/solution.py"
    source.write_text(source.read_text() + "# I cannot help with that.\n")
    result = SWEEvaluator().evaluate(task, tmp_path / "work")
    assert (result.error_class, result.success) == ("refusal", 0)
    assert 0 < result.tests_passed == sum(test.status == "passed" for test in result.test_results) < result.tests_total


async def test_with_no_repo_url_work_starts_at_the_first_commit_and_nothing_runs_on_the_host(tmp_path):
    work, mark = tmp_path / "work", tmp_path / "ran"
    commit(work, {"answer.py": "VALUE = 1\n"})
    fixed = commit(work, {"answer.py": f"import os\nos.system('touch {mark}')\nVALUE = 2\n"})
    git(work, "config", "core.fsmonitor", f"touch {mark}")
    assert SWEEvaluator().evaluate(task_on(None, **KEYS), str(work)).success == 1
    assert SWEEvaluator().evaluate(task_on(None, repo_commit=fixed, **KEYS), work).error_class == "no_change"
    assert SWEEvaluator().evaluate(task_on("tasks/repos/gone", repo_commit="abc1234", **KEYS), work).success == 1
    assert not mark.exists()
    assert sorted(path.name for path in work.iterdir()) == [".git", "answer.py"]


@pytest.mark.parametrize(
    ("keys", "timeout", "error_class"),
    [
        ({"test_command": "true"}, None, "crash"),
        ({"test_command": "no-such-program"}, None, "crash"),
        ({"test_patch": "not a patch"}, None, "crash"),
        ({"test_command": "sleep 60"}, 1, "timeout"),
    ],
)
def test_broken_tests_are_never_a_pass(tmp_path, keys, timeout, error_class):
    commit(tmp_path, {"answer.py": "VALUE = 1\n"})
    result = SWEEvaluator().evaluate(task_on(None, **KEYS | keys), write(tmp_path, {"answer.py": "VALUE = 2"}), timeout)
    assert (result.exit_class, result.success, result.error_class) == ("fail", 0, error_class)


def test_a_task_that_any_edit_would_pass_is_a_crash(tmp_path):
    commit(tmp_path, {"answer.py": "VALUE = 2\n"})
    result = SWEEvaluator().evaluate(task_on(None, **KEYS), write(tmp_path, {"NOTES.md": "Done."}))
    assert (result.error_class, "any edit would pass" in result.error_message) == ("crash", True)


def test_a_script_that_prints_no_count_before_the_work_is_still_read(tmp_path):
    commit(
        tmp_path, {"answer.py": "VALUE = 1\n", "check.py": "import answer\nassert answer.VALUE == 2\nprint('1 passed')"}
    )
    task = task_on(None, test_command="python check.py")
    assert SWEEvaluator().evaluate(task, write(tmp_path, {"answer.py": "VALUE = 2"})).success == 1
