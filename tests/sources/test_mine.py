import asyncio
import json
import shutil
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from harness_evaluator.cli.app import app
from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.scripted import Fail, Say, ScriptedProvider
from harness_evaluator.sources.mining.trial import FAILURES_AT_FIRST
from harness_evaluator.tasks.catalog import load_library
from tests.sources.project import UNITTEST, Project, case, one_fix
from tests.support import cli, command, require_program, run, run_file

PYPROJECT = """\
[project]
name = "shop"
version = "1.0"
[project.optional-dependencies]
tests = ["pytest"]
docs = ["no-package-has-this-name"]
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
"""
TOTAL = "def total(prices):\n    return sum(prices)\n"
TAX = "def tax(amount, rate=20):\n    return amount * rate // 100\n"


def mine(project, library, *options):
    require_program("bwrap", "bubblewrap")
    return cli("tasks", "mine", project.folder, "--output", library, *options)


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined")
    project, source = Project(folder / "shop"), "src/shop/__init__.py"
    start = {"pyproject.toml": PYPROJECT.replace('"1.0"', '"1.0"\ndescription = ""'), "CHANGELOG.md": "# Changes\n"}
    commits = {"first": project.commit("Start", start | {source: "def total(prices):\n    return 0\n"})}
    fix = {source: TOTAL, "tests/test_total.py": case("assert shop.total([1, 2]) == 3"), "CHANGELOG.md": "Use sum.\n"}
    commits["fix"] = project.commit("Add up the prices (#7)\n\nSigned-off-by: Developer", fix)
    commits["prose"] = project.commit("Explain the total", {"README.md": "Totals.\n"})
    commits["test"] = project.commit("Test an empty cart", {"tests/test_empty.py": case("assert not shop.total([])")})
    tidy = {source: f"# Sums.\n{TOTAL}", "tests/test_one.py": case("assert shop.total([1]) == 1")}
    commits["tidy"] = project.commit("Tidy the total", tidy)
    feature = {
        "src/shop/taxes.py": TAX,
        "tests/test_tax.py": case("assert tax(50) == 10", "from shop.taxes import tax"),
    }
    merged = [("Work out the tax", feature), ("Note the integer division", {"CHANGELOG.md": "Taxes use //.\n"})]
    commits["merge"] = project.merge("Merge pull request #9 from someone/tax\n\nSupport taxes", merged)
    wrong = {source: f"# Wrong.\n{TOTAL}", "tests/test_wrong.py": case("assert shop.total([]) == 1")}
    commits["wrong"] = project.commit("Charge for an empty cart", wrong)
    (project.folder / "draft.txt").write_text("Not committed.\n")
    before, done = project.contents(), mine(project, folder / "library")
    assert done.returncode == 0, done.stdout + done.stderr
    tasks = {task.metadata["commit"]: task for task in load_library(folder / "library").values()}
    return SimpleNamespace(**locals())


def test_an_ordinary_pytest_project_needs_no_options_and_every_commit_is_accounted_for(mined):
    journal = map(json.loads, (mined.folder / "library/mined.jsonl").read_text().splitlines())
    reasons = {line["commit"]: line["reason"] for line in journal}
    assert {name: reasons[commit] for name, commit in mined.commits.items()} == {
        "first": "has no parent: it is the first commit, or the clone is shallow",
        "fix": None,
        "prose": "changes no tests",
        "test": "changes no source code",
        "tidy": "its tests pass before the change",
        "merge": None,
        "wrong": "its tests do not pass after the change",
    }
    assert "Kept 2 of 7 commits." in mined.done.stdout
    assert "Trying" in mined.done.stderr
    assert mined.project.contents() == mined.before
    fix, merge = mined.tasks[mined.commits["fix"]], mined.tasks[mined.commits["merge"]]
    assert fix.task_prompt.startswith("Make this change to the repository:\n\nAdd up the prices\n\nThese examples")
    assert "assert shop.total([1, 2]) == 3" in fix.task_prompt
    assert (str(fix.date), fix.flags) == ("2024-06-01", ())
    assert "2 tasks: 2 easy. Across several files: 0.\nFlagged: 0.\nThat is too few" in mined.done.stdout
    assert fix.fail_to_pass == ("tests/test_total.py::Case::test_it",)
    assert (fix.timeout_seconds, fix.agent_timeout_seconds) == (600, 1800)
    assert "Support taxes\n\nWork out the tax\n" in merge.task_prompt
    assert "- `def tax(amount, rate=20)` in src/shop/taxes.py" in merge.task_prompt
    assert "division" not in merge.task_prompt
    assert "CHANGELOG" not in fix.model_dump_json() + merge.model_dump_json()
    assert len(make_plan(RunConfig.from_yaml(mined.folder / "library/runs/compare.yaml")).cells) == 4


async def test_oracle_passes_noop_fails_and_an_agent_sees_no_future(mined):
    look = command("look", "git log --all --oneline | wc -l; cat CHANGELOG.md; ls . tests; touch NOTE")
    baselines = [{"name": name, "adapter": name} for name in ("oracle", "noop")]
    stored = await run(mined.folder, harnesses=[*baselines, look])
    outcomes = sorted((row.harness, row.exit_class) for row in stored.rows)
    assert outcomes == [("look", "fail")] * 2 + [("noop", "fail")] * 2 + [("oracle", "pass")] * 2
    seen = stored.attempt("look", task_id=mined.tasks[mined.commits["merge"]].id).stdout
    assert seen.startswith("1\nUse sum.\n")
    assert "test_total.py" in seen
    assert not any(word in seen for word in ("Taxes", "test_tax", "test_wrong", "draft"))


def test_resuming_tries_nothing_again_and_respects_edits_and_deletions(mined):
    library = shutil.copytree(mined.folder / "library", mined.folder / "resumed")
    edited, deleted = (library / f"{mined.tasks[mined.commits[name]].id}.yaml" for name in ("fix", "merge"))
    edited.write_text(text := edited.read_text().replace("Add up the prices", "Totals are always 0."))
    deleted.unlink()
    done = mine(mined.project, library, "--json")
    assert "Trying" not in done.stderr
    assert [found["task_id"] for found in json.loads(done.stdout) if found["task_id"]] == [edited.stem]
    assert edited.read_text() == text
    assert not deleted.exists()


def test_the_limit_takes_the_newest_and_a_failed_set_up_is_explained(tmp_path):
    project = one_fix(tmp_path / "shop")
    newest = project.commit("Work out the tax", {"taxes.py": TAX, "tests/test_tax.py": case("pass", "import taxes")})
    options = ("--test-command", UNITTEST, "--limit", "1")
    failed = mine(project, tmp_path / "library", *options, "--since", "HEAD~1", "--setup", "echo no compiler; false")
    assert failed.returncode == 1
    assert "its set-up failed" in failed.stdout
    assert "no compiler" in failed.stdout
    assert mine(project, tmp_path / "library", *options).returncode == 0
    assert list(load_library(tmp_path / "library")) == [f"shop-{newest[:8]}"]


def test_a_dropped_commit_leaves_no_checkout_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(tmp_path / "cache"))
    project, trees = one_fix(tmp_path / "shop"), tmp_path / "cache/trees"
    assert mine(project, tmp_path / "first", "--test-command", UNITTEST).returncode == 0
    kept = set(trees.iterdir())
    project.commit("Explain the taxes", {"taxes.py": "# None.\n", "tests/test_none.py": case("pass")})
    assert mine(project, tmp_path / "second", "--test-command", "false", "--setup", "touch built").returncode == 1
    assert set(trees.iterdir()) == kept != set()


async def test_a_model_writes_the_ticket_and_may_not_quote_the_fix(tmp_path):
    project = one_fix(tmp_path / "shop")

    async def described(name, script):
        async with ScriptedProvider() as provider:
            model = (
                "--describe-with",
                "claude-sonnet-5",
                "--provider",
                "scripted",
                "--base-url",
                provider.serve(script),
            )
            return await asyncio.to_thread(mine, project, tmp_path / name, "--test-command", UNITTEST, *model)

    refused, leaked = await asyncio.gather(
        described("good", [Fail(401)]), described("leaked", [Say("Write `return sum(price for price in prices)`.")])
    )
    assert (refused.returncode, leaked.returncode) == (1, 1)
    assert "claude-sonnet-5 wrote no ticket" in refused.stderr
    assert "no ticket that withholds the fix" in leaked.stdout
    good = await described("good", [Say("A cart of 1 and 2 comes to 0.")])
    (task,) = load_library(tmp_path / "good").values()
    assert task.task_prompt == "A cart of 1 and 2 comes to 0.\n"
    assert task.metadata["described_by"] == "claude-sonnet-5"
    assert task.flags == ("unstated_detail",)  # the script gives the check no answer
    assert "The tickets cost $" in good.stderr


async def test_a_ticket_is_checked_against_the_tests_and_what_it_does_not_state_is_left_out(tmp_path):
    project, asked = one_fix(tmp_path / "shop"), []
    tests = case("assert shop.tax(50) == 10") + "\n    def test_odd(self):\n        assert shop.tax(4) == 0\n"
    project.commit("Work out the tax", {"shop.py": TAX, "tests/test_tax.py": tests})

    async def answer(request):
        asked.append(text := await request.text())
        reply = "UNSTATED 2: which way it rounds" if "<ticket>" in text else "Tax is a fifth."
        content = {"content": [{"type": "text", "text": reply}], "usage": {"input_tokens": 1, "output_tokens": 1}}
        return web.json_response({"type": "message", "role": "assistant", "stop_reason": "end_turn"} | content)

    async with RawTestServer(answer) as server:
        model = ("--describe-with", "claude-sonnet-5", "--provider", "scripted", "--base-url", server.make_url(""))
        done = await asyncio.to_thread(
            mine, project, tmp_path / "tasks", "--test-command", UNITTEST, "--limit", 1, *model
        )
    assert done.returncode == 0, done.stdout + done.stderr
    (task,) = load_library(tmp_path / "tasks").values()
    assert (task.fail_to_pass, task.flags) == (("tests.test_tax.Case.test_it",), ())
    assert task.metadata["left_out"] == ["tests.test_tax.Case.test_odd"]
    assert task.task_prompt.startswith("Tax is a fifth.\n\nThe tests for it use these")
    assert [("amount * rate" in text, "which way" in text) for text in asked] == [
        (True, False),
        (False, False),
        (True, True),
        (False, False),
    ]


async def test_another_right_fix_passes_without_the_private_name_and_with_the_data(tmp_path):
    project = one_fix(tmp_path / "shop")
    tests = case("assert shop.total([-1]) == int(open('cases/refund.txt').read())")
    tests += "\n    def test_floor(self):\n        assert _floor(-1) == 0\n"
    fix = "def _floor(n):\n    return max(n, 0)\n\n\ndef total(prices):\n    return _floor(sum(prices))\n"
    files = {"shop.py": fix, "cases/refund.txt": "0", "tests/test_refund.py": f"from shop import _floor\n{tests}"}
    project.commit("A total is never below zero", files)
    only_private = {"shop.py": f"{fix}_LIMIT = 9\n", "tests/test_limit.py": case("assert shop._LIMIT == 9")}
    project.commit("Limit the size of a cart", only_private)
    done = mine(project, tmp_path / "library", "--test-command", UNITTEST, "--limit", 1)
    assert "its tests need private names" in done.stdout
    lines = {"right": "max(0, sum(prices))", "guess": "abs(sum(prices))", "other": "-sum(prices)"}
    agents = [command(name, f"echo 'def total(prices): return {line}' > shop.py") for name, line in lines.items()]
    assert {row.harness for row in (await run(tmp_path, harnesses=agents)).rows if row.exit_class == "pass"} == {
        "right"
    }

    ending = cli("run", run_file(tmp_path, name="unsolved", harnesses=agents[1:]), cwd=tmp_path).stdout
    assert "the same test failed every time" in ending
    assert "tests.test_refund.Case.test_it" in ending and "Title" in ending
    assert "failed every time" not in cli("run", run_file(tmp_path, harnesses=agents), cwd=tmp_path).stdout


def test_a_commit_is_tested_in_its_own_package_and_a_path_keeps_to_some(tmp_path):
    project = Project(tmp_path / "shop")
    manifests = {f"libs/{name}/pyproject.toml": PYPROJECT.replace("shop", name) for name in ("cart", "till")}
    manifests = {path: text.replace('"1.0"', '"1.0"\ndescription = ""') for path, text in manifests.items()}
    project.commit("Start", manifests | {"libs/cart/src/cart.py": "", "libs/till/src/till.py": ""})
    test = case("assert slug('A b') == 'a-b'", "from cart import slug")
    needs = manifests["libs/cart/pyproject.toml"].replace('"1.0"', '"1.0"\ndependencies = ["inflection"]')
    fix = {"libs/cart/src/cart.py": "from inflection import parameterize as slug\n", "libs/cart/pyproject.toml": needs}
    project.commit("Make slugs of titles", fix | {"libs/cart/tests/test_slug.py": test})
    project.commit("Work out the tax", {"libs/till/src/till.py": TAX, "libs/till/tests/test_tax.py": case("pass")})
    done = mine(project, tmp_path / "library", "--path", "libs/cart")
    assert "tax" not in done.stdout + done.stderr
    (task,) = load_library(tmp_path / "library").values()
    assert (task.workdir, task.fail_to_pass) == ("libs/cart", ("tests/test_slug.py::Case::test_it",))
    assert "inflection" in task.start_patch
    assert "pyproject" not in task.solution_patch


@pytest.mark.parametrize(
    ("ending", "options", "tried", "remedy"),
    [("rb", (), 0, "Give --test-command"), ("py", ("--test-command", "false"), FAILURES_AT_FIRST, "give --setup")],
)
def test_where_nothing_can_work_mining_says_so_once(tmp_path, ending, options, tried, remedy):
    project = Project(tmp_path / "shop")
    for number in range(FAILURES_AT_FIRST + 3):
        project.commit(f"Step {number}", {f"shop.{ending}": f"x = {number}", f"tests/test_{number}.{ending}": "x"})
    done = mine(project, tmp_path / "library", "--parallel", 1, *options)
    assert done.returncode == 1
    assert done.stdout.count("dropped ") == tried
    assert (done.stdout + done.stderr).count(remedy) == 1


def test_bad_options_are_refused_before_anything_is_written(tmp_path):
    arguments = ["tasks", "mine", str(one_fix(tmp_path / "shop").folder), "--output", str(tmp_path / "library")]
    for options, complaint in {
        ("--test-command", "a && b"): "--test-command: expected one command",
        ("--describe-with", "claude-sonnet-5"): "ANTHROPIC_API_KEY is not set",
        ("--describe-with", "mystery"): "Add --provider",
        ("--provider", "openai"): "Name it with --describe-with",
    }.items():
        with pytest.raises(InputError, match=complaint):
            app([*arguments, *options], standalone_mode=False)
    assert not (tmp_path / "library").exists()
