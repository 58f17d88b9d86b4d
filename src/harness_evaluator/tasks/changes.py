"""What an agent changed, found by comparing its files with the snapshot. What it did with git does not matter."""

import posixpath
import zlib
from collections.abc import Collection, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.diffs import sizes_in
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Box, File
from harness_evaluator.tasks.attributes import read_patch
from harness_evaluator.tasks.diffs import Files, make_diff, read_diff
from harness_evaluator.tasks.folders import is_storable, parents, read_file, within
from harness_evaluator.tasks.git import GitError
from harness_evaluator.tasks.left_out import (
    MAX_CHANGED_BYTES,
    MAX_CHANGED_FILES,
    MAX_DIFF_BYTES,
    ChangedFile,
    ChangeSize,
    LeftOut,
    WorkListing,
    leave_out,
    names_of,
)
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree, write_files

TOO_LARGE = (
    f"The change is too large to grade. The limits are a diff of {MAX_DIFF_BYTES >> 20} MB, "
    f"and {MAX_CHANGED_FILES:,} changed files of {MAX_CHANGED_BYTES >> 20} MB in all."
)
_SAMPLE_BYTES = 8000
"""As much as git reads to tell text from binary."""


@dataclass(frozen=True, slots=True)
class Change:
    diff: str
    too_large: bool = False
    """The files that the task asks for are past a limit by themselves, and `diff` is empty."""
    left_out: tuple[str, ...] = ()
    """Files, folders and patterns that would have taken the change past a limit. `diff` has the rest."""

    @property
    def is_work(self) -> bool:
        """Whether anything was changed, kept or not."""
        return bool(self.diff or self.too_large or self.left_out)

    @property
    def why_empty(self) -> str:
        if self.too_large:
            return TOO_LARGE
        return "No file that could be kept was changed." if self.left_out else "No file was changed."


async def collect(box: Box, snapshot: Snapshot, exclude: Collection[str] = ()) -> Change:
    """The box's repository against the snapshot, without the files and folders in `exclude`."""
    unchanged = await box.unchanged(snapshot.cwd, snapshot.tree.tracked)
    async with box.download(snapshot.cwd, omit={".git", *unchanged}) as folder:
        change = await in_thread(compare, folder, snapshot, exclude, unchanged)
        if await _fetch_missing_content(box, snapshot, folder, change.diff):
            change = await in_thread(compare, folder, snapshot, exclude, unchanged)
        return change


async def _fetch_missing_content(box: Box, snapshot: Snapshot, folder: Path, diff: str) -> bool:
    """Past its download limit, a container sends files as zeros. Fetch any in the diff, and say if there were some."""
    changed = await in_thread(files_of, snapshot, diff) if "\nGIT binary patch\n" in diff else {}
    fetched = False
    for path, file in changed.items():
        if file and file.content and not file.content.strip(b"\0"):
            content = await box.read(f"{snapshot.cwd}/{path}", len(file.content))
            if content and content != file.content:
                await in_thread(write_files, folder, [(path, File(content, file.executable))])
                fetched = True
    return fetched


def compare(
    folder: Path, snapshot: Snapshot, exclude: Collection[str] = (), unchanged: Set[str] = frozenset()
) -> Change:
    """`unchanged` files are not looked at. Sizes and samples decide what to leave out, so that it need not be read."""
    tree = snapshot.tree
    # A file that the task asks for is kept, even if the repository ignores it.
    named = map(posixpath.normpath, (*snapshot.task.expected_files, *task_files(snapshot, "solution_patch")))
    asked = set(filter(is_storable, named))
    changed, left_out = _changed_files(folder, tree, asked, {path.rstrip("/") for path in exclude}, unchanged)

    def fitting(files: list[ChangedFile]) -> list[ChangedFile]:
        kept, dropped = leave_out(files, tree.folders, asked)
        left_out.extend(dropped)
        return kept

    kept = fitting(changed)
    if ChangeSize.of(kept).fits:
        kept = fitting(_estimated(folder, tree, kept))
    while ChangeSize.of(kept).fits:
        diff = make_diff(
            tree, {file.path: None if file.after is None else read_file(folder, file.path) for file in kept}
        )
        if len(diff.encode()) <= MAX_DIFF_BYTES:
            return Change(diff, left_out=names_of(left_out, [file.path for file in kept], tree.folders))
        kept = fitting(_measured(kept, diff))
    return Change("", too_large=True)


def _changed_files(
    folder: Path, tree: Tree, asked: set[str], exclude: Collection[str], unchanged: Set[str]
) -> tuple[list[ChangedFile], list[LeftOut]]:
    """The changed files, and the parts of the folder that were too large to list."""
    sizes, unlisted = WorkListing(folder, tree.tracked | asked, exclude, unchanged).run()
    new = sizes.keys() - tree.tracked
    touched = {
        path for path in tree.tracked - unchanged if path not in sizes or not tree.holds(path, folder, sizes[path])
    }
    unignored = tree.unignored({*new, *(part.path for part in unlisted)})
    paths = sorted(path for path in touched | (new & asked) | (new & unignored) if not within(path, exclude))
    changed = [ChangedFile(path, tree.size_of(path), sizes.get(path)) for path in paths]
    return changed, [part for part in unlisted if part.path in unignored]


def _estimated(folder: Path, tree: Tree, files: list[ChangedFile]) -> list[ChangedFile]:
    """The files, each with a low estimate of what it adds to the diff."""
    if ChangeSize.of(files).file_bytes <= MAX_DIFF_BYTES:
        return files
    # A file that was only moved adds next to nothing.
    moved = {file.before for file in files if file.after is None} & {
        file.after for file in files if file.before is None
    }

    def estimate(file: ChangedFile) -> int:
        growth = (file.after or 0) - (file.before or 0)
        if not growth or (abs(growth) in moved and None in (file.before, file.after)):
            return 0
        sample = read_file(folder if growth > 0 else tree.folder, file.path, _SAMPLE_BYTES).content
        packed_share = len(zlib.compress(sample)) / len(sample) if b"\0" in sample else 1
        return int(abs(growth) * packed_share)

    return [file._replace(diff_bytes=estimate(file)) for file in files]


def _measured(files: list[ChangedFile], diff: str) -> list[ChangedFile]:
    """The files, each with what it added to the diff. The bytes of renames are spread over all of them."""
    sizes = sizes_in(diff)
    unclaimed = len(diff.encode()) - sum(sizes.get(file.path, 0) for file in files)
    share = -(-unclaimed // len(files))
    return [file._replace(diff_bytes=sizes.get(file.path, 0) + share) for file in files]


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
    patch = getattr(snapshot.task, key) or ""
    try:
        with suppress(GitError):
            return _remembered(snapshot.tree, patch)
        return _remembered(snapshot.source, patch)  # The set-up may have rewritten a file, such as a lock file.
    except GitError as error:
        remedy = "Make it with `git diff`, from the commit that the task starts at."
        raise SetupError(f"task {snapshot.task.id}: {key} does not apply. {remedy}\n{error}") from None


_remembered = lru_cache(maxsize=64)(read_patch)


def in_box(snapshot: Snapshot, files: Files) -> dict[str, File | None]:
    """For `Box.write`. A folder goes with its last file, as it does in git."""
    deleted = {path for path, file in files.items() if file is None}
    emptied = parents(deleted) - parents((snapshot.tree.tracked | files.keys()) - deleted) if deleted else ()
    return {f"{snapshot.cwd}/{path}": file for path, file in {**dict.fromkeys(emptied), **files}.items()}
