"""A decision in words, for a reader who has five minutes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness_evaluator.records import Row
from harness_evaluator.stats.decision.records import EQUAL_COSTS, AgainstChoice, CostBasis, Decision, Standing
from harness_evaluator.stats.mismatches import footnotes
from harness_evaluator.stats.paired import SCRIPTED
from harness_evaluator.stats.samples import RESULTS
from harness_evaluator.stats.verdict import LIMITS, limits_reached
from harness_evaluator.wording import count, dollars_in_full, percent, points, series, times

MOST_NAMED = 2
Rival = tuple[Standing, AgainstChoice]


def headline(decision: Decision) -> str:
    if not decision.choice:
        return "There are no results yet."
    if len(decision.arms) == 1:
        return f"The only option is {decision.arms[0].label}, so there is nothing to choose between."
    if not any(map(_passed_something, decision.arms)):
        return f"Nothing has passed a task{' yet' if decision.cells_left else ''}, so nothing can be recommended."
    return f"Use {decision.arms[0].label}."


def reasons(decision: Decision) -> Iterator[str]:
    if not decision.choice:
        return
    choice = decision.arms[0]
    rivals = [(each, each.against_choice) for each in decision.arms if each.against_choice]
    rivals.sort(key=lambda rival: (-rival[1].lead, rival[1].cost_usd or math.inf))
    if not any(map(_passed_something, decision.arms)):
        if not decision.cells_left:
            yield "Check that the tasks can be solved, with `tasks validate`."
    elif not rivals:
        yield _on_its_own(choice)
    else:
        strongest = rivals[0][1]
        if strongest.lead < 0 < max(gap.lead_at_most for _, gap in rivals):
            yield f"It {_cost_against(choice, rivals)}, and passed {'most' if len(rivals) > 1 else 'more'} often here."
            yield f"In the long run, it {_shortfall(decision, rivals)}."
        else:
            yield f"It {_cost_against(choice, rivals)}, and {_shortfall(decision, rivals)}."
        yield _passes_against(*rivals[0])
        yield from _break_evens(rivals)
    if len(decision.arms) > 1:
        yield _whether_settled(decision)
    if decision.cells_saved:
        worth = f", or about {_roughly(decision.saved_usd)}" if decision.saved_usd else ""
        yield f"Stopping early saved {count(decision.cells_saved, 'attempt')}{worth}."


def _on_its_own(choice: Standing) -> str:
    rate = percent(choice.pass_rate.value if choice.pass_rate else None)
    return f"It passed {rate} of the time on {count(choice.tasks, 'task')}, and {_own_cost(choice)}."


def _own_cost(choice: Standing) -> str:
    return f"costs {_price(choice.cost.value)} a task" if choice.cost else "has no known cost"


def _cost_against(choice: Standing, rivals: Sequence[Rival]) -> str:
    """Against the strongest rival that has a cost."""
    for rival, gap in rivals:
        if gap.choice_cost_usd is not None and gap.cost_usd is not None and _passed_something(rival):
            return _cost_compared(gap.choice_cost_usd, gap.cost_usd, rival.label)
    return _own_cost(choice)


def _cost_compared(ours: float, theirs: float, rival: str) -> str:
    if math.isclose(ours, theirs, rel_tol=EQUAL_COSTS):
        return f"costs the same as {rival} ({_price(ours)} a task)"
    if ours < theirs:
        size = f"{percent(1 - ours / theirs)} less than"
    elif ours < 2 * theirs:
        size = f"{percent(ours / theirs - 1)} more than"
    else:
        size = f"{times(ours / theirs)} as much as" if theirs else "more than"
    prices = _price(ours) if _price(ours) == _price(theirs) else f"{_price(ours)} against {_price(theirs)}"
    return f"costs {size} {rival} ({prices} a task)"


def _shortfall(decision: Decision, rivals: Sequence[Rival]) -> str:
    lead = max(gap.lead_at_most for _, gap in rivals)
    others = rivals[0][0].label
    if len(rivals) > 1:
        others = "any other option" if len(rivals) == len(decision.arms) - 1 else "any other option with results"
    if lead >= 1:
        return "could pass up to 100 points less often, as there are so few tasks"
    if lead > 0:
        return f"passes at most {points(lead)} less often{f' than {others}' if len(decision.arms) > 2 else ''}"
    return (
        f"passes at least {points(lead)} more often than {others}" if lead else f"passes at least as often as {others}"
    )


def _passes_against(rival: Standing, gap: AgainstChoice) -> str:
    return (
        f"On the {count(gap.tasks, 'task')} that both ran, it passed {percent(gap.choice_pass_rate)} of the time, "
        f"against {percent(gap.pass_rate)} for {rival.label}."
    )


def _break_evens(rivals: Sequence[Rival]) -> Iterator[str]:
    """For the strongest arm that costs more and may be better, and the strongest that costs less and did worse."""
    for rival, gap in rivals:
        if gap.break_even_at_best_usd and gap.break_even_usd:
            worth = f"a solved task must be worth over {_price(gap.break_even_usd)} to pay its extra cost"
            yield f"If {rival.label} keeps its lead of {points(gap.lead)}, {worth}."
            break
        if gap.break_even_at_best_usd and gap.lead_at_most < 1 and _passed_something(rival):
            worth = f"a solved task must be worth over {_price(gap.break_even_at_best_usd)} to pay its extra cost"
            yield f"Even if {rival.label} is {points(gap.lead_at_most)} better, {worth}."
            break
    for rival, gap in rivals:
        if gap.break_even_usd and gap.lead < 0 and _passed_something(rival):
            worth = f"a solved task is worth under {_price(gap.break_even_usd)} to you"
            yield f"The cheaper {rival.label} passed {points(gap.lead)} less often, and is the better buy if {worth}."
            break


def _whether_settled(decision: Decision) -> str:
    if decision.settled:
        tasks = max(each.beaten_after or 0 for each in decision.arms)
        early = decision.planned_tasks and tasks < decision.planned_tasks
        return f"This is settled, after {tasks:,} of {decision.planned_tasks:,} tasks." if early else "This is settled."
    return " ".join(("This is not settled.", *_what_would_settle_it(decision)))


def _what_would_settle_it(decision: Decision) -> Iterator[str]:
    contenders = [each for each in decision.arms if each.beaten_after is None]
    if untried := [each for each in contenders[1:] if not each.against_choice]:
        yield f"{_names(untried)} {'has' if len(untried) == 1 else 'have'} no results on the same tasks."
    elif decision.more_tasks:
        more = count(decision.more_tasks, "more task")
        price = f", at about {_roughly(decision.more_cost_usd)}," if decision.more_cost_usd else ""
        yield f"About {more}{price} would settle it if the gaps hold."
    elif not decision.cells_left:
        mixed = len({each.cost is None for each in contenders}) > 1
        yield f"More tasks are unlikely to settle it{' while a cost is unknown' if mixed else ''}."
    if decision.cells_left:
        price = f", which would cost about {_roughly(decision.left_usd)}" if decision.left_usd else ""
        yield f"The run has up to {count(decision.cells_left, 'attempt')} still to do{price}."


def caveats(decision: Decision, rows: Sequence[Row]) -> Iterator[str]:
    def having(basis: CostBasis) -> list[Standing]:
        return [each for each in decision.arms if each.tasks and each.cost_basis is basis]

    yield from footnotes(decision.arms)
    if decision.scripted:
        yield SCRIPTED
    if unknown := having(CostBasis.UNKNOWN):
        yield f"The cost of {_names(unknown)} is unknown, so only pass rate was weighed there."
    if subscribed := having(CostBasis.SUBSCRIPTION):
        yield f"The cost of {_names(subscribed)} is at list price. A subscription is billed otherwise."
    if partial := having(CostBasis.PARTIAL):
        yield f"Some of the cost of {_names(partial)} is unknown, so the true figure may be higher."
    if killed := Counter(row.arm for row in rows if row.exit_class and row.exit_class not in RESULTS):
        whose = _names([each for each in decision.arms if each.arm in killed])
        yield f"Left out, with no result: {count(killed.total(), 'attempt')} by {whose}."
    if limited := {row.arm for row in rows if row.stop_reason in LIMITS}:
        results, labels = defaultdict(list), {each.arm: each.label for each in decision.arms}
        for row in rows:
            if row.exit_class in RESULTS and (arm := row.arm) in limited:
                results[labels[arm]].append(row)
        yield from (str(each.sentence()) for each in limits_reached(results)[: MOST_NAMED + 1])
    searched = {row.arm for row in rows if row.hosted_tool_calls}
    if whose_search := [each for each in decision.arms if each.arm in searched]:
        yield f"{_names(whose_search)} used a provider's web search, and so could have looked up the answers."


def _names(standings: Sequence[Standing]) -> str:
    names = [each.label for each in standings]
    return series(names if len(names) <= MOST_NAMED + 1 else [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} others"])


def _passed_something(standing: Standing) -> bool:
    return bool(standing.pass_rate and standing.pass_rate.value)


def _price(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 else dollars_in_full(usd)


def _roughly(usd: float) -> str:
    return _price(float(f"{usd:.2g}")).removesuffix(".00")
