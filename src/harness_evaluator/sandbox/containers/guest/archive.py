"""Folders as tar streams. Only folders, regular files and links travel, and no link is followed at either end."""

import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness_evaluator.sandbox import files

# A file that is sent without its content. The link's name holds its size.
_HOLLOW = tarfile.CONTTYPE


def pack(folder: Path, target: IO[bytes], hollow: Callable[[Path, int, int], bool] | None = None) -> None:
    """The smallest files go first. `hollow` is given each one's path and size, and the total size so far."""
    total = 0
    with tarfile.open(fileobj=target, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, facts in sorted(_walk(folder), key=lambda entry: entry[1].st_size):
            member = tarfile.TarInfo(str(path.relative_to(folder)))
            member.mode, member.mtime = facts.st_mode & 0o777, int(facts.st_mtime)
            total += facts.st_size if stat.S_ISREG(facts.st_mode) else 0
            with suppress(PermissionError, FileNotFoundError):
                if stat.S_ISDIR(facts.st_mode):
                    member.type = tarfile.DIRTYPE
                    archive.addfile(member)
                elif stat.S_ISLNK(facts.st_mode):
                    member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)  # noqa: PTH115 - verbatim
                    archive.addfile(member)
                elif stat.S_ISREG(facts.st_mode) and hollow and hollow(path, facts.st_size, total):
                    member.type, member.linkname = _HOLLOW, str(facts.st_size)
                    archive.addfile(member)
                elif stat.S_ISREG(facts.st_mode):
                    member.size = facts.st_size
                    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as content:
                        archive.addfile(member, content)


def _walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Leaves out what cannot be reached."""
    waiting = [folder]
    while waiting:
        with suppress(OSError):
            for path in waiting.pop().iterdir():
                facts = path.lstat()
                if stat.S_ISDIR(facts.st_mode):
                    waiting.append(path)
                yield path, facts


def unpack(source: IO[bytes], folder: Path) -> None:
    with tarfile.open(fileobj=source, mode="r:") as archive:
        for member in archive:
            parts = member.name.split("/")
            if {"", ".", ".."} & set(parts) or member.issparse():
                raise tarfile.TarError(f"{member.name!r} cannot be in an archive of a folder")
            if member.isdir():
                with files.opened(folder, parts, create=True):
                    pass
            elif member.issym():
                files.write(folder, parts, files.File(os.fsencode(member.linkname), symlink=True))
            elif member.isfile() and (content := archive.extractfile(member)):
                with files.created(folder, parts, executable=bool(member.mode & stat.S_IXUSR)) as copy:
                    shutil.copyfileobj(content, copy)
                    copy.truncate(int(member.linkname) if member.type == _HOLLOW else None)
                    os.utime(copy.fileno(), (member.mtime, member.mtime))
