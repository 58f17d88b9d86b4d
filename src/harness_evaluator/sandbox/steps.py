"""What every set-up does in a sandbox, and how it says that it failed."""

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox.base import Box, Command, Sandbox

INSTALL_SECONDS = 1800


async def run_step(box: Box, name: str, command: Command) -> None:
    """Raises `SetupError`, with a sentence that starts with `name`, and the end of the command's output."""
    done = await box.run(command)
    if done.exit_code or done.timed_out:
        how = f"took over {command.timeout:g} seconds" if done.timed_out else f"ended with exit code {done.exit_code}"
        raise SetupError(f"{name} {how}.\n{done.stdout[-1000:]}{done.stderr[-2000:]}".strip())


def require_images(sandbox: Sandbox, task_id: str) -> None:
    if not sandbox.runs_images:
        raise SetupError(f"task {task_id}: docker_image: {sandbox.name} cannot run an image. Set `sandbox: docker`.")
