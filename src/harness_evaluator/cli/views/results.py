"""A run's results on a terminal: cells, leaderboards, comparisons, anatomy and the mixed model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness_evaluator.cli.output import console, print_json, print_sentences, print_table, say
from harness_evaluator.cli.views.tables import print_flat, print_stacked
from harness_evaluator.records import Row, Status
from harness_evaluator.reporting import layouts, terms
from harness_evaluator.reporting.cells import cannot_run, ran_or_will
from harness_evaluator.reporting.listing import of_every_arm
from harness_evaluator.reporting.setups import Setup, differences_by_arm
from harness_evaluator.reporting.suspects import SUSPICION, SuspectTask
from harness_evaluator.reporting.tables import Table
from harness_evaluator.stats import Analysis, Board, Comparison, boards
from harness_evaluator.stats.analysis import Coefficient, Consistency, MixedModel
from harness_evaluator.stats.anatomy import ESTIMATE
from harness_evaluator.stats.cost_gaps import OF_CHOICE, CostGap
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.stats.harness_anatomy import RunAnatomy, by_board
from harness_evaluator.stats.intervals import RESAMPLES
from harness_evaluator.stats.mismatches import footnotes
from harness_evaluator.stats.samples import BoardKey
from harness_evaluator.wording import count, footnote, marked, number, percent, probability

MAX_CELLS_SHOWN = 2000
MAX_GAPS_SHOWN = 3
ROOM_FOR_TITLES = 160
"""A terminal with fewer columns gets the tasks' titles in a table of their own."""
SCRIPTED_TOKENS = "The prompts are each harness's own. The scripted model counts four bytes as a token."


def print_cells(rows: Sequence[Row], titles: Mapping[str, str]) -> None:
    """A line for each cell that ran or will, in a table for each model."""
    listed = ran_or_will(rows)
    shown = of_every_arm(listed, MAX_CELLS_SHOWN)
    by_model = defaultdict(list)
    for row in shown:
        by_model[BoardKey.of(row.track, row.arm).models].append(row)
    tasks = layouts.tasks(sorted({row.task_id for row in shown}), titles)
    if tasks.notes and console(stderr=False).width < ROOM_FOR_TITLES:
        print_flat(Table([tasks]))
        titles = {}
    for model, cells in sorted(by_model.items()):
        print_flat(layouts.cells(cells, titles).without("Calls", "Model"), model, split=False)
    if len(listed) > len(shown):
        say(f"and {len(listed) - len(shown):,} more. --json gives them all.\n", "dim")
    if saved := sum(row.status == Status.NOT_NEEDED for row in rows):
        say(f"Not listed: {count(saved, 'attempt')} that the decision did not need.\n", "dim")


def print_cannot_run(rows: Sequence[Row]) -> None:
    if sentences := cannot_run(rows):
        print_sentences(sentences, "dim")
        say()


def print_not_as_shipped(setups: Sequence[Setup]) -> None:
    if found := differences_by_arm(setups):
        print_sentences((f"Not as shipped, in {names}: {' '.join(said)}" for names, said in found.items()), "dim")
        say()


def print_leaderboards(rows: Iterable[Row]) -> None:
    print_boards(boards(rows))


def print_boards(ranked: Sequence[Board], *, in_full: bool = False) -> None:
    tables = []
    for board in ranked:
        table = layouts.leaderboard(board)
        tables.append(table if in_full and _tasks(board) else table.brief(layouts.BRIEF_LEADERBOARD))
    print_terms(tables, ranked)
    for board, table in zip(ranked, tables, strict=True):
        tasks = _tasks(board)
        print_flat(table, f"{board.title} · {count(tasks, 'task')} · means per attempt" if tasks else board.title)
        print_verdict(board)


def _tasks(board: Board) -> int:
    return max(entry.tasks for entry in board.entries)


def print_terms(tables: Iterable[Table], ranked: Iterable[Board] = ()) -> None:
    """Explain the words that these tables and verdicts are about to use."""
    if sentences := terms.explain(tables, ranked):
        print_sentences(sentences, "dim")
        say()


def print_suspects(suspects: Sequence[SuspectTask]) -> None:
    if suspects:
        print_sentences([SUSPICION], "yellow")
        print_flat(layouts.suspects(suspects), None, split=False)


def print_verdict(board: Board) -> None:
    print_sentences(board.verdict)
    print_sentences(board.caveats, "yellow")
    say()


def print_pairs(title: str, pairs: Sequence[Comparison]) -> None:
    if pairs:
        print_stacked(layouts.comparisons(pairs), title, "Gap")
    else:
        print_sentences([title], "bold")


def print_comparisons(ranked: Sequence[Board], anatomy: RunAnatomy, as_json: bool) -> None:
    if as_json:
        keys = ("comparisons", "verdict", "caveats")
        listed = {key: [item for board in ranked for item in getattr(board, key)] for key in keys}
        print_json(listed | {"cost_gaps": anatomy.cost_gaps})
        return
    print_terms((layouts.comparisons(board.comparisons) for board in ranked if board.comparisons), ranked)
    for board in ranked:
        print_pairs(board.title, board.labelled_comparisons)
        print_verdict(board)
        _print_gaps(anatomy.gaps_on(board))
    _print_choice_gaps(anatomy)


def _print_gaps(gaps: Sequence[CostGap], title: str = "Why one costs more") -> None:
    if gaps:
        print_sentences([title], "bold")
        print_sentences(gap.sentence for gap in gaps)
        say()


def print_main_gaps(anatomy: RunAnatomy, decided: Iterable[Decision]) -> None:
    """The widest gaps between each track's choice and its rivals. All pairs would bury the decision."""
    for decision in decided:
        own = [gap for gap in anatomy.cost_gaps if gap.track == decision.track and decision.choice in (gap.a, gap.b)]
        title = f"Why costs differ from the choice's · {decision.track}"
        if len(own) > MAX_GAPS_SHOWN:
            title += f" · the {MAX_GAPS_SHOWN} widest gaps; `compare` has all"
        _print_gaps(sorted(own, key=lambda gap: gap.b_usd - gap.a_usd)[:MAX_GAPS_SHOWN], title)


def _print_choice_gaps(anatomy: RunAnatomy) -> None:
    for track, gaps in anatomy.of_choice.items():
        _print_gaps(gaps, f"{OF_CHOICE} · {track}")


def print_harnesses(anatomy: RunAnatomy, *, in_full: bool = False) -> None:
    if not (measured := [each for each in anatomy.arms if each.first_prompt]):
        return
    for board, group in by_board(measured):
        group.sort(key=lambda each: each.overhead_tokens or 0)
        table, title = layouts.overhead(group), f"{board} · tokens that each harness adds to every turn"
        print_flat(table if in_full else table.brief(layouts.BRIEF_OVERHEAD), title)
        if in_full:
            sources = layouts.token_sources([each.label for each in group], [each.mean for each in group])
            print_flat(sources, "Tokens and cost of a mean attempt")
            _print_gaps(anatomy.gaps_on(group[0]))
    _print_choice_gaps(anatomy)
    print_sentences(footnotes(measured), "yellow")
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
    unlike = (each for each in analysis.consistency if each.mismatch)
    print_sentences((footnote(f"{each.harness} with {each.model}", each.mismatch) for each in unlike), "yellow")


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
        marked(entry.harness, entry.mismatch),
        f"{entry.results:,}",
        _decimal(entry.mean.value),
        layouts.interval(entry.mean, _decimal),
        *map(_decimal, (entry.std, entry.cv, entry.min, entry.max)),
        percent(entry.unsteady),
    ]


def _decimal(value: float | None) -> str:
    return number(value, 2)
