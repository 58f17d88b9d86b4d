"""Limits for boxes that run on the host: control groups v1 directly, v2 through systemd."""

import asyncio
import os
import secrets
import shlex
import shutil
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.concurrency import uninterrupted
from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.process import ask

CONTROLLERS = {"memory_mb": "memory", "cpus": "cpu", "pids": "pids"}
_ROOT = Path("/sys/fs/cgroup")
_CPU_PERIOD = 100_000
_TRIAL_LIMITS = {"memory_mb": 256, "cpus": 0.1, "pids": 64}


def wanted(limits: Limits) -> dict[str, float]:
    return {name: value for name in CONTROLLERS if (value := getattr(limits, name)) is not None}


@dataclass(frozen=True, slots=True)
class ControlGroup:
    launcher: Sequence[str] = ()
    """Runs the rest of its command line inside the group."""
    memory: Path | None = None
    """The folder that counts its memory events."""
    limits: Collection[str] = ()


class CgroupsV1:
    """Version 1. Groups are made inside our own, so that a box never escapes a limit that we are under."""

    def __init__(self) -> None:
        membership = Path("/proc/self/cgroup")
        lines = membership.read_text().splitlines() if membership.exists() else []
        own = {name: path for _, names, path in (line.split(":", 2) for line in lines) for name in names.split(",")}
        folders = {limit: _ROOT / name / own[name].lstrip("/") for limit, name in CONTROLLERS.items() if name in own}
        self.parents = {limit: folder for limit, folder in folders.items() if os.access(folder, os.W_OK)}
        self.enforced = set(self.parents)

    async def discover(self) -> None:
        """Try each limit, since a security module or a container may refuse a folder that looks writable."""
        for limit in sorted(self.parents):  # cpus first, as every group has that one
            try:
                async with self.group(_trial_name(), {limit: _TRIAL_LIMITS[limit]}) as group:
                    await ask([*group.launcher, "/bin/sh", "-c", ":"])
            except SandboxError:
                self.enforced.discard(limit)

    @asynccontextmanager
    async def group(self, name: str, limits: dict[str, float]) -> AsyncIterator[ControlGroup]:
        # Even with no quota: the processors are then shared among boxes, and not among a fork bomb's processes.
        folders = {limit: self.parents[limit] / name for limit in {*limits, *self.enforced & {"cpus"}}}
        try:
            for limit, folder in folders.items():
                self._make(folder, limit, _v1_settings(limit, limits[limit]) if limit in limits else {})
            joins = [f"echo 0 > {shlex.quote(str(folder / 'tasks'))}" for folder in folders.values()]
            launcher = ("/bin/sh", "-c", " && ".join([*joins, 'exec "$@"']), "sh")
            yield ControlGroup(launcher, folders.get("memory_mb"), limits)
        finally:
            await uninterrupted(self.sweep(name))

    def _make(self, folder: Path, limit: str, settings: dict[str, int]) -> None:
        try:
            folder.mkdir(exist_ok=True)
            for setting, figure in settings.items():
                if (folder / setting).exists():
                    (folder / setting).write_text(str(figure))
        except OSError as error:
            self.enforced.discard(limit)  # so the next try goes without it, and its result says so
            raise SandboxError(f"Could not make the control group {folder}: {error.strerror}.") from None

    async def sweep(self, prefix: str) -> None:
        for folder in [folder for parent in self.parents.values() for folder in parent.glob(f"{prefix}*")]:
            for _ in range(200):  # busy until the kernel has finished with its last process
                with suppress(OSError):
                    folder.rmdir()
                if not folder.exists():
                    break
                await asyncio.sleep(0.01)


def _v1_settings(limit: str, value: float) -> dict[str, int]:
    if limit == "memory_mb":
        return dict.fromkeys(("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"), int(value * 2**20))
    if limit == "cpus":
        return {"cpu.cfs_quota_us": max(1000, int(value * _CPU_PERIOD))}
    return {"pids.max": int(value)}


class SystemdCgroups:
    """Version 2. Each command is a scope, in a slice that keeps the count of memory kills after the scope has gone."""

    def __init__(self) -> None:
        self.manager = "--user" if os.getuid() else "--system"
        self.enforced: set[str] = set()
        self.parent = _ROOT
        # By default, systemd stops a whole scope when one of its processes is killed for memory.
        self.policy = ["--property=OOMPolicy=continue"]

    def _launcher(self, name: str, limits: dict[str, float]) -> list[str]:
        properties = {
            "memory_mb": lambda value: [f"MemoryMax={value}M", "MemorySwapMax=0"],
            "cpus": lambda value: [f"CPUQuota={max(1, round(value * 100))}%"],
            "pids": lambda value: [f"TasksMax={value}"],
        }
        bus = [f"{key}={os.environ[key]}" for key in _BUS_VARIABLES if key in os.environ]
        return [
            *("/usr/bin/env", *bus, "systemd-run", self.manager, "--scope", "--quiet", "--collect"),
            f"--slice={_slice(name)}.slice",
            *self.policy,
            "--property=CPUWeight=100",  # the default, but it makes systemd share the processors among boxes
            *(f"--property={text}" for limit, value in limits.items() for text in properties[limit](value)),
            *("/usr/bin/env", *(f"--unset={key}" for key in (*_BUS_VARIABLES, "INVOCATION_ID"))),
        ]

    async def discover(self) -> None:
        await self._try_scope()
        if not self.enforced:
            self.policy = []  # an older systemd refuses it for a scope
            await self._try_scope()

    async def _try_scope(self) -> None:
        """systemd accepts a limit whose controller it was not given, so see which ones a scope really gets."""
        name = _trial_name()
        script = f"cd {_ROOT}$(sed -n 's/^0:://p' /proc/self/cgroup) && pwd && cat cgroup.controllers"
        with suppress(SandboxError):
            answer = await ask([*self._launcher(name, _TRIAL_LIMITS), "/bin/sh", "-c", script], timeout=_BUS_SECONDS)
            scope, _, controllers = answer.partition("\n")
            self.parent = Path(scope).parent.parent
            self.enforced = {limit for limit, controller in CONTROLLERS.items() if controller in controllers.split()}
        await self.sweep(name)

    @asynccontextmanager
    async def group(self, name: str, limits: dict[str, float]) -> AsyncIterator[ControlGroup]:
        try:
            memory = self.parent / f"{_slice(name)}.slice" if "memory_mb" in limits else None
            yield ControlGroup(self._launcher(name, limits), memory, limits)
        finally:
            await uninterrupted(self.sweep(name))

    async def sweep(self, prefix: str) -> None:
        with suppress(SandboxError, OSError):
            await ask(["systemctl", self.manager, "stop", f"{_slice(prefix)}*.slice"], timeout=_BUS_SECONDS)


_BUS_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
_BUS_SECONDS = 30


def _trial_name() -> str:
    return f"harness-evaluator-probe-{secrets.token_hex(4)}"


def _slice(name: str) -> str:
    return name.replace("-", "_")  # a dash would nest it


async def find_cgroups() -> CgroupsV1 | SystemdCgroups:
    found = SystemdCgroups() if (_ROOT / "cgroup.controllers").exists() and shutil.which("systemd-run") else CgroupsV1()
    await found.discover()
    return found
