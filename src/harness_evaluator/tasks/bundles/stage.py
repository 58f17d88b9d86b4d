"""A bundle made ready for boxes: its public files and its runtime, as mounts."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.sandbox import WORKSPACE, Box, BoxSpec, Command, Mount, Recipe, Sandbox
from harness_evaluator.sandbox.base import TOOLS, Progress, quiet
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.sandbox.steps import INSTALL_SECONDS, require_images, run_step
from harness_evaluator.tasks.bundles.contents import Contents, copy_files, private_contents, public_contents
from harness_evaluator.tasks.bundles.manifest import Bundle
from harness_evaluator.tasks.bundles.runtime import Runtime, find_runtime, identify, installation
from harness_evaluator.tasks.cached import CachedFolder, are_intact, fill_once
from harness_evaluator.tasks.encoding import as_json, members

RUN_FOLDER = f"{WORKSPACE}/run"
PUBLIC = f"{RUN_FOLDER}/public"
OUTPUTS = f"{RUN_FOLDER}/outputs"
WRITABLE = ("workspace/plans", "workspace/experiments", "outputs", "logs/agent")

_ENTRYPOINTS = ("judge", "metrics", "cases", "output_schema", "environment", "reference")
_SOURCE = f"{TOOLS}/source"
_BUILD = """
python=$(command -v python3) || { echo "The image has no python3 to build on. Name one that has." >&2; exit 1; }
uv venv --quiet --allow-existing --no-project --no-config --python "$python" "$1"
uv pip install --quiet --no-config --compile-bytecode --python "$1/bin/python" --requirements -
"""


@dataclass(frozen=True, slots=True)
class BundleEnvironment:
    """Holds nothing private in anything that it mounts."""

    bundle: Bundle
    image: str | None
    runtime: Runtime
    contents: Contents
    laid_out: CachedFolder
    mounts: tuple[Mount, ...]

    @property
    def public(self) -> Path:
        """The public files, in the cache. Each virtual environment is an empty folder there."""
        return self.laid_out.path / "public"

    @property
    def python(self) -> str:
        return f"{PUBLIC}/{self.runtime.python}"

    @property
    def path(self) -> tuple[str, ...]:
        return (posixpath.dirname(self.python),)

    async def is_intact(self, sandbox: Sandbox) -> bool:
        return await are_intact(sandbox, self.mounts, self.laid_out)

    def env(self, box: Box) -> dict[str, str]:
        return {"VIRTUAL_ENV": box.path(f"{PUBLIC}/{self.runtime.folder}")}

    def command(self, box: Box, arguments: Sequence[str], cwd: str, timeout: float) -> Command:
        """The task's Python, with those arguments."""
        return Command([box.path(self.python), *arguments], cwd, self.env(box), self.path, timeout=timeout)


async def prepare_stage(
    sandbox: Sandbox, task: TaskSpec, image: str | None = None, on_progress: Progress = quiet
) -> BundleEnvironment:
    """Resolves the runtime, and sees it start. Raises `SetupError`."""
    image = task.docker_image or image
    if image:
        require_images(sandbox, task.id)
    try:
        bundle = Bundle.of(task)
        runtime = find_runtime(bundle)
        contents = await in_thread(public_contents, bundle, runtime.folder)
        if runtime.requirements is not None:
            contents.environments.pop(runtime.folder, None)  # one whose interpreter has gone
        elif runtime.folder not in contents.environments:
            raise InputError(f"the runtime {runtime.python} is in a private folder. Move it under envs/.")
        if (judge := bundle.manifest.entrypoints.judge) not in (await in_thread(private_contents, bundle)).files:
            raise InputError(f"entrypoints.judge: there is no file {bundle.folder / judge}. Check the path.")
    except InputError as error:
        raise SetupError(f"task {task.id}: {error}") from None
    laid_out = await in_thread(_lay_out, contents, runtime)
    folders = {f"{PUBLIC}/{name}": folder for name, folder in contents.environments.items()}
    if own := contents.environments.get(runtime.folder):
        python = own / posixpath.relpath(runtime.python, runtime.folder)
        folders |= installation(python, own, in_image=sandbox.runs_images)
    mounts = [Mount(laid_out.path / "run", RUN_FOLDER, copy=True)]
    mounts += await _share(sandbox, image, {PUBLIC: laid_out.path / "public", **folders})
    if runtime.requirements is not None:
        mounts.append(await _build(sandbox, image, task.id, runtime, on_progress))
    stage = BundleEnvironment(bundle, image, runtime, contents, laid_out, tuple(mounts))
    await _probe(sandbox, stage)
    return stage


def bundle_facts(task: TaskSpec) -> dict[str, object]:
    """The facts that a result of a bundle rests on, beside those of every task."""
    bundle = Bundle.of(task)
    try:
        runtime = find_runtime(bundle)
        public, private = public_contents(bundle, runtime.folder), private_contents(bundle)
    except InputError:  # its cells will say so
        return {}
    public.environments.clear()
    points = members(bundle.manifest.entrypoints, *_ENTRYPOINTS)
    rules = as_json({"entrypoints": points} | members(bundle.manifest, "max_rounds", "feedback_level", "feedback_text"))
    return {"public files": public.key, "judge": private.key, "runtime": identify(bundle, runtime), "rules": rules}


def _lay_out(contents: Contents, runtime: Runtime) -> CachedFolder:
    def fill(draft: Path) -> None:
        copy_files(contents.files, draft / "public")
        environments = (f"public/{name}" for name in (runtime.folder, *contents.environments))
        for name in (*environments, *(f"run/{name}" for name in WRITABLE)):
            (draft / name).mkdir(parents=True, exist_ok=True)

    return fill_once(cache_dir() / "bundles" / digest(contents.key, runtime.folder, WRITABLE, "listed"), fill)


async def _share(sandbox: Sandbox, image: str | None, folders: Mapping[str, Path]) -> list[Mount]:
    if sandbox.runs_images:
        return [await _as_volume(sandbox, image, folder, at) for at, folder in folders.items()]
    # `local` has no read-only mounts, so there a copy is what keeps one cell's writes from the next.
    return [Mount(folder, at, copy=at == PUBLIC and sandbox.name == "local") for at, folder in folders.items()]


async def _as_volume(sandbox: Sandbox, image: str | None, folder: Path, at: str) -> Mount:
    """An engine shares no path with the host. It is sent the folder once, and not for each box."""

    async def fill(box: Box) -> None:
        command = Command(["cp", "-RP", f"{_SOURCE}/.", "/copy"], timeout=INSTALL_SECONDS)
        await run_step(box, f"copying {folder}", command)

    key = f"folder {await in_thread(_stamp, folder)}"
    spec = BoxSpec(image, (Mount(folder, _SOURCE),))
    return Mount((await sandbox.build(Recipe(key, ("/copy",), fill, spec, in_runner=True)))[0], at)


def _stamp(folder: Path) -> str:
    files = sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return digest(folder, [(str(file), (facts := file.lstat()).st_size, facts.st_mtime_ns) for file in files])


async def _build(sandbox: Sandbox, image: str | None, task_id: str, runtime: Runtime, on_progress: Progress) -> Mount:
    at, requirements = f"{PUBLIC}/{runtime.folder}", (runtime.requirements or "").encode()

    async def fill(box: Box) -> None:
        on_progress(f"Building the runtime of {task_id}")
        command = Command(["sh", "-ec", _BUILD, "sh", box.path(at)], stdin=requirements, timeout=INSTALL_SECONDS)
        await run_step(box, f"task {task_id}: installing its requirements", command)

    recipe = Recipe(f"runtime {digest(_BUILD, requirements)}", (at,), fill, BoxSpec(image))
    return Mount((await sandbox.build(recipe))[0], at)


async def _probe(sandbox: Sandbox, stage: BundleEnvironment) -> None:
    async with sandbox.open(BoxSpec(stage.image, stage.mounts)) as box:
        done = await box.run(stage.command(box, ["-c", "print(6 * 7)"], RUN_FOLDER, timeout=120))
    if "42" not in done.stdout:
        raise SetupError(
            f"task {stage.bundle.manifest.task_id}: the runtime {stage.runtime.python} does not start in "
            f"{sandbox.name}. Make it again for this system, or remove it and name a `requirements` file in "
            f"{stage.bundle.manifest.entrypoints.environment}.\n{done.stderr[-1000:]}".strip()
        )
