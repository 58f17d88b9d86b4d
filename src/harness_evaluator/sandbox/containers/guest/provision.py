"""Makes a new container's folders, and gives up root for good before any command runs.

An engine makes every mount point as root, and a task's image has no folder for the agent. So the container starts as
root, with only the capabilities that this takes.
"""

import ctypes
import grp
import os
import pwd
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.containers.guest.archive import unpack
from harness_evaluator.sandbox.containers.guest.channel import Stream
from harness_evaluator.sandbox.containers.guest.requests import AGENT, Provision

_PR_SET_DUMPABLE, _PR_CAPBSET_DROP = 4, 24
# Marks a volume as ours, even if its build leaves it empty.
_FILLED = stat.S_ISVTX


async def provision(plan: Provision, stream: Stream) -> None:
    for volume in map(Path, plan.cached):
        # For a volume that has been removed, the engine quietly makes a new one.
        if volume.stat().st_mode & _FILLED == 0 and not any(volume.iterdir()):
            raise FileNotFoundError("a cached volume has been removed from the engine. Run again to rebuild it")
    uid, gid = _agent(plan.home) if plan.user is None else _image_user(plan.user)
    _make_folders(plan, uid, gid)
    _keep_path_at_login()
    for volume in map(Path, plan.filling):
        volume.chmod(0o755 | _FILLED)
    for folder in plan.uploads:
        await _receive(stream, Path(folder))
    _become(uid, gid)
    for source, target in plan.copies:
        with files.opened(Path("/"), Path(target).resolve().parts[1:], create=True):
            if source:
                files.copy_tree(Path(source), Path(target))
            else:
                await _receive(stream, Path(target))


async def _receive(stream: Stream, folder: Path) -> None:
    with tempfile.TemporaryFile(dir="/tmp") as archive:
        await stream.receive_file(archive)
        unpack(archive, folder)


def _agent(home: str) -> tuple[int, int]:
    """Some programs ask the user database for the home folder. The first entry for an id is the one they get."""
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    for name, entry in {"passwd": f"agent:x:{AGENT}:{AGENT}::{home}:{shell}", "group": f"agent:x:{AGENT}:"}.items():
        table = Path("/etc", name)
        with suppress(OSError):
            table.write_bytes(f"{entry}\n".encode() + table.read_bytes())
    return AGENT, AGENT


def _image_user(name: str) -> tuple[int, int]:
    user, _, group = (name or "0").partition(":")
    uid = int(user) if user.isdigit() else pwd.getpwnam(user).pw_uid
    if group:
        return uid, int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    return uid, next((entry.pw_gid for entry in pwd.getpwall() if entry.pw_uid == uid), 0)


def _keep_path_at_login() -> None:
    """Some harnesses run their commands in a login shell, whose profile would drop the task's folders from PATH."""
    profile = Path("/etc/profile")
    with suppress(OSError):
        profile.write_bytes(b'inherited=$PATH\n%s\nPATH="$inherited:$PATH"; unset inherited\n' % profile.read_bytes())


def _make_folders(plan: Provision, uid: int, gid: int) -> None:
    mount_points = [Path(at) for at in plan.mount_points]
    on_the_way = {parent for at in mount_points for parent in at.parents}
    for _, target in plan.copies:
        _empty(Path(target), {*mount_points, *on_the_way})
    writable = [Path(folder) for folder in plan.folders]
    for folder in writable:
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, uid, gid)
    for folder in on_the_way - {*mount_points}:
        if any(folder.is_relative_to(top) for top in writable):
            with suppress(OSError):  # it may lie in a read-only mount
                os.chown(folder, uid, gid)


def _empty(folder: Path, kept: set[Path]) -> None:
    """A copy takes the place of what the image has there, as a mount would."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        if entry not in kept:
            files.remove(entry)


def _become(uid: int, gid: int) -> None:
    prctl = ctypes.CDLL(None).prctl
    if uid:
        for capability in range(64):
            prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability))
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    # Keeps commands of the same user out of this process's memory and descriptors.
    prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
