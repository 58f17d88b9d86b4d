"""Installs what a change declares in its grading box, before any of the change's files are there.

Only names and versions are taken from its manifests. So no script, setting, path or address of the work has a say.
"""

import json
import posixpath
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox import Box, BoxSpec, File, Sandbox
from harness_evaluator.sandbox.base import NOT_RUNNABLE
from harness_evaluator.tasks.mirror.additions import PYTEST, Addition
from harness_evaluator.tasks.mirror.boxes import installer_variables, layer_mounts, with_layer
from harness_evaluator.tasks.mirror.declarations import is_npm
from harness_evaluator.tasks.mirror.policy import MirrorPolicy
from harness_evaluator.tasks.mirror.projects import OwnPackages, modules_in, own_packages
from harness_evaluator.tasks.mirror.server import Mirror
from harness_evaluator.tasks.snapshot import ENVIRONMENT, Snapshot

INSTALL_SECONDS = 900
_ADDED = "/tmp/.added"
_SCRIPTS = {name: Path(__file__).with_name(name) for name in ("add_python.py", "add_npm.cjs")}


class MissingPackagesError(SandboxError):
    def __init__(self, fault: str) -> None:
        super().__init__(
            f"Packages could not be installed, which may be why the tests did not pass: {fault}. "
            "Check your package index and its settings, or set `network: none`."
        )


@dataclass(frozen=True, slots=True)
class Installed:
    errors: str = ""
    """What the installers printed about packages that they could not install."""
    fault: str | None = None
    """Why some may be missing through no fault of the work."""


@asynccontextmanager
async def open_with(
    sandbox: Sandbox, snapshot: Snapshot, spec: BoxSpec, added: Sequence[Addition]
) -> AsyncIterator[tuple[Box, Installed]]:
    """A box that has these packages, and can get no more."""
    if not added:
        async with sandbox.open(spec) as box:
            yield box, Installed()
        return
    is_writable = any(mount.at == ENVIRONMENT and mount.copy for mount in spec.mounts)
    mounts = with_layer(spec.mounts, () if is_writable else await layer_mounts(sandbox, snapshot))
    async with (
        Mirror(partial(MirrorPolicy.of, snapshot)).serving() as mirror,
        sandbox.open(replace(spec, mounts=mounts, ports=(mirror.port,))) as box,
    ):
        installed = await install(box, snapshot, mirror, added)
        mirror.is_open = False  # It keeps its port, so that the box cannot reach whatever would take that next.
        yield box, installed


async def install(box: Box, snapshot: Snapshot, mirror: Mirror, added: Sequence[Addition]) -> Installed:
    await box.write({f"{_ADDED}/{name}": File(path.read_bytes()) for name, path in _SCRIPTS.items()})
    errors, fault = "", None
    for argv in _commands(box, snapshot, await in_thread(own_packages, snapshot), added):
        command = snapshot.command(box, argv, INSTALL_SECONDS)
        env = {**command.env, **installer_variables(mirror.url(box))}
        done = await box.run(replace(command, cwd=_ADDED, env=env))
        errors += done.stderr[-2000:]
        if done.timed_out:
            fault = f"the installation took over {INSTALL_SECONDS} seconds"
        elif done.exit_code not in (0, *NOT_RUNNABLE):  # The scripts end well if a package is merely missing.
            fault = f"the installer broke down: {done.stderr.strip()[-300:]}"
    return Installed(errors, mirror.fault or fault)


def _commands(box: Box, snapshot: Snapshot, own: OwnPackages, added: Sequence[Addition]) -> Iterator[list[str]]:
    folder = box.path(_ADDED)
    names = {each.dependency.name for each in added if not is_npm(each.manifest)}
    python = [each for each in added if not is_npm(each.manifest) and each.dependency.name not in own.pypi]
    if names and (snapshot.python or snapshot.task.docker_image):
        request = {
            "requirements": [(each.dependency.name, each.dependency.wanted, each.replaces) for each in python],
            "trusted": [each.dependency.name for each in python if each.is_trusted],
            "barred": sorted(_barred_modules(snapshot, python)),
            "siblings": [(name, box.path(f"{snapshot.cwd}/{own.pypi[name]}")) for name in sorted(names & {*own.pypi})],
        }
        yield ["python", "-I", f"{folder}/add_python.py", f"{folder}/python", json.dumps(request)]
    if packages := [_npm_request(each, own) for each in added if is_npm(each.manifest)]:
        yield ["node", f"{folder}/add_npm.cjs", f"{folder}/npm", box.path(snapshot.cwd), json.dumps(packages)]


def _barred_modules(snapshot: Snapshot, added: Sequence[Addition]) -> set[str]:
    """A package of any name may bring a module that would be imported in place of the runner, or of the project."""
    moves_pytest = any(each.is_trusted and each.dependency.name in PYTEST for each in added)
    runner = () if moves_pytest else (*PYTEST, "_pytest")
    own = modules_in(snapshot.source, "") | modules_in(snapshot.source, snapshot.task.workdir or "")
    return {*runner, "sitecustomize", "usercustomize", *own}


def _npm_request(addition: Addition, own: OwnPackages) -> dict[str, object]:
    dependency = addition.dependency
    return {
        "folder": posixpath.dirname(addition.manifest),
        "name": dependency.name,
        "range": dependency.wanted,
        "replaces": addition.replaces,
        "sibling": own.npm.get(dependency.name.lower()),
    }
