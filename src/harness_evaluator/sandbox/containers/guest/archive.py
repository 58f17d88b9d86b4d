"""Folders as tar streams. Only folders, regular files and links travel, and no link is followed at either end."""

import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness_evaluator.sandbox import files
from harness_evaluator.sandbox.listing import list_folder

# A file that is sent without its content. The member's link name holds its size.
_SIZE_ONLY = tarfile.CONTTYPE


def pack(
    folder: Path,
    target: IO[bytes],
    size_only: Callable[[Path, int, int], bool] | None = None,
    omit: Container[str] = (),
) -> None:
    """The smallest files go first. `size_only` is given each one's path and size, and the total size so far."""
    total = 0
    with tarfile.open(fileobj=target, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, facts in sorted(list_folder(folder, omit, OSError), key=lambda entry: entry[1].st_size):
            path, member = folder / name, tarfile.TarInfo(name)
            member.mode, member.mtime = facts.st_mode & 0o777, int(facts.st_mtime)
            total += facts.st_size if stat.S_ISREG(facts.st_mode) else 0
            with suppress(PermissionError, FileNotFoundError):
                if stat.S_ISDIR(facts.st_mode):
                    member.type = tarfile.DIRTYPE
                    archive.addfile(member)
                elif stat.S_ISLNK(facts.st_mode):
                    member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)  # noqa: PTH115 - verbatim
                    archive.addfile(member)
                elif stat.S_ISREG(facts.st_mode) and size_only and size_only(path, facts.st_size, total):
                    member.type, member.linkname = _SIZE_ONLY, str(facts.st_size)
                    archive.addfile(member)
                elif stat.S_ISREG(facts.st_mode):
                    member.size = facts.st_size
                    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as content:
                        archive.addfile(member, content)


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
                    copy.truncate(int(member.linkname) if member.type == _SIZE_ONLY else None)
                    os.utime(copy.fileno(), (member.mtime, member.mtime))
