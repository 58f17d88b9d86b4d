"""What a large repository costs: the cache for ten commits of it, and a cell's time against one `cp -a` of it.

The repository is made of the standard library's source, cut into files. Each commit edits 20 files, spread over it.
`oracle` solves a task whose test is a shell script, so a cell is little but its set-up and grading. Cells are timed
with an overlay, where this user can mount one, and with a copy. Name `1` to skip the repository of five times the size.
"""

import asyncio
import os
import random
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from unittest import mock

from harness_evaluator.config import RunConfig, SandboxKind
from harness_evaluator.orchestrator import Observer, execute, make_plan
from harness_evaluator.records import Row
from harness_evaluator.sandbox import File, choose, files
from harness_evaluator.sandbox.bubblewrap import Bubblewrap
from harness_evaluator.sandbox.cache import scratch
from harness_evaluator.sandbox.overlay import overlays_work
from harness_evaluator.tasks.git import commit_stream, git
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.support import IN_SHELL, run_file, tiny_task
from tests.tasks.projects import task_on

FILES, FILE_BYTES, COMMITS, EDITS, CELLS = 6000, 10_000, 10, 20, 7
MOST_MB, MOST_COPIES, LARGER = 300, 4, 5
# It does more than install, so each commit gets an environment of its own.
SET_UP = {"setup_script": "python -c 'print(1)' > generated.txt", "test_command": "python -m pytest"}


@dataclass
class Costs:
    megabytes: dict[str, float]
    seconds: dict[str, tuple[float, float]]
    """Of a cell, and of the `cp -a` that ran beside it."""


def source_lines() -> Iterator[bytes]:
    library = Path(sysconfig.get_path("stdlib"))
    modules = sorted(path for path in library.rglob("*.py") if not {"site-packages", "test"} & set(path.parts))
    return cycle(line for module in modules for line in module.read_bytes().splitlines(keepends=True))


def commit(folder: Path, contents: dict[str, bytes], parent: str | None = None) -> str:
    """Straight into a pack, which is far quicker than a file for each object."""
    changes = ((name, File(content)) for name, content in contents.items())
    git(folder, "fast-import", "--quiet", stdin=commit_stream("main", changes, parent))
    return git(folder, "rev-parse", "main").decode().strip()


def make_history(folder: Path, scale: int) -> list[str]:
    chance, lines, contents = random.Random(0), source_lines(), {}
    for number in range(FILES * scale):
        text, size = bytearray(b"# Module %d\n" % number), chance.expovariate(1 / FILE_BYTES)
        while len(text) < size:
            text += next(lines)
        contents[f"src/package_{number // 200}/part_{number // 10}/module_{number}.py"] = bytes(text)
    git(folder.parent, "init", "--quiet", "--initial-branch=main", folder.name)
    commits = [commit(folder, {**contents, "answer.py": b"VALUE = 1\n"})]
    while len(commits) < COMMITS:
        edited = chance.sample(sorted(contents), EDITS)
        contents |= {name: contents[name] + b"".join(islice(lines, 5)) for name in edited}
        commits.append(commit(folder, {name: contents[name] for name in edited}, commits[-1]))
    git(folder, "reset", "--quiet", "--hard")
    return commits


async def cache_megabytes(repository: Path, commits: list[str], cache: Path, keys: dict[str, str]) -> float:
    with mock.patch.dict(os.environ, HARNESS_EVALUATOR_CACHE=str(cache)):
        sandbox = await choose(SandboxKind.BUBBLEWRAP, "benchmark")
        for name in commits:
            await prepare_snapshot(sandbox, task_on(repository, repo_commit=name, **keys))
    return int(subprocess.check_output(["du", "-s", "--block-size=1", cache]).split()[0]) / 1e6


class Stopwatch(Observer):
    """A cell's time runs from the end of the copy before it, so nothing that the run does is left out."""

    def __init__(self, repository: Path, copy: Path) -> None:
        self.argv, self.copy = ["cp", "-a", repository / "src", copy], copy  # the files alone, without .git
        self.since, self.pairs = time.perf_counter(), list[tuple[float, float]]()

    def cell_ended(self, row: Row) -> None:
        ended = time.perf_counter()
        if row.exit_class != "pass":
            sys.exit(f"A cell did not pass: {row.error_message}")
        subprocess.run(self.argv, check=True)
        self.pairs.append((ended - self.since, time.perf_counter() - ended))
        files.remove_in_parallel(self.copy)
        self.since = time.perf_counter()


async def cell_seconds(repository: Path, folder: Path) -> tuple[float, float]:
    tiny_task(folder, repo_url=str(repository), **IN_SHELL)
    path, stopwatch = run_file(folder, repeats=CELLS + 1, parallel_runs=1), Stopwatch(repository, folder / "copy")
    await execute(make_plan(RunConfig.from_yaml(path), path), stopwatch)
    cell, copy = map(median, zip(*stopwatch.pairs[1:], strict=True))  # the first pair warms the caches
    return cell, copy


async def measure(folder: Path, scale: int) -> Costs:
    repository, costs = folder / "repository", Costs({}, {})
    commits = make_history(repository, scale)
    for name, keys in {"cache": {}, "cache, with set-up": SET_UP}.items():
        costs.megabytes[name] = await cache_megabytes(repository, commits, folder / name, keys)
    with mock.patch.dict(os.environ, HARNESS_EVALUATOR_CACHE=str(folder / "cache")):
        if await overlays_work("benchmark-"):
            costs.seconds["cell, overlay"] = await cell_seconds(repository, folder / "overlay")
        with mock.patch.object(Bubblewrap, "_to_overlay", return_value=None):
            costs.seconds["cell, copy"] = await cell_seconds(repository, folder / "copied")
    return costs


async def costs_at(scale: int) -> Costs:
    async with scratch("benchmark-") as folder:
        return await measure(folder, scale)


def report(name: str, value: str, figure: float, target: float, unit: str) -> bool:
    print(f"{name:<32}{value:<48}{f'at most {target:g}{unit}':<18}{'ok' if figure <= target else 'MISSED'}", flush=True)
    return figure <= target


def main(with_larger: bool) -> bool:
    small, met = asyncio.run(costs_at(1)), []
    for name, size in small.megabytes.items():
        met.append(report(name, f"{size:.0f} MB", size, MOST_MB, " MB"))
    for name, (cell, copy) in small.seconds.items():
        value = f"{cell * 1000:.0f} ms, {cell / copy:.2f}x cp -a's {copy * 1000:.0f} ms"
        met.append(report(name, value, cell / copy, MOST_COPIES, "x"))
    large = asyncio.run(costs_at(LARGER)) if with_larger else Costs({}, {})
    for name, size in large.megabytes.items():
        growth = size / small.megabytes[name]
        met.append(report(f"{name}, {LARGER}x files", f"{size:.0f} MB, {growth:.2f}x as much", growth, LARGER, "x"))
    for name, (cell, copy) in large.seconds.items():
        growth = cell / small.seconds[name][0]
        value = f"{cell * 1000:.0f} ms, {growth:.2f}x as long, {cell / copy:.2f}x cp -a"
        met.append(report(f"{name}, {LARGER}x files", value, growth, LARGER, "x"))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(with_larger=sys.argv[1:] != ["1"]) else 1)
