"""Which commits are tried, in what order, and what becomes of their files."""

from datetime import date, timedelta

import pytest

from harness_evaluator.config import TaskSpec, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.sources.library import Library
from harness_evaluator.sources.mining.history import Commit, FileKind, GitHistory, kind_of
from harness_evaluator.sources.mining.split import split
from harness_evaluator.sources.mining.spread import spread
from harness_evaluator.tasks.repositories import from_path
from tests.sources.project import Project, case, one_fix


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        (
            FileKind.TEST,
            "tests/data/a.json pkg/tests/util.py conftest.py src/cart.test.ts cart_test.go apps/a/test/b.js",
        ),
        (FileKind.PROSE, "CHANGELOG.rst CHANGES pkg/NEWS.md changelog.d/7.fix docs/conf.py .github/ci.yml README.md"),
        (FileKind.DEPENDENCIES, "pyproject.toml requirements.txt libs/a/uv.lock package.json go.sum Cargo.toml"),
        (FileKind.SOURCE, "pkg/history.py django/test/client.py pkg/templates/page.md news/models.py shop/setup.py"),
    ],
)
def test_kinds_of_file(kind, paths):
    assert {kind_of(path) for path in paths.split()} == {kind}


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


def test_a_long_lived_branch_is_mined_commit_by_commit(tmp_path):
    project = one_fix(tmp_path / "shop")
    parts = [(f"Part {n}", {f"part{n}.py": "x = 1\n", f"tests/test_{n}.py": case("pass")}) for n in "ab"]
    project.merge("Merge branch 'stable'", parts)
    found = [commit.subject for commit in GitHistory(project.folder).commits([]) if not commit.unsuitable]
    assert found == ["Part b", "Part a", "Add up the prices"]


@pytest.mark.parametrize(("name", "complaint"), [("none", "no such"), (".", "cannot read"), ("shop/tests", "root")])
def test_what_is_no_repository_is_refused(tmp_path, name, complaint):
    one_fix(tmp_path / "shop")
    with pytest.raises(InputError, match=complaint):
        GitHistory(tmp_path / name).check()


def test_a_path_is_taken_as_typed_and_keeps_each_commits_own_parent(tmp_path, monkeypatch):
    project = one_fix(tmp_path / "shop")
    project.commit("Start the till", {"libs/till/a.py": ""})
    between = project.commit("Elsewhere", {"b.py": ""})
    project.commit("Open the till", {"libs/till/a.py": "x = 1"})
    monkeypatch.chdir(tmp_path)
    history = GitHistory(project.folder)
    assert {history.folders([typed]) for typed in ("libs/till/", "./libs/till", "shop/libs/till")} == {("libs/till",)}
    newest, oldest = history.commits([], ["libs/till"])
    assert (newest.parents, oldest.subject) == ((between,), "Start the till")
    with pytest.raises(InputError, match=r"--path: .* has no libs/tilt"):
        history.folders(["libs/tilt"])


def commit(name, days_ago, **lines):
    paths = {f"{path}.py": count for path, count in lines.items()} | {"tests/test_it.py": 1}
    return Commit(name, ("parent",), date(2025, 1, 1) - timedelta(days_ago), name, paths)


def test_sizes_take_turns_and_nothing_is_lost():
    history = [commit(f"small{n}", n, a=2) for n in range(4)] + [commit("none", 4)]
    history += [commit("one", 5, a=40), commit("several1", 6, a=20, b=20), commit("several2", 7, a=20, b=20)]
    history += [commit("ancient", 2000, a=20, b=20)]
    order = [each.id for each in spread(iter(history))]
    assert order == ["none", "several1", "one", "several2", "small0", "small1", "small2", "small3", "ancient"]


def parts_of(folder, start, change):
    project = Project(folder / "shop")
    project.commit("Start", start)
    project.commit("Change", change)
    return last_commit_of(project)


def last_commit_of(project):
    history = GitHistory(project.folder)
    keys = {"id": "t", "name": "", "track": "swe", "task_prompt": "", "repo_commit": "HEAD~1"}
    tree = from_path(TaskSpec(**keys, repo_url=str(project.folder)), project.folder)
    parts = split(history, next(history.commits([])), tree)
    return [{edit.path: edit.after.content.decode() for edit in part} for part in (parts.start, parts.tests, parts.fix)]


def test_dependencies_and_data_go_where_the_agent_or_the_tests_will_have_them(tmp_path):
    test = "open('cases/round.json'); glob('samples/*'); open('docs/example.md'); open('rates.json')"
    change = {"shop.py": "open('rates.json'), open('towns.csv')", "tests/test_it.py": test, "requirements.txt": "x"}
    change |= dict.fromkeys(("cases/round.json", "samples/b.in", "docs/example.md", "docs/how.md", "rates.json"), "1")
    start, tests, fix = parts_of(tmp_path, {"shop.py": ""}, change | {"towns.csv": "a town\n" * 50})
    assert start.keys() == {"requirements.txt", "towns.csv"}
    assert tests.keys() == {"tests/test_it.py", "cases/round.json", "samples/b.in", "docs/example.md"}
    assert fix.keys() == {"shop.py", "rates.json"}


@pytest.mark.parametrize(
    ("path", "test"),
    [
        ("data/round_7.json", "open('data/round_7.json')"),
        ("examples/history.json", "open('examples/history.json')"),
        ("fixtures/rounding.py", "from fixtures.rounding import CASES"),
        ("fixtures/seed.sql", "open('fixtures/seed.sql')"),
    ],
)
def test_data_that_only_the_tests_name_comes_with_them(tmp_path, path, test):
    change = {"shop/setup.py": "row['data'], rounding", "tests/test_it.py": test, path: "1"}
    _, tests, fix = parts_of(tmp_path, {"shop/__init__.py": ""}, change)
    assert (tests.keys(), fix.keys()) == ({"tests/test_it.py", path}, {"shop/setup.py"})


def test_a_submodule_that_moves_is_part_of_the_start(tmp_path):
    rates, project = Project(tmp_path / "rates"), one_fix(tmp_path / "shop")
    rates.commit("Start", {"step.py": "STEP = 1\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", rates.folder, "rates")
    project.commit("Take the rates", {})
    rates.commit("Ten", {"step.py": "STEP = 10\n"})
    project.git("-C", "rates", "pull", "--quiet")
    project.commit("Round to ten", {"shop.py": "import rates", "tests/test_ten.py": case("pass")})
    start, _, fix = last_commit_of(project)
    assert (start, fix.keys()) == ({"rates/step.py": "STEP = 10\n"}, {"shop.py"})


def test_a_file_name_that_is_no_text_never_gets_into_a_library(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        Library(tmp_path).write(
            TaskSpec.model_construct(id="t", name="", track=TaskTrack.SWE, task_prompt="caf\udce9.py")
        )
    assert not list(tmp_path.iterdir())


def test_rusts_inline_tests_are_parted_from_the_fix(tmp_path):
    bug, fix = "pub fn fee() -> u8 {\n    1\n}\n", "pub fn fee() -> u8 {\n    2\n}\n"
    tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn up() {\n        assert_eq!(super::fee(), 2);\n    }\n}"
    _, hidden, reference = parts_of(tmp_path, {"src/lib.rs": bug}, {"src/lib.rs": f"{fix}\n{tests}\n"})
    assert (hidden["src/lib.rs"].strip(), reference["src/lib.rs"].strip()) == (f"{bug}\n{tests}", fix.strip())
