import pytest

from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.sandbox import choose
from harness_evaluator.tasks.changes import Change, collect
from harness_evaluator.tasks.installs import inputs
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.support import fingerprint
from tests.tasks.projects import ask, box_of, commit, git, shell, task_on, write

PROJECT = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nreadme = "README.md"\n',
    "README.md": "first readme\n",
    "src/shop/__init__.py": "VALUE = 'first'\n",
}


@pytest.mark.parametrize("address", ["{}", "file://{}"])
async def test_a_commit_is_exported_with_no_past_and_no_future(sandbox, tmp_path, address):
    commit(tmp_path, {"a": "past\n"})
    start = commit(
        tmp_path, {"a": "start\n", "kept.log": "x", ".gitignore": "*.log", ".gitattributes": "a export-ignore"}
    )
    commit(tmp_path, {"a": "future\n"})
    write(tmp_path, {"a": "not committed\n"})
    snapshot = await prepare_snapshot(sandbox, task_on(address.format(tmp_path), repo_commit=start))
    search = "git cat-file --batch-all-objects --batch | grep -ao -e past -e start -e future; git remote; cat a"
    assert await ask(sandbox, snapshot, search) == "start\nstart"
    assert "kept.log" in snapshot.tree.tracked
    assert git(tmp_path, "status", "--short") == "M a"


async def test_a_commit_that_is_newer_than_the_clone_is_fetched(sandbox, tmp_path):
    for text in ("first", "second"):
        task = task_on(f"file://{tmp_path}", repo_commit=commit(tmp_path, {"a": text}))
        assert (await prepare_snapshot(sandbox, task)).tree.read("a").content == text.encode()


async def test_with_no_repository_there_are_two_empty_folders(sandbox):
    snapshot = await prepare_snapshot(sandbox, task_on(None))
    assert await ask(sandbox, snapshot, "ls; git rev-list --count HEAD") == "src\ntests\n1"


async def test_a_library_inside_the_repository_is_withheld(sandbox, tmp_path):
    commit(
        tmp_path, {"a": "x", "evals/t.yaml": "tasks: [{task_prompt: x, solution_patch: y}]", "evals/ci.yaml": "a: b"}
    )
    snapshot = await prepare_snapshot(sandbox, task_on("..").in_library(tmp_path / "evals"))
    assert snapshot.tree.tracked == {"a", "evals/ci.yaml"}


async def test_what_set_up_leaves_is_there_and_is_no_change(sandbox, tmp_path):
    script = "cp a built.log; cp a made; rm gone\ncd $HARNESS_EVALUATOR_ENV; mkdir bin; cp /bin/cat bin/$T"
    for text in ("first", "second"):
        write(tmp_path, {"a": text, "gone": "", ".gitignore": "*.log"})
        snapshot = await prepare_snapshot(sandbox, task_on(tmp_path, setup_script=script, env={"T": "tool"}))
        async with box_of(sandbox, snapshot) as box:
            assert await shell(box, snapshot, "git status --short; [ ! -e gone ]; tool built.log made") == text * 2
            assert await collect(box, snapshot) == Change("")


@pytest.mark.parametrize(("kind", "script"), [("bubblewrap", "uv pip install ."), ("local", "uv pip install -e .")])
async def test_commits_share_an_environment_that_follows_each_box(sandbox, tmp_path, kind, script):
    sandbox = sandbox if kind == "bubblewrap" else await choose(kind, str(tmp_path))
    later = {"src/shop/__init__.py": "VALUE = 'second'\n", "README.md": "second readme\n"}
    commits = [commit(tmp_path, PROJECT), commit(tmp_path, later)]
    second, first = [
        await prepare_snapshot(sandbox, task_on(tmp_path, repo_commit=name, setup_script=script))
        for name in reversed(commits)
    ]
    assert first.tools == second.tools
    show = "(cd /; python -B -c 'import shop; print(shop.VALUE)')"
    assert await ask(sandbox, first, f"{show}; echo VALUE = 3 > src/shop/__init__.py; {show}") == "first\n3"
    assert not await ask(
        sandbox, first, "grep -rls -e 'second readme' -e \"'second'\" . $VIRTUAL_ENV/lib/*/*/*shop* || true"
    )


@pytest.mark.parametrize(
    ("script", "edited", "shared"),
    [
        ("pip install -r requirements.txt", "a.py", True),
        ("# tools\npython -m pip install -e '.[dev]' 'pytest>=8' && npm ci", "a.py", True),
        ("pip install -r requirements.txt", "requirements.txt", False),
        ("pip install -r requirements.txt", "deps/base.txt", False),
        ("pip install -r deps/other.txt", "deps/other.txt", False),
        ("pip install -e .", "fast.c", False),
        ("pip install -r requirements.txt\npython generate.py", "a.py", False),
        ("go mod download && cargo fetch", "a.py", True),
        ("go mod download", "go.sum", False),
        ("pip install x; make", "a.py", False),
    ],
)
async def test_which_edits_need_a_new_environment(sandbox, tmp_path, script, edited, shared):
    files = dict.fromkeys(["a.py", "deps/base.txt", "deps/other.txt", "fast.c"], "1")
    files["requirements.txt"] = "-r deps/base.txt"
    before = await prepare_snapshot(sandbox, task_on(write(tmp_path, files)))
    after = await prepare_snapshot(sandbox, task_on(write(tmp_path, {edited: "2"})))
    assert (inputs(script, before.tree) == inputs(script, after.tree)) == shared


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"setup_script": "echo broken >&2; false\ntrue"}, r"task t: setup_script ended with exit code 1.\nbroken"),
        ({"setup_script": "sleep 60", "timeout_seconds": 1}, "setup_script took over 1 seconds"),
        ({"repo_commit": "nowhere"}, "repo_commit: cannot find nowhere"),
        ({"docker_image": "debian"}, "Set `sandbox: docker`"),
    ],
)
async def test_a_task_that_cannot_be_prepared_says_why(sandbox, tmp_path, keys, message):
    commit(tmp_path, {"a": "x"})
    with pytest.raises(SetupError, match=message):
        await prepare_snapshot(sandbox, task_on(tmp_path, **keys))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test_command": "PYTHONPATH=src pytest"}, "under `env`"),
        ({"test_report": "../report.xml"}, "not inside the repository"),
        ({"env": {"PATH": "/opt"}}, "under `path`"),
        ({"repo_dir": "/testbed"}, "Add docker_image"),
        ({"repo_dir": "testbed", "docker_image": "x"}, "full path"),
    ],
)
def test_bad_keys_name_their_remedy(keys, message):
    with pytest.raises(InputError, match=message):
        TaskSpec.parse({"id": "t", "name": "T", "track": "swe", "task_prompt": "x", **keys}, "t.yaml")


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    def changed(task):
        return [name for name, fact in fingerprint(task).items() if fact != before[name]]

    before = fingerprint(task_on(write(tmp_path / "a", {"x.py": "1"})))
    assert changed(task_on(write(tmp_path / "b", {"x.py": "1", "__pycache__/x.pyc": "?"}), difficulty="hard")) == []
    assert changed(task_on(write(tmp_path / "c", {"x.py": "2"}))) == ["repository"]
    assert changed(task_on(tmp_path / "a", test_command="pytest")) == ["tests"]
