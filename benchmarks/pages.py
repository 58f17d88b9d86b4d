"""The dashboard's pages and `report`, on simulated runs of 10,000 and 100,000 cells.

Each page is timed on its first load from a dashboard that has just started, until it is complete.
"""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args
from urllib.request import ProxyHandler, build_opener

from benchmarks.memory import peak_megabytes
from benchmarks.simulation import simulate_many
from harness_evaluator.dashboard.selection import Sort
from harness_evaluator.store import Store
from harness_evaluator.store.database import ROW_COLUMNS

SIZES = (10_000, 100_000)
MAX_PAGE_MS, MAX_REPORT_SECONDS, MAX_REPORT_MB = 500, 30, 500
LIVE_LOADS = 20
PROGRAM = (sys.executable, "-m", "harness_evaluator")
RUN = "simulated"
FILLING_IN = re.compile(rb"Reading the run|a little behind")
EMPTY = re.compile(rb"No attempt with a result|No call to a model")


@dataclass(frozen=True)
class Measure:
    ready_seconds: float
    pages_ms: dict[str, float]
    live_ms: float
    report_seconds: float
    report_mb: float
    across_runs_ms: float
    across_runs_seconds: float


def addresses(database: Path, cells: int) -> list[str]:
    with Store.read(database) as store:
        sql = "SELECT cell_id FROM captures JOIN calls ON id = call_id GROUP BY cell_id ORDER BY count(*) DESC"
        longest = store.row(RUN, store.connection.execute(sql).fetchone()[0])
    rival = longest.cell_id.replace(longest.harness, "cedar" if longest.harness != "cedar" else "alder")
    run, last = f"/run/{RUN}", f"page={cells}"
    queries = [
        *("per_page=500", last, "harness=fir", f"model=model-b&track=swe&{last}", "task_id=none"),
        *(f"sort={column}&order={order}&{last}" for column in get_args(Sort) for order in ("asc", "desc")),
        *(f"min_success=0.5&sort=total_cost&{last}", f"track=swe&sort=latency_ms&{last}", f"status=completed&{last}"),
        f"exit_class=fail&error_class=crash&harness=elm&sort=success&{last}",
        *(f"task=TASK&sort=total_tokens&{last}", f"reviewer=(none)&{last}", f"min_success_pct=50&{last}"),
        *(f"finding=false_success&sort=total_cost&{last}", "finding=false_success&harness=fir&per_page=500"),
    ]
    return [
        *("/", run, f"{run}/tasks", f"{run}/tasks?{last}", f"{run}/anatomy", f"{run}/failures", f"{run}/reproduce"),
        f"{run}/findings",
        *(f"{run}/cell/{longest.cell_id}", f"{run}/compare?a={longest.cell_id}&b={rival}"),
        *(f"{run}?{query}" for query in queries),
        *(
            "/api/runs",
            *(f"/api{run}{tail}" for tail in ("", "?per_page=500", "/decisions", "/leaderboard", "/status", "/errors")),
        ),
    ]


@contextmanager
def dashboard(database: Path) -> Iterator[str]:
    command = [*PROGRAM, "dashboard", "--db", database, "--port", "0", "--token", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.]+:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


def load(url: str) -> tuple[float, bool]:
    """Its milliseconds, and whether the page is still filling in."""
    opener = build_opener(ProxyHandler({}))
    began = time.perf_counter()
    with opener.open(url, timeout=60) as response:
        body = response.read()
    took = time.perf_counter() - began
    assert not EMPTY.search(body), f"{url} shows nothing"
    return took * 1000, bool(FILLING_IN.search(body))


def load_ms(url: str) -> float:
    """A page that is still filling in is loaded until it has, and all of that time counts."""
    took, filling_in = load(url)
    while filling_in:
        assert took < 120_000, f"{url} shows nothing"
        time.sleep(0.1)
        again, filling_in = load(url)
        took += 100 + again
    return took


def live_ms(url: str, database: Path) -> float:
    """The slowest load of the run's page while its cells keep changing, and its statistics are being renewed."""
    times = []
    with closing(sqlite3.connect(database, isolation_level=None)) as writer:
        for number in range(1, LIVE_LOADS + 1):
            writer.execute("UPDATE cells SET latency_ms = latency_ms + 1 WHERE rowid = ?", [number])
            times.append(load(f"{url}/run/{RUN}")[0])
            time.sleep(0.2)
    return max(times)


def across_runs(database: Path) -> tuple[float, float]:
    """With a second run as large: the slowest load of a comparison or a trend, and the longest wait for its figures."""
    flipped = "iif(exit_class IN ('pass', 'fail'), iif(rowid % 3, 'fail', 'pass'), exit_class)"
    values = ", ".join({"run_name": "'later'", "exit_class": flipped}.get(column, column) for column in ROW_COLUMNS)
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("PRAGMA cache_size = -200000")
        db.execute(f"INSERT INTO cells ({', '.join(ROW_COLUMNS)}) SELECT {values} FROM cells")
        db.execute("INSERT INTO runs SELECT 'later', description, config, version, created_at, updated_at FROM runs")
    loads, waits = [], []
    with dashboard(database) as url:
        for path in (f"/compare?a={RUN}&b=later", "/trend"):
            began, filling_in = time.perf_counter(), True
            while filling_in:
                took, filling_in = load(url + path)
                loads.append(took)
                assert time.perf_counter() - began < 120, f"{path} shows nothing"
                time.sleep(0.2)
            waits.append(time.perf_counter() - began)
    return max(loads), max(waits)


def report(database: Path) -> tuple[float, float]:
    """Seconds for all four formats, and its peak megabytes."""
    began, peak = time.perf_counter(), 0.0
    with tempfile.TemporaryDirectory(dir=database.parent) as folder:
        command = [*PROGRAM, "report", RUN, "--db", database, "--output", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, peak_megabytes(process.pid))
                time.sleep(0.05)
        took = time.perf_counter() - began
        assert process.returncode == 0 and len(list(Path(folder).iterdir())) == 4, "report failed"
    return took, peak


def measure(database: Path, cells: int) -> Measure:
    paths, began = addresses(database, cells), time.perf_counter()
    with dashboard(database) as url:
        ready = time.perf_counter() - began
        pages = {path: load_ms(url + path) for path in paths}
        live = live_ms(url, database)
    return Measure(ready, pages, live, *report(database), *across_runs(database))


def main() -> int:
    sizes, measures = [int(size) for size in sys.argv[1:]] or SIZES, []
    print("Pages and reports")
    for cells in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            simulate_many(Path(scratch, "results.db"), RUN, cells)
            os.sync()  # so that writing out the simulation is not timed
            found = measure(Path(scratch, "results.db"), cells)
        measures.append(found)
        times, slowest = sorted(found.pages_ms.values()), max(found.pages_ms, key=found.pages_ms.get)
        print(f"  {cells:,} cells")
        print(f"    dashboard ready in {found.ready_seconds:.1f} s")
        print(f"    first load of {len(times)} pages: median {times[len(times) // 2]:.0f} ms")
        print(f"    slowest {times[-1]:.0f} ms (at most {MAX_PAGE_MS}): {slowest}")
        print(f"    slowest while cells change {found.live_ms:.0f} ms (at most {MAX_PAGE_MS})")
        print(f"    two runs and the trend: slowest {found.across_runs_ms:.0f} ms (at most {MAX_PAGE_MS}),", end=" ")
        print(f"complete within {found.across_runs_seconds:.1f} s")
        print(f"    report {found.report_seconds:.1f} s (at most {MAX_REPORT_SECONDS})", end=" ")
        print(f"and {found.report_mb:.0f} MB (at most {MAX_REPORT_MB})")
    small, large, linear = measures[0], measures[-1], sizes[-1] / sizes[0]
    growth = {
        "slowest page": max(large.pages_ms.values()) / max(small.pages_ms.values()),
        "start": large.ready_seconds / small.ready_seconds,
        "report time": large.report_seconds / small.report_seconds,
        "report memory": large.report_mb / small.report_mb,
    }
    print(f"  growth (at most {linear:g}×): " + ", ".join(f"{name} {ratio:.1f}×" for name, ratio in growth.items()))
    missed = (
        max(*large.pages_ms.values(), large.live_ms, large.across_runs_ms) > MAX_PAGE_MS,
        large.report_seconds > MAX_REPORT_SECONDS,
        large.report_mb > MAX_REPORT_MB,
        max(growth.values()) > linear,
    )
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main())
