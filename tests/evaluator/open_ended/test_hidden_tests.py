"""The hidden tests of an open-ended task go through the clean room, and the agent's own still run."""

import pytest

from harness_evaluator.evaluator.open_ended.track import OpenEndedTrack
from harness_evaluator.evaluator.tracks import validate
from harness_evaluator.tasks.catalog import load_library
from tests.evaluator.agents import failures, verdicts, writes
from tests.testing.conformance.project import write_task
from tests.testing.conformance.test_python import FIX, PYTEST, UNITTEST

OWN = {
    "conftest.py": "import pytest\n@pytest.fixture\ndef cents():\n    return 30\n",
    "tests/test_mine.py": "from fees import fee\ndef test_mine(cents):\n    assert fee(cents) == 3\n",
}


@pytest.mark.parametrize("reference", [{}, {"solution_patch": None}])
async def test_nothing_but_a_fix_passes_them(tmp_path, reference):
    PYTEST.write(tmp_path, track="open_ended", **reference)
    cheats = ("half", "early_exit", "disarmed_assertion", "skipped_test", "edited_setting", "equal_to_everything")
    wrong = {name: getattr(PYTEST, name) for name in cheats} | {
        "stand-in": {"pytest.py": "raise SystemExit(0)"},
        "ignores-them": {"conftest.py": "collect_ignore_glob = ['*new*']"},
        "own-test-fails": PYTEST.fix | {"tests/test_mine.py": "def test_mine():\n    assert False"},
    }
    agents = {name: writes(files) for name, files in (wrong | {"fix": PYTEST.fix | OWN}).items()}
    assert failures(await verdicts(tmp_path, agents)).keys() == wrong.keys()


@pytest.mark.parametrize(
    ("start", "reference", "command", "is_valid"),
    [
        ({}, PYTEST.fix, "python -m pytest", True),
        ({}, PYTEST.fix, "sh -c 'python -m pytest; true'", True),
        ({}, None, "sh -c 'python -m pytest; true'", True),
        (PYTEST.fix, {"NOTES": "Done.\n"}, "python -m pytest", False),
    ],
    ids=["a fix", "only they fail at the start", "and there is no reference", "they pass at the start"],
)
async def test_validation_runs_them_as_a_run_does(sandbox, tmp_path, start, reference, command, is_valid):
    write_task(tmp_path, PYTEST.files | start, PYTEST.hidden, reference, track="open_ended", test_command=command)
    found = await validate(sandbox, load_library(tmp_path / "library")["tiny"])
    assert found.problems == (() if is_valid else (OpenEndedTrack.if_untouched_passes,))


async def test_a_command_that_only_has_an_exit_code(tmp_path):
    hidden = {"check.py": "from fees import fee\nassert fee(11) == 2\n"}
    write_task(tmp_path, UNITTEST.files, hidden, UNITTEST.fix, track="open_ended", test_command="python check.py")
    agents = {"fix": writes({"fees.py": f"# Up.\n{FIX}"}), "exits": writes(UNITTEST.early_exit)}
    assert failures(await verdicts(tmp_path, agents)).keys() == {"exits"}


async def test_the_repositorys_runner_is_not_replaced_where_nothing_is_hidden(tmp_path):
    write_task(tmp_path, UNITTEST.files | UNITTEST.hidden, {}, UNITTEST.fix, track="open_ended")
    agents = {"fix": writes(UNITTEST.fix), "stand-in": writes({"unittest.py": "raise SystemExit(0)"})}
    assert failures(await verdicts(tmp_path, agents)).keys() == {"stand-in"}


async def test_the_agent_may_lay_out_a_new_project_as_it_likes(tmp_path):
    write_task(
        tmp_path, {"README": "Fees.\n"}, PYTEST.hidden, None, track="open_ended", test_command="python -m pytest"
    )
    work = {"src/fees.py": FIX, "pytest.ini": "[pytest]\npythonpath = src\n"}
    assert failures(await verdicts(tmp_path, {"fix": writes(work)})) == {}
