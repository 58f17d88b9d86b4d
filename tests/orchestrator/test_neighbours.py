"""Runs on a small disk, or with little memory, in which one agent takes it all."""

import errno
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness_evaluator.sandbox.cgroups import CgroupsV1
from harness_evaluator.tasks.git import git
from tests.sandbox.probes import in_own_mounts
from tests.support import FIX, IN_SHELL, PROGRAM, Stored, command, require, run_file, tiny_task

HANG = "sleep 600"
FILLERS = {
    "big-file": f"cat /dev/zero > big; {HANG}",
    "exits": 'dd if=/dev/zero of="$TMPDIR/big" bs=1M; true',
    "small-files": f"mkdir out; cat /dev/zero | split -a 5 -b 16K - out/; {HANG}",
    "inodes": f"mkdir ~/many; cd ~/many; seq 100000 | xargs touch; {HANG}",
    "folders": f"seq 100000 | xargs mkdir; {HANG}",
    "nameless": f"exec 5> big; rm big; cat /dev/zero >&5; {HANG}",
    "deletes": "cat /dev/zero > ~/big; sleep 0.2; rm ~/big",
}
# It writes all the time, and fails if a write does.
NEIGHBOUR = f"set -e; for n in $(seq 50); do head -c 200K /dev/zero > ~/$n; rm ~/$n; sleep 0.01; done; {FIX}"
# A quick backoff, and otherwise the real command.
QUICK = (
    "from harness_evaluator.orchestrator import schedule; schedule.BACKOFF_SECONDS = (0, 0, 0); "
    "import runpy; runpy.run_module('harness_evaluator', run_name='__main__')"
)


def run_on_small_disk(folder, harnesses, *, before=":", options="relatime", **keys):
    """The boxes, the cache and the database share 60 MB, which only this run can see."""
    (disk := folder / "disk").mkdir()
    tiny_task(folder, **IN_SHELL)
    path = run_file(folder, harnesses=harnesses, results_db=str(disk / "results.db"), **keys)
    script = f"""
        mount -t tmpfs -o size=60m,nr_inodes=4000,{options} tmpfs {disk} && cd {disk} && mkdir tmp || exit
        {before}
        TMPDIR={disk}/tmp HARNESS_EVALUATOR_CACHE={disk}/cache {shlex.join([sys.executable, "-c", QUICK])} run {path}
        status=$?; cp results.db* {folder}; exit $status
    """
    return in_own_mounts(script)


def endings(folder):
    return {(row.harness, row.exit_class, row.stop_reason) for row in Stored(folder).rows}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "local"])
def test_each_filler_gets_its_own_result_and_the_cells_beside_it_pass(tmp_path, sandbox):
    harnesses = []
    for name, script in FILLERS.items():
        harnesses += [command(f"beside-{name}", NEIGHBOUR), command(name, f"{FIX}; {script}")]
    done = run_on_small_disk(tmp_path, harnesses, sandbox=sandbox, parallel_runs=4)
    assert done.returncode == 0, done.stderr
    assert endings(tmp_path) == {
        *((name, "pass", "disk_limit") for name in FILLERS),
        *((f"beside-{name}", "pass", "finished") for name in FILLERS),
    }
    assert max(row.attempts for row in Stored(tmp_path).rows) <= 2


def test_a_cell_that_holds_much_of_the_disk_is_not_blamed_for_one_that_takes_the_rest(tmp_path):
    # Under `local`, each can wait for the other. The first try of the holder lasts until the disk is full.
    held = tmp_path / "held"
    holder = f"head -c 32M /dev/zero > ~/data; if mkdir {held}; then {HANG}; fi; {FIX}"
    filler = f"until test -e {held}; do sleep 0.05; done; cat /dev/zero > big; {HANG}"
    done = run_on_small_disk(tmp_path, [command("holder", holder), command("filler", filler)], sandbox="local")
    assert done.returncode == 0, done.stderr
    assert endings(tmp_path) == {("holder", "pass", "finished"), ("filler", "fail", "disk_limit")}
    assert Stored(tmp_path).row("holder").attempts == 2


def test_a_disk_that_was_nearly_full_already_stops_the_run(tmp_path):
    modest = command("modest", f"head -c 4M /dev/zero > ~/data; rm ~/data; sleep 0.1; cat /dev/zero > big; {FIX}")
    done = run_on_small_disk(tmp_path, [modest], before="head -c 55M /dev/zero > other")
    assert done.returncode == 1
    assert "The disk is full" in done.stderr and "Free some space" in done.stderr
    assert Stored(tmp_path).row().status != "completed"


def test_the_database_is_written_while_the_disk_is_full(tmp_path):
    # Neither the file nor its writer is in any box, so the disk stays full, and no cell is to blame.
    begun = tmp_path / "begun"
    outside = f"(until test -e {begun}; do sleep 0.05; done; cat /dev/zero > other) 2>&- &"
    done = run_on_small_disk(tmp_path, [command("waits", f"mkdir -p {begun}; {HANG}")], before=outside, sandbox="local")
    assert "The disk is full" in done.stderr
    assert Stored(tmp_path).attempt().stop_reason == "sandbox_fault"


def test_a_cell_is_not_blamed_for_a_disk_that_something_else_filled_for_a_moment(tmp_path):
    begun = tmp_path / "begun"
    once = command("once", f"if mkdir {begun}; then {HANG}; fi; {FIX}")
    outside = f"(until test -e {begun}; do sleep 0.05; done; cat /dev/zero > other; sleep 0.3; rm other) 2>&- &"
    assert run_on_small_disk(tmp_path, [once], before=outside, sandbox="local").returncode == 0
    assert endings(tmp_path) == {("once", "pass", "finished")}


def test_a_box_is_not_blamed_on_suspicion_while_another_process_has_one_open(tmp_path):
    other = "tmp/harness-evaluator-of-another-run"
    before = f"mkdir {other}; exec 7< {other}; flock --shared 7"
    done = run_on_small_disk(tmp_path, [command("nameless", FILLERS["nameless"])], before=before)
    assert "The disk is full" in done.stderr
    assert Stored(tmp_path).row().status != "completed"


def test_git_that_meets_a_full_disk_is_no_fault_of_the_task(tmp_path):
    script = f"mount -t tmpfs -o size=1m tmpfs {tmp_path} && cd {tmp_path} && git init -q && cat /dev/zero 2>&- > full"
    code = f"from {git.__module__} import git; git('.', 'fast-import', stdin=b'blob\\ndata 1\\na\\n')"
    done = in_own_mounts(f"{script}; {shlex.join([sys.executable, '-c', code])}")
    assert done.stderr.splitlines()[-1].startswith(f"OSError: [Errno {errno.ENOSPC}]")


@pytest.fixture
def small_machine():
    """A control group with 400 MB, as the file that a process writes to in order to join it."""
    parent = CgroupsV1().parents.get("memory_mb")
    require(parent, "write access to the memory controller of control groups v1")
    (group := Path(parent, f"test-{secrets.token_hex(4)}")).mkdir()
    for name in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
        if (group / name).exists():
            (group / name).write_text(str(400 * 2**20))
    yield group / "cgroup.procs"
    group.rmdir()


def test_a_box_that_is_killed_under_its_own_limit_has_no_result(tmp_path, small_machine):
    tiny_task(tmp_path, **IN_SHELL)
    harnesses = [command("large", f"python3 -c 'b\"x\" * 2**29' && {FIX}"), command("modest", FIX)]
    argv = [PROGRAM[0], "-c", QUICK, "run", run_file(tmp_path, harnesses=harnesses, parallel_runs=1)]
    subprocess.run(["sh", "-c", f'echo $$ > {small_machine} && exec "$@"', "sh", *argv], capture_output=True)
    assert endings(tmp_path) == {("large", "retryable_kill", "sandbox_fault"), ("modest", "pass", "finished")}
    assert "machine ran out of memory" in Stored(tmp_path).row("large").error_message


def test_an_edit_through_mmap_is_collected_from_a_tmpfs_that_keeps_no_access_times(tmp_path):
    edit = 'import mmap; f = open("answer.py", "r+b"); m = mmap.mmap(f.fileno(), 0); m[:] = m[:].replace(b"1", b"2")'
    assert run_on_small_disk(tmp_path, [command("mapped", f"python3 -c '{edit}'")], options="noatime").returncode == 0
    assert endings(tmp_path) == {("mapped", "pass", "finished")}
