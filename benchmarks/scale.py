"""Whether time per cell and the orchestrator's memory stay flat as a run grows.

Each run is the real command: `oracle` in bubblewrap. The task's one test is a shell script, so that little
but our own work is timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.memory import peak_megabytes
from tests.support import IN_SHELL, PROGRAM, run_file, tiny_task

SIZES = (1_000, 10_000)
MAX_TIME_RATIO = 1.25
MAX_MEMORY_RATIO = 1.25
MAX_MEGABYTES = 300


@dataclass(frozen=True)
class Measure:
    ms_per_cell: float
    megabytes: float
    stored_bytes: float


def measure(folder: Path, cells: int) -> Measure:
    path = run_file(folder, repeats=cells, parallel_runs=os.cpu_count(), results_db=str(folder / f"{cells}.db"))
    command = [*PROGRAM, "run", path, "--json", "--no-progress"]
    began, peak = time.monotonic(), 0.0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.1)
        results = json.loads(process.communicate()[0])["results"]
    assert results == cells, f"only {results} of {cells} cells have a result"
    seconds, stored = time.monotonic() - began, (folder / f"{cells}.db").stat().st_size
    return Measure(seconds / cells * 1000, peak, stored / cells)


def main() -> int:
    sizes = [int(size) for size in sys.argv[1:]] or SIZES
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tiny_task(folder, **IN_SHELL)
        measure(folder, 1)  # fills the caches
        measures = [measure(folder, size) for size in sizes]
    print("A run's growth")
    for size, found in zip(sizes, measures, strict=True):
        print(f"  {size:>7,} cells  {found.ms_per_cell:6.1f} ms per cell  {found.megabytes:5.0f} MB", end="")
        print(f"  {found.stored_bytes / 1000:.1f} KB stored per cell")
    small, large = measures[0], measures[-1]
    slower, larger = large.ms_per_cell / small.ms_per_cell, large.megabytes / small.megabytes
    print(
        f"  time per cell {slower:.2f}× (at most {MAX_TIME_RATIO}), memory {larger:.2f}× (at most {MAX_MEMORY_RATIO})"
    )
    return int(slower > MAX_TIME_RATIO or larger > MAX_MEMORY_RATIO or large.megabytes > MAX_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
