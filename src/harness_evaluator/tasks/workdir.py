"""Work that was done outside a run, in a folder of the host."""

from contextlib import suppress
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.sandbox import WORKSPACE, BoxSpec, Command, Mount, Sandbox
from harness_evaluator.sandbox.base import TOOLS
from harness_evaluator.tasks.catalog import BUNDLED
from harness_evaluator.tasks.changes import Change, compare
from harness_evaluator.tasks.git import GitError, bare_repository, git
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot

_WORK = f"{TOOLS}/work"
# Git uses only the folder's objects and refs. Its hooks and settings are never read, even in the box.
_CHECK_OUT = """
export GIT_DIR="$TMPDIR/git" GIT_WORK_TREE="$PWD"
(unset GIT_WORK_TREE; git init --quiet --bare --template=)
echo "$1/objects" > "$GIT_DIR/objects/info/alternates"
for name in HEAD refs packed-refs shallow; do [ ! -e "$1/$name" ] || cp -R "$1/$name" "$GIT_DIR"; done
[ -z "$3" ] || git cat-file -e "$2^{tree}" || set -- "$1" ""
[ -n "$2" ] || git rev-parse --quiet --verify HEAD >/dev/null || exit 0
git read-tree "${2:-$(git rev-list --first-parent --max-parents=0 HEAD)}"
git checkout-index --all
"""


async def read_workdir(sandbox: Sandbox, task: TaskSpec, workdir: Path) -> tuple[Snapshot, Change]:
    """The task's snapshot, and the folder's change against it.

    If the task has no repository elsewhere, the start is the folder's `repo_commit`, or else its first commit.
    """
    if not workdir.is_dir():
        raise InputError(f"{workdir}: no such folder. Name the repository that holds the work.")
    workdir = workdir.resolve()
    if task.repo_path and not task.repo_path.exists():
        task = task.in_library(BUNDLED)
    path = task.repo_path
    is_elsewhere = path.exists() and path.resolve() != workdir if path else bool(task.repo_url or task.repo_dir)
    if is_elsewhere or not (task.repo_url or (workdir / ".git").exists()):
        snapshot = await prepare_snapshot(sandbox, task)
    else:
        snapshot = await _from_history(sandbox, task, workdir)
    return snapshot, await in_thread(compare, workdir, snapshot)


async def _from_history(sandbox: Sandbox, task: TaskSpec, workdir: Path) -> Snapshot:
    start = task.repo_commit or ("HEAD" if task.repo_path and task.repo_path.exists() else "")
    # The repository may have been a plain folder, for which a `repo_commit` means nothing.
    unsure = "yes" if task.repo_path and not task.repo_path.exists() else ""
    async with sandbox.open(BoxSpec(mounts=(Mount(workdir, _WORK),))) as box:
        argv = ["sh", "-ec", _CHECK_OUT, "sh", box.path(f"{_WORK}/.git"), start, unsure]
        done = await box.run(Command(argv, timeout=600))
        if done.exit_code:
            remedy = "Give the task a repo_url, or a repo_commit that the folder has."
            raise SetupError(f"{workdir}: cannot tell where the work started. {remedy}\n{done.stderr[-500:]}".strip())
        async with box.download(WORKSPACE) as folder:
            moved = task.model_copy(update={"repo_url": str(folder)})
            if await in_thread(_has_start_patch, moved, folder):
                moved = moved.model_copy(update={"start_patch": None})
            return await prepare_snapshot(sandbox, moved)


def _has_start_patch(task: TaskSpec, start: Path) -> bool:
    """A history that began as a copy of the snapshot has it in its first commit."""
    if not task.start_patch:
        return False
    with bare_repository() as store, suppress(GitError):
        undo = ("apply", "--reverse", "--check", "--ignore-whitespace")
        git(start, f"--git-dir={store}", "--work-tree=.", *undo, stdin=task.start_patch.encode())
        return True
    return False
