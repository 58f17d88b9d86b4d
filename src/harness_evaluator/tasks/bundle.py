"""A bundle's `task_manifest.json`, and the task that it describes."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from harness_evaluator.config import TaskDifficulty, TaskSpec, TaskTrack
from harness_evaluator.config.base import Choice, Count, Document, Id, Strings
from harness_evaluator.config.files import read_json, read_text
from harness_evaluator.errors import InputError, nearest

MANIFEST = "task_manifest.json"


def relative(typed: str) -> str:
    """A path inside a bundle, as it may have been typed on any system."""
    path = typed.strip().replace("\\", "/")
    if not path or "\0" in path or PureWindowsPath(path).anchor or ".." in path.split("/"):
        raise ValueError(f"{typed!r} is not inside the bundle. Write a path from its root, with no `..`.")
    return posixpath.normpath(path)


Entry = Annotated[str, AfterValidator(relative)]
Entries = Annotated[Strings, AfterValidator(lambda entries: tuple(map(relative, entries)))]


class FeedbackLevel(Choice):
    OVERALL_ONLY = "overall_only"
    CASE_ONLY = "case_only"
    METRIC_STATUS = "metric_status"
    METRIC_VALUE = "metric_value"
    METRIC_FULL = "metric_full"


class Entrypoints(Document):
    judge: Entry = "evaluation/judge.py"
    metrics: Entry = "evaluation/metrics.json"
    cases: Entry = "visible_data/cases.json"
    output_schema: Entry = "output_schema.json"
    environment: Entry = "envs/env_manifest.json"
    reference: Entry = "std_code/main.py"


class SubmissionSettings(Document):
    output_dir: Annotated[Entry, Field(pattern=r"^(\./)?outputs/?$")] = "outputs"


class Manifest(Document):
    version: Literal[1, "1"] = 1
    task_id: Id
    name: str = ""
    difficulty: TaskDifficulty = TaskDifficulty.MEDIUM
    public_bundle: Entries = ()
    private_judge_bundle: Entries = ("evaluation",)
    entrypoints: Entrypoints = Entrypoints()
    submission: SubmissionSettings = SubmissionSettings()
    max_rounds: Count = 3
    timeout_seconds: Count = 1800
    feedback_level: FeedbackLevel = FeedbackLevel.METRIC_STATUS
    feedback_text: bool = True
    """False keeps the judge's own words from the agent, for a judge that would give the answer away."""
    docker_image: str | None = None


@dataclass(frozen=True, slots=True)
class Bundle:
    folder: Path
    manifest: Manifest
    readme: str
    """The name of the file that states the task."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises `InputError`."""
        path = folder / MANIFEST
        manifest, name = Manifest.parse(read_json(path), path), Path(posixpath.abspath(folder)).name
        if manifest.task_id != name:
            raise InputError(f"{path}: task_id: {manifest.task_id!r} is not the folder's name. Write {name!r}.")
        if not (readmes := sorted(file.name for file in folder.iterdir() if file.name.lower() == "readme.md")):
            raise InputError(f"{folder}: there is no README.md. Add one that states the task.")
        return cls(folder.resolve(), manifest, readmes[0])

    @classmethod
    def of(cls, task: TaskSpec) -> Self:
        if not (task.repo_path and is_bundle(task.repo_path) and "max_rounds" in task.metadata):
            raise InputError(f"track: a judge_loop task is a folder with a {MANIFEST}. Make it one.")
        return cls.read(task.repo_path)

    @property
    def reference(self) -> Path | None:
        """A script that writes the right outputs, or else a folder of them."""
        names = (self.manifest.entrypoints.reference, "reference_outputs", "evaluation/reference_outputs")
        return next((self.folder / name for name in names if (self.folder / name).exists()), None)


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def bundle_task(folder: Path) -> TaskSpec:
    """The bundle as a task of the library that holds it."""
    bundle = Bundle.read(folder)
    manifest = bundle.manifest
    task = TaskSpec(
        id=manifest.task_id,
        name=manifest.name or manifest.task_id,
        track=TaskTrack.JUDGE_LOOP,
        difficulty=manifest.difficulty,
        task_prompt=read_text(folder / bundle.readme),
        repo_url=manifest.task_id,
        docker_image=manifest.docker_image,
        timeout_seconds=manifest.timeout_seconds,
        metadata={"language": "python", "max_rounds": manifest.max_rounds, "has_reference": bool(bundle.reference)},
    )
    return task.in_library(Path(posixpath.abspath(folder)).parent.resolve())


def find_bundles(library: Path, patterns: Sequence[str]) -> list[Path]:
    """The folders that some id or glob names. No other bundle is read, so no other can be in the way."""
    if not library.is_dir():
        raise InputError(f"{library}: no such folder. Name the one that holds the bundles.")
    folders = {folder.name: folder for folder in sorted(library.absolute().iterdir()) if is_bundle(folder)}
    chosen: dict[str, Path] = {}
    for pattern in patterns:
        if not (names := [name for name in folders if fnmatchcase(name.lower(), pattern.lower().rstrip("/"))]):
            raise InputError(f"{library} has no bundle {pattern!r}. {nearest(pattern, folders)}")
        chosen |= {name: folders[name] for name in names}
    return list(chosen.values())
