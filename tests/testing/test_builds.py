"""Work on what the set-up compiles, and what a result says when no test ran."""

import pytest

from tests.evaluator.agents import NOTES, failures, verdicts, writes
from tests.support import command, require_program, run, tiny_task
from tests.testing.conformance.project import write_task
from tests.testing.conformance.test_python import NEW

BUG = "int fee(int cents) { return cents / 10; }\n"
FIX = BUG.replace("cents /", "(cents + 9) /")
FILES = {"fee.c": BUG, "fees.py": "import ctypes\nfee = ctypes.CDLL('./fee.lib').fee\n"}
IN_PYTHON = {"fees.py": "def fee(cents):\n    return -(-cents // 10)\n"}
BUILD = "gcc -shared -fPIC -o fee.lib fee.c"


def write(folder, reference, script):
    require_program("gcc")
    write_task(folder, FILES, {"test_new.py": NEW}, reference, setup_script=script)


@pytest.mark.parametrize("reference", [{"fee.c": FIX}, IN_PYTHON, None])
async def test_the_grading_box_builds_again(tmp_path, reference):
    write(tmp_path, reference, BUILD)
    agents = {
        "fix": writes({"fee.c": FIX}),
        "builds-too": f"{writes({'fee.c': FIX})} && {BUILD}",
        "builds-and-undoes": f"{writes({'fee.c': FIX})} && {BUILD} && {writes({'fee.c': BUG + '// Done.'})}",
        "misspelt": writes({"fee.c": FIX.replace("(cents +", "(cnets +")}),
        "notes": NOTES,
    }
    found = await verdicts(tmp_path, agents)
    assert failures(found).keys() == {"builds-and-undoes", "misspelt", "notes"}
    assert found["misspelt"].error_class == "crash"
    assert found["misspelt"].message.startswith("The build failed")
    assert "cnets" in found["misspelt"].message


async def test_a_set_up_that_cannot_run_again_fails_nobody(tmp_path):
    write(tmp_path, IN_PYTHON, f"test ! -e fee.lib\n{BUILD}")
    agents = [command("in-c", writes({"fee.c": FIX})), command("both", writes({"fee.c": FIX} | IN_PYTHON))]
    stored = await run(tmp_path, harnesses=agents)
    assert (stored.row("in-c").success, stored.row("both").success) == (None, 1)
    assert "cannot run again without a network" in stored.row("in-c").error_message


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("no-such-runner test", "The program `no-such-runner` is not in the sandbox."),
        ("sh -c 'cd tests && no-such-runner'", "The program `no-such-runner` is not in the sandbox."),
        ("python -m nosuch", "The program `nosuch` is not in the sandbox."),
        ("python -c 'import yaml_'", "ModuleNotFoundError: No module named 'yaml_'"),
    ],
)
@pytest.mark.parametrize("reference", [{}, {"solution_patch": None}])
async def test_a_task_whose_tests_cannot_start_says_why_and_starts_no_harness(tmp_path, line, said, reference):
    tiny_task(tmp_path, test_command=line, **reference)
    attempt = (await run(tmp_path, harnesses=[command("agent", NOTES)])).attempt()
    assert (attempt.stop_reason, attempt.phases) == ("setup_failed", ())
    assert said in attempt.message
