"""A bundle made ready for boxes: its public and private files, its reference and its Python."""

import base64
import hashlib
import os
import posixpath
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.config.base import Document
from harness_evaluator.config.files import read_json, read_text
from harness_evaluator.errors import InputError, SetupError, nearest
from harness_evaluator.sandbox import WORKSPACE, Box, BoxSpec, Command, Mount, Recipe, Sandbox
from harness_evaluator.sandbox.base import TOOLS, Progress, quiet
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.sandbox.cached import CachedFolder, are_intact, fill_once
from harness_evaluator.sandbox.install import INSTALL_SECONDS, require_images, run_step
from harness_evaluator.sandbox.tools import in_system
from harness_evaluator.tasks.bundle import Bundle, Entry
from harness_evaluator.tasks.encoding import as_json, members, stored_digest
from harness_evaluator.tasks.folders import MAX_ENTRIES, parents, within

EVALUATION_DATA = "evaluation/data"
_SECRET_FOLDERS = ("evaluation", "std_code")
_ANSWERS = "reference_outputs"
_ARTIFACTS = ("__pycache__", ".git", ".DS_Store")
MAX_REFERENCE_BYTES = 64 * 2**20
_PIECE_BYTES = 45_000
"""Linux takes 128 KB in one argument, and harnesses quote a command again."""
POSIX = ("envs/runtime/.venv/bin/python", "envs/runtime/.venv-posix/bin/python")
WINDOWS = ("envs/runtime/.venv/Scripts/python.exe",)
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


@dataclass(slots=True)
class Contents:
    files: dict[str, Path] = field(default_factory=dict)
    """By their paths in the bundle."""
    environments: dict[str, Path] = field(default_factory=dict)
    """Virtual environments, which are never opened up."""

    @property
    def key(self) -> str:
        hashes = [(name, _hash(file)) for name, file in sorted(self.files.items())]
        return stored_digest(hashes, sorted(self.environments))


def public_contents(bundle: Bundle, runtime: str | None = None) -> Contents:
    """`runtime` is the folder of the task's Python, which is public whether or not the manifest lists it."""
    manifest, points = bundle.manifest, bundle.manifest.entrypoints
    always = (bundle.readme, points.cases, points.output_schema, points.environment)
    entries = (*manifest.public_bundle, *always, *filter(None, [runtime]))
    # A judge may ask for public files too. Only what it alone is given is kept from the agent.
    shared = {".", *entries, *parents(entries)}
    secrets = {*_SECRET_FOLDERS, points.judge, points.metrics, points.reference}
    secrets |= set(manifest.private_judge_bundle) - shared
    secrets |= {_real_name(bundle, secret) for secret in secrets}
    secrets = {secret.lower() for secret in secrets}

    def is_secret(name: str) -> bool:
        return within(name.lower(), secrets) or _ANSWERS in name.lower().split("/")

    return _gather(bundle, entries, lambda name: is_secret(name) or is_secret(_real_name(bundle, name)), runtime)


def private_contents(bundle: Bundle) -> Contents:
    points = bundle.manifest.entrypoints

    def is_needless(name: str) -> bool:
        return not within(name, [EVALUATION_DATA]) and bool({"envs", _ANSWERS} & set(name.split("/")))

    return _gather(bundle, (*bundle.manifest.private_judge_bundle, points.judge, points.metrics), is_needless)


def copy_files(files: Mapping[str, Path], target: Path, *, read_only: bool = False) -> None:
    for name, source in files.items():
        (copy := target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
        copy.chmod((0o444 if read_only else 0o644) | source.stat().st_mode & 0o111)


def _gather(
    bundle: Bundle, entries: Iterable[str], left_out: Callable[[str], bool], runtime: str | None = None
) -> Contents:
    """Links inside the bundle are followed. Entries that are missing are skipped."""
    found = Contents()
    waiting: list[tuple[str, tuple[Path, ...]]] = [(entry, ()) for entry in entries]
    while waiting:
        name, above = waiting.pop()
        path = bundle.folder / name
        if path.name in _ARTIFACTS or path.suffix == ".pyc" or not path.exists() or left_out(name):
            continue
        real = path.resolve()
        if name == runtime or (path / "pyvenv.cfg").is_file() or (path / "conda-meta").is_dir():
            if bundle.folder.is_relative_to(real):
                raise InputError(
                    f"{path}: this environment holds the bundle, and would show its answers. Make another."
                )
            found.environments[name] = real
        elif runtime and within(name, [runtime]):
            continue
        elif not real.is_relative_to(bundle.folder):
            raise InputError(f"{path}: this link leads out of the bundle. Put a copy of {real} in its place.")
        elif real.is_file():
            found.files[name] = real
        elif real.is_dir() and real not in above:
            waiting += [(f"{name}/{child.name}".removeprefix("./"), (*above, real)) for child in real.iterdir()]
        if len(found.files) + len(waiting) > MAX_ENTRIES:
            raise InputError(f"{bundle.folder}: it has over {MAX_ENTRIES:,} files. Pack its data into fewer.")
    return found


def _real_name(bundle: Bundle, name: str) -> str:
    """Where in the bundle a link leads."""
    path = bundle.folder / name
    real = path.resolve() if path.exists() else path
    return real.relative_to(bundle.folder).as_posix() if real.is_relative_to(bundle.folder) else name


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _write(path: str, content: bytes) -> Iterator[str]:
    folder, target = f"mkdir -p {shlex.quote(posixpath.dirname(path))}", shlex.quote(path)
    if content.isascii() and b"\0" not in content and len(content) < _PIECE_BYTES // 4:
        yield f"{folder} && printf %s {shlex.quote(content.decode())} > {target}"
        return
    for start in range(0, len(content), _PIECE_BYTES):
        piece = base64.b64encode(content[start : start + _PIECE_BYTES]).decode()
        yield f"{folder} && echo {piece} | base64 -d {'>>' if start else '>'} {target}"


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


@dataclass(frozen=True, slots=True)
class BundleEnvironment:
    """Holds nothing private in anything that it mounts."""

    task: TaskSpec
    bundle: Bundle
    image: str | None
    runtime: Runtime
    contents: Contents
    laid_out: CachedFolder
    mounts: tuple[Mount, ...]
    cwd: str = RUN_FOLDER

    @property
    def public(self) -> Path:
        """The public files, in the cache. Each virtual environment is an empty folder there."""
        return self.laid_out.path / "public"

    @property
    def python(self) -> str:
        return f"{PUBLIC}/{self.runtime.python}"

    @property
    def programs(self) -> tuple[str, ...]:
        return (posixpath.dirname(self.python),)

    async def is_intact(self, sandbox: Sandbox) -> bool:
        return await are_intact(sandbox, self.mounts, self.laid_out)

    def env(self, box: Box) -> dict[str, str]:
        return {"VIRTUAL_ENV": box.path(f"{PUBLIC}/{self.runtime.folder}")}

    def command(self, box: Box, arguments: Sequence[str], cwd: str, timeout: float) -> Command:
        """The task's Python, with those arguments."""
        return Command([box.path(self.python), *arguments], cwd, self.env(box), self.programs, timeout=timeout)

    def reference_commands(self) -> list[str]:
        """Run in the run folder, they fill `outputs/`. Empty if there is no reference."""
        bundle, python = self.bundle, f"public/{self.runtime.python}"
        if not (reference := bundle.reference):
            return []
        # A reference script comes with the rest of its folder, unless that is the whole bundle.
        folder = reference if reference.is_dir() or reference.parent == bundle.folder else reference.parent
        files = _gather(bundle, [folder.relative_to(bundle.folder).as_posix()], lambda _: False).files
        if sum(file.stat().st_size for file in files.values()) > MAX_REFERENCE_BYTES:
            raise SetupError(f"{reference}: the reference is over {MAX_REFERENCE_BYTES >> 20} MB. Leave its data out.")
        entry = reference.relative_to(bundle.folder).as_posix()
        commands: list[str] = []
        top, place = (entry, "outputs") if reference.is_dir() else (posixpath.dirname(entry), "workspace")
        for name, file in sorted(files.items()):
            commands += _write(f"{place}/{posixpath.relpath(name, top or '.')}", file.read_bytes())
        return commands if reference.is_dir() else [*commands, shlex.join([python, f"workspace/{reference.name}"])]


async def prepare_bundle(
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
    environment = BundleEnvironment(task, bundle, image, runtime, contents, laid_out, tuple(mounts))
    await _probe(sandbox, environment)
    return environment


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


async def _probe(sandbox: Sandbox, environment: BundleEnvironment) -> None:
    async with sandbox.open(BoxSpec(environment.image, environment.mounts)) as box:
        done = await box.run(environment.command(box, ["-c", "print(6 * 7)"], RUN_FOLDER, timeout=120))
    if "42" not in done.stdout:
        raise SetupError(
            f"task {environment.bundle.manifest.task_id}: the runtime {environment.runtime.python} does not start in "
            f"{sandbox.name}. Make it again for this system, or remove it and name a `requirements` file in "
            f"{environment.bundle.manifest.entrypoints.environment}.\n{done.stderr[-1000:]}".strip()
        )
