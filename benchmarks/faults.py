"""Whether a provider's faults, or a pause of our own process, show in a harness's time or in the budget.

Claude Code and Pi do the same scripted work twice: on a healthy provider, and under a seeded mix of faults.
"""

import asyncio
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from tests.orchestrator.unkind import HARNESSES, run_under, shuffled_deck

SEED, ROUNDS, REPEATS = 14, 2, 6
ANSWER_SECONDS = 1.5
TIME_TOLERANCE, SPEND_TOLERANCE = 0.15, 0.05


def show(name: str, value: str, target: str, met: bool) -> bool:
    print(f"{name:<24}{value:<52}{target:<16}{'ok' if met else 'MISSED'}")
    return met


async def measure(folder: Path, seed: int) -> bool:
    healthy, _ = await run_under(folder / "healthy", [], REPEATS, ANSWER_SECONDS)
    faulty, provider = await run_under(folder / "faulty", shuffled_deck(seed, ROUNDS), REPEATS, ANSWER_SECONDS)
    rows = faulty.rows
    passes = sum(row.exit_class == "pass" for row in rows)
    met = [
        show("cells", f"{passes} of {len(rows)} pass, under {len(provider.played)} faults", "all", passes == len(rows))
    ]
    for harness in HARNESSES:
        usual, now = (fmean(r.latency_ms for r in run.rows if r.harness == harness) / 1000 for run in (healthy, faulty))
        lost = fmean(row.lost_ms for row in rows if row.harness == harness) / 1000
        value = f"{now:.1f} s, {now / usual:.2f}x the healthy {usual:.1f} s; {lost:.1f} s lost"
        met.append(
            show(f"{harness} time", value, f"within {TIME_TOLERANCE:.0%}", abs(now / usual - 1) <= TIME_TOLERANCE)
        )
    drawn, held, served = sum(row.spend_usd for row in rows), sum(row.held_usd for row in rows), provider.served_usd
    value = f"{drawn / served:.3f}x the ${served:.3f} served; ${held:.3f} of it held"
    met.append(show("budget drawn", value, f"at most {1 + SPEND_TOLERANCE}x", drawn <= served * (1 + SPEND_TOLERANCE)))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if asyncio.run(measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else SEED)) else 1)
