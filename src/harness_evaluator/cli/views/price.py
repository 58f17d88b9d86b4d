"""A forecast in words: the cost, the time, the budget and each arm's share."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from harness_evaluator.cli import output
from harness_evaluator.config.run import StopRule
from harness_evaluator.errors import HarnessEvaluatorError
from harness_evaluator.orchestrator import Plan
from harness_evaluator.orchestrator.estimates import Range
from harness_evaluator.orchestrator.forecast import Forecast, Outlook, forecast
from harness_evaluator.wording import count, dollars, percent, series

LABEL_WIDTH = 8
NOTHING = Range()
LEGEND = "An arm is a harness with a model, and a cell is one try by one arm at one task."


def print_price(plan: Plan, ahead: Forecast, *, pilot: bool = False) -> None:
    print_labelled("Cost", _cost(ahead, _may_stop(plan, pilot)))
    print_labelled("Time", _time(plan, ahead))


def print_labelled(label: str, sentences: Iterable[str], style: str = "") -> None:
    for sentence in sentences:
        output.say(sentence, style, label=label.ljust(LABEL_WIDTH), label_style="bold")
        label = ""


def print_budget(plan: Plan, ahead: Forecast, *, pilot: bool = False) -> None:
    if warning := cell_budget_warning(ahead):
        print_labelled("Warning", [warning], "yellow")
    if not (budget := ahead.budget):
        if ahead.total.billed_usd != NOTHING:
            print_labelled("Budget", ["None is set. Add budget_usd to cap the spend."])
        return
    drawn = f", of which the run has drawn {dollars(ahead.drawn_usd)}" if ahead.drawn_usd else ""
    stated = f"{dollars(budget.limit_usd)}{drawn}."
    if warning := budget_warning(plan, ahead, pilot=pilot):
        print_labelled("Budget", [stated])
        print_labelled("Warning", [warning], "yellow")
    elif budget.needed_usd.high > budget.left_usd:
        print_labelled("Budget", [f"{stated} That is likely enough, but not at the top of the range."])
    else:
        print_labelled("Budget", [f"{stated} That should be enough." if budget.needed_usd.high else stated])


def budget_warning(plan: Plan, ahead: Forecast, *, pilot: bool) -> str | None:
    budget = ahead.budget
    if not budget or budget.cells == ahead.total.cells:
        return None
    work = "the pilot" if pilot else "the run, unless it settles early" if _may_stop(plan, pilot) else "the run"
    if budget.cells:
        share = percent(budget.cells / ahead.total.cells)
        reach = f"The {dollars(budget.left_usd)} left pays for about {share} of it, on {count(budget.tasks, 'task')}."
    else:
        reach = f"Only {dollars(budget.left_usd)} is left." if budget.left_usd else "It is spent."
    enough = _rounded(ahead.drawn_usd + budget.needed_usd.likely, math.ceil)
    safe = _rounded(ahead.drawn_usd + budget.needed_usd.high)
    advice = _rough_dollars(enough) + (f", or {_rough_dollars(safe)} to be safe" if safe > enough else "")
    return f"The budget will likely not cover {work}. {reach} Raise budget_usd to {advice}."


def cell_budget_warning(ahead: Forecast) -> str | None:
    if not (cut_short := ahead.total.over_cell_budget):
        return None
    attempts = f"{cut_short:,} of {count(ahead.total.cells, 'attempt')}"
    return f"cell_budget_usd is below the likely cost of {attempts}, which would be cut short and graded as they stand."


def warn_of_budget(plan: Plan, redo: Sequence[str], *, pilot: bool) -> None:
    """At the start of a real run."""
    if plan.config.budget_usd is None and plan.config.cell_budget_usd is None:
        return
    with suppress(HarnessEvaluatorError):  # The run itself says what stops it.
        plan, ahead = forecast(plan, redo, pilot=pilot)
        for warning in filter(None, (cell_budget_warning(ahead), budget_warning(plan, ahead, pilot=pilot))):
            output.warn(warning)


def print_arms(ahead: Forecast) -> None:
    costs = [_at_list_price(each.outlook) for each in ahead.arms]
    total = None if None in costs else sum(filter(None, costs))
    rows = [
        (
            str(each.arm),
            f"{each.outlook.cells:,}",
            None if cost is None else _rough_dollars(cost),
            percent(cost / total) if total and cost is not None else None,
            ", ".join(_basis(each.outlook)),
        )
        for each, cost in zip(ahead.arms, costs, strict=True)
    ]
    output.say()
    output.print_table(["Arm", ">Cells to run", ">Likely cost", ">Share", "From"], rows, gap=False)


def _may_stop(plan: Plan, pilot: bool) -> bool:
    return plan.config.stop is StopRule.WHEN_SETTLED and not pilot


def _cost(ahead: Forecast, may_stop: bool) -> Iterator[str]:
    total = ahead.total
    if total.billed_usd is None:
        known = sum(filter(None, (each.outlook.billed_usd for each in ahead.arms)), NOTHING)
        yield "Unknown." if known == NOTHING else f"Unknown. Those with a price: about {_span(known, _rough_dollars)}."
    elif total.billed_usd != NOTHING:
        yield f"About {_span(total.billed_usd, _rough_dollars)}."
    else:
        yield "Nothing is billed."
    if total.unpriced:
        yield f"No price is known for {series(total.unpriced)}. Add a `price` to the model's entry."
    if total.subscription_usd != NOTHING:
        worth = f"about {_span(total.subscription_usd, _rough_dollars)}" if total.subscription_usd else "an unknown sum"
        yield f"Work under a subscription is not billed by the token. At list price it comes to {worth}."
    if total.scripted_usd != NOTHING:
        paper = f" On paper: about {_span(total.scripted_usd, _rough_dollars)}." if total.scripted_usd else ""
        yield f"A scripted model is free.{paper}"
    if ahead.drawn_usd and ahead.whole_run_usd:
        whole = _span(ahead.whole_run_usd, _rough_dollars)
        yield f"With the {dollars(ahead.drawn_usd)} spent so far, the whole run comes to about {whole}."
    if total.from_list_prices:
        part = "Where there are no earlier results, this" if total.from_results else "This"
        yield f"{part} is a rough figure, from list prices and published costs on other tasks."
    elif total.from_other_tasks:
        yield "This is a rough figure, from earlier results on other tasks."
    elif total.from_results:
        yield "This is from earlier results of the same harnesses and models."
    if may_stop and (total.from_list_prices or total.from_results):
        yield "It is for the whole matrix. The run stops once its choice is settled, so it may end for less."


def _time(plan: Plan, ahead: Forecast) -> Iterator[str]:
    total = ahead.total
    at_once = min(plan.config.parallel_runs, total.cells)
    yield f"About {_span(ahead.wall_seconds, _rough_duration)}, with {at_once:,} at a time."
    if total.guessed_cells:
        part = "That is a guess" if total.guessed_cells == total.cells else "Part of that is a guess"
        yield f"{part}, as there are no earlier results to go by. Installing comes on top."


def _at_list_price(outlook: Outlook) -> float | None:
    parts = outlook.billed_usd, outlook.subscription_usd, outlook.scripted_usd
    return None if None in parts else sum(part.likely for part in parts if part is not None)


def _basis(outlook: Outlook) -> list[str]:
    facts = {
        "earlier results": outlook.from_results,
        "list prices": outlook.from_list_prices,
        "no price": bool(outlook.unpriced),
        "subscription": outlook.subscription_usd != NOTHING,
        "scripted, on paper": outlook.scripted_usd != NOTHING,
    }
    return [name for name, holds in facts.items() if holds] or ["calls no model"]


def _span(figure: Range, written: Callable[[float], str]) -> str:
    low, likely, high = map(written, (figure.low, figure.likely, figure.high))
    return likely if low == high else f"{likely} ({low} to {high})"


def _rounded(figure: float, how: Callable[[float], int] = round) -> float:
    """To two digits, as more would claim too much."""
    step = 10.0 ** (math.floor(math.log10(figure)) - 1) if figure else 1.0
    return how(figure / step) * step


def _rough_dollars(usd: float) -> str:
    usd = _rounded(usd)
    return f"${usd:,.0f}" if usd >= 10 else f"${usd:.2f}" if usd >= 0.1 else dollars(usd)


def _rough_duration(seconds: float) -> str:
    if seconds >= 90 * 60:
        return f"{_rounded(seconds / 3600):,g} hours"
    return count(round(seconds / 60), "minute") if seconds >= 90 else count(max(round(seconds), 1), "second")
