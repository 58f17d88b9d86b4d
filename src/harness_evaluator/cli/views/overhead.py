"""Each harness's anatomy on a terminal."""

from collections.abc import Sequence
from itertools import groupby

from harness_evaluator.cli.output import print_sentences, print_table, say
from harness_evaluator.stats.anatomy import ESTIMATE, HarnessAnatomy, Source
from harness_evaluator.stats.anatomy.records import OVERHEAD
from harness_evaluator.stats.anatomy.split import add_known
from harness_evaluator.stats.samples import Group
from harness_evaluator.wording import UNKNOWN, dollars, percent, tokens

SCRIPTED = "The prompts are each harness's own. The scripted model counts four bytes as a token."


def print_harnesses(harnesses: Sequence[HarnessAnatomy], *, in_full: bool = False) -> None:
    if not (measured := [entry for entry in harnesses if entry.first_prompt]):
        return
    for (track, model), group in groupby(measured, lambda entry: (entry.track, entry.model)):
        entries = sorted(group, key=lambda entry: entry.overhead_tokens or 0)
        title = Group(track, model, None).title(any(entry.scripted for entry in entries))
        columns = ["system\nprompt", "tool\ndefinitions", "injected\ncontext", "total", "turns", "side\ncalls"]
        print_table(
            ["harness", *(f">{name}" for name in columns), ">share of\nall input"],
            map(_overhead, entries),
            f"{title} · tokens that each harness adds to every turn",
        )
        if in_full:
            columns = [
                "overhead",
                "task",
                "earlier\nreplies",
                "tool\nresults",
                "output",
                "cache\nbreaks",
                "cells\nread",
            ]
            print_table(["harness", *(f">{name}" for name in columns)], map(_costs, entries), "Cost of a mean cell")
    print_sentences([ESTIMATE, *([SCRIPTED] if any(entry.scripted for entry in measured) else [])], "dim")
    say()


def _overhead(entry: HarnessAnatomy) -> list[str]:
    first = {share.source: share.tokens for share in entry.first_prompt}
    resent = sum(share.tokens for share in entry.mean.shares if share.source in OVERHEAD)
    return [
        entry.harness,
        *(tokens(first.get(source, 0)) for source in OVERHEAD),
        tokens(entry.overhead_tokens),
        _mean(entry.turns),
        _mean(sum(side.calls for side in entry.mean.side_calls)),
        percent(resent / entry.mean.input_tokens if entry.mean.input_tokens else None),
    ]


def _costs(entry: HarnessAnatomy) -> list[str]:
    groups = (OVERHEAD, [Source.TASK], [Source.REPLIES], [Source.RESULTS])
    costs = [add_known([s.cost_usd for s in entry.mean.shares if s.source in sources]) for sources in groups]
    figures = map(dollars, [*costs, entry.mean.output_cost_usd])
    return [entry.harness, *figures, _mean(entry.cache_breaks), f"{entry.sampled:,}/{entry.cells:,}"]


def _mean(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:.1f}".removesuffix(".0")
