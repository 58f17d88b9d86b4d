"""Ways to look into a box, and at the host, that the conformance tests share."""

import asyncio
import os
import secrets
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from harness_evaluator.sandbox import Command
from tests.support import require

isolating = pytest.mark.parametrize("sandbox_kind", ["bubblewrap", "docker", "podman"], indirect=True)
containers = pytest.mark.parametrize("sandbox_kind", ["docker", "podman"], indirect=True)


def shell(script, *arguments, **options):
    return Command(["sh", "-c", script, "sh", *map(str, arguments)], **options)


def python(script, *arguments, **options):
    return Command(["python3", "-I", "-S", "-c", script, *map(str, arguments)], **options)


async def output(box, command):
    done = await box.run(command)
    assert done.exit_code == 0, done
    return done.stdout.strip()


def in_own_mounts(script):
    """Runs a script that may mount a small disk, which nothing else then sees."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    require(not subprocess.run([*unshare, "true"], capture_output=True).returncode, "the right to make namespaces")
    return subprocess.run([*unshare, "sh", "-c", script], capture_output=True, text=True, timeout=300)


def long_sleep():
    """A number of seconds by which `sleepers` can tell a `sleep` from every other."""
    return f"600.{secrets.randbelow(10**9)}"


def sleepers(seconds):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes() == f"sleep\0{seconds}\0".encode():
                found.append(int(process.name))
    return found


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)
