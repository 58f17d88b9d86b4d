"""Storing what a user decides about a task: to keep it, with its prompt or a new one, or to drop it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import InputError
from harness_evaluator.sources.library import write_tasks
from harness_evaluator.tasks.catalog import select_tasks, tasks_with_files


@dataclass(frozen=True, slots=True)
class TaskInReview:
    task: TaskSpec
    file: Path

    @property
    def original(self) -> Path:
        """The file as it was before any review. A library does not load it."""
        return self.file.with_name(f".original-{self.file.name}")

    def keep(self, prompt: str | None = None) -> None:
        """Its flags go, since someone has now read it."""
        prompt = self.task.task_prompt if prompt is None else prompt
        if self.task.flags or prompt != self.task.task_prompt:
            self._replace(self.task.model_copy(update={"task_prompt": prompt, "flags": ()}))

    def drop(self) -> None:
        self._replace(None)

    def _replace(self, new: TaskSpec | None) -> None:
        tasks = [new if task.id == self.task.id else task for task, _ in tasks_with_files(self.file)]
        stated = [task.model_dump(mode="json", exclude_unset=True) for task in tasks if task]
        try:
            if not self.original.exists():
                shutil.copy2(self.file, self.original)
            if stated:
                write_tasks(self.file, ({k: v for k, v in keys.items() if k != "flags" or v} for keys in stated))
            else:
                self.file.unlink()
        except OSError as error:
            raise InputError(f"{self.file}: {error.strerror}. Review a copy that you can write to.") from None


def tasks_to_review(library: Path, patterns: list[str], *, everything: bool) -> list[TaskInReview]:
    """The flagged ones, and then, if all are wanted or some are named, the others."""
    found = {task.id: TaskInReview(task, file) for task, file in tasks_with_files(library)}
    chosen = select_tasks({name: each.task for name, each in found.items()}, patterns or ["*"])
    wanted = (found[task.id] for task in chosen if task.flags or everything or patterns)
    return sorted((each for each in wanted if each.file.is_file()), key=lambda each: not each.task.flags)
