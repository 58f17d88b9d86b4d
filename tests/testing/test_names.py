"""Names as data sets list them, and tests that share one."""

import pytest

from harness_evaluator.testing.names import ReportedNames
from tests.evaluator.agents import NOTES, failures, verdicts, writes
from tests.testing.conformance.project import write_task
from tests.testing.conformance.test_python import BUG, FIX, HALF

REPORTED = [
    "t.py::test_unit[m / s]",
    "t.py::test_unit[mile]",
    "t.py::test_up",
    "t.py::test_upper",
    "app.tests.Cart.test_empty",
    "test/cart.js > Cart > is empty at first",
]


@pytest.mark.parametrize(
    ("listed", "numbers"),
    [
        ("t.py::test_up", [2]),
        ("t.py", [0, 1, 2, 3]),
        ("t.py::test_unit", [0, 1]),
        ("t.py::test_unit[m", [0]),
        ("t.py::test_unit[mi", [1]),
        ("t.py::test_up PASSED [ 50%]", [2]),
        ("FAILED t.py::test_unit[m / s] - assert 1 == 2", [0]),
        ("\x1b[32mt.py::\x1b[1mtest_up\x1b[0m", [2]),
        ("Applying 0001... test_empty (app.tests.Cart)", [4]),
        ("test/cart.js | Cart is empty at first", [5]),
        ("is empty at first", [5]),
        ("cart.js | is empty at first", [5]),
        ("test/cart.js | Cart is empty ", [5]),
        ("test/other.js | is empty at first", []),
        ("t.py::test_u", []),
        ("other.py::test_up", []),
        ("...", []),
    ],
)
def test_what_a_listed_name_stands_for(listed, numbers):
    assert list(ReportedNames(REPORTED).matching(listed)) == [REPORTED[number] for number in numbers]


HIDDEN = """import pytest
from fees import fee

@pytest.mark.parametrize("case", ["11 is 2", "1 is 1", "1 is never 1.5", "20 is 2", "20 is 2 again"])
def test_fee(case):
    cents, _, due, *_ = case.split()
    assert str(fee(int(cents))) == due
"""


async def test_ids_that_are_cut_short_or_junk_neither_hide_a_failure_nor_void_the_task(tmp_path):
    lists = {
        "fail_to_pass": ["t.py::test_fee[11", "t.py::test_fee[1", "=== 5 items ==="],
        "pass_to_pass": ["t.py::test_fee[20", "[100%]", "gone.py::test_it"],
    }
    keys = {"test_command": "python -m pytest t.py", "scoring": "swebench", **lists}
    write_task(tmp_path, {"fees.py": BUG}, {"t.py": HIDDEN}, {"fees.py": FIX}, **keys)
    found = await verdicts(
        tmp_path, {"fix": writes({"fees.py": FIX}), "half": writes({"fees.py": HALF}), "notes": NOTES}
    )
    assert {name: verdict.success for name, verdict in found.items()} == {"fix": 1, "half": 2 / 3, "notes": 1 / 3}
    assert "=== 5 items ===, [100%], gone.py::test_it" in found["fix"].caveats[0]


@pytest.mark.parametrize(
    ("twin", "reference"), [("<skipped/>", True), ("<skipped/>", False), ("<failure/>", True), ("", True)]
)
async def test_a_twin_of_the_same_name_hides_nothing(tmp_path, twin, reference):
    script = f"""case $(cat answer) in
    two) own='<testcase name="a"/>';;
    one) own='<testcase name="a"><error/></testcase>';;
esac
echo "<testsuite><testcase name='a'>{twin}</testcase>$own</testsuite>" > report.xml
"""
    keys = {"test_command": "sh check.sh", "test_report": "report.xml"}
    write_task(
        tmp_path, {"answer": "one\n", "check.sh": script}, {}, {"answer": "two\n"} if reference else None, **keys
    )
    found = await verdicts(tmp_path, {"fix": "echo two > answer", "quits": "echo quit > answer", "notes": NOTES})
    assert failures(found).keys() == {"quits", "notes"}
