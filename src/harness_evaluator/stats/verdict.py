"""A leaderboard in plain sentences."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from harness_evaluator.records import StopReason
from harness_evaluator.stats.paired import SMALLEST_GAP
from harness_evaluator.stats.records import Comparison, Entry, Ratio
from harness_evaluator.stats.samples import Sample
from harness_evaluator.wording import count, percent, points, series, times

SCRIPTED = "The model was scripted, so these figures show each harness's overhead, not its skill."
SUBSCRIPTION = "Costs are at list price. The subscription that these cells ran under is billed otherwise."
MOST_STOPPED = 0.1
LIMITS: Mapping[str | None, tuple[str, str]] = {
    StopReason.TIME_LIMIT: ("time", "agent_timeout_seconds"),
    StopReason.TURN_LIMIT: ("turns", "turns"),
    StopReason.MEMORY_LIMIT: ("memory", "limits.memory_mb"),
    StopReason.DISK_LIMIT: ("disk space", "limits.disk_mb"),
    StopReason.CELL_BUDGET: ("spend", "cell_budget_usd"),
}
"""What each is a limit on, and what raises it."""


class Measure(NamedTuple):
    name: str
    ratio: Callable[[Comparison], Ratio | None]
    best: str
    better: str
    verb: str
    unit: str


COST = Measure("cost", lambda pair: pair.cost, "cheapest", "cheaper", "costs", "as much")
TIME = Measure("time", lambda pair: pair.time, "fastest", "faster", "takes", "as long")


def verdict(entries: Sequence[Entry], comparisons: Sequence[Comparison]) -> list[str]:
    """Who is better, cheaper and faster, and by how much; or why the run cannot tell."""
    ranked = [entry for entry in entries if entry.results]
    if not ranked:
        return ["No cell has a result, so there is nothing to rank."]
    if len(ranked) == 1:
        return [_alone(ranked[0])]
    if not comparisons:
        return ["The harnesses have no task in common, so they cannot be compared."]
    if all(pair.tasks == 1 for pair in comparisons):
        return ["One task cannot tell harnesses apart, however often it is repeated. Add tasks."]
    return [*_passing(ranked, comparisons), *_least(COST, comparisons), *_least(TIME, comparisons)]


def _alone(entry: Entry) -> str:
    return (
        f"{entry.harness} passed {entry.passes:,} of {count(entry.results, 'cell')} on {count(entry.tasks, 'task')}; "
        f"on tasks like these, expect {percent(entry.ci_low)} to {percent(entry.ci_high)}. "
        "No other harness has results to compare it with."
    )


def _passing(ranked: list[Entry], comparisons: Sequence[Comparison]) -> list[str]:
    if all(entry.passes == entry.results for entry in ranked):
        return ["Every result is a pass, so these tasks cannot tell the harnesses apart on pass rate."]
    if not any(entry.passes for entry in ranked):
        return ["No result is a pass, so these tasks cannot tell the harnesses apart on pass rate."]
    leader = next(pair.a for pair in comparisons if pair.tasks > 1)
    rivals = [pair for pair in comparisons if pair.a == leader]
    sentences = []
    if beaten := [pair for pair in rivals if pair.significant and pair.difference > 0]:
        margins = series(f"{pair.b} (by {points(pair.difference)})" for pair in beaten)
        sentences.append(f"{leader} passes more often than {margins}.")
    if close := [pair for pair in rivals if not pair.significant]:
        widest = max(close, key=lambda pair: (pair.tasks > 1, abs(pair.difference)))
        sentences.append(
            f"This run cannot tell {leader} from {series((pair.b for pair in close), 'or')} on pass rate"
            f"{pass_rate_outlook(widest, f' to {widest.b}' if len(close) > 1 else '')}."
        )
    # What the leader's pairs leave unsaid: an upset on shared tasks, or a clear gap among those it does not beat.
    settled = {pair.b for pair in beaten}
    for pair in comparisons:
        winner, loser = (pair.a, pair.b) if pair.difference > 0 else (pair.b, pair.a)
        if pair.significant and loser not in settled:
            settled.add(loser)
            sentences.append(
                f"{winner} passes more often than {loser} (by {points(pair.difference)}) on the tasks they share."
            )
    return sentences


def pass_rate_outlook(pair: Comparison, rival: str = "") -> str:
    """The clause that follows "cannot tell": what it would take."""
    if pair.tasks == 1:
        return ": they share only one task"
    if pair.tasks_needed is None:
        return f": any gap{rival} is under {points(max(-pair.ci_low, pair.ci_high))}"
    if abs(pair.difference) < SMALLEST_GAP:
        return f": about {pair.tasks_needed:,} tasks would show a gap of {points(SMALLEST_GAP)}"
    return f": the gap of {points(pair.difference)}{rival} would take about {pair.tasks_needed:,} tasks to confirm"


def ratio_outlook(ratio: Ratio, rival: str = "") -> str:
    if ratio.tasks == 1:
        return ": only one task has figures for both"
    if ratio.tasks_needed is None:
        return ""
    if (size := max(ratio.value, 1 / ratio.value)) < 1 + SMALLEST_GAP:
        return f": about {ratio.tasks_needed:,} tasks would show a gap of {percent(SMALLEST_GAP)}"
    return f": the gap of {times(size)}{rival} would take about {ratio.tasks_needed:,} tasks to confirm"


def _least(measure: Measure, comparisons: Sequence[Comparison]) -> list[str]:
    """On the harness with the lowest cost, or time."""
    against: dict[str, dict[str, Ratio]] = {}  # each rival's figure as a multiple of the harness's own
    for pair in comparisons:
        if ratio := measure.ratio(pair):
            against.setdefault(pair.a, {})[pair.b] = replace(ratio, value=1 / ratio.value)
            against.setdefault(pair.b, {})[pair.a] = ratio
    if not against:
        return []
    best = max(against, key=lambda name: min(ratio.value for ratio in against[name].values()))
    rivals = sorted(against[best].items(), key=lambda item: item[1].value)
    sentences = []
    if beaten := {name: ratio for name, ratio in rivals if ratio.significant and ratio.value > 1}:
        first, *rest = beaten
        claim = f"the {measure.best}" if len(beaten) == len(against) - 1 > 1 else f"{measure.better} than {{}}"
        multiples = [f"{first} {measure.verb} {times(beaten[first].value)} {measure.unit}"]
        multiples += [f"{name} {times(beaten[name].value)}" for name in rest]
        sentences.append(f"{best} is {claim.format(series(beaten))}: on a typical task {series(multiples)}.")
    if close := {name: ratio for name, ratio in rivals if not ratio.significant}:
        widest = list(close)[-1]
        outlook = ratio_outlook(close[widest], f" to {widest}" if len(close) > 1 else "")
        sentences.append(f"This run cannot tell {best} from {series(close, 'or')} on {measure.name}{outlook}.")
    return sentences


def gaps_in(samples: dict[str, Sample]) -> list[str]:
    """Sentences on what the figures leave out."""
    sentences = []
    outside = [f"{name} {text}" for name, sample in samples.items() if (text := _outside(sample))]
    if outside:
        sentences.append(f"Cells with no result are outside the rates: {'; '.join(outside)}.")
    if partial := [f"{count(sample.partial, 'cell')} of {name}" for name, sample in samples.items() if sample.partial]:
        sentences.append(f"Usage or cost is missing or partial for {series(partial)}, so true figures may be higher.")
    if redone := [f"{count(sample.redone, 'cell')} of {name}" for name, sample in samples.items() if sample.redone]:
        sentences.append(f"An earlier result was set aside by --redo for {series(redone)}.")
    return sentences


def limits_reached(samples: Mapping[str, Sample]) -> list[str]:
    """A harness that limits stop this often is measured on the limits, as much as on its work."""
    sentences = []
    for name, sample in samples.items():
        stopped = Counter(row.stop_reason for row in sample.results if row.stop_reason in LIMITS)
        if stopped.total() > MOST_STOPPED * len(sample.results):
            limits = [LIMITS[reason] for reason, _ in stopped.most_common()]
            kinds, keys = series((kind for kind, _ in limits), "or"), series(key for _, key in limits)
            sentences.append(
                f"The limit on {kinds} stopped {name} in {stopped.total():,} of {count(len(sample.results), 'cell')}. "
                f"It may do better with more {keys}."
            )
    return sentences


def _outside(sample: Sample) -> str:
    counts = {"killed": sample.killed, "unfinished": sample.unfinished, "skipped": sample.skipped}
    return ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)


def cache_effects(comparisons: Sequence[Comparison]) -> list[str]:
    """Where a cost advantage is only a cache that an earlier cell had warmed."""
    return [
        f"With an empty prompt cache, the cost gap between {pair.a} and {pair.b} "
        f"{'reverses' if (pair.cost.value > 1) != (pair.cold_cost.value > 1) else 'is no longer clear'}."
        for pair in comparisons
        if pair.cost and pair.cold_cost and pair.cost.significant
        if not pair.cold_cost.significant or (pair.cost.value > 1) != (pair.cold_cost.value > 1)
    ]
