"""A commit's files as `git checkout` and `git submodule update --recursive` would leave them. A clone is only read."""

import logging
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import filelock

from harness_evaluator.sandbox.base import File
from harness_evaluator.sandbox.cache import cache_dir, digest, lock_file
from harness_evaluator.tasks.attributes import Rules, checked_out, is_rules_file
from harness_evaluator.tasks.folders import is_storable
from harness_evaluator.tasks.git import (
    SUBMODULE,
    Blob,
    GitError,
    fetch_submodule,
    is_git,
    list_entries,
    names,
    read_blobs,
    users_git,
)

log = logging.getLogger(__name__)

_OWN_RULES = ".git/info/attributes"
_failed_fetches: set[tuple[str, str]] = set()
"""By address and commit, so that many tasks do not each wait for the same failure."""


@dataclass(frozen=True)
class Checkout:
    """One repository at one commit, without its submodules."""

    repository: Path
    commit: str
    """Or a tree."""
    prefix: str = ""
    """Of a submodule: its folder in the outermost repository, and a slash."""
    url: str | None = None
    """Of a submodule."""

    @cached_property
    def entries(self) -> dict[str, Blob]:
        return {path: blob for path, blob in list_entries(self.repository, self.commit).items() if is_storable(path)}

    @cached_property
    def paths(self) -> list[str]:
        return [path for path, blob in self.entries.items() if blob.mode != SUBMODULE]

    @property
    def key(self) -> object:
        """Changes when its files would."""
        uses_lfs = any(b"filter=lfs" in file.content for file in self._rules.values())
        large = sorted(file.name for file in self._lfs.glob("*/*/*")) if uses_lfs else []
        return self.prefix, self.commit, self._rules.get(_OWN_RULES), large

    def read(self, paths: Sequence[str]) -> dict[str, File]:
        stored = self._stored(paths)
        return checked_out(self._rules, stored, self._lfs) if self._rules else stored

    def with_submodules(self) -> Iterator["Checkout"]:
        """This one, and each submodule that can be had. The others are left out with a warning."""
        yield self
        for path, entry in self.entries.items():
            if entry.mode == SUBMODULE and (submodule := self._submodule(path, entry.id.decode())):
                yield from submodule.with_submodules()

    def _stored(self, paths: Sequence[str]) -> dict[str, File]:
        files = read_blobs(self.repository, [self.entries[path] for path in paths]) if paths else []
        return dict(zip(paths, files, strict=True))

    @cached_property
    def _rules(self) -> Rules:
        """With the clone's own, by which a snapshot that is read again is not converted again."""
        rules = self._stored(list(filter(is_rules_file, self.paths)))
        if rules and (own := self._git_folder / "info/attributes").is_file():
            rules[_OWN_RULES] = File(own.read_bytes())
        return rules

    @cached_property
    def _git_folder(self) -> Path:
        return self.repository / users_git(self.repository, "rev-parse", "--git-common-dir").decode().rstrip("\n")

    @property
    def _lfs(self) -> Path:
        return self._git_folder / "lfs/objects"

    @cached_property
    def _declared(self) -> Mapping[str, str]:
        modules = self.entries.get(".gitmodules")
        return _settings(self.repository, "--no-includes", "--blob", modules.id.decode()) if modules else {}

    @cached_property
    def _configured(self) -> Mapping[str, str]:
        return _settings(self.repository)

    @property
    def _origin(self) -> str:
        return self.url or self._configured.get("remote.origin.url") or str(self.repository.resolve())

    def _submodule(self, path: str, commit: str) -> "Checkout | None":
        sections = (key for key, value in self._declared.items() if key.endswith(".path") and value == path)
        section = next(sections, f"submodule.{path}.path").removesuffix(".path")
        name, declared = section.removeprefix("submodule."), self._declared.get(f"{section}.url", "")
        url = self._configured.get(f"{section}.url") or _absolute(declared, self._origin)
        clones = [self.repository / path, *([self._git_folder / "modules" / name] if is_storable(name) else [])]
        if origin := _as_folder(self._origin):  # a repository from elsewhere may not name a folder of this machine
            clones += filter(None, (origin / path, _as_folder(url)))
        clone = next((clone for clone in clones if _has(clone, commit)), None)
        if not clone and self._declared.get(f"{section}.update") == "none":
            return None
        if clone := clone or _fetched(url, commit):
            return Checkout(clone, commit, f"{self.prefix}{path}/", url)
        _warn_of_missing(f"{self.prefix}{path}")
        return None


def _settings(repository: Path, *source: str) -> dict[str, str]:
    with suppress(GitError):  # there are none, or the file is broken
        found = users_git(repository, "config", "-z", *source, "--get-regexp", r"^(submodule\.|remote\.origin\.url)")
        return dict(line.partition("\n")[::2] for line in names(found))
    return {}


def _absolute(url: str, origin: str) -> str:
    """A submodule's address may start from that of the repository around it."""
    if not url.startswith(("./", "../")):
        return url
    scheme, slashes, rest = origin.rpartition("://")
    host, colon, folder = ("", "", rest) if slashes else rest.rpartition(":")
    return f"{scheme}{slashes}{host}{colon}{posixpath.normpath(f'{folder}/{url}')}"


def _as_folder(url: str) -> Path | None:
    path = Path(url.removeprefix("file://"))
    return path if path.is_absolute() else None


def _has(clone: Path, commit: str) -> bool:
    with suppress(GitError, OSError):
        return is_git(clone) and bool(users_git(clone, "rev-parse", "--verify", f"{commit}^{{tree}}"))
    return False


def _fetched(url: str, commit: str) -> Path | None:
    name = digest("submodule", url)
    clone = cache_dir() / "clones" / name
    with filelock.FileLock(lock_file(name)):
        if (url, commit) not in _failed_fetches and not _has(clone, commit):
            try:
                fetch_submodule(clone, url, commit)
            except GitError:
                _failed_fetches.add((url, commit))
    return None if (url, commit) in _failed_fetches else clone


@cache
def _warn_of_missing(path: str) -> None:
    log.warning(
        "The submodule %r is left out: the clone lacks its commit, and it cannot be fetched. If the tests need it, "
        "run `git submodule update --init --recursive` in a clone, and name that clone.",
        path,
    )
