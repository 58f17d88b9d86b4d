"""Where a bundle's Python is, or what to build it from."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness_evaluator.config.base import Document
from harness_evaluator.config.files import read_json, read_text
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.sandbox.tools import in_system
from harness_evaluator.tasks.bundles.manifest import Bundle, Entry
from harness_evaluator.tasks.encoding import stored_digest

POSIX = ("envs/runtime/.venv/bin/python", "envs/runtime/.venv-posix/bin/python")
WINDOWS = ("envs/runtime/.venv/Scripts/python.exe",)


class Interpreters(Document):
    posix: Entry | None = None
    windows: Entry | None = None


class DeclaredRuntime(Document):
    python: Interpreters = Interpreters()
    requirements: Entry | None = None
    """A pip requirements file, from which to build the environment if the bundle brings none."""


class DeclaredRuntimes(Document):
    default_env: str = "runtime"
    envs: dict[str, DeclaredRuntime] = {}  # noqa: RUF012 - pydantic copies it


@dataclass(frozen=True, slots=True)
class Runtime:
    python: str
    """From the public folder."""
    requirements: str | None = None
    """What to install. None if the bundle brings the environment."""

    @property
    def folder(self) -> str:
        parent = PurePosixPath(self.python).parent
        return str(parent.parent if parent.name in ("bin", "Scripts") else parent)


def find_runtime(bundle: Bundle, platform: str = sys.platform) -> Runtime:
    """The manifest's choice, then the conventional places. Raises `InputError` if there is none."""
    environment, windows = _chosen(bundle), platform == "win32"
    declared = environment.python.windows if windows else environment.python.posix
    places = list(dict.fromkeys(filter(None, (declared, *(WINDOWS if windows else POSIX)))))
    present = [place for place in places if (bundle.folder / place).is_file()]
    if not environment.requirements:  # a link that leads nowhere here may lead to the Python of the task's image
        present += [place for place in places if (bundle.folder / place).is_symlink()]
    if python := next(iter(present), None):
        if (runtime := Runtime(python)).folder == ".":
            raise InputError(f"{bundle.folder / python}: a runtime needs a folder of its own. Move it to {POSIX[0]}.")
        return runtime
    if environment.requirements:
        return Runtime(POSIX[0], read_text(bundle.folder / environment.requirements))
    raise InputError(
        f"{bundle.folder}: no Python runtime at {' or '.join(places)}. Make a virtual environment there, "
        f"or name a `requirements` file in {bundle.manifest.entrypoints.environment}."
    )


def _chosen(bundle: Bundle) -> DeclaredRuntime:
    path = bundle.folder / bundle.manifest.entrypoints.environment
    found = DeclaredRuntimes.parse(read_json(path), path) if path.exists() else DeclaredRuntimes()
    if "default_env" in found.model_fields_set and found.envs and found.default_env not in found.envs:
        raise InputError(
            f"{path}: default_env: unknown {found.default_env!r}. {nearest(found.default_env, found.envs)}"
        )
    return found.envs.get(found.default_env, DeclaredRuntime())


def identify(bundle: Bundle, runtime: Runtime) -> str:
    """Changes with the runtime's packages, and is quick however large they are."""
    installed = (bundle.folder / runtime.folder).glob("lib/python*/site-packages/*.dist-info")
    packages = sorted(f"{path.parent.parent.name}/{path.name}" for path in installed)
    return runtime.requirements or stored_digest(packages)


def installation(python: Path, environment: Path, *, in_image: bool) -> dict[str, Path]:
    """What a virtual environment needs to reach its interpreter, beyond the system's folders, by mount point."""
    real = python.resolve()
    prefix = real.parent.parent
    if real.is_relative_to(environment) or not any(prefix.glob("lib/python3*/os.py")):
        return {}
    if in_image and in_system(real):  # the image's system takes the place of the host's
        return {}
    # Version managers reach an installation through links, and a box has only the paths that it is given.
    hops = [hop for hop in (*_hops(python), real) if not (in_system(hop) or hop.is_relative_to(environment))]
    names = sorted({hop.parent.parent for hop in hops})
    return {str(name / part): prefix / part for name in names for part in ("bin", "lib")}


def _hops(path: Path) -> Iterator[Path]:
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent / path.readlink())))
