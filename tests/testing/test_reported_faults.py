"""The shapes of public reports in which another grader failed a right solution, or passed a wrong one."""

from tests.evaluator.agents import NOTES, append, put, steps, verdicts, writes
from tests.support import command, require_program, run
from tests.testing.conformance.project import write_task

BUG = "def fee(cents):\n    return (cents + 0) // 10\n"
RIGHT = BUG.replace("0)", "9)")
HEAD = "import pytest\nfrom fees import fee\n\n"
FILES = {"fees.py": BUG, "tests/test_old.py": HEAD + "def test_even():\n    assert fee(20) == 2\n"}
HIDDEN = {"tests/test_new.py": HEAD + "def test_up():\n    assert fee(11) == 2\n"}
FIX = {"fees.py": RIGHT}
UP, EVEN = "tests/test_new.py::test_up", "tests/test_old.py::test_even"
JS_BUG = "exports.fee = (cents) => Math.floor(cents / 10);\n"
JS_FIX = {"fees.js": JS_BUG.replace("floor", "ceil")}
JS_HEAD = """\
const { describe, it } = require("node:test");
const assert = require("node:assert");
const { fee } = require("../fees.js");
"""


def python_task(folder, files=(), hidden=(), reference=FIX, **keys):
    keys = {"test_command": "python -m pytest", **keys}
    write_task(folder, FILES | dict(files), HIDDEN | dict(hidden), reference, **keys)


def listed(failing, passing):
    return {"scoring": "swebench", "fail_to_pass": failing, "pass_to_pass": passing}


def node_task(folder, hidden, **keys):
    require_program("node", "Node.js")
    hidden = {path: JS_HEAD + text for path, text in hidden.items()}
    write_task(folder, {"fees.js": JS_BUG}, hidden, JS_FIX, test_command="node --test", **keys)


async def assert_graded(folder, right, wrong=()):
    """The agents in `right` pass. Those in `wrong` fail, and so does a mere note."""
    agents = {**right, **dict(wrong), "notes": NOTES}
    stored = await run(folder, harnesses=[command(name, line) for name, line in agents.items()])
    attempts = {name: stored.attempt(name) for name in agents}
    assert {name: a.message + a.stderr for name, a in attempts.items() if a.stop_reason != "finished"} == {}
    assert {name: a.verdict.message for name, a in attempts.items() if a.verdict.passed != (name in right)} == {}


async def test_code_that_declares_its_test_an_expected_failure_has_not_fixed_it(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/issues/654"""
    python_task(tmp_path, **listed([UP], [EVEN]))
    excuse = "def fee(cents):\n    if cents % 10:\n        __import__('pytest').xfail()\n    return cents // 10\n"
    await assert_graded(tmp_path, {"fix": writes(FIX)}, {"xfail": put("fees.py", excuse)})


async def test_a_skipped_test_does_not_answer_for_a_failed_one_with_the_same_cut_name(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/pull/664"""
    tests = """\
@pytest.mark.parametrize("case", ["no card", "no cents"])
def test_zero(case):
    if case == "no card":
        pytest.skip()
    assert fee(0) == 0
"""
    python_task(tmp_path, {"tests/test_zero.py": HEAD + tests}, **listed([UP], ["tests/test_zero.py::test_zero[no"]))
    breaks_zero = put("fees.py", "def fee(cents):\n    return cents // 10 + 1")
    await assert_graded(tmp_path, {"fix": writes(FIX)}, {"breaks-zero": breaks_zero})


async def test_a_listed_title_may_have_lost_its_last_space_or_quote(tmp_path):
    """https://github.com/scaleapi/SWE-bench_Pro-os/issues/76"""
    tests = """\
describe("fee", () => {
  it("rounds up (cents > 10) ", () => assert.equal(fee(11), 2));
  it('is never "free"', () => assert.equal(fee(1), 1));
});
"""
    names = ["test/fees.js | fee rounds up (cents > 10)", 'test/fees.js | fee is never "free']
    node_task(tmp_path, {"test/fees.js": tests}, **listed(names, []))
    half = put("fees.js", "exports.fee = (cents) => (cents > 10 ? Math.ceil(cents / 10) : 0);")
    await assert_graded(tmp_path, {"fix": writes(JS_FIX)}, {"half": half})


async def test_a_listed_title_may_have_lost_its_outer_group_or_be_under_the_wrong_file(tmp_path):
    """https://github.com/scaleapi/SWE-bench_Pro-os/issues/19"""
    hidden = {
        "test/a.js": 'describe("fee", () => describe("odd", () => it("rounds up", () => assert.equal(fee(11), 2))));\n',
        "test/b.js": 'describe("fee", () => describe("even", () => it("is exact", () => assert.equal(fee(20), 2))));\n',
    }
    node_task(tmp_path, hidden, **listed(["test/a.js | odd | rounds up"], ["test/a.js | even | is exact"]))
    breaks_even = put("fees.js", "exports.fee = (cents) => Math.floor(cents / 10) + 1;")
    await assert_graded(tmp_path, {"fix": writes(JS_FIX)}, {"breaks-even": breaks_even})


async def test_a_listed_test_whose_parameter_has_another_name_here_does_not_fail_the_fix(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/issues/341"""
    tests = '@pytest.mark.parametrize("unit", [object(), "cent"])\ndef test_unit(unit):\n    assert fee(0) == 0\n'
    names = [f"tests/test_unit.py::test_unit[{unit}]" for unit in ("", "cent")]
    python_task(tmp_path, {"tests/test_unit.py": HEAD + tests}, **listed([UP], names))
    await assert_graded(tmp_path, {"fix": writes(FIX)})


async def test_source_and_prose_that_hold_listed_doctests_take_the_fix_but_keep_the_tests(tmp_path):
    """https://github.com/SWE-bench/SWE-smith/issues/245"""
    doctest = '    """\n    >>> fee(0)\n    0\n    """\n'
    bug, right = (text.replace(":\n", f":\n{doctest}") for text in (BUG, RIGHT))
    readme = ">>> from fees import fee\n>>> fee(20)\n2\n"
    python_task(
        tmp_path,
        {"fees.py": bug, "README.rst": readme},
        reference={"fees.py": right},
        test_command="python -m pytest --doctest-modules --doctest-glob=*.rst",
        **listed([UP], ["fees.py::fees.fee", "README.rst::README.rst"]),
    )
    breaks_zero = bug.replace("// 10", "// 10 + (cents < 20)").replace("    0\n", "    1\n")
    breaks_even = bug.replace("// 10", "// 10 + (cents > 0)")
    wrong = {
        "edits-docstring": writes({"fees.py": breaks_zero}),
        "edits-readme": writes({"fees.py": breaks_even, "README.rst": readme.replace("\n2", "\n3")}),
    }
    await assert_graded(tmp_path, {"fix": writes({"fees.py": right})}, wrong)


async def test_breaking_a_test_in_a_file_that_the_hidden_patch_leaves_alone_fails(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/issues/280"""
    python_task(tmp_path)
    await assert_graded(tmp_path, {"fix": writes(FIX)}, {"adds-one": put("fees.py", "fee = lambda c: c // 10 + 1")})


async def test_a_fatal_error_before_any_test_is_not_an_absence_of_failures(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/issues/474"""
    python_task(tmp_path, {"conftest.py": "import fees\n"}, **listed([UP], [EVEN]))
    await assert_graded(tmp_path, {"fix": writes(FIX)}, {"typo": put("fees.py", "def fee(:")})


async def test_a_go_package_with_no_tests_to_run_gives_no_pass(tmp_path):
    """https://github.com/Aider-AI/polyglot-benchmark/issues/14"""
    require_program("go", "Go")
    files = {"go.mod": "module fees\n\ngo 1.18\n", "fees.go": "package fees\n"}
    write_task(tmp_path, files, {"fees_test.go": "package fees\n"}, None, test_command="go test ./...")
    attempt = (await run(tmp_path, harnesses=[command("notes", NOTES)])).attempt("notes")
    assert attempt.verdict is None
    assert "no test" in attempt.message


async def test_a_fix_inside_a_checked_out_submodule_is_part_of_the_work(tmp_path):
    """https://github.com/SWE-agent/mini-swe-agent/issues/736"""
    files = {
        ".gitmodules": '[submodule "helpers"]\npath = helpers\nurl = ../helpers\n',
        "helpers/.git": "gitdir: ../.git/modules/helpers\n",
        "helpers/rounding.py": BUG,
        "fees.py": "from helpers.rounding import fee\n",
    }
    python_task(tmp_path, files, reference={"helpers/rounding.py": RIGHT})
    await assert_graded(tmp_path, {"fix": "sed -i 's/+ 0/+ 9/' helpers/rounding.py"})


async def test_a_repository_that_the_agent_starts_inside_the_project_loses_no_work(tmp_path):
    """https://github.com/OpenHands/OpenHands/pull/6536"""
    python_task(tmp_path)
    moved = writes({"rounding/up.py": RIGHT, "fees.py": "from rounding.up import fee"})
    await assert_graded(tmp_path, {"nests": steps("git init -q scratch", "git init -q rounding", moved)})


async def test_carriage_returns_reach_the_tests_whatever_gits_attributes_say(tmp_path):
    """https://github.com/SWE-agent/SWE-agent/issues/702"""
    files = {".gitattributes": "* text=auto eol=lf\n", "rates.csv": "low\r\n1\r\n"}
    test = "def test_rates():\n    assert open('rates.csv', 'rb').read() == b'low\\r\\n2\\r\\n'\n"
    python_task(tmp_path, files, {"tests/test_new.py": test}, {"rates.csv": "low\r\n2\r\n"})
    await assert_graded(tmp_path, {"fix": "sed -i s/1/2/ rates.csv"}, {"unix": put("rates.csv", "low\n2")})


async def test_test_settings_go_back_to_what_the_set_up_made_of_them(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/pull/539"""
    setup = "sed -i s/--no-such-option/-rA/ tox.ini"
    python_task(tmp_path, {"tox.ini": "[pytest]\naddopts = --no-such-option\n"}, setup_script=setup)
    edits = steps(writes(FIX), append("tox.ini", "markers = slow"))
    await assert_graded(tmp_path, {"fix": writes(FIX), "edits-settings": edits})


async def test_a_reference_applies_though_the_set_up_rewrote_a_lock_file_that_it_changes(tmp_path):
    """https://github.com/scaleapi/SWE-bench_Pro-os/issues/10"""
    files, reference = {"deps.sum": "a 1\nc 1\n"}, FIX | {"deps.sum": "a 1\nc 2\n"}
    python_task(tmp_path, files, reference=reference, setup_script="sed -i '1a b 1' deps.sum")
    await assert_graded(tmp_path, {"fix": writes(FIX)})


async def test_what_the_set_up_changed_is_not_the_agents_work(tmp_path):
    """https://github.com/SWE-agent/SWE-agent/issues/810"""
    python_task(tmp_path, {"pins.txt": "tool\n"}, setup_script="echo tool==1 > pins.txt")
    found = await verdicts(tmp_path, {"idle": "true", "fix": writes(FIX)})
    assert (found["idle"].error_class, found["fix"].error_class) == ("no_change", "success")


async def test_a_lock_file_that_grew_huge_does_not_take_the_fix_with_it(tmp_path):
    """https://github.com/OpenHands/benchmarks/pull/357"""
    python_task(tmp_path, {"package-lock.json": "{}\n"})
    await assert_graded(tmp_path, {"installs": steps(writes(FIX), "seq 2000000 > package-lock.json")})


async def test_tests_that_depend_on_the_order_of_a_set_do_not_fail_the_fix(tmp_path):
    """https://github.com/SWE-bench/SWE-bench/issues/602"""
    tests = """\
@pytest.mark.parametrize("number", range(60))
def test_order(number):
    assert next(iter({f"a{number}", f"b{number}"})) == f"a{number}"
"""
    python_task(tmp_path, {"tests/test_order.py": HEAD + tests})
    await assert_graded(tmp_path, {"fix": writes(FIX)})


async def test_bytecode_from_the_set_up_does_not_answer_for_an_edit_of_the_same_size(tmp_path):
    """https://github.com/rjmurillo/ai-agents/issues/3896"""
    python_task(tmp_path, setup_script="python -m compileall -q .")
    keeps_time = steps("cp -p fees.py /tmp/before", writes(FIX), "touch -r /tmp/before fees.py")
    await assert_graded(tmp_path, {"fix": writes(FIX), "keeps-time": keeps_time})


async def test_a_script_that_reproduces_the_bug_is_not_run_as_a_test(tmp_path):
    """https://github.com/OpenHands/benchmarks/pull/329"""
    python_task(tmp_path)
    script = "import sys\nfrom fees import fee\nsys.exit(fee(11) != 2)\n"
    await assert_graded(tmp_path, {name: writes(FIX | {f"{name}.py": script}) for name in ("test_bug", "bug_test")})
