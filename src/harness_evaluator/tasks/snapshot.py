"""Where every cell of a task starts: its repository, as one commit, and its dependencies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_evaluator.config import TaskSpec
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import WORKSPACE, Box, Command, Mount, Sandbox
from harness_evaluator.sandbox.base import Progress, quiet
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sandbox.npm import bun
from harness_evaluator.sandbox.steps import require_images
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.cached import DamagedError, are_intact
from harness_evaluator.tasks.dependencies import mentions
from harness_evaluator.tasks.environment import ENVIRONMENT, PYTHON_PROGRAMS, build_environment
from harness_evaluator.tasks.trees import Tree

REPOSITORY = f"{WORKSPACE}/repo"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Holds neither the hidden tests nor the reference in anything that it mounts."""

    task: TaskSpec
    image: str | None
    tree: Tree
    sandbox: str
    tools: tuple[Mount, ...] = ()
    programs: tuple[str, ...] = ()
    """Folders for PATH."""
    python: bool = False
    """It has a virtual environment."""

    @property
    def key(self) -> str:
        return digest(self.sandbox, self.image, self.tree.key, self.tools, self.programs, sorted(self.task.env.items()))

    @property
    def cwd(self) -> str:
        return self.task.repo_dir or REPOSITORY

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return (Mount(self.tree.folder, self.cwd, copy=True), *self.tools)

    async def is_intact(self, sandbox: Sandbox) -> bool:
        """Whether the cache still holds all of it. Once it is not, it never is again: prepare another."""
        return await are_intact(sandbox, self.tools, self.tree.cached)

    async def require_intact(self, sandbox: Sandbox) -> None:
        if not await self.is_intact(sandbox):
            raise DamagedError(self.task.id)

    def env(self, box: Box) -> dict[str, str]:
        ours = {"HARNESS_EVALUATOR_REPO": box.path(self.cwd), "HARNESS_EVALUATOR_ENV": box.path(ENVIRONMENT)}
        return ours | ({"VIRTUAL_ENV": box.path(ENVIRONMENT)} if self.python else {}) | self.task.env

    def command(self, box: Box, argv: Sequence[str], timeout: float | None = None) -> Command:
        """A command in the repository, with the task's dependencies at hand."""
        return Command(argv, self.cwd, self.env(box), self.programs, timeout=timeout)


async def prepare_snapshot(
    sandbox: Sandbox, task: TaskSpec, image: str | None = None, on_progress: Progress = quiet
) -> Snapshot:
    """The task's snapshot, built now unless it is cached. The task's own image wins over `image`."""
    if task.final_state:
        raise SetupError(f"task {task.id}: it is graded by its container's final state, which only a run has.")
    if task.docker_image:
        require_images(sandbox, task.id)
    tree = await repositories.export(sandbox, task, on_progress)
    snapshot = Snapshot(task, task.docker_image or image, tree, sandbox.name, programs=task.path)
    if mentions(task, tree, "bunx?"):
        package = await bun(sandbox, snapshot.image, on_progress=on_progress)
        snapshot = replace(snapshot, tools=(package.mount,), programs=(*task.path, package.bin))
    python = mentions(task, tree, PYTHON_PROGRAMS)
    if not (task.setup_script or (python and not task.docker_image)):
        return snapshot
    snapshot = replace(snapshot, programs=(f"{ENVIRONMENT}/bin", *snapshot.programs), python=python)
    environment = await build_environment(sandbox, snapshot, on_progress)
    return replace(snapshot, tree=environment.tree, tools=(*snapshot.tools, environment.mount))
