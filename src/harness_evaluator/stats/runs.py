"""A candidate run against a baseline run: what changed, and whether anything got worse."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from harness_evaluator.errors import InputError
from harness_evaluator.stats.paired import SCRIPTED, Pair, compare_pairs, missing_data
from harness_evaluator.stats.records import Comparison
from harness_evaluator.stats.samples import Rows, Sample, read_samples
from harness_evaluator.stats.verdict import COST, TIME, limits_reached, pass_rate_outlook, ratio_outlook
from harness_evaluator.store import Store
from harness_evaluator.store.journal import AGENT_LIMIT, Journal
from harness_evaluator.wording import count, points, series, some, times

TOLERANCE = 0.1
"""Machine load and caches differ between runs, so a smaller rise in cost or time is not a regression."""


@dataclass(frozen=True, slots=True)
class RunComparison:
    comparisons: tuple[Comparison, ...]
    """`a` is the harness in the candidate run, and `b` the same harness in the baseline."""
    verdict: tuple[str, ...]
    regressions: tuple[str, ...]
    """The sentences of the verdict that should stop a release."""
    caveats: tuple[str, ...]


def compare_runs(
    baseline: Rows, candidate: Rows, *, tolerance: float = TOLERANCE, without: Collection[str] = ()
) -> RunComparison:
    """Pairs each harness with itself, on the same track and model. `without` names the tasks that have changed."""
    before, after = (read_samples(rows, without) for rows in (baseline, candidate))
    matches = [match for group in before if group in after for match in _matches(before[group], after[group])]
    pairs = [Pair.of(new, old, (f"{new.harness} now", f"{old.harness} before")) for old, new in matches]
    pairs = [pair for pair in pairs if len(pair.in_a)]
    lost = [f"{_name(new)} had results, and now has none." for old, new in matches if old.results and not new.results]
    if not pairs and not lost:
        raise InputError(
            "the runs have no results on the same harness, model and task"
            f"{' but for tasks that changed between them' if without else ''}, so they cannot be compared."
        )
    comparisons = compare_pairs(pairs)
    statements = [(sentence, True) for sentence in lost]
    for pair, comparison in zip(pairs, comparisons, strict=True):
        statements += _changes(_name(pair.a), comparison, tolerance)
    caveats = [SCRIPTED] if any(comparison.scripted for comparison in comparisons) else []
    caveats += [sentence for comparison in comparisons for sentence in comparison.unfair]
    sides = {f"{_name(p.a)} {when}": side for p in pairs for when, side in (("before", p.b), ("now", p.a))}
    caveats += [*missing_data(sides), *(str(stopped.sentence()) for stopped in limits_reached(sides))]
    paired = {side for pair in pairs for side in (pair.a, pair.b)} | {old for old, new in matches if not new.results}
    for run, groups in (("baseline", before), ("candidate", after)):
        if alone := [_name(one) for group in groups.values() for one in group if one.results and one not in paired]:
            caveats.append(f"Not compared, as only the {run} has these results: {series(alone)}.")
    if without:
        caveats.append(
            f"Left out, as changed between the runs: {count(len(without), 'task')} ({some(sorted(without))})."
        )
    return RunComparison(
        tuple(comparisons),
        verdict=tuple(sentence for sentence, _ in statements),
        regressions=tuple(sentence for sentence, worse in statements if worse),
        caveats=tuple(dict.fromkeys(caveats)),
    )


def changed_tasks(store: Store, run: str, other_store: Store, other_run: str) -> set[str]:
    """The ids of tasks whose prompt, repository or tests differ between the two runs.

    A changed time limit does not count: like the memory limit, it may be the very thing that is being compared.
    """
    first, second = (
        {each.name: {**each.facts, AGENT_LIMIT: None} for each in journal.fingerprints() if each.kind == "task"}
        for journal in (Journal(store, run), Journal(other_store, other_run))
    )
    return {task for task in first.keys() & second.keys() if first[task] != second[task]}


def _matches(before: list[Sample], after: list[Sample]) -> list[tuple[Sample, Sample]]:
    if len(before) == len(after) == 1:  # The names may differ, as they often hold a version.
        return [(before[0], after[0])]
    return [(old, new) for old in before for new in after if old.harness == new.harness]


def _changes(name: str, pair: Comparison, tolerance: float) -> Iterator[tuple[str, bool]]:
    """Sentences, each with whether it tells of a regression."""
    unclear: dict[str, str] = {}
    if pair.significant:
        worse = pair.difference < 0
        yield f"{name} passes {'less' if worse else 'more'} often than before (by {points(pair.difference)}).", worse
    else:
        unclear["pass rate"] = pass_rate_outlook(pair)
    for measure in (COST, TIME):
        if (ratio := measure.ratio(pair)) and ratio.significant:
            yield f"{name} {measure.verb} {times(ratio.value)} {measure.unit} as before.", ratio.value > 1 + tolerance
        elif ratio:
            unclear[measure.name] = ratio_outlook(ratio)
    if unclear:
        yield f"{name} shows no clear change in {series(unclear, 'or')}{next(iter(unclear.values()))}.", False


def _name(sample: Sample) -> str:
    return f"{sample.harness} ({sample.group.models}, {sample.group.track})"
