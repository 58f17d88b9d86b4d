"""A harness from PyPI, installed once into a virtual environment of its own."""

from harness_evaluator.adapters.records import Toolchain
from harness_evaluator.sandbox.base import TOOLS, Box, BoxSpec, Command, Mount, Progress, Recipe, Sandbox
from harness_evaluator.sandbox.steps import INSTALL_SECONDS, run_step

INSTALL = 'uv venv --quiet --python "$1" venv && uv pip install --quiet --compile-bytecode --python venv -- "$2"'


async def python_package(
    sandbox: Sandbox, name: str, version: str, python: str, image: str | None, on_progress: Progress
) -> Toolchain:
    """The environment is `venv` in the toolchain's root. `python` is the range of versions that the package needs."""
    root, request = f"{TOOLS}/pypi/{name.partition('[')[0]}", f"{name}=={version}"

    async def fill(box: Box) -> None:
        on_progress(f"Installing {name} {version}")
        # Where the sandbox has no Python that suits, uv fetches one, which must outlast this box.
        env = {"UV_PYTHON_DOWNLOADS": "automatic", "UV_PYTHON_INSTALL_DIR": box.path(f"{root}/python")}
        command = Command(["sh", "-c", INSTALL, "sh", python, request], root, env, timeout=INSTALL_SECONDS)
        await run_step(box, f"Could not install {request}: uv", command)

    (volume,) = await sandbox.build(Recipe(f"pypi {request}", (root,), fill, BoxSpec(image=image)))
    return Toolchain((Mount(volume, root),), (), version, root)
