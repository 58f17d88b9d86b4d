"""What a whole cell costs (work, collect, grade and record), against its test command alone, in the same run.

`oracle` solves a task of one pytest test. The command alone runs after each cell, on a repository that is already
solved, so both see the same load. Name `bubblewrap` or `docker` to run only that half.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from unittest import mock

from harness_evaluator.config import RunConfig, SandboxKind
from harness_evaluator.orchestrator import Observer, execute, make_plan
from harness_evaluator.records import Row
from harness_evaluator.sandbox import Box, File, Recipe, Sandbox, cache_dir, choose
from harness_evaluator.sandbox.containers.images import runner_tag
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot
from tests.engines import real_engine
from tests.support import TINY_TEST, run_file, tiny_task

CELLS = {"bubblewrap": 40, "docker": 15}
TARGETS = {"bubblewrap": 1.6, "docker": 4.0}
TESTS = ["-m", "pytest", "tests/"]
SOLVED = {"answer.py": "VALUE = 2\n", "tests/__init__.py": "", "tests/test_answer.py": TINY_TEST}


class Stopwatch(Observer):
    """A cell's time runs from the end of the one before it, so nothing that the run does is left out."""

    def __init__(self, alone: Callable[[], object]) -> None:
        self.alone, self.since = alone, time.perf_counter()
        self.pairs: list[tuple[float, float]] = []

    def cell_ended(self, row: Row) -> None:
        ended = time.perf_counter()
        if row.exit_class != "pass":
            sys.exit(f"A cell did not pass: {row.error_message}")
        self.alone()
        self.pairs.append((ended - self.since, time.perf_counter() - ended))
        self.since = time.perf_counter()


def on_the_host(sandbox: Sandbox, snapshot: Snapshot, folder: Path) -> list[str]:
    for name, text in SOLVED.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    # The same Python and the same packages. The box's own environment points at paths that only a box has.
    subprocess.run([sandbox.tools.python, "-m", "venv", "--without-pip", folder / "env"], check=True)
    shutil.rmtree(folder / "env/lib")
    (folder / "env/lib").symlink_to(cache_dir() / "volumes" / snapshot.tools[0].source.name / "lib")
    return ["env", "-i", f"--chdir={folder}", "env/bin/python", *TESTS]


async def in_one_container(sandbox: Sandbox, snapshot: Snapshot) -> list[str]:
    async def fill(box: Box) -> None:
        await box.write({f"/solved/{name}": File(text.encode()) for name, text in SOLVED.items()})

    (solved,), (environment,) = await sandbox.build(Recipe(repr(SOLVED), ("/solved",), fill)), snapshot.tools
    mounts = [f"--volume={solved.name}:/solved", f"--volume={environment.source.name}:{environment.at}:ro"]
    command = [runner_tag(sandbox.engine.platform), f"{environment.at}/bin/python", *TESTS]
    return ["docker", "run", "--rm", "--network=none", "--workdir=/solved", *mounts, *command]


async def measure(kind: str, folder: Path) -> bool:
    tiny_task(folder, test_command=f"python {' '.join(TESTS)}")
    path = run_file(folder, sandbox=kind, repeats=CELLS[kind] + 1, parallel_runs=1)
    plan, sandbox = make_plan(RunConfig.from_yaml(path), path), await choose(SandboxKind(kind), "benchmark")
    snapshot = await prepare_snapshot(sandbox, plan.tasks["tiny"])
    argv = await in_one_container(sandbox, snapshot) if kind == "docker" else on_the_host(sandbox, snapshot, folder)
    stopwatch = Stopwatch(lambda: subprocess.run(argv, check=True, capture_output=True))
    await execute(plan, stopwatch)
    cell, alone = map(median, zip(*stopwatch.pairs[1:], strict=True))  # the first pair warms the caches
    baseline = "one docker run" if kind == "docker" else "the bare command"
    value, target = f"{cell * 1000:.0f} ms, {cell / alone:.2f}x {baseline}'s {alone * 1000:.0f} ms", TARGETS[kind]
    met = cell <= target * alone
    print(f"{kind + ' cell':<24}{value:<52}{f'at most {target:g}x':<16}{'ok' if met else 'MISSED'}")
    return met


def main(kind: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        if kind == "bubblewrap":
            return asyncio.run(measure(kind, Path(folder)))
        with real_engine(kind) as engine, mock.patch.dict(os.environ, engine.env):
            return asyncio.run(measure(kind, Path(folder)))


if __name__ == "__main__":
    results = [main(kind) for kind in sys.argv[1:] or TARGETS]
    sys.exit(0 if all(results) else 1)
