"""`run --dry-run`: what a run would cost, take and be able to show, and then what it consists of."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness_evaluator.cli import output
from harness_evaluator.cli.views.price import (
    LEGEND,
    budget_warning,
    print_arms,
    print_budget,
    print_labelled,
    print_price,
)
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import Plan
from harness_evaluator.orchestrator.forecast import Forecast, forecast
from harness_evaluator.orchestrator.pilot import PILOT_TASKS
from harness_evaluator.records import Cell
from harness_evaluator.stats.power import detectable_cost_ratio, detectable_gap
from harness_evaluator.wording import count, one_line, points, series, times

MAX_TASKS_SHOWN = 20
MAX_TITLE = 80


@dataclass(frozen=True, slots=True)
class Power:
    """What one track can show, across all its arms."""

    track: str
    model: str | None
    """None where the arms have several."""
    tasks: int
    harnesses: int
    arms: int
    detectable_gap: float | None
    detectable_cost_ratio: float | None


def print_dry_run(plan: Plan, redo: Sequence[str], as_json: bool, *, pilot: bool = False) -> None:
    plan, ahead = forecast(plan, redo, pilot=pilot)
    output.print_notices(ahead.kept)
    try:
        _ = plan.upstreams
    except InputError as error:
        output.warn(f"A real run would stop here. {error}")
    if as_json:
        _print_json(plan, ahead, pilot)
        return
    output.say(f"{plan.config.name}: a dry run{' of the pilot' if pilot else ''}\n", "bold")
    if ahead.total.cells:
        print_price(plan, ahead, pilot=pilot)
    else:
        print_labelled("Cost", ["Nothing is left to run."])
    print_labelled(
        "Shows", ["What the rest of the run will cost and take."] if pilot else map(_shown, _powers(plan, ahead))
    )
    print_budget(plan, ahead, pilot=pilot)
    _print_size(plan, ahead)
    if ahead.arms:
        print_arms(ahead)
    _print_tasks(plan)
    _print_skipped(plan)
    if (ahead.total.from_list_prices or ahead.total.from_other_tasks) and not pilot and len(plan.tasks) > PILOT_TASKS:
        measure = output.command("run", plan.source, "--pilot")
        output.say(f"\nTo measure the cost and time on a few tasks, which count toward the run:  {measure}")


def _print_json(plan: Plan, ahead: Forecast, pilot: bool) -> None:
    if warning := budget_warning(plan, ahead, pilot=pilot):
        output.warn(warning)
    output.print_json(
        {
            "run_name": plan.config.name,
            "total_cells": len(plan.cells),
            "cells": [cell.id for cell in plan.cells],
            "skipped": [{"cell_id": cell.id, "reason": reason} for cell, reason in plan.skipped.items()],
            "tasks": _titles(plan),
            "forecast": ahead,
            "power": _powers(plan, ahead),
        }
    )


def _powers(plan: Plan, ahead: Forecast) -> list[Power]:
    by_track = defaultdict(list)
    for cell in plan.cells:
        by_track[cell.track].append(cell)
    return [_power(plan, track, cells, ahead.total.unpriced) for track, cells in by_track.items()]


def _power(plan: Plan, track: str, cells: Sequence[Cell], unpriced: Sequence[str]) -> Power:
    arms, tasks = {cell.arm for cell in cells}, len({cell.task_id for cell in cells})
    repeats, models = max(cell.repeat for cell in cells) + 1, {arm.model for arm in arms}
    paying = [arm for arm in arms if plan.adapters[arm.harness, arm.model].info.calls_model]
    priced = [arm for arm in paying if arm.model not in unpriced and arm.reviewer not in unpriced]
    return Power(
        track,
        model=models.pop() if len(models) == 1 else None,
        tasks=tasks,
        harnesses=len({arm.harness for arm in arms}),
        arms=len(arms),
        detectable_gap=detectable_gap(tasks, repeats, len(arms)),
        detectable_cost_ratio=detectable_cost_ratio(tasks, len(priced)),
    )


def _shown(power: Power) -> str:
    scope = f"On {count(power.tasks, f'{power.track} task')}"
    if power.arms < 2:
        return f"{scope}: no gap, as there is nothing to compare with."
    gaps = [f"{points(power.detectable_gap)} in pass rate"] if power.detectable_gap else []
    gaps += [f"{times(power.detectable_cost_ratio)} in cost"] if power.detectable_cost_ratio else []
    if not gaps:
        return f"{scope}: no gap. That takes more tasks."
    rest = "" if power.detectable_gap else " A gap in pass rate takes more tasks."
    return f"{scope}: a gap of about {series(gaps, 'or')}. A smaller one may be missed.{rest}"


def _print_size(plan: Plan, ahead: Forecast) -> None:
    arms, repeats = {cell.arm for cell in plan.cells}, max(cell.repeat for cell in plan.cells) + 1
    sides = [count(len(arms), "arm"), count(len(_titles(plan)), "task"), count(repeats, "repeat")]
    spared = f" {ahead.not_needed:,} not needed," if ahead.not_needed else ""
    done = f" {ahead.finished:,} already done,{spared} and {ahead.total.cells:,} to run." if ahead.finished else ""
    output.say(f"\n{LEGEND}", "dim")
    output.say(f"{count(len(plan.cells), 'cell')}: {series(sides)}.{done}")


def _titles(plan: Plan) -> dict[str, str]:
    """Of the tasks that some arm can do."""
    used = {cell.task_id for cell in plan.cells}
    return {task.id: task.name for task in plan.tasks.values() if task.id in used}


def _print_tasks(plan: Plan) -> None:
    titles = list(_titles(plan).items())
    rows = [(task_id, one_line(title, MAX_TITLE)) for task_id, title in titles[:MAX_TASKS_SHOWN]]
    output.say()
    output.print_table(["Task", "Title"], rows, gap=False)
    if len(titles) > MAX_TASKS_SHOWN:
        output.say(f"and {len(titles) - MAX_TASKS_SHOWN:,} more, which --json lists", "dim")


def _print_skipped(plan: Plan) -> None:
    if not plan.skipped:
        return
    output.say("\nCannot run, and so not counted", "bold")
    for arm, reason in plan.skipped_arms():
        output.say(f"  {arm}: {reason}.")
    if any(adapter.incompatibility() for adapter in plan.adapters.values()):
        output.say("With no API in common, use a translating endpoint: give the model a `base_url` and its `apis`.")
