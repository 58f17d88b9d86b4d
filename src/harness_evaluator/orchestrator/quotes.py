"""What one cell is likely to cost and take: by earlier results, or else by list prices and a guess."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from harness_evaluator.config import CostMode, ModelRole, ModelSpec, Provider
from harness_evaluator.orchestrator import estimates
from harness_evaluator.orchestrator.estimates import Range
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.orchestrator.precedents import Precedents
from harness_evaluator.records import Arm, Cell
from harness_evaluator.wire import Usage

LIKELY_ROUNDS = 2


@dataclass(frozen=True, slots=True)
class Charge:
    """One model's part of a cost, at list price. None is unknown."""

    model: ModelSpec
    usd: Range | None
    measured: bool

    @property
    def scripted(self) -> bool:
        return self.model.provider is Provider.SCRIPTED

    @property
    def draws_on_budget(self) -> bool:
        """A scripted model's does too, on paper."""
        return self.model.cost_mode is CostMode.PLATFORM


@dataclass(frozen=True, slots=True)
class Quote:
    charges: tuple[Charge, ...]
    seconds: Range
    timed: bool
    from_other_tasks: bool
    cut_short: bool
    """`cell_budget_usd` is below its likely cost."""

    @property
    def draw(self) -> Range:
        return _draw(self.charges)

    def __mul__(self, cells: int) -> "Quote":
        charges = tuple(replace(charge, usd=charge.usd and charge.usd * cells) for charge in self.charges)
        return replace(self, charges=charges, seconds=self.seconds * cells)


def quotes_for(plan: Plan, cells: Iterable[Cell], precedents: Precedents) -> dict[tuple[Arm, str], Quote]:
    """By arm and task."""
    groups: defaultdict[tuple[Arm, str], set[str]] = defaultdict(set)
    for cell in cells:
        groups[cell.arm, cell.track].add(cell.task_id)
    return {
        (arm, task_id): quote
        for (arm, track), task_ids in groups.items()
        for task_id, quote in _quotes(plan, arm, track, task_ids, precedents)
    }


def _quotes(
    plan: Plan, arm: Arm, track: str, task_ids: Collection[str], precedents: Precedents
) -> Iterator[tuple[str, Quote]]:
    seen, cap = precedents.costs(arm, track), plan.config.cell_budget_usd
    costs, from_other_tasks = _projected(seen, task_ids, plan), bool(seen) and plan.tasks.keys().isdisjoint(seen)
    judge_costs = _projected(precedents.judge_costs(track), task_ids, plan)
    seconds = _projected(precedents.seconds(arm, track), task_ids, plan)
    for task_id in task_ids:
        models, rounds = _models(plan, arm, task_id), _rounds(plan, task_id)
        if task_id in costs:  # A result's cost is not stored by phase.
            charges = [Charge(model, costs[task_id] * (1 / len(models)), measured=True) for model in models]
        else:
            charges = [_listed(model, estimates.TYPICAL_TASK, len(task_ids), rounds) for model in models]
        cut_short = cap is not None and _draw(charges).likely > cap
        charges = _capped(charges, cap)
        if plan.judge and task_id in judge_costs:
            charges.append(Charge(plan.judge, judge_costs[task_id], measured=True))
        elif plan.judge and plan.tracks[task_id].needs_judge_model:
            charges.append(_listed(plan.judge, estimates.TYPICAL_JUDGEMENT, len(task_ids)))
        time = seconds.get(task_id) or _guess_seconds(plan, task_id, models, rounds)
        yield task_id, Quote(tuple(charges), time, task_id in seconds, from_other_tasks, cut_short)


def _projected(seen: Mapping[str, float], task_ids: Collection[str], plan: Plan) -> dict[str, Range]:
    """From the run's own tasks where it can, as another library's may be far larger or smaller."""
    if own := {task_id: figure for task_id, figure in seen.items() if task_id in plan.tasks}:
        return estimates.from_results(own, task_ids)
    return estimates.from_results(seen, task_ids, estimates.ARM_VARIANCE) if seen else {}


def _models(plan: Plan, arm: Arm, task_id: str) -> list[ModelSpec]:
    """The model of each phase. Empty for a harness that calls none."""
    if not plan.adapters[arm.harness, arm.model].info.calls_model:
        return []
    entries = {model.name: model for model in plan.config.models}
    by_role = {ModelRole.IMPLEMENTATION: entries[arm.model], ModelRole.REVIEW: entries[arm.reviewer or arm.model]}
    return [by_role[phase.model_role] for phase in plan.tracks[task_id].phases] or [entries[arm.model]]


def _rounds(plan: Plan, task_id: str) -> Range:
    most = plan.tracks[task_id].most_rounds(plan.config)
    return Range(1, min(LIKELY_ROUNDS, most), most)


def _listed(model: ModelSpec, usage: Usage, tasks: int, rounds: Range = estimates.ONCE) -> Charge:
    """A script's few tokens have nothing to do with a typical task's."""
    usd = None if model.provider is Provider.SCRIPTED else estimates.from_list_price(model, usage, tasks)
    return Charge(model, usd and usd * rounds, measured=False)


def _draw(charges: Iterable[Charge]) -> Range:
    return sum((charge.usd for charge in charges if charge.usd and charge.draws_on_budget), Range())


def _capped(charges: list[Charge], cap: float | None) -> list[Charge]:
    if cap is None:
        return charges
    share = _draw(charges).share_within(cap)
    return [replace(each, usd=each.usd * share) if each.usd and each.draws_on_budget else each for each in charges]


def _guess_seconds(plan: Plan, task_id: str, models: list[ModelSpec], rounds: Range) -> Range:
    if all(model.provider is Provider.SCRIPTED for model in models):
        return estimates.GUESSED_SECONDS_WITHOUT_MODEL
    track = plan.tracks[task_id]
    limit = sum(plan.config.agent_seconds(track.task, phase) for phase in track.phases or [None])
    guess = estimates.GUESSED_SECONDS * len(models) * rounds
    return guess * guess.share_within(limit)
