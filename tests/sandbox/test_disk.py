"""Conformance: a box that passes its limit on disk use. Disks that fill are in orchestrator/test_neighbours.py."""

import pytest

from harness_evaluator.config import Limits
from harness_evaluator.sandbox import BoxSpec, Mount
from tests.engines import BARE_IMAGE
from tests.sandbox.probes import containers, isolating, output, shell

SMALL = Limits(disk_mb=8)
HANG = "sleep 600"
REPO = "/workspace/repo"


async def test_a_box_past_its_limit_is_stopped_and_keeps_its_work(any_sandbox, tmp_path):
    (tmp_path / "given").write_bytes(b"x" * 2**24)
    (tmp_path / "log").write_text("first line\n")
    async with any_sandbox.open(BoxSpec(mounts=(Mount(tmp_path, REPO, copy=True),), limits=SMALL)) as box:
        modest = "echo work > new.py; head -c 3M /dev/zero > a; ln a b; ln a c; truncate -s 1G sparse; rm a b c sparse"
        done = await box.run(shell(f"{modest}; echo No space left on device", cwd=REPO))
        assert (done.exit_code, done.out_of_disk) == (0, False)
        for script in (
            f"head -c 20M /dev/zero > big; {HANG}",
            "head -c 20M /dev/zero >> log",
            'fallocate -l 20M "$TMPDIR/big"',
            f"mkdir ~/many; head -c 12M /dev/zero | split -a 4 -b 8K - ~/many/; {HANG}",
        ):
            done = await box.run(shell(script, cwd=REPO, timeout=60))
            assert (done.out_of_disk, done.timed_out) == (True, False), script
            assert "to free the disk" in done.stderr
            after = await box.run(shell("ls; cat new.py log", cwd=REPO))
            assert (after.out_of_disk, after.stdout) == (False, "given\nlog\nnew.py\nwork\nfirst line\n")


@isolating
async def test_shared_memory_counts_as_disk(any_sandbox):
    async with any_sandbox.open(BoxSpec(limits=SMALL)) as box:
        await output(box, shell("echo > /dev/shm/small; echo > /dev/null"))
        assert (await box.run(shell("touch /dev/new"))).exit_code
        done = await box.run(shell(f"head -c 20M /dev/zero > /dev/shm/big; {HANG}", timeout=60))
        assert (done.out_of_disk, done.timed_out) == (True, False)


@containers
async def test_a_container_that_fills_its_shared_memory_is_stopped(any_sandbox):
    async with any_sandbox.open(BoxSpec(limits=Limits(memory_mb=128))) as box:
        done = await box.run(shell(f"cat /dev/zero > /dev/shm/big; {HANG}", timeout=60))
        assert (done.out_of_disk, done.out_of_memory, done.timed_out) == (True, False, False)
        assert not (await box.run(shell("echo > /dev/shm/small"))).out_of_disk


@pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)
async def test_what_an_images_root_writes_anywhere_counts_but_not_the_image(any_sandbox):
    async with any_sandbox.open(BoxSpec(BARE_IMAGE, limits=SMALL, as_image_user=True)) as box:
        assert not (await box.run(shell("head -c 4M /dev/zero > /usr/small"))).out_of_disk
        done = await box.run(shell(f"head -c 400M /dev/zero > /usr/big; {HANG}", timeout=60))
        assert (done.out_of_disk, done.timed_out) == (True, False)
        await output(box, shell("test ! -e /usr/big"))
