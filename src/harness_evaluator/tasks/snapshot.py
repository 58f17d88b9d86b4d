"""Where every cell of a task starts: its repository as one commit, and what its set-up installed.

The set-up runs once, in a box with a network.
"""

import json
import os
import shlex
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from string import Template

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Network, SandboxKind, TaskSpec
from harness_evaluator.errors import SetupError, nearest
from harness_evaluator.sandbox import HOME, WORKSPACE, Box, BoxSpec, Command, File, Mount, Recipe, Sandbox, Volume
from harness_evaluator.sandbox.base import TOOLS, Progress, quiet
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sandbox.cached import DamagedError, are_intact
from harness_evaluator.sandbox.install import DOWNLOADS, require_images, run_step
from harness_evaluator.sandbox.registries import RegistrySettings
from harness_evaluator.sandbox.toolchains import HostToolchain, remedy_for, share
from harness_evaluator.tasks import build_tools, repositories
from harness_evaluator.tasks.build_tools import BUILD_TOOLS, BuildTool
from harness_evaluator.tasks.builds import extension_projects
from harness_evaluator.tasks.dates import install_at, install_days
from harness_evaluator.tasks.folders import list_files, parents, read_file
from harness_evaluator.tasks.installs import inputs
from harness_evaluator.tasks.manifests import python_projects
from harness_evaluator.tasks.package_managers import PACKAGE_MANAGERS, Release, supply
from harness_evaluator.tasks.pythons import other_python
from harness_evaluator.tasks.scripts import Script, names_program, scripts_of_tests
from harness_evaluator.tasks.trees import Tree, cached_tree, make_tree, write_files

REPOSITORY = f"{WORKSPACE}/repo"
ENVIRONMENT = f"{TOOLS}/env"
PIP_OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "$ENV/build-requirements"}
_PYTHON_PROGRAMS = r"python[\d.]*|pip3?|py\.?test|unittest|uv|(poetry|pdm)(?!\.)"
_SOURCE = f"{TOOLS}/source"
_REMOVED = f"{ENVIRONMENT}/removed.json"
_OWN_STEP_SECONDS = 900
# In a task's own image, the environment uses the image's packages and pip. An image with no Python gets none.
_MAKE_VENV = """
if [ -z "$1" ] && command -v uv >/dev/null; then
    exec uv venv -q --seed --allow-existing --no-project --no-config --python "$(command -v "$2")" "$VIRTUAL_ENV"
fi
python=$(command -v python3 || command -v python) || exit 0
"$python" -m venv --system-site-packages --without-pip "$VIRTUAL_ENV"
for pip in pip pip3; do
    printf '#!/bin/sh\\nexec python -m pip "$@"\\n' > "$VIRTUAL_ENV/bin/$pip"
    chmod +x "$VIRTUAL_ENV/bin/$pip"
done
"""
# Lets grading's probes be found even by a command that sets PYTHONPATH for itself.
_FIND_PROBES = """
for site in "$VIRTUAL_ENV"/lib/python*/site-packages; do
    [ ! -d "$site" ] || echo 'import os, sys; sys.path[:0] = filter(None, [os.getenv("HARNESS_EVALUATOR_PROBES")])' \\
        > "$site/probes.pth"
done
"""
_ADD_PYTEST = """
python -c 'import pytest' 2>/dev/null && exit
if command -v uv >/dev/null; then uv pip install --quiet --no-config 'pytest>=7,<10'; else pip install pytest; fi
"""
_TAKE_OLDER_PIP = "uv pip install --quiet --no-config --no-deps --reinstall pip setuptools wheel"
_RUN_SCRIPT = 'downloads=$4; eval "$3"; cd "./$2"; exec "$(command -v bash || echo sh)" -ec "$1"'
_FOLLOW_REPOSITORY = """
export RELOCATE="$1"; shift
[ ! -x "$VIRTUAL_ENV/bin/python" ] || exec "$VIRTUAL_ENV/bin/python" -I - finish "$@"
"""
EDITABLE = Path(__file__).with_name("editable.py")


def mentions(task: TaskSpec, tree: Tree, programs: str) -> bool:
    """Whether the task's commands, or the scripts that they lead to, use one of these programs."""
    commands = f"{task.setup_script or ''}\n{task.test_command or ''}"
    named_runner = task.test_runner or ""
    scripts = scripts_of_tests(tree, f"{commands}\n{named_runner}", task.workdir, task.test_patch or "")
    return names_program(scripts, programs)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Nothing that it mounts holds the hidden tests or the reference."""

    task: TaskSpec
    image: str | None
    tree: Tree
    sandbox: str
    tools: tuple[Mount, ...] = ()
    programs: tuple[str, ...] = ()
    """Folders for PATH."""
    python: bool = False
    """It has a virtual environment."""
    interpreter: str = "python3"
    """The program from which that is made."""
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Those of its build tools and package managers."""
    before_set_up: Tree | None = None
    network: Network = Network.PACKAGES
    """The run's setting. It decides which packages are installed for the tests."""

    @property
    def source(self) -> Tree:
        """The repository without what the set-up made."""
        return self.before_set_up or self.tree

    @property
    def key(self) -> str:
        settings = (sorted(self.task.env.items()), self.network.value)
        return digest(self.sandbox, self.image, self.tree.key, self.tools, self.programs, settings)

    @property
    def cwd(self) -> str:
        return self.task.repo_dir or REPOSITORY

    @property
    def workdir(self) -> str:
        """Where the set-up and the tests run in a box."""
        return f"{self.cwd}/{self.task.workdir}" if self.task.workdir else self.cwd

    @property
    def test_scripts(self) -> tuple[Script, ...]:
        return scripts_of_tests(self.tree, self.task.test_command or "", self.task.workdir, self.task.test_patch or "")

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return (Mount(self.tree.folder, self.cwd, copy=True), *self.tools)

    async def is_intact(self, sandbox: Sandbox) -> bool:
        """Whether the cache still holds all of it. A damaged snapshot is never repaired, so prepare another."""
        return await are_intact(sandbox, self.tools, self.tree.cached)

    async def require_intact(self, sandbox: Sandbox) -> None:
        if not await self.is_intact(sandbox):
            raise DamagedError(self.task.id)

    def env(self, box: Box) -> dict[str, str]:
        ours = {"HARNESS_EVALUATOR_REPO": box.path(self.cwd), "HARNESS_EVALUATOR_ENV": box.path(ENVIRONMENT)}
        ours |= {"VIRTUAL_ENV": box.path(ENVIRONMENT)} if self.python else {}
        places = {"HOME": box.path(HOME), "ENV": box.path(ENVIRONMENT)}
        ours |= {name: Template(value).safe_substitute(places) for name, value in self.variables.items()}
        options = [name for name in ours.keys() & self.task.env if name.endswith("_OPTS")]
        return ours | self.task.env | {name: f"{ours[name]} {self.task.env[name]}" for name in options}

    def command(self, box: Box, argv: Sequence[str], timeout: float | None = None) -> Command:
        """A command in the repository, with the task's dependencies at hand."""
        return Command(argv, self.cwd, self.env(box), self.programs, timeout=timeout)

    def test_command(self, box: Box) -> Command:
        argv = shlex.split(self.task.test_command or "")
        return replace(self.command(box, argv, self.task.timeout_seconds), cwd=self.workdir)


async def prepare_snapshot(
    sandbox: Sandbox, task: TaskSpec, image: str | None = None, on_progress: Progress = quiet
) -> Snapshot:
    """The task's snapshot, built now unless it is cached. The task's own image wins over `image`."""
    if task.docker_image:
        require_images(sandbox, task.id)
    tree = await repositories.export(sandbox, task, on_progress)
    if task.workdir and task.workdir not in tree.folders:
        remedy = nearest(task.workdir, sorted(folder for folder in tree.folders if folder.count("/") < 2)[:20])
        raise SetupError(f"task {task.id}: workdir: the repository has no folder {task.workdir}. {remedy}")
    snapshot = Snapshot(task, task.docker_image or image, tree, sandbox.name, programs=task.path)
    python = mentions(task, tree, _PYTHON_PROGRAMS)
    used = _build_tools_of(task, tree, on_host=not sandbox.runs_images)
    if not sandbox.runs_images:
        found = await build_tools.find_toolchains(used, tree, task.workdir)
        if python and task.setup_script and (other := await in_thread(other_python, tree, task.workdir or "")):
            found, snapshot = [*found, other], replace(snapshot, interpreter=other.layout.program)
        snapshot = await _with_toolchains(sandbox, snapshot, found, on_progress)
    for release in _package_managers_of(task, tree):
        mount, folder = await supply(sandbox, release, snapshot.image, on_progress)
        tools, programs = (*snapshot.tools, mount), (*snapshot.programs, folder)
        snapshot = replace(snapshot, tools=tools, programs=programs, variables={**snapshot.variables, **release.env})
    if not (task.setup_script or (python and not task.docker_image)):
        return snapshot
    snapshot = replace(snapshot, programs=(f"{ENVIRONMENT}/bin", *snapshot.programs), python=python)
    return await _set_up(sandbox, snapshot, used if task.setup_script else [], on_progress)


def _build_tools_of(task: TaskSpec, tree: Tree, *, on_host: bool) -> list[BuildTool]:
    """A manifest is enough on the host, since another tool may call the toolchain, as pip does for Rust."""
    names = {path.rpartition("/")[2] for path in tree.tracked} if on_host else set()
    return [e for e in BUILD_TOOLS if not names.isdisjoint(e.manifests) or mentions(task, tree, e.programs)]


def _package_managers_of(task: TaskSpec, tree: Tree) -> list[Release]:
    """An image that needs no set-up has those that it was made with, but any task may count on Bun."""
    named = [find(tree, task.workdir) for words, find in PACKAGE_MANAGERS.items() if mentions(task, tree, words)]
    return [release for release in named if task.setup_script or not task.docker_image or release.package == "bun"]


async def _with_toolchains(
    sandbox: Sandbox, bare: Snapshot, found: list[HostToolchain], on_progress: Progress
) -> Snapshot:
    if not found:
        return bare
    mounts, folder = await share(found)
    variables = build_tools.toolchain_env(found)
    go = next((toolchain for toolchain in found if toolchain.layout in build_tools.GO.toolchains), None)
    if go and mentions(bare.task, bare.tree, build_tools.GO.programs):
        mounts += (await build_tools.compiled_go_library(sandbox, go, mounts, [folder], on_progress),)
        variables["GOCACHE"] = build_tools.GO.env["GOCACHE"]
    return replace(bare, tools=(*bare.tools, *mounts), programs=(*bare.programs, folder), variables=variables)


async def _set_up(sandbox: Sandbox, bare: Snapshot, used: list[BuildTool], on_progress: Progress) -> Snapshot:
    """`bare` is the task's snapshot before set-up."""
    task, source = bare.task, bare.tree
    script = task.setup_script or ""
    pytest = not task.docker_image and mentions(task, source, r"py\.?test")
    editable, extensions = EDITABLE.read_bytes(), extension_projects(source, script, task.workdir)
    homes = [tool.home for tool in used if tool.home]
    settings = [tool.settings() for tool in used]
    own_projects = json.dumps(python_projects(source) if bare.python else {}, sort_keys=True)
    days = await in_thread(install_days, task, source, bare.python)

    async def fill(box: Box) -> None:
        on_progress(f"Setting up {task.id}")
        if script:
            await _step(box, bare, "copying the repository", 'cp -RPp "$1/." .', box.path(_SOURCE))
        if bare.python:
            await _step(
                box, bare, "making a virtual environment", _MAKE_VENV, task.docker_image or "", bare.interpreter
            )
            await _step(box, bare, "making a virtual environment", _FIND_PROBES)
        if script:
            await install_at(days.script, box, partial(_run_script, box, bare, used, settings), on_progress)
        if pytest:
            await install_at(days.pytest, box, partial(_install, box, bare, "pytest", _ADD_PYTEST), on_progress)
        if bare.python:
            moved = "yes" if box.path(bare.cwd) != bare.cwd else ""
            arguments = (moved, own_projects, *extensions)
            await _step(box, bare, "linking the project", _FOLLOW_REPOSITORY, *arguments, stdin=editable)
        if days.pip:
            await install_at(days.pip, box, partial(_install, box, bare, "pip", _TAKE_OLDER_PIP), on_progress)
        if script:
            await _keep_what_changed(box, bare)
            await in_thread(_require_intact_tree, bare)

    depends_on = script and await in_thread(inputs, script, source, task.workdir)
    ours = (_MAKE_VENV, _FIND_PROBES, _ADD_PYTEST, editable, extensions, [e.after for e in used])
    steps = (ours, script, task.workdir, bare.python, pytest, bool(task.docker_image), own_projects, days)
    toolchains = [mount.source for mount in bare.tools if isinstance(mount.source, Path)]
    lasting = [found.lasting for found in settings]
    key = f"task {digest(steps, depends_on, sorted(task.env.items()), bare.programs, toolchains, lasting)}"
    mounts = (*bare.tools, Mount(source.folder, _SOURCE)) if script else bare.tools
    recipe = Recipe(key, (ENVIRONMENT, bare.cwd, *homes), fill, BoxSpec(bare.image, mounts))
    installed, left, *filled = await sandbox.build(recipe)
    mount = Mount(installed, ENVIRONMENT)
    tree = await _tree_after_set_up(sandbox, bare, mount, left) if script else source
    copies = [Mount(volume, home, copy=True) for volume, home in zip(filled, homes, strict=True)]
    offline = {name: value for e in used for name, value in {**e.env, **e.offline_env}.items()}
    if extensions:  # so that the agent can compile them as a developer does, with `pip install -e .`
        mount, offline = replace(mount, copy=True), offline | PIP_OFFLINE
    tools = (*(tool for tool in bare.tools if tool.at not in homes), mount, *copies)
    return replace(bare, tree=tree, tools=tools, variables={**bare.variables, **offline}, before_set_up=source)


async def _install(box: Box, bare: Snapshot, name: str, script: str, cutoff: Mapping[str, str]) -> None:
    await _step(box, replace(bare, variables={**bare.variables, **cutoff}), f"installing {name}", script)


async def _run_script(
    box: Box, bare: Snapshot, used: list[BuildTool], settings: list[RegistrySettings], cutoff: Mapping[str, str]
) -> None:
    task = bare.task
    for tool in used if bare.image else ():
        await _step(box, bare, "copying the image's packages", f"({tool.before or ':'}) 2>/dev/null || :")
    variables = {name: value for e in used for name, value in {**e.env, **e.set_up_env}.items()}
    fetching = replace(
        bare, variables={**bare.variables, **variables, **cutoff, **await build_tools.lend_settings(box, settings)}
    )
    before = "\n".join(release.before for release in _package_managers_of(task, bare.tree))
    arguments = (task.setup_script or "", task.workdir or "", before, box.path(DOWNLOADS))
    await _step(box, fetching, "setup_script", _RUN_SCRIPT, *arguments, seconds=task.timeout_seconds)
    await build_tools.take_back_settings(box, settings)
    for home, script in ((e.home, e.after) for e in used if e.home):
        await _step(box, fetching, "keeping what was fetched", f'cd "$1"\n{script}', box.path(home))


def _require_intact_tree(bare: Snapshot) -> None:
    """For after its files were read. What was made from damaged ones would be cached, and pass for intact."""
    if not bare.tree.cached.is_intact():
        raise DamagedError(bare.task.id)


async def _step(
    box: Box,
    bare: Snapshot,
    name: str,
    script: str,
    *arguments: str,
    stdin: bytes = b"",
    seconds: int = _OWN_STEP_SECONDS,
) -> None:
    command = bare.command(box, ["sh", "-ec", script, "sh", *arguments], timeout=seconds)
    env = {**command.env, "UV_COMPILE_BYTECODE": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    env["UV_PROJECT_ENVIRONMENT"] = box.path(ENVIRONMENT)
    advise = partial(remedy_for, in_container=bare.sandbox in (SandboxKind.DOCKER, SandboxKind.PODMAN))
    await run_step(box, f"task {bare.task.id}: {name}", replace(command, env=env, stdin=stdin), advise)


async def _keep_what_changed(box: Box, bare: Snapshot) -> None:
    """Delete the files that set-up left as they were. They belong to this commit, and others may share the volume."""

    def compare(folder: Path) -> tuple[list[str], list[str]]:
        before, after = list_files(bare.tree.folder, artifacts=True), list_files(folder, artifacts=True)
        same = [path for path in before.keys() & after if read_file(folder, path) == read_file(bare.tree.folder, path)]
        untouched_folders = parents(same) - parents(after.keys() - same)
        return [*same, *untouched_folders], sorted(before.keys() - after)

    async with box.download(bare.cwd) as folder:
        same, removed = await in_thread(compare, folder)
    gone: dict[str, File | None] = dict.fromkeys(f"{bare.cwd}/{path}" for path in [".git", *same])
    await box.write(gone | {_REMOVED: File(json.dumps(removed).encode())})


async def _tree_after_set_up(sandbox: Sandbox, bare: Snapshot, installed: Mount, left: Volume) -> Tree:
    source, key = bare.tree, (bare.tree.key, sandbox.name, left.name)
    if tree := await in_thread(cached_tree, key):
        return tree
    spec = BoxSpec(bare.image, (installed, Mount(left, _SOURCE)))
    async with sandbox.open(spec) as box, box.download(_SOURCE) as products:
        removed = set(json.loads(await box.read(_REMOVED, 2**26) or b"[]"))
        made = {
            path
            for path in await in_thread(partial(list_files, products, artifacts=True))
            if "__pycache__/" not in path
        }

        def fill(folder: Path) -> Collection[str]:
            kept = list_files(source.folder, artifacts=True).keys() - removed - made
            write_files(folder, ((path, read_file(source.folder, path)) for path in kept))
            write_files(folder, ((path, read_file(products, path)) for path in _link_shared(products, folder, made)))
            for empty in () if source.tracked else ("src", "tests"):
                (folder / empty).mkdir(exist_ok=True)
            _require_intact_tree(bare)
            return source.tracked

        return await in_thread(make_tree, key, fill, made)


def _link_shared(source: Path, target: Path, paths: Collection[str]) -> set[str]:
    """Link the files that the cache shares already, and return the others. A node_modules is slow to copy."""
    for folder in sorted(parents(paths)):
        (target / folder).mkdir(exist_ok=True)
    others = set(paths)
    for path in paths:
        facts = os.lstat(f"{source}/{path}")
        if stat.S_ISREG(facts.st_mode) and facts.st_nlink > 1:
            os.link(f"{source}/{path}", f"{target}/{path}")
            others.remove(path)
    return others
