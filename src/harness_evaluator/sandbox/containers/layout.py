"""Turns a box's mounts into the engine's options and the plan for the container's first process."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import HOME, TOOLS, WORKSPACE, BoxSpec, Mount, Volume
from harness_evaluator.sandbox.containers.guest.requests import Provision
from harness_evaluator.sandbox.process import refuse_nul
from harness_evaluator.sandbox.relay import MAX_CONNECTIONS


class Layout:
    """No folder of the host is ever mounted: its content is sent, into the box or into a volume of the box's own."""

    def __init__(self, box_name: str, spec: BoxSpec, filling: Mapping[str, Volume]) -> None:
        self.box_name, self.spec, self.filling = box_name, spec, filling
        self.volumes = {at: (volume.name, "rw") for at, volume in filling.items()}
        self.places = {PurePosixPath(at): True for at in (WORKSPACE, HOME, "/tmp", *filling)}
        self.cached: list[str] = []
        self.own_volumes: list[str] = []
        self.uploads: dict[str, Path] = {}
        self.copies: list[tuple[str | Path, str]] = []
        for index, mount in enumerate(sorted(dict.fromkeys(spec.mounts), key=lambda mount: len(mount.at))):
            self._add(mount, index)

    def _add(self, mount: Mount, index: int) -> None:
        at, source, side_door = PurePosixPath(mount.at), mount.source, f"{TOOLS}/mounts/{index}"
        if isinstance(source, Path) and not source.is_dir():
            raise SandboxError(f"Cannot mount {source}: there is no such folder.")
        if not (mount.copy and next((self.places[outer] for outer in at.parents if outer in self.places), False)):
            self.places[at] = mount.copy
        if isinstance(source, Volume):
            self.cached.append(side_door if mount.copy else mount.at)
            self.volumes[self.cached[-1]] = (source.name, "ro")
        if mount.copy:
            self.copies.append((side_door if isinstance(source, Volume) else source, mount.at))
        elif isinstance(source, Path):
            self.own_volumes.append(name := f"{self.box_name}-{index}")
            self.volumes |= {side_door: (name, "rw"), mount.at: (name, "ro")}
            self.uploads[side_door] = source

    def options(self) -> list[str]:
        refuse_nul(*self.volumes)
        return [f"--volume={name}:{at}:{mode},nocopy" for at, (name, mode) in self.volumes.items()]

    def folders_to_send(self) -> list[Path]:
        return [*self.uploads.values(), *(source for source, _ in self.copies if isinstance(source, Path))]

    def plan(self, user: str | None) -> Provision:
        return Provision(
            user=user,
            home=HOME,
            folders=tuple(str(at) for at, writable in self.places.items() if writable),
            mount_points=tuple(self.volumes),
            cached=tuple(self.cached),
            filling=tuple(self.filling),
            uploads=tuple(self.uploads),
            copies=tuple((source if isinstance(source, str) else None, at) for source, at in self.copies),
            ports=self.spec.ports,
            most_connections=MAX_CONNECTIONS,
            disk_mb=self.spec.limits.disk_mb,
        )
