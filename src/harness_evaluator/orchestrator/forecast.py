"""What the rest of a run would cost and take, and how far its budget would go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import reduce

from harness_evaluator.config.run import StopRule
from harness_evaluator.orchestrator.estimates import Range
from harness_evaluator.orchestrator.pilot import pilot_cells
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.orchestrator.precedents import Precedents
from harness_evaluator.orchestrator.quotes import Charge, Quote, quotes_for
from harness_evaluator.orchestrator.resume import (
    StoredProgress,
    fingerprints_of,
    keep_stored_settings,
    read_history,
    refuse_changes,
    results_to_redo,
)
from harness_evaluator.records import Arm, Cell
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal

Quotes = Mapping[tuple[Arm, str], Quote]


@dataclass(frozen=True, slots=True)
class Outlook:
    """The cost and time of some cells, the judge included. A cost of None is unknown."""

    cells: int
    billed_usd: Range | None
    subscription_usd: Range | None
    """At list price, which a subscription does not bill."""
    scripted_usd: Range | None
    """On paper only."""
    unpriced: tuple[str, ...]
    """The real models whose cost is unknown."""
    from_list_prices: bool
    """Some of the cost rests on no earlier result."""
    from_results: bool
    from_other_tasks: bool
    """Some of those results are on none of this run's tasks."""
    over_cell_budget: int
    """The cells that would likely cost more than `cell_budget_usd`, and so be cut short."""
    seconds: Range
    """One cell after another."""
    guessed_cells: int
    """Those whose time rests on no earlier result."""


@dataclass(frozen=True, slots=True)
class ArmOutlook:
    arm: Arm
    outlook: Outlook


@dataclass(frozen=True, slots=True)
class BudgetReach:
    limit_usd: float
    left_usd: float
    needed_usd: Range
    cells: int
    """How many of the cells to run it would likely cover, and `tasks` on how many tasks those are."""
    tasks: int


@dataclass(frozen=True, slots=True)
class Forecast:
    finished: int
    """Cells of the plan that already have a result."""
    not_needed: int
    """Those that `stop: when_settled` has spared."""
    total: Outlook
    """Of the cells to run."""
    arms: tuple[ArmOutlook, ...]
    wall_seconds: Range
    """With `parallel_runs` cells at a time."""
    drawn_usd: float
    """What the run has drawn from its budget so far, and `whole_run_usd` what it will have drawn by its end."""
    whole_run_usd: Range | None
    budget: BudgetReach | None
    cost_usd: float | None
    """At list price, for the `estimated` cells: those to run whose arm has earlier results."""
    estimated: int
    kept: tuple[str, ...]
    """A sentence for each stored setting that the run would keep."""


@dataclass(frozen=True, slots=True)
class _Stored:
    """What the database holds that bears on a plan."""

    precedents: Precedents
    finished: Set[str] = frozenset()
    not_needed: Set[str] = frozenset()
    drawn_usd: float = 0.0
    kept: Sequence[str] = ()


def forecast(plan: Plan, redo: Sequence[str] = (), *, pilot: bool = False) -> tuple[Plan, Forecast]:
    """With the plan as it would resume. Raises `InputError` if it could not resume the stored run of its name."""
    plan, stored = _read(plan, redo)
    if pilot:  # Its cells run whether or not the decision needs them.
        plan, stored = replace(plan, cells=pilot_cells(plan)), replace(stored, not_needed=frozenset())
    return plan, _forecast(plan, stored)


def _read(plan: Plan, redo: Sequence[str]) -> tuple[Plan, _Stored]:
    name, database = plan.config.name, plan.config.results_db
    if not database.exists():
        results_to_redo(plan, [], redo)
        return plan, _Stored(Precedents(plan))
    with Store.read(database) as store:
        history, journal = read_history(store, name), Journal(store, name)
        plan, kept = keep_stored_settings(plan, store, history)
        refuse_changes(plan, history, journal.fingerprints(), fingerprints := fingerprints_of(plan))
        history.redo(results_to_redo(plan, journal.tried(), redo))
        precedents = Precedents(plan, fingerprints)
        precedents.read(store)
        not_needed = _not_needed(plan, journal, history)
        return plan, _Stored(precedents, history.finished, not_needed, store.calls.spend(name), kept)


def _not_needed(plan: Plan, journal: Journal, history: StoredProgress) -> set[str]:
    if plan.config.stop is StopRule.NEVER or not history.finished:
        return set()
    from harness_evaluator.orchestrator.stopping import would_not_need  # It loads numpy.

    return would_not_need(plan, journal.tried(), history.finished, history.owed)


def _forecast(plan: Plan, stored: _Stored) -> Forecast:
    unfinished = [cell for cell in plan.cells if cell.id not in stored.finished]
    todo = [cell for cell in unfinished if cell.id not in stored.not_needed]
    quotes, drawn = quotes_for(plan, todo, stored.precedents), stored.drawn_usd
    repeats = Counter((cell.arm, cell.task_id) for cell in todo)
    by_arm: dict[Arm, list[tuple[Quote, int]]] = defaultdict(list)
    for (arm, task_id), cells in repeats.items():
        by_arm[arm].append((quotes[arm, task_id], cells))
    everything = [each for items in by_arm.values() for each in items]
    total, limit = _outlook(everything), plan.config.budget_usd
    longest = reduce(Range.at_least, (quote.seconds for quote in quotes.values()), Range())
    billed, on_paper = total.billed_usd, total.scripted_usd
    known = [(quote, cells) for quote, cells in everything if quote.charges and quote.charges[0].measured]
    return Forecast(
        finished=len(plan.cells) - len(unfinished),
        not_needed=len(unfinished) - len(todo),
        total=total,
        arms=tuple(ArmOutlook(arm, _outlook(by_arm[arm])) for arm in sorted(by_arm, key=str)),
        wall_seconds=(total.seconds * (1 / plan.config.parallel_runs)).at_least(longest),
        drawn_usd=drawn,
        whole_run_usd=None if billed is None or on_paper is None else billed + on_paper + Range(drawn, drawn, drawn),
        budget=None if limit is None else _reach(limit, drawn, todo, quotes),
        cost_usd=sum(_likely(quote) * cells for quote, cells in known) if known else None,
        estimated=sum(cells for _, cells in known),
        kept=tuple(stored.kept),
    )


def _outlook(items: Sequence[tuple[Quote, int]]) -> Outlook:
    """Each item is a quote, and the number of cells that it is for."""
    quotes = [quote * cells for quote, cells in items]
    charges = [charge for quote in quotes for charge in quote.charges]
    real = [charge for charge in charges if not charge.scripted]
    return Outlook(
        cells=sum(cells for _, cells in items),
        billed_usd=_sum(charge for charge in real if charge.draws_on_budget),
        subscription_usd=_sum(charge for charge in real if not charge.draws_on_budget),
        scripted_usd=_sum(charge for charge in charges if charge.scripted),
        unpriced=tuple(dict.fromkeys(charge.model.name for charge in real if not charge.usd)),
        from_list_prices=any(charge.usd and not charge.measured for charge in charges),
        from_results=any(charge.measured for charge in charges),
        from_other_tasks=any(quote.from_other_tasks for quote in quotes),
        over_cell_budget=sum(cells for quote, cells in items if quote.cut_short),
        seconds=sum((quote.seconds for quote in quotes), Range()),
        guessed_cells=sum(cells for quote, cells in items if not quote.timed),
    )


def _sum(charges: Iterable[Charge]) -> Range | None:
    costs = [charge.usd for charge in charges]
    return None if None in costs else sum(filter(None, costs), Range())


def _likely(quote: Quote) -> float:
    return sum(charge.usd.likely for charge in quote.charges if charge.usd)


def _reach(limit: float, drawn: float, todo: Sequence[Cell], quotes: Quotes) -> BudgetReach:
    draws = {key: quote.draw for key, quote in quotes.items()}
    needed, covered = Range(), []
    for cell in todo:
        draw = draws[cell.arm, cell.task_id]
        needed += draw
        if (
            drawn + needed.likely <= limit or not needed.likely
        ):  # Free cells after that have nothing to be compared with.
            covered.append(cell.task_id)
    return BudgetReach(limit, max(limit - drawn, 0.0), needed, len(covered), len(set(covered)))
