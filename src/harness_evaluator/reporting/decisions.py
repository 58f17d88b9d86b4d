"""How a decision is shown: what it covers, and the table of its arms."""

from collections.abc import Callable

from harness_evaluator.reporting.layouts import INTERVAL, interval
from harness_evaluator.reporting.tables import Column, Note, Table, Value
from harness_evaluator.stats.decision.records import AgainstChoice, CostBasis, Decision, Standing
from harness_evaluator.wording import UNKNOWN, count, dollars_in_full, number, percent, signed_points, times

BRIEF_ARMS = ("Option", "Pass rate", "Cost a task", "Gap", "Standing")
ABOUT_ARMS = (
    "The gap is how much more (+) or less (-) often an option passed than the choice, on the tasks that both ran."
)
ABOUT_DELIVERIES = (
    "A file has reached the model when a request holds its text, and a skill or server when a request offers it. "
    "It is used when a tool call names it. The wire cannot show whether instructions were followed."
)
_COSTS = {
    CostBasis.METERED: "{}",
    CostBasis.SUBSCRIPTION: "{} (subscription)",
    CostBasis.PARTIAL: "at least {}",
    CostBasis.UNKNOWN: "unknown",
}


def scope(decision: Decision) -> str:
    return f"{decision.track} tasks{' (scripted)' if decision.scripted else ''}"


def is_contest(decision: Decision) -> bool:
    """With a single arm, or none that passed a task, there is no choice to set out in a table or a chart."""
    return len(decision.arms) > 1 and any(each.pass_rate and each.pass_rate.value for each in decision.arms)


def stopped_early(arm: Standing, decision: Decision) -> bool:
    return arm.beaten_after is not None and arm.tasks < max(other.tasks for other in decision.arms)


def arms(decision: Decision) -> Table:
    """Pages call an arm an option, which needs no explaining."""
    standings = decision.arms
    names = [Value(each.label, each.arm == decision.choice, each.arm.harness) for each in standings]
    rates = [percent(each.pass_rate.value if each.pass_rate else None) for each in standings]
    spans = Note(INTERVAL, [interval(each.pass_rate, percent) for each in standings])
    return Table(
        [
            Column("Option", names, kind="prose"),
            Column("Pass rate", rates, [spans]),
            Column("Cost a task", [_cost(each) for each in standings], [_cost_ratios(decision)]),
            _gaps(decision),
            Column("Tasks", [number(each.tasks) for each in standings]),
            Column("Standing", [_standing(each, decision) for each in standings], kind="text"),
        ]
    )


def _standing(arm: Standing, decision: Decision) -> Value:
    if arm.arm == decision.choice:
        return Value("choice" if decision.settled else "choice so far", strong=True)
    if arm.beaten_after is not None:
        return Value(f"beaten after {count(arm.beaten_after, 'task')}" if decision.planned_tasks else "beaten")
    return Value("contender" if arm.tasks else "no result yet")


def _cost(arm: Standing) -> str:
    return _COSTS[arm.cost_basis].format(dollars_in_full(arm.cost.value)) if arm.cost else _COSTS[CostBasis.UNKNOWN]


def _cost_ratios(decision: Decision) -> Note:
    def ratio(pair: AgainstChoice) -> str:
        return times(pair.cost_usd / pair.choice_cost_usd) if pair.cost_usd and pair.choice_cost_usd else ""

    return Note("On shared tasks", _against_choice(decision, ratio), "{} the choice's on shared tasks", tooltip=True)


def _gaps(decision: Decision) -> Column:
    leads = _against_choice(decision, lambda pair: f"{signed_points(pair.lead)} pts")
    bounds = _against_choice(decision, lambda pair: f"{signed_points(pair.lead_at_most)} pts")
    shared = _against_choice(decision, lambda pair: number(pair.tasks))
    notes = [
        Note("At best", bounds, "at best {}", brief=True),
        Note("Shared tasks", shared, "shared tasks: {}", tooltip=True),
    ]
    return Column("Gap", leads, notes)


def _against_choice(decision: Decision, write: Callable[[AgainstChoice], str]) -> list[str]:
    return [write(each.against_choice) if each.against_choice else "" for each in decision.arms]


def deliveries(decision: Decision) -> Table:
    counts = decision.deliveries
    used = [UNKNOWN if each.used is None else percent(each.used / each.cells) for each in counts]
    return Table(
        [
            Column("Option", [Value(str(each.arm), harness=each.arm.harness) for each in counts], kind="prose"),
            Column("Set-up", [str(each.part) for each in counts], kind="prose"),
            Column("Reached the model", [percent(each.reached / each.cells) for each in counts]),
            Column("Used", used),
            Column("Attempts", [number(each.cells) for each in counts]),
        ]
    )
