"""A task that has no repository: the agent works on a whole container, whose final state is graded."""

import asyncio
import base64
import posixpath
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.config.task import FinalState
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.sandbox import Box, BoxSpec, Command, File, Mount, Sandbox
from harness_evaluator.sandbox.cache import cache_dir
from harness_evaluator.tasks.encoding import stored_digest
from harness_evaluator.tasks.folders import list_files, read_file

LOGS, TESTS, SOLUTION = "/logs", "/tests", "/solution"


@dataclass(frozen=True, slots=True)
class ContainerEnvironment:
    """Where such a task takes place. No box holds `tests` or `solution` until they are put there."""

    task: TaskSpec
    state: FinalState
    image: str
    cwd: str
    is_root: bool
    tests: Mapping[str, File]
    solution: Mapping[str, File]

    @property
    def solution_script(self) -> str | None:
        """Shell commands that bring the reference along, and run it."""
        if not self.solution:
            return None
        lines = []
        for path, file in self.solution.items():
            name, text = shlex.quote(f"{SOLUTION}/{path}"), base64.encodebytes(file.content).decode()
            lines += [f"mkdir -p {shlex.quote(posixpath.dirname(f'{SOLUTION}/{path}'))}"]
            lines += [f"base64 -d > {name} <<'END_'\n{text}END_", *([f"chmod +x {name}"] * file.executable)]
        # In a session of its own, so that the servers which it starts are still there for the tests.
        launcher = "$(setsid -w true 2>/dev/null && echo setsid -w)"
        return "\n".join([*lines, f"({script_line(f'{SOLUTION}/solve.sh', self.state.solution_env, launcher)})\n"])

    @asynccontextmanager
    async def open(self, sandbox: Sandbox, spec: BoxSpec) -> AsyncIterator[Box]:
        """A box of the task's image, in which a server outlives the command that started it."""
        (empty := cache_dir() / "empty").mkdir(parents=True, exist_ok=True)
        writable = () if self.is_root else (Mount(empty, at, copy=True) for at in (LOGS, TESTS, SOLUTION))
        spec = replace(spec, image=self.image, mounts=(*spec.mounts, *writable), as_image_user=True)
        async with sandbox.open(spec) as box, _sparing_daemons(box):
            folders = [f"{LOGS}/{name}" for name in ("agent", "verifier", "artifacts")]
            if (done := await box.run(Command(["mkdir", "-p", *folders, self.cwd], "/"))).exit_code:
                raise SetupError(f"task {self.task.id}: its folders cannot be made in the image.\n{done.stderr}")
            yield box


def script_line(script: str, env: Mapping[str, str], launcher: str = "") -> str:
    """Runs one of the task's scripts with the home folder that its image was built with."""
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in env.items())
    home = 'user=$(id -un 2>/dev/null) && eval "export HOME=~$user"'
    shell = '"$(command -v bash || echo sh)"'  # for a script with no #! line
    return f"{home}; {exports}chmod +x {script}; exec {launcher} {shell} -c {script} </dev/null"


@asynccontextmanager
async def _sparing_daemons(box: Box) -> AsyncIterator[None]:
    """A container ends its daemons with its last command. So one command waits until the box closes."""
    began: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(box.run(Command(["sh", "-c", "echo; kill -STOP $$"], "/", on_line=began.set_result)))
    try:
        await asyncio.wait([began, waiting], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        yield
    finally:
        waiting.cancel()
        with suppress(SandboxError):
            await asyncio.wait([waiting])
            if not waiting.cancelled():
                waiting.result()


async def prepare_scene(sandbox: Sandbox, task: TaskSpec) -> ContainerEnvironment:
    """Builds or pulls the task's image, unless the engine has it."""
    state = task.final_state
    assert state
    tests = await in_thread(_scripts, task, "tests", state.tests, "test.sh")
    solution = await in_thread(_scripts, task, "solution", state.solution, "solve.sh") if state.solution else {}
    image = task.docker_image or await sandbox.build_image(task.library / (state.build or ""))
    async with sandbox.open(BoxSpec(image, as_image_user=True)) as box:
        is_root = (await box.run(Command(["id", "-u"], "/"))).stdout.strip() == "0"
    return ContainerEnvironment(
        task, state, image, state.workdir or await sandbox.workdir_of(image), is_root, tests, solution
    )


def _scripts(task: TaskSpec, key: str, folder: str, entry: str) -> dict[str, File]:
    if entry not in (files := _read(task.library / folder)):
        raise SetupError(f"task {task.id}: final_state.{key}: {task.library / folder} has no {entry}. Check the path.")
    return files


def _read(folder: Path) -> dict[str, File]:
    return (
        {path: read_file(folder, path) for path in sorted(list_files(folder, artifacts=True))}
        if folder.is_dir()
        else {}
    )


def state_facts(task: TaskSpec, state: FinalState) -> dict[str, object]:
    """For the task's fingerprint."""

    def content(folder: str | None) -> str | None:
        return folder and stored_digest([stored_digest(item) for item in _read(task.library / folder).items()])

    box = (state.workdir, state.network, state.memory_mb, state.cpus)
    return {
        "repository": (content(state.build), box),
        "tests": (content(state.tests), sorted(state.tests_env.items()), state.timeout_seconds),
        "reference": (content(state.solution), sorted(state.solution_env.items())),
    }
