"""A candidate run against a baseline run: what changed, and whether anything got worse."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from harness_evaluator.config.run import require_margin
from harness_evaluator.errors import InputError
from harness_evaluator.records import Arm, Row, Status
from harness_evaluator.stats.change import (
    ArmChange,
    GateMeasure,
    Match,
    bound_in_points,
    measure_change,
    name_of,
    statements,
)
from harness_evaluator.stats.differences import RunDifference, RunFacts, UnsharedTasks, differences, unshared_tasks
from harness_evaluator.stats.paired import SCRIPTED, SMALLEST_GAP, Pair, compare_pairs, mean_cost_ratios, missing_data
from harness_evaluator.stats.records import Comparison
from harness_evaluator.stats.samples import RESULTS, Rows, Sample, read_rows, read_samples
from harness_evaluator.stats.verdict import limits_reached
from harness_evaluator.wording import count, footnote, points, series, some, words

TOLERANCE = 0.1
"""Machine load and caches differ between runs, so a smaller rise in cost or time is not a regression."""
DEFAULT_MEASURES = (GateMeasure.PASS_RATE, GateMeasure.COST)
"""Time is not among them, as a busy machine makes a harness slower than itself."""
_IDENTITIES: tuple[Callable[[Sample], Hashable], ...] = (
    lambda sample: (sample.group, sample.harness),
    lambda sample: sample.group,
    lambda sample: (sample.group.track, sample.harness),
    lambda sample: sample.group.track,
)
"""From the whole arm down to its track. Names often hold a version, and a new model is a natural thing to gate."""


class GateOutcome(StrEnum):
    NO_REGRESSION = "no_regression"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"
    """No clear regression, but a fall larger than the margin cannot be ruled out."""


@dataclass(frozen=True, slots=True)
class RunComparison:
    comparisons: tuple[Comparison, ...]
    """`a` is the harness in the candidate run, and `b` its match in the baseline."""
    verdict: tuple[str, ...]
    regressions: tuple[str, ...]
    """The sentences of the verdict that should stop a release."""
    caveats: tuple[str, ...]
    outcome: GateOutcome
    headline: str
    fail_on: tuple[GateMeasure, ...]
    margin: float | None
    arms: tuple[ArmChange, ...]
    differences: tuple[RunDifference, ...] | None = None
    unshared_tasks: UnsharedTasks | None = None
    """Both are None where only the rows are known, and not how they were run."""


class NothingInCommonError(InputError):
    """No arm has results on the same task in both runs."""

    differences: Sequence[RunDifference] = ()
    """Between stored runs. They show why."""


def compare_runs(
    baseline: Rows,
    candidate: Rows,
    *,
    tolerance: float = TOLERANCE,
    without: Collection[str] = (),
    fail_on: str | Iterable[str] = DEFAULT_MEASURES,
    margin: float | None = None,
) -> RunComparison:
    """Pairs each arm with itself. `without` names the tasks that have changed. A margin also gates the pass rate."""
    gated = _gated(fail_on, margin)
    old_rows = _wanted(baseline, without)
    new_rows = _wanted(_with_skipped_as_lost(candidate, old_rows), without)
    before, after = ([one for group in read_samples(rows).values() for one in group] for rows in (old_rows, new_rows))
    matches = _matches(before, after, _lost(new_rows))
    if not matches:
        raise NothingInCommonError(
            "the runs have no results on the same harness, model and task"
            f"{' but for tasks that changed between them' if without else ''}, so they cannot be compared. "
            f"{_why_not(before, after)}".strip()
        )
    arms = _measure(matches, margin)
    said = [statement for arm in arms for statement in statements(arm, gated, tolerance)]
    regressions = tuple(statement.text for statement in said if statement.regression)
    outcome = _outcome(arms, regressions, margin)
    comparisons = tuple(arm.comparison for arm in arms if arm.comparison)
    caveats = [*_footnotes(before, after), *_caveats(matches, comparisons), *_left_out(before, after, matches, without)]
    return RunComparison(
        comparisons,
        verdict=tuple(statement.text for statement in said),
        regressions=regressions,
        caveats=tuple(dict.fromkeys(caveats)),
        outcome=outcome,
        headline=_on_lost_arms(arms, regressions) or _headline_with_cost(outcome, arms, gated, margin),
        fail_on=gated,
        margin=margin,
        arms=tuple(arms),
    )


def compare_stored(old: RunFacts, baseline: Rows, new: RunFacts, candidate: Rows, **options: Any) -> RunComparison:
    """`compare_runs` with its options, for stored runs. It leaves out tasks that changed, and adds what differed."""
    unshared = unshared_tasks(old, new)
    try:
        change = compare_runs(baseline, candidate, without=set(unshared.changed), **options)
    except NothingInCommonError as error:
        error.differences = differences(old, new, ())
        raise
    matches = [(each.baseline_arm, each.arm) for each in change.arms]
    return replace(change, differences=tuple(differences(old, new, matches)), unshared_tasks=unshared)


def read_measures(given: str | Iterable[str]) -> list[GateMeasure]:
    """Each text may hold several, between commas."""
    names = ",".join([given] if isinstance(given, str) else given).split(",")
    spelled = ["_".join(name.lower().replace("passrate", "pass rate").split()) for name in names if name.strip()]
    return GateMeasure.parse_list(spelled or [""])


def _gated(fail_on: str | Iterable[str], margin: float | None) -> tuple[GateMeasure, ...]:
    measures = read_measures(fail_on)
    if margin is not None:
        require_margin(margin)
        measures.append(GateMeasure.PASS_RATE)
    return tuple(measure for measure in GateMeasure if measure in measures)


def _wanted(rows: Rows, without: Collection[str]) -> list[Row]:
    """What could never run, or did not need to, is no lost result."""
    never_run = (Status.SKIPPED, Status.NOT_NEEDED)
    return [row for row in read_rows(rows) if row.task_id not in without and row.status not in never_run]


def _with_skipped_as_lost(candidate: Rows, baseline: Iterable[Row]) -> Iterator[Row]:
    """A change that stops an arm from running has lost all its results."""
    ran = {(row.track, row.arm) for row in baseline if row.exit_class in RESULTS}
    for row in read_rows(candidate):
        stopped = row.status == Status.SKIPPED and (row.track, row.arm) in ran
        yield replace(row, status=Status.PENDING) if stopped else row


def _lost(rows: Iterable[Row]) -> defaultdict[Arm, Counter[str]]:
    lost: defaultdict[Arm, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.exit_class not in RESULTS:
            lost[row.arm][row.task_id] += 1
    return lost


def _matches(before: list[Sample], after: list[Sample], lost: defaultdict[Arm, Counter[str]]) -> list[Match]:
    """Two samples match if, by some identity, each is the only one of its kind in its run."""
    baselines: dict[Sample, Sample] = {}
    for identity in _IDENTITIES:
        old, new = _unique(before, identity), _unique(after, identity)
        for key in old.keys() & new.keys():
            if new[key] not in baselines and old[key] not in baselines.values():
                baselines[new[key]] = old[key]
    matches = []
    for now in filter(baselines.__contains__, after):
        was, missing = baselines[now], lost[now.arm]
        if was.tasks.keys() & {*now.tasks, *missing}:
            matches.append(Match(Pair.of(now, was, (f"{now.harness} now", f"{was.harness} before")), missing))
    return matches


def _why_not(before: list[Sample], after: list[Sample]) -> str:
    old, new = ({task for sample in samples for task in sample.tasks} for samples in (before, after))
    if not before and not after:
        return ""
    if not old or not new:
        return f"The {'candidate' if old else 'baseline'} has no results on a task that could be compared."
    if not old & new:
        return "No task has a result in both."
    return "They share tasks, but no arm of one matches an arm of the other on them."


def _unique(samples: list[Sample], identity: Callable[[Sample], Hashable]) -> dict[Hashable, Sample]:
    counts = Counter(map(identity, samples))
    return {identity(sample): sample for sample in samples if counts[identity(sample)] == 1}


def _measure(matches: Sequence[Match], margin: float | None) -> list[ArmChange]:
    """The arms that still have results are one family of tests."""
    tested = [match for match in matches if len(match.pair.in_a)]
    pairs = [match.pair for match in tested]
    comparisons, costs = compare_pairs(pairs), mean_cost_ratios(pairs)
    gone = [measure_change(match, None, None, margin) for match in matches if not len(match.pair.in_a)]
    return gone + [measure_change(match, comparisons[i], costs.get(i), margin) for i, match in enumerate(tested)]


def _outcome(arms: Sequence[ArmChange], regressions: Sequence[str], margin: float | None) -> GateOutcome:
    if regressions:
        return GateOutcome.REGRESSION
    if margin is not None and any(arm.fall_at_most > margin for arm in arms):
        return GateOutcome.INCONCLUSIVE
    return GateOutcome.NO_REGRESSION


def _on_lost_arms(arms: Sequence[ArmChange], regressions: Sequence[str]) -> str | None:
    """Where nothing else fails the gate. The candidate may only be unfinished, so this is no clear regression."""
    lost = sum(arm.comparison is None for arm in arms)
    if not lost or lost < len(regressions):
        return None
    return f"The candidate has no results for {count(lost, 'arm')} of the baseline, which counts as a regression."


def _headline_with_cost(
    outcome: GateOutcome, arms: Sequence[ArmChange], gated: Sequence[GateMeasure], margin: float | None
) -> str:
    """It vouches for no cost that was not compared."""
    if GateMeasure.COST not in gated or all(arm.mean_cost or arm.cost_now_usd == 0 for arm in arms if arm.comparison):
        return _headline(outcome, arms, gated, margin)
    rest = [measure for measure in gated if measure is not GateMeasure.COST]
    unknown = "Not every cost" if len(arms) > 1 else "No cost"
    return f"{_headline(outcome, arms, rest, margin)} {unknown} could be compared."


def _headline(
    outcome: GateOutcome, arms: Sequence[ArmChange], gated: Sequence[GateMeasure], margin: float | None
) -> str:
    if outcome is GateOutcome.REGRESSION:
        return "There is a clear regression."
    worst = max(arm.fall_at_most for arm in arms)
    doubt = f"a fall of {bound_in_points(worst)} cannot be ruled out"
    no_regression = f"No clear regression in {series(map(words, gated), 'or')}" if gated else "Nothing was gated"
    if margin is not None:
        allowed = f"the margin of {margin * 100:g} point{'' if margin == 0.01 else 's'}"
        if outcome is GateOutcome.INCONCLUSIVE:
            return f"Too few results to tell: in pass rate, {doubt}, which is more than {allowed}."
        return f"{no_regression}, and any fall in pass rate is within {allowed}."
    fall = max(-arm.comparison.difference for arm in arms if arm.comparison)
    if fall >= SMALLEST_GAP and GateMeasure.PASS_RATE in gated:
        return f"The pass rate fell by {points(fall)}, on too few tasks to confirm a regression, and {doubt}."
    return f"{no_regression}, but in pass rate {doubt}." if worst else f"{no_regression}."


def _footnotes(before: list[Sample], after: list[Sample]) -> Iterator[str]:
    for run, samples in (("baseline", before), ("candidate", after)):
        yield from (footnote(f"In the {run}, {name_of(each)}", each.mismatch) for each in samples if each.mismatch)


def _caveats(matches: Sequence[Match], comparisons: Sequence[Comparison]) -> Iterator[str]:
    if any(comparison.scripted for comparison in comparisons):
        yield SCRIPTED
    yield from (sentence for comparison in comparisons for sentence in comparison.unfair)
    sides = {f"{name_of(p.a)} {when}": side for p, _ in matches for when, side in (("before", p.b), ("now", p.a))}
    yield from missing_data(sides)
    yield from (
        str(stopped.sentence()) for stopped in limits_reached({name: side.results for name, side in sides.items()})
    )


def _left_out(
    before: list[Sample], after: list[Sample], matches: Sequence[Match], without: Collection[str]
) -> Iterator[str]:
    matched = {side for pair, _ in matches for side in (pair.a, pair.b)}
    for run, samples in (("baseline", before), ("candidate", after)):
        if alone := [name_of(sample) for sample in samples if sample.results and sample not in matched]:
            yield f"Not compared, as only the {run} has these results: {series(alone)}."
    if without:
        yield f"Left out, as changed between the runs: {count(len(without), 'task')} ({some(sorted(without))})."
