"""What cells share: made once by whichever needs it first, and made again if it is found damaged."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from harness_evaluator.adapters import Toolchain, create_adapter
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import HarnessError
from harness_evaluator.concurrency import Once
from harness_evaluator.config import Network, TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Box, Mount, Sandbox
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.sandbox.cached import are_intact
from harness_evaluator.tasks.mirror.boxes import UV, layer_mounts, uv_mounts
from harness_evaluator.tasks.snapshot import Snapshot


class Environment(Protocol):
    """A task made ready for boxes. Nothing that it mounts holds the tests or the reference."""

    @property
    def task(self) -> TaskSpec: ...

    @property
    def image(self) -> str | None: ...

    @property
    def mounts(self) -> tuple[Mount, ...]: ...

    @property
    def cwd(self) -> str: ...

    @property
    def programs(self) -> Sequence[str]:
        """Folders for PATH."""

    def env(self, box: Box) -> Mapping[str, str]: ...

    async def is_intact(self, sandbox: Sandbox) -> bool:
        """Whether the cache still holds all of it."""


T = TypeVar("T")
Prepared = TypeVar("Prepared", bound=Environment | Toolchain)


class Preparation:
    def __init__(self, sandbox: Sandbox, on_progress: Progress = quiet, network: Network = Network.PACKAGES) -> None:
        self.sandbox, self.on_progress, self.network, self.once = sandbox, on_progress, network, Once()
        self.broken_controls: set[str] = set()
        """The tasks whose control failed when it last ran. It is tried again before more work on them is paid for."""
        self._environments: dict[int, Environment] = {}

    async def check(self, made: Environment | Toolchain) -> bool:
        """Whether it is intact. If not, whoever asks for it next gets a new one."""
        if isinstance(made, Toolchain):
            name, is_intact = "a harness", await are_intact(self.sandbox, made.mounts)
        else:
            name, is_intact = f"task {made.task.id}", await made.is_intact(self.sandbox)
        if not is_intact and self.once.forget(made):
            self.on_progress(f"The cached files of {name} are damaged, and will be made again.")
        return is_intact

    async def about(self, environment: Environment, topic: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        """Find something out once for an environment. The one that replaces a damaged one is asked afresh."""
        self._environments[id(environment)] = environment  # so that no other object gets its id
        return await self.once((topic, id(environment)), find)

    async def toolchain(self, job: Job, image: str | None) -> Toolchain:
        def install() -> Awaitable[Toolchain]:
            return create_adapter(job.harness, job.implementer.model).prepare(self.sandbox, image, self.on_progress)

        try:
            return await self.once(("toolchain", job.harness.name, image), install)
        except SetupError as error:
            raise HarnessError(str(error)) from error.__cause__

    async def installers(self, snapshot: Snapshot) -> Toolchain:
        """What an agent needs to install packages in a box of this snapshot."""

        async def make() -> Toolchain:
            layer, uv = await layer_mounts(self.sandbox, snapshot), await uv_mounts(self.sandbox, snapshot)
            return Toolchain((*layer, *uv), (UV,) if uv else ())

        return await self.about(snapshot, "installers", make)


@dataclass(slots=True)
class CachedInputs:
    """What one attempt has taken from the cache."""

    prepared: Preparation
    is_paid: bool
    """The harness calls a model. Free work is checked only after it has failed, since it can simply run again."""
    damaged: bool = False
    _taken: list[Environment | Toolchain] = field(default_factory=list)

    async def take(self, get: Callable[[], Awaitable[Prepared]]) -> Prepared:
        """What is damaged is made again before any work is paid for."""
        made = await get()
        if self.is_paid and not await self.prepared.check(made):
            made = await get()
        self._taken.append(made)
        return made

    async def check(self) -> bool:
        """Whether all that is in use is intact. If not, it must be taken again."""
        intact = all([await self.prepared.check(made) for made in self._taken])
        if not intact:
            self.damaged, self._taken = True, []
        return intact
