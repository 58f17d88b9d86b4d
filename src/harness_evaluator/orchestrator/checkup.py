"""Whether this machine can run cells."""

import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from importlib.util import find_spec

from harness_evaluator.config import SandboxKind
from harness_evaluator.errors import SandboxError
from harness_evaluator.installation import how_to_add
from harness_evaluator.providers import BACKENDS
from harness_evaluator.sandbox import BoxSpec, Command, Sandbox, cache_dir, choose, probe
from harness_evaluator.sandbox.process import PATIENCE_SECONDS, ask
from harness_evaluator.sandbox.toolchains import LAYOUTS, ToolchainLayout, find_toolchain

MIN_NODE = 20
MIN_FREE_GB = 3
"""Room for the five harnesses and the bundled tasks' environments."""


@dataclass(frozen=True, slots=True)
class MachineCheck:
    name: str
    ok: bool
    needed: bool
    detail: str
    remedy: str


async def check_machine() -> list[MachineCheck]:
    sandboxes = await probe()
    usable = [found.name for found in sandboxes if found.usable]
    # A container brings its own Node.js.
    on_host = not usable or usable[0] == "bubblewrap"
    boxes = await choose(SandboxKind.BUBBLEWRAP, "probe") if "bubblewrap" in usable else None
    return [
        *(
            MachineCheck(found.name, found.usable, not usable and found is sandboxes[0], found.detail, found.remedy)
            for found in sandboxes
        ),
        await _program("git", "git", needed=True),
        await _in_a_box(await _node(needed=on_host), boxes),
        await _in_a_box(await _program("npm", "npm", needed=on_host), boxes),
        *[await _toolchain(layout) for layout in LAYOUTS if on_host],
        _disk(),
        *map(_key, filter(None, (backend.default_key_variable for backend in BACKENDS.values()))),
        _ray(),
    ]


async def _program(name: str, package: str, *, needed: bool) -> MachineCheck:
    remedy = f"Install it: sudo apt-get install {package}"
    if not shutil.which(name):
        return MachineCheck(name, False, needed, "not installed", remedy)
    try:
        return MachineCheck(name, True, needed, (await ask([name, "--version"])).strip(), remedy)
    except SandboxError as error:
        return MachineCheck(name, False, needed, str(error), remedy)


async def _node(*, needed: bool) -> MachineCheck:
    found = await _program("node", "nodejs", needed=needed)
    major = found.detail.removeprefix("v").partition(".")[0]
    if found.ok and major.isdecimal() and int(major) < MIN_NODE:
        return MachineCheck(
            "node", False, needed, found.detail, f"Install Node.js {MIN_NODE} or later: nvm install --lts"
        )
    return found


async def _in_a_box(on_host: MachineCheck, sandbox: Sandbox | None) -> MachineCheck:
    """A program that works on the host may need files or variables that a box lacks."""
    if not (sandbox and on_host.ok):
        return on_host
    async with sandbox.open(BoxSpec()) as box:
        done = await box.run(Command([on_host.name, "--version"], timeout=PATIENCE_SECONDS))
    if not (done.exit_code or done.timed_out):
        return replace(on_host, detail=done.stdout.strip())
    said = " ".join(done.stderr.split())[:300] or "it gave no answer"
    remedy = "Put a Node.js from nodejs.org first on your PATH (nvm install --lts), or set `sandbox: docker`."
    return replace(on_host, ok=False, detail=f"{on_host.detail} does not start in a box: {said}", remedy=remedy)


async def _toolchain(layout: ToolchainLayout) -> MachineCheck:
    found = await find_toolchain(layout)
    remedy = f"For tasks that use it: sudo apt-get install {layout.package}"
    return MachineCheck(layout.program, bool(found), False, str(found.folder) if found else "not installed", remedy)


def _disk() -> MachineCheck:
    cache = next(folder for folder in (cache_dir(), *cache_dir().parents) if folder.exists())
    free, folder = min((shutil.disk_usage(folder).free, str(folder)) for folder in (cache, tempfile.gettempdir()))
    remedy = f"Free {MIN_FREE_GB} GB, or point HARNESS_EVALUATOR_CACHE and TMPDIR at a larger disk."
    return MachineCheck("disk", free >= MIN_FREE_GB * 2**30, True, f"{free / 2**30:.1f} GB free in {folder}", remedy)


def _key(variable: str) -> MachineCheck:
    present = bool(os.environ.get(variable))
    return MachineCheck(
        variable, present, False, "set" if present else "not set", f"For its models: export {variable}=..."
    )


def _ray() -> MachineCheck:
    present = find_spec("ray") is not None
    remedy = f"Only `executor: ray` needs it. {how_to_add('ray')}"
    return MachineCheck("ray", present, False, "installed" if present else "not installed", remedy)
