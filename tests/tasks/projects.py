"""Small repositories, and the tasks on them."""

import subprocess

from harness_evaluator.config import TaskSpec
from harness_evaluator.sandbox import BoxSpec

MANY = {f"p{folder}/{n}.py": f"VALUE = '{folder}-{n:02}'\n" for folder in range(8) for n in range(60)}
"""Enough files for an overlay, and for several packs."""


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def commit(folder, files):
    git(write(folder, files), "init", "--quiet")
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--message", "A step")
    return git(folder, "rev-parse", "HEAD")


def task_on(repository, **keys):
    return TaskSpec(
        id="t", name="T", track="swe", task_prompt="Do it.", repo_url=repository and str(repository), **keys
    )


def box_of(sandbox, snapshot):
    return sandbox.open(BoxSpec(snapshot.image, snapshot.mounts))


async def shell(box, snapshot, script):
    done = await box.run(snapshot.command(box, ["sh", "-ec", script], 120))
    assert done.exit_code == 0, done.stderr
    return done.stdout.strip()


async def ask(sandbox, snapshot, script):
    async with box_of(sandbox, snapshot) as box:
        return await shell(box, snapshot, script)
