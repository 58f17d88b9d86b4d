"""What bubblewrap and `local` share: a box is a temporary folder, and a volume is a folder of the cache."""

import asyncio
import platform
import posixpath
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from harness_evaluator.concurrency import Once, in_thread
from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.base import HOME, WORKSPACE, BoxSpec, Command, Completed, File, Recipe, Volume
from harness_evaluator.sandbox.cache import ANY_BOX, box_prefix, cache_dir, digest, folder_lock, scratch, sweep_scratch
from harness_evaluator.sandbox.cached import CachedFolder, entry_of, fill_several, share_files
from harness_evaluator.sandbox.cgroups import CgroupsV1, ControlGroup, SystemdCgroups, find_cgroups, wanted
from harness_evaluator.sandbox.disk import DiskMeter, DiskWatch, WritableArea
from harness_evaluator.sandbox.install import DOWNLOADS, pass_settings
from harness_evaluator.sandbox.memory import memory_events
from harness_evaluator.sandbox.overlay import Overlay, OverlayMeter, is_worthwhile, mounted, overlays_work
from harness_evaluator.sandbox.process import KillableBox, complete
from harness_evaluator.sandbox.shortage import SharedDisk, blame_memory
from harness_evaluator.sandbox.tools import Tools


@dataclass(frozen=True, slots=True)
class BoxFolder:
    """The host's folder behind one of a box's paths."""

    folder: Path
    writable: bool


class HostBox(KillableBox, ABC):
    def __init__(
        self,
        sandbox: "HostSandbox",
        root: Path,
        spec: BoxSpec,
        group: ControlGroup,
        meter: DiskMeter,
        overlay: Overlay | None,
    ) -> None:
        super().__init__()
        self.sandbox, self.root, self.spec = sandbox, root, spec
        self.group, self.meter, self.overlay = group, meter, overlay
        self.places: dict[PurePosixPath, BoxFolder] = {}
        self.env: dict[str, str] = {}
        self.building = False

    @abstractmethod
    def path(self, name: str) -> str: ...

    @abstractmethod
    async def execute(self, command: Command, killed: asyncio.Future[None]) -> Completed: ...

    def provision(self, filling: Mapping[str, Path]) -> None:
        """Make the box's folders. `filling` holds those that a build writes straight into the cache."""
        self.building = bool(filling)
        for name in (WORKSPACE, HOME, "/tmp"):
            self.places[PurePosixPath(name)] = BoxFolder(self.root / posixpath.basename(name), writable=True)
            (self.root / posixpath.basename(name)).mkdir()
        self.places |= {PurePosixPath(name): BoxFolder(folder, writable=True) for name, folder in filling.items()}
        for mount in sorted(dict.fromkeys(self.spec.mounts), key=lambda mount: len(mount.at)):
            at, source = PurePosixPath(mount.at), folder_of(mount.source)
            if not (source.is_dir() or (source.is_file() and not mount.copy)):
                raise SandboxError(f"Cannot mount {source}: there is no such folder.")
            if not mount.copy:
                self.places[at] = BoxFolder(source.resolve(), writable=False)
            elif self.overlay and source == self.overlay.lower:
                self.places[at] = BoxFolder(self.overlay.view, writable=True)
            else:
                self._copy(source, mount.at)

    def _copy(self, source: Path, at: str) -> None:
        if not ((found := self.locate(at)) and found[0].writable):
            (folder := self.root / f"copy-{len(self.places)}").mkdir()
            self.places[PurePosixPath(at)] = BoxFolder(folder, writable=True)
        place, parts = self._writable(at)
        with files.opened(place.folder, parts, create=True):
            files.copy_tree(source, place.folder.joinpath(*parts))

    def locate(self, name: str) -> tuple[BoxFolder, tuple[str, ...]] | None:
        """The innermost folder that holds `name`, and the rest of the path."""
        path = PurePosixPath(posixpath.normpath(posixpath.join(WORKSPACE, name)))
        at = next((at for at in (path, *path.parents) if at in self.places), None)
        return (self.places[at], path.relative_to(at).parts) if at else None

    def nested(self) -> list[tuple[Path, tuple[str, ...], BoxFolder]]:
        """Each folder that is mounted in a writable one: the outer folder, the path from there, and the inner one."""
        outers = ((self.locate(str(at.parent)), at.name, place) for at, place in self.places.items())
        return [(out[0].folder, (*out[1], name), place) for out, name, place in outers if out and out[0].writable]

    def _writable(self, name: str) -> tuple[BoxFolder, tuple[str, ...]]:
        if not ((found := self.locate(name)) and found[0].writable):
            raise SandboxError(f"{name} is not in a writable folder of the sandbox.")
        return found

    def url(self, port: int) -> str:
        return f"http://127.0.0.1:{port}"

    async def run(self, command: Command) -> Completed:
        bare = {"HOME": self.path(HOME), "LANG": "C.UTF-8", "TMPDIR": self.path("/tmp")}
        loop, blame_disk = asyncio.get_running_loop(), self.sandbox.disk.begin_command()
        events = memory_events(self.group.memory)
        with self.track_command() as killed:
            watch = DiskWatch(self.meter, self.sandbox.disk.room, lambda: loop.call_soon_threadsafe(complete, killed))
            try:
                done = await self.execute(replace(command, env={**bare, **self.env, **command.env}), killed)
            finally:
                report = await in_thread(watch.finish)
        events = memory_events(self.group.memory).since(events, was_stopped=killed.done() or done.timed_out)
        done = blame_memory(await blame_disk(done, report), events)
        if done.exit_code < 0 and not done.out_of_memory:
            raise SandboxError(f"The sandbox was ended from outside, by signal {-done.exit_code}.")
        return done

    async def write(self, files: Mapping[str, File | None]) -> None:
        await in_thread(self._write, files)

    def _write(self, changes: Mapping[str, File | None]) -> None:
        for name, file in sorted(changes.items(), key=lambda change: change[1] is not None):
            place, parts = self._writable(name)
            if not parts:
                raise SandboxError(f"{name} is a folder of the sandbox itself, and cannot be replaced.")
            files.write(place.folder, parts, file)

    async def read(self, name: str, limit: int) -> bytes | None:
        found = self.locate(name)
        return await in_thread(files.read, found[0].folder, found[1], limit) if found else None

    async def unchanged(self, folder: str, paths: Collection[str]) -> set[str]:
        found = self._real_folder(folder)
        return await in_thread(self.meter.unchanged, found, paths) if found else set()

    @asynccontextmanager
    async def download(self, folder: str, omit: Collection[str] = ()) -> AsyncIterator[Path]:
        if found := self._real_folder(folder):
            yield found
        else:
            async with scratch(f"{self.root.name}-") as empty:
                yield empty

    def _real_folder(self, name: str) -> Path | None:
        """The folder on the host. None if it is missing, or is reached through a link."""
        found = self.locate(name)
        return found[0].folder.joinpath(*found[1]) if found and files.is_folder(found[0].folder, found[1]) else None


def folder_of(source: Volume | Path) -> Path:
    return cache_dir() / "volumes" / source.name if isinstance(source, Volume) else source


async def _count_boxes() -> int:
    """The open boxes of every process. Those that a killed process left do not count."""
    count = 0
    for folder in Path(tempfile.gettempdir()).glob(f"{ANY_BOX}*/"):
        with folder_lock(folder, shared=False) as is_unused:
            count += not is_unused
    return count


class HostSandbox:
    name: str
    runs_images = False
    box_type: type[HostBox]
    has_mounts: bool
    """A box has mounts of its own, so it can have an overlay, and cannot write to the cache."""

    def __init__(self, owner: str, tools: Tools) -> None:
        self.prefix = box_prefix(owner)
        self.tools = tools
        self.disk = SharedDisk(tempfile.gettempdir(), _count_boxes)
        self._once = Once()

    @asynccontextmanager
    async def open(self, spec: BoxSpec, filling: Mapping[str, Path] | None = None) -> AsyncIterator[HostBox]:
        async with AsyncExitStack() as stack:
            for entry in filter(None, (entry_of(folder_of(mount.source)) for mount in spec.mounts)):
                stack.enter_context(folder_lock(entry, shared=True))
            stack.enter_context(self.disk.holding_a_box())
            root = await stack.enter_async_context(scratch(self.prefix))
            stack.enter_context(folder_lock(root, shared=True))
            lower = None if filling else await self._to_overlay(spec)
            overlay = await stack.enter_async_context(mounted(lower, root / "overlay")) if lower else None
            area, limit = WritableArea(root, [root]), spec.limits.disk_mb
            if filling:
                area = WritableArea(root, other_disks=[cache_dir()])
            meter = OverlayMeter(area, limit, overlay) if overlay else DiskMeter(area, limit)
            self.disk.saw_free(meter.free_at_first)
            group, limits = ControlGroup(), wanted(spec.limits)
            if limits := {name: limits[name] for name in limits if name in (await self._find_cgroups()).enforced}:
                group = await stack.enter_async_context((await self._find_cgroups()).group(root.name, limits))
            box = self.box_type(self, root, spec, group, meter, overlay)
            await in_thread(box.provision, filling or {})
            await in_thread(meter.settle)
            yield box

    async def _to_overlay(self, spec: BoxSpec) -> Path | None:
        """The folder to lay the box over. It must be in the cache, since any other may change while the box is open."""
        copied = [folder_of(mount.source) for mount in spec.mounts if mount.copy]
        suitable = (folder for folder in copied if copied.count(folder) == 1 and entry_of(folder))
        if not (self.has_mounts and (lower := next(filter(is_worthwhile, suitable), None))):
            return None
        works = await self._once("overlays", lambda: overlays_work(self.prefix))
        return lower if works else None

    async def build(self, recipe: Recipe) -> tuple[Volume, ...]:
        machine = (platform.system(), platform.machine(), platform.libc_ver(), self.tools.python, self.tools.node)
        # A project's compiled packages would not survive an upgrade of Node.js in place.
        upgraded = [self.tools.node.stat().st_mtime_ns] if self.tools.node and not recipe.label else []
        key = recipe.label + digest(self.name, machine, recipe.key, recipe.folders, *upgraded)

        async def fill(folders: Sequence[Path]) -> None:
            (downloads := cache_dir() / "downloads").mkdir(exist_ok=True)
            filling = {**dict(zip(recipe.folders, folders, strict=True)), DOWNLOADS: downloads.resolve()}
            async with self.open(replace(recipe.spec, network=True), filling) as box:
                box.env = await pass_settings(box)
                await recipe.fill(box)
            if self.has_mounts and not recipe.label:  # harnesses are large, and have little in common
                for folder in folders:
                    await in_thread(share_files, folder)

        folders = await fill_several(cache_dir() / "volumes" / key, len(recipe.folders), fill)
        return tuple(Volume(f"{folder.parent.name}/{folder.name}") for folder in folders)

    async def is_intact(self, volume: Volume) -> bool:
        return await in_thread(CachedFolder(folder_of(volume)).is_intact)

    async def build_image(self, folder: Path) -> str:
        raise SetupError(f"{folder} describes an image, which {self.name} cannot run. Set `sandbox: docker`.")

    async def workdir_of(self, image: str) -> str:
        raise SetupError(f"{self.name} cannot run the image {image}. Set `sandbox: docker`.")

    async def unenforced(self, limits: Limits) -> tuple[str, ...]:
        return tuple([name for name in wanted(limits) if name not in (await self._find_cgroups()).enforced])

    async def sweep(self) -> None:
        await (await self._find_cgroups()).sweep(self.prefix)
        await sweep_scratch(self.prefix)

    async def _find_cgroups(self) -> CgroupsV1 | SystemdCgroups:
        return await self._once("control groups", find_cgroups)
