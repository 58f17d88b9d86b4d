"""Leaderboards and comparisons within a run."""

from itertools import combinations

from harness_evaluator.config import CostMode
from harness_evaluator.stats.entries import rank
from harness_evaluator.stats.fairness import unfairness
from harness_evaluator.stats.paired import Pair, compare_pairs
from harness_evaluator.stats.records import Board, Comparison, Entry
from harness_evaluator.stats.samples import Group, Rows, Sample, read_samples
from harness_evaluator.stats.verdict import SCRIPTED, SUBSCRIPTION, cache_effects, gaps_in, limits_reached, verdict


def leaderboard(rows: Rows) -> list[Entry]:
    """Every harness of every track, model and reviewer, best pass rate first within each."""
    return [entry for samples in read_samples(rows).values() for entry in rank(samples)]


def compare(rows: Rows) -> list[Comparison]:
    """Every two harnesses that share a track, model, reviewer and task. `a` is the one ranked higher."""
    return [comparison for board in boards(rows) for comparison in board.comparisons]


def boards(rows: Rows) -> list[Board]:
    """Both of the above in one pass, by track, model and reviewer, with the verdict in words."""
    return [_board(group, samples) for group, samples in read_samples(rows).items()]


def _board(group: Group, samples: list[Sample]) -> Board:
    entries = rank(samples)
    by_name = {sample.harness: sample for sample in samples}
    ranked = {entry.harness: by_name[entry.harness] for entry in entries if entry.results}
    pairs = [Pair.of(a, b) for a, b in combinations(ranked.values(), 2)]
    comparisons = compare_pairs([pair for pair in pairs if len(pair.in_a)])
    scripted = any(sample.scripted for sample in samples)
    caveats = [SCRIPTED] if scripted else []
    if any(row.cost_mode == CostMode.SUBSCRIPTION for sample in samples for row in sample.results[:1]):
        caveats.append(SUBSCRIPTION)
    caveats += [*unfairness(ranked), *gaps_in(by_name), *cache_effects(comparisons)]
    if any(len(pair.in_a) < max(len(pair.a.tasks), len(pair.b.tasks)) for pair in pairs):
        caveats.append("The harnesses have results on different tasks. Trust the paired comparisons over the ranking.")
    return Board(
        *group,
        title=group.title(scripted),
        scripted=scripted,
        entries=tuple(entries),
        comparisons=tuple(comparisons),
        verdict=(*verdict(entries, comparisons), *limits_reached(ranked)),
        caveats=tuple(caveats),
    )
