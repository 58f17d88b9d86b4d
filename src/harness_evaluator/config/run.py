"""The run file, the limits of a cell, and which of a run's values are secrets."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from harness_evaluator.config.base import Amount, Choice, Count, Id, Spec, Strings, UserPath, at_least_one, unique_names
from harness_evaluator.config.entries import HarnessSpec, Instructions, ModelSpec, Provider
from harness_evaluator.config.files import read_yaml
from harness_evaluator.config.ignored import WithIgnoredKeys, ignored_image, notice
from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS, PhaseSpec, TaskDifficulty, TaskSpec, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.masking import SHORTEST_SECRET

DEFAULT_DB = Path("harness_evaluator_results.db")
DEFAULT_MARGIN = 0.1
DEFAULT_JUDGE = ModelSpec(name="claude-sonnet-5", provider=Provider.ANTHROPIC)
_SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S)|SECRET|PASS|AUTH(?!OR(_|$))|CREDENTIAL|COOKIE|HEADER|DSN|WEBHOOK|(^|_)(PAT|PWD)$", re.IGNORECASE
)
_ORDINARY_WORD = re.compile(r"KEY(RING|BOARD|WORD|MAP)|PORTKEY|BYPASS|PASS_?THROUGH|TOKENI[SZ]ER", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_WORD = re.compile(r"[\w+.~-]+")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_SHORTEST_LINE = 16
_SHORTEST_VALUE = 4


class Limits(Spec):
    """What one cell may use."""

    memory_mb: Count | None = None
    cpus: Annotated[Amount, Field(gt=0)] | None = None
    pids: Count | None = None
    disk_mb: Count | None = None

    def over(self, other: "Limits") -> Self:
        """These limits, and the other's where these set none."""
        return self.model_copy(update=other.model_dump() | self.model_dump(exclude_none=True))


class Defaults(Spec):
    """A run stores these with its first result, and keeps them when a later release has others."""

    agent_timeout_seconds: Count
    limits: Limits = Limits()


DEFAULTS = Defaults(
    agent_timeout_seconds=AGENT_TIMEOUT_SECONDS, limits=Limits(memory_mb=8192, pids=4096, disk_mb=20_480)
)


def own_image(image: str | None) -> str | None:
    """None for the other harness-evaluator's published image. Ours is built on first need."""
    return None if ignored_image(image) else image


class SandboxKind(Choice):
    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    DOCKER = "docker"
    PODMAN = "podman"
    LOCAL = "local"


class Network(Choice):
    NONE = "none"
    PACKAGES = "packages"
    OPEN = "open"


class ExecutorKind(Choice):
    LOCAL = "local"
    RAY = "ray"


class StopRule(Choice):
    NEVER = "never"
    WHEN_SETTLED = "when_settled"


class Thinking(Choice):
    DISABLED = "disabled"
    ADAPTIVE = "adaptive"


class LoopSettings(Spec):
    """How the cells of the judge-loop track run. For a key that is left out, the task or the harness decides."""

    max_rounds: Annotated[Count, Field(le=1000)] | None = None
    timeout_seconds: Count | None = None
    max_turns_per_round: Count | None = None
    temperature: Annotated[Amount, Field(le=2)] | None = None
    thinking: Thinking | None = None
    system_prompt: str | None = None
    runs_dir: UserPath | None = None
    """Where run folders go. By default, beside the database."""


LOOP_KEYS = ("max_rounds", "timeout_seconds", "max_turns_per_round", "temperature", "thinking", "system_prompt")
"""Those of `LoopSettings` that bear on a result. Stored runs resume by their digest, in this order."""


class TaskSample(Spec):
    """A seeded draw from the selected tasks."""

    size: Count
    seed: int = 0


def check_margin(margin: float) -> float:
    if not 0 <= margin < 1:
        raise ValueError(f"expected a share from 0 to below 1, found {margin:g}. For 10 points, write 0.1.")
    return margin


def require_margin(margin: float, name: str = "margin") -> None:
    """For one that is given outside a run file. Raises `InputError`."""
    try:
        check_margin(margin)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def in_seeded_order(task_ids: Iterable[str], seed: int) -> list[str]:
    """Ranked by a hash, so tasks keep their order when others join them. It is unrelated to a sample's draw."""
    return sorted(task_ids, key=lambda task_id: hashlib.sha256(f"order:{seed}:{task_id}".encode()).digest())


class RunConfig(WithIgnoredKeys):
    """A matrix of harnesses, models, tasks and repeats, and how to run it."""

    name: Id
    description: str = ""
    harnesses: Annotated[tuple[HarnessSpec, ...], AfterValidator(at_least_one), AfterValidator(unique_names)]
    models: Annotated[tuple[ModelSpec, ...], AfterValidator(at_least_one), AfterValidator(unique_names)]
    judge: ModelSpec | None = None
    tasks: Annotated[Strings, AfterValidator(at_least_one)]
    """Ids or globs."""
    tracks: Annotated[tuple[TaskTrack, ...], BeforeValidator(TaskTrack.parse_list)] = ()
    difficulties: Annotated[tuple[TaskDifficulty, ...], BeforeValidator(TaskDifficulty.parse_list)] = ()
    sample: TaskSample | None = None
    task_library_path: UserPath | None = None
    repeats: Count = 5
    stop: StopRule = StopRule.NEVER
    margin: Annotated[Amount, AfterValidator(check_margin)] = DEFAULT_MARGIN
    """The pass rate that a team would give up for a cheaper arm."""
    seed: int = 0
    """Of the order of tasks under `stop: when_settled`, and so of a pilot's tasks."""
    budget_usd: Amount | None = None
    cell_budget_usd: Amount | None = None
    agent_timeout_seconds: Count | None = None
    """In place of every task's own."""
    outage_wait_seconds: Amount = 1800
    parallel_runs: Annotated[Count, Field(le=4096)] = 1
    sandbox: SandboxKind = SandboxKind.AUTO
    docker_image: str | None = None
    network: Network = Network.PACKAGES
    limits: Limits = Limits()
    instructions: Instructions = Instructions.MIRROR
    judge_loop: LoopSettings = LoopSettings()
    executor: ExecutorKind = ExecutorKind.LOCAL
    results_db: UserPath = DEFAULT_DB

    ignored_in = "run"
    _defaults: Defaults = PrivateAttr(DEFAULTS)

    @classmethod
    def from_yaml(cls, path: str | Path) -> Self:
        return cls.parse(read_yaml(Path(path)), path)

    @property
    def defaults(self) -> Defaults:
        return self._defaults

    def with_defaults(self, defaults: Defaults) -> Self:
        config = self.model_copy()
        config._defaults = defaults
        return config

    def limits_over(self, own: Limits) -> Limits:
        """What a cell may use, given the limits that its task asks for."""
        return self.limits.over(own).over(self._defaults.limits)

    def instructions_of(self, harness: HarnessSpec) -> Instructions:
        return harness.instructions or self.instructions

    def agent_seconds(self, task: TaskSpec, phase: PhaseSpec | None = None) -> int:
        return self.agent_timeout_seconds or task.own_agent_seconds(phase) or self._defaults.agent_timeout_seconds

    def notices(self) -> Iterator[str]:
        yield from super().notices()
        images = [self.docker_image, *(harness.docker_image for harness in self.harnesses)]
        for name in filter(None, map(ignored_image, images)):
            yield f"docker_image {notice('docker_image', name)}"
        for entry in (*self.harnesses, *self.models):
            yield from entry.notices()


def is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(_ORDINARY_WORD.sub("", name)) or any(_random_words(_LOGIN.sub("", value))))


def secrets_of(config: RunConfig) -> tuple[str, ...]:
    """Every text to mask: each secret as it is, and as JSON spells it, also inside a tool call's arguments."""
    found = {part for harness in config.harnesses for item in harness.values_in_the_box for part in _parts(*item)}
    for _ in range(2):
        found |= {json.dumps(text, ensure_ascii=escaped)[1:-1] for text in found for escaped in (True, False)}
    return tuple(sorted(found))


def _parts(name: str, value: str) -> Iterator[str]:
    """An agent may print only the part that matters, such as the token after "Bearer"."""
    for login in _LOGIN.findall(value):
        yield from (login, login.partition(":")[2])
    if is_secret(name, value):
        yield value.strip()
        yield from _random_words(value)
        yield from (line for line in value.splitlines() if len(line) >= _SHORTEST_LINE)
        if _SHORTEST_VALUE <= len(value) < SHORTEST_SECRET:  # too short to be masked on its own
            yield f"{name}={value}"


def _random_words(value: str) -> Iterator[str]:
    """Those with a long unbroken run of both letters and digits, which no name or number has."""
    for word in _WORD.findall(value):
        if any(not (run.isalpha() or run.isdigit()) for run in _LONG_RUN.findall(word)):
            yield word
