"""The volumes of bubblewrap and `local`: folders of the cache, each with a listing beside it.

Each fill has a new folder. So a damaged volume is never changed under a box that has it mounted, and whoever used it
can still learn that it was damaged.
"""

import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.sandbox import files, listing
from harness_evaluator.sandbox.base import Volume
from harness_evaluator.sandbox.cache import cache_dir, folder_lock, locked


def folder_of(volume: Volume) -> Path:
    return cache_dir() / "volumes" / volume.name


def is_intact(volume: Volume) -> bool:
    return listing.matches(folder_of(volume), _listing_of(volume))


async def find_or_fill(key: str, count: int, fill: Callable[[Sequence[Path]], Awaitable[None]]) -> tuple[Volume, ...]:
    """`count` intact volumes. `fill` is given their empty folders, unless they are cached."""
    if len(found := _cached(key, count)) == 1 and await in_thread(_are_intact, found[0]):
        return found[0]
    async with locked(key):
        intact = None
        for volumes in _cached(key, count):
            if await in_thread(_are_intact, volumes):
                intact = intact or volumes
            else:
                await in_thread(_remove_unless_in_use, volumes[0])
        if not intact:
            intact = _volumes_in(f"{key}-{secrets.token_hex(4)}", count)
            await _fill(intact, fill)
        return intact


@contextmanager
def in_use(volume: Volume) -> Iterator[None]:
    """Keeps every process from removing the volume."""
    with folder_lock(folder_of(volume).parent, shared=True):
        yield


def _listing_of(volume: Volume) -> Path:
    return folder_of(volume).with_suffix(".json")


def _volumes_in(name: str, count: int) -> tuple[Volume, ...]:
    return tuple(Volume(f"{name}/{index}") for index in range(count))


def _cached(key: str, count: int) -> list[tuple[Volume, ...]]:
    return [_volumes_in(folder.name, count) for folder in sorted((cache_dir() / "volumes").glob(f"{key}-*"))]


def _are_intact(volumes: Sequence[Volume]) -> bool:
    return all(map(is_intact, volumes))


async def _fill(volumes: Sequence[Volume], fill: Callable[[Sequence[Path]], Awaitable[None]]) -> None:
    """In place and then listed, not renamed: under `local`, what is installed remembers its real path."""
    folders = [folder_of(volume) for volume in volumes]
    try:
        for folder in folders:
            folder.mkdir(parents=True)
        await fill([folder.resolve() for folder in folders])
        for volume in volumes:
            await in_thread(listing.record, folder_of(volume), _listing_of(volume))
    except BaseException:
        await in_thread(files.remove, folders[0].parent)
        raise


def _remove_unless_in_use(volume: Volume) -> None:
    with folder_lock(folder_of(volume).parent, shared=False) as held:
        if held:
            files.remove(folder_of(volume).parent)
