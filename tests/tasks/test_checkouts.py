"""A snapshot is what a checkout would be: with submodules, `.gitattributes`, and then the task's `start_patch`."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness_evaluator.errors import SetupError
from harness_evaluator.evaluator.tracks import track_of
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.attributes import read_patch
from harness_evaluator.tasks.diffs import make_diff
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.tasks.workdir import read_workdir
from tests.support import new_file
from tests.tasks.projects import ask, commit, git, task_on, write

LOCAL = ("-c", "protocol.file.allow=always")
RULES = "*.bat eol=crlf\n*.c ident\n*.rc working-tree-encoding=UTF-16LE\n*.bin filter=lfs\nkept export-ignore\n"


def contents(files):
    return {path: file and file.content for path, file in files.items()}


async def exported(task):
    tree = await repositories.export(None, task)
    return contents({path: tree.read(path) for path in tree.tracked if not path.endswith(".gitmodules")})


def with_submodule(folder, url, path):
    commit(folder, {"own": folder.name})
    git(folder, *LOCAL, "submodule", "add", "--quiet", str(url), path)
    git(folder, *LOCAL, "submodule", "update", "--quiet", "--init", "--recursive")
    return commit(folder, {})


@pytest.fixture
def nested(tmp_path):
    """What `top` holds. Its submodules have moved on since."""
    commit(tmp_path / "inner", {"own": str(tmp_path)})
    with_submodule(tmp_path / "middle", "../inner", "deep")
    with_submodule(tmp_path / "top", "../middle", "lib/middle")
    for folder in ("inner", "middle", "top/lib/middle"):
        commit(tmp_path / folder, {"own": "later"})
    return {"own": b"top", "lib/middle/own": b"middle", "lib/middle/deep/own": bytes(tmp_path)}


async def test_submodules_come_from_the_clone_at_the_recorded_commit(tmp_path, nested):
    for gone in ("inner", "middle", "top/lib"):
        shutil.rmtree(tmp_path / gone)
    assert await exported(task_on(tmp_path / "top")) == nested


async def test_submodules_that_the_clone_lacks_are_fetched(tmp_path, nested):
    for name in ("inner", "middle", "top"):
        git(tmp_path, "clone", "--quiet", "--bare", name, f"served/{name}")
        git(tmp_path / "served" / name, "update-server-info")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert await exported(task_on(f"http://127.0.0.1:{server.server_port}/top")) == nested
        finally:
            server.shutdown()


async def test_a_submodule_that_cannot_be_had_is_left_out_until_it_can(tmp_path, caplog):
    commit(tmp_path / "private", {"own": str(tmp_path)})
    with_submodule(tmp_path / "top", tmp_path / "private", "secret")
    git(tmp_path, "clone", "--quiet", "top", "clone")
    git(tmp_path / "clone", "remote", "set-url", "origin", "https://example.invalid/top")
    assert await exported(task_on(tmp_path / "clone")) == {"own": b"top"}
    assert "git submodule update --init --recursive" in caplog.text
    git(tmp_path / "clone", *LOCAL, "submodule", "update", "--quiet", "--init")
    assert "secret/own" in await exported(task_on(tmp_path / "clone"))


def converted(folder, word):
    """Commits a file of each kind."""
    large = f"large {word}".encode()
    name = hashlib.sha256(large).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(large)}\n"
    files = {"run.bat": f"echo\r\n{word}\r\n", "id.c": f"$Id$\n{word}\n", "menu.rc": f"{word}\n".encode("utf-16-le")}
    made = commit(folder, files | {".gitattributes": RULES, "kept": "x", "data.bin": pointer})
    write(folder / ".git/lfs/objects" / name[:2] / name[2:4], {name: large})
    return made


def real_checkout(folder, revision):
    git(folder, "worktree", "add", "--quiet", str(folder.with_name(revision)), revision)
    return {file.name: file.read_bytes() for file in folder.with_name(revision).iterdir() if file.name != ".git"}


async def test_files_are_converted_as_by_a_checkout_and_git_sees_no_change(sandbox, tmp_path):
    start = converted(tmp_path / "repo", "one")
    task = task_on(tmp_path / "repo")
    wanted = real_checkout(tmp_path / "repo", start) | {"data.bin": b"large one"}
    assert await exported(task) == wanted
    assert (wanted["run.bat"], wanted["id.c"][:5]) == (b"echo\r\none\r\n", b"$Id: ")
    read = repositories.read_as_checked_out(tmp_path / "repo", start, [*wanted, "absent"])
    assert contents(read) == wanted | {"absent": None}
    assert await ask(sandbox, await prepare_snapshot(sandbox, task), "touch *; git status --short") == ""


async def test_no_filter_runs(tmp_path):
    commit(tmp_path / "repo", {".gitattributes": "a filter=own eol=crlf\n", "a": "text\n"})
    git(tmp_path / "repo", "config", "filter.own.smudge", f"touch {tmp_path}/ran")
    assert (await exported(task_on(tmp_path / "repo")))["a"] == b"text\r\n"
    assert not (tmp_path / "ran").exists()


async def test_a_patch_applies_whether_it_shows_files_as_stored_or_as_checked_out(tmp_path):
    repo = tmp_path / "repo"
    start = converted(repo, "one")
    write(repo, {"new.bat": "new\r\n", "new.rc": "new\n".encode("utf-16-le")})
    end = converted(repo, "two")
    tree = await repositories.export(None, task_on(repo, repo_commit=start))
    wanted = repositories.read_as_checked_out(repo, end, git(repo, "diff", "--name-only", start, end).split())
    assert read_patch(tree, make_diff(tree, wanted)) == wanted
    added = {"new.rc": wanted["new.rc"]}
    assert read_patch(tree, make_diff(tree, added)) == added
    as_stored = read_patch(tree, git(repo, "diff", start, end) + "\n")
    assert as_stored.pop("data.bin").content.startswith(b"version")
    assert as_stored == {path: file for path, file in wanted.items() if path != "data.bin"}


async def test_another_machine_gets_the_same_files_with_the_start_patch_applied_once(tmp_path):
    converted(tmp_path / "repo", "one")
    task = task_on(tmp_path / "repo", start_patch=new_file("new.bat", "new"))
    track, node = track_of(task), write(tmp_path / "node/t", {})
    for name, source in track.files().items():
        (shutil.copytree if source.is_dir() else shutil.copy)(source, node / name)
    assert await exported(track.moved_to(node)) == await exported(task)
    assert (await exported(task))["new.bat"] == b"new\r\n"


async def test_a_start_patch_that_does_not_apply_is_named(tmp_path):
    with pytest.raises(SetupError, match="task t: start_patch does not apply"):
        await exported(task_on(write(tmp_path, {"a": "there\n"}), start_patch=new_file("a", "new")))


@pytest.mark.parametrize("first", [{}, {"needs": "new\n"}], ids=["from the commit", "from the snapshot"])
async def test_a_folder_of_work_has_the_start_patch_once(sandbox, tmp_path, first):
    commit(tmp_path, {".gitattributes": RULES, "run.bat": "echo\r\n"} | first)
    write(tmp_path, {"needs": "new\n", "work": "done\n"})
    _, change = await read_workdir(sandbox, task_on(None, start_patch=new_file("needs", "new")), tmp_path)
    assert change.diff.count("diff --git") == change.diff.count("diff --git a/work") == 1
