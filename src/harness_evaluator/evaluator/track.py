"""What every track provides. The runner, the plan, resume, Ray and validation know a track only through this."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeVar

from harness_evaluator.adapters import AdapterInfo
from harness_evaluator.agent.agent import Agent
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.preparation import Environment, Preparation
from harness_evaluator.config import Limits, PhaseSpec, RunConfig, TaskSpec, TaskTrack
from harness_evaluator.errors import InputError, SandboxError, SetupError
from harness_evaluator.gateway import ModelLease
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import Attempt, Verdict
from harness_evaluator.sandbox import BoxSpec
from harness_evaluator.sandbox.cached import DamagedError
from harness_evaluator.scripted import Script
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.encoding import as_json, members, stored_digest
from harness_evaluator.testing.validation import REFERENCE_RUNS, UNTOUCHED_RUNS, Validation

E = TypeVar("E", bound=Environment)
T = TypeVar("T")

KEYS_OF_EVERY_TASK = frozenset(
    {"id", "name", "track", "difficulty", "description", "metadata", "task_prompt", "flags"}
    | {"docker_image", "env", "path", "timeout_seconds", "agent_timeout_seconds"}
)
_OF_A_PHASE = ("name", "task_prompt", "model_role", "input", "timeout_seconds")
_OF_A_CRITERION = ("name", "description", "weight", "max_score")
_TRIES = 3


@dataclass(frozen=True, slots=True)
class Submission:
    """Stored work, and what grading it may use."""

    change: Change
    limits: Limits
    judge: Callable[[Script], AbstractAsyncContextManager[tuple[Upstream, ModelLease]]] | None = None
    """Opens the run's judge. The script is what a scripted one answers."""

    @staticmethod
    def change_of(attempt: Attempt) -> Change:
        return Change(attempt.diff, attempt.diff_too_large, attempt.left_out)


class AttemptFolder(Protocol):
    """Files that an attempt leaves on the host. A cluster brings them back to the driver."""

    @property
    def path(self) -> Path: ...

    @property
    def private(self) -> Path: ...

    def create(self) -> None: ...

    def seal(self) -> None: ...


class Track(ABC, Generic[E]):
    """One task, as its track treats it. Each attempt gets an instance of its own."""

    name: ClassVar[TaskTrack]
    keys: ClassVar[frozenset[str]] = frozenset()
    """The task keys that it reads, beside those of every task."""
    needs_judge_model: ClassVar[bool] = False
    is_judged: ClassVar[bool] = False
    """Its verdicts come from a judge and not from tests, so `regrade` leaves them alone."""
    has_rounds: ClassVar[bool] = False
    """A judge answers each submission within the conversation, which is then shown round by round."""
    reference_name: ClassVar[str] = "reference"
    if_untouched_passes: ClassVar[str] = (
        "the untouched task passes, so any work would. Add a test that fails before the work."
    )

    def __init__(self, task: TaskSpec) -> None:
        self.task = task

    @classmethod
    def takes(cls, task: TaskSpec) -> bool:
        return task.track is cls.name

    @property
    def label(self) -> str:
        """What messages call such a task."""
        return self.name

    # Before a run: these need neither a sandbox nor the network.

    def check(self) -> None:
        """Raise `InputError` if the task lacks something that this track needs."""
        if not self.task.task_prompt.strip():
            raise InputError("task_prompt: it is empty. Say what the agent is to do.")

    def unused_keys(self) -> list[str]:
        """The keys that the task sets, and which mean nothing on this track."""
        unread = (key for key in TaskSpec.model_fields if key not in KEYS_OF_EVERY_TASK | self.keys)
        return [key for key in unread if (value := getattr(self.task, key)) and value != _default_of(key)]

    def incompatibility(self, harness: AdapterInfo) -> str | None:
        """Why the harness cannot do such a task."""
        return None

    @classmethod
    def notices(cls, tasks: list[TaskSpec], config: RunConfig) -> Iterator[str]:
        """What the user should know about running these tasks in this way."""
        yield from ()

    @property
    def phases(self) -> tuple[PhaseSpec, ...]:
        """Empty where the work is a single stretch."""
        return ()

    def most_rounds(self, config: RunConfig) -> int:
        """How often the harness may be asked to try again, with its first try."""
        return 1

    @property
    def limits(self) -> Limits:
        """Those that the task asks for. The run file's take their place."""
        return Limits()

    @property
    def needs_image(self) -> bool:
        return bool(self.task.docker_image)

    @property
    @abstractmethod
    def has_reference(self) -> bool: ...

    @abstractmethod
    def own_facts(self) -> Mapping[str, object]:
        """What a result rests on, beside the task's keys: the content of the files that they name."""

    def run_facts(self, config: RunConfig) -> Mapping[str, str]:
        """The run's settings that bear only on this track's results, as digests."""
        return {}

    def fingerprint(self) -> dict[str, str]:
        """A digest of each fact that a result rests on. Results are comparable for as long as none changes.

        Stored runs resume by these. So a new task key becomes a new fact, which is left out where the key is not set.
        """
        task = self.task
        tests = (task.test_command, task.test_report, task.test_patch, task.fail_to_pass, task.pass_to_pass)
        criteria = [members(criterion, *_OF_A_CRITERION) for criterion in task.rubric.criteria] if task.rubric else ()
        facts = {
            "track": task.track.value,
            "prompt": (task.task_prompt, [as_json(members(phase, *_OF_A_PHASE)) for phase in task.phases]),
            "set-up": (task.setup_script, task.docker_image, task.repo_dir, sorted(task.env.items()), task.path),
            "tests": (tests, task.scoring.value, *([task.test_runner.value] if task.test_runner else [])),
            "reference": task.solution_patch,
            "expected files": task.expected_files,
            "rubric": task.rubric and as_json({"criteria": criteria}),
            "time limit": task.timeout_seconds,
            **({"workdir": task.workdir} if task.workdir else {}),
            **({"start patch": task.start_patch} if task.start_patch else {}),
            **({"date": task.date.isoformat()} if task.date else {}),
            **self.own_facts(),
        }
        return {name: stored_digest(fact) for name, fact in facts.items()}

    # On a cluster

    def files(self) -> Mapping[str, Path]:
        """The host's files and folders that the task needs, by the name that each gets on another machine."""
        return {}

    def moved_to(self, folder: Path) -> TaskSpec:
        """The task, for a machine that has its `files` in this folder."""
        return self.task.in_library(folder.parent)

    def attempt_folder(self, job: Job) -> AttemptFolder | None:
        return None

    # An attempt, in this order

    def begin(self, agent: Agent) -> None:
        """Called before anything is prepared."""

    @abstractmethod
    async def prepare(self, prepared: Preparation, image: str | None) -> E:
        """Make the environment. The task's own image wins over `image`. Raises `SetupError`."""

    async def require_gradable(self, prepared: Preparation, environment: E, job: Job) -> None:
        """Raise if no work could get a verdict, so that such a task costs nothing."""

    def box_spec(self, environment: E, agent: Agent) -> BoxSpec:
        """The box in which the harness works."""
        return agent.box_spec(environment)

    @abstractmethod
    async def work(self, environment: E, agent: Agent) -> Verdict | None:
        """Let the harness work. Work that can be stored goes into `agent.change`, and `grade` is called later.

        Any other work is graded here, while its box is open, and the verdict is returned.
        """

    def end(self, attempt: Attempt) -> None:
        """Called with the outcome of `work`, however it ended."""

    async def grade(self, prepared: Preparation, environment: E, submission: Submission) -> Verdict:
        """Grade stored work, in a new box."""
        raise SetupError(f"task {self.task.id}: its work is not kept, so it cannot be graded again. Start a new run.")

    def check_regrade(self) -> None:
        """Raise `SetupError` if stored results cannot be graded again."""

    # Validation

    async def control(self, prepared: Preparation, environment: E, *, solved: bool) -> Verdict:
        """The verdict on the reference, or on no work at all. It calls no model."""
        change = Change((solved and self.task.solution_patch) or "")
        return await self.grade(prepared, environment, Submission(change, Limits()))

    async def validate(self, prepared: Preparation, environment: E) -> Validation:
        """Whether the task can tell a solution from no solution, every time."""
        verdicts = []
        for number in range(1, REFERENCE_RUNS + 1) if self.has_reference else ():
            verdicts.append(verdict := await self.control(prepared, environment, solved=True))
            if not verdict.passed:
                problem = f"the reference does not pass in run {number} of {REFERENCE_RUNS}: {verdict.message}"
                return Validation(self.task.id, (problem,), output=verdict.test_output[-2000:])
        for _ in range(UNTOUCHED_RUNS):
            verdicts.append(verdict := await self.control(prepared, environment, solved=False))
            if verdict.passed:
                return Validation(self.task.id, (self.if_untouched_passes,))
        notes = list(dict.fromkeys(caveat for verdict in verdicts for caveat in verdict.caveats))
        if not self.has_reference:
            notes.append(f"There is no {self.reference_name}, so nothing shows that the task can be solved.")
        return Validation(self.task.id, notes=tuple(notes))

    # The same for every track

    async def environment(self, prepared: Preparation, image: str | None) -> E:
        """Prepared by whichever cell needs it first."""
        return await prepared.once(self._environment_key(image), partial(self.prepare, prepared, image))

    async def with_environment(self, prepared: Preparation, image: str | None, use: Callable[[E], Awaitable[T]]) -> T:
        """If `use` fails and the environment is damaged, it is tried with a new one."""
        for _ in range(_TRIES):
            environment = await self.environment(prepared, image)
            try:
                return await use(environment)
            except (SetupError, SandboxError, OSError):
                if await prepared.check(environment):
                    raise
        raise DamagedError(self.task.id)

    async def gradable_environment(self, prepared: Preparation, job: Job) -> E:
        async def checked(environment: E) -> E:
            await self.require_gradable(prepared, environment, job)
            return environment

        return await self.with_environment(prepared, job.image, checked)

    async def grade_stored(self, prepared: Preparation, image: str | None, submission: Submission) -> Verdict:
        return await self.with_environment(prepared, image, lambda made: self.grade(prepared, made, submission))

    def _environment_key(self, image: str | None) -> tuple[str, str, str | None]:
        return "environment", self.task.id, image


def _default_of(key: str) -> object:
    return TaskSpec.model_fields[key].get_default(call_default_factory=True)
