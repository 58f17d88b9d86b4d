"""What a task's mirror holds back: the project's own packages, and all that came out after the task's day."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime

from harness_evaluator.config import Network, TaskSpec
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.tasks.git import GitError, is_git, users_git
from harness_evaluator.tasks.mirror.projects import OwnPackages, own_packages
from harness_evaluator.tasks.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class MirrorPolicy:
    own: OwnPackages
    last_day: date | None = None

    @classmethod
    def of(cls, snapshot: Snapshot) -> "MirrorPolicy":
        """With an open network an agent can get a later release anyway, and grading must then find it too."""
        return cls(own_packages(snapshot), None if snapshot.network is Network.OPEN else last_day(snapshot.task))

    def is_too_new(self, published: object) -> bool:
        """Many private indexes give no times. They would be of no use if that counted as too new."""
        day = _day(published)
        return bool(day and self.last_day and day > self.last_day)


def last_day(task: TaskSpec) -> date | None:
    mined = _day(task.metadata.get("date")) if "commit" in task.metadata else None
    return task.date or mined or _day_of_commit(task)


def with_last_day(task: TaskSpec) -> TaskSpec:
    """For a machine that gets the repository without its history."""
    if not (task.repo_path and task.repo_commit and (day := last_day(task))):
        return task
    metadata = {"commit": task.repo_commit, **task.metadata, "date": day.isoformat()}
    return task.model_copy(update={"metadata": metadata})


def _day_of_commit(task: TaskSpec) -> date | None:
    repository = task.repo_path or cache_dir() / "clones" / digest(task.repo_url)
    if not (task.repo_commit and is_git(repository)):
        return None
    for name in (task.repo_commit, f"refs/fetched/{digest(task.repo_commit)}"):
        with suppress(GitError):
            arguments = ("log", "-1", "--no-show-signature", "--format=%cI", "--end-of-options", name, "--")
            return _day(users_git(repository, *arguments).decode().strip())
    return None


def _day(moment: object) -> date | None:
    """In UTC, as indexes give their times."""
    try:
        parsed = datetime.fromisoformat(str(moment))
        return (parsed.astimezone(UTC) if parsed.tzinfo else parsed).date()
    except (ValueError, OverflowError):
        return None
