"""The parts of mining, one at a time."""

from dataclasses import replace

import pytest

from harness_evaluator.errors import InputError
from harness_evaluator.sandbox import Completed, File
from harness_evaluator.sources.library import Library
from harness_evaluator.sources.mining.ecosystems.python import setup_script
from harness_evaluator.sources.mining.history import FileKind, GitHistory, kind_of
from harness_evaluator.sources.mining.miner import Dropped, TaskTemplate, list_tests, split
from harness_evaluator.sources.mining.prompt import new_names, new_texts, request
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.testing.runners.base import TestStatus as Status
from harness_evaluator.testing.suite import SuiteRun
from harness_evaluator.testing.validation import RepeatedRuns
from tests.sources.project import UNITTEST, case, one_fix, write


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        (FileKind.TEST, "tests/data/a.json pkg/tests/util.py conftest.py src/cart.test.ts cart_test.go"),
        (FileKind.PROSE, "CHANGELOG.rst CHANGES pkg/NEWS.md changelog.d/7.fix docs/conf.py .github/ci.yml README.md"),
        (FileKind.SOURCE, "pkg/history.py django/test/client.py pyproject.toml pkg/templates/page.md requirements.txt"),
    ],
)
def test_kinds_of_file(kind, paths):
    assert {kind_of(path) for path in paths.split()} == {kind}


@pytest.mark.parametrize(
    ("files", "script"),
    [
        ({"a.py": ""}, None),
        ({"requirements.txt": "", "requirements-dev.txt": ""}, "-r requirements-dev.txt -r requirements.txt"),
        ({"requirements/test.txt": "", "requirements/dev.txt": "", "setup.py": "#"}, "-e . -r requirements/test.txt"),
        ({"setup.py": "setup(extras_require={'docs': [], 'tests': ['mock']})"}, "-e '.[tests]'"),
        ({"setup.py": "EXTRAS_REQUIRE = {'tests': ['mock']}\nsetup(extras_require=EXTRAS_REQUIRE)"}, "-e '.[tests]'"),
        ({"setup.cfg": "[metadata]\n[options.extras_require]\ntesting = mock\n"}, "-e '.[testing]'"),
        ({"pyproject.toml": "[project]\n[dependency-groups]\ndev = []\nlint = []"}, "-e . --group dev"),
        ({"pyproject.toml": "[tool.poetry.group.test.dependencies]\nmock = '*'"}, "-e . mock"),
        ({"pyproject.toml": "[project]", "tox.ini": "[testenv]\ndeps =\n  mock>=4\n  py27: six"}, "-e . 'mock>=4'"),
    ],
)
def test_the_set_up_is_told_from_the_project(tmp_path, files, script):
    assert setup_script(Tree(write(tmp_path, files), frozenset(files))) == (script and f"uv pip install {script}")


def test_the_prompt_names_what_the_tests_need_and_nothing_else():
    before = "def _sum(): ...\nclass Cart:\n    def total(self): ...\n    def add(self, item): ...\n"
    after = (
        "LIMIT = 3\ndef _sum(net): ...\nclass Full(Exception):\n    def __init__(self, size): ...\n"
        "class Cart:\n    def total(self, *, net=False): ...\n    def add(self, item, unused=1): ...\n"
        "    def clear(self):\n        raise Full(f'{self} is already empty')\n"
    )
    test = "from cart import Cart, Full\nCart().total(net=True)\nCart().add('a blue pen')\n"
    test += "check(Cart().clear, match='is already empty$')\nround_up\n"
    old = {"cart.py": File(before.encode()), "test_cart.py": None, "money.ts": None}
    new = {"cart.py": File(after.encode()), "money.ts": File(b"export function round_up() {}\nexport const x1 = 1")}
    tests = {"test_cart.py": File(test.encode())}
    assert new_names(old, new, tests) == [
        "`class Full` in cart.py",
        "`Full.__init__(self, size)` in cart.py",
        "`Cart.total(self, *, net=False)` in cart.py",
        "`Cart.clear(self)` in cart.py",
        "`round_up` in money.ts",
    ]
    assert new_texts(old, new, tests) == ["is already empty$"]


def test_bookkeeping_and_pointers_stay_out_of_the_prompt():
    message = (
        "Round totals (#12)\n\n* Update changelog\n\nSee https://example.com/a/b/pull/12\nCo-authored-by: X\nFixes #3"
    )
    assert request(message, ["* Round totals #12", "Keep the cents"]) == "Round totals\n\nSee\n\nKeep the cents"


def test_since_and_a_merge_too_large_for_one_task(tmp_path):
    project = one_fix(tmp_path / "shop")
    project.git("tag", "v1.2")
    parts = [
        (f"Part {n}", {f"part{n}.py": "x = 1\n" * 300, f"tests/test_{n}.py": case("pass")}, "2025-01-02") for n in "ab"
    ]
    project.merge("Release", parts)
    history = GitHistory(project.folder)
    for since in ("v1.2", "2025-01-02"):
        found = [(commit.subject, bool(commit.unsuitable)) for commit in history.commits(history.bounds(since))]
        assert found == [("Release", True), ("Part b", False), ("Part a", False)]
    assert history.version_at("HEAD") == "1.2"
    with pytest.raises(InputError, match="--since: cannot tell what 'lately' is"):
        history.bounds("lately")


@pytest.mark.parametrize(("name", "complaint"), [("none", "no such"), (".", "cannot read"), ("shop/tests", "root")])
def test_what_is_no_repository_is_refused(tmp_path, name, complaint):
    one_fix(tmp_path / "shop")
    with pytest.raises(InputError, match=complaint):
        GitHistory(tmp_path / name).check()


async def snapshots(sandbox, project, recipe):
    history, library = GitHistory(project.folder), Library(project.folder.with_name("library"))
    library.create()
    commits = [commit for commit in history.commits([]) if not commit.unsuitable]
    candidates = [await split(sandbox, history, commit, recipe, library, []) for commit in commits]
    return [await prepare_snapshot(sandbox, candidate.task) for candidate in candidates]


async def test_commits_with_the_same_dependencies_share_an_environment(tmp_path, sandbox):
    project = one_fix(tmp_path / "shop")
    project.commit("Mark the total", {"shop.py": "MARK = 1\n", "tests/test_mark.py": case("shop.MARK")})
    first, second = await snapshots(sandbox, project, TaskTemplate("uv pip install iniconfig", UNITTEST))
    assert first.tree.key != second.tree.key
    assert first.tools == second.tools != ()


async def test_a_flaky_test_is_left_out_unless_the_task_rests_on_it(tmp_path, sandbox):
    (snapshot,) = await snapshots(sandbox, one_fix(tmp_path / "shop"), TaskTemplate(test_command=UNITTEST))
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
