"""Finds another of this machine's Pythons, for a project that does not run on the default one."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from harness_evaluator.sandbox.toolchains import HostToolchain, ToolchainLayout
from harness_evaluator.sandbox.tools import SYSTEM_PATH, default_python
from harness_evaluator.tasks.manifests import ini_of, table, text_of, toml_of
from harness_evaluator.tasks.trees import Tree

_MANAGED = (
    *(".local/share/uv/python/*/bin", ".pyenv/versions/*/bin"),
    *(".local/share/mise/installs/python/*/bin", ".asdf/installs/python/*/bin"),
)
_OLDEST = Version("3.8")
"""That uv installs for."""
_IN_SETUP = re.compile(r"""\bpython_requires\s*=\s*["']([^"']+)["']""")


def required_python(tree: Tree, folder: str) -> SpecifierSet:
    """Empty, and so met by any version, if the project does not say or cannot be understood."""
    settings = toml_of(tree, folder)
    stated = (
        table(settings, "project").get("requires-python"),
        table(settings, "tool", "poetry", "dependencies").get("python"),
        table(ini_of(tree, folder, "setup.cfg"), "options").get("python_requires"),
        *_IN_SETUP.findall(text_of(tree, folder, "setup.py")),
    )
    with suppress(InvalidSpecifier):
        return SpecifierSet(str(next(filter(None, stated), "")).replace("^", ">="))
    return SpecifierSet()


def find_python(required: SpecifierSet) -> Path | None:
    """The default one if it will do, or else the one that is nearest to it in version."""
    default = default_python()
    if not required or not (usual := _version_of(default)) or usual in required:
        return default
    versions = {program: version for program in _installed() if (version := _version_of(program))}
    suitable = {program: version for program, version in versions.items() if version in required and version >= _OLDEST}
    return min(suitable, key=lambda program: abs(suitable[program].minor - usual.minor), default=None)


def other_python(tree: Tree, folder: str) -> HostToolchain | None:
    """None if the default one will do, or no other will."""
    program = find_python(required_python(tree, folder))
    if not program or program == default_python():
        return None
    parts = ("lib", "lib64", "include")
    layout = ToolchainLayout(program.name, program.name, "lib", "", programs=(f"bin/{program.name}",), parts=parts)
    return HostToolchain(layout, program.parent.parent)


def _installed() -> list[Path]:
    """A version manager's shims are passed over, since each works only for the versions that are switched on."""
    folders = [Path(folder) for folder in (*SYSTEM_PATH.split(":"), *os.get_exec_path()) if folder.startswith("/")]
    folders += [folder for pattern in _MANAGED for folder in sorted(Path.home().glob(pattern), reverse=True)]
    programs = dict.fromkeys(program.resolve() for folder in folders for program in folder.glob("python3.*"))
    return [path for path in programs if re.fullmatch(r"python3\.\d+", path.name) and path.parent.name == "bin"]


@cache
def _version_of(program: Path) -> Version | None:
    with suppress(OSError, subprocess.SubprocessError, InvalidVersion):
        return Version(subprocess.check_output([program, "-V"], text=True, timeout=60).removeprefix("Python"))
    return None
