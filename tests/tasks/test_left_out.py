"""Output that would take a change past a limit is left out and named, and the work beside it stays."""

import hashlib
import os
import shutil
import subprocess
import tracemalloc

import pytest

from harness_evaluator.config import SandboxKind
from harness_evaluator.sandbox import File, choose
from harness_evaluator.tasks import left_out
from harness_evaluator.tasks.changes import Change, collect, compare, files_of
from harness_evaluator.tasks.left_out import MAX_NAMES
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.tasks.projects import box_of, shell, task_on, write

FILES = {"src/app.py": "old\n", "history.log": "start\n", "docs/a.txt": "a\n", ".gitignore": "ignored/\n*.tmp\n"}
WORK = {"src/app.py": "new\n", "src/helper.py": "x\n" * 5000, "pkg/core.py": "y\n", "pkg/table.json": "{}\n"}
MB = 2**20


def text(megabytes):
    return f"yes 'a line of the log, and a long one too, so that git has few of them' | head -c {int(megabytes * MB)}"


def touch(pattern, count):
    return f'mkdir -p "$(dirname {pattern})"; seq -f {pattern} {count} | xargs touch'


@pytest.fixture
def work(sandbox, tmp_path):
    """Does `WORK` and a shell line in a copy of the repository. Gives the arguments of `compare`."""

    async def worked(script="", files=FILES, **keys):
        snapshot = await prepare_snapshot(sandbox, task_on(write(tmp_path / "repo", files), **keys))
        folder = write(shutil.copytree(tmp_path / "repo", tmp_path / "work"), WORK)
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
        return folder, snapshot

    return worked


def kept(snapshot, change):
    files = files_of(snapshot, change.diff)
    assert {path: files[path].content.decode() for path in WORK} == WORK
    return files.keys() - WORK


@pytest.mark.parametrize(
    ("script", "left_out", "others"),
    [
        ("truncate -s 500G sparse", ["sparse"], []),
        (f"{text(11)} > pkg/debug.log; echo x > small.log", ["pkg/debug.log"], ["small.log"]),
        (f"mkdir logs; {text(11)} > logs/debug.log", ["logs/debug.log"], []),
        (f"{text(11)} >> history.log", ["history.log"], []),
        (f"{text(6)} > run1.log; {text(5)} > run2.log", ["run1.log"], ["run2.log"]),
        (f"{text(6)} > parser.py; {text(5)} > run.log", ["run.log"], ["parser.py"]),
        (f"{text(11)} > bundle.js", ["bundle.js"], []),
        ("head -c 9000000 /dev/urandom > 'é \"dump\"'", ['é "dump"'], []),
        ("truncate -s 20M zeros", [], ["zeros"]),
        (f"{text(11)} > \"$(printf 'two\\nlines\\377')\"", ["two\\nlines\\udcff"], []),
        (f"mkdir out; {text(12)} | split -d -a 3 -b 100k - out/part", ["out/"], []),
        (touch("out/%g.json", 10_001), ["out/"], []),
        (touch("pkg/%g.json", 9998), ["pkg/*.json"], []),
        (touch("src/case_%g.py", 21_000), ["src/case_*.py"], []),
        (touch("%g", 21_000) + "; touch Makefile", ["*"], ["Makefile"]),
        ("for n in $(seq 101); do " + touch("pkg/runs/r$n/%g", 100) + "; done", ["pkg/runs/"], []),
        (touch("ignored/%g", 21_000), [], []),
        ("p=$(printf 'deep/%.0s' $(seq 200)); mkdir -p $p; touch $p/x", ["deep/"], []),
    ],
)
async def test_only_the_output_is_left_out(work, script, left_out, others):
    folder, snapshot = await work(script)
    change = compare(folder, snapshot)
    assert (list(change.left_out), sorted(kept(snapshot, change))) == (left_out, others)


def random_name(number):
    return "".join(chr(ord("g") + byte % 20) for byte in hashlib.sha256(b"%d" % number).digest()[:8])


async def test_output_with_random_names_is_told_by_its_suffix(work):
    folder, snapshot = await work()
    write(folder, {f"pkg/{random_name(number)}.png": "" for number in range(10_001)})
    change = compare(folder, snapshot)
    assert (change.left_out, kept(snapshot, change)) == (("pkg/*.png",), set())


async def test_a_vendored_tree_of_small_sources_does_not_crowd_out_a_larger_fix(work):
    folder, snapshot = await work()
    (folder / "src/helper.py").write_text(fix := "x = 1\n" * 20_000)
    paths = (f"deps/{random_name(n % 20)}/{random_name(n % 401)}/{random_name(n)}.py" for n in range(1200))
    write(folder, dict.fromkeys(paths, "vendored = 1\n" * 800))
    change = compare(folder, snapshot)
    assert files_of(snapshot, change.diff)["src/helper.py"].content.decode() == fix
    assert 0 < len(change.left_out) <= MAX_NAMES
    assert all(name.startswith("deps/") for name in change.left_out)


async def test_the_listing_ends_early_and_still_finds_deep_work(work, monkeypatch):
    monkeypatch.setattr(left_out, "MAX_NEW_ENTRIES", 300)
    monkeypatch.setattr(left_out, "FOLDERS_ALWAYS_OPENED", 0)
    folder, snapshot = await work("for n in $(seq 100); do " + touch("out/$n/%g", 30) + "; done")
    write(folder, {"pkg/a/b/c/d/e.py": "z\n"})
    opened, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: opened.append(path) or scandir(path))
    change = compare(folder, snapshot)
    assert "pkg/a/b/c/d/e.py" in kept(snapshot, change)
    assert change.left_out == ("out/*",)
    assert len([path for path in opened if "/work/out" in str(path)]) < 20


async def test_tracked_files_are_found_in_a_folder_that_is_too_full_to_read(work, monkeypatch):
    monkeypatch.setattr(left_out, "MAX_ENTRIES", 10)
    monkeypatch.setattr(left_out, "MAX_NAMES_PER_FOLDER", 20)
    folder, snapshot = await work(touch("docs/%g.html", 500) + "; echo b > docs/a.txt")
    change = compare(folder, snapshot)
    assert files_of(snapshot, change.diff)["docs/a.txt"].content == b"b\n"
    assert change.left_out == ("docs/*",)


async def test_a_large_log_is_not_read(work):
    folder, snapshot = await work(f"{text(40)} > debug.log; {text(20)} >> history.log")
    tracemalloc.start()
    change = compare(folder, snapshot)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert change.left_out == ("debug.log", "history.log")
    assert peak < MB


async def test_a_large_file_that_was_only_moved_stays(work):
    folder, snapshot = await work("mv data.csv pkg/", FILES | {"data.csv": ("1," * 500 + "\n") * 11_000})
    change = compare(folder, snapshot)
    assert (change.left_out, kept(snapshot, change)) == ((), {"data.csv", "pkg/data.csv"})


@pytest.mark.parametrize("asked", ["report/all.txt", "report/"])
async def test_what_the_task_asks_for_stays_though_it_is_the_largest(work, asked):
    folder, snapshot = await work(
        f"mkdir report; {text(7)} > report/all.txt; {text(4)} > a.log", expected_files=[asked]
    )
    change = compare(folder, snapshot)
    assert (change.left_out, kept(snapshot, change)) == (("a.log",), {"report/all.txt"})


async def test_a_change_is_too_large_only_if_what_the_task_asks_for_is(work):
    assert compare(*await work(f"{text(11)} > report.txt", expected_files=["report.txt"])) == Change("", too_large=True)


async def test_every_sandbox_gives_the_same_names(any_sandbox, tmp_path):
    snapshot = await prepare_snapshot(any_sandbox, task_on(write(tmp_path, FILES)))
    deep = "p=$(printf 'deep/%.0s' $(seq 200)); mkdir -p $p; touch $p/x"
    async with box_of(any_sandbox, snapshot) as box:
        await shell(box, snapshot, f"echo new > src/app.py; {text(11)} > debug.log; {deep}")
        change = await collect(box, snapshot)
    assert (change.left_out, list(files_of(snapshot, change.diff))) == (("debug.log", "deep/"), ["src/app.py"])


async def test_a_fix_is_whole_though_output_has_used_up_a_containers_download(docker_engine, tmp_path, monkeypatch):
    monkeypatch.setattr("harness_evaluator.sandbox.containers.box.MAX_DOWNLOAD_BYTES", MB)
    sandbox = await choose(SandboxKind.DOCKER, str(tmp_path))
    large = "x = 1\n" * 10_000
    snapshot = await prepare_snapshot(sandbox, task_on(write(tmp_path, FILES | {"a.py": large, "b.py": large})))
    async with box_of(sandbox, snapshot) as box:
        await shell(box, snapshot, f"echo y >> a.py; mkdir ignored; {text(1.2)} | split -b 50k - ignored/")
        change = await collect(box, snapshot)
    assert files_of(snapshot, change.diff) == {"a.py": File(f"{large}y\n".encode())}
