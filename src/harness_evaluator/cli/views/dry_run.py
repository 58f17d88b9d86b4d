"""`run --dry-run`: what a run would do, cost, and be able to tell."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness_evaluator.cli import output
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import Plan
from harness_evaluator.orchestrator.forecast import Forecast, forecast
from harness_evaluator.stats import detectable_gap
from harness_evaluator.wording import count, dollars, points

MAX_CELLS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Power:
    track: str
    model: str
    tasks: int
    harnesses: int
    detectable_gap: float | None


def print_dry_run(plan: Plan, redo: Sequence[str], as_json: bool) -> None:
    plan, ahead = forecast(plan, redo)
    powers = _powers(plan)
    output.print_notices(ahead.kept)
    try:
        _ = plan.upstreams
    except InputError as error:
        output.warn(f"A real run would stop here. {error}")
    if as_json:
        skipped = [{"cell_id": cell.id, "reason": reason} for cell, reason in plan.skipped.items()]
        total, cells = len(plan.cells) + len(skipped), [cell.id for cell in plan.cells]
        run = {"run_name": plan.config.name, "total_cells": total, "cells": cells, "skipped": skipped}
        output.print_json(run | {"forecast": ahead, "power": powers})
        return
    _print_cells(plan, ahead)
    _print_skipped(plan)
    _print_powers(powers)
    output.say()
    _print_cost(plan, ahead)


def _print_cells(plan: Plan, ahead: Forecast) -> None:
    config, total = plan.config, len(plan.cells) + len(plan.skipped)
    harnesses = f"{len(config.harnesses)} harness{'es' * (len(config.harnesses) > 1)}"
    sides = [harnesses, count(len(config.models), "model"), count(len(plan.tasks), "task")]
    output.say(
        f"{config.name}: {count(total, 'cell')} ({' × '.join([*sides, count(config.repeats, 'repeat')])})", "bold"
    )
    if plan.skipped or ahead.finished:
        todo = len(plan.cells) - ahead.finished
        output.say(f"{todo:,} to run, {ahead.finished:,} already done, {len(plan.skipped):,} skipped")
    output.say()
    for cell in plan.cells[:MAX_CELLS_SHOWN]:
        output.say(f"  {cell.id}")
    if len(plan.cells) > MAX_CELLS_SHOWN:
        output.say(f"  and {len(plan.cells) - MAX_CELLS_SHOWN:,} more", "dim")


def _print_skipped(plan: Plan) -> None:
    if not plan.skipped:
        return
    output.say("\nSkipped", "bold")
    for (harness, reason), cells in Counter((cell.harness, why) for cell, why in plan.skipped.items()).items():
        output.say(f"  {harness}, {count(cells, 'cell')}: {reason}.")
    output.say("A pair with no API in common needs a translating endpoint: give the model a `base_url` and its `apis`.")


def _powers(plan: Plan) -> list[Power]:
    groups: defaultdict[tuple[str, str], tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for cell in plan.cells:
        tasks, harnesses = groups[cell.track, cell.model]
        tasks.add(cell.task_id)
        harnesses.add(cell.harness)
    return [
        Power(*group, len(tasks), len(harnesses), detectable_gap(len(tasks), plan.config.repeats, len(harnesses)))
        for group, (tasks, harnesses) in groups.items()
    ]


def _print_powers(powers: list[Power]) -> None:
    if powers:
        output.say("\nThe smallest gap in pass rate that this run can detect, four times in five", "bold")
    for power in powers:
        gap = f"about {points(power.detectable_gap)}" if power.detectable_gap else "none, with so few tasks"
        gap = gap if power.harnesses > 1 else "none, with one harness"
        output.say(f"  {power.track}, {power.model}, {count(power.tasks, 'task')}: {gap}")


def _print_cost(plan: Plan, ahead: Forecast) -> None:
    todo, budget = len(plan.cells) - ahead.finished, plan.config.budget_usd
    if ahead.cost_usd is not None:
        scope = "" if ahead.estimated == todo else f" for {ahead.estimated:,} of the {todo:,} cells to run"
        output.say(f"Estimated cost: {dollars(ahead.cost_usd)}{scope}, from earlier results.")
    elif todo:
        output.say(f"No cost estimate: {plan.config.results_db} has no results of these harnesses and models yet.")
    output.say(
        "No budget is set. Add budget_usd to cap the spend." if budget is None else f"Budget: {dollars(budget)}."
    )
