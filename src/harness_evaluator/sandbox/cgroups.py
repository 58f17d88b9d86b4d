"""Limits for boxes that run on the host: control groups v1 directly, v2 through systemd."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Sequence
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


def wanted(limits: Limits) -> dict[str, float]:
    return {name: value for name in CONTROLLERS if (value := getattr(limits, name)) is not None}


@dataclass(frozen=True, slots=True)
class Group:
    launcher: Sequence[str] = ()
    """Runs the rest of its command line inside the group."""
    memory_events: Path | None = None

    def oom_kills(self) -> int:
        if not (self.memory_events and self.memory_events.exists()):
            return 0
        return sum(map(int, re.findall(r"^oom_kill (\d+)", self.memory_events.read_text(), re.MULTILINE)))


class Direct:
    """Version 1. Groups are made inside our own, so that a box never escapes a limit that we are under."""

    def __init__(self) -> None:
        membership = Path("/proc/self/cgroup")
        lines = membership.read_text().splitlines() if membership.exists() else []
        own = {name: path for _, names, path in (line.split(":", 2) for line in lines) for name in names.split(",")}
        folders = {limit: _ROOT / name / own[name].lstrip("/") for limit, name in CONTROLLERS.items() if name in own}
        self.parents = {limit: folder for limit, folder in folders.items() if os.access(folder, os.W_OK)}
        self.enforced = set(self.parents)

    @asynccontextmanager
    async def group(self, name: str, limits: dict[str, float]) -> AsyncIterator[Group]:
        folders = {limit: self.parents[limit] / name for limit in limits}
        try:
            for limit, folder in folders.items():
                folder.mkdir(exist_ok=True)
                for setting, value in _v1_settings(limit, limits[limit]).items():
                    if (folder / setting).exists():
                        (folder / setting).write_text(str(value))
            joins = [f"echo 0 > {shlex.quote(str(folder / 'tasks'))}" for folder in folders.values()]
            events = folders["memory_mb"] / "memory.oom_control" if "memory_mb" in folders else None
            yield Group(("/bin/sh", "-c", " && ".join([*joins, 'exec "$@"']), "sh"), events)
        finally:
            await uninterrupted(self.sweep(name))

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


class Systemd:
    """Version 2. Each command is a scope, in a slice that keeps the count of memory kills after the scope has gone."""

    def __init__(self) -> None:
        self.manager = "--user" if os.getuid() else "--system"
        self.enforced: set[str] = set()
        self.parent = _ROOT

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
            *(f"--property={text}" for limit, value in limits.items() for text in properties[limit](value)),
            *("/usr/bin/env", *(f"--unset={key}" for key in (*_BUS_VARIABLES, "INVOCATION_ID"))),
        ]

    async def discover(self) -> None:
        """systemd accepts a limit whose controller it was not given, so see which ones a scope really gets."""
        name = f"harness-evaluator-probe-{os.getpid()}"
        script = f"cd {_ROOT}$(sed -n 's/^0:://p' /proc/self/cgroup) && pwd && cat cgroup.controllers"
        with suppress(SandboxError):
            launcher = self._launcher(name, {"memory_mb": 256, "cpus": 1, "pids": 64})
            scope, _, controllers = (await ask([*launcher, "/bin/sh", "-c", script])).partition("\n")
            self.parent = Path(scope).parent.parent
            self.enforced = {limit for limit, controller in CONTROLLERS.items() if controller in controllers.split()}
        await self.sweep(name)

    @asynccontextmanager
    async def group(self, name: str, limits: dict[str, float]) -> AsyncIterator[Group]:
        try:
            yield Group(self._launcher(name, limits), self.parent / f"{_slice(name)}.slice" / "memory.events")
        finally:
            await uninterrupted(self.sweep(name))

    async def sweep(self, prefix: str) -> None:
        with suppress(SandboxError):
            await ask(["systemctl", self.manager, "stop", f"{_slice(prefix)}*.slice"])


_BUS_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


def _slice(name: str) -> str:
    return name.replace("-", "_")  # a dash would nest it


async def find_cgroups() -> Direct | Systemd:
    if not ((_ROOT / "cgroup.controllers").exists() and shutil.which("systemd-run")):
        return Direct()
    systemd = Systemd()
    await systemd.discover()
    return systemd
