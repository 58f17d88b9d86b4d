"""What an agent changed, told by comparing files with the snapshot. What it did with git has no bearing."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Box, File
from harness_evaluator.tasks.diffs import Files, make_diff, read_diff
from harness_evaluator.tasks.folders import MAX_PATH_BYTES, TooLarge, list_files, parents, read_file, within
from harness_evaluator.tasks.git import GitError
from harness_evaluator.tasks.snapshot import Snapshot

MAX_DIFF_BYTES = 10 * 2**20
MAX_CHANGED_FILES = 10_000
MAX_CHANGED_BYTES = 100 * 2**20
"""Of the changed files, before and after: a small edit to a large file makes a small diff."""
TOO_LARGE = (
    f"The change is too large to grade. The limits are a diff of {MAX_DIFF_BYTES >> 20} MB, "
    f"{MAX_CHANGED_FILES:,} changed files of {MAX_CHANGED_BYTES >> 20} MB in all, and paths of {MAX_PATH_BYTES} bytes."
)


@dataclass(frozen=True, slots=True)
class Change:
    diff: str
    too_large: bool = False
    """The change is past a limit, and `diff` is empty."""
    left_out: tuple[str, ...] = ()


async def collect(box: Box, snapshot: Snapshot, exclude: Collection[str] = ()) -> Change:
    """The box's repository against the snapshot, but for the files and folders in `exclude`."""
    async with box.download(snapshot.cwd) as folder:
        return await in_thread(compare, folder, snapshot, exclude)


def compare(folder: Path, snapshot: Snapshot, exclude: Collection[str] = ()) -> Change:
    try:
        diff = make_diff(snapshot.tree, _changed_files(folder, snapshot, {path.rstrip("/") for path in exclude}))
    except TooLarge:
        return Change("", too_large=True)
    return Change(diff) if len(diff.encode()) <= MAX_DIFF_BYTES else Change("", too_large=True)


def _changed_files(folder: Path, snapshot: Snapshot, exclude: Collection[str]) -> Files:
    tree = snapshot.tree
    # What the task asks for is no litter, even where the repository ignores it.
    asked = {*snapshot.task.expected_files, *task_files(snapshot, "solution_patch")}
    sizes = list_files(folder, keep=tree.folders | parents(asked))
    new = sizes.keys() - tree.tracked
    touched = {path for path in tree.tracked if path not in sizes or not tree.holds(path, folder, sizes[path])}
    paths = [path for path in touched | (new & asked) | tree.unignored(new) if not within(path, exclude)]
    before = sum((tree.folder / path).lstat().st_size for path in paths if path in tree.tracked)
    if len(paths) > MAX_CHANGED_FILES or before + sum(sizes.get(path, 0) for path in paths) > MAX_CHANGED_BYTES:
        raise TooLarge
    return {path: read_file(folder, path) if path in sizes else None for path in paths}


async def apply(box: Box, snapshot: Snapshot, diff: str) -> None:
    """Make the changes of a diff against the snapshot. The box needs no git."""
    await box.write(in_box(snapshot, await in_thread(files_of, snapshot, diff)))


def files_of(snapshot: Snapshot, diff: str) -> Files:
    """The files that a diff changes, as it leaves them."""
    if diff == snapshot.task.solution_patch:
        return task_files(snapshot, "solution_patch")
    try:
        return read_diff(snapshot.tree, diff)
    except GitError as error:
        raise SetupError(f"task {snapshot.task.id}: the diff does not apply to the repository.\n{error}") from None


def task_files(snapshot: Snapshot, key: str) -> Files:
    """The files of the task's `test_patch` or `solution_patch`."""
    try:
        return _remembered(snapshot.tree, getattr(snapshot.task, key) or "")
    except GitError as error:
        remedy = "Make it with `git diff`, from the commit that the task starts at."
        raise SetupError(f"task {snapshot.task.id}: {key} does not apply. {remedy}\n{error}") from None


_remembered = lru_cache(maxsize=64)(read_diff)


def in_box(snapshot: Snapshot, files: Files) -> dict[str, File | None]:
    """For `Box.write`. A folder goes with its last file, as it does in git."""
    deleted = {path for path, file in files.items() if file is None}
    emptied = parents(deleted) - parents((snapshot.tree.tracked | files.keys()) - deleted) if deleted else ()
    return {f"{snapshot.cwd}/{path}": file for path, file in {**dict.fromkeys(emptied), **files}.items()}
