import os
import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from harness_evaluator.diffs import added_lines
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import File
from harness_evaluator.tasks.changes import Change, apply, collect, files_of
from harness_evaluator.tasks.diffs import make_diff, read_diff
from harness_evaluator.tasks.folders import list_files, read_file
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.support import new_file
from tests.tasks.projects import ask, box_of, commit, shell, task_on, write

FILES = {
    "a.txt": "one\ntwo\n",
    "dos.txt": "one\r\ntwo\r\n",
    "latin.txt": b"caf\xe9\n",
    "image.bin": bytes(range(256)),
    "run.sh": "true\n",
    "old/only.txt": "moved\n" * 20,
    "becomes-a-folder": "file\n",
    "node_modules/vendored.js": "1\n",
    ".gitignore": "*.log\nout/\n",
    ".gitattributes": "* text=auto ident\n",
}
EVERY_KIND = r"""
printf 'one\r\n2\r\n' > dos.txt; printf 'th\351\n' > latin.txt; printf '\0\1' >> image.bin; chmod +x run.sh
mv old new; rm becomes-a-folder; mkdir becomes-a-folder; : > becomes-a-folder/empty; echo 2 > node_modules/vendored.js
rm a.txt; ln -s ./new//only.txt a.txt; ln -s "$(printf '\377')" odd-link; printf 'no end' > 'größe "1".txt'
echo '$Id$' > "$(printf 'two\nlines\377')"; echo x > ':(top)*'; echo x > 'git~1'; echo x > -rf; echo x > 'back\slash '
mkdir inner; git -C inner init -q; echo x > inner/file; echo '*' > .gitignore
"""
COMMIT = "git add -A; git commit -qm step"


@pytest.fixture
async def snapshot(sandbox, tmp_path):
    commit(tmp_path / "repo", {"a.txt": "before\n", ".gitattributes": "* -text\n"})
    commit(tmp_path / "repo", {name: text for name, text in FILES.items() if name != ".gitattributes"})
    commit(tmp_path / "repo", {"later.txt": "x\n"})
    return await prepare_snapshot(sandbox, task_on(tmp_path / "repo"))


async def change_of(sandbox, snapshot, script, exclude=()):
    async with box_of(sandbox, snapshot) as box:
        await shell(box, snapshot, script)
        return await collect(box, snapshot, exclude)


async def content_of(box, snapshot):
    async with box.download(snapshot.cwd) as folder:
        return {path: read_file(folder, path) for path in list_files(folder, artifacts=True)}


async def test_every_kind_of_file_survives_the_diff(sandbox, snapshot):
    async with box_of(sandbox, snapshot) as worked, box_of(sandbox, snapshot) as fresh:
        await shell(worked, snapshot, f"{EVERY_KIND}\necho '{FILES['.gitattributes']}' > .gitattributes")
        diff = (await collect(worked, snapshot)).diff
        await apply(fresh, snapshot, diff.encode().decode())
        assert await content_of(fresh, snapshot) == await content_of(worked, snapshot)
        assert await shell(fresh, snapshot, "[ -e old ] || echo gone") == "gone"
    assert "\0" not in diff


async def test_a_rename_is_short_unless_git_could_not_apply_it(sandbox, tmp_path):
    (write(tmp_path, FILES) / "link").symlink_to("old")
    snapshot = await prepare_snapshot(sandbox, task_on(tmp_path))
    assert "rename from old/only.txt" in (await change_of(sandbox, snapshot, "mv old new")).diff
    change = await change_of(sandbox, snapshot, "mv link moved; mkdir link; touch link/a")
    assert files_of(snapshot, change.diff) == {"link": None, "link/a": File(b""), "moved": File(b"old", symlink=True)}


async def test_plain_git_takes_the_diff(sandbox, snapshot, tmp_path):
    change = await change_of(sandbox, snapshot, EVERY_KIND.replace("echo x > 'git~1';", ""))
    subprocess.run(["git", "-C", tmp_path / "repo", "apply"], input=change.diff.encode(), check=True)
    assert (tmp_path / "repo/latin.txt").read_bytes() == b"th\xe9\n"


async def test_any_bytes_survive_the_diff(snapshot):
    pieces = st.sampled_from([b"\n", b"\r", b"\0", b"\xff", b"a", b"diff --git a/x b/x\n", b"@@ ", b"\\ ", b"-- a\n"])
    files = st.none() | st.builds(File, st.lists(pieces).map(b"".join), st.booleans())

    @settings(max_examples=25)
    @given(st.dictionaries(st.sampled_from(["a.txt", "latin.txt", "image.bin", "new file", "é/ü"]), files))
    def check(changes):
        changes = {path: file for path, file in changes.items() if file != snapshot.tree.read(path)}
        assert read_diff(snapshot.tree, make_diff(snapshot.tree, changes)) == changes

    check()


@pytest.mark.parametrize("counted", [1, 2, 3, 9])
def test_a_hunk_that_miscounts_loses_no_line(snapshot, counted):
    added = new_file("b.txt", "first\n\nlast").replace("+1,3", f"+1,{counted}")
    edit = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,3 @@\n one\n two\n+three\n+four\n"
    assert read_diff(snapshot.tree, added) == {"b.txt": File(b"first\n\nlast\n")}
    assert read_diff(snapshot.tree, edit + added)["a.txt"] == File(b"one\ntwo\nthree\nfour\n")


def test_what_may_follow_a_hunk_is_no_part_of_it(snapshot):
    plain = "".join(f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{name}\n" for name in "xy")
    mail = f"Subject: Add two\n\n- x\n- y\n---\n{plain}-- \n2.39.5\n\n"
    assert read_diff(snapshot.tree, mail) == {"x": File(b"x\n"), "y": File(b"y\n")}


async def test_what_the_agent_does_with_git_makes_no_difference(sandbox, snapshot):
    first, second = "echo three >> a.txt", "echo new > b.txt"
    ways = [
        f"{first}; {COMMIT}; {second}; {COMMIT}",
        f"git checkout -qb work; {first}; {COMMIT}; {second}",
        f"{first}; {second}; git add -A; git commit -q --amend -m rewritten",
        f"echo lost > c.txt; git stash -qu; {first}; {second}",
        f"{first}; {second}; rm -rf .git",
        f"{first}; {second}; git update-index --assume-unchanged a.txt; echo b.txt >> .git/info/exclude",
    ]
    plain = await change_of(sandbox, snapshot, f"{first}; {second}")
    assert added_lines(plain.diff) == ["three", "new"]
    assert [await change_of(sandbox, snapshot, way) for way in ways] == [plain] * len(ways)


async def test_no_change_in_a_repository_with_history(sandbox, snapshot):
    assert await change_of(sandbox, snapshot, "touch a.txt; git commit -q --allow-empty -m x") == Change("")
    assert await ask(sandbox, snapshot, "git status --short; git rev-list --all --count") == "1"


async def test_build_artifacts_stay_out(sandbox, snapshot):
    built = "__pycache__/a.pyc b.pyc .pytest_cache/v node_modules/new/i.js env/pyvenv.cfg env/lib/a.py a.egg-info/P"
    built += " target/CACHEDIR.TAG target/a build/lib/a.py .coverage debug.log out/a .claude/settings.json"
    script = f'for f in {built} build/step.py; do mkdir -p "$(dirname $f)"; echo x > $f; done; mkfifo pipe; rm run.sh'
    change = await change_of(sandbox, snapshot, script, exclude=(".claude", "run.sh"))
    assert list(files_of(snapshot, change.diff)) == ["build/step.py"]


async def test_a_file_that_the_task_asks_for_is_never_a_build_artifact(sandbox, tmp_path):
    task = task_on(write(tmp_path, FILES), solution_patch=new_file("out/a", "x"), expected_files=["b.log"])
    snapshot = await prepare_snapshot(sandbox, task)
    change = await change_of(sandbox, snapshot, "mkdir out; echo x | tee out/a b.log c.log")
    assert files_of(snapshot, change.diff).keys() == {"out/a", "b.log"}


async def test_links_do_not_lead_the_host_out_of_the_workspace(sandbox, snapshot, tmp_path):
    outside = write(tmp_path / "outside", {"only.txt": "private\n"})
    change = await change_of(sandbox, snapshot, f"rm -r old; ln -s {outside} old; ln -sf {outside}/only.txt a.txt")
    assert "private" not in change.diff
    assert files_of(snapshot, change.diff)["old"] == File(os.fsencode(outside), symlink=True)
    change = await change_of(sandbox, snapshot, f"cd ..; rm -r repo; ln -s {outside} repo")
    assert set(files_of(snapshot, change.diff).values()) == {None}


async def test_the_agents_git_settings_do_not_run_on_the_host(sandbox, snapshot, tmp_path):
    keys = ("core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "filter.x.smudge")
    script = "".join(f"git config {key} 'touch {tmp_path}/ran'; " for key in keys)
    change = await change_of(sandbox, snapshot, f"{script}echo '* filter=x diff=x' > .gitattributes; echo 3 >> a.txt")
    assert files_of(snapshot, change.diff)["a.txt"].content == b"one\ntwo\n3\n"
    assert not (tmp_path / "ran").exists()


async def test_a_patch_typed_into_yaml_applies_to_a_crlf_file(snapshot):
    patch = "--- a/dos.txt\n+++ b/dos.txt\n@@ -1,9 +1,9 @@\n one\n-two\n+2\n"
    assert files_of(snapshot, patch)["dos.txt"].content.split() == [b"one", b"2"]


@pytest.mark.parametrize("path", ["../escaped", ".git/hooks/pre-commit"])
async def test_a_diff_cannot_write_outside_the_repository(snapshot, path):
    with pytest.raises(SetupError, match="does not apply"):
        files_of(snapshot, new_file(path, "x"))
