"""Access to folders that an agent controls. No link is followed, even while the agent is running.

Containers run this module too, so it imports only the standard library.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_COPY_BYTES = 2**20
_REMOVERS = 4  # more threads lose more to contention than they gain
_ENOUGH_SUBFOLDERS, _DEEPEST_SPLIT = 16, 8


@dataclass(frozen=True, slots=True)
class File:
    content: bytes
    executable: bool = False
    symlink: bool = False
    """The content is the link's target."""


def _mode(name: str, parent: int | None) -> int:
    try:
        return os.lstat(name, dir_fd=parent).st_mode
    except FileNotFoundError:
        return 0


def _enter(name: str, parent: int | None) -> int:
    """Open a folder, and restore the owner's permissions if the agent removed them."""
    mode = _mode(name, parent)
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(OSError, NotImplementedError, ValueError):
            os.chmod(name, mode | stat.S_IRWXU, dir_fd=parent, follow_symlinks=False)
    return os.open(name, _FOLDER, dir_fd=parent)


@contextmanager
def opened(base: Path, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """A folder below `base`. With `create`, anything on the way that is not a folder is replaced with one."""
    folder = os.open(base, _FOLDER)
    try:
        for name in parts:
            if create and not stat.S_ISDIR(_mode(name, folder)):
                remove(name, folder)
                os.mkdir(name, dir_fd=folder)
            parent, folder = folder, _enter(name, folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def is_folder(base: Path, parts: Sequence[str]) -> bool:
    with suppress(OSError), opened(base, parts):
        return True
    return False


@contextmanager
def created(base: Path, parts: Sequence[str], *, executable: bool) -> Iterator[BinaryIO]:
    with opened(base, parts[:-1], create=True) as folder:
        remove(parts[-1], folder)
        fd = os.open(parts[-1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder)
    with os.fdopen(fd, "wb") as stream:
        os.fchmod(fd, 0o755 if executable else 0o644)
        yield stream


def write(base: Path, parts: Sequence[str], file: File | None) -> None:
    if file is None:
        if is_folder(base, parts[:-1]):
            with opened(base, parts[:-1]) as folder:
                remove(parts[-1], folder)
    elif file.symlink:
        with opened(base, parts[:-1], create=True) as folder:
            remove(parts[-1], folder)
            os.symlink(file.content, parts[-1], dir_fd=folder)
    else:
        with created(base, parts, executable=file.executable) as stream:
            stream.write(file.content)


def read(base: Path, parts: Sequence[str], limit: int) -> bytes | None:
    if not parts or not is_folder(base, parts[:-1]):
        return None
    with opened(base, parts[:-1]) as folder:
        if not stat.S_ISREG(_mode(parts[-1], folder)):
            return None
        try:
            fd = os.open(parts[-1], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except PermissionError:
            return None
    with os.fdopen(fd, "rb") as stream:
        size = os.fstat(fd).st_size
        return stream.read(size) if size <= limit else None


def copy_tree(source: Path, target: Path) -> None:
    """A writable copy, with the files' times. Unlike `shutil.copytree`, raises the first error with its errno."""
    _copy_folder(source.resolve(), target.resolve())


def _copy_folder(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    subfolders = []
    with opened(source, ()) as origin, opened(target, ()) as folder, os.scandir(origin) as entries:
        for entry in entries:
            if entry.is_symlink():
                os.symlink(os.readlink(entry.name, dir_fd=origin), entry.name, dir_fd=folder)
            elif entry.is_dir():
                subfolders.append(entry.name)
            elif entry.is_file():
                _copy_file(entry.name, origin, folder)
    for name in subfolders:
        _copy_folder(source / name, target / name)


def _copy_file(name: str, origin: int, folder: int) -> None:
    """With few system calls, since each box without an overlay copies the whole repository."""
    original, copy = os.open(name, os.O_RDONLY, dir_fd=origin), None
    try:
        copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, dir_fd=folder)
        facts, copied = os.fstat(original), 0
        # Where the file system can, this shares the blocks. It is missing on macOS, and refused between some disks.
        with suppress(AttributeError, OSError):
            copied = os.copy_file_range(original, copy, facts.st_size)
        while copied < facts.st_size and (data := os.pread(original, _COPY_BYTES, copied)):
            copied += os.pwrite(copy, data, copied)
        os.fchmod(copy, facts.st_mode & 0o777 | 0o600)
        os.utime(copy, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    finally:
        os.close(original)
        if copy is not None:
            os.close(copy)


def remove(name: str | Path, parent: int | None = None) -> None:
    """Remove anything, whatever its permissions. One folder is open at a time, so no depth is too great."""
    name = str(name)
    if not stat.S_ISDIR(_mode(name, parent)):
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        return
    folder = _enter(name, parent)
    try:
        trail = [(os.fstat(folder), _unlink_files(folder))]
        while len(trail) > 1 or trail[0][1]:
            if waiting := trail[-1][1]:
                left, folder = folder, _enter(waiting[-1], folder)
                os.close(left)
                trail.append((os.fstat(folder), _unlink_files(folder)))
            else:
                left, folder = folder, os.open("..", _FOLDER, dir_fd=folder)
                os.close(left)
                trail.pop()
                if not os.path.samestat(os.fstat(folder), trail[-1][0]):
                    raise OSError(f"{name} was moved while it was being removed")
                os.rmdir(trail[-1][1].pop(), dir_fd=folder)
    finally:
        os.close(folder)
    os.rmdir(name, dir_fd=parent)


def remove_in_parallel(folder: Path) -> None:
    """As `remove`. On some disks each folder's removal waits for the device, so several subfolders go at once."""
    level: list[tuple[str, ...]] = [()]
    with suppress(OSError):  # `remove` meets the error again, if it matters
        while 0 < len(level) < _ENOUGH_SUBFOLDERS and len(level[0]) < _DEEPEST_SPLIT:
            above, level = level, []
            for parts in above:
                with opened(folder, parts) as inner:
                    level += [(*parts, name) for name in _unlink_files(inner)]
    with ThreadPoolExecutor(_REMOVERS) as pool, suppress(RuntimeError):  # no more threads can be started
        for parts in filter(None, level):
            pool.submit(write, folder, parts, None)
    remove(folder)


def _unlink_files(folder: int) -> list[str]:
    """Returns the names of the folders that remain."""
    with os.scandir(folder) as entries:
        kinds = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name, is_dir in kinds.items():
        if not is_dir:
            os.unlink(name, dir_fd=folder)
    return [name for name, is_dir in kinds.items() if is_dir]
