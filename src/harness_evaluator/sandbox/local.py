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
from harness_evaluator.sandbox.base import Command, Completed, File
from harness_evaluator.sandbox.host import HostBox, HostSandbox
from harness_evaluator.sandbox.process import SHELL, Launcher, kill_matching, supervise
from harness_evaluator.sandbox.tools import SYSTEM_PATH

# Inherited by all that a command starts, so that a daemon can be found after it has left its process group.
_MARK = "HARNESS_EVALUATOR_BOX"


class LocalBox(HostBox):
    def provision(self, filling: Mapping[str, Path]) -> None:
        super().provision(filling)
        for outer, parts, place in self.nested():
            files.write(outer, parts, File(bytes(place.folder), symlink=True))
        tools = self.sandbox.tools
        # A script, since a virtual environment made through a link would point back into this box.
        script = f'#!/bin/sh\nexec {shlex.quote(str(tools.python))} "$@"\n'
        files.write(self.root, ("bin", "python3"), File(script.encode(), executable=True))
        links = {"node": tools.node, "uv": Path(uv.find_uv_bin()) if self.building else None}
        if tools.npm:
            links |= {name: tools.npm / f"bin/{name}-cli.js" for name in ("npm", "npx")}
        for name, target in links.items():
            if target:
                (self.root / "bin" / name).symlink_to(target)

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


class Local(HostSandbox):
    name = "local"
    box_type = LocalBox
    has_mounts = False

    async def sweep(self) -> None:
        await _kill_marked(self.prefix)
        await super().sweep()


async def _kill_marked(prefix: str) -> None:
    await kill_matching("environ", re.escape(f"{_MARK}={prefix}"))
