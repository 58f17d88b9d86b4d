"""Reading a folder that anyone may have filled. No link is followed, and nothing in it is run."""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox.base import File

MAX_ENTRIES = 500_000
MAX_PATH_BYTES = 700

ARTIFACT_FOLDERS = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".eggs", "htmlcov"}
    | {"node_modules", ".npm", ".nyc_output", ".parcel-cache", ".turbo", ".gradle", ".ipynb_checkpoints"}
)
# In the syntax of .gitignore. A bare build/ or dist/ is not here, as either may be source.
ARTIFACTS = (
    *sorted(ARTIFACT_FOLDERS),
    *("*.py[co]", "*.egg-info/", ".coverage", ".coverage.*", "/coverage/lcov*", "*.tsbuildinfo", ".eslintcache"),
    *("/build/lib/", "/build/lib.*/", "/build/temp.*/", "/build/bdist.*/", "/dist/*.whl", "/dist/*.tar.gz"),
    *("*.class", "**/target/*.[jw]ar", "**/target/*.jar.original", ".rustc_info.json", "hs_err_pid*.log"),
    *("*.o", ".DS_Store", ".*.sw[op]", "nohup.out"),
)
# These files mark a virtual environment and a build cache, whatever the folder is named.
_ARTIFACT_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
_MAVEN_OUTPUT = frozenset(
    {"classes", "test-classes", "generated-sources", "generated-test-sources", "surefire", "surefire-reports", "site"}
    | {"failsafe-reports", "maven-status", "maven-archiver", "dependency", "apidocs", "reports", "antrun"}
)
_GRADLE_OUTPUT = frozenset(
    {"classes", "resources", "generated", "tmp", "libs", "reports", "test-results", "distributions", "scripts"}
    | {"docs", "install", "jacoco", "kotlin", "intermediates", "outputs", "publications"}
)
# A folder named `target` or `build` may hold source. So only what the tool makes in it counts, beside the tool's file.
_BUILD_OUTPUT = (
    ("target", _MAVEN_OUTPUT, ("../pom.xml",)),
    ("target", frozenset({"debug", "release", "doc", "tmp"}), (".rustc_info.json",)),
    ("build", _GRADLE_OUTPUT, ("../build.gradle", "../build.gradle.kts", "tmp/compileJava", "tmp/compileTestJava")),
)


class TooLarge(SetupError):
    """A folder is past a limit."""


def parents(paths: Iterable[str]) -> frozenset[str]:
    """Every folder on the way to these paths."""
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return frozenset(found)


def within(path: str, places: Container[str]) -> bool:
    """Whether the path is one of these, or lies in one."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def is_storable(path: str) -> bool:
    """Whether it lies inside a repository, and outside git's own folder. A checkout would refuse the others."""
    return not {"", ".", "..", ".git"} & set(path.lower().split("/"))


def list_files(root: Path, *, keep: Container[str] = (), artifacts: bool = False) -> dict[str, int]:
    """The size of each file and link. Skips `.git`, and folders of build artifacts that are not in `keep`."""
    return {path: facts.st_size for path, facts in stat_files(root, keep=keep, artifacts=artifacts)}


def stat_files(
    root: Path, *, keep: Container[str] = (), artifacts: bool = False
) -> Iterator[tuple[str, os.stat_result]]:
    waiting, seen = [""], 0
    while waiting:
        folder = waiting.pop()
        for entry in entries_of(root / folder):
            path, seen = folder + entry.name, seen + 1
            if seen > MAX_ENTRIES or len(os.fsencode(path)) > MAX_PATH_BYTES:
                raise TooLarge(f"it has over {MAX_ENTRIES:,} files, or a path of over {MAX_PATH_BYTES} bytes")
            if entry.is_dir(follow_symlinks=False):
                if artifacts or path in keep or not is_artifact_folder(Path(entry)):
                    waiting.append(f"{path}/")
            elif entry.is_symlink() or entry.is_file():
                yield path, entry.stat(follow_symlinks=False)


def entries_of(folder: Path) -> Iterator[os.DirEntry[str]]:
    """The folder's entries, without those that git cannot store."""
    _restore_access(folder, os.R_OK | os.X_OK, stat.S_IRUSR | stat.S_IXUSR)
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_gits_own(entry.name, is_link=entry.is_symlink()):
                yield entry


def is_gits_own(name: str, *, is_link: bool) -> bool:
    """Git can store neither of these."""
    return name.lower() == ".git" or (name.lower() == ".gitmodules" and is_link)


def is_artifact_folder(folder: Path) -> bool:
    is_marked = any(os.path.lexists(folder / mark) for mark in _ARTIFACT_MARKS)
    return is_marked or folder.name in ARTIFACT_FOLDERS or _is_build_output(folder)


def _is_build_output(folder: Path) -> bool:
    return any(
        folder.parent.name == outer and folder.name in names and any(os.path.lexists(folder.parent / m) for m in marks)
        for outer, names, marks in _BUILD_OUTPUT
    )


def read_file(root: Path, path: str, limit: int = -1) -> File:
    """A file or link that `list_files` found, or its first `limit` bytes."""
    file = root / path
    mode = file.lstat().st_mode
    if stat.S_ISLNK(mode):
        return File(os.readlink(bytes(file)), symlink=True)  # noqa: PTH115 - Path would tidy the target
    _restore_access(file, os.R_OK, stat.S_IRUSR)
    with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        return File(stream.read(limit), executable=bool(mode & stat.S_IXUSR))


def _restore_access(path: Path, access: int, bits: int) -> None:
    """An agent may have taken away the owner's right to read."""
    if not os.access(path, access):
        path.chmod(path.lstat().st_mode | bits)
