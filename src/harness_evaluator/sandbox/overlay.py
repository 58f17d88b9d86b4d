"""Lays a box's writable folder over a folder of the cache, with Linux's overlay file system, in place of a copy.

The overlay is mounted once for the box, in a mount namespace that only our open descriptors keep alive. So the host
and the box's commands see the same files, and a killed run leaves no mount behind.

This needs the right to mount, as root has. Linux also allows an overlay in a user namespace, which is what bubblewrap's
own `--overlay` makes, but there `git mv` and rename(2) fail on every folder of the repository.
"""

import asyncio
import functools
import os
import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.concurrency import in_thread, uninterrupted
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.cache import scratch
from harness_evaluator.sandbox.disk import DiskMeter, WritableArea
from harness_evaluator.sandbox.process import ask
from harness_evaluator.sandbox.space import DiskEntry, Space, walk

WORTHWHILE = Space(bytes=16 * 2**20, inodes=200)
"""A folder that is smaller in both is copied sooner than an overlay is mounted."""

# With `index`, the cache's hard links would be tracked. Without `volatile`, unmounting would sync the whole disk.
_OPTIONS = "lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=on,index=off,metacopy=off,volatile,nodev,nosuid"
_MOUNT = f"mount -n -t overlay -o {_OPTIONS} overlay merged && echo && read -r _"
_REPLACED_OR_MOVED = {"trusted.overlay.opaque", "trusted.overlay.redirect"}


@dataclass(frozen=True, slots=True)
class Overlay:
    lower: Path
    upper: Path
    """Holds what the box has written. Only the kernel may change it."""
    view: Path
    """The merged folder, for this process."""
    mount_point: Path
    """The merged folder, for a command that starts with `launcher`."""
    launcher: tuple[str, ...]


@asynccontextmanager
async def mounted(lower: Path, folder: Path) -> AsyncIterator[Overlay | None]:
    """An overlay that keeps its changes in the new `folder`. None if the host refuses it."""
    for name in ("upper", "work", "merged"):
        (folder / name).mkdir(parents=True)
    (folder / "lower").symlink_to(lower)  # its own path may hold a comma or a colon
    unshare, nsenter = shutil.which("unshare"), shutil.which("nsenter")
    descriptors: list[int] = []
    try:
        if unshare and nsenter:
            await uninterrupted(_mount(unshare, folder, descriptors))
        if nsenter and descriptors:
            namespace, inside = (Path(f"/proc/{os.getpid()}/fd/{fd}") for fd in descriptors)
            launcher = (nsenter, f"--mount={namespace}")
            yield Overlay(lower, folder / "upper", inside / "merged", folder / "merged", launcher)
        else:
            yield None
    finally:
        await in_thread(_close, descriptors)


def _close(descriptors: list[int]) -> None:
    """This unmounts the overlay, which takes a while."""
    for descriptor in descriptors:
        os.close(descriptor)


async def _mount(unshare: str, folder: Path, descriptors: list[int]) -> None:
    """Adds the descriptors of the new namespace, and of `folder` in it."""
    pipe, argv = asyncio.subprocess.PIPE, [unshare, "--mount", "--propagation=slave", "sh", "-c", _MOUNT]
    process = await asyncio.create_subprocess_exec(
        *argv, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert process.stdout
    try:
        if await process.stdout.readline():
            descriptors.extend(os.open(f"/proc/{process.pid}/{name}", os.O_RDONLY) for name in ("ns/mnt", "cwd"))
    finally:
        await process.communicate(b"\n")


async def overlays_work(prefix: str) -> bool:
    """Whether one can be mounted and entered here, and can rename a folder."""
    async with AsyncExitStack() as stack:
        folder = await stack.enter_async_context(scratch(prefix))
        (folder / "lower/old").mkdir(parents=True)
        with suppress(OSError, SandboxError):
            if overlay := await stack.enter_async_context(mounted(folder / "lower", folder / "overlay")):
                (overlay.view / "old").rename(overlay.view / "new")
                await ask([*overlay.launcher, "test", "-d", str(overlay.mount_point / "new")])
                return True
    return False


@functools.cache
def is_worthwhile(folder: Path) -> bool:
    """For a folder of the cache, which never changes."""
    size = Space()
    for entry in walk([folder]):
        size = size.plus(entry.space)
        if size.bytes >= WORTHWHILE.bytes or size.inodes >= WORTHWHILE.inodes:
            return True
    return False


class OverlayMeter(DiskMeter):
    """Looks only at what the box wrote, but names it by its path in the view, through which it can be removed."""

    def __init__(self, area: WritableArea, limit_mb: int | None, overlay: Overlay) -> None:
        super().__init__(area, limit_mb)
        self.overlay = overlay
        self._view, self._upper = f"{overlay.view}/", f"{overlay.upper}/"

    def entries(self, *, unlock: bool) -> Iterator[DiskEntry]:
        for entry in super().entries(unlock=unlock):
            if not entry.path.startswith(self._upper):
                yield entry
            elif not stat.S_ISCHR(entry.facts.st_mode):  # which marks a deleted file
                yield DiskEntry(self.overlay.view, self._view + entry.path.removeprefix(self._upper), entry.facts)

    def bytes_of(self, entry: DiskEntry) -> int:
        """A file is copied when it is first changed. Only its growth counts."""
        original = self._original(entry.path)
        return max(entry.space.bytes - (original.st_blocks * 512 if original else 0), 0)

    def first_size(self, path: str) -> int | None:
        return original.st_size if (original := self._original(path)) else super().first_size(path)

    def is_unchanged(self, path: str, *, is_folder: bool) -> bool:
        if not path.startswith(self._view):
            return super().is_unchanged(path, is_folder=is_folder)
        written = self._upper + path.removeprefix(self._view)
        try:
            mode = os.lstat(written).st_mode
        except FileNotFoundError:
            return True
        return is_folder and stat.S_ISDIR(mode) and _REPLACED_OR_MOVED.isdisjoint(os.listxattr(written))

    def _original(self, path: str) -> os.stat_result | None:
        if path.startswith(self._view):
            with suppress(OSError):
                return (self.overlay.lower / path.removeprefix(self._view)).lstat()
        return None
