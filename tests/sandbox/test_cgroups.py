"""Machines on which control groups are missing, refused, or made by systemd."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox import BoxSpec, Command, Completed, choose
from harness_evaluator.sandbox.cgroups import CgroupsV1, SystemdCgroups
from harness_evaluator.sandbox.memory import MemoryEvents, memory_events
from harness_evaluator.sandbox.shortage import blame_memory
from tests.sandbox.probes import output
from tests.sandbox.test_isolation import FORK
from tests.support import FIX, IN_SHELL, PROGRAM, Stored, command, require, require_program, run_file, tiny_task

# The suite runs as root, so the modules are loaded before it gives that up.
AS_NOBODY = """
import asyncio, os, sys
from concurrent.futures import ThreadPoolExecutor
from harness_evaluator.config import Limits
from harness_evaluator.sandbox import BoxSpec, Command
from harness_evaluator.sandbox.bubblewrap import Bubblewrap
from harness_evaluator.sandbox.tools import find_tools
async def main():
    tools = await find_tools()
    os.getuid() or (os.setgid(65534), os.setuid(65534))
    sandbox, limits = Bubblewrap("nobody", tools), Limits(pids=20, disk_mb=4)
    async with sandbox.open(BoxSpec(limits=limits)) as box:
        forks = await box.run(Command(["python3", "-c", sys.argv[1]]))
        hidden = await box.run(Command(["sh", "-c", "mkdir a; exec > a/big; chmod 0 a; head -c 8M /dev/zero"]))
    print(await sandbox.unenforced(limits), 15 <= int(forks.stdout) < 20, hidden.out_of_disk)
asyncio.run(main())
"""


def test_bubblewrap_holds_a_user_with_no_control_groups_to_processes_and_disk():
    require_program("prlimit", "util-linux")
    env = {**os.environ, "TMPDIR": "/tmp", "HOME": "/nonexistent", "HARNESS_EVALUATOR_CACHE": "/nonexistent"}
    done = subprocess.run([sys.executable, "-c", AS_NOBODY, FORK], cwd="/", env=env, capture_output=True, text=True)
    assert done.stdout == "() True True\n", done.stderr


@pytest.mark.parametrize("named", [{}, {"memory_mb": 512}])
def test_a_run_goes_on_where_no_group_can_be_joined_and_warns_only_of_named_limits(tmp_path, named):
    require(not os.getuid() and "memory_mb" in CgroupsV1().parents, "root, and control groups v1")
    tiny_task(tmp_path, **IN_SHELL)
    path = run_file(tmp_path, harnesses=[command("quick", FIX)], limits=named)
    # The folder looks writable, and has no room for a group.
    refuse = f'mount -t tmpfs -o nr_inodes=1 tmpfs {CgroupsV1().parents["memory_mb"]} && exec "$@"'
    argv = ["unshare", "--mount", "sh", "-c", refuse, "sh", *PROGRAM, "run", path]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert ("cannot enforce memory_mb" in done.stdout + done.stderr) == bool(named)
    attempt = Stored(tmp_path).attempt()
    assert (attempt.number, attempt.exit_class, attempt.conditions.unenforced_limits) == (1, "pass", ("memory_mb",))


async def test_a_box_with_no_cpu_limit_still_competes_for_processors_as_one(tmp_path):
    require({"cpus", "pids"} <= CgroupsV1().enforced, "write access to control groups v1")
    async with (await choose("local", str(tmp_path))).open(BoxSpec(limits=Limits(pids=64))) as box:
        assert box.root.name in await output(box, Command(["grep", "-w", "cpu", "/proc/self/cgroup"]))


async def test_a_group_that_cannot_be_made_costs_one_try(tmp_path):
    sandbox, limits = await choose("local", str(tmp_path)), Limits(pids=2**30)  # more than the kernel takes
    require("pids" in CgroupsV1().parents, "write access to control groups v1")
    with pytest.raises(SandboxError, match="Could not make the control group"):
        async with sandbox.open(BoxSpec(limits=limits)):
            pass
    async with sandbox.open(BoxSpec(limits=limits)) as box:
        assert await output(box, Command(["echo", "ran"])) == "ran"
    assert await sandbox.unenforced(limits) == ("pids",)


@pytest.mark.parametrize("knows_policy", [True, False])
async def test_a_scope_outlives_a_memory_kill_where_systemd_allows(monkeypatch, tmp_path, knows_policy):
    """No systemd runs here, so a script answers as a new one and an old one do."""
    refusal = "" if knows_policy else 'case "$*" in *OOMPolicy*) exit 1;; esac'
    answer = "echo /sys/fs/cgroup/a.slice/b.scope; echo memory pids"
    (tmp_path / "systemd-run").write_text(f"#!{shutil.which('sh')}\n{refusal}\n{answer}\n")
    (tmp_path / "systemd-run").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    await (systemd := SystemdCgroups()).discover()
    assert systemd.enforced == {"memory_mb", "pids"}
    async with systemd.group("box", {"memory_mb": 100}) as group:
        assert ("--property=OOMPolicy=continue" in group.launcher) == knows_policy


def test_a_memory_kill_is_the_boxs_own_only_at_its_limit(tmp_path):
    killed = Completed(137, "", "", 1.0)
    Path(tmp_path, "memory.events").write_text("low 0\nhigh 0\nmax 31\noom 1\noom_kill 1\noom_group_kill 0\n")
    assert blame_memory(killed, memory_events(tmp_path)).out_of_memory
    Path(tmp_path, "memory.events").write_text("low 0\nhigh 0\nmax 31\noom 0\noom_kill 1\noom_group_kill 0\n")
    for events in (memory_events(tmp_path), MemoryEvents(machine_kills=1)):
        with pytest.raises(SandboxError, match="machine ran out of memory"):
            blame_memory(killed, events)
    assert not blame_memory(Completed(1, "", "", 1.0), MemoryEvents(machine_kills=1)).out_of_memory
