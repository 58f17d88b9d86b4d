"""A run's results on a terminal: cells, leaderboards, comparisons, anatomy and the mixed model."""

from collections.abc import Iterable, Sequence

from harness_evaluator.cli.output import print_json, print_sentences, print_table, say
from harness_evaluator.cli.views.tables import print_flat, print_stacked
from harness_evaluator.records import Row
from harness_evaluator.reporting import layouts
from harness_evaluator.reporting.suspects import SUSPICION, SuspectTask
from harness_evaluator.stats import Analysis, Board, Comparison, boards
from harness_evaluator.stats.analysis import Coefficient, Consistency, MixedModel
from harness_evaluator.stats.anatomy import ESTIMATE
from harness_evaluator.stats.harness_anatomy import HarnessAnatomy, by_board
from harness_evaluator.stats.intervals import RESAMPLES
from harness_evaluator.stats.samples import BoardKey
from harness_evaluator.wording import count, number, percent, probability

MAX_CELLS_SHOWN = 2000
SCRIPTED_TOKENS = "The prompts are each harness's own. The scripted model counts four bytes as a token."


def print_cells(rows: Sequence[Row]) -> None:
    """A line for each cell. A model that all of them share becomes the title."""
    models = {BoardKey(row.track, row.model, row.reviewer).models for row in rows}
    title = models.pop() if len(models) == 1 else None
    table = layouts.cells(rows[:MAX_CELLS_SHOWN]).without("Calls", *(["Model"] if title else []))
    print_flat(table, title, split=False)
    if len(rows) > MAX_CELLS_SHOWN:
        say(f"and {len(rows) - MAX_CELLS_SHOWN:,} more. --json gives them all.\n", "dim")


def print_leaderboards(rows: Iterable[Row]) -> None:
    for board in boards(rows):
        print_board(board)


def print_suspects(suspects: Sequence[SuspectTask]) -> None:
    if suspects:
        print_sentences([SUSPICION], "yellow")
        print_flat(layouts.suspects(suspects), None, split=False)


def print_board(board: Board, *, in_full: bool = False) -> None:
    table, tasks = layouts.leaderboard(board), max(entry.tasks for entry in board.entries)
    title = f"{board.title} · {count(tasks, 'task')} · means per cell" if tasks else board.title
    print_flat(table if in_full and tasks else table.brief(layouts.BRIEF_LEADERBOARD), title)
    print_verdict(board)


def print_verdict(board: Board) -> None:
    print_sentences(board.verdict)
    print_sentences(board.caveats, "yellow")
    say()


def print_pairs(title: str, pairs: Sequence[Comparison]) -> None:
    if pairs:
        print_stacked(layouts.comparisons(pairs), title, "Gap")
    else:
        print_sentences([title], "bold")


def print_comparisons(ranked: Sequence[Board], as_json: bool) -> None:
    if as_json:
        keys = ("comparisons", "verdict", "caveats")
        print_json({key: [item for board in ranked for item in getattr(board, key)] for key in keys})
        return
    for board in ranked:
        print_pairs(board.title, board.comparisons)
        print_verdict(board)


def print_harnesses(anatomy: Sequence[HarnessAnatomy], *, in_full: bool = False) -> None:
    if not (measured := [each for each in anatomy if each.first_prompt]):
        return
    for board, group in by_board(measured):
        group.sort(key=lambda each: each.overhead_tokens or 0)
        table, title = layouts.overhead(group), f"{board} · tokens that each harness adds to every turn"
        print_flat(table if in_full else table.brief(layouts.BRIEF_OVERHEAD), title)
        if in_full:
            sources = layouts.token_sources([each.harness for each in group], [each.mean for each in group])
            print_flat(sources, "Tokens and cost of a mean cell")
    print_sentences([ESTIMATE, *([SCRIPTED_TOKENS] if any(each.scripted for each in measured) else [])], "dim")
    say()


def print_analysis(analysis: Analysis) -> None:
    track = f"{analysis.track}{' (scripted)' if analysis.scripted else ''}"
    print_sentences(
        [f"Success on {track}: {count(analysis.results, 'result')}, {count(analysis.tasks, 'task')}"], "bold"
    )
    print_sentences((f"Warning: {warning}" for warning in analysis.warnings), "yellow")
    say()
    if analysis.mixed_model:
        _print_model(analysis.mixed_model)
    if not analysis.results:
        return
    rows = [
        (harness, _decimal(mean.value), layouts.interval(mean, _decimal))
        for harness, mean in analysis.bootstrap.items()
    ]
    print_table(["Harness", ">Mean", ">95% CI"], rows, f"Bootstrap over tasks, {RESAMPLES:,} resamples")
    for model in dict.fromkeys(entry.model for entry in analysis.consistency):
        print_table(
            ["Harness", ">Results", ">Mean", ">95% CI", ">Std", ">CV", ">Min", ">Max", ">Unsteady\ntasks"],
            [_consistency(entry) for entry in analysis.consistency if entry.model == model],
            f"Consistency with {model}",
        )


def _print_model(model: MixedModel) -> None:
    baseline = model.coefficients[0].level
    print_table(
        ["Term", ">Estimate", ">Std error", ">95% CI", ">df", ">p, uncorrected"],
        map(_coefficient, model.coefficients),
        f"Mixed-effects model: {model.formula}\nThe intercept is {baseline}, and the other terms are gaps to it.",
    )
    rows = [(part.source, f"{part.variance:.4f}", percent(part.share)) for part in model.variance]
    print_table(["Source", ">Variance", ">Share"], rows, "Variance decomposition")


def _coefficient(term: Coefficient) -> list[object]:
    return [
        term.factor if term.factor == "intercept" else f"{term.factor} {term.level}",
        f"{term.estimate:+z.3f}",
        f"{term.std_error:.3f}",
        f"{term.ci_low:+z.2f} to {term.ci_high:+z.2f}",
        term.df,
        probability(term.p_value),
    ]


def _consistency(entry: Consistency) -> list[object]:
    return [
        entry.harness,
        f"{entry.results:,}",
        _decimal(entry.mean.value),
        layouts.interval(entry.mean, _decimal),
        *map(_decimal, (entry.std, entry.cv, entry.min, entry.max)),
        percent(entry.unsteady),
    ]


def _decimal(value: float | None) -> str:
    return number(value, 2)
