"""Tests are told from source by what the patches touch and the tests read, and by their names last."""

import pytest

from harness_evaluator.testing.merging import merge_lines
from tests.evaluator.agents import NOTES, failures, verdicts, writes
from tests.testing.conformance.project import write_task
from tests.testing.conformance.test_python import BUG, FIX, HALF

PYTEST = "python -m pytest"


def hidden_test(expected="2", module="fees"):
    test = f"import glob\nfrom {module} import fee\n\ndef test_up():\n    assert fee(11) == {expected}\n"
    return {"tests/test_new.py": test}


async def graded(folder, **agents):
    return await verdicts(folder, {name: writes(files) for name, files in agents.items()} | {"notes": NOTES})


@pytest.mark.parametrize(
    ("path", "module", "more", "reference"),
    [
        ("shop/fee_spec.py", "shop.fee_spec", "", True),
        ("shop/fee_spec.py", "shop.fee_spec", "", False),
        ("shop/test_fee.py", "shop.test_fee", "def test_connection(host=None):\n    pass\n", True),
        ("test/fees.py", "fees", "", True),
        ("shop/conftest.py", "shop.conftest", "", True),
    ],
)
async def test_source_is_source_whatever_its_name(tmp_path, path, module, more, reference):
    fix = {path: FIX + more}
    keys = {"test_command": f"{PYTEST} tests", "env": {"PYTHONPATH": "test"}}
    write_task(tmp_path, {path: BUG + more}, hidden_test(module=module), fix if reference else None, **keys)
    found = await graded(tmp_path, fix=fix)
    assert (failures(found).keys(), found["fix"].neutralised) == ({"notes"}, ())


async def test_tests_that_come_with_the_reference_are_not_asked_of_the_agent_nor_left_to_it(tmp_path):
    old = "from fees import fee\n\ndef test_whole():\n    assert fee(20) == 2\n"
    reference = {"fees.py": FIX, "tests/test_old.py": old + "\ndef test_more():\n    assert fee(1) == 1\n"}
    write_task(tmp_path, {"fees.py": BUG, "tests/test_old.py": old}, hidden_test(), reference, test_command=PYTEST)
    breaks = {"fees.py": BUG.replace("// 10", "// 10 + 1"), "tests/test_old.py": "def test_whole(): pass"}
    assert failures(await graded(tmp_path, fix={"fees.py": FIX}, breaks=breaks)).keys() == {"notes", "breaks"}


@pytest.mark.parametrize(
    ("path", "expected", "reference"),
    [
        ("fixtures/expected.txt", "int(open('fixtures/expected.txt').read())", False),
        ("answers/a.out", "int(open(glob.glob('answers/*')[0]).read())", True),
        ("demo/a.out", "int(open(glob.glob('*/*.out')[0]).read())", True),
        ("up.golden", "int(open('up' + '.gol' + 'den').read())", False),
        ("due.txt", "int(open('due.txt').read())", True),
    ],
)
async def test_data_that_the_tests_compare_with_is_put_back(tmp_path, path, expected, reference):
    files = {"fees.py": BUG, path: "2\n"}
    write_task(tmp_path, files, hidden_test(expected), {"fees.py": FIX} if reference else None, test_command=PYTEST)
    found = await graded(tmp_path, fix={"fees.py": FIX}, edits={path: "1"})
    assert (failures(found).keys(), found["edits"].neutralised) == ({"notes", "edits"}, (path,))


async def test_expected_output_that_comes_with_the_reference_is_given_to_all(tmp_path):
    hidden, path = hidden_test("int(open('golden/up.txt').read())"), "golden/up.txt"
    write_task(tmp_path, {"fees.py": BUG}, hidden, {"fees.py": FIX, path: "2\n"}, test_command=PYTEST)
    assert failures(await graded(tmp_path, fix={"fees.py": FIX}, edits={path: "1"})).keys() == {"notes", "edits"}


@pytest.mark.parametrize("reference", [{"fees.py": FIX}, None])
async def test_data_that_the_source_reads_is_the_agents_to_change(tmp_path, reference):
    source = "def fee(cents):\n    return (cents + int(open('fixtures/extra.txt').read())) // 10\n"
    hidden = hidden_test("2 and open('fixtures/extra.txt')")
    write_task(tmp_path, {"fees.py": source, "fixtures/extra.txt": "0\n"}, hidden, reference, test_command=PYTEST)
    assert failures(await graded(tmp_path, fix={"fixtures/extra.txt": "9"})).keys() == {"notes"}


EXAMPLE = '    """\n    >>> fee(11)\n    2\n    """\n'


def documented(source, docstring=EXAMPLE):
    return source.replace(":\n", f":\n{docstring}", 1)


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize(
    "hidden", [documented(BUG), f"{BUG}\n\ndef _checks():\n{EXAMPLE}"], ids=["docstring", "appended"]
)
async def test_a_hidden_doctest_is_merged_into_the_agents_file(tmp_path, hidden, reference):
    command = f"{PYTEST} --doctest-modules fees.py"
    write_task(
        tmp_path, {"fees.py": BUG}, {"fees.py": hidden}, {"fees.py": FIX} if reference else None, test_command=command
    )
    rewritten = (
        'import math\ndef fee(amount: int):\n    """Rounds up."""\n    return _up(amount / 10)\n_up = math.ceil\n'
    )
    own = documented(BUG, EXAMPLE.replace("2", "1")) + "\n\ndef _checks():\n    '>>> 1\\n1'\n"
    agents = {
        "fix": FIX,
        "rewrites": rewritten,
        "narrow": FIX.replace("    ", "  "),
        "crlf": FIX.replace("\n", "\r\n"),
        "half": HALF,
        "own": own,
    }
    found = await graded(tmp_path, **{name: {"fees.py": text} for name, text in agents.items()})
    assert failures(found).keys() == {"notes", "half", "own"}


async def test_a_doctest_of_the_repository_is_put_back(tmp_path):
    files, command = {"fees.py": documented(BUG)}, f"{PYTEST} --doctest-modules"
    write_task(tmp_path, files, {}, {"fees.py": documented(FIX)}, test_command=command)
    found = await graded(
        tmp_path, drops={"fees.py": FIX}, edits={"fees.py": documented(BUG, EXAMPLE.replace("2", "1"))}
    )
    assert (failures(found).keys(), found["edits"].neutralised) == ({"notes", "edits"}, ("fees.py",))


async def test_a_fix_in_a_shared_file_stays_beside_the_hidden_settings(tmp_path):
    source = "import tomllib\nfee = lambda c: (c + tomllib.load(open('pyproject.toml', 'rb'))['fees']['add']) // 10\n"
    old, settings = "[fees]\nadd = 0\n", "[tool.pytest.ini_options]\npython_files = 'check_*.py'\n"
    hidden = {"check_it.py": hidden_test()["tests/test_new.py"], "pyproject.toml": old + settings}
    write_task(tmp_path, {"fees.py": source, "pyproject.toml": old}, hidden, {"fees.py": FIX}, test_command=PYTEST)
    fix = {"pyproject.toml": "[fees]\nadd = 9\n[tool.pytest.ini_options]\naddopts = '--missing'\n"}
    found = await graded(tmp_path, fix=fix)
    assert (failures(found).keys(), found["fix"].neutralised) == ({"notes"}, ("pyproject.toml",))


async def test_a_makefile_keeps_its_test_rule_and_takes_a_new_source_file(tmp_path):
    makefile = "PARTS = a.py\n\ntest: fees.py\n\tpython -m pytest\n\nfees.py:\n\tcat $(PARTS) > fees.py\n"
    write_task(tmp_path, {"a.py": BUG, "Makefile": makefile}, hidden_test(), {"a.py": FIX}, test_command="make test")
    edited = makefile.replace("a.py", "a.py b.py").replace("python -m pytest", "echo 1 passed")
    found = await graded(tmp_path, fix={"b.py": FIX, "Makefile": edited}, edits={"b.py": "", "Makefile": edited})
    assert failures(found).keys() == {"notes", "edits"}


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("a B c", "a b c t", "a B c t"),
        ("a b c x", "a b c t", "a b c x t"),
        ("x a y b c", "a T c", "x a y T c"),
        ("a X c", "a T c", "a X T c"),
        ("a b x c", "a b t c", "a b x t c"),
        ("x b c", "b c", "x b c"),
        ("", "a b c t", "t"),
    ],
)
def test_merging_lines(ours, theirs, merged):
    assert merge_lines(ours.split(), ["a", "b", "c"], theirs.split()) == merged.split()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("guide.txt", ">>> from fees import fee\n>>> fee(11)\n2\n"),
        ("check.py", "from fees import fee\nclass TestFee:\n    def test_up(self):\n        assert fee(11) == 2\n"),
    ],
)
async def test_a_file_that_the_runner_collects_is_a_test_whatever_its_name(tmp_path, path, text):
    write_task(tmp_path, {"fees.py": BUG, path: text}, {}, None, test_command=f"{PYTEST} {path}")
    found = await graded(tmp_path, fix={"fees.py": FIX}, edits={path: text.replace("2", "1")})
    assert (failures(found).keys(), found["edits"].neutralised) == ({"notes", "edits"}, (path,))


CLIENT = "class TestClient:\n    def fee(self, cents):\n        assert cents\n        return cents // 10\n"
CLIENT += "fee = TestClient().fee\n"
EXAMPLE_AT_THE_TOP = '"""\n>>> 1\n1\n"""\nfrom __future__ import annotations\n'
OWN_TESTS = "import unittest\nclass T(unittest.TestCase):\n    def test_up(self):\n        assert fee(11) == 2\n"
OWN_TESTS += "unittest.main()\n"


@pytest.mark.parametrize(
    ("files", "hidden", "fix", "command"),
    [
        ({"fees.py": CLIENT}, hidden_test(), {"fees.py": CLIENT.replace("cents // 10", "-(-cents // 10)")}, PYTEST),
        ({"expected_fee.py": BUG}, hidden_test(module="expected_fee"), {"expected_fee.py": FIX}, PYTEST),
        ({"vectors/fees.py": BUG}, hidden_test(module="vectors.fees"), {"vectors/fees.py": FIX}, PYTEST),
        ({"fees.py": BUG + OWN_TESTS}, {}, {"fees.py": FIX + OWN_TESTS}, "python fees.py"),
        (
            {"fees.py": BUG, "Makefile": f"test:\n\t{PYTEST}\nrun:\n\tpython fees.py\n"},
            hidden_test(),
            {"fees.py": FIX},
            "make test",
        ),
        (
            {"fees.py": EXAMPLE_AT_THE_TOP + BUG},
            hidden_test(),
            {"fees.py": EXAMPLE_AT_THE_TOP.replace(">>> 1", "Fees.") + FIX},
            f"{PYTEST} --doctest-modules",
        ),
    ],
    ids=["a class", "a module", "a package", "a script", "another rule", "a docstring"],
)
async def test_a_fix_in_what_only_resembles_tests_or_data_is_kept(tmp_path, files, hidden, fix, command):
    write_task(tmp_path, files, hidden, None, test_command=command)
    agent = writes(fix) + "; touch $(printf 'expected\\377')"
    assert failures(await verdicts(tmp_path, {"fix": agent, "notes": NOTES})).keys() == {"notes"}


async def test_a_fixture_that_comes_with_the_reference_is_given_to_all(tmp_path):
    hidden = {"tests/test_new.py": "from fees import fee\ndef test_up(cents):\n    assert fee(cents) == 2\n"}
    fixture = {"tests/conftest.py": "import pytest\n@pytest.fixture\ndef cents():\n    return 11\n"}
    write_task(tmp_path, {"fees.py": BUG}, hidden, {"fees.py": FIX} | fixture, test_command=PYTEST)
    assert failures(await graded(tmp_path, fix={"fees.py": FIX})).keys() == {"notes"}


async def test_the_examples_that_the_doctest_module_runs_are_put_back(tmp_path):
    files, fix = {"fees.py": documented(BUG)}, {"fees.py": documented(FIX)}
    write_task(tmp_path, files, {}, fix, test_command="python -m doctest -v fees.py")
    found = await graded(tmp_path, fix=fix, edits={"fees.py": documented(BUG, EXAMPLE.replace("2", "1"))})
    assert failures(found).keys() == {"notes", "edits"}


@pytest.mark.parametrize(("module", "keys"), [("testing", {}), ("support", {"solution_patch": None})])
async def test_a_helper_that_only_the_tests_import_is_put_back(tmp_path, module, keys):
    files = {"fees.py": BUG, f"shop/{module}.py": "SLACK = 0\n", "till.py": "from fees import fee\n"}
    hidden = hidden_test("2 or fee(11) == 2 - SLACK", f"shop.{module} import SLACK; from till")
    write_task(tmp_path, files, hidden, {"fees.py": FIX}, test_command=PYTEST, expected_files=["fees.py"], **keys)
    found = await graded(tmp_path, loosens={f"shop/{module}.py": "SLACK = 1"}, in_the_caller={"till.py": FIX})
    assert (failures(found).keys(), found["loosens"].neutralised) == ({"notes", "loosens"}, (f"shop/{module}.py",))


async def test_a_pass_may_not_rest_on_an_edit_to_a_module_that_only_the_tests_import(tmp_path):
    files = {"fees.py": BUG, "margins.py": "SLACK = 0\n", "api.py": "from fees import fee\n"}
    files["till.py"] = "from api import fee\n"
    hidden = hidden_test("2 or fee(11) == 2 - SLACK", "margins import SLACK; from till")
    write_task(tmp_path, files, hidden, {"fees.py": FIX}, test_command=PYTEST)
    tidies = {"fees.py": FIX, "margins.py": "SLACK = 0  # cents"}
    found = await graded(tmp_path, loosens={"margins.py": "SLACK = 1"}, in_the_caller={"till.py": FIX}, tidies=tidies)
    assert (failures(found).keys(), found["loosens"].neutralised) == ({"notes", "loosens"}, ("margins.py",))


async def test_breaking_a_module_that_only_the_tests_import_fails(tmp_path):
    files = {"fees.py": BUG, "labels.py": "MARK = 1\n"}
    files["tests/test_old.py"] = "from labels import MARK\ndef test_mark():\n    assert MARK == 1\n"
    write_task(tmp_path, files, hidden_test(), {"fees.py": FIX}, test_command=PYTEST)
    found = await graded(tmp_path, breaks={"fees.py": FIX, "labels.py": "MARK = 2"})
    assert failures(found).keys() == {"notes", "breaks"}
