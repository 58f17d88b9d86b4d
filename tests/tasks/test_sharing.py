"""Snapshots share their files, and boxes lie over them, with no way from one cell or commit to another."""

import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from harness_evaluator.config import Limits, SandboxKind
from harness_evaluator.sandbox import BoxSpec, Command, File, choose, files
from harness_evaluator.sandbox.cached import DamagedError, remove_unshared
from harness_evaluator.tasks import repositories, trees
from harness_evaluator.tasks.changes import Change, apply, collect, compare, files_of
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.support import require
from tests.tasks.projects import MANY, ask, box_of, commit, shell, task_on, write
from tests.tasks.test_cached import truncate
from tests.tasks.test_changes import EVERY_KIND, FILES, content_of

RENAME = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
EDITS = {
    "every kind": EVERY_KIND,
    "folder renamed": f"git mv p1 moved; {RENAME} p2 p3/inner",
    "folders swapped": f"{RENAME} p1 t; {RENAME} p2 p1; {RENAME} t p2",
    "folder made again": "cp -p p1/0.py /tmp; rm -r p1 p2; mkdir p1; cp -p /tmp/0.py p1",
    "folder behind a link": "mv p1 real; ln -s real p1",
    "folder becomes a file": "rm -r p1; echo x > p1",
    "time set back": "touch -r p1/0.py /tmp/t; printf X | dd of=p1/0.py conv=notrunc 2>&1; touch -r /tmp/t p1/0.py",
    "replaced by its like": "mv p1/1.py p1/2.py",
    "written through a hard link": "ln p1/0.py /workspace/repo/other; echo more >> other",
    "mode": "chmod +x p1/0.py",
}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(folder := tmp_path_factory.mktemp("cache, with: marks")))
    return folder


@pytest.fixture
async def boxes(request, monkeypatch, tmp_path_factory):
    """A sandbox whose boxes get their repository in the named way."""
    way = request.param
    if way == "overlay":
        require(os.getuid() == 0, "root, to mount an overlay")
    if way == "copy":  # as on a kernel that refuses the mount
        refusing = write(tmp_path_factory.mktemp("bin"), {"mount": "#!/bin/sh\nexit 32\n"})
        (refusing / "mount").chmod(0o755)
        monkeypatch.setenv("PATH", f"{refusing}:{os.environ['PATH']}")
    return await choose(SandboxKind(way if way in ("docker", "local") else "bubblewrap"), secrets.token_hex(8))


@pytest.fixture(autouse=True)
def engine(request):
    if "docker" in request.node.name:
        request.getfixturevalue("docker_engine")


def each_way(*ways):
    return pytest.mark.parametrize("boxes", ways or ["overlay", "copy", "local", "docker"], indirect=True)


@pytest.fixture
def commits(tmp_path):
    first = commit(tmp_path / "repo", {**MANY, "p1/answer.py": "the question\n", "empty-1": "", "empty-2": ""})
    return first, commit(tmp_path / "repo", {"p1/answer.py": "the solution\n"})


@pytest.fixture
def prepare(tmp_path, commits):
    async def both(sandbox, **keys):
        return [await prepare_snapshot(sandbox, task_on(tmp_path / "repo", repo_commit=c, **keys)) for c in commits]

    return both


def inodes(folder, pattern):
    return {path.stat().st_ino for path in folder.glob(pattern)}


async def test_commits_store_what_they_have_in_common_once(sandbox, prepare):
    folders = [s.tree.folder for s in (*await prepare(sandbox), *await prepare(sandbox, setup_script="touch built"))]
    assert len(set().union(*(inodes(folder, "p*/*.py") for folder in folders))) == len(MANY) + 2
    first, second = (inodes(folder, ".git/objects/pack/*.pack") for folder in folders[:2])
    assert len(first - second) <= 2 < len(first & second)


async def test_environments_share_their_files_and_keep_their_bytecode(sandbox, prepare, cache):
    script = "cd $VIRTUAL_ENV; cp $HARNESS_EVALUATOR_REPO/p1/0.py m.py; touch -d @$(cksum"
    script += " < $HARNESS_EVALUATOR_REPO/p1/answer.py | cut -c1-9) m.py; python -m compileall -q m.py"
    snapshots = await prepare(sandbox, setup_script=script)
    assert snapshots[0].tools != snapshots[1].tools
    assert len(inodes(cache, "volumes/*/0/m.py")) == len(inodes(cache, "volumes/*/0/__pycache__/m.*")) == 1
    for snapshot in snapshots:
        assert "m.cpython" in await ask(sandbox, snapshot, "cd $VIRTUAL_ENV; python -vc 'import m' 2>&1 | grep matches")


async def test_what_set_up_built_is_newer_than_its_source(sandbox, prepare):
    for snapshot in await prepare(sandbox, setup_script="echo same > built"):
        assert await ask(sandbox, snapshot, "find p* -type f -newer built; find built -newer p1/answer.py") == "built"


@each_way()
async def test_a_box_has_a_sound_repository_of_its_own_commit_alone(boxes, prepare):
    first, _ = await prepare(boxes)
    async with box_of(boxes, first) as box:
        # This command trusts the index, and lists each file that git would have to read.
        assert await shell(box, first, "git diff-files; git status --short; git fsck 2>&1") == ""
        stored = await shell(box, first, "git cat-file --batch-all-objects --batch-check='%(objectname)'")
        assert set(stored.split()) == set((await shell(box, first, "git rev-list --objects --all | cut -c-40")).split())
        assert await shell(box, first, "git rev-list --all --count; grep -r solution /workspace . || true") == "1"
        status = await shell(box, first, "mv p1/1.py p1/2.py; mv empty-1 empty-2; git status --short")
        assert status.split() == ["D", "empty-1", "D", "p1/1.py", "M", "p1/2.py"]


@each_way()
async def test_a_box_changes_neither_the_cache_nor_another_box(boxes, prepare):
    first, second = await prepare(boxes)
    before = [content_of_folder(snapshot.tree.folder) for snapshot in (first, second)]
    async with box_of(boxes, first) as box, box_of(boxes, first) as same, box_of(boxes, second) as later:
        await box.write({f"{first.cwd}/p2/0.py": File(b"written")})
        await shell(box, first, 'for f in p1/* .git/objects/pack/*; do chmod 755 "$f"; echo x >> "$f"; done; rm -r p3')
        for other, snapshot in ((same, first), (later, second)):
            assert await shell(other, snapshot, "git fsck 2>&1; git status --short; cat p1/0.py") == "VALUE = '1-00'"
    assert [content_of_folder(snapshot.tree.folder) for snapshot in (first, second)] == before


def content_of_folder(folder):
    return {path: (path.stat().st_mode, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@each_way()
async def test_a_change_is_collected_as_if_every_file_had_been_read(boxes, tmp_path):
    commit(tmp_path, MANY | {name: text for name, text in FILES.items() if name != ".gitattributes"})
    snapshot = await prepare_snapshot(boxes, task_on(tmp_path))
    for name, script in EDITS.items():
        async with box_of(boxes, snapshot) as box:
            await shell(box, snapshot, script.replace("/tmp", "$TMPDIR").replace("/workspace/repo/", ""))
            change = await collect(box, snapshot)
            async with box.download(snapshot.cwd) as folder:
                assert change == compare(folder, snapshot) != Change(""), name
            worked = await content_of(box, snapshot)
        async with box_of(boxes, snapshot) as box:
            await apply(box, snapshot, change.diff)
            assert await content_of(box, snapshot) == worked, name


@each_way()
async def test_collecting_reads_only_the_files_that_were_touched(boxes, prepare, monkeypatch):
    snapshot, _ = await prepare(boxes)
    read, read_file = set(), trees.read_file
    monkeypatch.setattr(trees, "read_file", lambda root, path: read.add(path) or read_file(root, path))
    async with box_of(boxes, snapshot) as box:
        await shell(box, snapshot, "cat p2/*; git status; touch p1/0.py; echo \"VALUE = 'else'\" > p1/1.py")
        assert list(files_of(snapshot, (await collect(box, snapshot)).diff)) == ["p1/1.py"]
    assert read == {"p1/0.py", "p1/1.py"}


@pytest.mark.parametrize(("boxes", "is_overlay"), [("overlay", True), ("copy", False)], indirect=["boxes"])
async def test_an_overlay_is_used_where_it_works_and_leaves_nothing_behind(boxes, is_overlay, prepare):
    snapshot, _ = await prepare(boxes)
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    async with box_of(boxes, snapshot) as box:
        assert bool(box.overlay) == is_overlay == (not list(box.root.rglob("answer.py")))
        assert str(box.root) not in Path("/proc/mounts").read_text()
        waiting = shell(box, snapshot, "until [ -e p1/go ]; do sleep 0.02; done; cat p1/go")
        assert (await asyncio.gather(waiting, shell(box, snapshot, "echo seen > go; mv go p1")))[0] == "seen"
    assert not box.root.exists()
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors


@each_way("overlay", "copy")
async def test_the_disk_limit_counts_what_a_box_adds_and_not_what_it_touches(boxes, tmp_path):
    commit(tmp_path, {"given": b"x" * 2**24, "log": "first line\n"})
    snapshot = await prepare_snapshot(boxes, task_on(tmp_path))
    async with boxes.open(BoxSpec(mounts=snapshot.mounts, limits=Limits(disk_mb=8))) as box:
        for script, is_past in {
            "touch given; echo work > new.py": False,
            "head -c 20M /dev/zero > big; sleep 600": True,
            "head -c 20M /dev/zero >> log": True,
        }.items():
            done = await box.run(snapshot.command(box, ["sh", "-c", script], 60))
            assert (done.out_of_disk, done.timed_out) == (is_past, False), script
        assert files_of(snapshot, (await collect(box, snapshot)).diff) == {"new.py": File(b"work\n")}


@pytest.mark.parametrize("pattern", ["p2/0.py", ".git/objects/pack/*.pack", ".git/objects/pack/*.idx"])
async def test_damage_to_a_shared_file_is_seen_by_every_tree_and_is_not_passed_on(sandbox, prepare, pattern):
    damaged = await prepare(sandbox)
    common = set.intersection(*(inodes(snapshot.tree.folder, pattern) for snapshot in damaged))
    truncate(next(path for path in damaged[0].tree.folder.glob(pattern) if path.stat().st_ino in common))
    async with box_of(sandbox, damaged[0]) as box:
        again = await prepare(sandbox)
        assert await shell(box, damaged[0], "cat p1/answer.py") == "the question"
    assert [await snapshot.is_intact(sandbox) for snapshot in (*damaged, *again)] == [False, False, True, True]
    assert [snapshot.key for snapshot in again] == [snapshot.key for snapshot in damaged]
    for snapshot in again:
        assert await ask(sandbox, snapshot, "git fsck 2>&1; git status --short; cat p2/0.py") == "VALUE = '2-00'"


async def test_a_dropped_tree_takes_only_its_own_shared_files_along(sandbox, prepare, cache):
    first, second = await prepare(sandbox)
    trees.discard(second.tree, made_since=0)
    remove_unshared()
    assert inodes(cache, "shared/*/*") <= inodes(first.tree.folder, "**/*")
    assert await first.is_intact(sandbox)


async def test_a_cache_with_no_hard_links_still_works(sandbox, prepare, cache):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_disk:
        (cache / "shared").symlink_to(other_disk)
        _, second = await prepare(sandbox)
        assert await ask(sandbox, second, "git fsck 2>&1; git show HEAD:p1/answer.py") == "the solution"


def test_tasks_read_their_folder_once_until_it_is_edited(tmp_path, monkeypatch):
    folder = write(tmp_path, {"a": "one", "b/c": "two"})
    stored = "753897efe2e6ee0c780885cf9c9066d2ef8a222df37d48a6aaf57699de2a69e1"  # by earlier releases
    time.sleep(0.1)  # a folder that was edited this instant is always read again
    read, read_file = [], repositories.read_file
    monkeypatch.setattr(repositories, "read_file", lambda root, path: read.append(path) or read_file(root, path))
    assert {repositories.identify(task_on(folder)) for _ in range(3)} == {stored}
    assert read == ["a", "b/c"]
    before = (folder / "a").stat()
    (folder / "a").write_text("uno")
    os.utime(folder / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert repositories.from_path(task_on(folder), folder).read("a").content == b"uno"
    assert repositories.identify(task_on(folder)) != stored


# The suite runs as root, so the modules are loaded before it gives that up.
AS_NOBODY = """
import asyncio, concurrent.futures.thread, encodings.utf_8_sig, os, sys
from harness_evaluator.sandbox.bubblewrap import Bubblewrap
from harness_evaluator.sandbox.tools import find_tools
from harness_evaluator.tasks.changes import collect, files_of
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.tasks.projects import box_of, shell, task_on
async def main():
    tools = await find_tools()
    task = task_on(sys.argv[1], setup_script="mkdir -p made/x; touch made/x/y; chmod -R a-w made")
    os.getuid() or (os.setgroups([]), os.setgid(65534), os.setuid(65534))
    sandbox = Bubblewrap("nobody", tools)
    snapshot = await prepare_snapshot(sandbox, task)
    async with box_of(sandbox, snapshot) as box:
        await shell(box, snapshot, "git mv p1 moved; echo more >> p2/0.py; chmod 0 p2/0.py p2 p3")
        changed = files_of(snapshot, (await collect(box, snapshot)).diff)
    print(len(changed), changed["p2/0.py"].content, await snapshot.is_intact(sandbox))
asyncio.run(main())
"""


def test_a_user_who_is_not_root_can_rename_folders_and_have_the_work_collected():
    home = Path(tempfile.mkdtemp(dir="/tmp"))
    try:
        write(home / "repo", MANY)
        home.chmod(0o777)
        env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "HARNESS_EVALUATOR_CACHE": str(home / "cache")}
        env["PYTHONPATH"] = str(Path(__file__).parents[2])
        argv = [sys.executable, "-c", AS_NOBODY, home / "repo"]
        done = subprocess.run(argv, cwd="/", env=env, capture_output=True, text=True)
        assert done.stdout == """121 b"VALUE = '2-00'\\nmore\\n" True\n""", done.stderr
    finally:
        files.remove(home)


@pytest.fixture
def whole_second_disk(tmp_path, monkeypatch):
    """Boxes are made on a file system that records no fractions of a second, as HFS+ and some network disks do."""
    require(os.getuid() == 0, "root, to mount a disk")
    image, disk = tmp_path / "image", write(tmp_path / "disk", {})
    subprocess.run(["mkfs.ext4", "-q", "-I", "128", image, "64M"], check=True, capture_output=True)
    require(not subprocess.run(["mount", "-o", "loop", image, disk]).returncode, "a loop device")
    monkeypatch.setattr(tempfile, "tempdir", str(disk))
    yield
    subprocess.run(["umount", disk], check=True)


@each_way("local")
@pytest.mark.usefixtures("whole_second_disk")
async def test_an_edit_in_the_same_tick_as_the_copy_is_collected(boxes, tmp_path):
    snapshot = await prepare_snapshot(boxes, task_on(write(tmp_path / "repo", {"a": "one"})))
    await asyncio.sleep(1.02 - time.time() % 1)
    async with box_of(boxes, snapshot) as box:
        await shell(box, snapshot, 'touch -r a "$TMPDIR/t"; printf two > a; touch -r "$TMPDIR/t" a')
        assert files_of(snapshot, (await collect(box, snapshot)).diff) == {"a": File(b"two")}


@each_way("local")
async def test_an_edit_through_mmap_on_tmpfs_is_collected(boxes, tmp_path, monkeypatch):
    snapshot = await prepare_snapshot(boxes, task_on(write(tmp_path, {"a": "one", "b": "other"})))
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    edit = 'import mmap; file = open("a", "r+b"); view = mmap.mmap(file.fileno(), 0); view[:] = view[:].upper()'
    async with box_of(boxes, snapshot) as box:
        await shell(box, snapshot, f"python3 -c '{edit}'")
        assert await box.unchanged(snapshot.cwd, ["a", "b"]) == {"b"}
        assert files_of(snapshot, (await collect(box, snapshot)).diff) == {"a": File(b"ONE")}


@each_way("local")
@pytest.mark.parametrize("damage", ["truncate -s 2", "rm"])
async def test_damage_during_set_up_is_not_built_into_the_next_tree(boxes, tmp_path, cache, damage):
    commit(tmp_path / "repo", {"a": "whole\n"})
    script = f"if mkdir {tmp_path}/once; then {damage} '{cache}'/trees/*/files/a; fi"
    task = task_on(tmp_path / "repo", setup_script=script)
    with pytest.raises(DamagedError):
        await prepare_snapshot(boxes, task)
    assert (await prepare_snapshot(boxes, task)).tree.read("a") == File(b"whole\n")


async def test_a_closed_box_is_removed_whole_and_no_link_is_followed(sandbox, tmp_path):
    outside = write(tmp_path / "outside", {"inner/kept": ""})
    script = f"for n in $(seq 40); do mkdir -p d$n/a/b; ln -s {outside} d$n/a/link; ln -s {outside} l$n; done"
    async with sandbox.open(BoxSpec()) as box:
        assert not (await box.run(Command(["sh", "-ec", f"{script}; chmod 0 d1/a d2"]))).exit_code
    assert (box.root.exists(), (outside / "inner/kept").exists()) == (False, True)
