"""What a task's files say about its date, its own packages and the packages that a change adds."""

import json
from datetime import date

import pytest

from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.sandbox import File
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.mirror.additions import additions
from harness_evaluator.tasks.mirror.declarations import read_manifest
from harness_evaluator.tasks.mirror.policy import last_day, with_last_day
from harness_evaluator.tasks.mirror.projects import own_packages
from harness_evaluator.tasks.snapshot import Snapshot
from tests.support import new_file
from tests.tasks.projects import commit, task_on, write


def snapshot_of(folder, files, **keys):
    task = task_on(write(folder / "checkout", files), **keys)
    return Snapshot(task, None, repositories.from_path(task, task.repo_path), "local")


def test_the_date_is_the_tasks_then_the_miners_then_the_commits(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T23:00:00-05:00")
    pinned = {"repo_commit": commit(tmp_path, {"a": ""})}
    mined = pinned | {"metadata": {"commit": "abc", "date": "2021-01-01T10:00:00+00:00"}}
    days = [last_day(task_on(tmp_path, **keys)) for keys in (mined | {"date": "2022-01-01"}, mined, pinned, {})]
    assert days == [date(2022, 1, 1), date(2021, 1, 1), date(2020, 1, 2), None]
    assert last_day(track_of(with_last_day(task_on(tmp_path, **pinned))).moved_to(tmp_path / "node")) == days[2]


def test_own_packages_are_those_that_the_repository_publishes(tmp_path):
    files = {
        "pyproject.toml": "\ufeff[tool.poetry]\r\nname = 'Top_Level'\r\n",
        "libs/a/setup.cfg": "[metadata]\nname = a.b\n",
        "libs/b/setup.py": "NAME = 'sci-kit'\nfacts = dict(name=NAME, ext=[Extension(name='six')])\nsetup(**facts)",
        "libs/c/setup.py": "setup(name=about['title'])",
        "libs/c/src/computed/__init__.py": "",
        "tests/fixtures/pyproject.toml": "[project]\nname = 'requests'\n",
        "package.json": json.dumps({"name": "built", "private": True}),
        "packages/test/package.json": json.dumps({"name": "@acme/test"}),
        "packages/speed/package.json": json.dumps({"name": "benchmark", "private": True}),
        "examples/react/package.json": json.dumps({"name": "react"}),
        "libs/a/uv-examples/simple/pyproject.toml": "[project]\nname = 'agent'\n",
        "packages/broken/package.json": "[",
    }
    own = own_packages(snapshot_of(tmp_path, files, solution_patch=new_file("new/package.json", '{"name": "new"}')))
    assert own.pypi.keys() == {"top-level", "a-b", "sci-kit", "computed", "c"}
    assert own.npm == {"built": "", "@acme/test": "packages/test", "new": "new"}


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"setup.py": "setup(name=slug.__name__)", "slug.py": ""}, {"slug", "checkout"}),
        ({"slug.py": "", "tests/__init__.py": "", "src/__init__.py": "", "src/redis.py": ""}, {"slug", "src"}),
    ],
)
def test_a_project_that_states_no_name_is_known_by_its_modules(tmp_path, files, names):
    assert own_packages(snapshot_of(tmp_path, files)).pypi.keys() == names


def test_the_hidden_tests_get_a_package_whose_module_has_a_shorter_name(tmp_path):
    reference = new_file("requirements.txt", "PyYAML\npython-dateutil\nPyJWT")
    tests = new_file("t.py", "import yaml\nfrom dateutil import tz")
    snapshot = snapshot_of(tmp_path, {"a": ""}, solution_patch=reference, test_patch=tests)
    assert {each.dependency.name for each in additions(snapshot, {})} == {"pyyaml", "python-dateutil"}


def test_a_requirements_file_may_have_any_name(tmp_path):
    dynamic = "[tool.setuptools]\ndynamic.dependencies.file = 'a.txt'"
    before = {"pyproject.toml": dynamic, "requirements.txt": "-r ./reqs/b.in"}
    snapshot = snapshot_of(tmp_path, before, setup_script="pip install -r c.pip")
    work = {"a.txt": b"a", "reqs/b.in": b"b", "c.pip": b"c", "NEWS.txt": b"news"}
    added = additions(snapshot, {path: File(text) for path, text in work.items()})
    assert {each.dependency.name for each in added} == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("path", "text", "wanted"),
    [
        ("requirements.txt", "a==1 \\\r\n --hash=x\r\n-e .\r\n./b\r\nc @ file:///c\r\nd.whl\r\ne # f", ["a==1", "e"]),
        ("pyproject.toml", "[tool.poetry.dependencies]\npython='3'\na='^0.2.1'\nb={path='.'}", ["a==0.2.*,>=0.2.1"]),
        ("pyproject.toml", "[dependency-groups]\nx = ['a', {include-group = 'y'}]", ["a"]),
        ("setup.cfg", "[options]\ninstall_requires =\n  a>1\n  b", ["a>1", "b"]),
        ("setup.py", "NEEDS = ['a']\nsetup(install_requires=NEEDS, extras_require={'x': 'b'})", ["a", "b"]),
        ("setup.py", "N: list = ['a']\nN += ['b', *N]\nN.append('c')\nsetup(install_requires=N + [x()])", list("cab")),
        ("setup.py", "T = ['a']\nX = {'x': T + ['b']}\nsetup(extras_require=X, tests_require=read('c'))", ["b", "a"]),
        ("pyproject.toml", "[tool.poetry.dependencies]\na = '^1 || ^2'", ["a==2.*,>=2"]),
        ("Pipfile", "[packages]\na = '*'", ["a"]),
        ("package.json", '{"dependencies": {"a": "^1", "b": "file:b", "c": "x/y", "d": "..", "../e": "1"}}', ["^1"]),
    ],
)
def test_only_packages_from_an_index_are_dependencies(path, text, wanted):
    assert [each.wanted for each in read_manifest(path, File(text.encode())).dependencies] == wanted


def test_work_gets_what_it_declares_and_what_the_hidden_tests_need(tmp_path):
    def lock(**versions):
        return "".join(f"[[package]]\nname = '{name}'\nversion = '{v}'\n" for name, v in versions.items())

    before = {"requirements.txt": "kept\nmoved\npytest\n", "uv.lock": lock(kept="1", moved="1")}
    reference = new_file("requirements-dev.txt", "pytest-mock") + new_file("requirements/main.txt", "theirs\nfrozen")
    snapshot = snapshot_of(tmp_path, before, solution_patch=reference, test_patch=new_file("t.py", "import frozen"))
    work = {
        "requirements.txt": "kept\nmoved\npytest==1\npytest-evil\nmine>1\n",
        "uv.lock": lock(kept="1", moved="2", mine="3"),
        "docs/requirements.txt": "sphinx",
    }
    added = additions(snapshot, {path: File(text.encode()) for path, text in work.items()})
    assert {each.dependency.wanted for each in added if each.is_trusted} == {"pytest-mock", "frozen"}
    assert {each.dependency.wanted for each in added if not each.replaces} == {"pytest==1", "pytest-evil"}
    assert {each.dependency.wanted for each in added[2:] if each.replaces} == {"moved==2", "mine==3,>1"}
