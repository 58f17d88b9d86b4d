"""The task file."""

import datetime
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from harness_evaluator.config.base import Amount, Choice, Count, Id, Spec, Strings, at_least_one, in_home, unique_names
from harness_evaluator.config.entries import ModelRole

REMOTE_PREFIXES = ("http://", "https://", "git@", "ssh://", "file://")
AGENT_TIMEOUT_SECONDS = 1800


class TaskTrack(Choice):
    SWE = "swe"
    OPEN_ENDED = "open_ended"
    MULTI_PHASE = "multi_phase"
    JUDGE_LOOP = "judge_loop"


class TaskDifficulty(Choice):
    TRIVIAL = "trivial"
    EASY = "easy"
    MEDIUM = "medium"
    HARD = "hard"


class Scoring(Choice):
    STANDARD = "standard"
    SWEBENCH = "swebench"


class RunnerName(Choice):
    PYTEST = "pytest"
    UNITTEST = "unittest"
    BUN = "bun"
    VITEST = "vitest"
    JEST = "jest"
    MOCHA = "mocha"
    NODE = "node"
    GO = "go"
    CARGO = "cargo"
    MAVEN = "maven"
    GRADLE = "gradle"


class TaskFlag(Choice):
    """A doubt about a prompt. It changes no result."""

    DICTATES_FIX = "dictates_fix"
    SAYS_TOO_LITTLE = "says_too_little"
    UNSTATED_DETAIL = "unstated_detail"


class PhaseInput(Choice):
    NONE = "none"
    DIFF = "diff"
    OUTPUT = "output"
    REVIEW_FEEDBACK = "review_feedback"


class PhaseSpec(Spec):
    name: Id
    task_prompt: str
    model_role: ModelRole = ModelRole.IMPLEMENTATION
    input: PhaseInput = PhaseInput.NONE
    timeout_seconds: Count = 600


def _one_line(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 128):
        raise ValueError(f"{name[:128]!r} is not a valid name. Use one line of up to 128 characters.")
    return name.strip()


class RubricCriterion(Spec):
    name: Annotated[str, AfterValidator(_one_line)]
    description: str
    weight: Annotated[Amount, Field(gt=0)] = 1.0
    max_score: Count = 5

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(**dict(zip(type(self).model_fields, values, strict=False)), **named)


class Rubric(Spec):
    """Weighted criteria that a judge scores."""

    criteria: Annotated[Sequence[RubricCriterion], AfterValidator(unique_names)] = Field(default_factory=list)

    def __init__(self, criteria: Sequence[RubricCriterion] = (), **named: Any) -> None:
        super().__init__(**{"criteria": criteria} if criteria else {}, **named)

    @property
    def total_weight(self) -> float:
        return sum(criterion.weight for criterion in self.criteria)

    def score_to_success(self, scores: Mapping[str, float]) -> float:
        """The weighted mean, from 0 to 1. Scores are clamped to their scale, and a missing one counts as 0."""
        earned = sum(min(max(scores.get(c.name, 0) / c.max_score, 0), 1) * c.weight for c in self.criteria)
        return earned / self.total_weight if self.criteria else 0.0


def _end_line(patch: str) -> str:
    """YAML's `|-` drops the last line ending, without which git calls a patch corrupt."""
    return patch if patch.endswith("\n") or not patch else patch + "\n"


def _absolute(folder: str) -> str:
    if not folder.startswith("/") or not posixpath.normpath(folder).strip("/"):
        raise ValueError(f"{folder!r} is not a folder of the sandbox. Write a full path, such as /testbed.")
    return posixpath.normpath(folder)


def _inside(path: str) -> str:
    if posixpath.normpath(path).split("/")[0] in ("", ".", ".."):
        raise ValueError(f"{path!r} is not inside the repository. Write a path from its root, such as build/reports.")
    return posixpath.normpath(path)


def _package_folder(path: str) -> str | None:
    return None if posixpath.normpath(path) == "." else _inside(path)


def _variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()) or name == "PATH":
        raise ValueError(f"{name!r} cannot be set. Use letters, digits and '_'; folders of programs go under `path`.")
    return name


Patch = Annotated[str, AfterValidator(_end_line)]
Variables = dict[Annotated[str, AfterValidator(_variable)], str]


class FinalState(Spec):
    """For a task that is graded by the state of its container. Folders start at the library."""

    tests: str
    """Holds test.sh, which writes the reward."""
    solution: str | None = None
    """Holds solve.sh."""
    build: str | None = None
    """Holds a Dockerfile, for a task with no `docker_image`."""
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    timeout_seconds: Count = 600
    """For the tests."""
    tests_env: Variables = Field(default_factory=dict)
    solution_env: Variables = Field(default_factory=dict)
    network: bool = False
    """It expects one, which it gets only in a run with `network: open`."""
    memory_mb: Count | None = None
    cpus: Annotated[Amount, Field(gt=0)] | None = None

    @property
    def folders(self) -> dict[str, str]:
        """Those that it names, by key."""
        return {key: folder for key in ("tests", "solution", "build") if (folder := getattr(self, key))}


class TaskSpec(Spec):
    """A piece of work, and how it is graded."""

    id: Id
    name: str
    track: TaskTrack
    difficulty: TaskDifficulty = TaskDifficulty.MEDIUM
    description: str = ""
    task_prompt: str
    flags: Annotated[tuple[TaskFlag, ...], BeforeValidator(TaskFlag.parse_list)] = ()
    repo_url: str | None = None
    repo_commit: str | None = None
    start_patch: Patch | None = None
    """Is applied to the repository before anything else, so the agent starts with it."""
    date: datetime.date | None = None
    """The set-up and the agent get no package that came out after this day."""
    repo_dir: Annotated[str, AfterValidator(_absolute)] | None = None
    """Where the repository is in `docker_image`. With no `repo_url`, the image's own copy is the repository."""
    docker_image: str | None = None
    setup_script: str | None = None
    env: Variables = Field(default_factory=dict)
    path: tuple[Annotated[str, AfterValidator(_absolute)], ...] = ()
    """Folders to search for programs, before the system's."""
    workdir: Annotated[str, AfterValidator(_package_folder)] | None = None
    """The folder of the repository in which `setup_script` and `test_command` run."""
    test_command: str | None = None
    test_runner: RunnerName | None = None
    """For a command from which it cannot be told."""
    test_report: Annotated[str, AfterValidator(_inside)] | None = None
    """The JUnit XML file that `test_command` writes, or a folder of them."""
    test_patch: Patch | None = None
    solution_patch: Patch | None = None
    fail_to_pass: Strings | None = None
    pass_to_pass: Strings | None = None
    scoring: Scoring = Scoring.STANDARD
    final_state: FinalState | None = None
    expected_files: Strings = ()
    rubric: Rubric | None = None
    phases: Annotated[tuple[PhaseSpec, ...], AfterValidator(unique_names)] = ()
    timeout_seconds: Count = 600
    """For set-up, and for the tests."""
    agent_timeout_seconds: Count | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)

    _library: Path = PrivateAttr(default_factory=Path)

    @property
    def library(self) -> Path:
        """The folder that a relative `repo_url` starts from."""
        return self._library

    @property
    def repo_path(self) -> Path | None:
        """The repository's folder, unless it is remote or there is none."""
        if self.repo_url is None or self.repo_url.startswith(REMOTE_PREFIXES):
            return None
        return self._library / in_home(Path(self.repo_url.removeprefix("tasks/")))

    def in_workdir(self, path: str) -> str:
        """The path from the repository's root of one that the task's commands name."""
        return posixpath.normpath(posixpath.join(self.workdir or "", path))

    def own_agent_seconds(self, phase: PhaseSpec | None = None) -> int | None:
        """The time that the task itself gives the agent, in one of its phases or in all."""
        if phase:
            return _if_set(phase) or self.agent_timeout_seconds
        return self.agent_timeout_seconds or _if_set(self)

    def in_library(self, library: Path) -> Self:
        task = self.model_copy()
        task._library = library
        return task

    @field_validator("test_command")
    @classmethod
    def _check_command(cls, command: str) -> str:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise ValueError(f"cannot be split into words: {error}. Check the quotes.") from None
        if not words or {"&&", "||", "|", ";", ">", "2>&1"} & set(words):
            raise ValueError("expected one command, as it runs without a shell. For more, write: sh -c '...'")
        if re.match(r"\w+=", words[0]):
            raise ValueError(f"runs without a shell, so it cannot start with {words[0]}. Put variables under `env`.")
        return command

    @field_validator("rubric", mode="before")
    @classmethod
    def _read_rubric(cls, rubric: Any) -> Any:
        return {"criteria": rubric} if isinstance(rubric, list) else rubric

    @model_validator(mode="after")
    def _check_keys_together(self) -> Self:
        """What depends on the track is checked by the track."""
        if self.repo_dir and not self.docker_image:
            raise ValueError("repo_dir: names a folder of the task's image. Add docker_image, or remove the key.")
        if self.rubric and not self.rubric.criteria:
            raise ValueError("rubric: there are no criteria. Add one, or remove the key.")
        if self.scoring is Scoring.SWEBENCH and None in (self.fail_to_pass, self.pass_to_pass):
            raise ValueError(
                "scoring: swebench counts only the tests that are listed. Add fail_to_pass and pass_to_pass."
            )
        return self


def _if_set(spec: TaskSpec | PhaseSpec) -> int | None:
    return spec.timeout_seconds if "timeout_seconds" in spec.model_fields_set else None


class TaskFile(Spec):
    tasks: Annotated[tuple[TaskSpec, ...], AfterValidator(at_least_one)]
