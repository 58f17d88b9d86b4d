"""The host's git. It runs on our own repositories and on the user's, and never on one that an agent has touched."""

import errno
import hashlib
import os
import subprocess
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox.base import File
from harness_evaluator.sandbox.cache import draft_folder

AUTHOR, EMAIL = "Developer", "developer@example.com"
LINK, EXECUTABLE, PLAIN, SUBMODULE = b"120000", b"100755", b"100644", b"160000"

_BARE = "[core]\nbare = true\nprotectNTFS = false\nprotectHFS = false\nfsync = none\n[fastimport]\nunpackLimit = 0\n"
_NO_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "LC_ALL": "C",
}
# Inherited from a hook or a shell, these would point git at a repository other than the one it is given.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_FETCH_SECONDS = 600
_FULL_DISK = {
    os.strerror(errno.ENOSPC): errno.ENOSPC,
    os.strerror(errno.EDQUOT): errno.EDQUOT,
    "Out of diskspace": errno.ENOSPC,  # git's own words, as it writes a pack
}


class GitError(SetupError):
    """The message is git's own."""


class Blob(NamedTuple):
    mode: bytes
    id: bytes


def git(folder: Path, *arguments: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
    """Run git in a repository of ours, with none of the user's settings."""
    return _run(folder, arguments, stdin, {"PATH": os.environ.get("PATH", os.defpath), **_NO_SETTINGS}, ok)


def users_git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Run git as the user would, with their credentials and proxies."""
    # Git refuses a submodule's store whose work tree has gone.
    is_store = "modules" in folder.parts and (folder / "objects").is_dir() and (folder / "HEAD").is_file()
    return _run(folder, arguments, stdin, _users_env() | ({"GIT_WORK_TREE": "."} if is_store else {}), (0,))


def fetch_submodule(clone: Path, url: str, commit: str) -> None:
    """Into a bare repository of ours. A repository chose the address, so git allows it only a network's protocols."""
    env = _users_env() | {"GIT_PROTOCOL_FROM_USER": "0"}
    clone.mkdir(parents=True, exist_ok=True)
    git(clone, "init", "--quiet", "--bare", "--template=")

    def fetch(*arguments: str) -> None:
        _run(clone, ("fetch", "--quiet", *arguments), b"", env, (0,), _FETCH_SECONDS)

    try:
        fetch("--", url, f"{commit}:refs/fetched/{commit}")
    except GitError:  # not every server gives out a commit by its id
        fetch("--tags", "--", url, "+refs/heads/*:refs/heads/*")
    git(clone, "rev-parse", "--verify", f"{commit}^{{tree}}")


def _users_env() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATING} | {"GIT_TERMINAL_PROMPT": "0"}


def _run(
    folder: Path,
    arguments: Sequence[str],
    stdin: bytes,
    env: Mapping[str, str],
    ok: Sequence[int],
    seconds: int | None = None,
) -> bytes:
    argv = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(argv, input=stdin, env=env, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise GitError(f"no answer in {seconds} s") from None
    except FileNotFoundError:
        raise SetupError("git is missing. Install it: sudo apt-get install git") from None
    if done.returncode not in ok:
        for words, full in _FULL_DISK.items():  # a full disk is not the task's fault
            if words.encode() in done.stderr:
                raise OSError(full, os.strerror(full), str(folder))
        raise GitError(done.stderr.decode(errors="replace").strip()[-2000:])
    return done.stdout


def lay_out(git_dir: Path, config: str, more: Mapping[str, str]) -> None:
    """Make what `git init` makes, without its samples and without starting a process."""
    for name in ("objects/info", "refs", "info"):
        (git_dir / name).mkdir(parents=True)
    for name, text in {"HEAD": "ref: refs/heads/main\n", "config": config, **more}.items():
        (git_dir / name).write_text(text)


@contextmanager
def bare_repository(borrowing: Path | None = None) -> Iterator[Path]:
    """A temporary one. It can read the objects of `borrowing`, but new ones, such as hidden tests, never go there."""
    with draft_folder() as folder:
        lay_out(folder, _BARE, {"objects/info/alternates": f"{borrowing}/.git/objects\n"} if borrowing else {})
        yield folder


def names(output: bytes) -> list[str]:
    """The fields of a command that was run with -z."""
    return [os.fsdecode(name) for name in output.split(b"\0")[:-1]]


def object_id(content: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest().encode()


def commit_stream(
    branch: str, changes: Iterable[tuple[str, File | None]], parent: str | None = None, stored: Container[str] = ()
) -> bytes:
    """A commit for `git fast-import`, which stores bytes as they are, whatever any .gitattributes says.

    The repository already has the content of the `stored` paths.
    """
    parts = [f"commit refs/heads/{branch}\ncommitter {AUTHOR} <{EMAIL}> 1700000000 +0000\ndata 6\nStart\n".encode()]
    parts += [f"from {parent}\n".encode()] if parent else []
    for path, file in changes:
        name = b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        if file is None:
            parts.append(b"D %s\n" % name)
            continue
        mode = LINK if file.symlink else EXECUTABLE if file.executable else PLAIN
        if path in stored:
            parts.append(b"M %s %s %s\n" % (mode, object_id(file.content), name))
        else:
            parts += [b"M %s inline %s\ndata %d\n" % (mode, name, len(file.content)), file.content, b"\n"]
    return b"".join(parts)


def unbatch(output: bytes, modes: Iterable[bytes]) -> list[File]:
    """The files that `git cat-file --batch` printed."""
    files, start = [], 0
    for mode in modes:
        body = output.index(b"\n", start) + 1
        if (size := output[start:body].split()[-1]) == b"missing":
            raise GitError(f"object {output[start:body].decode().strip()}")
        files.append(File(output[body : body + int(size)], mode == EXECUTABLE, mode == LINK))
        start = body + int(size) + 1
    return files


def is_git(path: Path) -> bool:
    return (path / ".git").exists() or ((path / "HEAD").is_file() and (path / "objects").is_dir())


def list_entries(repository: Path, tree: str) -> dict[str, Blob]:
    """The files and submodules of a commit or tree of the user's, by path."""
    listed = (line.split("\t", 1) for line in names(users_git(repository, "ls-tree", "-rz", "--full-tree", tree)))
    return {path: Blob(*facts.encode().split()[::2]) for facts, path in listed}


def read_blobs(repository: Path, blobs: Sequence[Blob]) -> list[File]:
    output = users_git(repository, "cat-file", "--batch", stdin=b"".join(blob.id + b"\n" for blob in blobs))
    return unbatch(output, (blob.mode for blob in blobs))
