"""A bundle's files: which the agent may see, which its judge gets, and its reference as shell commands."""

import base64
import hashlib
import posixpath
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.tasks.bundle import Bundle
from harness_evaluator.tasks.encoding import stored_digest
from harness_evaluator.tasks.folders import MAX_ENTRIES, parents, within

EVALUATION_DATA = "evaluation/data"
_SECRET_FOLDERS = ("evaluation", "std_code")
_ANSWERS = "reference_outputs"
_ARTIFACTS = ("__pycache__", ".git", ".DS_Store")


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


def reference_contents(bundle: Bundle) -> Contents:
    """A reference script comes with the rest of its folder, unless that is the whole bundle."""
    if not (reference := bundle.reference):
        return Contents()
    top = reference if reference.is_dir() or reference.parent == bundle.folder else reference.parent
    return _gather(bundle, [top.relative_to(bundle.folder).as_posix()], lambda _: False)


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


MAX_REFERENCE_BYTES = 64 * 2**20
_PIECE_BYTES = 45_000
"""Linux takes 128 KB in one argument, and harnesses quote a command again."""


def reference_commands(bundle: Bundle, python: str) -> list[str]:
    """Run in the run folder, they fill `outputs/`. Empty if there is no reference."""
    if not (reference := bundle.reference):
        return []
    files = reference_contents(bundle).files
    if sum(file.stat().st_size for file in files.values()) > MAX_REFERENCE_BYTES:
        raise SetupError(f"{reference}: the reference is over {MAX_REFERENCE_BYTES >> 20} MB. Leave its data out.")
    entry = reference.relative_to(bundle.folder).as_posix()
    commands: list[str] = []
    top, place = (entry, "outputs") if reference.is_dir() else (posixpath.dirname(entry), "workspace")
    for name, file in sorted(files.items()):
        commands += _write(f"{place}/{posixpath.relpath(name, top or '.')}", file.read_bytes())
    return commands if reference.is_dir() else [*commands, shlex.join([python, f"workspace/{reference.name}"])]


def _write(path: str, content: bytes) -> Iterator[str]:
    folder, target = f"mkdir -p {shlex.quote(posixpath.dirname(path))}", shlex.quote(path)
    if content.isascii() and b"\0" not in content and len(content) < _PIECE_BYTES // 4:
        yield f"{folder} && printf %s {shlex.quote(content.decode())} > {target}"
        return
    for start in range(0, len(content), _PIECE_BYTES):
        piece = base64.b64encode(content[start : start + _PIECE_BYTES]).decode()
        yield f"{folder} && echo {piece} | base64 -d {'>>' if start else '>'} {target}"
