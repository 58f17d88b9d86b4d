"""Runs in a box after set-up, under the task's own Python (3.6 or later), and is never imported.

Makes each install of the repository editable, so that it imports each box's own files and keeps none of this commit's.
For a project with an extension, it also keeps what the build needs, and later builds it again.
"""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

REPOSITORY = Path(os.environ["HARNESS_EVALUATOR_REPO"]).resolve()
SITE = Path(sysconfig.get_paths()["purelib"])
THIS_COPY = "__import__('os').environ.get('HARNESS_EVALUATOR_REPO', '/workspace/repo')"
WHEELS = Path(sys.prefix, "build-requirements")
PROJECTS = WHEELS / "projects.json"
DEFAULT_BUILD = {"requires": ["setuptools>=40.8.0", "wheel"], "build-backend": "setuptools.build_meta:__legacy__"}
ASK_BACKEND = """
import functools, importlib, json, sys
answer, name, *folders = sys.argv[1:]
sys.path[:0] = folders
module, _, attribute = name.partition(":")
backend = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
hooks = [getattr(backend, "get_requires_for_build_" + kind, list) for kind in ("wheel", "editable")]
found = [requirement for hook in hooks for requirement in hook()]
open(answer, "w").write(json.dumps(found))
"""
# Finds the Python beside it, wherever the environment is copied to.
SHEBANG = b"#!/bin/sh\n'''exec' \"$(dirname \"$0\")/python\" \"$0\" \"$@\"\n' '''\n"


def pip(*arguments: object) -> None:
    subprocess.check_call([sys.executable, "-m", "pip", *map(str, arguments)])


def local_installs() -> Any:
    for record in list(SITE.glob("*.dist-info/direct_url.json")):
        origin = json.loads(record.read_text())
        folder = Path(unquote(urlparse(origin["url"]).path))
        if "dir_info" in origin and REPOSITORY in (folder, *folder.parents):
            yield record.parent, folder, origin["dir_info"].get("editable")


def make_editable(folder: Path) -> None:
    """A copy in site-packages would be tested in place of the agent's work."""
    # These hold the source of this commit, and other commits may share the set-up.
    for copy in [*folder.glob("build/lib"), *folder.glob("build/lib.*"), *folder.glob("build/bdist.*")]:
        shutil.rmtree(copy, ignore_errors=True)
    pip("install", "--force-reinstall", "--no-deps", "-e", folder)


def replace_releases(projects: Any) -> None:
    """A dependency may have brought a release of one of the repository's own projects, which could hold the answer."""
    local = {info for info, _, _ in local_installs()}
    for info in sorted(set(SITE.glob("*.dist-info")) - local):
        name = re.sub(r"[_.]+", "-", info.name.partition("-")[0]).lower()
        if name in projects and name != "pip":
            folder = REPOSITORY / projects[name]
            pip("uninstall", "--quiet", "--yes", name)
            try:
                make_editable(folder)
            except subprocess.CalledProcessError:
                (SITE / (name + ".pth")).write_text(str(folder / "src") + "\n" + str(folder) + "\n")


def drop_description(metadata: Path) -> None:
    """It is the README, and often the changelog, of whichever commit was set up first."""
    metadata.write_bytes(metadata.read_bytes().partition(b"\n\n")[0] + b"\n")


def relocate() -> None:
    """In a sandbox with no mounts of its own, each box has the repository at another path."""
    here = str(REPOSITORY)
    for file in [*SITE.glob("*.pth"), *SITE.glob("_*editable*.py")]:
        lines = file.read_text().replace("'" + here, THIS_COPY + " + '").split("\n")
        follow = "import sys; sys.path.append(" + THIS_COPY + " + {!r})"
        file.write_text("\n".join(follow.format(x[len(here) :]) if x.startswith(here) else x for x in lines))


def relocate_scripts() -> None:
    for script in Path(sys.prefix, "bin").iterdir():
        if script.is_file() and not script.is_symlink():
            start = re.match(rb"#!(/bin/sh\n'''exec' .*\n' '''|.*/bin/python[\d.]*)\n", script.read_bytes())
            if start:
                script.write_bytes(SHEBANG + script.read_bytes()[start.end() :])


def build_system(folder: Path) -> Any:
    parser = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli")
    file = folder / "pyproject.toml"
    settings = parser.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    return {**DEFAULT_BUILD, **settings.get("build-system", {})}


def keep_build_requirements(folder: Path) -> None:
    """Those that the project lists, and those that its build backend then asks for."""
    system = build_system(folder)
    pip("wheel", "--quiet", "--wheel-dir", WHEELS, *system["requires"])
    with tempfile.TemporaryDirectory() as scratch:
        pip("install", "--quiet", "--no-index", "--find-links", WHEELS, "--target", scratch, *system["requires"])
        answer, folders = Path(scratch, "answer.json"), [*system.get("backend-path", []), scratch]
        ask = [sys.executable, "-S", "-c", ASK_BACKEND, str(answer), system["build-backend"], *folders]
        subprocess.check_call(ask, cwd=str(folder), env={**os.environ, "PATH": scratch + "/bin:" + os.environ["PATH"]})
        more = json.loads(answer.read_text())
    if more:
        pip("wheel", "--quiet", "--wheel-dir", WHEELS, *more)


def rebuild(arguments: Any) -> None:
    """Stands in for `pip install`. With `--the-rest`, it builds whichever projects no earlier call has named."""
    named = {Path(argument.partition("[")[0]).resolve() for argument in arguments}
    projects = json.loads(PROJECTS.read_text()) if PROJECTS.exists() else []
    options = list(build_options(arguments))
    for number, name in enumerate(projects):
        folder, done = (REPOSITORY / name).resolve(), Path(__file__).with_name("built-" + str(number))
        if folder in named or ("--the-rest" in arguments and not done.exists()):
            pip("install", "--quiet", "--no-index", "--find-links", WHEELS, "--no-deps", *options, "-e", folder)
            done.touch()


def build_options(arguments: Any) -> Any:
    for previous, argument in zip(["", *arguments], arguments):  # noqa: B905 - `strict` is too new
        with_value = ("-C", "--config-setting", "--global-option")
        is_value = previous in ("-C", "--config-setting", "--config-settings", "--global-option")
        if is_value or argument.startswith((*with_value, "--no-build-isolation", "--no-use-pep517")):
            yield argument


def finish_set_up(arguments: Any) -> None:
    own_projects, *extension_projects = arguments
    replace_releases(json.loads(own_projects))
    if extension_projects:
        WHEELS.mkdir(exist_ok=True)
        installed = {folder for _, folder, _ in local_installs()}
        PROJECTS.write_text(json.dumps([name for name in extension_projects if REPOSITORY / name in installed]))
    for name in extension_projects:
        # The set-up has worked, so it may have brought what the build needs by itself.
        with suppress(subprocess.CalledProcessError, ImportError):
            keep_build_requirements(REPOSITORY / name)
    for _, source, editable in local_installs():
        if not editable:
            make_editable(source)
    for info, source, _ in local_installs():
        drop_description(info / "METADATA")
        for egg in [*source.glob("*.egg-info"), *source.glob("*/*.egg-info")]:
            drop_description(egg / "PKG-INFO")
            (egg / "SOURCES.txt").write_text("")
    if os.environ.get("RELOCATE"):
        relocate()
        if extension_projects:
            relocate_scripts()


if __name__ == "__main__":
    try:
        {"finish": finish_set_up, "rebuild": rebuild}[sys.argv[1]](sys.argv[2:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
