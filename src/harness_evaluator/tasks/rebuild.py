"""Runs a task's set-up again in the grading box, so that the tests meet what the work compiles to.

That box runs the agent's code, and has no network. So rebuild.sh stands in for each program that fetches something,
or that would fail on what the first run left.
"""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.sandbox import Box, Completed, File, Mount
from harness_evaluator.tasks.build_tools import BUILD_TOOLS
from harness_evaluator.tasks.builds import COMPILED_UNITS, INCLUDED_FILES, build_inputs
from harness_evaluator.tasks.folders import list_files, parents
from harness_evaluator.tasks.scripts import MAKEFILES
from harness_evaluator.tasks.snapshot import EDITABLE, ENVIRONMENT, PIP_OFFLINE, Snapshot

_STATE = "/tmp/.rebuild"
_EXTENSION_MODULE = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$")
_SOURCES = (*COMPILED_UNITS, *INCLUDED_FILES)
_SHIM = Path(__file__).with_suffix(".sh")
_SHIMMED = """
    curl wget apt apt-get apk yum dnf conda mamba micromamba rustup corepack gem bundle composer go cargo git
    pip pip3 python python3 poetry pdm pipenv npm pnpm yarn bun
    patch mkdir ln rm cp mv tar unzip gunzip sha256sum sha512sum md5sum shasum chmod
"""
_REBUILD = f"""
state=$1 script=$2 workdir=$3 moved=$4
mkdir "$state/bin"
for name in {" ".join(_SHIMMED.split())}; do
    ! command -v $name >/dev/null || ln -s ../shim "$state/bin/$name"
done
ln -s ../shim "$state/bin/uv"
xargs -0 touch -c -t 200001010000 "$state/shim" < "$state/stale"
xargs -0 touch -c "$state/started" < "$state/fresh"
# CMake refuses a build folder that was made at another path.
[ -z "$moved" ] || find . -name CMakeCache.txt -exec rm {{}} +
# CMake takes an installed file for the new one if their times are within a second.
export CMAKE_INSTALL_ALWAYS=1 PATH="$state/bin:$PATH"
(cd "./$workdir" && exec "$(command -v bash || echo sh)" -ec "$script")
[ ! -x "$VIRTUAL_ENV/bin/python" ] || "$VIRTUAL_ENV/bin/python" -I "$state/editable.py" rebuild --the-rest
"""
_OFFLINE = PIP_OFFLINE | {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "npm_config_offline": "true"}


def needs_rebuild(snapshot: Snapshot, paths: Collection[str]) -> bool:
    """Whether one of the changed paths is something that the set-up compiles, or generates from."""
    task = snapshot.task
    if not task.setup_script:
        return False
    inputs = build_inputs(snapshot.source, task.setup_script, task.test_command or "", task.workdir)
    return any(path in inputs or (inputs.endings and _is_compiled_module(snapshot, path)) for path in paths)


def _is_compiled_module(snapshot: Snapshot, path: str) -> bool:
    """Cython and mypyc compile plain Python, and put the result beside it."""
    if not (path.endswith(".py") and path in snapshot.source.tracked):
        return False
    module = snapshot.tree.folder / path
    names = os.listdir(module.parent) if module.parent.is_dir() else ()  # noqa: PTH208
    return any(name.startswith(f"{module.stem}.") and _EXTENSION_MODULE.search(name) for name in names)


def rebuild_mounts(snapshot: Snapshot) -> tuple[Mount, ...]:
    """The snapshot's mounts, with a private copy of the environment."""
    return tuple(replace(mount, copy=True) if mount.at == ENVIRONMENT else mount for mount in snapshot.mounts)


def is_product(snapshot: Snapshot, path: str) -> bool:
    """Whether the set-up made this file. If the repository does not ignore it, it can be in an agent's diff."""
    return path in snapshot.tree.tracked and path not in snapshot.source.tracked


async def rebuild(box: Box, snapshot: Snapshot) -> Completed:
    """For a box of `rebuild_mounts`, after the work was written to it."""
    task, tracked = snapshot.task, snapshot.tree.tracked
    changed = tracked - await box.unchanged(snapshot.cwd, tracked)
    # The work may hold what the agent built before its last edit.
    stale = {path for path in changed if is_product(snapshot, path) and not path.endswith(_SOURCES)}
    fresh = changed - stale
    # Few builds know which files include a header, or that their own flags have changed.
    if any(path.endswith((*INCLUDED_FILES, *MAKEFILES, "setup.py")) for path in fresh):
        fresh |= {path for path in snapshot.source.tracked if path.endswith(COMPILED_UNITS)}
    files = {
        "shim": File(_SHIM.read_bytes(), executable=True),
        "editable.py": File(EDITABLE.read_bytes()),
        "started": File(b""),
        "stale": _path_list(stale),
        "fresh": _path_list(fresh),
    }
    modules = await in_thread(_extension_modules, snapshot) if snapshot.python else []
    outdated: dict[str, File | None] = dict.fromkeys(f"{snapshot.cwd}/{path}" for path in modules)
    await box.write(outdated | {f"{_STATE}/{name}": file for name, file in files.items()})
    moved = "yes" if box.path(snapshot.cwd) != snapshot.cwd else ""
    arguments = (box.path(_STATE), task.setup_script or "", task.workdir or "", moved)
    installing = {name: value for tool in BUILD_TOOLS for name, value in tool.set_up_env.items()}
    again = replace(snapshot, variables={**snapshot.variables, **installing, **_OFFLINE})
    return await box.run(again.command(box, ["sh", "-ec", _REBUILD, "sh", *arguments], task.timeout_seconds))


def _extension_modules(snapshot: Snapshot) -> list[str]:
    """Those that the set-up compiled. If one is optional, its build may fail quietly, and leave the old one."""
    source = snapshot.source
    compiled = filter(_EXTENSION_MODULE.search, list_files(snapshot.tree.folder).keys() - source.tracked)
    return [path for path in compiled if "build/lib." in path or parents([path]) <= source.folders]


def _path_list(paths: Collection[str]) -> File:
    return File(b"".join(os.fsencode(f"./{path}\0") for path in sorted(paths)))
