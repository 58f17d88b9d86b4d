"""One cell's anatomy on a terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from harness_evaluator.cli.output import print_sentences, print_table
from harness_evaluator.records import Phase
from harness_evaluator.stats.anatomy import Anatomy, CacheBreak, Context, PhaseAnatomy, TokenBreakdown
from harness_evaluator.wording import UNKNOWN, count, dollars, duration, percent, tokens

BAR = 40
MOST_TURNS = 20


def print_phases(phases: Sequence[Phase], anatomy: Anatomy) -> None:
    breakdowns = {phase.name: phase.breakdown for phase in anatomy.phases}
    rows = []
    for phase in phases:
        used = breakdowns.get(phase.name, TokenBreakdown())
        figures = duration(phase.seconds), used.calls, tokens(used.input_tokens), dollars(used.cost_usd)
        rows.append((phase.name, phase.model, phase.stop_reason.replace("_", " "), *figures))
    print_table(["phase", "model", "stopped", ">time", ">calls", ">input", ">cost"], rows)


def print_anatomy(anatomy: Anatomy) -> None:
    total = anatomy.total
    if total.input_tokens:
        heading = f"Where the tokens went{' (lower bounds: some usage is unknown)' if total.partial else ''}"
        print_table(["", ">tokens", ">of input", ">cost"], _parts(total), heading)
        for phase in anatomy.phases:
            _print_growth(phase, f": {phase.name}" if len(anatomy.phases) > 1 else "")
    print_sentences(_remarks(anatomy))
    if total.shares:
        print_sentences([anatomy.note], "dim")


def _parts(total: TokenBreakdown) -> Iterator[Sequence[str]]:
    for share in total.shares:
        yield (
            share.source,
            f"{share.tokens:,}",
            percent(share.tokens / (total.input_tokens or 1)),
            dollars(share.cost_usd),
        )
    yield "output", f"{total.output_tokens:,}", "", dollars(total.output_cost_usd)
    yield "total", f"{(total.input_tokens or 0) + (total.output_tokens or 0):,}", "", dollars(total.cost_usd)


def _print_growth(phase: PhaseAnatomy, suffix: str) -> None:
    if not (largest := max((context.tokens or 0 for context in phase.growth), default=0)):
        return
    stride, broken = math.ceil(len(phase.growth) / MOST_TURNS), {found.turn for found in phase.cache_breaks}
    shown = [c for c in phase.growth if (c.turn - 1) % stride == 0 or c.turn in broken or c is phase.growth[-1]]
    rows = [(c.turn, tokens(c.tokens), tokens(c.cache_read_tokens), _bar(c, largest)) for c in shown]
    print_table([">turn", ">prompt", ">cached", "░ from the cache  █ paid in full"], rows, f"Context by turn{suffix}")


def _bar(context: Context, largest: int) -> Text:
    cached, whole = (round(BAR * (size or 0) / largest) for size in (context.cache_read_tokens, context.tokens))
    return Text("░" * cached + "█" * (whole - cached), "cyan")


def _remarks(anatomy: Anatomy) -> Iterator[str]:
    total = anatomy.total
    if total.tool_calls:
        yield f"Tool calls: {', '.join(f'{name} {uses:g}' for name, uses in total.tool_calls.items())}."
    for side in total.side_calls:
        made = f"{count(int(side.calls), 'call')} to {', '.join(side.models) or UNKNOWN}"
        yield f"Side calls, {side.purpose}: {made}, {tokens(side.tokens)} tokens, {dollars(side.cost_usd)}."
    for phase in anatomy.phases:
        yield from (_break(found, f" of {phase.name}" * (len(anatomy.phases) > 1)) for found in phase.cache_breaks)
    if judge := anatomy.judge:
        yield f"The judge, apart from all this: {count(int(judge.calls), 'call')}, {dollars(judge.cost_usd)}."


def _break(found: CacheBreak, phase: str) -> str:
    where = f"at turn {found.turn}" if found.turn else "in a side call"
    price = "" if found.extra_cost_usd is None else f", {dollars(found.extra_cost_usd)} extra"
    cause = f"In the {found.source}, {found.detail}" if found.source else found.detail[:1].upper() + found.detail[1:]
    return f"Cache break {where}{phase}: {tokens(found.lost_tokens)} tokens paid for again{price}. {cause}."
