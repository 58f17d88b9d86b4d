"""Leaderboards and comparisons on a terminal."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from rich.text import Text

from harness_evaluator.cli.output import console, print_sentences, print_table
from harness_evaluator.records import Row
from harness_evaluator.stats import Board, Comparison, Entry, Estimate, Ratio, RunComparison, boards
from harness_evaluator.stats.samples import Group
from harness_evaluator.wording import UNKNOWN, at_least, count, dollars, duration, percent, probability, times, tokens


def print_leaderboards(rows: Iterable[Row]) -> None:
    for board in boards(rows):
        print_board(board)


def print_board(board: Board, *, in_full: bool = False) -> None:
    _print_ranking(board)
    _print_rounds(board)
    if in_full:
        _print_details(board)
    print_verdict(board.verdict, board.caveats)


def print_verdict(verdict: Iterable[str], caveats: Iterable[str]) -> None:
    print_sentences(verdict)
    print_sentences(caveats, "yellow")
    console.print()


def _print_ranking(board: Board) -> None:
    columns = ["harness", ">passed", ">rate", ">95% CI", ">tokens", ">cost", ">per pass", ">time"]
    rows = [
        [
            entry.harness,
            f"{entry.passes:,}/{entry.results:,}",
            percent(entry.pass_rate),
            _percents(entry.ci_low, entry.ci_high),
            _figure(entry.tokens, tokens, entry.partial),
            _figure(entry.cost, dollars, entry.partial),
            _figure(entry.cost_per_pass, dollars, entry.partial),
            _figure(entry.seconds, duration),
        ]
        for entry in board.entries
    ]
    if any(outside := [entry.killed + entry.unfinished + entry.skipped for entry in board.entries]):
        columns.insert(2, ">no\nresult")
        for row, cells in zip(rows, outside, strict=True):
            row.insert(2, f"{cells:,}")
    tasks = max(entry.tasks for entry in board.entries)
    print_table(columns, rows, f"{board.title} · {count(tasks, 'task')} · means per cell" if tasks else board.title)


def _print_details(board: Board) -> None:
    if not (entries := [entry for entry in board.entries if entry.results]):
        return
    print_table(
        ["harness", ">mean success", ">95% CI", ">k", ">pass@k", ">pass^k", ">cache hits", ">calls"],
        map(_reliability, entries),
    )
    print_table(["harness", ">cost, 95% CI", ">per pass, 95% CI", ">cold start", ">time, 95% CI"], map(_spend, entries))


def _print_rounds(board: Board) -> None:
    if looped := [(entry, entry.first_round_rate) for entry in board.entries if entry.first_round_rate]:
        rows = [
            [entry.harness, percent(first.value), _percents(first.ci_low, first.ci_high), f"{entry.rounds:.1f}"]
            for entry, first in looped
        ]
        print_table(["harness", ">passed in round one", ">95% CI", ">rounds"], rows)


def _reliability(entry: Entry) -> list[object]:
    success = entry.mean_success
    return [
        entry.harness,
        _figure(success, percent),
        _percents(success.ci_low, success.ci_high) if success else UNKNOWN,
        entry.k,
        *map(percent, (entry.pass_at_k, entry.pass_all_k, entry.cache_hit_rate)),
        UNKNOWN if entry.calls is None else f"{entry.calls:.1f}",
    ]


def _spend(entry: Entry) -> list[object]:
    costs = (span(estimate, dollars) for estimate in (entry.cost, entry.cost_per_pass))
    return [entry.harness, *costs, dollars(entry.cold_cost), span(entry.seconds, duration)]


def print_change(change: RunComparison, baseline: str, candidate: str) -> None:
    for group, found in groupby(change.comparisons, lambda pair: Group(pair.track, pair.model, pair.reviewer)):
        pairs = list(found)
        title = f"{group.title(any(pair.scripted for pair in pairs))} · {candidate} against {baseline}"
        print_pairs(title, pairs, lambda pair: pair.a if pair.a == pair.b else f"{pair.a} vs {pair.b}")
    print_sentences(sentence for sentence in change.verdict if sentence not in change.regressions)
    print_sentences(change.caveats, "yellow")
    print_sentences((f"Regression: {sentence}" for sentence in change.regressions), "bold red")


def print_pairs(title: str, pairs: Sequence[Comparison], name: Callable[[Comparison], str]) -> None:
    """Each pair on each measure. What the run does show stands out."""
    rows: list[list[object]] = []
    for pair in pairs:
        gap, low, high = (f"{round(share * 100):+}" for share in (pair.difference, pair.ci_low, pair.ci_high))
        cells = ["pass rate", f"{gap} pts", f"{low} to {high}", probability(pair.p_value), str(pair.tasks)]
        rows.append([name(pair), *_stress(cells, pair.significant)])
        for measure, ratio in (("cost", pair.cost), ("cold start", pair.cold_cost), ("time", pair.time)):
            if ratio:
                cells = [measure, times(ratio.value), span(ratio, times), probability(ratio.p_value), str(ratio.tasks)]
                rows.append(["", *_stress(cells, ratio.significant)])
    if rows:
        print_table(["harness", "measure", ">gap", ">95% CI", ">p", ">tasks"], rows, title)
    else:
        print_sentences([title], "bold")


def _stress(cells: Iterable[str], significant: bool) -> list[Text]:
    return [Text(cell, "bold" if significant else "") for cell in cells]


def span(estimate: Estimate | Ratio | None, write: Callable[[float], str]) -> str:
    if not estimate or estimate.ci_low is None or estimate.ci_high is None:
        return UNKNOWN
    return f"{write(estimate.ci_low)}–{write(estimate.ci_high)}"


def _percents(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None else f"{percent(low).removesuffix('%')}–{percent(high)}"


def _figure(estimate: Estimate | None, write: Callable[[float], str], partial: bool = False) -> str:
    return at_least(write(estimate.value), partial) if estimate else UNKNOWN
