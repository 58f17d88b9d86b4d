"""Searches folders for later copies of the files that a reference changes. No link is followed.

Containers run this module as a script, so it imports only the standard library. Bytes are held as Latin-1 text.
"""

import base64
import gzip
import io
import json
import lzma
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

ARCHIVES = (".whl", ".zip", ".jar", ".egg", ".tar.gz", ".tgz", ".crate", ".tar")
INSTALLED = re.compile(r"/(node_modules|(site|dist)-packages|registry|\.m2|\.gradle|\.yarn|vendor)/|@v\d")
_BYTECODE = (".pyc", ".class")
_ZIP, _GZIP = b"PK\3\4", b"\x1f\x8b"
_PACKED = (_ZIP, _GZIP, b"BZh9", b"\xfd7zXZ")
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error, tarfile.TarError)
_MAX_FILE_BYTES = 2**26
_MAX_UNPACKED_BYTES = 2**29
"""Of one archive or git repository."""
_MAX_NESTING = 2
_MAX_PROBES = 16
_INLINE_MAP = re.compile(rb"sourceMappingURL=data:[\w/;=-]{1,60},([\w+/]+=*)")
_ESCAPE = re.compile(rb"\\+[nrt]?")


def squeezed(content: bytes) -> str:
    """Without what a formatter, a compiler to JavaScript or a source map would change."""
    return _ESCAPE.sub(b"", content).translate(None, b" \t\r\n\"';").decode("latin-1")


def stem_of(path: str) -> str:
    return re.split(r"[.$]", path.rpartition("/")[2])[0]


@dataclass(frozen=True)
class FileAnswer:
    """What a reference does to one file. The texts are `squeezed`."""

    path: str
    installed_as: str
    """A pattern for the path of this file in a release of the project."""
    lines: Sequence[str]
    """Those that it adds, but for short ones."""
    passages: Sequence[str]
    """Three lines in a row that it brings together. They tell a short line, or a deletion."""
    compiled: Sequence[str]
    """The new names and Python code that bytecode would hold."""
    kept: Sequence[str]
    """Lines that it leaves alone. They tell this file from a dependency out of which the reference copied."""
    probes: Sequence[str]
    """Not squeezed. A file of another name is examined only if it has one of these."""

    def is_in_text(self, path: str, text: str) -> bool:
        is_own = not INSTALLED.search(path) and (stem_of(path) == stem_of(self.path) or len(self.lines) > 2)
        is_kin = is_own or re.search(self.installed_as, path) or (len(self.kept) > 1 and _has_most(text, self.kept, 2))
        return bool(is_kin) and (_has_most(text, self.lines) or _has_most(text, self.passages))

    def is_in_bytecode(self, path: str, content: bytes) -> bool:
        is_kin = stem_of(path) == stem_of(self.path) and re.search(self.installed_as, path.replace("/__pycache__", ""))
        return bool(is_kin) and _has_most(content.decode("latin-1"), self.compiled)


def _has_most(text: str, parts: Sequence[str], least: int = 1) -> bool:
    return sum(part in text for part in parts) >= max(least, len(parts) / 2)


class AnswerCopy(NamedTuple):
    path: str
    """Of a file, an archive or a git repository."""
    of: str
    """The file of the reference."""


@dataclass(frozen=True)
class CopySearch:
    answers: Sequence[FileAnswer]
    by_name: bool = False
    """Read only archives, and files named like the reference's. It is for a whole system."""

    def within(self, folder: str, skipped: Collection[str] = ()) -> Iterator[AnswerCopy]:
        """`skipped` are whole paths, of files or folders."""
        for parent, folders, names in os.walk(folder):
            prefix = f"{parent.rstrip('/')}/"
            folders[:] = [name for name in folders if prefix + name not in skipped]
            if "HEAD" in names and "objects" in folders:
                folders.clear()
                yield from self._copy(parent, self._in_history(parent))
            for path in (prefix + name for name in names):
                if path not in skipped and self._is_wanted(path):
                    yield from self._copy(path, self._in_file(path))

    def _copy(self, path: str, found: Iterator[FileAnswer]) -> Iterator[AnswerCopy]:
        with suppress(*_UNREADABLE):
            if answer := next(found, None):
                yield AnswerCopy(path, answer.path)
                bytecode = Path(path).parent.glob("__pycache__/*.pyc") if path.endswith(".py") else ()
                yield from (AnswerCopy(str(f), answer.path) for f in bytecode if stem_of(f.name) == stem_of(path))

    @cached_property
    def _stems(self) -> set[str]:
        return {stem_of(answer.path) for answer in self.answers}

    @cached_property
    def _probes(self) -> list[bytes]:
        return [probe.encode("latin-1") for answer in self.answers for probe in answer.probes][:_MAX_PROBES]

    def _is_wanted(self, path: str) -> bool:
        if self.by_name or path.endswith(_BYTECODE):
            return path.endswith(ARCHIVES) or stem_of(path) in self._stems
        return True

    def _in_file(self, path: str) -> Iterator[FileAnswer]:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:  # noqa: PTH123
            if stream.seekable():
                yield from self._in_stream(path, stream, 0)

    def _in_stream(self, path: str, stream: IO[bytes], depth: int) -> Iterator[FileAnswer]:
        head = stream.read(1024)
        if head.startswith(_PACKED) or head[257:262] == b"ustar":
            stream.seek(0)
            for name, content in self._members(path, stream, head) if depth < _MAX_NESTING else ():
                with suppress(*_UNREADABLE):
                    yield from self._in_stream(f"{path}/{name}", io.BytesIO(content), depth + 1)
        elif path.endswith(_BYTECODE):
            content = head + stream.read(_MAX_FILE_BYTES)
            yield from (answer for answer in self.answers if answer.is_in_bytecode(path, content))
        elif b"\0" not in head:
            yield from self._in_text(path, head + stream.read(_MAX_FILE_BYTES))

    def _in_text(self, path: str, content: bytes) -> Iterator[FileAnswer]:
        if stem_of(path) in self._stems or any(probe in content for probe in self._probes):
            text = squeezed(content)
            yield from (answer for answer in self.answers if answer.is_in_text(path, text))
        for encoded in _INLINE_MAP.findall(content):
            yield from self._in_text(path, base64.b64decode(encoded + b"=="))

    def _members(self, path: str, stream: IO[bytes], head: bytes) -> Iterator[tuple[str, bytes]]:
        left = _MAX_UNPACKED_BYTES
        for name, size, member in _unpacked(path, stream, head):
            if (left := left - size) < 0:
                return
            if self._is_wanted(name):
                yield name, member.read(_MAX_FILE_BYTES)

    def _in_history(self, repository: str) -> Iterator[FileAnswer]:
        for content in _git_objects(repository):
            yield from self._in_text(f"{repository}/", content)


def _unpacked(path: str, stream: IO[bytes], head: bytes) -> Iterator[tuple[str, int, IO[bytes] | gzip.GzipFile]]:
    """The name, size and content of each file in an archive."""
    if head.startswith(_ZIP):
        with zipfile.ZipFile(stream) as zipped:
            yield from ((info.filename, info.file_size, zipped.open(info)) for info in zipped.infolist())
    elif tarfile.is_tarfile(stream):
        with tarfile.open(fileobj=stream) as tar:
            yield from ((m.name, m.size, file) for m in tar if m.isfile() and (file := tar.extractfile(m)))
    elif head.startswith(_GZIP):
        stream.seek(0)
        yield path.rpartition("/")[2].removesuffix(".gz"), 0, gzip.GzipFile(fileobj=stream)


def _git_objects(repository: str) -> Iterator[bytes]:
    """Through an empty repository, so that git obeys none of this one's settings."""
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "refs").mkdir()
        Path(empty, "HEAD").write_text("ref: refs/heads/main\n")
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_OBJECT_DIRECTORY": f"{repository}/objects"}
        argv = ["git", f"--git-dir={empty}", "cat-file", "--batch-all-objects", "--unordered", "--batch"]
        with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as git:
            assert git.stdout
            left = _MAX_UNPACKED_BYTES
            while (header := git.stdout.readline().split()) and (left := left - int(header[-1])) > 0:
                yield git.stdout.read(int(header[-1]) + 1)


def _main() -> None:
    asked = json.load(sys.stdin)
    search = CopySearch([FileAnswer(**answer) for answer in asked["answers"]], asked["by_name"])
    json.dump(list(search.within(asked["folder"], set(asked["skipped"]))), sys.stdout)


if __name__ == "__main__":
    _main()
