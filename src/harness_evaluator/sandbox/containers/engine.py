"""Docker or Podman, through its own command line, which knows the user's contexts, hosts and logins."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.sandbox.cgroups import CONTROLLERS
from harness_evaluator.sandbox.process import MAX_LINE_BYTES, ask, fault

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_COLOUR = re.compile(r"\x1b\[\d*m")
_DOCKER_LIMITS = {"memory_mb": "MemoryLimit", "cpus": "CpuCfsQuota", "pids": "PidsLimit"}


@dataclass(frozen=True, slots=True)
class Engine:
    program: str
    is_podman: bool
    """Whatever the program is called: `docker` may be Podman's stand-in."""
    version: str
    platform: str
    enforced: frozenset[str]
    cpus: int

    @classmethod
    async def connect(cls, program: str) -> Self:
        """Raises `SandboxError` if the engine does not answer."""
        info: dict[str, Any] = json.loads(await ask([program, "info", "--format", "{{json .}}"]))
        if errors := info.get("ServerErrors"):
            raise SandboxError(" ".join(errors))
        if host := info.get("host"):
            enforced = {limit for limit, name in CONTROLLERS.items() if name in (host.get("cgroupControllers") or ())}
            platform = f"{host['os']}/{host['arch']}"
            return cls(program, True, info["version"]["Version"], platform, frozenset(enforced), host["cpus"])
        enforced = {limit for limit, name in _DOCKER_LIMITS.items() if info.get(name)}
        platform = f"{info['OSType']}/{_ARCHITECTURES.get(info['Architecture'], info['Architecture'])}"
        return cls(program, False, info["ServerVersion"], platform, frozenset(enforced), info["NCPU"])

    async def ask(self, *arguments: str) -> str:
        return await ask([self.program, *arguments])

    async def knows(self, kind: str, name: str) -> bool:
        try:
            await self.ask(kind, "inspect", "--", name)
        except SandboxError:
            await self.connect(self.program)  # an engine that is down is a fault, not an answer
            return False
        return True

    async def volumes(self, prefix: str) -> list[str]:
        names = await self.ask("volume", "ls", "--quiet", "--filter", f"name={prefix}")
        return [name for name in names.split() if name.startswith(prefix)]

    async def work(self, purpose: str, arguments: list[str], on_line: Callable[[str], None] | None = None) -> None:
        """Run a build or a pull, which may take any time. `purpose` completes "Could not"."""
        process = await asyncio.create_subprocess_exec(
            *(self.program, *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=MAX_LINE_BYTES,
            start_new_session=True,
        )
        assert process.stdout
        last: deque[str] = deque(maxlen=15)
        try:
            async for line in process.stdout:
                last.append(_COLOUR.sub("", line.decode(errors="replace")).rstrip()[:500])
                if on_line:
                    on_line(last[-1])
            await process.wait()
        finally:
            if process.returncode is None:
                process.terminate()
                await process.wait()
        if process.returncode:
            error = fault("\n".join([f"Could not {purpose}:", *filter(None, last)]))
            await self.connect(self.program)
            raise error if error.__cause__ else SetupError(str(error))
