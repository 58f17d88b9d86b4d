"""What the cache holds, on the host and in container engines, and how its space is freed.

The cache folder may hold other files. So only names of the exact shapes that we make are counted or removed.
"""

import fcntl
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from harness_evaluator.errors import InputError, SandboxError
from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.base import HARNESS_LABEL
from harness_evaluator.sandbox.cache import ANY_BOX, RUNS_LOCK, cache_dir
from harness_evaluator.sandbox.cached import all_shared_files, remove_unless_mounted, remove_unshared
from harness_evaluator.sandbox.containers.engine import Engine
from harness_evaluator.sandbox.containers.sandbox import CACHE
from harness_evaluator.sandbox.space import walk


class CacheKind(StrEnum):
    HARNESSES = "harnesses"
    SNAPSHOTS = "snapshots"
    ENVIRONMENTS = "environments"
    CLONES = "clones"
    DOWNLOADS = "downloads"
    OTHER = "other"
    """Lists of expected tests, locks, and whatever killed runs and earlier releases left."""


_KEY = "[0-9a-f]{20}"
_ENTRY = f"{_KEY}-[0-9a-f]{{8}}"
_BOX = f"{ANY_BOX}[0-9a-f]{{12}}-"
# The folder, the names in it, and their kind. A file that several kinds share counts for the first.
_ON_HOST = (
    ("volumes", HARNESS_LABEL + _ENTRY, CacheKind.HARNESSES),
    ("trees", _ENTRY, CacheKind.SNAPSHOTS),
    ("bundles", _ENTRY, CacheKind.SNAPSHOTS),
    ("volumes", _ENTRY, CacheKind.ENVIRONMENTS),
    ("clones", _KEY, CacheKind.CLONES),
    ("downloads/npm", "_cacache|_logs|_npx|_update-notifier-last-checked", CacheKind.DOWNLOADS),
    ("downloads/pip", "http|http-v2|wheels|selfcheck", CacheKind.DOWNLOADS),
    ("downloads/uv", r"[a-z-]+-v\d+", CacheKind.DOWNLOADS),
    *((folder, _KEY, CacheKind.OTHER) for folder in ("trees", "bundles", "volumes", "scratch")),
    ("scratch", r"tmp[a-z0-9_]{8}", CacheKind.OTHER),
    ("expected", rf"{_KEY}\.\w+", CacheKind.OTHER),
    ("locks", f"(trees-|bundles-)?{_KEY}", CacheKind.OTHER),
    (".", _BOX + r"[0-9a-f]{12}-[a-z0-9_]{8}", CacheKind.OTHER),
)
_IN_ENGINE = (
    (rf"{CACHE}{HARNESS_LABEL}{_ENTRY}-\w+", CacheKind.HARNESSES),
    (rf"{CACHE}{_ENTRY}-\w+", CacheKind.ENVIRONMENTS),
    (f"{CACHE}downloads-{_KEY}", CacheKind.DOWNLOADS),
    (rf"{CACHE}{_KEY}-\w+|{_BOX}[0-9a-f]{{12}}-\d+", CacheKind.OTHER),
)
# Earlier releases named their scratch folders as any Python program does. One of these tells that it is ours.
_IN_OLD_SCRATCH = ("draft", "replaced", "discarded", "clone/HEAD", "objects/info/alternates")
_END_OF_TIME = 2**40
_SIZE = re.compile(r"([\d.]+)([kMGT]?)B")


@dataclass(frozen=True, slots=True)
class CacheUsage:
    place: str
    """`host`, `docker` or `podman`."""
    kind: CacheKind
    bytes: int


@dataclass(frozen=True, slots=True)
class CacheReport:
    folder: Path
    bytes: int
    parts: list[CacheUsage]
    in_use: bool
    """Another process, such as a run, is using the cache."""
    unreachable: dict[str, str]
    """Engines that are installed but did not answer, each with its error."""
    freed_bytes: int = 0


async def cache_info(*, containers: bool) -> CacheReport:
    with _runs() as used_at:
        in_use = used_at(_END_OF_TIME)
    engines, unreachable = await _engines(containers)
    sizes = _host_sizes()
    for place, engine in engines.items():
        for _, kind, size in await _volumes(engine):
            sizes[place, kind] += size
    parts = [CacheUsage(place, kind, size) for (place, kind), size in sizes.items() if size]
    return CacheReport(cache_dir(), sizes.total(), parts, in_use, unreachable)


async def prune_cache(*, keep_harnesses: bool, containers: bool) -> CacheReport:
    """Remove all that no run in progress may need, and report what is left."""
    before, kept = await cache_info(containers=containers), [CacheKind.HARNESSES] * keep_harnesses
    with _runs() as used_at:
        is_idle = not used_at(_END_OF_TIME)
        for path, kind in list(_host_items()):
            # Only entries record when they were last used. Of the rest, a run in progress may need anything.
            is_entry = path.parent.name in ("trees", "bundles", "volumes")
            with suppress(FileNotFoundError):
                if kind not in kept and (is_idle or (is_entry and not used_at(path.stat().st_mtime))):
                    (remove_unless_mounted if path.is_dir() else files.remove)(path)
        remove_unshared()
        for engine in (await _engines(containers and is_idle))[0].values():
            if names := [name for name, kind, _ in await _volumes(engine) if kind not in kept]:
                with suppress(SandboxError):  # the engine keeps those that are mounted, and removes the others
                    await engine.ask("volume", "rm", *names)
    after = await cache_info(containers=containers)
    return replace(after, freed_bytes=max(before.bytes - after.bytes, 0))


@contextmanager
def _runs() -> Iterator[Callable[[float], bool]]:
    """Yields a function that tells whether a live process had begun to use the cache by a given time.

    It tries to lock `RUNS_LOCK` up to that time. So if it finds none at all, new runs wait until the context ends.
    """
    if cache_dir().exists() and not cache_dir().is_dir():
        raise InputError(f"{cache_dir()} is not a folder. Name the cache's folder in HARNESS_EVALUATOR_CACHE.")
    if not (cache_dir() / RUNS_LOCK).is_file():
        yield lambda _: False
        return
    with (cache_dir() / RUNS_LOCK).open("r+b") as lock:

        def used_at(moment: float) -> bool:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, int(moment) + 1)
            except (BlockingIOError, PermissionError):
                return True
            return False

        yield used_at


def _host_items() -> Iterator[tuple[Path, CacheKind]]:
    for folder, pattern, kind in _ON_HOST:
        for path in (cache_dir() / folder).glob("*"):
            if path.is_symlink() or not re.fullmatch(pattern, path.name):
                continue
            if not path.name.startswith("tmp") or any((path / mark).exists() for mark in _IN_OLD_SCRATCH):
                yield path, kind


def _host_sizes() -> Counter[tuple[str, CacheKind]]:
    sizes, seen = Counter[tuple[str, CacheKind]](), set()
    for path, kind in [*_host_items(), *((file, CacheKind.OTHER) for file in all_shared_files())]:
        with suppress(FileNotFoundError):
            for facts in [path.lstat(), *(entry.facts for entry in walk([path]))]:
                if (facts.st_dev, facts.st_ino) not in seen:
                    seen.add((facts.st_dev, facts.st_ino))
                    sizes["host", kind] += facts.st_blocks * 512
    return sizes


async def _engines(wanted: bool) -> tuple[dict[str, Engine], dict[str, str]]:
    """The installed engines that answer, and the errors of those that do not."""
    engines, unreachable = dict[str, Engine](), {}
    for name in ("docker", "podman") if wanted else ():
        if program := shutil.which(name):
            try:
                engine = await Engine.connect(program)
            except SandboxError as error:
                unreachable[name] = " ".join(str(error).split())
            else:
                engines["podman" if engine.is_podman else "docker"] = engine  # `docker` may be Podman too
    return engines, unreachable


async def _volumes(engine: Engine) -> list[tuple[str, CacheKind, int]]:
    """The name, kind and size of each of ours. Podman gives sizes only as a table, and Docker's is the same."""
    if not await engine.volumes(ANY_BOX):  # the engine measures everything that it holds, which is slow
        return []
    found = []
    for row in filter(None, map(str.split, (await engine.ask("system", "df", "--verbose")).splitlines())):
        if kind := next((kind for pattern, kind in _IN_ENGINE if re.fullmatch(pattern, row[0])), None):
            size = _SIZE.fullmatch(row[-1])
            found.append((row[0], kind, round(float(size[1]) * 1000 ** " kMGT".index(size[2] or " ")) if size else 0))
    return found
