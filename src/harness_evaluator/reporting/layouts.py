"""The columns of every table that is shown in more than one medium."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from harness_evaluator.records import Arm, Conditions, Row
from harness_evaluator.reporting.cells import outcome, reason
from harness_evaluator.reporting.grids import Grid, TaskLine, TaskScore
from harness_evaluator.reporting.setups import Setup
from harness_evaluator.reporting.summary import Agreement, Failure
from harness_evaluator.reporting.suspects import SuspectTask
from harness_evaluator.reporting.tables import Bar, Column, Note, Table, Value
from harness_evaluator.stats import Board, Comparison, Entry, Estimate, Ratio
from harness_evaluator.stats.anatomy import OVERHEAD, Source, TokenBreakdown
from harness_evaluator.stats.harness_anatomy import HarnessAnatomy
from harness_evaluator.stats.mismatches import footnotes
from harness_evaluator.store.database import NO_REVIEWER
from harness_evaluator.wording import (
    UNKNOWN,
    at_least,
    dollars,
    duration,
    marked,
    milliseconds,
    number,
    one_line,
    percent,
    probability,
    series,
    signed_points,
    some,
    times,
    tokens,
    words,
)

Writer = Callable[[float], str]

INTERVAL = "95% CI"
MAX_TITLE = 80
WIDEST_INTERVAL = 1000
"""As a factor between its ends. Two or three tasks can give a cost or a time a wider one, which says nothing."""
BRIEF_LEADERBOARD = ("Harness", "Passed", "Pass rate", "Tokens", "Cost", "Cost per pass", "Time", "In round one")
BRIEF_OVERHEAD = ("Harness", "Overhead", "Turns", "Side calls")
"""The columns that a terminal shows unless it is asked for all."""
RECONCILIATIONS = {
    "reconciled": "Agree",
    "discrepancy": "Differ",
    "single_source": "One count only",
    "no_data": "No count",
}


def leaderboard(board: Board) -> Table:
    entries = board.entries
    cache_hits = Note("Cache hits", [percent(e.cache_hit_rate) for e in entries], "{} cached")
    return Table(
        [
            _labels(entries),
            _pass_rate(entries),
            _cost_per_pass(entries),
            _passed(entries),
            *_first_round(entries),
            _estimates("Success", [e.mean_success for e in entries], percent, hint="Mean partial credit"),
            *_pass_k(entries),
            _cost(entries),
            Column("Tokens", [_figure(e.tokens, tokens, e.partial) for e in entries], [cache_hits]),
            _estimates("Time", [e.seconds for e in entries], duration),
            Column("Calls", [number(e.calls, 1) for e in entries]),
        ],
        footnotes(entries),
    )


def _estimates(
    heading: str, estimates: Sequence[Estimate | None], write: Writer, *notes: Note, hint: str = ""
) -> Column:
    intervals = Note(INTERVAL, [interval(estimate, write) for estimate in estimates])
    return Column(heading, [_figure(estimate, write) for estimate in estimates], [intervals, *notes], hint=hint)


def _cost(entries: Sequence[Entry]) -> Column:
    intervals = Note(INTERVAL, [interval(e.cost, dollars) for e in entries], tooltip=True)
    cold = Note("Cold start", [at_least(dollars(e.cold_cost), e.partial) for e in entries], "{} cold")
    hint = "Cold: had the provider's prompt cache been empty at the start"
    return Column("Cost", [_figure(e.cost, dollars, e.partial) for e in entries], [intervals, cold], hint=hint)


def _pass_rate(entries: Sequence[Entry]) -> Column:
    values = [
        Value(percent(e.pass_rate), bar=None if e.pass_rate is None else Bar(e.pass_rate, e.ci_low, e.ci_high))
        for e in entries
    ]
    return Column("Pass rate", values, [Note(INTERVAL, [interval(e, percent) for e in entries], brief=True)])


def _cost_per_pass(entries: Sequence[Entry]) -> Column:
    prices = [e.cost_per_pass for e in entries if e.cost_per_pass]
    highest = max((price.value for price in prices), default=0)
    # One wide interval must not squeeze every estimate into a corner.
    end = min(max((price.ci_high or price.value for price in prices), default=0), highest * 1.6)
    values, intervals = [], []
    for entry in entries:
        price = entry.cost_per_pass
        bar = Bar(price.value, price.ci_low, price.ci_high, end=end) if price else None
        values.append(Value(_figure(price, dollars, entry.partial), bar=bar))
        intervals.append("nothing passed" if entry.results and not entry.passes else interval(price, dollars))
    return Column("Cost per pass", values, [Note(INTERVAL, intervals)])


def _passed(entries: Sequence[Entry]) -> Column:
    missing = [e.killed + e.unfinished for e in entries]
    notes = (
        [Note("No result", [number(cells) for cells in missing], "{} no result", brief=True)] if any(missing) else []
    )
    return Column("Passed", [f"{e.passes:,}/{e.results:,}" for e in entries], notes)


def _first_round(entries: Sequence[Entry]) -> list[Column]:
    rates = [e.first_round_rate for e in entries]
    rounds = Note("Rounds", [number(e.rounds, 1) for e in entries], "{} rounds", brief=True)
    return [_estimates("In round one", rates, percent, rounds)] if any(rates) else []


def _pass_k(entries: Sequence[Entry]) -> list[Column]:
    if all(e.k in (None, 1) for e in entries):  # both would repeat the pass rate
        return []
    k = Note("k", [number(e.k) for e in entries], "k = {}")
    return [
        Column("pass@k", [percent(e.pass_at_k) for e in entries], [k], hint="The chance that any of k repeats passes"),
        Column("pass^k", [percent(e.pass_all_k) for e in entries], hint="The chance that all k repeats pass"),
    ]


def comparisons(pairs: Sequence[Comparison]) -> Table:
    """Significant gaps are strong. Every measure has the same notes, so that a terminal can stack them."""
    reach = max(max(pair.ci_high, -pair.ci_low) for pair in pairs)
    gaps = [
        Value(
            f"{signed_points(p.difference)} pts",
            p.significant,
            bar=Bar(p.difference, p.ci_low, p.ci_high, -reach, reach),
        )
        for p in pairs
    ]
    spans = Note(INTERVAL, [f"{signed_points(p.ci_low)} to {signed_points(p.ci_high)}" for p in pairs])
    return Table(
        [
            Column("Pair", [p.a if p.a == p.b else f"{p.a} vs {p.b}" for p in pairs], kind="text"),
            Column("Pass rate", gaps, [spans, *_evidence(pairs)]),
            _ratios("Cost", [pair.cost for pair in pairs]),
            _ratios("Cold start", [pair.cold_cost for pair in pairs]),
            _ratios("Time", [pair.time for pair in pairs]),
        ]
    )


def _ratios(heading: str, ratios: Sequence[Ratio | None]) -> Column:
    values = [Value(times(ratio.value), ratio.significant) if ratio else UNKNOWN for ratio in ratios]
    spans = Note(INTERVAL, [interval(ratio, times) for ratio in ratios], tooltip=True)
    return Column(heading, values, [spans, *_evidence(ratios)])


def _evidence(tests: Sequence[Comparison | Ratio | None]) -> list[Note]:
    return [
        Note("p", [probability(test.p_value if test else None) for test in tests], "p {}", tooltip=True),
        Note("Tasks", [number(test.tasks if test else None) for test in tests], "tasks: {}", tooltip=True),
    ]


def task_grid(grid: Grid, lines: Sequence[TaskLine], titles: Mapping[str, str], *, costs: bool = True) -> Table:
    columns = [tasks([task_id for task_id, _ in lines], titles)]
    one_model = len({(entry.model, entry.reviewer) for entry in grid.entries}) == 1
    for index, entry in enumerate(grid.entries):
        of_arm = arm_filters(entry.arm, grid.reviewed)
        values = [_square(of_arm | {"task_id": task_id}, scores[index]) for task_id, scores in lines]
        paid = Note("Cost", [at_least(dollars(scores[index].cost), scores[index].partial) for _, scores in lines])
        heading = marked(entry.harness if one_model else entry.arm, entry.mismatch)
        columns.append(Column(heading, values, [paid] * costs, harness=entry.harness))
    return Table(columns, footnotes(grid.entries))


def arm_filters(arm: Arm, reviewed: bool) -> dict[str, str]:
    """They match this arm's cells alone. `reviewed` is whether any arm beside it has a reviewer."""
    filters = {"model": arm.model, "harness": arm.harness}
    return filters | {"reviewer": arm.reviewer or NO_REVIEWER} if reviewed else filters


def _square(filters: Mapping[str, str], score: TaskScore) -> Value:
    if score.results:
        return Value(f"{score.passes}/{score.results}", shade=score.pass_rate, filters=filters)
    if score.no_result:
        return Value("no result", filters=filters)
    return Value("not needed" if score.not_needed else "")


def tasks(ids: Sequence[str], titles: Mapping[str, str | None]) -> Column:
    """Ids, each with its title where the run has one that says more."""
    named = ["" if titles.get(task) == task else one_line(titles.get(task) or "", MAX_TITLE) for task in ids]
    return Column("Task", ids, [Note("Title", named)] if any(named) else [], kind="text")


def overhead(anatomy: Sequence[HarnessAnatomy]) -> Table:
    """What each harness adds to every prompt, and how it works."""
    parts = []
    for source in OVERHEAD:
        sizes = [tokens(a.first_prompt_tokens(source)) for a in anatomy]
        parts.append(Note(source.capitalize(), sizes, f"{source} {{}}", tooltip=True, brief=True))
    share = Note("Share of all input", [percent(a.overhead_share) for a in anatomy], "{} of all input", brief=True)
    purposes = [", ".join(f"{side.purpose} {dollars(side.cost_usd)}" for side in a.mean.side_calls) for a in anatomy]
    # With no conversation to read, there are no turns, and nothing is known of the calls.
    side_calls = [None if a.turns is None else sum(side.calls for side in a.mean.side_calls) for a in anatomy]
    tools = [UNKNOWN if a.turns is None else tool_calls(a.mean, digits=1) for a in anatomy]
    return Table(
        [
            _labels(anatomy),
            Column("Overhead", [tokens(a.overhead_tokens) for a in anatomy], [*parts, share]),
            Column("Turns", [number(a.turns, 1) for a in anatomy]),
            Column("Cache breaks", [number(a.cache_breaks, 1) for a in anatomy]),
            Column(
                "Side calls",
                [number(calls, 1) for calls in side_calls],
                [Note("Purposes", purposes)] if any(purposes) else [],
            ),
            Column("Tool calls", tools, kind="prose"),
        ],
        footnotes(anatomy),
    )


def tool_calls(breakdown: TokenBreakdown, digits: int = 0) -> str:
    counts = ", ".join(f"{tool} {number(uses, digits)}" for tool, uses in breakdown.tool_calls.items())
    return counts or ("none" if breakdown.calls else UNKNOWN)


def token_sources(labels: Sequence[str], breakdowns: Sequence[TokenBreakdown]) -> Table:
    """Tokens and cost by source, with a column for each breakdown."""
    sources = sources_in(breakdowns)
    columns = [_tokens_by_source(label, each, sources) for label, each in zip(labels, breakdowns, strict=True)]
    return Table([Column("Source", [*sources, "output", "total"], kind="text"), *columns])


def sources_in(breakdowns: Iterable[TokenBreakdown]) -> list[Source]:
    seen = {share.source for each in breakdowns for share in each.shares}
    return [source for source in Source if source in seen]


def _tokens_by_source(label: str, breakdown: TokenBreakdown, sources: Sequence[Source]) -> Column:
    shares, absent = {share.source: share for share in breakdown.shares}, "none" if breakdown.shares else UNKNOWN
    rows = [
        (number(share.tokens), percent(share.tokens / (breakdown.input_tokens or 1)), dollars(share.cost_usd))
        if (share := shares.get(source))
        else (absent, "", "")
        for source in sources
    ]
    rows.append((number(breakdown.output_tokens), "", dollars(breakdown.output_cost_usd)))
    total_tokens, total_cost = number(breakdown.total_tokens), dollars(breakdown.cost_usd)
    rows.append((at_least(total_tokens, breakdown.partial), "", at_least(total_cost, breakdown.partial)))
    counts, of_input, costs = zip(*rows, strict=True)
    return Column(label, counts, [Note("Of input", of_input, "{} of input", tooltip=True), Note("Cost", costs)])


def suspects(found: Sequence[SuspectTask]) -> Table:
    tests = [one_line(some(suspect.tests, 3), 300) for suspect in found]
    titles = {suspect.task_id: suspect.title for suspect in found}
    links = [Value(task_id, filters={"task_id": task_id}) for task_id in titles]
    return Table([replace(tasks(list(titles), titles), values=links), Column("Failed every time", tests, kind="prose")])


def failures(found: Iterable[Failure], harnesses: Sequence[str]) -> list[Table]:
    """One table for each kind of failure."""
    tables = []
    for kind, group in groupby(found, lambda failure: failure.kind):
        classes = list(group)
        details = Note("Meaning", [one_line(failure.detail, 240) for failure in classes])
        columns = [Column(kind.value, [words(failure.name) for failure in classes], [details], kind="prose")]
        for harness in harnesses:
            counts = [_cell_count(failure.cells[harness], harness=harness, **failure.filters) for failure in classes]
            columns.append(Column(harness, counts, harness=harness))
        tables.append(Table(columns))
    return tables


def reconciliation(agreements: dict[str, Agreement]) -> Table:
    columns = [Column("Harness", [Value(name, harness=name) for name in agreements], kind="text")]
    for status, heading in RECONCILIATIONS.items():
        counts = [
            _cell_count(a.statuses[status], harness=name, reconciliation=status) for name, a in agreements.items()
        ]
        columns.append(Column(heading, counts))
    gaps = [UNKNOWN if a.largest_gap_pct is None else f"{a.largest_gap_pct:,.1f}%" for a in agreements.values()]
    partial = [number(a.partial) for a in agreements.values()]
    return Table([*columns, Column("Largest gap", gaps), Column("Usage known only in part", partial)])


def _cell_count(cells: int, **filters: str) -> Value:
    return Value(number(cells), filters=filters if cells else None)


def conditions(setups: Sequence[Setup]) -> Table:
    def text(heading: str, values: Iterable[str | None], *notes: Note) -> Column:
        return Column(heading, [value or UNKNOWN for value in values], notes, kind="text")

    under = [setup.conditions for setup in setups]
    about_model = [
        Note("Id", ["" if setup.model_id == setup.model else setup.model_id for setup in setups], "id: {}"),
        Note("Served", ["; ".join(n for n in setup.served if n != setup.model_id) for setup in setups], "served: {}"),
        Note("Reviewer", [setup.reviewer or "" for setup in setups], "reviewed by {}"),
    ]
    translated = ["not the provider's own" if c.translated else "" for c in under]
    return Table(
        [
            _labels(setups),
            text("Adapter", (c.adapter for c in under)),
            text("Version", (c.harness_version for c in under)),
            text("Model", (setup.model for setup in setups), *about_model),
            text("API", (c.api for c in under), Note("Translated", translated)),
            text("Sandbox", (c.sandbox for c in under), Note("Image", [c.docker_image or "" for c in under])),
            text("Network", map(_networks, setups)),
            text("Instructions", (c.instructions for c in under)),
            text("Limits", map(_limits, under)),
        ],
        footnotes(setups),
    )


def _networks(setup: Setup) -> str:
    tracks = defaultdict(list)
    for track, network in setup.networks.items():
        tracks[network].append(track)
    if len(tracks) == 1:
        return next(iter(tracks))
    return "; ".join(f"{network} for {series(names)}" for network, names in tracks.items())


def _limits(under: Conditions) -> str:
    named = (
        f"{name} {value:.12g}{' (not enforced)' if name in under.unenforced_limits else ''}"
        for name, value in under.limits.items()
    )
    return ", ".join(named) or "none"


def cells(rows: Sequence[Row], titles: Mapping[str, str]) -> Table:
    links = [Value(row.task_id, cell_id=row.cell_id) for row in rows]
    reviewers = [row.reviewer or "" for row in rows]
    reviewed = [Note("Reviewer", reviewers, "reviewed by {}")] if any(reviewers) else []
    used = [at_least(tokens(row.total_tokens), row.usage_partial) for row in rows]
    return Table(
        [
            replace(tasks([row.task_id for row in rows], titles), values=links, sort="task_id"),
            replace(_labels(rows), sort="harness"),
            Column("Model", [row.model for row in rows], reviewed, kind="text", sort="model"),
            Column("Repeat", [str(row.repeat) for row in rows], sort="repeat"),
            Column("Outcome", [Value(outcome(row), badge=True) for row in rows], kind="text", sort="exit_class"),
            Column("Success", [percent(row.success) for row in rows], sort="success"),
            Column("Tokens", used, sort="total_tokens"),
            Column("Cost", [at_least(dollars(row.total_cost), row.usage_partial) for row in rows], sort="total_cost"),
            Column("Time", [milliseconds(row.latency_ms) for row in rows], sort="latency_ms"),
            Column("Calls", [number(row.num_api_calls) for row in rows], sort="num_api_calls"),
            Column("Why", [reason(row) for row in rows], kind="prose"),
        ]
    )


def _labels(records: Iterable[Entry | HarnessAnatomy | Setup | Row]) -> Column:
    names = [Value(marked(each.harness, each.mismatch), harness=each.harness) for each in records]
    return Column("Harness", names, kind="text")


def _figure(estimate: Estimate | None, write: Writer, partial: bool = False) -> str:
    return at_least(write(estimate.value), partial) if estimate else UNKNOWN


def interval(estimate: Estimate | Ratio | Entry | None, write: Writer) -> str:
    if not estimate or estimate.ci_low is None or estimate.ci_high is None:
        return UNKNOWN
    if write in (dollars, duration, times) and estimate.ci_high > WIDEST_INTERVAL * estimate.ci_low > 0:
        return "too wide to show"
    low, high = write(estimate.ci_low), write(estimate.ci_high)
    return f"{low} to {high}" if high.startswith(("<", ">")) else f"{low.removesuffix('%')}–{high}"  # "–>" is an arrow
