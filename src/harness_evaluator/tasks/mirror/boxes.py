"""What a box needs to install from its mirror: an environment that it may write to, and the installers' settings."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.sandbox import Box, BoxSpec, Command, File, Mount, Recipe, Sandbox
from harness_evaluator.sandbox.base import TOOLS
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sandbox.install import run_step
from harness_evaluator.tasks.changes import files_of, in_box
from harness_evaluator.tasks.mirror.indexes import NPM_HOST, PYPI_FILES_HOST, PYPI_HOST, YARN_HOST
from harness_evaluator.tasks.snapshot import ENVIRONMENT, Snapshot, mentions

UV = f"{TOOLS}/uv"
SHIMS = "/tmp/.mirror"
_BASE = f"{TOOLS}/task-env"
_LAYER = Path(__file__).with_name("layer.py")
_LOCKED = Path(__file__).with_name("locked.sh")
_MAKE_LAYER = '[ -x "$1/bin/python" ] || exec cp -RPp "$1/." "$2"; exec "$1/bin/python" -I - "$2"'
_STEP_SECONDS = 600


async def layer_mounts(sandbox: Sandbox, snapshot: Snapshot) -> tuple[Mount, ...]:
    """A writable layer for its virtual environment, unless it has none, or each box gets a copy anyway."""
    shared = next((mount for mount in snapshot.tools if mount.at == ENVIRONMENT and not mount.copy), None)
    if not (shared and snapshot.python):
        return ()
    script = _LAYER.read_bytes()
    mounts = (*(mount for mount in snapshot.tools if not mount.copy and mount != shared), replace(shared, at=_BASE))

    async def fill(box: Box) -> None:
        argv = ["sh", "-ec", _MAKE_LAYER, "sh", box.path(_BASE), box.path(ENVIRONMENT)]
        command = Command(argv, stdin=script, timeout=_STEP_SECONDS)
        await run_step(box, f"task {snapshot.task.id}: making its environment writable", command)

    key = f"layer {digest(shared.source, script)}"
    (layer,) = await sandbox.build(Recipe(key, (ENVIRONMENT,), fill, BoxSpec(snapshot.image, mounts)))
    return (Mount(layer, ENVIRONMENT, copy=True),)


def with_layer(mounts: Sequence[Mount], added: Sequence[Mount]) -> tuple[Mount, ...]:
    """A layer takes the place of the environment, which moves aside."""
    taken = {mount.at for mount in added} & {ENVIRONMENT}
    return (*(replace(mount, at=_BASE) if mount.at in taken else mount for mount in mounts), *added)


async def uv_mounts(sandbox: Sandbox, snapshot: Snapshot) -> tuple[Mount, ...]:
    """For a project that uses uv. A task's own image has only the tools that it came with."""

    async def fill(box: Box) -> None:
        command = Command(["sh", "-ec", 'cp "$(command -v uv)" .'], cwd=UV, timeout=_STEP_SECONDS)
        await run_step(box, "Could not provide uv: cp", command)

    uses_uv = _has_lock(snapshot, "uv") or mentions(snapshot.task, snapshot.tree, "uv")
    if snapshot.task.docker_image or not (snapshot.python and uses_uv):
        return ()
    (volume,) = await sandbox.build(Recipe(f"pypi uv {version('uv')}", (UV,), fill, BoxSpec(snapshot.image), True))
    return (Mount(volume, UV),)


def installer_variables(url: str) -> dict[str, str]:
    """`url` is the mirror's."""
    index, registry = f"{url}/{PYPI_HOST}/simple", f"{url}/{NPM_HOST}/"
    return {
        # With UV_DEFAULT_INDEX, `uv add` would write the address into pyproject.toml.
        **dict.fromkeys(("PIP_INDEX_URL", "UV_INDEX_URL", "PDM_PYPI_URL"), index),
        **dict.fromkeys(("npm_config_registry", "pnpm_config_registry", "YARN_NPM_REGISTRY_SERVER"), registry),
        **dict.fromkeys(("npm_config_audit", "npm_config_update_notifier"), "false"),
        "PIP_NO_INDEX": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_LINK_MODE": "copy",
        "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
    }


async def point_at_mirror(box: Box, snapshot: Snapshot, url: str) -> dict[str, str]:
    """Give an agent's box the programs that go in `SHIMS`, and return its variables."""
    env = installer_variables(url) | ({"UV_PROJECT_ENVIRONMENT": box.path(ENVIRONMENT)} if snapshot.python else {})
    if not (programs := [name for name in ("uv", "yarn") if _has_lock(snapshot, name)]):
        return env
    await box.write({f"{SHIMS}/{name}": File(_LOCKED.read_bytes(), executable=True) for name in programs})
    hosts = "|".join((PYPI_HOST, PYPI_FILES_HOST, NPM_HOST, YARN_HOST))
    return env | {"HARNESS_EVALUATOR_MIRROR": url, "HARNESS_EVALUATOR_MIRRORED": hosts}


async def restore_addresses(box: Box, snapshot: Snapshot, url: str, diff: str) -> None:
    """Put the public addresses where an installer wrote the mirror's, which end with the box."""
    ours = f"{url}/".encode()
    files = await in_thread(files_of, snapshot, diff)
    found = {path: file for path, file in files.items() if file and ours in file.content}
    public = {path: replace(file, content=file.content.replace(ours, b"https://")) for path, file in found.items()}
    await box.write(in_box(snapshot, dict(public)))


def _has_lock(snapshot: Snapshot, program: str) -> bool:
    lock = f"{program}.lock"
    return not snapshot.tree.tracked.isdisjoint((lock, snapshot.task.in_workdir(lock)))
