"""A task's repository, wherever it is kept, as a tree with no history."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import BoxSpec, Sandbox
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.sandbox.cache import cache_dir, digest, locked
from harness_evaluator.tasks.cached import draft_folder, replace_folder
from harness_evaluator.tasks.encoding import stored_digest
from harness_evaluator.tasks.folders import TooLarge, is_storable, list_files, read_file
from harness_evaluator.tasks.git import GitError, git, list_blobs, names, read_blobs, users_git
from harness_evaluator.tasks.trees import Tree, cached_tree, lay_out, make_tree, write_files

_FILES_PER_READ = 2000


class _UnreadableError(GitError):
    """A clone has the commit, but not all of its files."""


async def export(sandbox: Sandbox, task: TaskSpec, on_progress: Progress = quiet) -> Tree:
    try:
        if task.repo_path:
            return await in_thread(from_path, task, task.repo_path)
        if task.repo_url:
            async with locked(digest(task.repo_url)):
                return await in_thread(_from_url, task, task.repo_url, on_progress)
        if task.repo_dir:
            return await _from_image(sandbox, task, task.repo_dir)
    except (GitError, TooLarge) as error:
        raise SetupError(f"task {task.id}: repo_url: cannot read {task.repo_url or task.repo_dir}: {error}") from None
    return await in_thread(make_tree, "empty", _empty)


def identify(task: TaskSpec) -> str:
    """Changes when the repository that the task starts from does. Needs neither a sandbox nor the network."""
    path = task.repo_path
    if not path or not path.is_dir():
        return f"{task.repo_url} {task.repo_commit} {task.repo_dir}"
    if is_git(path):
        return _resolve(path, task)
    content = hashlib.sha256()
    for name in sorted(list_files(path).keys() - _task_files(task, path)):
        content.update(stored_digest(name, read_file(path, name)).encode())
    return content.hexdigest()


def _empty(folder: Path) -> Collection[str]:
    for name in ("src", "tests"):
        (folder / name).mkdir()
    return ()


def is_git(path: Path) -> bool:
    return (path / ".git").exists() or ((path / "HEAD").is_file() and (path / "objects").is_dir())


def _task_files(task: TaskSpec, repository: Path) -> set[str]:
    """A library may lie in the repository that its tasks are about, and its files hold the answers."""
    library, repository = task.library.resolve(), repository.resolve()
    if not library.is_relative_to(repository):
        return set()
    found = (file for file in library.iterdir() if file.suffix.lower() in (".yaml", ".yml") and file.is_file())
    return {file.relative_to(repository).as_posix() for file in found if b"task_prompt" in file.read_bytes()}


def from_path(task: TaskSpec, path: Path) -> Tree:
    if not path.is_dir():
        raise SetupError(f"task {task.id}: repo_url: {path} is not a folder. A relative path starts at the library.")
    withheld = _task_files(task, path)
    if is_git(path):
        return _from_git(path, _resolve(path, task), withheld)

    def fill(folder: Path) -> Collection[str]:
        write_files(folder, ((name, read_file(path, name)) for name in list_files(path).keys() - withheld))
        return ()

    return make_tree(identify(task), fill)


def _from_url(task: TaskSpec, url: str, on_progress: Progress) -> Tree:
    """Git verifies what it reads, so a clone is examined only when it fails."""
    clone = cache_dir() / "clones" / digest(url)
    if _succeeds(clone, "rev-parse"):
        try:
            return _from_clone(task, url, clone)
        except SetupError as error:
            # A commit that cannot be found or fetched is the task's fault, unless the clone has lost objects.
            if not isinstance(error, _UnreadableError) and _succeeds(clone, "fsck", "--connectivity-only"):
                raise
    on_progress(f"Cloning the repository of {task.id}")
    with draft_folder() as work:
        users_git(work, "clone", "--quiet", "--bare", "--", url, "clone")
        replace_folder(clone, work / "clone")
    return _from_clone(task, url, clone)


def _succeeds(clone: Path, *arguments: str) -> bool:
    try:
        # Named, or else git would take a repository that the cache lies in for a clone that has lost its HEAD.
        users_git(clone, "--git-dir=.", *arguments)
    except GitError:
        return False
    return True


def _from_clone(task: TaskSpec, url: str, clone: Path) -> Tree:
    try:
        tree = _resolve(clone, task)
    except SetupError:
        # Under a name of its own, so that the branches which other tasks start from stay where they were.
        fetched = f"refs/fetched/{digest(task.repo_commit)}"
        if not users_git(clone, "for-each-ref", fetched):
            users_git(clone, "fetch", "--quiet", "--", url, f"{task.repo_commit or 'HEAD'}:{fetched}")
        tree = _resolve(clone, task.model_copy(update={"repo_commit": fetched}))
    try:
        return _from_git(clone, tree, ())
    except GitError as error:
        raise _UnreadableError(error) from None


def _resolve(repository: Path, task: TaskSpec) -> str:
    commit = task.repo_commit or "HEAD"
    try:
        return users_git(repository, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}").decode().strip()
    except GitError as error:
        raise SetupError(f"task {task.id}: repo_commit: cannot find {commit} in {task.repo_url}: {error}") from None


def _from_git(repository: Path, tree: str, withheld: Collection[str]) -> Tree:
    def fill(folder: Path) -> Collection[str]:
        blobs = list_blobs(repository, tree)
        paths = [path for path in blobs if path not in withheld and is_storable(path)]
        for start in range(0, len(paths), _FILES_PER_READ):
            some = paths[start : start + _FILES_PER_READ]
            write_files(folder, zip(some, read_blobs(repository, [blobs[path] for path in some]), strict=True))
        return set(paths)

    return make_tree((tree, sorted(withheld)), fill)


async def _from_image(sandbox: Sandbox, task: TaskSpec, repo_dir: str) -> Tree:
    """All that the folder holds, built files too, but not its history."""
    key = (task.docker_image, repo_dir)
    if tree := await in_thread(cached_tree, key):
        return tree
    async with sandbox.open(BoxSpec(image=task.docker_image)) as box, box.download(repo_dir) as source:

        def fill(folder: Path) -> Collection[str]:
            if not (present := list_files(source, artifacts=True)):
                raise SetupError(f"task {task.id}: repo_dir: {task.docker_image} has no files in {repo_dir}.")
            write_files(folder, ((name, read_file(source, name)) for name in present if "__pycache__/" not in name))
            return _indexed(source / ".git/index")

        return await in_thread(make_tree, key, fill)


def _indexed(index: Path) -> set[str]:
    """The paths in another repository's index, read without its settings."""
    if not index.is_file() or os.path.realpath(index) != str(index.parents[1].resolve() / ".git/index"):
        return set()
    with draft_folder() as work:
        lay_out(work, "[core]\nbare = true\n", {})
        (work / "index").write_bytes(index.read_bytes())
        return set(names(git(work, "ls-files", "-z")))
