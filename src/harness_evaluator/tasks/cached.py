"""Whether what a task uses of the cache is still intact."""

import asyncio
from collections.abc import Iterable

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import Mount, Sandbox, Volume
from harness_evaluator.sandbox.cache import cache_dir
from harness_evaluator.sandbox.cached import CachedFolder as CachedFolder, fill_once as fill_once


class DamagedError(SandboxError):
    def __init__(self, task_id: str) -> None:
        super().__init__(
            f"task {task_id}: its files in the cache were damaged while they were in use. Try again, and keep "
            f"whatever cleans {cache_dir()} away from it."
        )


async def are_intact(sandbox: Sandbox, mounts: Iterable[Mount], folder: CachedFolder | None = None) -> bool:
    """Whether the folder and every mounted volume are intact."""
    checks = [sandbox.is_intact(mount.source) for mount in mounts if isinstance(mount.source, Volume)]
    return all(await asyncio.gather(*checks, *([in_thread(folder.is_intact)] if folder else [])))
