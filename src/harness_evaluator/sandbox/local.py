"""No isolation: commands run on the host, in temporary folders and with a bare environment."""

import asyncio
import os
import re
import secrets
import shlex
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import uv

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.base import BoxSpec, Command, Completed, File
from harness_evaluator.sandbox.cgroups import ControlGroup
from harness_evaluator.sandbox.host import HostBox, HostSandbox
from harness_evaluator.sandbox.process import SHELL, Launcher, kill_matching, supervise
from harness_evaluator.sandbox.tools import SYSTEM_PATH

# Inherited by all that a command starts, so that a daemon can be found after it has left its process group.
_MARK = "HARNESS_EVALUATOR_BOX"


class Local(HostSandbox):
    name = "local"
    has_mounts = False

    def new_box(self, root: Path, spec: BoxSpec, group: ControlGroup) -> HostBox:
        return LocalBox(root, spec, group, self)

    async def sweep(self) -> None:
        await _kill_marked(self.prefix)
        await super().sweep()


class LocalBox(HostBox):
    def __init__(self, root: Path, spec: BoxSpec, group: ControlGroup, sandbox: Local) -> None:
        super().__init__(root, spec, group, sandbox.disk)
        self.tools = sandbox.tools

    def provision(self, filling: Mapping[str, Path]) -> None:
        super().provision(filling)
        for outer, parts, place in self.nested():
            files.write(outer, parts, File(bytes(place.folder), symlink=True))
        (self.root / "bin").mkdir()
        # A script, since a virtual environment made through a link would point back into this box.
        files.write(self.root, ("bin", "python3"), File(self._python_script(), executable=True))
        links = {"node": self.tools.node, "uv": Path(uv.find_uv_bin()) if self.building else None}
        if self.tools.npm:
            links |= {name: self.tools.npm / f"bin/{name}-cli.js" for name in ("npm", "npx")}
        for name, target in links.items():
            if target:
                (self.root / "bin" / name).symlink_to(target)

    def _python_script(self) -> bytes:
        return f'#!/bin/sh\nexec {shlex.quote(str(self.tools.python))} "$@"\n'.encode()

    def path(self, name: str) -> str:
        found = self.locate(name)
        return str(found[0].folder.joinpath(*found[1])) if found else name

    async def execute(self, command: Command, killed: asyncio.Future[None]) -> Completed:
        mark = f"{self.root.name}-{secrets.token_hex(4)}"

        async def end(pid: int, _: bool) -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            await _kill_marked(mark)

        env = {"PATH": f"{self.root / 'bin'}:{SYSTEM_PATH}:/opt/homebrew/bin", _MARK: mark}
        placed = replace(command, cwd=self.path(command.cwd), path=[self.path(folder) for folder in command.path])
        completed = await supervise(Launcher([*self.group.launcher, *SHELL], env, end), placed, killed)
        return replace(completed, exit_code=128 - completed.exit_code) if completed.exit_code < 0 else completed


async def _kill_marked(prefix: str) -> None:
    await kill_matching("environ", re.escape(f"{_MARK}={prefix}"))
